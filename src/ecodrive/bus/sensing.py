"""Update the quantities that a controller may observe: from the route map, the front sensor and SPaT messages."""

import numpy as np

from ecodrive.bus.arrival_prediction import RoutePlan, compute_eta_s, plan_route, predict_signal_arrival
from ecodrive.bus.physics.constants import MAX_BRAKING_MPS2, STOP_LINE_MARGIN_M, TICK_S, TICKS_PER_S
from ecodrive.bus.physics.random import FIRST_SIGNAL_STREAM, SIGNAL_STREAM_COUNT, hash_uniform
from ecodrive.bus.physics.records import NO_SPAT_TICK, SectionRecord, SignalRecord, SimulationTables
from ecodrive.bus.physics.signals import (
    GREEN,
    compute_announced_switch_s,
    get_announced_phase,
    get_green_window_s,
    get_signal_phase,
)
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel

# Each distance saturates at its range.
SENSOR_RANGE_M = 150.0
MAP_RANGE_M = 1_000.0
HALT_RANGE_M = 400.0
SPEED_LIMIT_RANGE_M = 300.0
MAX_ARRIVAL_MARGIN_S = 60.0

# The bus receives messages from this many signals ahead.
SPAT_SIGNAL_COUNT = 3
SPAT_LOSS_MIDPOINT_M = 800.0
SPAT_LOSS_SLOPE_PER_M = 0.01472
# The advised speed reaches the stop line this long after the start of green.
ADVISORY_MARGIN_S = 2.0


@kernel
def update_observation(tables: SimulationTables, states: np.ndarray, env_index: int) -> None:
    """Set the observable quantities of one env."""
    state: BusState = states[env_index]
    signals = tables.signals[env_index]
    stops = tables.stops[env_index]
    sections = tables.sections[env_index]
    next_signal: SignalRecord = signals[int(state.signal_index)]

    update_sensed_quantities(signals, stops, sections, state)
    receive_spat(signals, stops, state)
    plan = plan_route(tables.bus, signals, stops, sections, state)
    _update_eta_features(signals, state, plan)
    update_signal_features(next_signal, state, plan)

    state.halt_distance_m = min(state.stop_distance_m, HALT_RANGE_M)
    if _expects_halt_at_signal(next_signal, state):
        state.halt_distance_m = min(state.halt_distance_m, state.signal_distance_m - STOP_LINE_MARGIN_M)


@kernel(inline="always")
def update_sensed_quantities(signals: np.ndarray, stops: np.ndarray, sections: np.ndarray, state: BusState) -> None:
    """Set the quantities that follow from the map and the front sensor alone."""
    _update_road_features(sections, state)
    state.remaining_m = max(state.length_m - state.position_m, 0.0)
    state.remaining_ratio = state.remaining_m / state.length_m
    state.stop_distance_m = min(max(stops[int(state.stop_index)].position_m - state.position_m, 0.0), MAP_RANGE_M)
    state.signal_distance_m = min(signals[int(state.signal_index)].position_m - state.position_m, MAP_RANGE_M)

    is_leader_in_range = state.gap_m < SENSOR_RANGE_M
    state.leader_distance_m = state.gap_m if is_leader_in_range else SENSOR_RANGE_M
    state.leader_speed_mps = state.true_leader_speed_mps if is_leader_in_range else state.speed_limit_mps


@kernel(inline="always")
def _expects_halt_at_signal(signal: SignalRecord, state: BusState) -> bool:
    """Return whether the signal is not green, and no message promises a green by the time of arrival."""
    if get_signal_phase(signal, state.tick) == GREEN:
        return False
    if not state.signal_known:
        return state.signal_distance_m < SENSOR_RANGE_M
    return state.arrival_wait_s > 0 or get_announced_phase(signal, state.tick) == GREEN


@kernel(inline="always")
def _update_road_features(sections: np.ndarray, state: BusState) -> None:
    index = int(state.section_index)
    state.grade = sections[index].grade
    state.speed_limit_mps = sections[index].limit_mps
    state.limit_braking_mps2 = 0.0
    while sections[index + 1].position_m - state.position_m < SPEED_LIMIT_RANGE_M:
        index += 1
        section: SectionRecord = sections[index]
        required_mps2 = (state.speed_mps**2 - section.limit_mps**2) / (2 * (section.position_m - state.position_m))
        state.limit_braking_mps2 = max(state.limit_braking_mps2, min(required_mps2, MAX_BRAKING_MPS2))


