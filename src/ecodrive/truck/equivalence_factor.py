"""Adaptive ECMS (equivalent consumption minimization strategy): the fuel value of stored energy.

The equivalence factor follows from a forecast of the remaining energy demand. The forecast is causal: it uses the
trip so far and the itinerary, which is the stated trip length, the engine-off zones and the charging stops. Duty means
mean generator power over the minimum-BSFC power, and the equivalence ratio is the equivalence factor over the minimum
specific fuel consumption.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.sim.interpolation import find_grid_index, interpolate_2d
from ecodrive.truck.config import Truck
from ecodrive.truck.demand import DemandSample
from ecodrive.truck.powertrain.battery import BatteryLimits
from ecodrive.truck.powertrain.params import PowertrainParams, build_powertrain, get_params
from ecodrive.truck.state import TruckState

# The forecast's prior is a cruise of this length and speed, which the trip's own data gradually outweighs.
PRIOR_DISTANCE_M = 2_000.0
PRIOR_SPEED_MPS = 22.0
# The horizon ends this long before the expected arrival, but is never shorter than the minimum.
HORIZON_MARGIN_S = 100.0
MIN_HORIZON_S = 45.0
# The fraction of the kinetic energy that the final stop is expected to regenerate.
REGENERATION_FRACTION = 0.5
# The forecast's relative uncertainty at the trip's start, and the slope of the duty within that margin.
INITIAL_FORECAST_ERROR = 0.35
FORECAST_MARGIN_GAIN = 4

# A waypoint should be reached with the energy of WAYPOINT_RESERVE_S at the minimum-BSFC power to spare, or with a
# fraction of the usable energy if that is less.
WAYPOINT_RESERVE_S = 120
MAX_WAYPOINT_RESERVE_FRACTION = 0.2
MAX_WAYPOINT_COUNT = 24
# The energy of a zone is multiplied by this, since the engine cannot correct a forecast error there.
ZONE_SAFETY_FACTOR = 1.4
# The zone reserve expects the generator to deliver this fraction of its power beyond the mean demand.
RESERVE_SURPLUS_FRACTION = 0.25

# Near a SOC limit, a quadratic barrier shifts the duty. Its width is the energy of BARRIER_WIDTH_S at the
# minimum-BSFC power, and at most a fraction of the energy between the target and that limit.
BARRIER_DUTY = 1.5
BARRIER_WIDTH_S = 600
MAX_BARRIER_FRACTION = 0.6
MIN_DUTY = -0.5

# The axes of the table, in units of the minimum-BSFC power.
MAX_DUTY = 2.0
MAX_MEAN_DEMAND = 3.0
LOW_DEMAND_STD = 0.15
HIGH_DEMAND_STD = 0.9

MIN_EQUIVALENCE_RATIO = 0.75
MAX_EQUIVALENCE_RATIO = 1.4
# Offsets of the ratio. The first covers the fuel of engine starts. The second scales with the remaining fraction of
# the trip, since a fuller battery has a higher voltage and lower losses.
START_COST_OFFSET = 0.004
EARLY_CHARGE_OFFSET = 0.006


class DemandForecast(NamedTuple):
    """The expected energy demand of the rest of the trip, the time in which to generate it, and the mean power."""

    energy_j: float
    horizon_s: float
    mean_demand_w: float
    consumption_j_per_m: float
    mean_speed_mps: float


@lru_cache(maxsize=16)
def build_equivalence_table(truck: Truck) -> np.ndarray:
    """Tabulate the equivalence ratio at which ECMS runs at a given duty under normally distributed demand.

    Returns:
        Ratios over the demand's standard deviation (low, high), its mean, and the duty.
    """
    params = get_params(build_powertrain(truck))
    ratios = np.linspace(MIN_EQUIVALENCE_RATIO, MAX_EQUIVALENCE_RATIO, 261)
    demands = np.linspace(-2, MAX_MEAN_DEMAND + 2, 71)
    optimal_duties = _compute_optimal_duties(params, ratios, demands)

    mean_demands = np.linspace(0, MAX_MEAN_DEMAND, 13)
    duties = np.maximum(np.linspace(0, MAX_DUTY, 81), 0.005)
    tables = []
    for demand_std in (LOW_DEMAND_STD, HIGH_DEMAND_STD):
        densities = np.exp(-0.5 * ((demands[:, None] - mean_demands) / demand_std) ** 2)
        expected_duties = optimal_duties @ (densities / densities.sum(0))
        # Invert duty(ratio). The small slope makes it strictly increasing.
        tables.append([np.interp(duties, column + 1e-9 * ratios, ratios) for column in expected_duties.T])
    return START_COST_OFFSET + np.array(tables)


def _compute_optimal_duties(params: PowertrainParams, ratios: np.ndarray, demands: np.ndarray) -> np.ndarray:
    """Return the normalized generator power that minimizes equivalent fuel, for each ratio and normalized demand."""
    # The last candidate is engine off.
    generator_w = np.append(params.power_levels_w, 0)
    fuel_g_per_s = np.append(params.level_fuel_g_per_s, 0)
    battery_w = demands[:, None] * params.min_bsfc_power_w - generator_w
    internal_w = battery_w * (1 + params.resistance_ohm / np.median(params.ocv_table_v) ** 2 * battery_w)
    equivalent_fuel_g_per_s = fuel_g_per_s + ratios[:, None, None] * params.min_bsfc_g_per_j * internal_w
    return generator_w[equivalent_fuel_g_per_s.argmin(-1)] / params.min_bsfc_power_w


@kernel(inline="always")
def forecast_demand(state: TruckState, sample: DemandSample, remaining_m: float) -> DemandForecast:
    """Extrapolate the flat-road energy per metre and the mean moving speed so far to the rest of the trip."""
    observed_m = sample.distance_m + PRIOR_DISTANCE_M
    observed_j = max(sample.flat_road_energy_j + state.prior_j_per_m * PRIOR_DISTANCE_M, 0.0)
    consumption_j_per_m = state.demand_scale * observed_j / observed_m
    mean_speed_mps = observed_m / (sample.moving_time_s + PRIOR_DISTANCE_M / PRIOR_SPEED_MPS)
    regenerated_j = REGENERATION_FRACTION * state.demand_scale * sample.kinetic_energy_j
    energy_j = consumption_j_per_m * remaining_m - regenerated_j
    horizon_s = _compute_horizon_s(remaining_m - sample.zone_ahead_m, mean_speed_mps)
    mean_demand_w = consumption_j_per_m * mean_speed_mps
    return DemandForecast(energy_j, horizon_s, mean_demand_w, consumption_j_per_m, mean_speed_mps)


@kernel(inline="always")
def _compute_horizon_s(distance_m: float, mean_speed_mps: float) -> float:
    """Return the time in which to generate energy, if the engine may run over ``distance_m``."""
    return max(distance_m / mean_speed_mps - HORIZON_MARGIN_S, MIN_HORIZON_S)


@kernel(inline="always")
def compute_required_duty(
    params: PowertrainParams, profile: np.ndarray, state: TruckState, forecast: DemandForecast, energy_j: float
) -> float:
    """Return the duty that takes the stored energy from ``energy_j`` past each waypoint to the target."""
    sample: DemandSample = profile[int(state.row)]
    deficit_j = forecast.energy_j - sample.charge_ahead_j - (energy_j - state.target_j)
    generator_w = _discount_deficit_j(state, deficit_j, forecast.energy_j) / forecast.horizon_s
    if sample.waypoint_offset:
        generator_w = _limit_power_by_waypoints_w(params, profile, state, forecast, energy_j, generator_w)
    duty = generator_w / params.min_bsfc_power_w

    # Shortly before a charger, the battery may be depleted below the target.
    lower_headroom_j = state.target_j - params.min_energy_j
    if sample.charge_ahead_j > 0:
        approach_j = forecast.consumption_j_per_m * sample.charger_distance_m
        charger_headroom_j = max(approach_j, lower_headroom_j - sample.charge_ahead_j, _get_waypoint_reserve_j(params))
        lower_headroom_j = min(lower_headroom_j, charger_headroom_j)
    lower_barrier = _compute_barrier(params, energy_j - params.min_energy_j, lower_headroom_j)
    upper_barrier = _compute_barrier(params, params.max_energy_j - energy_j, params.max_energy_j - state.target_j)
    return min(max(duty + BARRIER_DUTY * (lower_barrier - upper_barrier), MIN_DUTY), MAX_DUTY)


@kernel(inline="always")
def _discount_deficit_j(state: TruckState, deficit_j: float, forecast_j: float) -> float:
    """Return the energy to generate. Within the forecast's uncertainty it is none, as the battery may suffice."""
    relative_error = INITIAL_FORECAST_ERROR * np.sqrt(PRIOR_DISTANCE_M / (PRIOR_DISTANCE_M + state.distance_m))
    forecast_margin_j = relative_error * max(forecast_j, 0.0)
    return min(deficit_j, FORECAST_MARGIN_GAIN * (deficit_j - forecast_margin_j))


