"""Sweeps over seeds and settings, with their cache, executor and statistics."""