@kernel(inline="always")
def _compute_spat_loss_probability(distance_m: float) -> float:
    """Return the logistic message-loss model of the bus paper (its Eq. 8)."""
    return 1 / (1 + np.exp(-SPAT_LOSS_SLOPE_PER_M * (min(distance_m, 1e4) - SPAT_LOSS_MIDPOINT_M)))


@kernel
def receive_spat(signals: np.ndarray, stops: np.ndarray, state: BusState) -> None:
    """Receive this second's SPaT messages, and choose the reference stop beyond the consecutive known signals."""
    first_index = int(state.signal_index)
    horizon_index = first_index
    for index in range(first_index, first_index + SPAT_SIGNAL_COUNT):
        signal: SignalRecord = signals[index]
        if signal.position_m > state.length_m:
            break
        loss_probability = state.v2i_loss * _compute_spat_loss_probability(signal.position_m - state.position_m)
        stream = FIRST_SIGNAL_STREAM + index % SIGNAL_STREAM_COUNT
        if signal.has_v2i and hash_uniform(state.seed, stream, int(state.tick) // TICKS_PER_S) >= loss_probability:
            signal.last_spat_tick = int(state.tick)
        if signal.last_spat_tick != NO_SPAT_TICK and horizon_index == index:
            horizon_index += 1

    state.spat_horizon_index = horizon_index
    state.reference_stop_index = state.stop_index
    if horizon_index > first_index:
        while stops[int(state.reference_stop_index)].position_m < signals[horizon_index - 1].position_m:
            state.reference_stop_index += 1


@kernel
def _update_eta_features(signals: np.ndarray, state: BusState, plan: RoutePlan) -> None:
    """Set the ETA, and its change if the bus were at its position earlier or later."""
    state.eta_s = compute_eta_s(signals, plan, state.time_s)
    state.lateness_if_3s_early = compute_eta_s(signals, plan, state.time_s - 3) - state.eta_s
    state.lateness_if_3s_late = compute_eta_s(signals, plan, state.time_s + 3) - state.eta_s
    state.lateness_if_8s_late = compute_eta_s(signals, plan, state.time_s + 8) - state.eta_s
    state.lateness_if_16s_late = compute_eta_s(signals, plan, state.time_s + 16) - state.eta_s
    state.lateness_if_30s_late = compute_eta_s(signals, plan, state.time_s + 30) - state.eta_s


@kernel
def update_signal_features(signal: SignalRecord, state: BusState, plan: RoutePlan) -> None:
    """Set the quantities that describe the next signal."""
    state.signal_known = signal.last_spat_tick != NO_SPAT_TICK
    state.advised_speed_mps = state.speed_limit_mps
    if not state.signal_known:
        is_visible = state.signal_distance_m < SENSOR_RANGE_M
        state.signal_age_s = 0.0
        state.signal_phase = get_signal_phase(signal, state.tick) if is_visible else 0
        state.signal_green = is_visible and state.signal_phase == GREEN
        state.signal_switch_s = 0.0
        state.green_in_s = 0.0
        state.green_for_s = 0.0
        state.arrival_wait_s = 0.0
        state.arrival_margin_s = MAX_ARRIVAL_MARGIN_S
        return

    # The content of the latest message, which is held until the next one arrives.
    phase = get_signal_phase(signal, signal.last_spat_tick)
    phase_end_ticks = (signal.green_ticks, signal.red_start_ticks, signal.cycle_ticks)[phase]
    state.signal_age_s = (state.tick - signal.last_spat_tick) * TICK_S
    state.signal_phase = phase
    state.signal_green = phase == GREEN
    state.signal_switch_s = max(compute_announced_switch_s(signal, signal.last_spat_tick, phase_end_ticks), 0.0)

    # The announced timing plan, extrapolated to now and to the arrival.
    green_start_s, green_end_s = get_green_window_s(signal, state.time_s)
    state.green_in_s = max(green_start_s - state.time_s, 0.0)
    state.green_for_s = (green_end_s - state.time_s) * (green_start_s <= state.time_s)

    arrival_s, driving_time_s = predict_signal_arrival(plan, state.time_s)
    green_start_s, green_end_s = get_green_window_s(signal, arrival_s)
    state.arrival_wait_s = green_start_s - arrival_s
    state.arrival_margin_s = min(green_end_s - arrival_s, MAX_ARRIVAL_MARGIN_S)
    if state.arrival_wait_s > -ADVISORY_MARGIN_S:
        available_time_s = driving_time_s + state.arrival_wait_s + ADVISORY_MARGIN_S
        state.advised_speed_mps = min((signal.position_m - state.position_m) / available_time_s, state.speed_limit_mps)
