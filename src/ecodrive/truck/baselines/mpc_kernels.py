"""Predictive ECMS over a receding horizon.

At a fixed equivalence factor, the best power in each second is that of ECMS, and only the engine's state links the
seconds. A backward Viterbi pass over that state gives the advantage ``A`` of an engine that is already running:

    A_t = clip(saving_t + A_t+1, 0, start_fuel_g)
    the engine runs in second t  if  saving_t + A_t+1 > (0 if it ran before else start_fuel_g)

Bisection finds the factor at which this schedule respects the SOC limits, and ends the horizon where the slope of the
forecast's cost-to-go equals the factor.
"""

from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.core.units import J_PER_KWH
from ecodrive.truck.cost_to_go import CostEstimate, estimate_cost
from ecodrive.truck.equivalence_factor import MIN_EQUIVALENCE_RATIO, minimize_equivalent_fuel
from ecodrive.truck.powertrain.battery import compute_battery_limits
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.powertrain.series_hybrid import ENGINE_OFF_POWER_W
from ecodrive.truck.preview import ForecastSample, Preview
from ecodrive.truck.running_optimum import compute_loss_coefficient, look_up_running_optimum
from ecodrive.truck.state import TruckState

MAX_PLAN_RATIO = 2.0
BISECTION_ITERATIONS = 12
# A decision repeats the Viterbi pass over this many rows, with the latest forecast error.
REFINEMENT_S = 40
LOSS_UPDATE_S = 32

_NO_VIOLATION = 0
_BELOW_MINIMUM = 1
_ABOVE_MAXIMUM = 2


class PlannerSettings(NamedTuple):
    """The fields of `MPC`."""

    horizon_s: int
    replan_s: int
    error_decay_s: float
    bias: float
    tolerance_s: float


class Plans(NamedTuple):
    """The current plan of each env: its first forecast row, its age, its factor, and ``A`` for each of its rows."""

    first_rows: np.ndarray
    ages_s: np.ndarray
    factors_g_per_j: np.ndarray
    advantages_g: np.ndarray


class _Schedule(NamedTuple):
    """For each second of the horizon: the saving and the power of a running engine, and ``A``."""

    savings_g: np.ndarray
    powers_w: np.ndarray
    advantages_g: np.ndarray


class _Outcome(NamedTuple):
    """The SOC limit that a schedule violates first, if any, and its stored energy and fuel up to there."""

    violation: int
    energy_j: float
    fuel_g: float


@kernel(error_model="numpy")
def compute_generator_powers_w(
    powertrain: np.ndarray,
    preview: Preview,
    settings: PlannerSettings,
    states: np.ndarray,
    first: np.ndarray,
    plans: Plans,
) -> np.ndarray:
    """Return each env's generator power (negative for engine off), and renew the plans that are due."""
    params: PowertrainParams = powertrain[0]
    powers_w = np.full(len(states), ENGINE_OFF_POWER_W)
    for env_index in range(len(states)):
        state: TruckState = states[env_index]
        plans.ages_s[env_index] += 1
        if first[env_index] or not state.engine_allowed:
            plans.ages_s[env_index] = settings.replan_s
            plans.factors_g_per_j[env_index] = 0
        if not state.engine_allowed:
            continue

        advantages_g = plans.advantages_g[env_index]
        offset = int(state.forecast_row) - plans.first_rows[env_index]
        if plans.ages_s[env_index] >= settings.replan_s or not 0 <= offset < settings.horizon_s:
            previous_g_per_j = plans.factors_g_per_j[env_index]
            plans.factors_g_per_j[env_index] = _find_factor_g_per_j(
                params, preview, settings, state, previous_g_per_j, advantages_g
            )
            plans.first_rows[env_index] = state.forecast_row
            plans.ages_s[env_index] = 0
            offset = 0

        factor_g_per_j = plans.factors_g_per_j[env_index]
        limits = compute_battery_limits(params, state.stored_kwh * J_PER_KWH)
        demand_w = state.demand_kw * 1e3
        saving_g, optimal_w = minimize_equivalent_fuel(params, limits, factor_g_per_j, demand_w)
        advantage_g = _refine_advantage_g(params, preview, settings, state, factor_g_per_j, advantages_g[offset:])
        if demand_w > limits.max_w or saving_g + advantage_g > (1 - state.engine_on) * params.start_fuel_g:
            powers_w[env_index] = optimal_w
    return powers_w


