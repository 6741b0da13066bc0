"""The coasting driver's acceleration in each control step: the lowest that any rule asks for."""

import numpy as np

from ecodrive.bus.baselines.coasting_plan import update_coasting_plan
from ecodrive.bus.baselines.hop_profile import compute_onset_speed_mps, get_time_weight_w
from ecodrive.bus.baselines.records import CoastingPlan, DriverRecord
from ecodrive.bus.physics.car_following import (
    compute_following_speed_mps,
    compute_lookahead_m,
    compute_stop_line_speed_mps,
)
from ecodrive.bus.physics.constants import STOP_LINE_MARGIN_M, TICK_S
from ecodrive.bus.physics.energy import BusParams, compute_resistance_n
from ecodrive.bus.physics.records import SectionRecord, SignalRecord, SimulationTables
from ecodrive.bus.physics.signals import GREEN, get_signal_phase
from ecodrive.bus.safety import compute_route_speed_mps
from ecodrive.bus.sensing import SENSOR_RANGE_M, SPEED_LIMIT_RANGE_M
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel

# The time constant of the speed control.
RESPONSE_TIME_S = 0.3
# A motor that regenerates little does not limit the braking to less than this fraction of ``braking_mps2``.
MIN_BRAKING_FRACTION = 0.3

# A slower car before the stop line is the end of a queue. A faster one is assumed to take the first position in it.
QUEUE_SPEED_MPS = 2.0
QUEUE_SPACING_M = 7.5
# The start of motion travels back through a queue at this speed.
QUEUE_WAVE_MPS = 7.5


@kernel
def compute_coasting_actions(
    tables: SimulationTables, states: np.ndarray, drivers: np.ndarray, plans: np.ndarray, interval_s: float
) -> np.ndarray:
    """Return each env's acceleration under the coasting driver ``drivers[0]``, and update ``plans``."""
    actions = np.empty((len(states), 1))
    for env_index in range(len(states)):
        actions[env_index, 0] = compute_coasting_acceleration_mps2(
            tables.bus,
            tables.signals[env_index],
            tables.stops[env_index],
            tables.sections[env_index],
            states[env_index],
            drivers[0],
            plans[env_index],
            interval_s,
        )
    return actions


