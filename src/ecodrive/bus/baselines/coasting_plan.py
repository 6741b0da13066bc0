"""The coasting driver's plan: which greens it aims at, and how much time it can spend before the next stop.

The plan uses the map, the announced timings of the signals that the bus has received, and median dwell times.
"""

import numpy as np

from ecodrive.bus.baselines.hop_profile import Hop, compute_onset_speed_mps, compute_passing_time_s
from ecodrive.bus.baselines.records import CoastingPlan, DriverRecord
from ecodrive.bus.physics.constants import TICKS_PER_S
from ecodrive.bus.physics.energy import BusParams, compute_resistance_n
from ecodrive.bus.physics.records import SectionRecord, SignalRecord, StopRecord
from ecodrive.bus.physics.signals import get_green_window_s
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel

GRADE_RANGE_M = 400.0
# Downhill the bus plans as if it still slowed this much, so that it never relies on gravity to gain speed.
MIN_COASTING_MPS2 = 0.03
# A bus that has to time its arrival crosses about this long after the start of green.
START_UP_S = 4.0
# The bus aims to cross at least this long before the end of a green.
GREEN_END_MARGIN_S = 1.0
BISECTION_STEPS = 7

ON_TIME, EARLY, LATE = range(3)


@kernel
def update_coasting_plan(
    bus: BusParams,
    signals: np.ndarray,
    stops: np.ndarray,
    sections: np.ndarray,
    state: BusState,
    driver: DriverRecord,
    plan: CoastingPlan,
) -> None:
    """Replace ``plan`` with one for the next second."""
    plan.expiry_tick = state.tick + TICKS_PER_S
    plan.signal_index = state.signal_index
    plan.coasting_mps2 = _compute_mean_coasting_mps2(bus, sections, state)
    plan.max_onset_speed_mps = np.inf
    plan.is_hurrying = 0
    plan.approach_green_start_s = -np.inf
    if not driver.advisory:
        return

    section: SectionRecord = sections[int(state.section_index)]
    _choose_greens(signals, stops, section, state, driver, plan)
    _choose_approach(signals, stops[int(state.stop_index)], state, driver, plan)

    cruise_speed_mps = driver.speed_factor * state.speed_limit_mps
    onset_speed_mps = compute_onset_speed_mps(bus, state, driver, cruise_speed_mps, plan.coasting_mps2)
    timing = _classify_timing(signals, stops, section, state, driver, plan, onset_speed_mps)
    plan.is_hurrying = timing == LATE
    if timing != EARLY:
        return

    low_mps = min(driver.min_speed_mps, onset_speed_mps)
    high_mps = onset_speed_mps
    for _ in range(BISECTION_STEPS):
        middle_mps = (low_mps + high_mps) / 2
        if _classify_timing(signals, stops, section, state, driver, plan, middle_mps) == EARLY:
            high_mps = middle_mps
        else:
            low_mps = middle_mps
    plan.max_onset_speed_mps = high_mps


@kernel(inline="always")
def _compute_mean_coasting_mps2(bus: BusParams, sections: np.ndarray, state: BusState) -> float:
    range_m = min(max(state.stop_distance_m, 1.0), GRADE_RANGE_M)
    end_m = state.position_m + range_m
    rise_m = 0.0
    index = int(state.section_index)
    while sections[index].position_m < end_m:
        length_m = min(sections[index + 1].position_m, end_m) - max(sections[index].position_m, state.position_m)
        rise_m += sections[index].grade * length_m
        index += 1
    resistance_n = compute_resistance_n(bus, state.mass_kg, state.speed_mps, rise_m / range_m)
    return max(resistance_n / state.mass_kg, MIN_COASTING_MPS2)


@kernel(inline="always")
def _get_known_signal_count(state: BusState) -> int:
    return int(state.spat_horizon_index - state.signal_index)


@kernel
def _choose_greens(
    signals: np.ndarray,
    stops: np.ndarray,
    section: SectionRecord,
    state: BusState,
    driver: DriverRecord,
    plan: CoastingPlan,
) -> None:
    """Aim at the first green of each known signal that the bus can reach at full speed and with short dwells."""
    wait_s = 0.0
    for offset in range(_get_known_signal_count(state)):
        signal: SignalRecord = signals[int(state.signal_index) + offset]
        arrival_s, dwell_std_s = _predict_arrival(signal, stops, section, state, driver, plan, np.inf, 1.0)
        earliest_s = arrival_s + wait_s - driver.late_dwell_sigmas * dwell_std_s
        green_start_s, green_end_s = get_green_window_s(signal, earliest_s)
        plan.green_starts_s[offset] = green_start_s
        plan.green_ends_s[offset] = green_end_s
        wait_s = max(wait_s, green_start_s + START_UP_S - arrival_s)


