"""The kernels that decide what SUMO is told in each tick, and that account for what it then simulated."""

from typing import NamedTuple

import numpy as np

from ecodrive.bus.control_step import (
    compute_dwell_speed_mps,
    compute_speed_command_mps,
    is_step_active,
    move_bus,
    record_tick,
)
from ecodrive.bus.physics.car_following import CarFollowingParams
from ecodrive.bus.physics.constants import TICK_S
from ecodrive.bus.physics.energy import compute_max_acceleration_mps2
from ecodrive.bus.physics.records import SimulationTables
from ecodrive.bus.safety import compute_safe_speed_mps
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel

# TraCI's bit sets for setSpeedMode. Without checks, SUMO applies a commanded speed exactly.
SPEED_MODE_NO_CHECKS = 0
SPEED_MODE_ALL_CHECKS = 31
# The argument of setSpeed that leaves the speed to SUMO's driver.
SPEED_RELEASED = -1.0
# SUMO requires a positive acceleration.
MIN_DRIVER_ACCELERATION_MPS2 = 0.01
SPEED_TOLERANCE_MPS = 1e-6


class DriverCommand(NamedTuple):
    """The arguments of setSpeed, setSpeedMode and setAccel for one tick of SUMO's own driver."""

    speed_mps: float
    speed_mode: int
    acceleration_mps2: float


@kernel
def compute_action_command_mps(tables: SimulationTables, states: np.ndarray, requested_mps2: float) -> float:
    """Return the speed that the native back end would drive in the next tick."""
    return compute_speed_command_mps(
        tables.bus, tables.signals[0], tables.stops[0], tables.sections[0], states[0], requested_mps2
    )


@kernel
def compute_driver_command(tables: SimulationTables, states: np.ndarray, params: CarFollowingParams) -> DriverCommand:
    """Return the command that keeps SUMO's driver within the power limit and the safety layer in the next tick.

    SUMO chooses the speed only during the tick. The safety layer is therefore applied to both ends of the range that
    the driver can choose from.
    """
    state: BusState = states[0]
    power_limit_mps2 = compute_max_acceleration_mps2(tables.bus, state.mass_kg, state.speed_mps, state.grade)
    acceleration_mps2 = min(params.acceleration_mps2, power_limit_mps2)
    sumo_acceleration_mps2 = max(acceleration_mps2, MIN_DRIVER_ACCELERATION_MPS2)
    if state.remaining_dwell_ticks > 0:
        return DriverCommand(compute_dwell_speed_mps(tables.bus, state), SPEED_MODE_NO_CHECKS, sumo_acceleration_mps2)

    limit_mps = tables.sections[0, int(state.section_index)].limit_mps
    desired_speed_mps = max(params.speed_factor * limit_mps, state.speed_mps)
    max_speed_mps = max(min(state.speed_mps + acceleration_mps2 * TICK_S, desired_speed_mps), 0.0)
    min_speed_mps = max(state.speed_mps - params.braking_mps2 * TICK_S, 0.0)
    safe_max_speed_mps = _apply_safety_layer(tables, state, max_speed_mps)
    safe_min_speed_mps = _apply_safety_layer(tables, state, min_speed_mps)

    if abs(safe_min_speed_mps - min_speed_mps) > SPEED_TOLERANCE_MPS:
        # The bus must brake harder than the driver would, or must keep its speed to cross before a red.
        state.step_override += max(min_speed_mps - safe_max_speed_mps, 0.0)
        return DriverCommand(safe_max_speed_mps, SPEED_MODE_NO_CHECKS, sumo_acceleration_mps2)
    if safe_max_speed_mps < max_speed_mps - SPEED_TOLERANCE_MPS or acceleration_mps2 < sumo_acceleration_mps2:
        # With its checks on, SUMO treats the speed as an upper bound.
        return DriverCommand(safe_max_speed_mps, SPEED_MODE_ALL_CHECKS, sumo_acceleration_mps2)
    return DriverCommand(SPEED_RELEASED, SPEED_MODE_ALL_CHECKS, sumo_acceleration_mps2)


@kernel
def apply_tick(
    tables: SimulationTables,
    states: np.ndarray,
    speed_mps: float,
    gap_m: float,
    leader_speed_mps: float,
    has_sumo_driver: bool,
) -> bool:
    """Account for the tick that SUMO has simulated, and return whether the control step has another tick."""
    state: BusState = states[0]
    if has_sumo_driver:
        state.action_mps2 = (speed_mps - state.speed_mps) / TICK_S
    move_bus(tables.bus, tables.signals[0], tables.stops[0], tables.sections[0], state, speed_mps)
    state.gap_m = gap_m
    state.true_leader_speed_mps = leader_speed_mps
    record_tick(tables.trace[0], state)
    return is_step_active(state)


@kernel
def _apply_safety_layer(tables: SimulationTables, state: BusState, speed_mps: float) -> float:
    return compute_safe_speed_mps(
        tables.signals[0], tables.stops[0], tables.sections[0], state, speed_mps, tables.bus.service_braking_mps2
    )
