"""Backward dynamic programming over stored energy and engine state, on a grid between two boundary lines.

Below the lower line the target energy is unreachable, and above the upper line more energy saves no fuel. The
grid is thus finest at the trip's end and before a charger that fills the battery, and the constraints need no penalty.
At the upper line the cost-to-go drops by the fuel of one start, so the grid has a point on each side of it, and nothing
is interpolated across it.
"""

from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.sim.interpolation import find_grid_index
from ecodrive.truck.powertrain.battery import (
    BatteryLimits,
    compute_battery_limits,
    compute_internal_power_w,
    compute_ocv_v,
)
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.powertrain.series_hybrid import (
    ENGINE_OFF_POWER_W,
    clamp_generator_power_w,
    compute_optimal_fuel_rate_g_per_s,
)

ENERGY_TOLERANCE_J = 1e-3
INFEASIBLE_COST_G = 1e12
# The engine states, as indices into the cost-to-go.
_OFF = 0
_ON = 1
_FIXED_POINT_ITERATIONS = 4


class ControlGrid(NamedTuple):
    """The candidate generator powers, rising from 0 (idle) to the maximum, and their fuel rates."""

    powers_w: np.ndarray
    fuel_g_per_s: np.ndarray


class TripLoad(NamedTuple):
    """For each second, the electric demand less the power that a charger offers, and whether the engine may run."""

    demands_w: np.ndarray
    is_engine_allowed: np.ndarray


class _StageCosts(NamedTuple):
    """The cost-to-go with the engine off and with it running (without a start), and the optimal running power."""

    off_g: float
    running_g: float
    running_power_w: float


@kernel
def compute_fuel_rates_g_per_s(powertrain: np.ndarray, powers_w: np.ndarray) -> np.ndarray:
    """Return the fuel rate on the optimal operating line at each power."""
    fuel_g_per_s = np.empty(len(powers_w))
    for level, generator_w in enumerate(powers_w):
        fuel_g_per_s[level] = compute_optimal_fuel_rate_g_per_s(powertrain[0], generator_w)
    return fuel_g_per_s


@kernel
def compute_lower_line_j(
    powertrain: np.ndarray, load: TripLoad, target_energy_j: float, generator_w: float
) -> np.ndarray:
    """Return the minimum energy at each second from which ``generator_w``, wherever allowed, reaches the target.

    A value above the battery's maximum means that the target is unreachable.
    """
    params: PowertrainParams = powertrain[0]
    line_j = np.full(len(load.demands_w) + 1, max(target_energy_j, params.min_energy_j))
    for second in range(len(load.demands_w) - 1, -1, -1):
        next_energy_j = line_j[second + 1]
        battery_w = load.demands_w[second] - load.is_engine_allowed[second] * generator_w
        energy_j = _compute_previous_energy_j(params, next_energy_j, battery_w)
        line_j[second] = max(energy_j, params.min_energy_j if next_energy_j <= params.max_energy_j else next_energy_j)
    return line_j


@kernel
def compute_upper_line_j(
    powertrain: np.ndarray, load: TripLoad, target_energy_j: float, lower_line_j: np.ndarray
) -> np.ndarray:
    """Return the energy at each second from which the battery alone reaches the target, or else becomes full."""
    params: PowertrainParams = powertrain[0]
    line_j = np.empty(len(lower_line_j))
    energy_j = target_energy_j
    for second in range(len(line_j) - 1, -1, -1):
        line_j[second] = min(max(energy_j, lower_line_j[second]), params.max_energy_j)
        if second > 0:
            energy_j = _compute_previous_energy_j(params, line_j[second], load.demands_w[second - 1])
    return line_j