@kernel(inline="always")
def _get_row_count(preview: Preview, state: TruckState, max_row_count: int) -> int:
    """Return the number of predicted seconds from the current one, up to ``max_row_count``."""
    row = int(state.forecast_row)
    return int(min(preview.forecast[row].last_row - row, max_row_count))


@kernel(inline="always")
def _predict_demand_w(params: PowertrainParams, state: TruckState, sample: ForecastSample) -> float:
    return max(state.forecast_scale * sample.demand_w - sample.charger_w, -params.max_charge_w)


@kernel(inline="always")
def _step_advantage_g(
    params: PowertrainParams, sample: ForecastSample, demand_w: float, saving_g: float, next_advantage_g: float
) -> float:
    """Return ``A_t`` from ``A_t+1``."""
    if not sample.engine_allowed:
        return 0.0
    if demand_w > params.max_discharge_w:
        return params.start_fuel_g
    return min(max(saving_g + next_advantage_g, 0.0), params.start_fuel_g)


@kernel(error_model="numpy")
def _find_factor_g_per_j(
    params: PowertrainParams,
    preview: Preview,
    settings: PlannerSettings,
    state: TruckState,
    previous_g_per_j: float,
    advantages_g: np.ndarray,
) -> float:
    """Return the equivalence factor of a new plan, and leave its ``A`` in ``advantages_g``."""
    row_count = _get_row_count(preview, state, settings.horizon_s)
    schedule = _Schedule(np.empty(row_count), np.empty(row_count), advantages_g)
    end_row = state.forecast_row + row_count

    def estimate(energy_j: float) -> CostEstimate:
        return estimate_cost(preview.cost_to_go, end_row, state.forecast_scale, energy_j)

    # Chasing a small energy error would cost more in starts than it gains, so the previous factor may stay.
    outcome = _plan(params, preview, state, previous_g_per_j, schedule)
    if outcome.violation == _NO_VIOLATION:
        tolerance_j = settings.tolerance_s * params.min_bsfc_power_w
        min_g_per_j = estimate(outcome.energy_j + tolerance_j).factor_g_per_j
        max_g_per_j = estimate(outcome.energy_j - tolerance_j).factor_g_per_j
        if min_g_per_j <= previous_g_per_j / (1 + settings.bias) <= max_g_per_j:
            return previous_g_per_j

    low_g_per_j = MIN_EQUIVALENCE_RATIO * params.min_bsfc_g_per_j
    high_g_per_j = MAX_PLAN_RATIO * params.min_bsfc_g_per_j
    low_cost_g = np.inf
    high_cost_g = np.inf
    for _ in range(BISECTION_ITERATIONS):
        factor_g_per_j = (low_g_per_j + high_g_per_j) / 2
        outcome = _plan(params, preview, state, factor_g_per_j, schedule)
        is_too_low = outcome.violation == _BELOW_MINIMUM
        cost_g = np.inf
        if outcome.violation == _NO_VIOLATION:
            terminal = estimate(outcome.energy_j)
            is_too_low = factor_g_per_j < (1 + settings.bias) * terminal.factor_g_per_j
            cost_g = outcome.fuel_g + terminal.cost_g
        if is_too_low:
            low_g_per_j = factor_g_per_j
            low_cost_g = cost_g
        else:
            high_g_per_j = factor_g_per_j
            high_cost_g = cost_g

    # The schedule changes in whole engine runs, so the two ends of the interval can still differ in cost.
    factor_g_per_j = low_g_per_j if low_cost_g < high_cost_g else high_g_per_j
    _plan(params, preview, state, factor_g_per_j, schedule)
    return factor_g_per_j


