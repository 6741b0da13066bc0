"""A cycle's samples as one structured array, and the operations that edit them.

The speed and grade of sample ``k`` hold at second ``k``. Its events hold from second ``k`` to ``k + 1``.
"""

from collections.abc import Sequence

import numpy as np

SAMPLE_DTYPE = np.dtype(
    [("speed", float), ("grade", float), ("engine_off_zone", bool), ("key_off", bool), ("charger_kw", float)]
)
EVENT_FIELDS = ("engine_off_zone", "key_off", "charger_kw")
RAMP_ACCELERATION_MPS2 = 0.5
# A new stop merges with a standstill within this distance.
STOP_TOLERANCE_M = 30.0


def compute_positions_m(speeds_mps: np.ndarray) -> np.ndarray:
    """Return the distance from the start at each sample, by the trapezoidal rule."""
    return np.append(0, np.cumsum((speeds_mps[:-1] + speeds_mps[1:]) / 2))


def join_samples(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate cycles. Where the speeds at a joint differ, a level ramp connects them."""
    pieces: list[np.ndarray] = []
    last_sample = parts[0][:1]
    for part in parts:
        start_mps = last_sample["speed"][0]
        end_mps = part["speed"][0]
        ramp_s = int(np.ceil(abs(end_mps - start_mps) / RAMP_ACCELERATION_MPS2))
        ramp = np.zeros(ramp_s + 1, SAMPLE_DTYPE)
        ramp["speed"] = np.linspace(start_mps, end_mps, ramp_s + 1)
        ramp["grade"][0] = last_sample["grade"][0]
        ramp["engine_off_zone"] = bool(pieces) and pieces[-1]["engine_off_zone"][-1] and part["engine_off_zone"][0]

        body = part[:-1].copy()
        body["grade"][0] = ramp["grade"][-1]
        pieces += [ramp[:-1], body]
        last_sample = part[-1:]
    return np.concatenate([*pieces, last_sample])


def find_seconds_within(speeds_mps: np.ndarray, start_m: float, end_m: float) -> np.ndarray:
    """Mark each second that drives any part of the range, or stands within it or on its boundary."""
    positions_m = compute_positions_m(speeds_mps)
    next_positions_m = np.append(positions_m[1:], positions_m[-1])
    is_driving_within = (positions_m < end_m) & (next_positions_m > start_m)
    is_standing_within = (positions_m == next_positions_m) & (positions_m >= start_m) & (positions_m <= end_m)
    return is_driving_within | is_standing_within


def insert_key_off(samples: np.ndarray, position_m: float, duration_s: int, charger_kw: float) -> np.ndarray:
    """Insert a key-off period at the end of the standstill at ``position_m``, which is created if there is none."""
    offsets_m = np.abs(compute_positions_m(samples["speed"]) - position_m)
    standstill_offsets_m = np.where(samples["speed"] == 0, offsets_m, np.inf)
    if standstill_offsets_m.min() <= STOP_TOLERANCE_M:
        stop_index = int(np.flatnonzero(standstill_offsets_m == standstill_offsets_m.min())[-1])
    else:
        samples, stop_index = _insert_standstill(samples, position_m)

    period = np.repeat(samples[stop_index : stop_index + 1], duration_s)
    period["key_off"] = True
    period["charger_kw"] = charger_kw
    return np.concatenate([samples[:stop_index], period, samples[stop_index:]])


def _insert_standstill(samples: np.ndarray, position_m: float) -> tuple[np.ndarray, int]:
    """Return samples that brake to rest at ``position_m`` and accelerate again, and the index of the one at rest."""
    positions_m = compute_positions_m(samples["speed"])
    kept_before_count, braking_mps = _plan_braking(samples["speed"], position_m - positions_m)
    # In reversed time, the acceleration is a braking too.
    kept_after_count, launch_mps = _plan_braking(samples["speed"][::-1], (positions_m - position_m)[::-1])

    ramps = np.zeros(len(braking_mps) + len(launch_mps) - 1, SAMPLE_DTYPE)
    ramps["speed"] = np.concatenate([braking_mps[:-1], launch_mps[::-1]])
    ramp_positions_m = positions_m[kept_before_count] + compute_positions_m(ramps["speed"])
    ramps["grade"] = np.interp(ramp_positions_m, positions_m, samples["grade"])

    # A new second lies in a zone if it overlaps an original second that does.
    zone_distances_m = np.append(0, np.cumsum(np.diff(positions_m) * samples["engine_off_zone"][:-1]))
    ramps["engine_off_zone"][:-1] = np.diff(np.interp(ramp_positions_m, positions_m, zone_distances_m)) > 1e-6
    resume_index = len(samples) - 1 - kept_after_count
    ramps[list(EVENT_FIELDS)][-1] = samples[list(EVENT_FIELDS)][resume_index]
    stop_index = kept_before_count + len(braking_mps) - 1
    return np.concatenate([samples[:kept_before_count], ramps, samples[resume_index + 1 :]]), stop_index


def _plan_braking(speeds_mps: np.ndarray, distances_to_stop_m: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the index of the sample at which braking starts, and the speeds from there to rest at the stop."""
    # The second limit leaves room for the first second of the ramp.
    distances_m = np.maximum(distances_to_stop_m, 0)
    max_speeds_mps = np.minimum(np.sqrt(2 * RAMP_ACCELERATION_MPS2 * distances_m), 2 * distances_m)
    can_stop = (speeds_mps <= max_speeds_mps) & (distances_to_stop_m >= 0)
    # If the cycle starts too fast to stop there, its initial speed is lowered.
    start_index = int(np.flatnonzero(can_stop)[-1]) if can_stop.any() else 0
    start_mps = min(speeds_mps[start_index], max_speeds_mps[start_index])
    distance_m = distances_m[start_index]
    if distance_m == 0:
        return start_index, np.zeros(1)

    peak_mps = max(start_mps, np.sqrt(RAMP_ACCELERATION_MPS2 * distance_m))
    ramp_s = max(int(np.ceil(2 * distance_m / peak_mps)), 2)
    ramp_mps = np.linspace(1, 0, ramp_s + 1)[1:]
    # The scaling makes the trapezoidal distance exact.
    return start_index, np.append(start_mps, ramp_mps * (distance_m - start_mps / 2) / ramp_mps.sum())