@kernel(inline="always")
def _get_waypoint_reserve_j(params: PowertrainParams) -> float:
    usable_j = params.max_energy_j - params.min_energy_j
    return min(WAYPOINT_RESERVE_S * params.min_bsfc_power_w, MAX_WAYPOINT_RESERVE_FRACTION * usable_j)


@kernel(inline="always")
def _get_leg(sample: DemandSample, waypoint: DemandSample) -> tuple[float, float, float]:
    """Return the distance outside zones, the distance in zones and the chargers' energy, up to ``waypoint``."""
    zone_m = sample.zone_ahead_m - waypoint.zone_ahead_m
    open_road_m = waypoint.distance_m - sample.distance_m - zone_m
    return open_road_m, zone_m, sample.charge_ahead_j - waypoint.charge_ahead_j


@kernel(error_model="numpy")
def _limit_power_by_waypoints_w(
    params: PowertrainParams,
    profile: np.ndarray,
    state: TruckState,
    forecast: DemandForecast,
    energy_j: float,
    generator_w: float,
) -> float:
    """Clip the mean generator power, so that no waypoint finds the battery too empty, or too full for its charger.

    Each waypoint narrows the range of constant powers. Once one contradicts the range, the earlier waypoints decide.
    """
    row = int(state.row)
    sample: DemandSample = profile[row]
    spare_j = energy_j - params.min_energy_j - _get_waypoint_reserve_j(params)
    min_w = -np.inf
    max_w = np.inf
    for _ in range(MAX_WAYPOINT_COUNT):
        if not profile[row].waypoint_offset:
            break
        row += profile[row].waypoint_offset
        open_road_m, zone_m, charge_j = _get_leg(sample, profile[row])
        open_road_j = forecast.consumption_j_per_m * open_road_m
        zone_j = forecast.consumption_j_per_m * zone_m
        horizon_s = _compute_horizon_s(open_road_m, forecast.mean_speed_mps)

        deficit_j = open_road_j + ZONE_SAFETY_FACTOR * zone_j - charge_j - spare_j
        waypoint_min_w = _discount_deficit_j(state, deficit_j, open_road_j) / horizon_s
        if waypoint_min_w > max_w:
            return max_w
        min_w = max(min_w, waypoint_min_w)
        if charge_j > 0:
            max_w = min(max_w, (params.max_energy_j - energy_j + open_road_j + zone_j - charge_j) / horizon_s)
            if max_w < min_w:
                return min_w
    return min(max(generator_w, min_w), max_w)


