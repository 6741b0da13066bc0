"""The safety layer between any controller and the wheels.

In every tick it limits the speed so that, with service braking, it remains feasible to stop at the next bus stop,
behind the leader and at each signal, and to meet each speed limit. It brakes harder, up to the maximum, only for a car
that cuts in or for a yellow that no message announced in time. Of a signal it knows what the bus knows: the current
phase, the duration of yellow, and any announced timing with the bound on its error.
"""

import numpy as np

from ecodrive.bus.physics.car_following import (
    compute_braking_distance_m,
    compute_following_speed_mps,
    compute_limit_approach_speed_mps,
    compute_lookahead_m,
    compute_stop_line_speed_mps,
    compute_stopping_speed_mps,
)
from ecodrive.bus.physics.constants import (
    CAR_BRAKING_MPS2,
    HEADWAY_S,
    MAX_BRAKING_MPS2,
    MIN_GAP_M,
    STOP_LINE_MARGIN_M,
    TICK_S,
)
from ecodrive.bus.physics.records import SectionRecord, SignalRecord
from ecodrive.bus.physics.signals import GREEN, compute_announced_switch_s, get_cycle_time, get_signal_phase
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel

# The bus must cross a stop line at least this long before the red.
CROSSING_MARGIN_S = 0.3


@kernel(inline="always")
def compute_route_speed_mps(
    sections: np.ndarray, stops: np.ndarray, state: BusState, braking_mps2: float, lookahead_m: float
) -> float:
    """Return the highest next speed that the speed limits and the next bus stop allow at this deceleration."""
    index = int(state.section_index)
    speed_mps = sections[index].limit_mps
    while sections[index + 1].position_m - state.position_m < lookahead_m:
        index += 1
        section: SectionRecord = sections[index]
        distance_m = section.position_m - state.position_m
        speed_mps = min(speed_mps, compute_limit_approach_speed_mps(distance_m, section.limit_mps, braking_mps2))
    stop_distance_m = stops[int(state.stop_index)].position_m - state.position_m
    if stop_distance_m < lookahead_m:
        speed_mps = min(speed_mps, compute_stopping_speed_mps(stop_distance_m, braking_mps2))
    return speed_mps


@kernel(inline="always")
def compute_safe_speed_mps(
    signals: np.ndarray,
    stops: np.ndarray,
    sections: np.ndarray,
    state: BusState,
    requested_speed_mps: float,
    service_braking_mps2: float,
) -> float:
    """Return the safe speed for the next tick that is nearest to ``requested_speed_mps``."""
    lookahead_m = compute_lookahead_m(state.speed_mps, service_braking_mps2)
    max_speed_mps = compute_route_speed_mps(sections, stops, state, service_braking_mps2, lookahead_m)
    min_service_speed_mps = max(state.speed_mps - service_braking_mps2 * TICK_S, 0.0)
    speed_mps = max(min(requested_speed_mps, max_speed_mps), min_service_speed_mps)

    if state.gap_m < lookahead_m + HEADWAY_S * (state.speed_mps + 1) + MIN_GAP_M:
        net_gap_m = state.gap_m - MIN_GAP_M
        leader_speed_mps = state.true_leader_speed_mps
        service_speed_mps = compute_following_speed_mps(net_gap_m, leader_speed_mps, service_braking_mps2, HEADWAY_S)
        headway_speed_mps = compute_following_speed_mps(net_gap_m, leader_speed_mps, MAX_BRAKING_MPS2, HEADWAY_S)
        collision_free_mps = compute_following_speed_mps(net_gap_m, leader_speed_mps, MAX_BRAKING_MPS2, TICK_S)
        max_speed_mps = min(max_speed_mps, collision_free_mps)
        speed_mps = min(speed_mps, max(service_speed_mps, min_service_speed_mps), headway_speed_mps)
        speed_mps = max(speed_mps, state.speed_mps - MAX_BRAKING_MPS2 * TICK_S)

    if signals[int(state.signal_index)].position_m - state.position_m >= lookahead_m:
        return speed_mps
    return _apply_signals(signals, stops, sections, state, speed_mps, max_speed_mps, service_braking_mps2)


