"""Measure the truck's policies and baselines against dynamic programming (DP), on trips outside the training set.

  gaps        the gap to DP on the test cycles and routes, with each preview
  events      a 20 km climb, and routes with an engine-off zone and a charger
  returns     the default return of each controller, relative to DP's
  robustness  errors in mass and trip length, and in the forward simulator
  timing      the CPU time of one decision

``--controllers`` takes baselines, pretrained policies, and directories that ``examples/train_shipped.py`` has written.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from common import get_test_cycles, get_test_routes, needs_preview, print_table

import ecodrive as ed

BASELINES = {
    "ecms": ed.truck.ECMS(),
    # The best point of truck_tune.py's grid.
    "ecms-retuned": ed.truck.ECMS(0.25, 0.8, 0.012),
    "thermostat": ed.truck.Thermostat(),
    "mpc": ed.truck.MPC(),
}
PRETRAINED_NAMES = ("truck", "truck-preview")


class EngineOff:
    """A controller without computation, whose time is subtracted from that of the others."""

    reads_observations = False

    def start(self, envs):
        actions = np.full((envs.num_envs, 2), -1.0)
        return lambda observations, rewards, first: actions


def load_controller(name):
    if name in BASELINES:
        return BASELINES[name]
    return ed.pretrained(name) if name in PRETRAINED_NAMES else ed.Policy.load(name)


def group_by_preview(controllers):
    """Return the controllers that are run with each kind of preview. Those that need one get both kinds."""
    previewing = {name: controller for name, controller in controllers.items() if needs_preview(controller)}
    causal = {name: controller for name, controller in controllers.items() if name not in previewing}
    groups = {None: causal, "map": previewing, "exact": previewing}
    return {preview: group for preview, group in groups.items() if group}


def benchmark_gaps(controllers):
    cycles = get_test_cycles()
    trips = cycles + get_test_routes()
    for preview, group in group_by_preview(controllers).items():
        results = ed.truck.evaluate(group, trips, preview=preview)
        gaps = results.pivot(index="controller", columns="cycle", values="gap_to_dp_pct")[[trip.name for trip in trips]]
        gaps = gaps.assign(
            cycles=gaps.iloc[:, : len(cycles)].mean(axis=1, skipna=False),
            routes=gaps.iloc[:, len(cycles) :].mean(axis=1, skipna=False),
            all=gaps.mean(axis=1, skipna=False),
        )
        print_table(f"Gap to DP (%), preview={preview}", gaps)
        summary = results.groupby("controller").agg(
            {"final_soc": ["min", "max"], "starts": "mean", "interventions": "sum", "status": "unique"}
        )
        print_table("Over all trips", summary)


def get_event_routes():
    """Return test routes with a zone and a charger, in three arrangements."""
    gem_55, _, long_haul, interurban = get_test_routes()
    return [
        gem_55.with_engine_off_zone(60e3, 80e3).with_charging_stop(130e3, 900, 150),
        long_haul.with_engine_off_zone(130e3, 150e3).with_charging_stop(150e3, 1_200, 150),
        interurban.with_charging_stop(80e3, 1_800, 150).with_engine_off_zone(interurban.distance_m - 25e3),
    ]


def benchmark_events(controllers):
    climb = ed.truck.Cycle(np.full(901, 80 / 3.6), 0.06, "20 km at 6%")
    columns = ["controller", "cycle", "status", "gap_to_dp_pct", "final_soc", "min_soc", "distance_km", "time_lost_s"]
    print_table("Climb", ed.truck.evaluate(controllers, [climb], initial_soc=0.35, preview="map")[columns])

    routes = get_event_routes()
    results = ed.truck.evaluate(controllers, routes, preview="map")
    traces = [
        ed.truck.trace(controller, route, preview="map") for controller in controllers.values() for route in routes
    ]
    # A row holds the next second's zone flag and the previous second's fuel.
    zone_fuels_g = [trace.fuel_g[trace.engine_allowed.shift() == 0].sum() for trace in traces]
    print_table("Zone and charger", results[columns].assign(zone_fuel_g=zone_fuels_g))


def compute_returns_g(controller, trips, preview):
    """Return each trip's undiscounted default return, in grams of fuel."""
    envs = ed.truck.TruckVectorEnv(
        len(trips), cycles=trips, in_order=True, slice_s=None, demand_scale=(1, 1), preview=preview
    )
    observations, _ = envs.reset(seed=0)
    compute_actions = controller.start(envs)
    rewards = np.zeros(len(trips))
    returns = np.zeros(len(trips))
    is_first = np.ones(len(trips), bool)
    is_running = np.ones(len(trips), bool)
    while is_running.any():
        observations, rewards, terminated, _, _ = envs.step(compute_actions(observations, rewards, is_first))
        returns += is_running * rewards
        is_running &= ~terminated
        is_first[:] = False
    return returns * envs.quantities.best_fuel_g


def benchmark_returns(controllers):
    trips = get_test_cycles() + get_test_routes()
    dp_returns_g = compute_returns_g(ed.truck.DP(), trips, None)
    differences_g = {}
    for preview, group in group_by_preview(controllers).items():
        for name, controller in group.items():
            differences_g[f"{name}, {preview}"] = compute_returns_g(controller, trips, preview) - dp_returns_g
    print_table("Return less DP's (g)", pd.DataFrame(differences_g, index=[trip.name for trip in trips]), digits=1)


def benchmark_robustness(controllers):
    truck = ed.truck.Truck()
    variations = {
        f"mass x {factor}": {"truck": replace(truck, mass_kg=factor * truck.mass_kg)} for factor in (0.8, 1.2)
    }
    variations |= {f"stated length x {factor}": {"stated_length": factor} for factor in (0.9, 1.1)}
    variations["forward simulator"] = {"forward": ed.truck.Forward()}
    trips = [get_test_routes()[2]]
    results = {
        name: ed.truck.evaluate(controllers, trips, preview="map", **settings) for name, settings in variations.items()
    }
    print_table("Robustness", pd.concat(results)[["controller", "cycle", "status", "gap_to_dp_pct", "final_soc"]])


def measure_step_time_us(controller, trip, preview):
    """Return the least CPU time per simulated second of three traces."""
    times_s = []
    for _ in range(3):
        start_time_s = time.process_time()
        trace = ed.truck.trace(controller, trip, preview=preview)
        times_s.append((time.process_time() - start_time_s) / len(trace))
    return 1e6 * min(times_s)


def benchmark_timing(controllers):
    trip = get_test_routes()[2]
    simulation_time_us = measure_step_time_us(EngineOff(), trip, None)
    times_us = {}
    for name, controller in controllers.items():
        preview = "map" if needs_preview(controller) else None
        times_us[name] = measure_step_time_us(controller, trip, preview) - simulation_time_us
    title = f"CPU time per decision (us), features and forecast included; simulating takes {simulation_time_us:.0f}"
    print_table(title, pd.Series(times_us, name="us"), digits=0)


def main():
    benchmarks = {
        "gaps": benchmark_gaps,
        "events": benchmark_events,
        "returns": benchmark_returns,
        "robustness": benchmark_robustness,
        "timing": benchmark_timing,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", choices=benchmarks, help="default: all")
    parser.add_argument("--controllers", nargs="+", default=[*BASELINES, *PRETRAINED_NAMES])
    arguments = parser.parse_args()
    controllers = {name: load_controller(name) for name in arguments.controllers}
    for name in arguments.names or benchmarks:
        benchmarks[name](controllers)


if __name__ == "__main__":
    main()