@kernel
def compute_final_energy_j(powertrain: np.ndarray, battery_powers_w: np.ndarray, initial_energy_j: float) -> float:
    """Return the stored energy after these terminal powers, each clipped to the battery's limits."""
    params: PowertrainParams = powertrain[0]
    energy_j = initial_energy_j
    for battery_w in battery_powers_w:
        limits = compute_battery_limits(params, energy_j)
        energy_j = max(_compute_next_energy_j(params, limits, energy_j, battery_w), params.min_energy_j)
    return energy_j


@kernel
def compute_cost_to_go(
    powertrain: np.ndarray,
    controls: ControlGrid,
    load: TripLoad,
    lower_line_j: np.ndarray,
    upper_line_j: np.ndarray,
    point_count: int,
) -> np.ndarray:
    """Run the backward pass.

    Returns:
        The cost-to-go in grams over second, engine state and grid point, up to a constant for each second.
    """
    params: PowertrainParams = powertrain[0]
    demands_w = load.demands_w
    cost_to_go_g = np.zeros((len(demands_w) + 1, 2, point_count), np.float32)
    costs_g = np.zeros((2, point_count))
    next_costs_g = np.zeros((2, point_count))
    for second in range(len(demands_w) - 1, -1, -1):
        # The last two points lie 1 J below and 1 J above the upper line.
        span_j = max(upper_line_j[second] - lower_line_j[second] - 1, 0.0)
        for point in range(point_count):
            if point < point_count - 1:
                energy_j = lower_line_j[second] + span_j * point / (point_count - 2)
            else:
                energy_j = upper_line_j[second] + 1
            stage = _minimize_stage_cost(
                params,
                controls,
                energy_j,
                demands_w[second],
                load.is_engine_allowed[second],
                next_costs_g,
                lower_line_j[second + 1],
                upper_line_j[second + 1],
            )
            costs_g[_OFF, point] = min(stage.off_g, stage.running_g + params.start_fuel_g)
            costs_g[_ON, point] = min(stage.off_g, stage.running_g)
        # Subtracting a constant keeps the differences accurate in float32.
        cost_to_go_g[second] = costs_g - costs_g[_ON, -1]
        costs_g, next_costs_g = next_costs_g, costs_g
    return cost_to_go_g


@kernel
def simulate_optimal_policy(
    powertrain: np.ndarray,
    controls: ControlGrid,
    load: TripLoad,
    lower_line_j: np.ndarray,
    upper_line_j: np.ndarray,
    cost_to_go_g: np.ndarray,
    initial_energy_j: float,
) -> tuple[np.ndarray, float]:
    """Run the forward pass, starting with the engine off.

    Returns:
        The generator power to request in each second (negative for engine off), and the total fuel in grams.
    """
    params: PowertrainParams = powertrain[0]
    requested_powers_w = np.empty(len(load.demands_w))
    next_costs_g = np.empty(cost_to_go_g.shape[1:])
    energy_j = initial_energy_j
    fuel_g = 0.0
    is_running = False
    for second, demand_w in enumerate(load.demands_w):
        next_costs_g[:] = cost_to_go_g[second + 1]
        is_engine_allowed = load.is_engine_allowed[second]
        stage = _minimize_stage_cost(
            params,
            controls,
            energy_j,
            demand_w,
            is_engine_allowed,
            next_costs_g,
            lower_line_j[second + 1],
            upper_line_j[second + 1],
        )
        start_fuel_g = 0.0 if is_running else params.start_fuel_g
        should_run = stage.off_g > stage.running_g + start_fuel_g or stage.off_g >= INFEASIBLE_COST_G
        is_running = is_engine_allowed and should_run
        requested_powers_w[second] = stage.running_power_w if is_running else ENGINE_OFF_POWER_W

        limits = compute_battery_limits(params, energy_j)
        generator_w = 0.0
        if is_running:
            generator_w = clamp_generator_power_w(params, limits, demand_w, stage.running_power_w)
            fuel_g += start_fuel_g + compute_optimal_fuel_rate_g_per_s(params, generator_w)
        energy_j = max(_compute_next_energy_j(params, limits, energy_j, demand_w - generator_w), params.min_energy_j)
    return requested_powers_w, fuel_g


