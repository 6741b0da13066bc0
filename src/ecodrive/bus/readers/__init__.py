"""Readers of bus logs, GTFS feeds and signal tables."""
