"""Write a step's outputs: energy flows, fuel, wear and the terms of the reward. Both simulators use this."""

from typing import NamedTuple

from ecodrive.core.jit import kernel
from ecodrive.core.units import J_PER_KWH
from ecodrive.sim.interpolation import interpolate_2d
from ecodrive.truck.powertrain.battery import (
    BatteryLimits,
    clamp_battery_power_w,
    compute_internal_power_w,
    compute_wear_per_s,
)
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.powertrain.series_hybrid import (
    OperatingPoint,
    clamp_generator_power_w,
    compute_fuel_rate_g_per_s,
    compute_optimal_fuel_rate_g_per_s,
)
from ecodrive.truck.state import StepOutputs, TruckState

POWER_TOLERANCE_W = 1e-3
POWER_TOLERANCE_KW = 1e-6


class PowerSplit(NamedTuple):
    """How the generator, the battery and a charger share the electric demand at one instant."""

    demand_w: float
    generator_w: float
    battery_w: float
    charged_w: float
    # What the generator would deliver at this instant if the guard did not act.
    unguarded_generator_w: float
    point: OperatingPoint
    limits: BatteryLimits


@kernel(inline="always")
def clear_step_outputs(outputs: StepOutputs) -> None:
    """Set every step output to zero."""
    outputs.engine_rpm = 0
    outputs.engine_nm = 0
    outputs.generator_kw = 0
    outputs.battery_kw = 0
    outputs.battery_loss_kw = 0
    outputs.load_kw = 0
    outputs.unmet_kw = 0
    outputs.dumped_kw = 0
    outputs.fuel_g = 0
    outputs.started = 0
    outputs.intervened = 0
    outputs.wear = 0
    outputs.correction_kw = 0
    outputs.charge_value_g = 0
    outputs.best_margin_g = 0
    outputs.charged_kw = 0
    outputs.wheel_kw = 0
    outputs.friction_kw = 0
    outputs.delay_s = 0
    outputs.stranded = 0


@kernel(inline="always")
def accumulate_step_outputs(
    params: PowertrainParams,
    state: TruckState,
    split: PowerSplit,
    requested_w: float,
    internal_w: float,
    current_a: float,
    duration_s: float,
) -> None:
    """Add an interval of constant power to the outputs of the current second, and update the stored energy.

    Args:
        params: The powertrain.
        state: The state to update.
        split: The powers during the interval.
        requested_w: The generator power at the controller's set point; 0 if it turned the engine off.
        internal_w: The battery's chemical power.
        current_a: The battery's current.
        duration_s: The length of the interval, at most 1 s.
    """
    demand_w = split.demand_w
    generator_w = split.generator_w
    battery_w = split.battery_w
    state.stored_kwh -= internal_w * duration_s / J_PER_KWH
    state.fuel_g += compute_fuel_rate_g_per_s(params, split.point) * duration_s
    state.wear += compute_wear_per_s(params, current_a) * duration_s
    state.load_kw += _compute_energy_kj(demand_w, duration_s)
    state.generator_kw += _compute_energy_kj(generator_w, duration_s)
    state.battery_kw += _compute_energy_kj(battery_w, duration_s)
    state.battery_loss_kw += _compute_energy_kj(internal_w - battery_w, duration_s)
    state.charged_kw += _compute_energy_kj(split.charged_w, duration_s)
    state.unmet_kw += _compute_energy_kj(compute_unmet_power_w(split), duration_s)
    state.dumped_kw += _compute_energy_kj(max(generator_w + battery_w - demand_w, 0.0), duration_s)

    is_guard_active = abs(generator_w - split.unguarded_generator_w) > POWER_TOLERANCE_W
    if is_guard_active or state.unmet_kw + state.dumped_kw > POWER_TOLERANCE_KW:
        state.intervened = 1
    if not state.engine_allowed:
        # The controller has no choice, so there is nothing to correct or to reward.
        return

    # The correction refers to the set point, so it does not depend on how far the engine lags behind that.
    feasible_w = clamp_generator_power_w(params, split.limits, demand_w, requested_w)
    state.correction_kw += _compute_energy_kj(abs(feasible_w - requested_w), duration_s)

    equivalence_factor_g_per_j = state.price_g_per_kwh / J_PER_KWH
    engine_off_depletion_w = _compute_depletion_w(params, split.limits, demand_w)
    saved_w = engine_off_depletion_w - _compute_depletion_w(params, split.limits, demand_w - generator_w)
    state.charge_value_g += equivalence_factor_g_per_j * saved_w * duration_s

    # The reward's baseline is the margin of the ECMS optimum, which is 0 if that is to leave the engine off.
    baseline_g_per_s = max(state.running_margin_g, 0.0)
    if demand_w > split.limits.max_w:
        # The guard forces the engine to run, so the optimum may be negative.
        optimal_w = clamp_generator_power_w(params, split.limits, demand_w, state.best_power_kw * 1e3)
        optimal_saved_w = engine_off_depletion_w - _compute_depletion_w(params, split.limits, demand_w - optimal_w)
        optimal_fuel_g_per_s = compute_optimal_fuel_rate_g_per_s(params, optimal_w)
        baseline_g_per_s = equivalence_factor_g_per_j * optimal_saved_w - optimal_fuel_g_per_s
    state.best_margin_g += baseline_g_per_s * duration_s


@kernel(inline="always")
def compute_unmet_power_w(split: PowerSplit) -> float:
    """Return the part of the demand that no source supplies."""
    return max(split.demand_w - split.generator_w - split.battery_w - split.charged_w, 0.0)


@kernel(inline="always")
def record_engine_state(params: PowertrainParams, state: TruckState, point: OperatingPoint) -> None:
    """Complete a step's outputs with the operating point at its end and the fuel of an engine start."""
    state.started = point.is_running and not state.engine_on
    state.engine_on = point.is_running
    state.engine_rpm = point.is_running * (params.idle_rpm + point.speed * (params.max_rpm - params.idle_rpm))
    state.engine_nm = point.is_running * interpolate_2d(params.torque_map_nm, point.speed, point.load)
    state.fuel_g += state.started * params.start_fuel_g
    state.episode_fuel_g += state.fuel_g


@kernel(inline="always")
def _compute_energy_kj(power_w: float, duration_s: float) -> float:
    """Return the energy of an interval. Its sum over one second is the mean power in kW."""
    # Dividing keeps a whole second's load_kw exactly equal to demand_kw.
    return power_w / 1e3 if duration_s == 1 else power_w * (duration_s / 1e3)


@kernel(inline="always")
def _compute_depletion_w(params: PowertrainParams, limits: BatteryLimits, requested_w: float) -> float:
    """Return the chemical power for a requested terminal power, plus any part that the battery cannot deliver."""
    internal_w = compute_internal_power_w(params, limits.ocv_v, clamp_battery_power_w(limits, requested_w))
    return internal_w + max(requested_w - limits.max_w, 0.0)
