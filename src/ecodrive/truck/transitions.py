"""The kernels that start and step all envs of a simulator.

``error_model="numpy"`` omits the checks for division by zero, since every divisor is a positive parameter.
"""

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.core.units import J_PER_KWH
from ecodrive.sim.simulator import RUNNING, TERMINATED, TRUNCATED
from ecodrive.truck.demand import DemandSample
from ecodrive.truck.driver import DriverParams, DriverState, advance_driver, compute_pedal_mps2, compute_substep_motion
from ecodrive.truck.episode_sampling import EpisodeStart
from ecodrive.truck.equivalence_factor import (
    compute_equivalence_factor_g_per_j,
    compute_required_duty,
    compute_zone_reserve_j,
    forecast_demand,
    minimize_equivalent_fuel,
)
from ecodrive.truck.motion import Motion, compute_motion, get_engine_allowed, get_position_m
from ecodrive.truck.powertrain.accounting import clear_step_outputs, compute_unmet_power_w, record_engine_state
from ecodrive.truck.powertrain.battery import compute_battery_limits, compute_soc
from ecodrive.truck.powertrain.dynamics import (
    LagParams,
    LagState,
    step_dynamic_powertrain,
    step_quasi_static_powertrain,
)
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.powertrain.series_hybrid import OperatingPoint, decode_action
from ecodrive.truck.state import TruckState

# The truck slows if more power than this is unmet. The tolerance lets DP end a zone with an exactly empty battery.
UNMET_TOLERANCE_W = 1.0


