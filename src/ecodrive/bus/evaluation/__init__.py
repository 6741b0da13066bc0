"""Compare controllers on paired runs, which have the same signals, dwell times, passengers and traffic."""
