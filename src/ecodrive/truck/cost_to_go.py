"""An approximate cost-to-go: the fuel that the rest of a trip needs, as a function of the stored energy.

An extremal is the stored energy from which ECMS with one equivalence factor ``s_j`` just reaches the target. By
Pontryagin's principle, ``s_j`` is the slope of the cost-to-go ``V`` there. All extremals are integrated backward from
the target, in blocks of about 30 s:

    E_j(t) = clip(E_j(t + 1) + depletion(t, s_j), E_min + reserve(t), E_max)
    V(t, E) = V(t, E_0) + integral from E to E_0 of s(t, e) de

The clip makes the factor respect the SOC limits, and with them engine-off zones and chargers. Engine starts are not
modelled. Below the last extremal, the slope is the largest factor.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.core.units import J_PER_KWH
from ecodrive.sim.interpolation import find_grid_index
from ecodrive.sim.records import make_record_dtype
from ecodrive.truck.config import Truck
from ecodrive.truck.equivalence_factor import MAX_EQUIVALENCE_RATIO, MIN_EQUIVALENCE_RATIO
from ecodrive.truck.powertrain.params import PowertrainParams, build_powertrain
from ecodrive.truck.reserves import DEFAULT_ZONE_MARGIN, compute_reserves_j
from ecodrive.truck.running_optimum import build_running_table, compute_loss_coefficient, look_up_running_optimum
from ecodrive.truck.state import TruckState

BLOCK_S = 30
EXTREMAL_COUNT = 30
# The first two extremals end with a full battery, with the factors 0 and MIN_EQUIVALENCE_RATIO. Energy above them will
# overflow. The others end at the target, and the first of those keeps the engine off.
ENGINE_OFF_EXTREMAL = 2
# The factors are spaced as sinh(FACTOR_CONCENTRATION * x), so they are densest where the engine switches.
FACTOR_CONCENTRATION = 4.2
# The engine's share of a block rises from 0 to 1 over this range of its relative saving. The offset covers starts.
SWITCHING_WIDTH = 0.008
SWITCHING_OFFSET = 0.003
# A factor grows backward in time, since a fuller battery has lower losses. This limits the growth on very long trips.
MAX_FACTOR_GROWTH = 1.03
SCALE_SPACING = 0.15
MAX_SCALE_COUNT = 12

# The last axis of the extremals.
_ENERGY_J = 0
_FACTOR_G_PER_J = 1
_COST_G = 2


class RowOffset:
    """Where one second lies between the nodes, which are the boundaries of the blocks."""

    node: float  # fractional
    # The demand and the battery loss since the block's start, less their means, at a demand scale of 1.
    demand_j: float
    loss_j: float


class _Block:
    """The load between two nodes, at a demand scale of 1."""

    duration_s: float
    demand_w: float
    demand_variance_w2: float
    charger_w: float
    engine_allowed: float
    reserve_j: float


ROW_OFFSET_DTYPE = make_record_dtype(RowOffset)
_BLOCK_DTYPE = make_record_dtype(_Block)


class CostToGo(NamedTuple):
    """The cost-to-go of trips that are stored one after the other.

    Attributes:
        extremals: Energy, equivalence factor and cost-to-go, over demand scale, node and extremal.
        offsets: A `RowOffset` for each row of the trips.
        min_scale: The first of the evenly spaced demand scales.
        max_scale: The last.
    """

    extremals: np.ndarray
    offsets: np.ndarray
    min_scale: float
    max_scale: float


class CostEstimate(NamedTuple):
    """The cost-to-go at one state, its slope, and the stored energy relative to the outermost extremals."""

    cost_g: float
    factor_g_per_j: float
    # What the generator must still supply, and what the battery holds beyond the need at the largest factor.
    deficit_j: float
    headroom_j: float


class _GridPosition(NamedTuple):
    scale_index: int
    scale_fraction: float
    node: int
    node_fraction: float


def build_cost_to_go(
    truck: Truck,
    profiles: Sequence[np.ndarray],
    scale_range: tuple[float, float],
    target_j: float,
    zone_margin: float = DEFAULT_ZONE_MARGIN,
) -> CostToGo:
    """Tabulate the cost-to-go.

    Args:
        truck: The vehicle.
        profiles: The `DemandSample` records of each trip.
        scale_range: The smallest and the largest demand scale.
        target_j: The stored energy at which the trips should end.
        zone_margin: As in `compute_reserves_j`.
    """
    powertrain = build_powertrain(truck)
    running_table = build_running_table(truck)
    min_scale = float(scale_range[0])
    max_scale = max(float(scale_range[1]), min_scale + 1e-6)
    scale_count = min(2 + int((max_scale - min_scale) / SCALE_SPACING), MAX_SCALE_COUNT)
    scales = np.linspace(min_scale, max_scale, scale_count)
    ratios = _get_equivalence_ratios()

    extremals = []
    offsets = []
    node_count = 0
    for profile in profiles:
        blocks, trip_offsets = _split_into_blocks(powertrain, profile, zone_margin)
        extremals.append(_integrate_extremals(powertrain, running_table, blocks, scales, ratios, target_j))
        trip_offsets["node"] += node_count
        offsets.append(trip_offsets)
        node_count += len(blocks) + 1
    return CostToGo(np.concatenate(extremals, axis=1), np.concatenate(offsets), min_scale, max_scale)


@kernel(error_model="numpy", forceinline=True)
def estimate_cost(table: CostToGo, row: float, demand_scale: float, energy_j: float) -> CostEstimate:
    """Interpolate the cost-to-go at a fractional row."""
    offset: RowOffset = table.offsets[int(row)]
    next_offset: RowOffset = table.offsets[int(np.ceil(row))]
    row_fraction = row - int(row)
    demand_j = offset.demand_j + row_fraction * (next_offset.demand_j - offset.demand_j)
    loss_j = offset.loss_j + row_fraction * (next_offset.loss_j - offset.loss_j)
    # The extremals are linear between nodes, so the demand's deviation from its mean is moved into the energy.
    energy_j += demand_scale * (demand_j + demand_scale * loss_j)

    extremals = table.extremals
    fractional_node = offset.node + row_fraction * (next_offset.node - offset.node)
    node = min(int(fractional_node), extremals.shape[1] - 2)
    scale_coordinate = (demand_scale - table.min_scale) / (table.max_scale - table.min_scale)
    scale_index, scale_fraction = find_grid_index(scale_coordinate, len(extremals))
    position = _GridPosition(scale_index, scale_fraction, node, fractional_node - node)

    # Bisect for the extremals on either side. Their energy falls with their index.
    above = -1
    below = EXTREMAL_COUNT
    while below - above > 1:
        middle = (above + below) // 2
        if _interpolate(extremals, position, middle, _ENERGY_J) > energy_j:
            above = middle
        else:
            below = middle
    above = max(above, 0)
    below = min(below, EXTREMAL_COUNT - 1)

    above_j = _interpolate(extremals, position, above, _ENERGY_J)
    above_g_per_j = _interpolate(extremals, position, above, _FACTOR_G_PER_J)
    factor_g_per_j = above_g_per_j
    if below > above:
        fraction = (above_j - energy_j) / (above_j - _interpolate(extremals, position, below, _ENERGY_J))
        factor_g_per_j += fraction * (_interpolate(extremals, position, below, _FACTOR_G_PER_J) - above_g_per_j)
    integral_g = (above_j - energy_j) * (above_g_per_j + factor_g_per_j) / 2
    return CostEstimate(
        cost_g=_interpolate(extremals, position, above, _COST_G) + integral_g,
        factor_g_per_j=factor_g_per_j,
        deficit_j=_interpolate(extremals, position, ENGINE_OFF_EXTREMAL, _ENERGY_J) - energy_j,
        headroom_j=energy_j - _interpolate(extremals, position, EXTREMAL_COUNT - 1, _ENERGY_J),
    )


@kernel(error_model="numpy")
def update_cost_to_go(table: CostToGo, states: np.ndarray, env_indices: np.ndarray) -> None:
    """Write ``cost_to_go_g`` of these envs, and ``cost_decrease_g``, which is 0 at an episode's start."""
    for env_index in env_indices:
        state: TruckState = states[env_index]
        cost_g = estimate_cost(table, state.row, state.demand_scale, state.stored_kwh * J_PER_KWH).cost_g
        state.cost_decrease_g = state.cost_to_go_g - cost_g if state.time_s else 0.0
        state.cost_to_go_g = cost_g


