"""Channels that are derived from a log: time steps, service state, distance, acceleration and grade."""

import numpy as np
import pandas as pd
from scipy import ndimage

from ecodrive.core.units import STANDSTILL_SPEED_MPS
from ecodrive.tables.elevation import estimate_grade

METRES_PER_DEGREE = 111_195.0
MAX_SAMPLE_INTERVAL_S = 2.0  # slower logs do not resolve accelerations
GAP_TO_MEDIAN_STEP_RATIO = 5  # a step of more than this many median steps is a gap
MIN_PARKED_S = 900  # a longer standstill is not a stop in service
SERVICE_MARGIN_S = 60  # before the first named stop and after the last
MIN_NAMED_STOPS = 10

BIN_LENGTH_M = 10.0  # the spacing of the altitude profile
CELL_SIZE_M = 50.0  # the side of a map cell, over which slopes are pooled
GRADE_SMOOTHING_M = 50.0
RIDGE_PENALTY = 2.0  # in bins; it shrinks the slope of a rarely passed cell toward zero
MIN_POOLED_BINS_PER_CELL = 6.0  # a single pass has about 5, and the ridge penalty would flatten it
MAX_ESTIMATED_GRADE = 0.15
MIN_ALTITUDE_SAMPLES = 10


def compute_time_steps_s(time_s: np.ndarray) -> np.ndarray:
    """Return the time to the next row. It is zero in the last row and before a gap."""
    steps_s = np.diff(time_s, append=time_s[-1:])
    if len(steps_s) == 0:
        return steps_s
    return np.where(steps_s > GAP_TO_MEDIAN_STEP_RATIO * np.median(steps_s), 0, steps_s)


