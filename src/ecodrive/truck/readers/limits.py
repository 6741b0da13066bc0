"""The ranges that a drive cycle must keep, shared by `Cycle` and its readers."""

MAX_DURATION_S = 7 * 86_400
MAX_SPEED_MPS = 70.0
MAX_GRADE = 0.4
MAX_CHARGER_KW = 10_000.0
MAX_ROUTE_M = 5_000_000.0
MAX_CYCLE_ROWS = 10_000_000  # a week at 10 Hz has 6 million
