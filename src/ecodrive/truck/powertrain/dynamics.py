"""One step of the powertrain, either quasi-static or with engine and battery dynamics."""

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.core.units import J_PER_KWH
from ecodrive.sim.records import make_record_dtype
from ecodrive.truck.powertrain.accounting import (
    PowerSplit,
    accumulate_step_outputs,
    record_engine_state,
)
from ecodrive.truck.powertrain.battery import clamp_battery_power_w, compute_battery_limits, compute_internal_power_w
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.powertrain.series_hybrid import (
    OperatingPoint,
    clamp_generator_power_w,
    compute_generator_power_w,
    get_optimal_operating_point,
)
from ecodrive.truck.state import TruckState


class LagParams:
    """The gain per substep of each first-order lag, and the RC branch's fraction of the pack's resistance."""

    speed_gain: float
    load_gain: float
    polarization_gain: float
    rc_fraction: float


class LagState:
    """The engine's normalized speed and load, and the voltage across the battery's RC branch."""

    speed: float
    load: float
    polarization_v: float


LAG_PARAMS_DTYPE = make_record_dtype(LagParams)
LAG_STATE_DTYPE = make_record_dtype(LagState)


@kernel(inline="always")
def step_quasi_static_powertrain(params: PowertrainParams, state: TruckState, set_point: OperatingPoint) -> None:
    """Advance 1 s at constant demand. The engine reaches ``set_point`` at once."""
    requested_w = compute_generator_power_w(params, set_point)
    split = _split_power(params, state, state.demand_kw * 1e3, set_point, requested_w)
    internal_w = compute_internal_power_w(params, split.limits.ocv_v, split.battery_w)
    accumulate_step_outputs(params, state, split, requested_w, internal_w, internal_w / split.limits.ocv_v, 1.0)
    record_engine_state(params, state, split.point)


@kernel
def step_dynamic_powertrain(
    params: PowertrainParams,
    lags: LagParams,
    state: TruckState,
    lag_state: LagState,
    set_point: OperatingPoint,
    is_running: bool,
    demand_w: float,
    substep_s: float,
) -> PowerSplit:
    """Advance one substep. An engine that ``is_running`` lags behind ``set_point``, and the battery polarizes."""
    speed = is_running * (lag_state.speed + lags.speed_gain * (set_point.speed - lag_state.speed))
    load = is_running * (lag_state.load + lags.load_gain * (set_point.load - lag_state.load))
    point = OperatingPoint(is_running, speed, load)
    split = _split_power(params, state, demand_w, point, compute_generator_power_w(params, point))
    lag_state.speed = split.point.speed
    lag_state.load = split.point.load

    requested_w = compute_generator_power_w(params, set_point)
    current_a = _step_rc_circuit(params, lags, lag_state, split.limits.ocv_v, split.battery_w)
    accumulate_step_outputs(params, state, split, requested_w, split.limits.ocv_v * current_a, current_a, substep_s)
    return split


@kernel(inline="always")
def _split_power(
    params: PowertrainParams, state: TruckState, demand_w: float, point: OperatingPoint, unguarded_w: float
) -> PowerSplit:
    """Divide the demand between generator, battery and charger. The guard may move the engine from ``point``."""
    limits = compute_battery_limits(params, state.stored_kwh * J_PER_KWH)
    if not state.engine_allowed:
        charger_w = state.charger_kw * 1e3
        battery_w = clamp_battery_power_w(limits, demand_w - charger_w)
        charged_w = min(max(demand_w - battery_w, 0.0), charger_w)
        return PowerSplit(demand_w, 0.0, battery_w, charged_w, 0.0, OperatingPoint(False, 0.0, 0.0), limits)
    generator_w = clamp_generator_power_w(params, limits, demand_w, unguarded_w)
    guarded_point = point if generator_w == unguarded_w else get_optimal_operating_point(params, generator_w)
    battery_w = clamp_battery_power_w(limits, demand_w - generator_w)
    return PowerSplit(demand_w, generator_w, battery_w, 0.0, unguarded_w, guarded_point, limits)


@kernel(inline="always")
def _step_rc_circuit(
    params: PowertrainParams, lags: LagParams, lag_state: LagState, ocv_v: float, terminal_w: float
) -> float:
    """Return the current that delivers ``terminal_w``, and advance the polarization voltage by one substep."""
    series_resistance_ohm = params.resistance_ohm * (1 - lags.rc_fraction)
    source_v = ocv_v - lag_state.polarization_v
    discriminant = max(source_v**2 - 4 * series_resistance_ohm * terminal_w, 0.0)
    current_a = (source_v - np.sqrt(discriminant)) / (2 * series_resistance_ohm)
    steady_state_v = current_a * params.resistance_ohm * lags.rc_fraction
    lag_state.polarization_v += lags.polarization_gain * (steady_state_v - lag_state.polarization_v)
    return current_a
