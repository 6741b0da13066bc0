"""Reinforcement learning for any Gymnasium env. This is the only package that imports torch."""
