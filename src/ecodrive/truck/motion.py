"""Follow a schedule at 1 Hz, by time or by distance, as fast as the motor and the power supply allow.

A truck's progress is a fractional ``row`` of the schedule, and position and speed are linear between rows. By time,
the row advances by 1 in each second. By distance, it advances by the distance driven.
"""

from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.truck.chassis import compute_traction, compute_wheel_force_n, find_reachable_speed_mps
from ecodrive.truck.powertrain.params import PowertrainParams

# A truck stalls if it is slower than this speed, and accelerates by less than this at its power limit.
STALL_SPEED_MPS = 0.5
STALL_ACCELERATION_MPS2 = 0.005
_SPEED_TOLERANCE_MPS = 1e-9


class ScheduleSample:
    """One second of a schedule. The flags are 0 or 1."""

    speed_mps: float
    next_speed_mps: float
    grade: float
    distance_m: float
    is_route: float  # whether the schedule is indexed by distance
    engine_allowed: float
    key_on: float
    charger_w: float


class Motion(NamedTuple):
    """One step of a truck: where it ends, and the mean grade and powers during it."""

    next_row: float
    next_speed_mps: float
    grade: float
    engine_allowed: float
    demand_w: float
    wheel_w: float
    friction_w: float
    is_stalled: bool


@kernel(inline="always")
def get_scheduled_speed_mps(schedule: np.ndarray, row: float) -> float:
    """Return the schedule's speed at a fractional row."""
    sample: ScheduleSample = schedule[int(row)]
    return sample.speed_mps + (row - int(row)) * (sample.next_speed_mps - sample.speed_mps)


@kernel(inline="always")
def get_position_m(schedule: np.ndarray, row: float) -> float:
    """Return the schedule's distance from the trip's start at a fractional row."""
    index = int(row)
    position_m: float = schedule[index].distance_m
    if row > index:
        position_m += (row - index) * (schedule[index + 1].distance_m - position_m)
    return position_m


@kernel(inline="always")
def get_engine_allowed(schedule: np.ndarray, row: float, next_row: float) -> float:
    """Return 1 if the engine may run all the way from ``row`` to ``next_row``, which is at most 1 further."""
    index = int(row)
    last_index = index + 1 if next_row > index + 1 else index
    return min(float(schedule[index].engine_allowed), float(schedule[last_index].engine_allowed))


@kernel
def compute_motion(
    params: PowertrainParams, schedule: np.ndarray, row: float, speed_mps: float, max_supply_w: float
) -> Motion:
    """Drive for 1 s toward the schedule's speed, with at most ``max_supply_w`` of electric power."""
    sample: ScheduleSample = schedule[int(row)]
    target_row, target_speed_mps = _find_target(schedule, row, speed_mps)
    engine_allowed = get_engine_allowed(schedule, row, target_row)
    max_supply_w = min(max_supply_w, get_rated_supply_w(params, engine_allowed))

    next_row = target_row
    _, grade = _advance_by_distance(schedule, row, (speed_mps + target_speed_mps) / 2)
    next_speed_mps = find_reachable_speed_mps(params, speed_mps, target_speed_mps, grade, max_supply_w, 1)
    if next_speed_mps < target_speed_mps and sample.is_route:
        # The slower truck covers less road, whose mean grade may differ.
        _, grade = _advance_by_distance(schedule, row, (speed_mps + next_speed_mps) / 2)
        next_speed_mps = find_reachable_speed_mps(params, speed_mps, target_speed_mps, grade, max_supply_w, 1)
        next_row, _ = _advance_by_distance(schedule, row, (speed_mps + next_speed_mps) / 2)
    return build_motion(
        params,
        sample,
        speed_mps,
        next_speed_mps,
        target_speed_mps,
        min(next_row, target_row),
        grade,
        engine_allowed,
        1,
    )


@kernel(inline="always")
def get_rated_supply_w(params: PowertrainParams, engine_allowed: float) -> float:
    """Return the power of a battery that is not empty, plus that of the generator if the engine may run."""
    return params.max_discharge_w + engine_allowed * params.max_generator_w