@kernel(inline="always")
def _compute_next_energy_j(params: PowertrainParams, limits: BatteryLimits, energy_j: float, battery_w: float) -> float:
    """Return the stored energy after 1 s. Unmet demand takes it below the minimum, which makes the step infeasible."""
    terminal_w = min(max(battery_w, limits.min_w), params.max_discharge_w)
    return energy_j - compute_internal_power_w(params, limits.ocv_v, terminal_w)


@kernel(inline="always")
def _compute_previous_energy_j(params: PowertrainParams, next_energy_j: float, battery_w: float) -> float:
    """Return the stored energy from which 1 s at ``battery_w``, within the power limits, leads to ``next_energy_j``."""
    terminal_w = min(max(battery_w, -params.max_charge_w), params.max_discharge_w)
    # The loss depends on the OCV at the start of the second, which is the unknown.
    energy_j = next_energy_j
    for _ in range(_FIXED_POINT_ITERATIONS):
        energy_j = next_energy_j + compute_internal_power_w(params, compute_ocv_v(params, energy_j), terminal_w)
    return energy_j


@kernel(fastmath=True)
def _minimize_stage_cost(
    params: PowertrainParams,
    controls: ControlGrid,
    energy_j: float,
    demand_w: float,
    is_engine_allowed: bool,
    next_costs_g: np.ndarray,
    next_lower_j: float,
    next_upper_j: float,
) -> _StageCosts:
    """Evaluate the Bellman equation at one energy, given the cost-to-go and the boundary lines of the next second."""
    limits = compute_battery_limits(params, energy_j)
    inverse_span = 1 / max(next_upper_j - next_lower_j, 1e-6)
    point_count = next_costs_g.shape[1]
    level_count = len(controls.powers_w)
    min_generator_w = clamp_generator_power_w(params, limits, demand_w, 0.0)
    max_generator_w = clamp_generator_power_w(params, limits, demand_w, params.max_generator_w)
    if not is_engine_allowed:
        # Only the first level, of zero power, is evaluated.
        level_count = 1
        min_generator_w = 0.0
    off_g = INFEASIBLE_COST_G
    running_g = INFEASIBLE_COST_G
    running_power_w = params.max_generator_w
    for level in range(level_count):
        generator_w = controls.powers_w[level]
        fuel_g = controls.fuel_g_per_s[level]
        if not min_generator_w <= generator_w <= max_generator_w:
            # The guard clamps all levels beyond a limit to that limit, so only the outermost level is evaluated.
            if 0 < level < level_count - 1:
                continue
            generator_w = min(max(generator_w, min_generator_w), max_generator_w)
            fuel_g = compute_optimal_fuel_rate_g_per_s(params, generator_w)
        next_energy_j = _compute_next_energy_j(params, limits, energy_j, demand_w - generator_w)
        if next_energy_j < next_lower_j - ENERGY_TOLERANCE_J:
            continue
        if next_energy_j < next_upper_j:
            point, fraction = find_grid_index((next_energy_j - next_lower_j) * inverse_span, point_count - 1)
        else:
            point = point_count - 2
            fraction = 1.0
        on_slope_g = next_costs_g[_ON, point + 1] - next_costs_g[_ON, point]
        cost_g = fuel_g + next_costs_g[_ON, point] + fraction * on_slope_g
        if cost_g < running_g and is_engine_allowed:
            running_g = cost_g
            running_power_w = controls.powers_w[level]
        if level == 0 and min_generator_w == 0:
            # Engine off leads to the same energy as idling.
            off_slope_g = next_costs_g[_OFF, point + 1] - next_costs_g[_OFF, point]
            off_g = next_costs_g[_OFF, point] + fraction * off_slope_g
    return _StageCosts(off_g, running_g, running_power_w)
