"""Runs updates eagerly, compiled or batched over a population. It knows no algorithm."""
