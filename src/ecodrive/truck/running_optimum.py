"""The ECMS optimum of a running engine by table look-up, for planners that evaluate it at many future seconds."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.truck.config import Truck
from ecodrive.truck.powertrain.battery import compute_ocv_v
from ecodrive.truck.powertrain.params import PowertrainParams, build_powertrain, get_params
from ecodrive.truck.powertrain.series_hybrid import compute_optimal_fuel_rate_g_per_s

# The table's axis: the value of generated energy, over the minimum specific fuel consumption.
_MIN_VALUE_RATIO = 0.7
_MAX_VALUE_RATIO = 2.7
_POINT_COUNT = 2_001


class RunningOptimum(NamedTuple):
    """The best generator power, and the equivalent fuel that it saves relative to engine off."""

    generator_w: float
    saving_g_per_s: float


@lru_cache(maxsize=16)
def build_running_table(truck: Truck) -> np.ndarray:
    """Return the optimal generator power and its fuel rate (columns) for each value of generated energy (rows)."""
    params = get_params(build_powertrain(truck))
    loss_coefficient = params.resistance_ohm / np.median(params.ocv_table_v) ** 2
    values_g_per_j = np.linspace(_MIN_VALUE_RATIO, _MAX_VALUE_RATIO, _POINT_COUNT) * params.min_bsfc_g_per_j
    powers_w = params.power_levels_w[1:]
    fuel_g_per_s = params.level_fuel_g_per_s[1:]
    savings_g_per_s = np.outer(values_g_per_j, powers_w * (1 - loss_coefficient * powers_w)) - fuel_g_per_s
    levels = savings_g_per_s.argmax(1)
    return np.column_stack([powers_w[levels], fuel_g_per_s[levels]])


@kernel(inline="always")
def compute_loss_coefficient(params: PowertrainParams, energy_j: float) -> float:
    """Return ``k = R / U^2`` at a stored energy. The battery's loss is about ``k P_battery^2``."""
    ocv_v = compute_ocv_v(params, energy_j)
    return params.resistance_ohm / (ocv_v * ocv_v)


@kernel(error_model="numpy", forceinline=True)
def look_up_running_optimum(
    params: PowertrainParams, running_table: np.ndarray, factor_g_per_j: float, loss_coefficient: float, demand_w: float
) -> RunningOptimum:
    """Maximize ``s P (1 + 2 k P_demand - k P) - fuel(P)`` within the battery's power limits, at any SOC."""
    value_g_per_j = factor_g_per_j * (1 + 2 * loss_coefficient * demand_w)
    coordinate = (value_g_per_j / params.min_bsfc_g_per_j - _MIN_VALUE_RATIO) / (_MAX_VALUE_RATIO - _MIN_VALUE_RATIO)
    index = min(max(int(coordinate * (_POINT_COUNT - 1)), 0), _POINT_COUNT - 1)
    generator_w = running_table[index, 0]
    fuel_g_per_s = running_table[index, 1]

    min_generator_w = min(demand_w - params.max_discharge_w, params.max_generator_w)
    max_generator_w = max(demand_w + params.max_charge_w, 0.0)
    if not min_generator_w <= generator_w <= max_generator_w:
        generator_w = min(max(generator_w, min_generator_w), max_generator_w)
        fuel_g_per_s = compute_optimal_fuel_rate_g_per_s(params, generator_w)
    charge_value_g_per_s = generator_w * (value_g_per_j - factor_g_per_j * loss_coefficient * generator_w)
    return RunningOptimum(generator_w, charge_value_g_per_s - fuel_g_per_s)