@kernel(error_model="numpy")
def _plan(
    params: PowertrainParams, preview: Preview, state: TruckState, factor_g_per_j: float, schedule: _Schedule
) -> _Outcome:
    """Fill ``schedule`` by the Viterbi pass, and simulate it until it ends or violates a SOC limit."""
    savings_g, powers_w, advantages_g = schedule
    running_table = preview.running_table
    forecast = preview.forecast[int(state.forecast_row) :]
    row_count = len(savings_g)
    energy_j = state.stored_kwh * J_PER_KWH
    loss_coefficient = compute_loss_coefficient(params, energy_j)

    is_trip_end = state.forecast_row + row_count == forecast[0].last_row
    advantages_g[row_count:] = 0.0 if is_trip_end else params.start_fuel_g / 2
    for step in range(row_count - 1, -1, -1):
        sample: ForecastSample = forecast[step]
        demand_w = _predict_demand_w(params, state, sample)
        optimum = look_up_running_optimum(params, running_table, factor_g_per_j, loss_coefficient, demand_w)
        powers_w[step] = optimum.generator_w
        savings_g[step] = optimum.saving_g_per_s
        advantages_g[step] = _step_advantage_g(params, sample, demand_w, savings_g[step], advantages_g[step + 1])

    fuel_g = 0.0
    is_running = state.engine_on > 0
    path_loss_coefficient = loss_coefficient
    for step in range(row_count):
        sample = forecast[step]
        demand_w = _predict_demand_w(params, state, sample)
        start_fuel_g = 0.0 if is_running else params.start_fuel_g
        is_worthwhile = savings_g[step] + advantages_g[step + 1] > start_fuel_g
        is_running = sample.engine_allowed > 0 and (is_worthwhile or demand_w > params.max_discharge_w)
        battery_w = demand_w
        if is_running:
            battery_w -= powers_w[step]
            charge_value_g = factor_g_per_j * powers_w[step] * (1 + loss_coefficient * (demand_w + battery_w))
            fuel_g += start_fuel_g + charge_value_g - savings_g[step]
        if step % LOSS_UPDATE_S == 0:
            path_loss_coefficient = compute_loss_coefficient(params, energy_j)
        energy_j -= battery_w * (1 + path_loss_coefficient * battery_w)
        if energy_j < params.min_energy_j + state.forecast_scale * forecast[step + 1].reserve_j:
            return _Outcome(_BELOW_MINIMUM, energy_j, fuel_g)
        if energy_j > params.max_energy_j:
            return _Outcome(_ABOVE_MAXIMUM, energy_j, fuel_g)
    return _Outcome(_NO_VIOLATION, energy_j, fuel_g)


@kernel(error_model="numpy")
def _refine_advantage_g(
    params: PowertrainParams,
    preview: Preview,
    settings: PlannerSettings,
    state: TruckState,
    factor_g_per_j: float,
    advantages_g: np.ndarray,
) -> float:
    """Return ``A`` of the next second, if the current forecast error decays exponentially."""
    first_row = int(state.forecast_row)
    row_count = _get_row_count(preview, state, min(REFINEMENT_S, len(advantages_g) - 1))
    loss_coefficient = compute_loss_coefficient(params, state.stored_kwh * J_PER_KWH)
    error_w = (state.demand_kw - state.preview_demand_kw) * 1e3
    forecast = preview.forecast
    running_table = preview.running_table
    advantage_g: float = advantages_g[row_count]
    for step in range(row_count - 1, 0, -1):
        sample: ForecastSample = forecast[first_row + step]
        demand_w = _predict_demand_w(params, state, sample) + error_w * np.exp(-step / settings.error_decay_s)
        optimum = look_up_running_optimum(params, running_table, factor_g_per_j, loss_coefficient, demand_w)
        advantage_g = _step_advantage_g(params, sample, demand_w, optimum.saving_g_per_s, advantage_g)
    return advantage_g
