"""Forward dynamic programming over distance stages, with labels.

A label is a partial trajectory with its exact speed, time and energy, so that coasting and the end of a green are
not rounded away. Of the labels in one bin of speed and time, only the best by estimated total cost are kept. A
signal ahead can make time worth less or more than its weight, so there is one estimate for each of three weights. Each
is the exact cost so far, plus the optimal cost-to-go on the same road without signals.
"""

from typing import NamedTuple

import numpy as np

from ecodrive.bus.physics.constants import STOP_LINE_MARGIN_M
from ecodrive.bus.physics.energy import (
    BusParams,
    compute_drive_power_w,
    compute_max_acceleration_mps2,
    compute_resistance_n,
)
from ecodrive.core.jit import kernel
from ecodrive.sim.records import make_record_dtype

# The plan brakes at this fraction of service braking, which leaves the tracking controller a margin.
PLAN_BRAKING_FRACTION = 0.997
# Margins after the start of green, and before its end and the red, for the safety layer and for tracking errors.
GREEN_START_MARGIN_S = 0.05
GREEN_END_MARGIN_S = 0.2
RED_MARGIN_S = 0.45
# A waiting bus departs only if this much green remains.
MIN_DEPARTURE_GREEN_S = 1.5
# A trajectory may not decelerate to below this speed, except to stop.
MIN_CRUISE_SPEED_MPS = 0.7
CANDIDATE_COUNT = 10
SQUARED_SPEED_TOLERANCE = 1e-6

# The weights of time in the pruning scores are these multiples of the objective's, plus these constants.
SCORE_WEIGHT_FACTORS = np.array([0.1, 1.0, 10.0])
SCORE_WEIGHT_OFFSETS_W = np.array([0.0, 0.0, 1e6])
SCORE_COUNT = len(SCORE_WEIGHT_FACTORS)
# The cost-to-go is tabulated at this many speeds, from 0 to each stage's maximum.
SPEED_NODE_COUNT = 129
INFEASIBLE_COST_J = 1e12

# The columns of a label table.
SPEED_COLUMN, TIME_COLUMN, ENERGY_COLUMN, PARENT_COLUMN = range(4)


class StageRecord:
    """A position of the search grid. ``signal_index`` is the first signal whose ``wait_m`` is not behind it."""

    position_m: float
    max_speed_mps: float
    grade: float
    mass_kg: float
    dwell_s: float
    signal_index: int


class TimingRecord:
    """A signal's true timing, and the position at which the bus waits for it."""

    wait_m: float
    cycle_s: float
    green_s: float
    red_start_s: float
    announced_red_s: float  # the earlier of the true and the announced start of red
    offset_s: float


STAGE_DTYPE = make_record_dtype(StageRecord)
TIMING_DTYPE = make_record_dtype(TimingRecord)


class SearchParams(NamedTuple):
    """The objective and the pruning. Labels that trail a stage's earliest by over ``max_delay_s`` are dropped."""

    time_weight_w: float
    speed_bin_mps: float
    time_bin_s: float
    max_delay_s: float


@kernel
def search_speed_profile(
    bus: BusParams, stages: np.ndarray, timings: np.ndarray, params: SearchParams
) -> tuple[np.ndarray, np.ndarray]:
    """Return the optimal speed at each stage, and the time of departure from it. Both are empty if none is feasible."""
    weights_w = SCORE_WEIGHT_FACTORS * params.time_weight_w + SCORE_WEIGHT_OFFSETS_W
    costs_to_go_j = _compute_costs_to_go_j(bus, stages, weights_w)
    labels = np.zeros((1, PARENT_COLUMN + 1))
    labels[0, TIME_COLUMN] = _compute_departure_time_s(stages[0], timings, 0.0, 0.0)
    # Backtracking needs only speeds, times and parents. 32 bits halve the memory of a long corridor.
    history = [labels[:, : TIME_COLUMN + 1].astype(np.float32)]
    parents = [np.zeros(1, np.int32)]
    for stage_index in range(1, len(stages)):
        previous_stage: StageRecord = stages[stage_index - 1]
        labels = _extend_labels(bus, previous_stage, stages[stage_index], timings, labels)
        if len(labels) == 0:
            return np.empty(0), np.empty(0)
        labels = labels[_prune_labels(labels, params, stages[stage_index], costs_to_go_j[stage_index], weights_w)]
        history.append(labels[:, : TIME_COLUMN + 1].astype(np.float32))
        parents.append(labels[:, PARENT_COLUMN].astype(np.int32))

    label_index = np.argmin(labels[:, ENERGY_COLUMN] + params.time_weight_w * labels[:, TIME_COLUMN])
    speeds_mps = np.empty(len(stages))
    departures_s = np.empty(len(stages))
    for stage_index in range(len(stages) - 1, -1, -1):
        speeds_mps[stage_index] = history[stage_index][label_index, SPEED_COLUMN]
        departures_s[stage_index] = history[stage_index][label_index, TIME_COLUMN]
        label_index = parents[stage_index][label_index]
    return speeds_mps, departures_s


