"""The Krauss model, with and without a speed advisory, and the Intelligent Driver Model."""

import numpy as np

from ecodrive.bus.baselines.records import ADVISORY_MODEL, DriverRecord
from ecodrive.bus.physics.car_following import (
    apply_driver_imperfection,
    compute_braking_distance_m,
    compute_following_speed_mps,
    compute_lookahead_m,
    compute_stop_line_speed_mps,
)
from ecodrive.bus.physics.constants import STOP_LINE_MARGIN_M, TICK_S
from ecodrive.bus.physics.energy import BusParams, compute_max_acceleration_mps2
from ecodrive.bus.physics.random import DRIVER_STREAM, hash_uniform
from ecodrive.bus.physics.records import SignalRecord, SimulationTables
from ecodrive.bus.physics.signals import GREEN, get_signal_phase
from ecodrive.bus.safety import compute_route_speed_mps
from ecodrive.bus.sensing import ADVISORY_MARGIN_S
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel


@kernel
def compute_krauss_actions(
    tables: SimulationTables, states: np.ndarray, drivers: np.ndarray, interval_s: float
) -> np.ndarray:
    """Return each env's acceleration under the Krauss or advisory driver ``drivers[0]``."""
    actions = np.empty((len(states), 1))
    for env_index in range(len(states)):
        state: BusState = states[env_index]
        signal: SignalRecord = tables.signals[env_index, int(state.signal_index)]
        actions[env_index, 0] = compute_krauss_acceleration_mps2(
            tables.bus, signal, tables.stops[env_index], tables.sections[env_index], state, drivers[0], interval_s
        )
    return actions


@kernel
def compute_idm_actions(tables: SimulationTables, states: np.ndarray, drivers: np.ndarray) -> np.ndarray:
    """Return each env's acceleration under the IDM driver ``drivers[0]``."""
    actions = np.empty((len(states), 1))
    for env_index in range(len(states)):
        state: BusState = states[env_index]
        signal: SignalRecord = tables.signals[env_index, int(state.signal_index)]
        actions[env_index, 0] = compute_idm_acceleration_mps2(tables.bus, signal, state, drivers[0])
    return actions


@kernel
def compute_krauss_acceleration_mps2(
    bus: BusParams,
    signal: SignalRecord,
    stops: np.ndarray,
    sections: np.ndarray,
    state: BusState,
    driver: DriverRecord,
    interval_s: float,
) -> float:
    """Return the acceleration of a Krauss or advisory driver whose next signal is ``signal``."""
    speed_mps = state.speed_mps
    braking_mps2 = driver.braking_mps2
    power_limit_mps2 = compute_max_acceleration_mps2(bus, state.mass_kg, speed_mps, state.grade)
    max_acceleration_mps2 = min(driver.acceleration_mps2, power_limit_mps2)

    desired_speed_mps = driver.speed_factor * state.speed_limit_mps
    has_advice = _has_advice(state, driver)
    if has_advice:
        eased_speed_mps = speed_mps - driver.easing_mps2 * interval_s
        desired_speed_mps = min(desired_speed_mps, max(state.advised_speed_mps, driver.least_mps, eased_speed_mps))

    # Free driving reaches the desired speed at the end of the control step.
    next_speed_mps = min(
        speed_mps + max_acceleration_mps2 * TICK_S,
        speed_mps + (desired_speed_mps - speed_mps) * TICK_S / interval_s,
    )

    lookahead_m = compute_lookahead_m(speed_mps, braking_mps2)
    route_speed_mps = compute_route_speed_mps(sections, stops, state, braking_mps2, lookahead_m)
    following_speed_mps = compute_following_speed_mps(
        state.gap_m - driver.min_gap_m, state.true_leader_speed_mps, braking_mps2, driver.headway_s
    )
    next_speed_mps = min(next_speed_mps, route_speed_mps, following_speed_mps)

    line_distance_m = signal.position_m - state.position_m
    if line_distance_m < lookahead_m and get_signal_phase(signal, state.tick + 1) != GREEN:
        # An advised driver does not brake for a red that ends while it can still stop.
        stopping_distance_m = compute_braking_distance_m(speed_mps, bus.service_braking_mps2)
        arrives_at_green = has_advice and line_distance_m > speed_mps * state.green_in_s + stopping_distance_m
        if not arrives_at_green:
            next_speed_mps = min(next_speed_mps, compute_stop_line_speed_mps(line_distance_m, speed_mps, braking_mps2))

    uniform_sample = hash_uniform(state.seed, DRIVER_STREAM, state.tick)
    next_speed_mps = apply_driver_imperfection(
        next_speed_mps, max(max_acceleration_mps2, 0.0), driver.sigma, uniform_sample
    )
    return max((next_speed_mps - speed_mps) / TICK_S, -braking_mps2)


@kernel
def compute_idm_acceleration_mps2(bus: BusParams, signal: SignalRecord, state: BusState, driver: DriverRecord) -> float:
    """Return the acceleration of an IDM driver whose next signal is ``signal``."""
    speed_mps = state.speed_mps
    line_distance_m = signal.position_m - state.position_m
    obstacle_distance_m = state.stop_distance_m
    if (
        get_signal_phase(signal, state.tick + 1) != GREEN
        and compute_stop_line_speed_mps(line_distance_m, speed_mps, bus.service_braking_mps2) < np.inf
    ):
        obstacle_distance_m = min(obstacle_distance_m, line_distance_m - STOP_LINE_MARGIN_M)

    # The desired gap per unit of approach rate.
    approach_time_s = speed_mps / (2 * np.sqrt(driver.acceleration_mps2 * driver.braking_mps2))
    # With a time headway, the bus would approach a fixed obstacle only asymptotically.
    obstacle_gap_ratio = speed_mps * approach_time_s / max(obstacle_distance_m, 0.01)
    approach_rate_mps = speed_mps - state.true_leader_speed_mps
    desired_gap_m = driver.min_gap_m + max(speed_mps * driver.headway_s + approach_rate_mps * approach_time_s, 0.0)
    gap_ratio = max(obstacle_gap_ratio, desired_gap_m / max(state.gap_m, 0.01))

    free_road_term = 1 - (speed_mps / (driver.speed_factor * state.speed_limit_mps)) ** 4
    return max(driver.acceleration_mps2 * (free_road_term - gap_ratio**2), -bus.service_braking_mps2)


@kernel(inline="always")
def _has_advice(state: BusState, driver: DriverRecord) -> bool:
    """Return whether the driver follows an advisory, and would otherwise reach the next signal before its green."""
    if driver.model != ADVISORY_MODEL or not state.signal_known:
        return False
    is_signal_relevant = driver.through_stops == 1 or state.signal_distance_m < state.stop_distance_m
    return is_signal_relevant and state.arrival_wait_s > -ADVISORY_MARGIN_S