@kernel
def _apply_signals(
    signals: np.ndarray,
    stops: np.ndarray,
    sections: np.ndarray,
    state: BusState,
    speed_mps: float,
    max_speed_mps: float,
    service_braking_mps2: float,
) -> float:
    """Return the speed nearest to ``speed_mps`` at which each signal ahead is crossed before its red, or stopped at."""
    lookahead_m = compute_lookahead_m(state.speed_mps, service_braking_mps2)
    index = int(state.signal_index)
    while signals[index].position_m - state.position_m < lookahead_m:
        signal: SignalRecord = signals[index]
        line_distance_m = signal.position_m - state.position_m
        is_green = get_signal_phase(signal, state.tick + 1) == GREEN
        min_time_to_red_s, expected_time_to_red_s = _estimate_time_to_red_s(signal, state.tick + 1)
        if not signal.has_v2i or signal.max_timing_error_ticks:
            approach_speed_mps = _compute_dilemma_free_speed_mps(signal, state, min_time_to_red_s, service_braking_mps2)
            speed_mps = min(speed_mps, approach_speed_mps)
        clearing_time_s = _compute_clearing_time_s(
            signals, stops, sections, state, index, speed_mps, service_braking_mps2
        )

        # Service braking stops the bus, unless the signal is green and is expected to stay so for long enough.
        service_stop_speed_mps = compute_stop_line_speed_mps(line_distance_m, state.speed_mps, service_braking_mps2)
        if service_stop_speed_mps < np.inf:
            gives_up_service_stop = speed_mps > compute_stopping_speed_mps(line_distance_m, service_braking_mps2)
            if not is_green or (gives_up_service_stop and clearing_time_s >= expected_time_to_red_s):
                return min(speed_mps, service_stop_speed_mps)
        elif clearing_time_s >= (expected_time_to_red_s if is_green else min_time_to_red_s):
            # Past that point, the bus may not slow down so much that it would cross at red.
            hold_speed_mps = max(speed_mps, min(state.speed_mps, max_speed_mps))
            hold_time_s = _compute_clearing_time_s(
                signals, stops, sections, state, index, hold_speed_mps, service_braking_mps2
            )
            if hold_time_s >= min_time_to_red_s and _can_stop(line_distance_m, state.speed_mps) and not is_green:
                return min(speed_mps, _compute_hard_stop_speed_mps(line_distance_m, state.speed_mps))
            speed_mps = hold_speed_mps
            clearing_time_s = hold_time_s

        # The bus gives up the stop at maximum braking only if it is certain to cross before the red.
        if clearing_time_s >= min_time_to_red_s:
            if not _can_stop(line_distance_m, state.speed_mps):
                speed_mps = max(speed_mps, min(state.speed_mps, max_speed_mps))
            elif speed_mps > compute_stopping_speed_mps(line_distance_m, MAX_BRAKING_MPS2):
                return compute_stop_line_speed_mps(line_distance_m, state.speed_mps, MAX_BRAKING_MPS2)
        index += 1
    return speed_mps


@kernel(inline="always")
def _can_stop(line_distance_m: float, speed_mps: float) -> bool:
    return compute_stop_line_speed_mps(line_distance_m, speed_mps, MAX_BRAKING_MPS2) < np.inf


@kernel(inline="always")
def _compute_hard_stop_speed_mps(line_distance_m: float, speed_mps: float) -> float:
    """Return the next speed of the gentlest constant deceleration that stops the bus before the line."""
    required_braking_mps2 = speed_mps * speed_mps / (2 * max(line_distance_m - STOP_LINE_MARGIN_M, 1e-3))
    return max(speed_mps - min(required_braking_mps2, MAX_BRAKING_MPS2) * TICK_S, 0.0)