@kernel(forceinline=True)
def _interpolate(extremals: np.ndarray, position: _GridPosition, extremal: int, field: int) -> float:
    """Interpolate one field of one extremal bilinearly over the demand scale and the node."""
    scale, scale_fraction, node, node_fraction = position
    at_scale = (1 - node_fraction) * extremals[scale, node, extremal, field]
    at_scale += node_fraction * extremals[scale, node + 1, extremal, field]
    at_next_scale = (1 - node_fraction) * extremals[scale + 1, node, extremal, field]
    at_next_scale += node_fraction * extremals[scale + 1, node + 1, extremal, field]
    return float(at_scale + scale_fraction * (at_next_scale - at_scale))


def _get_equivalence_ratios() -> np.ndarray:
    """Return the extremals' factors at the trip's end, over the minimum specific fuel consumption."""
    spread = np.sinh(FACTOR_CONCENTRATION * np.linspace(-1, 1, EXTREMAL_COUNT - ENGINE_OFF_EXTREMAL))
    ratios = np.interp(spread, (spread[0], 0, spread[-1]), (MIN_EQUIVALENCE_RATIO, 1, MAX_EQUIVALENCE_RATIO))
    return np.append((0, MIN_EQUIVALENCE_RATIO), ratios)


def _split_into_blocks(
    powertrain: np.ndarray, profile: np.ndarray, zone_margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `_Block` and the `RowOffset` records of a trip. No block spans the boundary of an event."""
    seconds = profile[:-1]
    demands_w = seconds["demand_w"]
    is_first = np.arange(len(seconds)) % BLOCK_S == 0
    is_first[1:] |= np.diff(seconds["engine_allowed"] > 0) | np.diff(seconds["charger_w"] > 0)
    first_rows = np.flatnonzero(is_first)
    durations_s = np.diff(first_rows, append=len(seconds))

    def compute_means(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, first_rows) / durations_s

    def accumulate_deviations(values: np.ndarray) -> np.ndarray:
        return np.cumsum(values - np.repeat(compute_means(values), durations_s))

    blocks = np.zeros(len(first_rows), _BLOCK_DTYPE)
    blocks["duration_s"] = durations_s
    blocks["demand_w"] = compute_means(demands_w)
    blocks["demand_variance_w2"] = compute_means(demands_w**2) - blocks["demand_w"] ** 2
    blocks["charger_w"] = compute_means(seconds["charger_w"])
    blocks["engine_allowed"] = seconds["engine_allowed"][first_rows]
    blocks["reserve_j"] = compute_reserves_j(powertrain, profile, zone_margin)[first_rows]

    loss_coefficient = powertrain["resistance_ohm"][0] / np.median(powertrain["ocv_table_v"]) ** 2
    offsets = np.zeros(len(profile), ROW_OFFSET_DTYPE)
    offsets["node"] = np.interp(
        np.arange(len(profile)), np.append(first_rows, len(seconds)), np.arange(len(blocks) + 1)
    )
    offsets["demand_j"][1:] = accumulate_deviations(demands_w)
    offsets["loss_j"][1:] = loss_coefficient * accumulate_deviations(demands_w**2)
    return blocks, offsets


@kernel(error_model="numpy")
def _integrate_extremals(
    powertrain: np.ndarray,
    running_table: np.ndarray,
    blocks: np.ndarray,
    scales: np.ndarray,
    ratios: np.ndarray,
    target_j: float,
) -> np.ndarray:
    """Run the backward pass of one trip for each demand scale."""
    params: PowertrainParams = powertrain[0]
    extremals = np.zeros((len(scales), len(blocks) + 1, EXTREMAL_COUNT, 3), np.float32)
    final_factors_g_per_j = ratios * params.min_bsfc_g_per_j
    for scale_index, scale in enumerate(scales):
        energies_j = np.full(EXTREMAL_COUNT, target_j)
        energies_j[:ENGINE_OFF_EXTREMAL] = params.max_energy_j
        factors_g_per_j = final_factors_g_per_j.copy()
        # The cost-to-go of the first extremal. This final value makes that of the target 0.
        top_cost_g = (target_j - params.max_energy_j) * factors_g_per_j[ENGINE_OFF_EXTREMAL]
        for node in range(len(blocks), -1, -1):
            min_energy_j = params.min_energy_j
            if node < len(blocks):
                min_energy_j = min(min_energy_j + scale * blocks[node].reserve_j, params.max_energy_j)
                _step_backward(
                    params, running_table, blocks, node, scale, energies_j, factors_g_per_j, final_factors_g_per_j
                )
            top_cost_g += _integrate_factor_above_g(energies_j, factors_g_per_j, params.max_energy_j)

            cost_g = top_cost_g
            for index in range(EXTREMAL_COUNT):
                energies_j[index] = min(max(energies_j[index], min_energy_j), params.max_energy_j)
                if index > 0:
                    mean_factor_g_per_j = (factors_g_per_j[index - 1] + factors_g_per_j[index]) / 2
                    cost_g += (energies_j[index - 1] - energies_j[index]) * mean_factor_g_per_j
                extremals[scale_index, node, index, _ENERGY_J] = energies_j[index]
                extremals[scale_index, node, index, _FACTOR_G_PER_J] = factors_g_per_j[index]
                extremals[scale_index, node, index, _COST_G] = cost_g
    return extremals


@kernel(error_model="numpy")
def _step_backward(
    params: PowertrainParams,
    running_table: np.ndarray,
    blocks: np.ndarray,
    block_index: int,
    scale: float,
    energies_j: np.ndarray,
    factors_g_per_j: np.ndarray,
    final_factors_g_per_j: np.ndarray,
) -> None:
    """Move the extremals from the end of a block to its start, in place, and keep them in order."""
    block: _Block = blocks[block_index]
    demand_w = max(scale * block.demand_w - block.charger_w, -params.max_charge_w)
    variance_w2 = scale * scale * block.demand_variance_w2
    # A start pays off only over more than one block, so switching follows a smoothed demand.
    neighbors_w = blocks[max(block_index - 1, 0)].demand_w + blocks[min(block_index + 1, len(blocks) - 1)].demand_w
    smoothing_w = scale * (neighbors_w / 4 - block.demand_w / 2)
    energy_step_j = 0.01 * params.full_energy_j
    for index in range(EXTREMAL_COUNT):
        energy_j = energies_j[index]
        factor_g_per_j = factors_g_per_j[index]
        loss_coefficient = compute_loss_coefficient(params, energy_j)
        generator_w, saving_g_per_s = look_up_running_optimum(
            params, running_table, factor_g_per_j, loss_coefficient, demand_w
        )
        saving_g_per_s += factor_g_per_j * generator_w * 2 * loss_coefficient * smoothing_w
        relative_saving = saving_g_per_s / (params.min_bsfc_g_per_j * (generator_w + 1))
        running_fraction = min(max(0.5 + (relative_saving - SWITCHING_OFFSET) / SWITCHING_WIDTH, 0.0), 1.0)
        if demand_w > params.max_discharge_w:
            running_fraction = 1.0
        running_fraction *= block.engine_allowed

        mean_square_w2 = demand_w**2 + variance_w2 + running_fraction * generator_w * (generator_w - 2 * demand_w)
        depletion_w = demand_w - running_fraction * generator_w + loss_coefficient * mean_square_w2
        energies_j[index] += depletion_w * block.duration_s
        if params.min_energy_j < energies_j[index] < params.max_energy_j:
            # The costate equation: ds/dt = s P_battery^2 dk/dE.
            slope = (compute_loss_coefficient(params, energy_j + energy_step_j) - loss_coefficient) / energy_step_j
            factor_g_per_j *= 1 - slope * mean_square_w2 * block.duration_s
            factors_g_per_j[index] = min(factor_g_per_j, MAX_FACTOR_GROWTH * final_factors_g_per_j[index])
        if index > 0:
            energies_j[index] = min(energies_j[index], energies_j[index - 1])
            factors_g_per_j[index] = max(factors_g_per_j[index], factors_g_per_j[index - 1])


@kernel
def _integrate_factor_above_g(energies_j: np.ndarray, factors_g_per_j: np.ndarray, max_energy_j: float) -> float:
    """Return the integral of the equivalence factor from ``max_energy_j`` up to the first extremal."""
    cost_g = 0.0
    for index in range(EXTREMAL_COUNT):
        if energies_j[index] <= max_energy_j:
            break
        next_index = min(index + 1, EXTREMAL_COUNT - 1)
        next_energy_j = max(energies_j[next_index], max_energy_j) if next_index > index else max_energy_j
        cost_g += (energies_j[index] - next_energy_j) * (factors_g_per_j[index] + factors_g_per_j[next_index]) / 2
    return cost_g
