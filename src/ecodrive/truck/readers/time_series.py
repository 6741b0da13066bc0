"""Repair a logged speed trace and resample it to 1 Hz.

Samples are a DataFrame with the columns ``time_s``, ``speed_mps`` and ``grade``, indexed by row number.
"""

import math
from itertools import pairwise

import numpy as np
import pandas as pd

from ecodrive.core.units import STANDSTILL_SPEED_MPS
from ecodrive.truck.readers.limits import MAX_DURATION_S

MAX_ACCELERATION_MPS2 = 10.0  # beyond any tyre's friction
RAMP_ACCELERATION_MPS2 = 1.5
MAX_DROPOUT_S = 300.0  # two opposite jumps that are further apart are unrelated
MIN_MEAN_JUMP_INTERVAL_S = 100  # more frequent jumps are not isolated sensor faults
MAX_REPEATED_FRACTION = 0.3


class RepairLog:
    """The repairs made while reading one source. Masks are boolean Series indexed by row number."""

    def __init__(self, source_name: str) -> None:
        self.source_name = source_name
        self.entries: list[str] = []

    def add(self, entry: str) -> None:
        """Record one repair."""
        self.entries.append(entry)

    def note_rows(self, mask: pd.Series, reason: str) -> None:
        """Record how many rows ``mask`` selects, if any."""
        if mask.any():
            self.add(f"{reason}: {mask.sum():,} rows, the first is row {mask.idxmax()}")

    def drop_rows(self, rows: pd.DataFrame, mask: pd.Series, reason: str) -> pd.DataFrame:
        """Return ``rows`` without those that ``mask`` selects, and record them."""
        self.note_rows(mask, reason)
        return rows[~mask]

    def check_rows(self, mask: pd.Series, problem: str) -> None:
        """Raise a ValueError that names the first row that ``mask`` selects, if any."""
        if mask.any():
            raise ValueError(f"{self.source_name}, row {mask.idxmax()}: {problem}")


def clean_times(samples: pd.DataFrame, repairs: RepairLog) -> pd.DataFrame:
    """Return samples whose times increase strictly and span from a second to a week."""
    steps_s = samples.time_s.diff()
    if (steps_s < 0).sum() >= 2 and not (steps_s > 0).any():
        repairs.add("rows reversed, since the latest came first")
        samples = samples.iloc[::-1]
        steps_s = samples.time_s.diff()
    repairs.check_rows(steps_s < 0, "time runs backwards; sort the rows, or split the file there")
    is_repeated = steps_s == 0
    if is_repeated.mean() > MAX_REPEATED_FRACTION:
        repairs.check_rows(is_repeated, "most times repeat; save them with their seconds and fractions")
    samples = repairs.drop_rows(samples, is_repeated, "repeated time")
    duration_s = samples.time_s.max() - samples.time_s.min() if len(samples) else 0
    if not 1 <= duration_s <= MAX_DURATION_S:
        raise ValueError(f"{repairs.source_name} must span from a second to a week, got {duration_s:,.0f} s")
    return samples


def clean_samples(samples: pd.DataFrame, max_gap_s: float, repairs: RepairLog) -> pd.DataFrame:
    """Drop invalid samples, so that linear interpolation bridges them.

    Raises:
        ValueError: If time runs backwards, or a gap or dropout while moving is longer than ``max_gap_s``.
    """
    samples = repairs.drop_rows(samples, samples.time_s.isna() | samples.speed_mps.isna(), "no time or no speed")
    samples = clean_times(samples, repairs)
    samples = repairs.drop_rows(samples, _find_dropouts(samples, max_gap_s), "speed dropped out")
    _check_gaps(samples, max_gap_s, repairs)
    samples = _remove_jumps(samples, max_gap_s, repairs)
    if samples.grade.notna().any():
        repairs.note_rows(samples.grade.isna(), "grade filled in")
    return samples


def resample_to_1_hz(time_s: pd.Series, values: pd.Series) -> np.ndarray:
    """Interpolate at each whole second from the first sample, skipping NaN. Without any value, return zeros."""
    elapsed_s = (time_s - time_s.iloc[0]).round(4)
    seconds = np.arange(int(elapsed_s.iloc[-1]) + 1)
    is_valid = values.notna()
    return np.interp(seconds, elapsed_s[is_valid], values[is_valid]) if is_valid.any() else np.zeros(len(seconds))