@kernel(inline="always")
def _estimate_time_to_red_s(signal: SignalRecord, tick: float) -> tuple[float, float]:
    """Return a lower bound on the time until the red, and the expected time, which is infinite without V2I."""
    # The bus sees a yellow begin, and knows its duration. A green may end at any moment.
    visible_ticks = signal.red_start_ticks - max(get_cycle_time(signal, tick), signal.green_ticks)
    visible_s = visible_ticks * TICK_S
    if not signal.has_v2i:
        return visible_s, np.inf
    announced_s = compute_announced_switch_s(signal, tick, signal.red_start_ticks)
    return max(visible_s, announced_s - signal.max_timing_error_ticks * TICK_S), max(visible_s, announced_s)


@kernel(inline="always")
def _compute_dilemma_free_speed_mps(
    signal: SignalRecord, state: BusState, min_time_to_red_s: float, service_braking_mps2: float
) -> float:
    """Return the highest next speed of an approach on which any yellow leaves time to stop or to cross."""
    line_distance_m = signal.position_m - state.position_m
    yellow_s = (signal.red_start_ticks - signal.green_ticks) * TICK_S
    # From its last point of stopping, a bus at speed v needs v / (2 b) to reach the line.
    decision_speed_mps = 2 * MAX_BRAKING_MPS2 * (yellow_s - 2 * CROSSING_MARGIN_S)
    decision_distance_m = line_distance_m - decision_speed_mps**2 / (2 * MAX_BRAKING_MPS2)
    if decision_distance_m <= 0 or line_distance_m < state.speed_mps * (min_time_to_red_s - CROSSING_MARGIN_S):
        return np.inf
    approach_speed_mps = compute_limit_approach_speed_mps(decision_distance_m, decision_speed_mps, service_braking_mps2)
    return max(approach_speed_mps, state.speed_mps - service_braking_mps2 * TICK_S)


@kernel
def _compute_clearing_time_s(
    signals: np.ndarray,
    stops: np.ndarray,
    sections: np.ndarray,
    state: BusState,
    signal_index: int,
    speed_mps: float,
    braking_mps2: float,
) -> float:
    """Return the time to cross this signal, with its margin, if the bus must stop at the first obstacle beyond it."""
    line_distance_m = signals[signal_index].position_m - state.position_m

    next_line_m = signals[signal_index + 1].position_m - STOP_LINE_MARGIN_M
    obstacle_distance_m = min(stops[int(state.stop_index)].position_m, next_line_m) - state.position_m
    leader_braking_m = compute_braking_distance_m(state.true_leader_speed_mps, CAR_BRAKING_MPS2)
    obstacle_distance_m = min(obstacle_distance_m, state.gap_m - MIN_GAP_M + leader_braking_m)

    # A speed limit acts like an obstacle one braking distance beyond its start.
    index = int(state.section_index) + 1
    lookahead_m = compute_lookahead_m(speed_mps, braking_mps2)
    while sections[index].position_m - state.position_m < line_distance_m + lookahead_m:
        section: SectionRecord = sections[index]
        section_distance_m = section.position_m - state.position_m
        braking_distance_m = section.limit_mps**2 / (2 * braking_mps2)
        obstacle_distance_m = min(obstacle_distance_m, max(section_distance_m, line_distance_m) + braking_distance_m)
        if section_distance_m < line_distance_m:
            speed_mps = min(speed_mps, section.limit_mps)
            lookahead_m = compute_lookahead_m(speed_mps, braking_mps2)
        index += 1

    if speed_mps <= 0 or obstacle_distance_m <= line_distance_m + 0.1:
        return np.inf
    line_speed_mps = min(speed_mps, np.sqrt(2 * braking_mps2 * (obstacle_distance_m - line_distance_m)))
    braking_delay_s = (speed_mps - line_speed_mps) ** 2 / (2 * braking_mps2 * speed_mps)
    return line_distance_m / speed_mps + braking_delay_s + CROSSING_MARGIN_S
