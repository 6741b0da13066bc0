"""Convert target speeds by distance into a speed trace by time."""

import numpy as np
import pandas as pd

from ecodrive.truck.readers.limits import MAX_DURATION_S

ACCELERATION_MPS2 = 0.8
GRID_STEP_M = 0.999  # below 1 m, so that a grid point lies between two stops on consecutive metres


def drive_route(points: pd.DataFrame, source_name: str) -> tuple[np.ndarray, np.ndarray]:
    """Follow a route's target speeds and stops, accelerating and braking at `ACCELERATION_MPS2`.

    As in VECTO, a target speed holds from its point to the next, and the trip starts at the first target speed.

    Args:
        points: The columns ``distance_m`` (non-decreasing), ``speed_mps`` and ``stop_s``. The vehicle stops where
            the speed is zero or the stop time is positive.
        source_name: The source, for error messages.

    Returns:
        The speed in m/s and the distance in m at each second.

    Raises:
        ValueError: If no speed is positive, or the trip lasts more than a week.
    """
    if not (points.speed_mps > 0).any():
        raise ValueError(f"{source_name} has no positive speed")
    point_distances_m = points.distance_m.to_numpy()
    grid_m = np.union1d(point_distances_m, np.arange(point_distances_m[0], point_distances_m[-1], GRID_STEP_M))
    point_indices = np.searchsorted(grid_m, point_distances_m)
    stop_s = np.bincount(point_indices, points.stop_s, len(grid_m))

    next_positive_speeds_mps = points.speed_mps.where(points.speed_mps > 0).bfill().ffill().to_numpy()
    target_mps = next_positive_speeds_mps[np.searchsorted(point_distances_m, grid_m, "right") - 1]
    target_mps[point_indices[(points.speed_mps <= 0) | (points.stop_s > 0)]] = 0
    speed_mps = _limit_acceleration(target_mps, grid_m)

    steps_m = np.diff(grid_m)
    speed_sums_mps = speed_mps[1:] + speed_mps[:-1]
    # Between two adjacent stops, the vehicle accelerates for half of the step and brakes for the other half.
    speed_sums_mps = np.where(speed_sums_mps > 1e-3, speed_sums_mps, np.sqrt(ACCELERATION_MPS2 * steps_m))
    travel_s = np.append(0, 2 * steps_m / speed_sums_mps)
    arrival_and_departure_s = np.cumsum(np.column_stack([travel_s, stop_s]))
    if arrival_and_departure_s[-1] > MAX_DURATION_S:
        raise ValueError(f"{source_name} takes {arrival_and_departure_s[-1]:,.0f} s to drive, more than a week")
    seconds = np.arange(np.ceil(arrival_and_departure_s[-1]) + 1)
    return (
        np.interp(seconds, arrival_and_departure_s, speed_mps.repeat(2)),
        np.interp(seconds, arrival_and_departure_s, grid_m.repeat(2)),
    )


def _limit_acceleration(target_mps: np.ndarray, distance_m: np.ndarray) -> np.ndarray:
    """Return the highest speeds up to the targets with ``|d(v²)/ds| <= 2 a``, by a forward and a backward pass."""
    squared_speed_gain = 2 * ACCELERATION_MPS2 * distance_m
    squared_speed = np.minimum.accumulate(target_mps**2 - squared_speed_gain) + squared_speed_gain
    squared_speed = np.minimum.accumulate((squared_speed + squared_speed_gain)[::-1])[::-1] - squared_speed_gain
    return np.sqrt(np.maximum(squared_speed, 0))
