"""The kernels that divide a control step into ticks and account for its energy and time. Both back ends use them.

A control step is `begin_control_step`, then `compute_speed_command_mps` and `move_bus` for each tick while
`is_step_active`, then `end_control_step`. A dwell belongs to the control step that reaches the stop.
"""

import numpy as np

from ecodrive.bus.arrival_prediction import compute_eta_s, plan_route
from ecodrive.bus.physics.constants import MAX_ACCELERATION_MPS2, MAX_BRAKING_MPS2, TICK_S, TICKS_PER_S
from ecodrive.bus.physics.energy import (
    BusParams,
    compute_drive_power_w,
    compute_mass_kg,
    compute_resistance_n,
    integrate_speed_mps,
)
from ecodrive.bus.physics.records import (
    ACTION_COLUMN,
    DWELLING_COLUMN,
    ENERGY_COLUMN,
    GAP_COLUMN,
    PASSENGERS_COLUMN,
    POSITION_COLUMN,
    SPEED_COLUMN,
    SimulationTables,
    StopRecord,
)
from ecodrive.bus.safety import compute_safe_speed_mps
from ecodrive.bus.sensing import update_observation
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel
from ecodrive.core.units import J_PER_KWH, STANDSTILL_SPEED_MPS
from ecodrive.sim.simulator import RUNNING, TERMINATED, TRUNCATED

# A standstill within this distance before a stop starts the dwell.
DOCKING_DISTANCE_M = 2.0
# A control step counts as an intervention if the safety layer's mean correction exceeds this.
INTERVENTION_THRESHOLD_MPS2 = 0.1
# Below this speed the bus creeps, unless it is docking or within QUEUE_DISTANCE_M of a stop line or a car.
CREEP_SPEED_MPS = 2.5
# Below this speed it is about to stand, which counts up to this many times more.
STANDING_SPEED_MPS = 0.7
STANDING_WEIGHT = 4.0
QUEUE_DISTANCE_M = 6.0


@kernel
def begin_control_step(state: BusState, tick_count: int) -> None:
    """Start a control step of ``tick_count`` ticks, and clear the step's outputs."""
    state.remaining_step_ticks = tick_count
    state.step_start_speed_mps = state.speed_mps
    state.docking = 0.0
    state.step_s = 0.0
    state.step_m = 0.0
    state.step_drive_kwh = 0.0
    state.step_loss_kwh = 0.0
    state.step_harshness = 0.0
    state.step_override = 0.0
    state.step_excess = 0.0
    state.step_creep_s = 0.0


@kernel(inline="always")
def is_step_active(state: BusState) -> bool:
    """Return whether the control step has another tick."""
    has_ticks = state.remaining_step_ticks > 0 or state.remaining_dwell_ticks > 0
    return has_ticks and not state.arrived and state.tick < state.last_tick


@kernel(inline="always")
def compute_dwell_speed_mps(params: BusParams, state: BusState) -> float:
    """Return the next speed during a dwell, which starts just before the standstill is complete."""
    return max(state.speed_mps - params.service_braking_mps2 * TICK_S, 0.0)


@kernel(inline="always")
def compute_speed_command_mps(
    params: BusParams,
    signals: np.ndarray,
    stops: np.ndarray,
    sections: np.ndarray,
    state: BusState,
    requested_mps2: float,
) -> float:
    """Return the speed for the next tick, and add the safety layer's correction to ``state.step_override``."""
    state.action_mps2 = requested_mps2
    if state.remaining_dwell_ticks > 0:
        return compute_dwell_speed_mps(params, state)
    action_mps2 = min(max(requested_mps2, -MAX_BRAKING_MPS2), MAX_ACCELERATION_MPS2)
    excess_mps2 = max(action_mps2 - params.max_acceleration_mps2, -action_mps2 - params.service_braking_mps2, 0.0)
    state.step_excess += excess_mps2 * TICK_S
    requested_speed_mps = integrate_speed_mps(
        params, state.mass_kg, state.speed_mps, requested_mps2, state.grade, TICK_S, state.speed_mps
    )
    speed_mps = compute_safe_speed_mps(
        signals, stops, sections, state, requested_speed_mps, params.service_braking_mps2
    )
    state.step_override += abs(speed_mps - requested_speed_mps)
    return speed_mps


@kernel(inline="always")
def move_bus(
    params: BusParams, signals: np.ndarray, stops: np.ndarray, sections: np.ndarray, state: BusState, speed_mps: float
) -> None:
    """Drive one tick at ``speed_mps``, and start a dwell if the bus comes to a standstill at its next stop."""
    is_dwelling = state.remaining_dwell_ticks > 0
    _accumulate_tick(params, state, speed_mps, is_dwelling)

    state.dwelling = is_dwelling
    state.tick += 1
    state.time_s = state.tick * TICK_S
    state.speed_mps = speed_mps
    state.position_m += speed_mps * TICK_S
    state.arrived = state.position_m >= state.length_m
    while sections[int(state.section_index) + 1].position_m <= state.position_m:
        state.section_index += 1
    while signals[int(state.signal_index)].position_m < state.position_m:
        state.signal_index += 1
    state.grade = sections[int(state.section_index)].grade

    if is_dwelling:
        state.remaining_dwell_ticks -= 1
        return
    state.remaining_step_ticks -= 1
    stop: StopRecord = stops[int(state.stop_index)]
    is_at_stop = stop.position_m - state.position_m <= DOCKING_DISTANCE_M
    if speed_mps < CREEP_SPEED_MPS and not is_at_stop:
        line_distance_m = signals[int(state.signal_index)].position_m - state.position_m
        if min(line_distance_m, state.gap_m) > QUEUE_DISTANCE_M:
            creeping = 1 - speed_mps / CREEP_SPEED_MPS
            standing = max(1 - speed_mps / STANDING_SPEED_MPS, 0.0)
            state.step_creep_s += (creeping + STANDING_WEIGHT * standing) * TICK_S
    if speed_mps <= STANDSTILL_SPEED_MPS and is_at_stop:
        _update_step_delay(params, signals, stops, sections, state)
        _start_dwell(params, stop, state)