@kernel
def _extend_labels(
    bus: BusParams, stage: StageRecord, next_stage: StageRecord, timings: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the feasible labels at ``next_stage`` that result from each label and each candidate acceleration."""
    distance_m = next_stage.position_m - stage.position_m
    braking_mps2 = PLAN_BRAKING_FRACTION * bus.service_braking_mps2
    wait_distance_m = timings[next_stage.signal_index].wait_m - next_stage.position_m
    may_stop = next_stage.max_speed_mps == 0 or wait_distance_m == 0
    next_labels = np.empty((len(labels) * CANDIDATE_COUNT, PARENT_COLUMN + 1))
    label_count = 0
    for parent_index in range(len(labels)):
        speed_mps = labels[parent_index, SPEED_COLUMN]
        start_s = labels[parent_index, TIME_COLUMN]
        candidates_mps2 = _list_candidate_accelerations(bus, stage, speed_mps, distance_m, wait_distance_m)
        previous_candidate_mps = -1.0
        for candidate_mps2 in candidates_mps2:
            next_speed_mps = _compute_next_speed_mps(next_stage, speed_mps, candidate_mps2, distance_m, may_stop)
            if np.isnan(next_speed_mps) or next_speed_mps == previous_candidate_mps:
                continue
            previous_candidate_mps = next_speed_mps
            duration_s = 2 * distance_m / (speed_mps + next_speed_mps)
            if not _obeys_signals(stage, timings, braking_mps2, start_s, duration_s, speed_mps, next_speed_mps):
                continue
            departure_s = _compute_departure_time_s(next_stage, timings, next_speed_mps, start_s + duration_s)
            energy_j = _compute_energy_j(bus, stage, speed_mps, next_speed_mps, duration_s)
            next_labels[label_count, SPEED_COLUMN] = next_speed_mps
            next_labels[label_count, TIME_COLUMN] = departure_s
            next_labels[label_count, ENERGY_COLUMN] = labels[parent_index, ENERGY_COLUMN] + energy_j
            next_labels[label_count, PARENT_COLUMN] = parent_index
            label_count += 1
    return next_labels[:label_count]


@kernel
def _compute_costs_to_go_j(bus: BusParams, stages: np.ndarray, weights_w: np.ndarray) -> np.ndarray:
    """Return the lowest cost to the finish without signals and dwells, by stage, speed node and weight of time."""
    costs_j = np.full((len(stages), SPEED_NODE_COUNT, SCORE_COUNT), INFEASIBLE_COST_J)
    costs_j[-1] = 0
    for stage_index in range(len(stages) - 2, -1, -1):
        stage: StageRecord = stages[stage_index]
        next_stage: StageRecord = stages[stage_index + 1]
        next_costs_j = costs_j[stage_index + 1]
        distance_m = next_stage.position_m - stage.position_m
        may_stop = next_stage.max_speed_mps == 0
        for node in range(SPEED_NODE_COUNT):
            speed_mps = stage.max_speed_mps * node / (SPEED_NODE_COUNT - 1)
            for candidate_mps2 in _list_candidate_accelerations(bus, stage, speed_mps, distance_m, np.inf):
                next_speed_mps = _compute_next_speed_mps(next_stage, speed_mps, candidate_mps2, distance_m, may_stop)
                if np.isnan(next_speed_mps):
                    continue
                duration_s = 2 * distance_m / (speed_mps + next_speed_mps)
                energy_j = _compute_energy_j(bus, stage, speed_mps, next_speed_mps, duration_s)
                for score_index in range(SCORE_COUNT):
                    cost_j = energy_j + weights_w[score_index] * duration_s
                    cost_j += _interpolate_cost_j(next_costs_j, next_stage, next_speed_mps, score_index)
                    costs_j[stage_index, node, score_index] = min(costs_j[stage_index, node, score_index], cost_j)
    return costs_j


@kernel(inline="always")
def _interpolate_cost_j(costs_j: np.ndarray, stage: StageRecord, speed_mps: float, score_index: int) -> float:
    coordinate = speed_mps / max(stage.max_speed_mps, 1e-9) * (SPEED_NODE_COUNT - 1)
    node = min(int(coordinate), SPEED_NODE_COUNT - 2)
    fraction = coordinate - node
    return (1 - fraction) * costs_j[node, score_index] + fraction * costs_j[node + 1, score_index]


@kernel(inline="always")
def _compute_next_speed_mps(
    next_stage: StageRecord, speed_mps: float, acceleration_mps2: float, distance_m: float, may_stop: bool
) -> float:
    """Return the speed at ``next_stage``, up to its maximum, or NaN if the bus may not be so slow there."""
    squared_speed = speed_mps**2 + 2 * acceleration_mps2 * distance_m
    next_speed_mps = np.sqrt(squared_speed) if squared_speed > SQUARED_SPEED_TOLERANCE else 0.0
    next_speed_mps = min(next_speed_mps, next_stage.max_speed_mps)
    if next_speed_mps == 0:
        return 0.0 if may_stop and speed_mps > 0 else np.nan
    is_too_slow = next_speed_mps < min(MIN_CRUISE_SPEED_MPS, next_stage.max_speed_mps, speed_mps)
    return np.nan if is_too_slow else next_speed_mps


@kernel(inline="always")
def _compute_energy_j(
    bus: BusParams, stage: StageRecord, speed_mps: float, next_speed_mps: float, duration_s: float
) -> float:
    """Return the battery energy of the drive from ``stage``, less the energy that any gain in speed is worth."""
    acceleration_mps2 = (next_speed_mps - speed_mps) / duration_s
    mean_speed_mps = (speed_mps + next_speed_mps) / 2
    power_w = compute_drive_power_w(bus, stage.mass_kg, mean_speed_mps, acceleration_mps2, stage.grade)
    return power_w * duration_s - stage.mass_kg * (next_speed_mps**2 - speed_mps**2) / (2 * bus.drive_efficiency)


@kernel
def _list_candidate_accelerations(
    bus: BusParams, stage: StageRecord, speed_mps: float, distance_m: float, wait_distance_m: float
) -> tuple[float, ...]:
    """Return CANDIDATE_COUNT accelerations within the bus's limits.

    The last ends on the braking curve of the next signal, whose waiting position is ``wait_distance_m`` further on.
    """
    mass_kg = stage.mass_kg
    braking_mps2 = PLAN_BRAKING_FRACTION * bus.service_braking_mps2
    initial_max_mps2 = compute_max_acceleration_mps2(bus, mass_kg, speed_mps, stage.grade)
    midpoint_speed_mps = np.sqrt(max(speed_mps**2 + initial_max_mps2 * distance_m, 0.0))
    max_mps2 = compute_max_acceleration_mps2(bus, mass_kg, midpoint_speed_mps, stage.grade)
    coasting_mps2 = -compute_resistance_n(bus, mass_kg, speed_mps, stage.grade) / mass_kg
    max_regen_mps2 = coasting_mps2 - bus.max_regen_w / (mass_kg * max(speed_mps, 1.0))
    curve_mps2 = (2 * braking_mps2 * wait_distance_m - speed_mps**2) / (2 * distance_m)

    def clip(acceleration_mps2: float) -> float:
        return max(min(acceleration_mps2, max_mps2), -braking_mps2)

    return (
        clip(max_mps2),
        clip(max_mps2 / 2),
        clip(0.15),
        clip(0.0),
        clip(coasting_mps2),
        clip(-0.4),
        clip(max_regen_mps2),
        clip((max_regen_mps2 - braking_mps2) / 2),
        -braking_mps2,
        clip(curve_mps2),
    )


@kernel(inline="always")
def _obeys_signals(
    stage: StageRecord,
    timings: np.ndarray,
    braking_mps2: float,
    start_s: float,
    duration_s: float,
    speed_mps: float,
    next_speed_mps: float,
) -> bool:
    """Return whether the safety layer allows this drive from ``stage`` at constant acceleration.

    The bus may cross a signal's braking curve only in green, and only if its speed then would clear the signal before
    the red. It must also cross the stop line before that red.
    """
    acceleration_mps2 = (next_speed_mps - speed_mps) / duration_s
    distance_m = (speed_mps + next_speed_mps) / 2 * duration_s
    index = stage.signal_index
    while True:
        timing: TimingRecord = timings[index]
        wait_distance_m = timing.wait_m - stage.position_m
        # The squared speed in excess of the braking curve is linear in distance.
        start_excess = speed_mps**2 - 2 * braking_mps2 * wait_distance_m
        end_excess = next_speed_mps**2 - 2 * braking_mps2 * (wait_distance_m - distance_m)
        if end_excess <= 2 * SQUARED_SPEED_TOLERANCE:
            return True
        if speed_mps > 0 and wait_distance_m == 0:
            cycle_time_s = (start_s - timing.offset_s) % timing.cycle_s
            if cycle_time_s + STOP_LINE_MARGIN_M / speed_mps + RED_MARGIN_S > timing.red_start_s:
                return False
        elif wait_distance_m > 0 and start_excess <= 2 * SQUARED_SPEED_TOLERANCE:
            commitment_m = distance_m * max(-start_excess, 0.0) / max(end_excess - start_excess, 1e-12)
            commitment_mps = np.sqrt(max(speed_mps**2 + 2 * acceleration_mps2 * commitment_m, 1e-6))
            commitment_s = start_s + 2 * commitment_m / (speed_mps + commitment_mps)
            cycle_time_s = (commitment_s - timing.offset_s) % timing.cycle_s
            clearing_s = (wait_distance_m - commitment_m + STOP_LINE_MARGIN_M) / commitment_mps
            is_green = GREEN_START_MARGIN_S <= cycle_time_s < timing.green_s - GREEN_END_MARGIN_S
            time_to_red_s = max(timing.announced_red_s - cycle_time_s, timing.red_start_s - timing.green_s)
            if not is_green or clearing_s + RED_MARGIN_S > time_to_red_s:
                return False
        index += 1


@kernel(inline="always")
def _compute_departure_time_s(stage: StageRecord, timings: np.ndarray, speed_mps: float, arrival_s: float) -> float:
    """Return when the bus leaves a stage that it reaches at this speed and time, after any dwell and any red."""
    time_s = arrival_s + stage.dwell_s
    timing: TimingRecord = timings[stage.signal_index]
    if speed_mps > 0 or timing.wait_m != stage.position_m:
        return time_s
    cycle_time_s = (time_s - timing.offset_s) % timing.cycle_s
    return time_s if cycle_time_s < timing.green_s - MIN_DEPARTURE_GREEN_S else time_s + timing.cycle_s - cycle_time_s


@kernel
def _prune_labels(
    labels: np.ndarray, params: SearchParams, stage: StageRecord, costs_to_go_j: np.ndarray, weights_w: np.ndarray
) -> np.ndarray:
    """Return the ascending indices of the labels that are the best of their bin by any score."""
    speed_bin_count = int(stage.max_speed_mps / params.speed_bin_mps) + 2
    time_bin_count = int(params.max_delay_s / params.time_bin_s) + 1
    best_scores = np.full((speed_bin_count, time_bin_count, SCORE_COUNT), np.inf)
    best_indices = np.full((speed_bin_count, time_bin_count, SCORE_COUNT), -1)
    earliest_s = labels[:, TIME_COLUMN].min()
    for label_index in range(len(labels)):
        speed_mps = labels[label_index, SPEED_COLUMN]
        time_s = labels[label_index, TIME_COLUMN]
        energy_j = labels[label_index, ENERGY_COLUMN]
        speed_coordinate = np.ceil(speed_mps / params.speed_bin_mps)
        time_coordinate = (time_s - earliest_s) / params.time_bin_s
        # Compared as floats, so that NaN and infinity never become indices.
        if not (speed_coordinate < speed_bin_count and time_coordinate < time_bin_count):
            continue
        speed_bin = int(speed_coordinate)
        time_bin = int(time_coordinate)
        for score_index in range(SCORE_COUNT):
            score = energy_j + weights_w[score_index] * time_s
            score += _interpolate_cost_j(costs_to_go_j, stage, speed_mps, score_index)
            if score < best_scores[speed_bin, time_bin, score_index]:
                best_scores[speed_bin, time_bin, score_index] = score
                best_indices[speed_bin, time_bin, score_index] = label_index

    is_kept = np.zeros(len(labels), np.bool_)
    for label_index in best_indices.flat:
        if label_index >= 0:
            is_kept[label_index] = True
    return np.flatnonzero(is_kept)
