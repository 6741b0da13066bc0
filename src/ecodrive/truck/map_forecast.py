"""What a navigation system predicts of a trip: the true road and stops, driven at coarse speeds with errors."""

from itertools import pairwise

import numpy as np

from ecodrive.truck.cycles import Cycle
from ecodrive.truck.demand import compute_demand_profile
from ecodrive.truck.readers.limits import MAX_SPEED_MPS
from ecodrive.truck.synthetic import generate_smooth_noise

SEGMENT_LENGTH_M = 500.0
# The standard deviations of the relative speed error: one for the whole trip, and one that varies along it.
SPEED_BIAS_STD = 0.02
SPEED_ERROR_STD = 0.03
# The varying error is white noise through a Gaussian filter of this many segments.
ERROR_FILTER_STD = 2.0
# The forecast leaves and approaches each planned stop at this rate.
STOP_ACCELERATION_MPS2 = 0.6
_MIN_SPEED_MPS = 1.0
_POSITION_STEP_M = 10.0


def forecast_from_map(powertrain: np.ndarray, profile: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Predict a trip's demand profile from its map data.

    Args:
        powertrain: The result of `build_powertrain`.
        profile: The true `DemandSample` records of one trip.
        seed: Determines the speed errors, together with the trip's length.

    Returns:
        The predicted records, and for each true row the index of the predicted row at the same position.
    """
    rng = np.random.default_rng([seed, round(profile["distance_m"][-1] / SEGMENT_LENGTH_M)])
    speed_bias = SPEED_BIAS_STD * rng.standard_normal()
    key_changes = 1 + np.flatnonzero(np.diff(profile["key_on"][:-1]))
    legs = []
    aligned_rows = []
    row_count = 0
    for first_row, last_row in pairwise([0, *key_changes, len(profile) - 1]):
        leg = profile[first_row : last_row + 1]
        positions_m = leg["distance_m"] - leg["distance_m"][0]
        if leg["key_on"][0] and positions_m[-1] > 0:
            forecast = compute_demand_profile(powertrain, _forecast_leg(leg, positions_m, speed_bias, rng))
            rows = np.interp(positions_m, forecast["distance_m"], np.arange(len(forecast))).round().astype(int)
            forecast["distance_m"] += leg["distance_m"][0]
        else:
            # The duration of a planned stop is known.
            forecast = leg
            rows = np.arange(len(leg))
        legs.append(forecast[:-1])
        aligned_rows.append(row_count + rows[:-1])
        row_count += len(forecast) - 1
    return np.concatenate([*legs, forecast[-1:]]), np.concatenate([*aligned_rows, [row_count]])


def _forecast_leg(leg: np.ndarray, positions_m: np.ndarray, speed_bias: float, rng: np.random.Generator) -> Cycle:
    """Return the predicted schedule between two planned stops. It has no other standstill."""
    length_m = positions_m[-1]
    is_moving = np.diff(positions_m) > 0
    moving_seconds = leg[:-1][is_moving]
    boundaries_m = np.append(positions_m[:-1][is_moving], length_m)

    segment_count = max(round(length_m / SEGMENT_LENGTH_M), 1)
    edges_m = np.linspace(0, length_m, segment_count + 1)
    travel_times_s = np.diff(np.interp(edges_m, boundaries_m, np.arange(len(boundaries_m))))
    relative_errors = speed_bias + SPEED_ERROR_STD * generate_smooth_noise(rng, segment_count, ERROR_FILTER_STD)
    segment_speeds_mps = np.maximum(np.diff(edges_m) / travel_times_s * (1 + relative_errors), _MIN_SPEED_MPS)

    grid_m = np.linspace(0, length_m, 3 + int(length_m / _POSITION_STEP_M))
    speeds_mps = np.interp(grid_m, _get_midpoints(edges_m), segment_speeds_mps)
    if leg["speed_mps"][0] == 0:
        speeds_mps = np.minimum(speeds_mps, np.sqrt(2 * STOP_ACCELERATION_MPS2 * grid_m))
    if leg["speed_mps"][-1] == 0:
        speeds_mps = np.minimum(speeds_mps, np.sqrt(2 * STOP_ACCELERATION_MPS2 * (length_m - grid_m)))

    schedule = Cycle(_resample_by_time(grid_m, speeds_mps))
    grades = np.interp(schedule.positions_m, _get_midpoints(boundaries_m), moving_seconds["grade"])
    true_seconds = np.searchsorted(boundaries_m[1:-1], schedule.positions_m + schedule.speed / 2)
    is_in_zone = moving_seconds["engine_allowed"][true_seconds] == 0
    return Cycle(schedule.speed, grades, "map forecast", indexed_by="distance", engine_off_zone=is_in_zone)


def _resample_by_time(positions_m: np.ndarray, speeds_mps: np.ndarray) -> np.ndarray:
    """Return speeds at 1 Hz that cover the same distance in a whole number of seconds."""
    times_s = np.append(0, np.cumsum(np.diff(positions_m) / _get_midpoints(speeds_mps)))
    duration_s = max(int(np.ceil(times_s[-1])), 2)
    resampled_mps = np.interp(np.linspace(0, times_s[-1], duration_s + 1), times_s, speeds_mps)
    return np.minimum(resampled_mps * positions_m[-1] / np.trapezoid(resampled_mps), MAX_SPEED_MPS)


def _get_midpoints(values: np.ndarray) -> np.ndarray:
    return (values[:-1] + values[1:]) / 2
