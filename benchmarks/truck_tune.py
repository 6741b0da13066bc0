"""Rank settings of `ECMS` and `MPC`, or saved policies, by their mean gap to dynamic programming (DP).

The trips are the synthetic tuning cycles and routes. DP is solved twice per trip, near the target SOC, and its fuel is
interpolated to each controller's final energy.
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from common import get_tuning_cycles, get_tuning_routes, needs_preview, print_table

import ecodrive as ed
from ecodrive.truck.episode_sampling import DEFAULT_INITIAL_SOC, DEFAULT_TARGET_SOC
from ecodrive.truck.traces import trace_cycles

# A trip that needs less fuel is left out, since a few grams would dominate the mean gap.
MIN_FUEL_G = 5_000
SOC_STEP = 0.005
ECMS_GRID = {"start_after": (0.25, 0.5, 1.0), "stop_after": (0.2, 0.4, 0.8), "bias": (0.0, 0.006, 0.012)}
# Each is tried with the other settings at their defaults.
MPC_ALTERNATIVES = {
    "horizon_s": (1_200, 9_000),
    "replan_s": (20, 120),
    "error_decay_s": (3, 8),
    "bias": (-0.003, 0.003),
    "tolerance_s": (15, 40),
}


def run_trips(controller, trips, preview=None):
    """Return the fuel and the final SOC of each trip. The fuel is NaN if demand was unmet."""
    settings = {"initial_soc": DEFAULT_INITIAL_SOC, "stated_length": 1.0, "preview": preview}
    traces = trace_cycles(controller, trips, ed.truck.Truck(), (), **settings)
    fuels_g = [trace.fuel_g.sum() if trace.unmet_kw.max() < 1e-3 else np.nan for trace in traces]
    return np.array(fuels_g), np.array([trace.soc.iloc[-1] for trace in traces])


class TuningSet:
    """The tuning trips that need fuel, and DP's fuel on each as a linear function of the final SOC."""

    def __init__(self):
        trips = get_tuning_cycles() + get_tuning_routes()
        low_fuels_g, low_socs = run_trips(ed.truck.DP(DEFAULT_TARGET_SOC - SOC_STEP), trips)
        needs_fuel = low_fuels_g > MIN_FUEL_G
        self.trips = [trip for trip, is_kept in zip(trips, needs_fuel, strict=True) if is_kept]
        self.dp_fuels_g = low_fuels_g[needs_fuel]
        self.dp_socs = low_socs[needs_fuel]
        high_fuels_g, high_socs = run_trips(ed.truck.DP(DEFAULT_TARGET_SOC + SOC_STEP), self.trips)
        self.slopes_g = (high_fuels_g - self.dp_fuels_g) / (high_socs - self.dp_socs)

    def score(self, controller, preview):
        fuels_g, final_socs = run_trips(controller, self.trips, preview)
        dp_fuels_g = self.dp_fuels_g + self.slopes_g * (final_socs - self.dp_socs)
        gaps_pct = 100 * (fuels_g / dp_fuels_g - 1)
        return {"gap_pct": gaps_pct.mean(), "min_final_soc": final_socs.min(), "max_final_soc": final_socs.max()}

    def print_ranking(self, title, controllers, preview=None):
        scores = {name: self.score(controller, preview) for name, controller in controllers.items()}
        print_table(f"{title}, preview={preview}", pd.DataFrame(scores).T.sort_values("gap_pct"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="+", help="ecms, mpc, or directories of saved policies")
    candidates = parser.parse_args().candidates
    tuning_set = TuningSet()
    if "ecms" in candidates:
        controllers = {str(values): ed.truck.ECMS(*values) for values in product(*ECMS_GRID.values())}
        tuning_set.print_ranking(f"ECMS{tuple(ECMS_GRID)}", controllers)
    if "mpc" in candidates:
        controllers = {"default": ed.truck.MPC()}
        for name, values in MPC_ALTERNATIVES.items():
            controllers |= {f"{name}={value}": replace(ed.truck.MPC(), **{name: value}) for value in values}
        tuning_set.print_ranking("MPC", controllers, "map")

    policies = {name: ed.Policy.load(name) for name in candidates if name not in ("ecms", "mpc")}
    previewing = {name: policy for name, policy in policies.items() if needs_preview(policy)}
    causal = {name: policy for name, policy in policies.items() if name not in previewing}
    for controllers, preview in ((causal, None), (previewing, "map"), (previewing, "exact")):
        if controllers:
            tuning_set.print_ranking("Policies", controllers, preview)


if __name__ == "__main__":
    main()
