"""Measure the energy that learned bus policies save at equal mean trip time, on 100 paired runs.

``--policies`` selects among three kinds. "general" are those of ``examples/train_bus.py runs/bus_saving/general<seed>
--seed <seed>``, "local" are those after fine-tuning, and "shipped" is the pretrained one. Stages:
  tune    fine-tunes each general policy on training runs of the bus paper's three layouts
  native  compares the policies with the frontier of each group of tuned drivers, on those layouts
  sumo    does the same in SUMO
  dp      compares them with dynamic programming (DP) on those layouts without traffic
  unseen  compares them with the frontiers on random corridors that they were not trained on
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from bus_tune import GROUPS, LAYOUT_EFFORT, get_frontier_drivers
from common import LAYOUTS, print_table
from scipy import stats

import ecodrive as ed

POLICY_DIRECTORY = Path("runs/bus_saving")
STAGES = ("tune", "native", "sumo", "dp", "unseen")
POLICY_KINDS = ("general", "local", "shipped")
FINE_TUNING_STEPS = 5_000_000
RUN_COUNT = 100
UNSEEN_CORRIDOR_SEEDS = range(5_000, 5_006)
DP_TIME_WEIGHTS_KW = (60, 30, 15)
COMFORT_COLUMNS = ["midblock_stops", "extra_dwell_s", "harsh_driving_s", "peak_jerk_mps3", "rms_jerk_mps3"]


def fine_tune_policy(seed, corridors):
    policy = ed.Policy.load(POLICY_DIRECTORY / f"general{seed}")
    agent = ed.PPO.from_policy(policy, seed=seed, initial_noise=0.08, final_noise=0.025)
    ed.train(agent, gym.make_vec("ecodrive/Bus-v0", 512, corridor=corridors), FINE_TUNING_STEPS, progress=False)
    agent.policy.save(POLICY_DIRECTORY / f"local{seed}")


def load_policies(kinds, seeds):
    names = [f"{kind}{seed}" for kind in kinds if kind != "shipped" for seed in seeds]
    policies = {name: ed.Policy.load(POLICY_DIRECTORY / name) for name in names}
    return policies | ({"shipped": ed.pretrained("bus")} if "shipped" in kinds else {})


@cache
def evaluate_controller(controller, corridor, backend="native"):
    return ed.bus.evaluate({"controller": controller}, RUN_COUNT, corridor=corridor, backend=backend)


def get_means(controller, corridor, backend="native"):
    """Return the mean trip time and energy. An unfinished run makes both NaN."""
    return evaluate_controller(controller, corridor, backend)[["time_s", "energy_kwh"]].mean(skipna=False)


def find_lower_hull(drivers, corridor):
    """Return the mean time and energy of the drivers that no mixture of two others beats, the fastest first."""
    means = pd.DataFrame([get_means(driver, corridor) for driver in drivers]).assign(driver=list(drivers))
    means = means.dropna().sort_values(["time_s", "energy_kwh"], ignore_index=True)
    hull = [means.iloc[0]]
    while True:
        vertex = hull[-1]
        candidates = means[(means.time_s > vertex.time_s) & (means.energy_kwh < vertex.energy_kwh)]
        if candidates.empty:
            return pd.DataFrame(hull).reset_index(drop=True)
        slopes = (candidates.energy_kwh - vertex.energy_kwh) / (candidates.time_s - vertex.time_s)
        hull.append(means.loc[slopes.idxmin()])


def find_tangent(hull, time_s):
    """Return the nearer driver of the hull's segment at ``time_s``, and the segment's slope in kWh/s.

    Beyond the hull's ends the slope is 0: a policy gets no credit for being faster than every driver.
    """
    nearest_driver = hull.driver[(hull.time_s - time_s).abs().idxmin()]
    index = hull.time_s.searchsorted(time_s)
    if not 0 < index < len(hull):
        return nearest_driver, 0.0
    faster, slower = hull.iloc[index - 1], hull.iloc[index]
    return nearest_driver, (slower.energy_kwh - faster.energy_kwh) / (slower.time_s - faster.time_s)


def compute_saving(policy, hull, corridor, backend="native"):
    """Return the saving in percent at equal mean trip time, with the half-width of its paired 95% interval.

    The driver's energy moves along the hull to the policy's trip time. In SUMO the hull's native slope does that.
    """
    driver, slope_kwh_per_s = find_tangent(hull, get_means(policy, corridor).time_s)
    results = evaluate_controller(policy, corridor, backend)
    driver_results = evaluate_controller(driver, corridor, backend)
    equal_time_kwh = driver_results.energy_kwh + slope_kwh_per_s * (results.time_s - driver_results.time_s)
    savings_pct = 100 * (equal_time_kwh - results.energy_kwh) / equal_time_kwh.mean(skipna=False)
    return {
        "saving_pct": savings_pct.mean(skipna=False),
        "interval_pct": stats.t.ppf(0.975, RUN_COUNT - 1) * savings_pct.sem(),
        "driver": type(driver).__name__,
        "driver_time_s": driver_results.time_s.mean(),
        "time_s": results.time_s.mean(),
        "energy_kwh": results.energy_kwh.mean(),
        "violations": results.violations.sum() + driver_results.violations.sum(),
    }


def compare_with_drivers(policies, corridors, backend="native", groups=tuple(GROUPS), effort=1):
    rows = {}
    for corridor in corridors:
        for group in groups:
            hull = find_lower_hull(get_frontier_drivers(corridor, group, effort=effort).values(), corridor)
            for name, policy in policies.items():
                rows[group, corridor.name, name] = compute_saving(policy, hull, corridor, backend)
    table = pd.DataFrame.from_dict(rows, orient="index").sort_index(level=0, sort_remaining=False)
    print_table(f"Saving against each group's frontier, {backend}", table, digits=2)
    print_table("Mean over the corridors", table.saving_pct.unstack(1).mean(axis=1, skipna=False).unstack(), digits=2)


def compare_with_default_krauss(policies, corridors):
    rows = {
        (corridor.name, name): 100 * (get_means(policy, corridor) / get_means(ed.bus.Krauss(), corridor) - 1)
        for corridor in corridors
        for name, policy in policies.items()
    }
    print_table("Change from Krauss(), in percent", pd.DataFrame(rows).T, digits=2)


def compare_comfort(policies, corridors, backend):
    controllers = policies
    if backend == "native":
        controllers = policies | {"gentle": ed.bus.Krauss.gentle(), "idm": ed.bus.IDM(), "coasting": ed.bus.Coasting()}
    means = {
        name: pd.concat(evaluate_controller(controller, corridor, backend) for corridor in corridors)[
            [*COMFORT_COLUMNS, "peak_acceleration_mps2", "peak_braking_mps2"]
        ].mean()
        for name, controller in controllers.items()
    }
    print_table(f"Means per trip, {backend}", pd.DataFrame(means).T)


def compare_with_dp(policies, corridors):
    rows = {}
    for corridor in (replace(corridor, traffic_per_h=0) for corridor in corridors):
        hull = find_lower_hull([ed.bus.DP(time_kw) for time_kw in DP_TIME_WEIGHTS_KW], corridor)
        print_table(f"DP on {corridor.name}", hull)
        for name, policy in policies.items():
            time_s, energy_kwh = get_means(policy, corridor)
            optimal_kwh = np.interp(time_s, hull.time_s, hull.energy_kwh, left=np.nan, right=np.nan)
            rows[corridor.name, name] = {"time_s": time_s, "gap_pct": 100 * (energy_kwh / optimal_kwh - 1)}
    print_table("Energy above DP at equal time", pd.DataFrame(rows).T, digits=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", choices=STAGES, help="default: all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--policies", nargs="*", choices=POLICY_KINDS, default=POLICY_KINDS)
    arguments = parser.parse_args()
    stages = arguments.stages or STAGES
    layouts = [ed.bus.corridor(layout) for layout in LAYOUTS]

    if "tune" in stages:
        for seed in arguments.seeds:
            fine_tune_policy(seed, layouts)
    policies = load_policies(arguments.policies, arguments.seeds)
    if "native" in stages:
        compare_with_drivers(policies, layouts, effort=LAYOUT_EFFORT)
        compare_with_default_krauss(policies, layouts)
        compare_comfort(policies, layouts, "native")
    if "sumo" in stages:
        compare_with_drivers(policies, layouts, "sumo", groups=("classical", "all"), effort=LAYOUT_EFFORT)
        compare_comfort(policies, layouts, "sumo")
    if "dp" in stages:
        compare_with_dp(policies, layouts)
    if "unseen" in stages:
        corridors = [ed.bus.random_corridor(seed) for seed in UNSEEN_CORRIDOR_SEEDS]
        compare_with_drivers(policies, corridors)
        compare_comfort(policies, corridors, "native")


if __name__ == "__main__":
    main()