@kernel(inline="always")
def compute_net_energy_kwh(state: BusState) -> float:
    """Return the battery energy that the episode has used so far."""
    return state.traction_kwh - state.regeneration_kwh + state.auxiliary_kwh


@kernel(inline="always")
def record_tick(trace: np.ndarray, state: BusState) -> None:
    """Write the current tick's row of one env's ``trace``. An env that does not record has no rows."""
    tick = int(state.tick)
    if tick < len(trace):
        trace[tick, POSITION_COLUMN] = state.position_m
        trace[tick, SPEED_COLUMN] = state.speed_mps
        trace[tick, GAP_COLUMN] = state.gap_m
        trace[tick, ENERGY_COLUMN] = compute_net_energy_kwh(state)
        trace[tick, PASSENGERS_COLUMN] = state.passengers
        trace[tick, ACTION_COLUMN] = state.action_mps2
        trace[tick, DWELLING_COLUMN] = state.dwelling


@kernel
def end_control_step(tables: SimulationTables, states: np.ndarray, env_index: int) -> int:
    """Complete the step's outputs, update the observation, and return the episode's status."""
    state: BusState = states[env_index]
    acceleration_mps2 = (state.speed_mps - state.step_start_speed_mps) / state.step_s
    if state.docking:
        # Docking may end a step after one tick, which must not inflate the jerk.
        state.jerk_mps3 = (acceleration_mps2 - state.acceleration_mps2) / max(state.step_s, 1.0)
        state.acceleration_mps2 = 0.0
    else:
        _update_step_delay(
            tables.bus, tables.signals[env_index], tables.stops[env_index], tables.sections[env_index], state
        )
        state.jerk_mps3 = (acceleration_mps2 - state.acceleration_mps2) / state.step_s
        state.acceleration_mps2 = acceleration_mps2
    state.interventions += state.step_override > INTERVENTION_THRESHOLD_MPS2 * state.step_s
    update_observation(tables, states, env_index)
    if state.arrived:
        return TERMINATED
    return TRUNCATED if state.tick >= state.last_tick else RUNNING


@kernel(inline="always")
def _accumulate_tick(params: BusParams, state: BusState, next_speed_mps: float, is_dwelling: bool) -> None:
    """Add one tick to the episode's totals and, unless the bus dwells, to the step's outputs."""
    mean_speed_mps = (state.speed_mps + next_speed_mps) / 2
    acceleration_mps2 = (next_speed_mps - state.speed_mps) / TICK_S
    drive_w = compute_drive_power_w(params, state.mass_kg, mean_speed_mps, acceleration_mps2, state.grade)
    drive_kwh = drive_w * TICK_S / J_PER_KWH
    state.traction_kwh += max(drive_kwh, 0.0)
    state.regeneration_kwh -= min(drive_kwh, 0.0)
    state.auxiliary_kwh += state.auxiliary_kw * TICK_S / 3600
    if is_dwelling:
        return

    # The work against inertia, grade and rolling resistance is path-independent. The loss is the energy beyond it.
    reference_force_n = state.mass_kg * acceleration_mps2 + compute_resistance_n(
        params, state.mass_kg, 0.0, state.grade
    )
    reference_kwh = reference_force_n * mean_speed_mps * TICK_S / J_PER_KWH / params.drive_efficiency
    state.step_loss_kwh += drive_kwh - reference_kwh
    state.step_drive_kwh += drive_kwh
    state.step_harshness += acceleration_mps2 * acceleration_mps2 * TICK_S
    state.step_s += TICK_S
    state.step_m += next_speed_mps * TICK_S


@kernel(inline="always")
def _start_dwell(params: BusParams, stop: StopRecord, state: BusState) -> None:
    state.docking = 1.0
    state.remaining_step_ticks = 0.0
    state.remaining_dwell_ticks = np.round(stop.dwell_s * TICKS_PER_S)
    state.stop_index += 1
    state.passengers = stop.passengers
    state.mass_kg = compute_mass_kg(params, state.passengers)


@kernel
def _update_step_delay(
    params: BusParams, signals: np.ndarray, stops: np.ndarray, sections: np.ndarray, state: BusState
) -> None:
    """Set the change in the ETA since the start of the control step, for the same reference stop."""
    plan = plan_route(params, signals, stops, sections, state)
    state.step_delay_s = compute_eta_s(signals, plan, state.time_s) - state.eta_s