@kernel
def build_motion(
    params: PowertrainParams,
    sample: ScheduleSample,
    speed_mps: float,
    next_speed_mps: float,
    target_speed_mps: float,
    next_row: float,
    grade: float,
    engine_allowed: float,
    steps_per_s: int,
) -> Motion:
    """Complete a step from ``speed_mps`` to ``next_speed_mps`` with its powers, and detect a stall."""
    mean_speed_mps = (speed_mps + next_speed_mps) / 2
    wheel_force_n = compute_wheel_force_n(params, speed_mps, next_speed_mps, grade, steps_per_s)
    traction = compute_traction(params, mean_speed_mps, wheel_force_n, grade)
    is_too_slow = next_speed_mps < min(target_speed_mps, STALL_SPEED_MPS)
    is_accelerating = (next_speed_mps - speed_mps) * steps_per_s >= STALL_ACCELERATION_MPS2
    return Motion(
        next_row=next_row,
        next_speed_mps=next_speed_mps,
        grade=grade,
        engine_allowed=engine_allowed,
        demand_w=sample.key_on * traction.demand_w,
        wheel_w=wheel_force_n * mean_speed_mps,
        friction_w=traction.friction_w,
        is_stalled=sample.is_route > 0 and is_too_slow and not is_accelerating,
    )


@kernel(inline="always")
def _find_target(schedule: np.ndarray, row: float, speed_mps: float) -> tuple[float, float]:
    """Return the row and the speed after 1 s of a truck without a power limit.

    By distance, they solve ``position(row') - position(row) = (speed + scheduled_speed(row')) / 2``. Within a row, the
    difference of the two sides is linear in ``row'``, and its slope is the speed at the row's start.
    """
    index = int(row)
    fraction = row - index
    sample: ScheduleSample = schedule[index]
    scheduled_mps = get_scheduled_speed_mps(schedule, row)
    if not sample.is_route or speed_mps >= scheduled_mps - _SPEED_TOLERANCE_MPS:
        # A truck never passes a stop within a step.
        if fraction == 0 or sample.next_speed_mps == 0:
            return index + 1.0, sample.next_speed_mps
        return row + 1, get_scheduled_speed_mps(schedule, row + 1)

    residual_m = (speed_mps + scheduled_mps) / 2
    residual_at_row_end_m = residual_m - (1 - fraction) * sample.speed_mps
    if residual_at_row_end_m < 0:
        target_row = row + residual_m / sample.speed_mps
        return target_row, get_scheduled_speed_mps(schedule, min(target_row, np.nextafter(index + 1.0, 0.0)))
    if fraction == 0 or sample.next_speed_mps == 0:
        return index + 1.0, sample.next_speed_mps
    target_row = index + 1 + min(residual_at_row_end_m / sample.next_speed_mps, fraction)
    return target_row, get_scheduled_speed_mps(schedule, target_row)


@kernel(inline="always")
def _advance_by_distance(schedule: np.ndarray, row: float, distance_m: float) -> tuple[float, float]:
    """Return the row at ``distance_m`` beyond ``row``, at most 1 further, and the mean grade on the way."""
    index = int(row)
    sample: ScheduleSample = schedule[index]
    row_length_m = (sample.speed_mps + sample.next_speed_mps) / 2
    if distance_m == 0 or row_length_m == 0:
        return row, sample.grade
    overshoot_m = distance_m - (index + 1 - row) * row_length_m
    if overshoot_m <= 0 or row == index or sample.next_speed_mps == 0:
        return min(row + distance_m / row_length_m, index + 1), sample.grade
    next_sample: ScheduleSample = schedule[index + 1]
    next_row = index + 1 + overshoot_m / ((next_sample.speed_mps + next_sample.next_speed_mps) / 2)
    return next_row, sample.grade + overshoot_m / distance_m * (next_sample.grade - sample.grade)