@kernel(error_model="numpy")
def compute_zone_reserve_j(
    params: PowertrainParams, profile: np.ndarray, state: TruckState, forecast: DemandForecast
) -> float:
    """Return the stored energy from which the generator can still provide for each engine-off zone ahead."""
    row = int(state.row)
    sample: DemandSample = profile[row]
    surplus_w = params.max_generator_w - forecast.mean_demand_w
    surplus_j_per_m = min(surplus_w, RESERVE_SURPLUS_FRACTION * surplus_w) / forecast.mean_speed_mps
    reserve_j = params.min_energy_j
    if sample.zone_ahead_m == 0:
        return reserve_j
    for _ in range(MAX_WAYPOINT_COUNT):
        if not profile[row].waypoint_offset:
            break
        row += profile[row].waypoint_offset
        open_road_m, zone_m, charge_j = _get_leg(sample, profile[row])
        if zone_m > 0:
            zone_j = ZONE_SAFETY_FACTOR * forecast.consumption_j_per_m * zone_m
            deficit_j = zone_j - charge_j - surplus_j_per_m * open_road_m
            reserve_j = max(reserve_j, params.min_energy_j + _get_waypoint_reserve_j(params) + deficit_j)

    # The trip must also end at the target.
    open_road_m = max(state.trip_m - sample.distance_m - sample.zone_ahead_m, 0.0)
    zone_j = forecast.consumption_j_per_m * sample.zone_ahead_m
    deficit_j = zone_j - sample.charge_ahead_j - max(surplus_j_per_m, 0.0) * open_road_m
    return min(max(reserve_j, state.target_j + deficit_j), params.max_energy_j)


