"""The kernel that writes the preview's quantities. ``docs/reference/truck.md`` defines each."""

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.core.units import J_PER_KWH
from ecodrive.truck.cost_to_go import estimate_cost
from ecodrive.truck.equivalence_factor import MIN_EQUIVALENCE_RATIO, minimize_equivalent_fuel
from ecodrive.truck.powertrain.battery import compute_battery_limits
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.preview import Alignment, ForecastSample, Preview
from ecodrive.truck.running_optimum import compute_loss_coefficient, look_up_running_optimum
from ecodrive.truck.state import TruckState

# The horizons of the fields `preview_saving_<horizon>s`.
SAVING_HORIZONS_S = (6, 15, 30, 50, 80, 120, 180, 300)
# Times and energies are compressed as arcsinh(x / unit), with this time or its energy at the minimum-BSFC power.
COMPRESSION_UNIT_S = 60


@kernel(error_model="numpy")
def update_preview_quantities(
    powertrain: np.ndarray, preview: Preview, states: np.ndarray, env_indices: np.ndarray
) -> None:
    """Write the `PreviewState` fields of these envs, and their position in the forecast."""
    params: PowertrainParams = powertrain[0]
    savings = np.empty(len(SAVING_HORIZONS_S))
    for env_index in env_indices:
        state: TruckState = states[env_index]
        aligned: Alignment = preview.alignment[int(state.row)]
        sample: ForecastSample = preview.forecast[aligned.forecast_row]
        state.forecast_row = aligned.forecast_row
        state.forecast_scale = state.demand_scale * aligned.correction
        state.preview_demand_kw = state.forecast_scale * sample.demand_w / 1e3
        state.preview_error_kw = state.demand_scale * aligned.error_w / 1e3
        state.preview_zone_m = sample.zone_m
        state.preview_charger_m = sample.charger_m
        state.preview_engine_time = np.arcsinh((sample.engine_stop_row - aligned.forecast_row) / COMPRESSION_UNIT_S)

        energy_j = state.stored_kwh * J_PER_KWH
        estimate = estimate_cost(preview.cost_to_go, state.forecast_row, state.forecast_scale, energy_j)
        unit_j = COMPRESSION_UNIT_S * params.min_bsfc_power_w
        state.preview_deficit = np.arcsinh(estimate.deficit_j / unit_j)
        state.preview_headroom = np.arcsinh(estimate.headroom_j / unit_j)
        # If the trip is longer than stated, the forecast runs out, and adaptive ECMS takes over.
        factor_g_per_j = state.price_g_per_kwh / J_PER_KWH
        if aligned.forecast_row < sample.last_row:
            factor_g_per_j = max(estimate.factor_g_per_j, MIN_EQUIVALENCE_RATIO * params.min_bsfc_g_per_j)
        state.preview_price_g_per_kwh = factor_g_per_j * J_PER_KWH

        saving_g = -params.level_fuel_g_per_s[0]
        optimal_w = 0.0
        if state.engine_allowed:
            limits = compute_battery_limits(params, energy_j)
            saving_g, optimal_w = minimize_equivalent_fuel(params, limits, factor_g_per_j, state.demand_kw * 1e3)
        state.preview_power_kw = optimal_w / 1e3
        state.preview_margin = np.arcsinh(60 * saving_g / state.best_fuel_g)

        _accumulate_savings(params, preview, state, factor_g_per_j, saving_g, savings)
        state.preview_saving_6s = savings[0]
        state.preview_saving_15s = savings[1]
        state.preview_saving_30s = savings[2]
        state.preview_saving_50s = savings[3]
        state.preview_saving_80s = savings[4]
        state.preview_saving_120s = savings[5]
        state.preview_saving_180s = savings[6]
        state.preview_saving_300s = savings[7]


@kernel(error_model="numpy", forceinline=True)
def _accumulate_savings(
    params: PowertrainParams,
    preview: Preview,
    state: TruckState,
    factor_g_per_j: float,
    saving_g: float,
    savings: np.ndarray,
) -> None:
    """Fill ``savings`` with the compressed saving of running up to each horizon, from ``saving_g`` in this second."""
    forecast = preview.forecast
    row = int(state.forecast_row)
    loss_coefficient = compute_loss_coefficient(params, state.stored_kwh * J_PER_KWH)
    start_row = row + 1
    for index, horizon_s in enumerate(SAVING_HORIZONS_S):
        end_row = min(row + horizon_s, forecast[row].engine_stop_row)
        if end_row > start_row:
            demand_j = forecast[end_row].cumulative_demand_j - forecast[start_row].cumulative_demand_j
            demand_w = state.forecast_scale * demand_j / (end_row - start_row)
            optimum = look_up_running_optimum(params, preview.running_table, factor_g_per_j, loss_coefficient, demand_w)
            saving_g += optimum.saving_g_per_s * (end_row - start_row)
            start_row = end_row
        savings[index] = np.arcsinh(saving_g / state.best_fuel_g)
