"""Compare the distance from speed and time with a table's odometer."""

import numpy as np

from ecodrive.tables.table import Table

MAX_UNREPORTED_RATIO = 1.05
MAX_ACCEPTED_RATIO = 1.25
MIN_DIFFERENCE_M = 200.0
MAX_SPEED_MPS = 300.0  # a faster change is a reset or an invalid reading, even if the time's unit is wrong
GBT_32960_INVALID_MARKERS = (0xFFFFFFFE, 0xFFFFFFFF, 429_496_729.4, 429_496_729.5)


def read_odometer_m(table: Table, default_unit: str | None = None) -> np.ndarray:
    """Return the ``odometer`` field. It serves only as a check, so it is NaN if its column or unit is unknown."""
    if "odometer" not in table or table.is_ambiguous("odometer") or not table.find_unit("odometer", default_unit):
        return np.full(len(table.row_numbers), np.nan)
    is_invalid = np.isin(table.read_numbers("odometer"), GBT_32960_INVALID_MARKERS)
    return np.where(is_invalid, np.nan, table.read_values("odometer", default_unit))


def compare_with_odometer(
    table: Table, odometer_m: np.ndarray, speed_mps: np.ndarray, step_s: np.ndarray
) -> str | None:
    """Compare the trapezoidal integral of the speed with the odometer's increase.

    Args:
        table: The source, for messages.
        odometer_m: The reading at each sample, or NaN.
        speed_mps: The speed at each sample.
        step_s: The time from each sample to the next. Steps of zero are gaps, and are excluded.

    Returns:
        A note if the distances differ by more than 5%, else None.

    Raises:
        ValueError: If they differ by more than 25%, which indicates a wrong unit or time format.
    """
    indices = np.flatnonzero(~np.isnan(odometer_m))
    if len(indices) < 2:
        return None

    def sum_between_readings(step_values: np.ndarray) -> np.ndarray:
        return np.diff(np.append(0, np.cumsum(step_values))[indices])

    increases_m = np.diff(odometer_m[indices])
    distances_m = sum_between_readings((speed_mps[:-1] + speed_mps[1:]) / 2 * step_s)
    max_increases_m = 1_000 + MAX_SPEED_MPS * sum_between_readings(step_s)
    is_comparable = (sum_between_readings(step_s == 0) == 0) & (np.abs(increases_m) <= max_increases_m)
    increases_m = increases_m[is_comparable]
    odometer_total_m = increases_m.sum()
    speed_total_m = distances_m[is_comparable].sum()

    resolution_m = increases_m[increases_m > 0].min() if (increases_m > 0).any() else 0
    if abs(odometer_total_m - speed_total_m) <= MIN_DIFFERENCE_M + 2 * resolution_m:
        return None
    description = f"speed and time give {speed_total_m:,.0f} m, but the odometer gives {odometer_total_m:,.0f} m"
    if odometer_total_m <= 0 or (increases_m < 0).mean() > 0.05:
        return f"{description}, and is stuck or not cumulative"
    ratio = max(odometer_total_m, speed_total_m) / max(min(odometer_total_m, speed_total_m), 1)
    if ratio > MAX_ACCEPTED_RATIO:
        raise ValueError(
            f"{table.name}: {description}. The columns were read as follows: {table.format_used_columns()}. "
            "Correct the unit or the time format, or, if the odometer is wrong, pass columns={'odometer': ''}"
        )
    return description if ratio > MAX_UNREPORTED_RATIO else None