@kernel
def compute_coasting_acceleration_mps2(
    bus: BusParams,
    signals: np.ndarray,
    stops: np.ndarray,
    sections: np.ndarray,
    state: BusState,
    driver: DriverRecord,
    plan: CoastingPlan,
    interval_s: float,
) -> float:
    """Return the coasting driver's acceleration, after updating ``plan`` if it is out of date."""
    if state.tick >= plan.expiry_tick or state.signal_index != plan.signal_index or state.docking:
        update_coasting_plan(bus, signals, stops, sections, state, driver, plan)
    speed_mps = state.speed_mps
    response_s = max(RESPONSE_TIME_S, interval_s)
    # The accelerations at zero motor force and at the regeneration limit.
    unpowered_mps2 = -compute_resistance_n(bus, state.mass_kg, speed_mps, state.grade) / state.mass_kg
    regen_mps2 = unpowered_mps2 - bus.max_regen_w / (state.mass_kg * max(speed_mps, 1.0))
    regen_mps2 = min(regen_mps2, -MIN_BRAKING_FRACTION * driver.braking_mps2)

    # Cruise, or coast toward the next stop and lower speed limits. Downhill, coasting may exceed the cruise speed.
    cruise_speed_mps = state.speed_limit_mps * (1.0 if plan.is_hurrying else driver.speed_factor)
    acceleration_mps2 = max((cruise_speed_mps - speed_mps) / response_s, unpowered_mps2)
    if not plan.is_hurrying:
        coasting_speed_mps = _compute_coasting_speed_mps(bus, sections, state, driver, plan)
        coasting_mps2 = unpowered_mps2 + max(coasting_speed_mps - speed_mps, 0.0) / response_s
        coasting_mps2 = max(coasting_mps2, (driver.min_speed_mps - speed_mps) / response_s)
        regen_speed_mps = _compute_regen_speed_mps(bus, state, driver, plan, state.stop_distance_m)
        acceleration_mps2 = min(acceleration_mps2, coasting_mps2, (regen_speed_mps - speed_mps) / interval_s)

    signal: SignalRecord = signals[int(state.signal_index)]
    line_distance_m = signal.position_m - state.position_m
    stop_line_speed_mps = np.inf
    if line_distance_m < SENSOR_RANGE_M and get_signal_phase(signal, state.tick + 1) != GREEN:
        stop_line_speed_mps = compute_stop_line_speed_mps(line_distance_m, speed_mps, driver.braking_mps2)

    if driver.advisory and state.spat_horizon_index > state.signal_index:
        approach_mps2 = _compute_timed_approach_mps2(state, driver, plan, response_s)
        hold_mps2 = (plan.min_approach_speed_mps - speed_mps) / response_s
        acceleration_mps2 = min(acceleration_mps2, max(approach_mps2, hold_mps2, regen_mps2))
    elif stop_line_speed_mps < np.inf and line_distance_m < state.stop_distance_m:
        # Without the timing, a slow approach keeps a rolling start possible.
        rolling_speed_mps = max(np.sqrt(2 * driver.red_braking_mps2 * line_distance_m), driver.min_speed_mps)
        rolling_mps2 = max((rolling_speed_mps - speed_mps) / response_s, regen_mps2)
        coasting_mps2 = max((driver.approach_speed_mps - speed_mps) / response_s, unpowered_mps2)
        acceleration_mps2 = min(acceleration_mps2, rolling_mps2, coasting_mps2)

    lookahead_m = compute_lookahead_m(speed_mps, driver.braking_mps2)
    route_speed_mps = compute_route_speed_mps(sections, stops, state, driver.braking_mps2, lookahead_m)
    safe_speed_mps = min(stop_line_speed_mps, route_speed_mps)
    if state.leader_distance_m < SENSOR_RANGE_M:
        following_speed_mps = compute_following_speed_mps(
            state.leader_distance_m - driver.min_gap_m, state.leader_speed_mps, driver.braking_mps2, driver.headway_s
        )
        safe_speed_mps = min(safe_speed_mps, following_speed_mps)
    acceleration_mps2 = min(acceleration_mps2, driver.acceleration_mps2, (safe_speed_mps - speed_mps) / TICK_S)
    return max(acceleration_mps2, -driver.braking_mps2)


@kernel(inline="always")
def _compute_coasting_speed_mps(
    bus: BusParams, sections: np.ndarray, state: BusState, driver: DriverRecord, plan: CoastingPlan
) -> float:
    """Return the speed above which the bus coasts, since it would reach a braking curve above the onset speed."""
    onset_speed_mps = compute_onset_speed_mps(bus, state, driver, state.speed_mps, plan.coasting_mps2)
    onset_speed_mps = min(onset_speed_mps, plan.max_onset_speed_mps)
    coasting_m = state.stop_distance_m - _compute_regen_distance_m(bus, state, driver, plan, onset_speed_mps)
    squared_speed = onset_speed_mps**2 + 2 * plan.coasting_mps2 * max(coasting_m, 0.0)

    index = int(state.section_index) + 1
    while sections[index].position_m - state.position_m < SPEED_LIMIT_RANGE_M:
        section: SectionRecord = sections[index]
        end_speed_mps = max(onset_speed_mps, section.limit_mps)
        braking_m = (end_speed_mps**2 - section.limit_mps**2) / (2 * driver.braking_mps2)
        coasting_m = section.position_m - state.position_m - braking_m
        squared_speed = min(squared_speed, end_speed_mps**2 + 2 * plan.coasting_mps2 * max(coasting_m, 0.0))
        index += 1
    return np.sqrt(squared_speed)