def find_true_intervals(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start index and the exclusive end index of each run of True."""
    edges = np.diff(np.asarray(flags, np.int8), prepend=0, append=0)
    return np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)


def find_in_service_rows(log: pd.DataFrame) -> np.ndarray:
    """Return a mask that is False in long standstills, before the first named stop and after the last."""
    time_s = log.time_s.to_numpy()
    in_service = np.ones(len(log), bool)
    for start, end in zip(*find_true_intervals(log.speed_mps <= STANDSTILL_SPEED_MPS), strict=True):
        if time_s[end - 1] - time_s[start] > MIN_PARKED_S:
            in_service[start:end] = False
    stop_times_s = time_s[log.stop_name.notna()]
    if len(stop_times_s) > MIN_NAMED_STOPS:
        in_service &= (time_s > stop_times_s[0] - SERVICE_MARGIN_S) & (time_s < stop_times_s[-1] + SERVICE_MARGIN_S)
    return in_service


def derive_channels(log: pd.DataFrame) -> pd.DataFrame:
    """Add distance and acceleration to one log, start its time at zero, and fill in its sparse channels."""
    speed_mps = log.speed_mps.clip(lower=0).to_numpy()
    next_speed_mps = np.roll(speed_mps, -1)
    step_s = log.step_s.to_numpy()
    step_m = (speed_mps + next_speed_mps) / 2 * step_s
    distance_m = np.cumsum(step_m) - step_m
    if log.grade.notna().any():
        grade = log.grade.interpolate(limit_direction="both").to_numpy()
    else:
        grade = _estimate_grade_from_altitude(log, distance_m)
    return log.assign(
        time_s=(log.time_s - log.time_s.min()).round(4),
        speed_mps=speed_mps,
        distance_m=distance_m,
        acceleration_mps2=(next_speed_mps - speed_mps) / np.where(step_s > 0, step_s, np.inf),
        grade=grade,
        passengers=log.passengers.ffill().fillna(0),
        temperature_c=log.temperature_c.ffill().bfill(),
        route=log.route.ffill().bfill(),
    )


def project_to_plane_m(latitude: np.ndarray, longitude: np.ndarray, near_latitude: float) -> np.ndarray:
    """Return east and north coordinates in an equirectangular projection, which is accurate within a town."""
    return np.column_stack([longitude * np.cos(np.radians(near_latitude)), latitude]) * METRES_PER_DEGREE


def check_sample_interval(logs: pd.DataFrame, purpose: str) -> None:
    """Raise ValueError if a log's median step exceeds `MAX_SAMPLE_INTERVAL_S`. ``purpose`` names what needs it."""
    validate_log_schema(logs)
    intervals_s = logs.step_s[logs.step_s > 0].groupby(logs.log).median()
    if (intervals_s > MAX_SAMPLE_INTERVAL_S).any():
        raise ValueError(
            f"{intervals_s.idxmax()} has a row every {intervals_s.max():g} s, too coarse to resolve accelerations. "
            f"{purpose} needs one every {MAX_SAMPLE_INTERVAL_S:g} s or faster; analyse accepts this log"
        )


def validate_log_schema(logs: pd.DataFrame) -> None:
    """Raise TypeError unless ``logs`` is a non-empty selection of rows from `read_logs`."""
    if not isinstance(logs, pd.DataFrame):
        raise TypeError(f"logs must be a DataFrame from read_logs, got {type(logs).__name__}")
    if logs.empty or not {"log", "step_s", "distance_m"} <= set(logs.columns):
        raise TypeError(f"logs must be rows from read_logs, got {len(logs)} rows with the columns {list(logs.columns)}")


def compute_steps_within_logs_s(logs: pd.DataFrame) -> np.ndarray:
    """Return ``step_s``, with zero wherever the next row is not the next sample of the same log."""
    step_s = logs.step_s.to_numpy()
    log_ids = pd.factorize(logs.log)[0]
    is_next_sample = np.abs(np.diff(logs.time_s.to_numpy(), append=np.inf) - step_s) < 1e-3
    is_same_log = np.diff(log_ids, append=-1) == 0
    return np.where(is_next_sample & is_same_log, step_s, 0)


def _estimate_grade_from_altitude(log: pd.DataFrame, distance_m: np.ndarray) -> np.ndarray:
    """Return the slope of the altitude over distance, pooled over repeated passes if there are any, or else zero."""
    is_usable = log.altitude_m.notna().to_numpy() & (log.speed_mps.to_numpy() > 1)
    if is_usable.sum() < MIN_ALTITUDE_SAMPLES:
        return np.zeros(len(log))
    grid_m = np.arange(0, distance_m[-1] + 2 * BIN_LENGTH_M, BIN_LENGTH_M)

    def resample_by_distance(channel: pd.Series) -> np.ndarray:
        is_valid = is_usable & channel.notna().to_numpy()
        return np.interp(grid_m, distance_m[is_valid], channel[is_valid])

    if (is_usable & log.latitude.notna() & log.longitude.notna()).sum() >= MIN_ALTITUDE_SAMPLES:
        latitude = resample_by_distance(log.latitude)
        points_m = project_to_plane_m(latitude, resample_by_distance(log.longitude), latitude[0])
        cell_ids = pd.factorize((points_m // CELL_SIZE_M) @ [1e7, 1])[0]
        if np.bincount(cell_ids).mean() > MIN_POOLED_BINS_PER_CELL:
            altitude_m = ndimage.median_filter(resample_by_distance(log.altitude_m), 7, mode="nearest")
            slopes = np.gradient(altitude_m, BIN_LENGTH_M).clip(-MAX_ESTIMATED_GRADE, MAX_ESTIMATED_GRADE)
            slopes = _pool_slopes(slopes, points_m, cell_ids)
            slopes = ndimage.gaussian_filter1d(slopes, GRADE_SMOOTHING_M / BIN_LENGTH_M, mode="nearest")
            return np.interp(distance_m, grid_m, slopes)

    grade = estimate_grade(distance_m[is_usable], log.altitude_m.to_numpy()[is_usable], distance_m)
    return grade.clip(-MAX_ESTIMATED_GRADE, MAX_ESTIMATED_GRADE)


def _pool_slopes(slopes: np.ndarray, points_m: np.ndarray, cell_ids: np.ndarray) -> np.ndarray:
    """Average out GNSS altitude drift: fit ``slope = gradient · heading`` to all passes of each map cell.

    Each cell's terrain gradient is a ridge regression, solved by its normal equations.
    """
    headings = np.gradient(points_m, BIN_LENGTH_M, axis=0).clip(-1, 1)
    cell_count = cell_ids.max() + 1
    normal_matrices = np.tile(RIDGE_PENALTY * np.eye(2), (cell_count, 1, 1))
    right_hand_sides = np.zeros((cell_count, 2))
    np.add.at(normal_matrices, cell_ids, headings[:, :, None] * headings[:, None])
    np.add.at(right_hand_sides, cell_ids, headings * slopes[:, None])
    gradients = np.linalg.solve(normal_matrices, right_hand_sides[..., None])[..., 0]
    return (gradients[cell_ids] * headings).sum(1)
