"""The energy that a plan keeps above the battery's minimum, so that an unforeseen demand does not stop the truck."""

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.truck.powertrain.params import PowertrainParams

# The engine cannot correct an error in a zone, so the zone's demand is raised by a relative margin.
DEFAULT_ZONE_MARGIN = 0.12
EXACT_ZONE_MARGIN = 0.03
# The reserves at a zone's end and on the open road, as times at the minimum-BSFC power.
ZONE_EXIT_RESERVE_S = 25
OPEN_ROAD_RESERVE_S = 60
# Neither exceeds this fraction of the usable energy.
MAX_RESERVE_FRACTION = 0.1
# Before a charger, the open road's reserve is spent at this fraction of the minimum-BSFC power.
RESERVE_RELEASE_DUTY = 0.3


@kernel
def compute_reserves_j(powertrain: np.ndarray, profile: np.ndarray, zone_margin: float) -> np.ndarray:
    """Return the reserve at each row of a demand profile. In a zone, it includes the demand of the rest of the zone."""
    params: PowertrainParams = powertrain[0]
    max_reserve_j = MAX_RESERVE_FRACTION * (params.max_energy_j - params.min_energy_j)
    zone_exit_j = min(ZONE_EXIT_RESERVE_S * params.min_bsfc_power_w, max_reserve_j)
    open_road_j = min(OPEN_ROAD_RESERVE_S * params.min_bsfc_power_w, max_reserve_j)
    reserves_j = np.zeros(len(profile))
    for row in range(len(profile) - 2, -1, -1):
        sample = profile[row]
        next_reserve_j = reserves_j[row + 1]
        if sample.engine_allowed:
            reserves_j[row] = min(next_reserve_j + RESERVE_RELEASE_DUTY * params.min_bsfc_power_w, open_road_j)
        elif sample.key_on:
            demand_j = sample.demand_w + zone_margin * abs(sample.demand_w)
            reserves_j[row] = max(next_reserve_j + demand_j, zone_exit_j)
        else:
            reserves_j[row] = max(next_reserve_j - sample.charger_w, 0.0)
    return reserves_j