def _compute_accelerations_mps2(samples: pd.DataFrame) -> np.ndarray:
    """Return each step's speed change per second. A shorter step counts as a second, which tolerates quantization."""
    return np.diff(samples.speed_mps) / np.maximum(np.diff(samples.time_s), 1)


def _find_dropouts(samples: pd.DataFrame, max_gap_s: float) -> pd.Series:
    """Mark the samples between a jump in speed and an opposite jump within ``max_gap_s``."""
    time_s = samples.time_s.to_numpy()
    accelerations_mps2 = _compute_accelerations_mps2(samples)
    is_dropout = np.zeros(len(samples), bool)
    for first, second in pairwise(np.flatnonzero(np.abs(accelerations_mps2) > MAX_ACCELERATION_MPS2 / 2)):
        ends_previous_dropout = is_dropout[first]
        is_opposite = accelerations_mps2[first] * accelerations_mps2[second] < 0
        if is_opposite and not ends_previous_dropout and time_s[second] - time_s[first] <= max_gap_s:
            is_dropout[first + 1 : second + 1] = True
    return pd.Series(is_dropout, samples.index)


def _check_gaps(samples: pd.DataFrame, max_gap_s: float, repairs: RepairLog) -> None:
    steps_s = samples.time_s.diff()
    is_moving = np.maximum(samples.speed_mps, samples.speed_mps.shift()) > STANDSTILL_SPEED_MPS
    is_too_long = is_moving & (steps_s > max_gap_s + 1)
    if is_too_long.any():
        repairs.check_rows(
            is_too_long,
            f"it follows a gap of more than {max_gap_s:g} s while moving; split the file there, or "
            f"pass max_gap_s={math.ceil(steps_s[is_too_long].max())} to interpolate across all gaps",
        )
    is_bridged = is_moving & (steps_s > max(1.5, 2.5 * steps_s.median()))
    if is_bridged.any():
        repairs.add(f"gaps bridged: {is_bridged.sum():,}, the first before row {is_bridged.idxmax()}")


def _remove_jumps(samples: pd.DataFrame, max_gap_s: float, repairs: RepairLog) -> pd.DataFrame:
    """Drop the samples around each isolated jump, such as a stuck sensor causes, so that a ramp replaces it."""
    time_s = samples.time_s.to_numpy()
    accelerations_mps2 = _compute_accelerations_mps2(samples)
    jumps = np.flatnonzero(np.abs(accelerations_mps2) > MAX_ACCELERATION_MPS2)
    if len(jumps) == 0:
        return samples

    dropout_durations_s = np.diff(time_s[jumps])
    is_opposite = accelerations_mps2[jumps[:-1]] * accelerations_mps2[jumps[1:]] < 0
    is_dropout = is_opposite & (dropout_durations_s <= MAX_DROPOUT_S)
    if is_dropout.any():
        index = is_dropout.argmax()
        raise ValueError(
            f"{repairs.source_name}, row {samples.index[jumps[index] + 1]}: the speed jumps, and does not return "
            f"within {max_gap_s:g} s; pass max_gap_s={math.ceil(dropout_durations_s[index])} to bridge this dropout"
        )
    if len(jumps) * MIN_MEAN_JUMP_INTERVAL_S > time_s[-1] - time_s[0]:
        raise ValueError(
            f"{repairs.source_name}, row {samples.index[jumps[0] + 1]}: the speed jumps by "
            f"{accelerations_mps2[jumps[0]]:+.1f} m/s in a second; check the units, or correct the rows"
        )

    is_replaced = np.zeros(len(samples), bool)
    for jump in jumps:
        half_ramp_s = abs(accelerations_mps2[jump]) / RAMP_ACCELERATION_MPS2 / 2
        start, end = np.searchsorted(time_s, [time_s[jump] - half_ramp_s, time_s[jump + 1] + half_ramp_s])
        is_replaced[max(start, 1) : min(end, len(samples) - 1)] = True
    return repairs.drop_rows(samples, pd.Series(is_replaced, samples.index), "speed jump replaced by a ramp")
