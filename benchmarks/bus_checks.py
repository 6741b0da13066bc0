"""Validate the bus's safety layer, the shipped policy's robustness, and the agreement with SUMO.

Stages:
  safety     counts violations in 10,000 episodes of random and of maximum acceleration, on 50 corridors
  finishing  counts the runs that the shipped policy does not finish, on 100 random and 100 extreme corridors
  sumo       compares the Krauss driver's trip time and energy between the two back ends, on paired runs
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from common import LAYOUTS, print_table

import ecodrive as ed

MAX_ACTION_MPS2 = 3


@dataclass(frozen=True)
class UniformController:
    """Requests accelerations drawn uniformly from ``min_action_mps2`` to `MAX_ACTION_MPS2`."""

    min_action_mps2: float

    def start(self, envs):
        rng = np.random.default_rng(0)

        def sample_actions(observations, rewards, first):
            return rng.uniform(self.min_action_mps2, MAX_ACTION_MPS2, (envs.num_envs, 1))

        return sample_actions


def check_safety_layer():
    corridors = [ed.bus.corridor(layout) for layout in LAYOUTS]
    corridors += [ed.bus.random_corridor(seed) for seed in range(5_000, 5_017)]
    corridors += [ed.bus.extreme_corridor(seed) for seed in range(5_100, 5_130)]
    controllers = {
        "random": UniformController(-MAX_ACTION_MPS2),
        "full throttle": UniformController(MAX_ACTION_MPS2),
    }
    results = pd.concat(ed.bus.evaluate(controllers, runs=100, corridor=corridor) for corridor in corridors)
    totals = results.groupby("controller").agg({"run": "size", "violations": "sum", "finished": "sum"})
    print_table("Episodes with unsafe actions", totals)


def check_finishing():
    corridors = {
        "random": [ed.bus.random_corridor(seed) for seed in range(5_000, 5_100)],
        "extreme": [ed.bus.extreme_corridor(seed) for seed in range(5_100, 5_200)],
    }
    baselines = {"krauss": ed.bus.Krauss(), "idm": ed.bus.IDM(), "coasting": ed.bus.Coasting()}
    rows = {}
    for kind, group in corridors.items():
        results = pd.concat(ed.bus.evaluate({"shipped": ed.pretrained("bus")}, 5, corridor=each) for each in group)
        is_finished = results.finished.to_numpy().reshape(len(group), -1)
        missed_count = 0
        for corridor, finished in zip(group, is_finished, strict=True):
            if not finished.all():
                baseline_results = ed.bus.evaluate(baselines, 5, corridor=corridor)
                missed_count += (baseline_results.groupby("run").finished.any() & ~finished).sum()
        rows[kind] = {
            "runs": len(results),
            "unfinished": (~is_finished).sum(),
            "of which a baseline finishes": missed_count,
        } | results[["violations", "midblock_stops", "harsh_driving_s"]].sum().to_dict()
    print_table("Totals of the shipped policy", pd.DataFrame(rows).T)


def compare_backends(sigma, traffic_per_h, run_count):
    """Return the native back end's error relative to SUMO in percent: of the means, and the maximum over runs."""
    corridor = replace(ed.bus.corridor(), traffic_per_h=traffic_per_h)
    controllers = {"krauss": ed.bus.Krauss(sigma=sigma)}
    metrics = ["time_s", "energy_kwh"]
    native_results = ed.bus.evaluate(controllers, run_count, corridor=corridor, backend="native")[metrics]
    sumo_results = ed.bus.evaluate(controllers, run_count, corridor=corridor, backend="sumo")[metrics]
    errors_pct = {
        "means": 100 * (native_results.mean() / sumo_results.mean() - 1),
        "worst run": 100 * (native_results / sumo_results - 1).abs().max(),
    }
    return pd.DataFrame(errors_pct).T


def check_sumo_agreement():
    errors_pct = {
        "deterministic": compare_backends(sigma=0, traffic_per_h=0, run_count=20),
        "driver imperfection and traffic": compare_backends(sigma=0.15, traffic_per_h=120, run_count=50),
    }
    print_table("Native back end relative to SUMO, in percent", pd.concat(errors_pct))


def main():
    checks = {"safety": check_safety_layer, "finishing": check_finishing, "sumo": check_sumo_agreement}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", choices=checks, help="default: all")
    for stage in parser.parse_args().stages or checks:
        checks[stage]()


if __name__ == "__main__":
    main()