@kernel(inline="always")
def _choose_approach(
    signals: np.ndarray, next_stop: StopRecord, state: BusState, driver: DriverRecord, plan: CoastingPlan
) -> None:
    """Among the known signals before the next stop, select the one whose green needs the lowest mean speed."""
    lowest_speed_mps = np.inf
    required_speed_mps = driver.min_speed_mps
    for offset in range(_get_known_signal_count(state)):
        line_m = signals[int(state.signal_index) + offset].position_m
        if line_m >= next_stop.position_m:
            break
        distance_m = line_m - state.position_m
        speed_mps = distance_m / max(plan.green_starts_s[offset] - state.time_s, 1e-3)
        if speed_mps < lowest_speed_mps:
            lowest_speed_mps = speed_mps
            plan.approach_line_m = line_m
            plan.approach_green_start_s = plan.green_starts_s[offset]
            plan.min_approach_speed_mps = required_speed_mps
        time_left_s = plan.green_ends_s[offset] - START_UP_S - state.time_s
        required_speed_mps = max(required_speed_mps, distance_m / max(time_left_s, 1e-3))


@kernel
def _classify_timing(
    signals: np.ndarray,
    stops: np.ndarray,
    section: SectionRecord,
    state: BusState,
    driver: DriverRecord,
    plan: CoastingPlan,
    onset_speed_mps: float,
) -> int:
    """Return EARLY or LATE for the first green that the bus would not meet with this onset speed, or else ON_TIME.

    An early arrival at a signal before the next stop does not count, since the approach to that signal absorbs it.
    """
    wait_s = 0.0
    for offset in range(_get_known_signal_count(state)):
        signal: SignalRecord = signals[int(state.signal_index) + offset]
        arrival_s, dwell_std_s = _predict_arrival(
            signal, stops, section, state, driver, plan, onset_speed_mps, driver.speed_factor
        )
        green_start_s = plan.green_starts_s[offset]
        green_end_s = plan.green_ends_s[offset]
        late_margin_s = min(driver.late_dwell_sigmas * dwell_std_s, (green_end_s - green_start_s) / 2)
        if arrival_s + wait_s + late_margin_s > green_end_s - GREEN_END_MARGIN_S:
            return LATE
        slack_s = green_start_s + START_UP_S - arrival_s
        is_beyond_stop = signal.position_m >= stops[int(state.stop_index)].position_m
        if is_beyond_stop and slack_s - wait_s > driver.early_dwell_sigmas * dwell_std_s:
            return EARLY
        wait_s = max(wait_s, slack_s)
    return ON_TIME


@kernel
def _predict_arrival(
    signal: SignalRecord,
    stops: np.ndarray,
    section: SectionRecord,
    state: BusState,
    driver: DriverRecord,
    plan: CoastingPlan,
    onset_speed_mps: float,
    speed_factor: float,
) -> tuple[float, float]:
    """Return the time of arrival at ``signal`` if all signals were green, and the standard deviation of the dwells."""
    time_s = state.time_s
    position_m = state.position_m
    speed_mps = state.speed_mps
    free_flow_time_s = section.free_flow_time_s + (position_m - section.position_m) / section.limit_mps
    dwell_variance_s2 = 0.0
    stop_index = int(state.stop_index)
    while True:
        stop: StopRecord = stops[stop_index]
        ends_at_signal = signal.position_m < stop.position_m
        distance_m = max(min(signal.position_m, stop.position_m) - position_m, 0.0)
        duration_s = min(signal.free_flow_time_s, stop.free_flow_time_s) - free_flow_time_s
        cruise_speed_mps = speed_factor * (distance_m / duration_s if distance_m > 1 else section.limit_mps)
        hop = Hop(
            length_m=max(stop.position_m - position_m, 0.0),
            start_speed_mps=speed_mps,
            cruise_speed_mps=cruise_speed_mps,
            onset_speed_mps=min(onset_speed_mps, max(cruise_speed_mps, speed_mps)),
            coasting_mps2=plan.coasting_mps2,
        )
        time_s += compute_passing_time_s(hop, driver, distance_m)
        if ends_at_signal:
            return time_s, np.sqrt(dwell_variance_s2)
        time_s += stop.median_dwell_s
        dwell_variance_s2 += (state.dwell_spread * stop.median_dwell_s) ** 2
        position_m = stop.position_m
        speed_mps = 0.0
        free_flow_time_s = stop.free_flow_time_s
        stop_index += 1