@kernel
def start_episodes(
    powertrain: np.ndarray,
    equivalence_table: np.ndarray,
    profile: np.ndarray,
    states: np.ndarray,
    env_indices: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Initialize the state of each env in ``env_indices`` from its `EpisodeStart` record in ``starts``."""
    params: PowertrainParams = powertrain[0]
    for start_index, env_index in enumerate(env_indices):
        if not 0 <= env_index < len(states):
            raise IndexError("env_indices must be from 0 to num_envs - 1")
        state: TruckState = states[env_index]
        start: EpisodeStart = starts[start_index]
        sample: DemandSample = profile[int(start.row)]
        clear_step_outputs(state)
        state.row = start.row
        state.last_row = start.last_row
        state.stop_row = start.stop_row
        state.trip_m = start.trip_m
        state.demand_scale = start.demand_scale
        state.time_s = 0
        state.speed_mps = sample.speed_mps
        state.distance_m = sample.distance_m
        state.engine_on = 0
        state.episode_fuel_g = 0
        state.initial_soc = compute_soc(params, start.initial_energy_j)

        energy_j = start.initial_energy_j
        if not np.isnan(start.duty):
            forecast = forecast_demand(state, sample, state.trip_m - sample.distance_m)
            energy_j = state.target_j + forecast.energy_j - start.duty * forecast.horizon_s * params.min_bsfc_power_w
            if not params.min_energy_j < energy_j < params.max_energy_j:
                energy_j = params.min_energy_j + start.fallback_fraction * (params.max_energy_j - params.min_energy_j)
            energy_j = max(energy_j, compute_zone_reserve_j(params, profile, state, forecast))
        state.stored_kwh = min(max(energy_j, params.min_energy_j), params.max_energy_j) / J_PER_KWH
        _observe_motion(state, _get_nominal_motion(sample, state.row), 1)
        _update_observation(params, equivalence_table, profile, state)


@kernel(error_model="numpy")
def step_quasi_static_envs(
    powertrain: np.ndarray,
    equivalence_table: np.ndarray,
    profile: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    status: np.ndarray,
) -> None:
    """Advance each running env by 1 s with the quasi-static powertrain, and update its ``status``."""
    _check_batch_shapes(states, actions, status)
    params: PowertrainParams = powertrain[0]
    for env_index in range(len(states)):
        if status[env_index] != RUNNING:
            continue
        state: TruckState = states[env_index]
        set_point = decode_action(actions[env_index, 0], actions[env_index, 1])
        _simulate_quasi_static_second(params, profile, state, set_point)
        state.time_s += 1
        _observe_motion(state, _plan_motion(params, profile, state), 1)
        _update_observation(params, equivalence_table, profile, state)
        status[env_index] = _get_episode_status(state)


@kernel
def step_forward_envs(
    powertrain: np.ndarray,
    lag_params: np.ndarray,
    driver_params: np.ndarray,
    equivalence_table: np.ndarray,
    profile: np.ndarray,
    states: np.ndarray,
    lag_states: np.ndarray,
    driver_states: np.ndarray,
    actions: np.ndarray,
    status: np.ndarray,
) -> None:
    """Advance each running env by 1 s with the driver and the dynamic powertrain, and update its ``status``."""
    _check_batch_shapes(states, actions, status)
    params: PowertrainParams = powertrain[0]
    driver_settings: DriverParams = driver_params[0]
    for env_index in range(len(states)):
        if status[env_index] != RUNNING:
            continue
        state: TruckState = states[env_index]
        driver: DriverState = driver_states[env_index]
        set_point = decode_action(actions[env_index, 0], actions[env_index, 1])
        lag_state: LagState = lag_states[env_index]
        _simulate_forward_second(params, lag_params[0], driver_settings, profile, state, lag_state, driver, set_point)
        state.time_s += 1
        state.engine_allowed = get_engine_allowed(profile, state.row, min(state.row + 1, state.last_row))
        pedal_mps2 = compute_pedal_mps2(driver_settings, profile, state, driver)
        motion = compute_substep_motion(params, driver_settings, profile, state, pedal_mps2, np.inf)
        _observe_motion(state, motion, driver_settings.steps_per_s)
        _update_observation(params, equivalence_table, profile, state)
        status[env_index] = _get_episode_status(state)


@kernel(inline="always")
def _simulate_quasi_static_second(
    params: PowertrainParams, profile: np.ndarray, state: TruckState, set_point: OperatingPoint
) -> None:
    """Supply the observed demand as far as possible, and move the truck with the power that was supplied."""
    clear_step_outputs(state)
    step_quasi_static_powertrain(params, state, set_point)
    if state.unmet_kw * 1e3 > UNMET_TOLERANCE_W:
        supply_w = (state.load_kw - state.unmet_kw) * 1e3 / state.demand_scale
        motion = compute_motion(params, profile, state.row, state.speed_mps, supply_w)
    else:
        motion = _plan_motion(params, profile, state)
    _record_motion(state, motion, 1.0)
    state.delay_s = state.row + 1 - motion.next_row
    state.distance_m += (state.speed_mps + motion.next_speed_mps) / 2
    state.speed_mps = motion.next_speed_mps
    state.row = min(motion.next_row, state.last_row)


@kernel
def _simulate_forward_second(
    params: PowertrainParams,
    lags: LagParams,
    driver_settings: DriverParams,
    profile: np.ndarray,
    state: TruckState,
    lag_state: LagState,
    driver: DriverState,
    set_point: OperatingPoint,
) -> None:
    """In each substep, supply the driver's demand as far as possible, and move the truck with the power supplied."""
    clear_step_outputs(state)
    substep_s = 1 / driver_settings.steps_per_s
    point = set_point
    for _ in range(driver_settings.steps_per_s):
        pedal_mps2 = compute_pedal_mps2(driver_settings, profile, state, driver)
        motion = compute_substep_motion(params, driver_settings, profile, state, pedal_mps2, np.inf)
        demand_w = state.demand_scale * motion.demand_w
        # An engine that the guard starts runs until the next decision.
        is_running = point.is_running
        split = step_dynamic_powertrain(params, lags, state, lag_state, set_point, is_running, demand_w, substep_s)
        point = split.point
        unmet_w = compute_unmet_power_w(split)
        if unmet_w > UNMET_TOLERANCE_W:
            supply_w = (demand_w - unmet_w) / state.demand_scale
            motion = compute_substep_motion(params, driver_settings, profile, state, pedal_mps2, supply_w)
        _record_motion(state, motion, substep_s)
        advance_driver(driver_settings, profile, state, driver, pedal_mps2, motion.next_speed_mps)
        state.delay_s += (1 - driver.progress_rate) * substep_s
    record_engine_state(params, state, point)


@kernel(inline="always")
def _check_batch_shapes(states: np.ndarray, actions: np.ndarray, status: np.ndarray) -> None:
    if actions.shape != (len(states), 2) or len(status) != len(states):
        raise ValueError("actions must have shape (num_envs, 2), and status (num_envs,)")


@kernel(inline="always")
def _get_nominal_motion(sample: DemandSample, row: float) -> Motion:
    """Return the motion of a truck that is exactly on the demand profile."""
    return Motion(
        next_row=row + 1,
        next_speed_mps=sample.next_speed_mps,
        grade=sample.grade,
        engine_allowed=sample.engine_allowed,
        demand_w=sample.demand_w,
        wheel_w=sample.wheel_w,
        friction_w=sample.friction_w,
        is_stalled=False,
    )


@kernel(inline="always")
def _plan_motion(params: PowertrainParams, profile: np.ndarray, state: TruckState) -> Motion:
    """Return the motion of the next second if its demand is met. Only a truck that was slowed needs to compute it."""
    index = int(state.row)
    sample: DemandSample = profile[index]
    if state.row == index and state.speed_mps == sample.speed_mps:
        return _get_nominal_motion(sample, state.row)
    return compute_motion(params, profile, state.row, state.speed_mps, np.inf)


@kernel(inline="always")
def _record_motion(state: TruckState, motion: Motion, duration_s: float) -> None:
    """Add a step or a substep to the outputs of the current second."""
    state.wheel_kw += motion.wheel_w * duration_s / 1e3
    state.friction_kw += motion.friction_w * duration_s / 1e3
    state.stranded = max(state.stranded, 1.0 if motion.is_stalled else 0.0)


@kernel(inline="always")
def _observe_motion(state: TruckState, motion: Motion, steps_per_s: int) -> None:
    """Write what the controller observes of the next step or substep."""
    state.acceleration_mps2 = (motion.next_speed_mps - state.speed_mps) * steps_per_s
    state.grade = motion.grade
    state.engine_allowed = motion.engine_allowed
    state.demand_kw = state.demand_scale * motion.demand_w / 1e3


@kernel(inline="always")
def _get_episode_status(state: TruckState) -> int:
    if state.row == state.last_row or state.stranded:
        return TERMINATED
    return TRUNCATED if state.row >= state.stop_row else RUNNING


@kernel(error_model="numpy", forceinline=True)
def _update_observation(
    params: PowertrainParams, equivalence_table: np.ndarray, profile: np.ndarray, state: TruckState
) -> None:
    """Write the rest of what the controller observes at the start of a second, after `_observe_motion`."""
    sample: DemandSample = profile[int(state.row)]
    energy_j = state.stored_kwh * J_PER_KWH
    position_m = get_position_m(profile, state.row)
    state.soc = compute_soc(params, energy_j)
    if sample.is_route:
        state.distance_m = position_m
    state.remaining_m = max(state.trip_m - position_m, 0.0)
    state.usual_speed_mps = sample.speed_ema_mps
    state.charger_kw = sample.charger_w / 1e3

    scaled_kw_per_w = state.demand_scale / 1e3
    state.recent_demand_kw = scaled_kw_per_w * sample.demand_fast_ema_w
    state.usual_demand_kw = scaled_kw_per_w * sample.demand_slow_ema_w
    state.demand_swing_kw = scaled_kw_per_w * sample.demand_deviation_w
    state.demand_spread_kw = scaled_kw_per_w * sample.demand_std_w

    forecast = forecast_demand(state, sample, state.remaining_m)
    state.mean_demand_kw = forecast.mean_demand_w / 1e3
    state.needed_duty = compute_required_duty(params, profile, state, forecast, energy_j)
    state.reserve_soc = 0
    if sample.zone_ahead_m > 0:
        state.reserve_soc = compute_soc(params, compute_zone_reserve_j(params, profile, state, forecast))
    factor_g_per_j = compute_equivalence_factor_g_per_j(params, equivalence_table, state, forecast.mean_demand_w)
    state.price_g_per_kwh = factor_g_per_j * J_PER_KWH
    if state.engine_allowed:
        limits = compute_battery_limits(params, energy_j)
        demand_w = state.demand_kw * 1e3
        state.running_margin_g, optimal_w = minimize_equivalent_fuel(params, limits, factor_g_per_j, demand_w)
        state.best_power_kw = optimal_w / 1e3
    else:
        state.running_margin_g = -params.level_fuel_g_per_s[0]
        state.best_power_kw = 0
