"""The ECMS optimum at the equivalence factor that the true rest of the trip implies. It is for training only."""

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.core.units import J_PER_KWH
from ecodrive.truck.cost_to_go import CostToGo, estimate_cost
from ecodrive.truck.equivalence_factor import minimize_equivalent_fuel
from ecodrive.truck.powertrain.battery import compute_battery_limits
from ecodrive.truck.powertrain.params import PowertrainParams
from ecodrive.truck.state import TruckState

# Beyond this range of the factor, the best action barely changes, and its rare values would dominate any mean.
MIN_HINDSIGHT_RATIO = 0.9
MAX_HINDSIGHT_RATIO = 1.15


@kernel(error_model="numpy")
def compute_hindsight_optima(
    powertrain: np.ndarray, cost_to_go: CostToGo, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each env's saving of a running engine in g, relative to engine off, and the generator power in W."""
    params: PowertrainParams = powertrain[0]
    savings_g = np.empty(len(states))
    powers_w = np.empty(len(states))
    for env_index in range(len(states)):
        state: TruckState = states[env_index]
        energy_j = state.stored_kwh * J_PER_KWH
        ratio = estimate_cost(cost_to_go, state.row, state.demand_scale, energy_j).factor_g_per_j
        ratio = min(max(ratio / params.min_bsfc_g_per_j, MIN_HINDSIGHT_RATIO), MAX_HINDSIGHT_RATIO)
        limits = compute_battery_limits(params, energy_j)
        demand_w = state.demand_kw * 1e3
        saving_g, optimal_w = minimize_equivalent_fuel(params, limits, ratio * params.min_bsfc_g_per_j, demand_w)
        if demand_w > limits.max_w:
            # The guard would start the engine, so running is always worth a start.
            saving_g = params.start_fuel_g + abs(saving_g)
        savings_g[env_index] = saving_g
        powers_w[env_index] = optimal_w
    return savings_g, powers_w