@kernel(inline="always")
def _compute_barrier(params: PowertrainParams, headroom_j: float, target_headroom_j: float) -> float:
    """Return 1 at a SOC limit, falling quadratically to 0. Headroom is the distance in energy to that limit."""
    width_j = min(BARRIER_WIDTH_S * params.min_bsfc_power_w, MAX_BARRIER_FRACTION * target_headroom_j) + 1
    return max(1 - headroom_j / width_j, 0.0) ** 2


@kernel(inline="always")
def compute_equivalence_factor_g_per_j(
    params: PowertrainParams, equivalence_table: np.ndarray, state: TruckState, mean_demand_w: float
) -> float:
    """Interpolate the table at the state's required duty and at the demand's mean and standard deviation."""
    mean_coordinate = mean_demand_w / params.min_bsfc_power_w / MAX_MEAN_DEMAND
    duty_coordinate = state.needed_duty / MAX_DUTY
    low_variance_ratio = interpolate_2d(equivalence_table[0], mean_coordinate, duty_coordinate)
    high_variance_ratio = interpolate_2d(equivalence_table[1], mean_coordinate, duty_coordinate)
    demand_std = 1e3 * state.demand_spread_kw / params.min_bsfc_power_w
    _, variance_weight = find_grid_index((demand_std - LOW_DEMAND_STD) / (HIGH_DEMAND_STD - LOW_DEMAND_STD), 2)

    ratio = low_variance_ratio + variance_weight * (high_variance_ratio - low_variance_ratio)
    ratio += EARLY_CHARGE_OFFSET * (state.remaining_m / (state.trip_m + 1))
    # A negative duty means surplus energy, which lowers its value below the table's range.
    ratio += min(state.needed_duty, 0.0)
    return max(ratio, MIN_EQUIVALENCE_RATIO) * params.min_bsfc_g_per_j


@kernel(inline="always")
def minimize_equivalent_fuel(
    params: PowertrainParams, limits: BatteryLimits, equivalence_factor_g_per_j: float, demand_w: float
) -> tuple[float, float]:
    """Solve the ECMS problem for a running engine.

    With the battery's loss approximated as ``k P_battery^2``, where ``k = R / U^2``, generating ``P`` saves the
    equivalent fuel ``s P (1 + 2 k P_demand - k P) - fuel(P)`` relative to engine off.

    Returns:
        The largest saving in g/s, and the generator power that gives it.
    """
    loss_coefficient = params.resistance_ohm / (limits.ocv_v * limits.ocv_v)
    linear_coefficient = equivalence_factor_g_per_j * (1 + 2 * loss_coefficient * demand_w)
    quadratic_coefficient = equivalence_factor_g_per_j * loss_coefficient
    max_generator_w = demand_w - limits.min_w
    max_saving_g_per_s = -params.level_fuel_g_per_s[0]
    optimal_w = 0.0
    for level in range(1, len(params.power_levels_w)):
        generator_w = params.power_levels_w[level]
        charge_value_g_per_s = generator_w * (linear_coefficient - quadratic_coefficient * generator_w)
        saving_g_per_s = charge_value_g_per_s - params.level_fuel_g_per_s[level]
        if saving_g_per_s > max_saving_g_per_s and generator_w <= max_generator_w:
            max_saving_g_per_s = saving_g_per_s
            optimal_w = generator_w
    return max_saving_g_per_s, optimal_w