@kernel(inline="always")
def _compute_braking_curve(
    bus: BusParams, state: BusState, driver: DriverRecord, plan: CoastingPlan
) -> tuple[float, float]:
    """Return the braking power per kilogram at the regeneration limit, and the speed below which it no longer applies.

    Below that speed the bus brakes at ``braking_mps2``: either the motor can, or time is worth the friction loss.
    """
    cruise_speed_mps = driver.speed_factor * state.speed_limit_mps
    power_w_per_kg = bus.max_regen_w / state.mass_kg + plan.coasting_mps2 * cruise_speed_mps
    power_w_per_kg = max(power_w_per_kg, MIN_BRAKING_FRACTION * driver.braking_mps2 * cruise_speed_mps)
    regen_share = bus.regen_efficiency * bus.max_regen_w / max(get_time_weight_w(state, driver), 1.0)
    return power_w_per_kg, max(power_w_per_kg / driver.braking_mps2, cruise_speed_mps * (1 - regen_share))


@kernel(inline="always")
def _compute_regen_distance_m(
    bus: BusParams, state: BusState, driver: DriverRecord, plan: CoastingPlan, speed_mps: float
) -> float:
    """Return the distance to a standstill from ``speed_mps`` along the braking curve."""
    power_w_per_kg, transition_mps = _compute_braking_curve(bus, state, driver, plan)
    service_speed_mps = min(speed_mps, transition_mps)
    regen_m = (speed_mps**3 - service_speed_mps**3) / (3 * power_w_per_kg)
    return regen_m + service_speed_mps**2 / (2 * driver.braking_mps2)


@kernel(inline="always")
def _compute_regen_speed_mps(
    bus: BusParams, state: BusState, driver: DriverRecord, plan: CoastingPlan, distance_m: float
) -> float:
    """Return the next speed on the braking curve to a standstill, or infinity where that is plain service braking."""
    power_w_per_kg, transition_mps = _compute_braking_curve(bus, state, driver, plan)
    regen_m = distance_m - state.speed_mps * TICK_S - transition_mps**2 / (2 * driver.braking_mps2)
    cubed_speed = transition_mps**3 + 3 * power_w_per_kg * regen_m
    if regen_m <= 0 or cubed_speed > (state.speed_mps + 1) ** 3:
        return np.inf
    return np.cbrt(cubed_speed)


@kernel(inline="always")
def _compute_timed_approach_mps2(state: BusState, driver: DriverRecord, plan: CoastingPlan, response_s: float) -> float:
    """Return the acceleration that puts the bus one braking distance before the stop line when the green starts.

    That is as near as the safety layer allows. The bus then has ``approach_speed_mps`` if it can: a faster bus
    coasts toward that speed, and a slower one accelerates to it just before the green.
    """
    distance_m = plan.approach_line_m - STOP_LINE_MARGIN_M - state.position_m
    time_left_s = plan.approach_green_start_s + driver.green_margin_s - state.time_s
    if state.leader_distance_m < min(distance_m, SENSOR_RANGE_M):
        is_queueing = state.leader_speed_mps < QUEUE_SPEED_MPS
        queue_m = distance_m - state.leader_distance_m + driver.min_gap_m if is_queueing else QUEUE_SPACING_M
        distance_m -= queue_m
        time_left_s += queue_m / QUEUE_WAVE_MPS
    if time_left_s <= 0:
        return np.inf

    speed_mps = state.speed_mps
    rate_mps2 = driver.acceleration_mps2 if speed_mps < driver.approach_speed_mps else -plan.coasting_mps2
    change_s = min((driver.approach_speed_mps - speed_mps) / rate_mps2, time_left_s)
    end_speed_mps = speed_mps + rate_mps2 * change_s
    # The time without a change of speed is spent at the lower of both speeds.
    steady_m = min(speed_mps, end_speed_mps) * (time_left_s - change_s)
    covered_m = steady_m + (speed_mps + end_speed_mps) / 2 * change_s
    spare_m = distance_m - covered_m - end_speed_mps**2 / (2 * driver.braking_mps2)

    feedforward_mps2 = rate_mps2 if rate_mps2 < 0 or change_s == time_left_s else 0.0
    speed_error_mps = spare_m / (time_left_s + end_speed_mps / driver.braking_mps2)
    return feedforward_mps2 + speed_error_mps / response_s
