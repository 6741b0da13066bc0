"""Tune the rule-based bus drivers on the bus paper's three layouts, on runs that no evaluation uses.

Stages:
  frontiers  prints the time-energy frontier of each group of driver families, as 100 evaluation runs measure it
  defaults   prints the best Krauss and advisory drivers that are at most 2% slower than ``Krauss()``, from which
             `Krauss.gentle` and `Advisory` take their attributes

Other benchmarks import `get_frontier_drivers`. Frontiers are cached in runs/bus_tune; delete it after changing the
simulator or a driver.
"""

import argparse
import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from common import LAYOUTS, print_table

import ecodrive as ed
from ecodrive.bus.baselines.episodes import DriverSimulator
from ecodrive.bus.baselines.families import FAMILIES
from ecodrive.bus.baselines.frontier import TunedDriver, get_frontier_search, select_efficient_drivers
from ecodrive.bus.scenario import draw_evaluation_scenario

CACHE_DIRECTORY = Path("runs/bus_tune")
GROUPS = {"krauss": ("krauss",), "classical": ("krauss", "idm", "advisory"), "all": tuple(FAMILIES)}
STAGES = ("frontiers", "defaults")
LAYOUT_EFFORT = 2
VALIDATION_SEED = 1_000
MAX_SLOWDOWN = 1.02


def load_family_frontier(corridor, bus, family_name, effort):
    """Return the `TunedDriver` tuples of one family, without coordinates. They are tuned unless they are cached."""
    key = json.dumps([asdict(corridor), asdict(bus), family_name, effort], default=float)
    path = CACHE_DIRECTORY / f"{family_name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        frontier = get_frontier_search(corridor, bus, effort).get_frontier(family_name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([[asdict(tuned.driver), tuned.time_s, tuned.energy_kwh] for tuned in frontier]))
    driver_type = type(FAMILIES[family_name].default)
    return [
        TunedDriver(driver_type(**attributes), None, time_s, energy_kwh)
        for attributes, time_s, energy_kwh in json.loads(path.read_text())
    ]


def get_frontier_drivers(corridor, group, bus=None, effort=1):
    """Return the drivers on the time-energy frontier of ``GROUPS[group]`` by name, the fastest first."""
    bus = bus or ed.bus.Bus()
    candidates = [tuned for name in GROUPS[group] for tuned in load_family_frontier(corridor, bus, name, effort)]
    frontier = select_efficient_drivers(candidates)
    return {f"{type(tuned.driver).__name__} {index}": tuned.driver for index, tuned in enumerate(frontier)}


def compute_means(drivers, corridor, runs, seed, bus=None):
    """Return the means that `evaluate` gives, from the faster compiled episodes."""
    bus = bus or ed.bus.Bus()
    scenarios = [draw_evaluation_scenario(corridor, bus, run_index, seed) for run_index in range(runs)]
    return DriverSimulator(scenarios, bus).compute_means(drivers)


def print_frontiers(layout):
    corridor = ed.bus.corridor(layout)
    for group in GROUPS:
        drivers = get_frontier_drivers(corridor, group, effort=LAYOUT_EFFORT)
        means = compute_means(list(drivers.values()), corridor, runs=100, seed=0)
        table = pd.DataFrame({"time_s": means.time_s, "energy_kwh": means.energy_kwh}, index=list(drivers))
        print_table(f"{layout}, {group}", table)


def print_defaults(layout):
    corridor = ed.bus.corridor(layout)
    (krauss_time_s,) = compute_means([ed.bus.Krauss()], corridor, runs=1_000, seed=VALIDATION_SEED).time_s
    for family_name in ("krauss", "advisory"):
        driver = ed.bus.tune_baseline(
            MAX_SLOWDOWN * krauss_time_s, corridor, families=[family_name], effort=LAYOUT_EFFORT
        )
        print(f"{layout}: {driver}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", choices=STAGES, help="default: all")
    stages = parser.parse_args().stages or STAGES
    for layout in LAYOUTS:
        if "frontiers" in stages:
            print_frontiers(layout)
        if "defaults" in stages:
            print_defaults(layout)


if __name__ == "__main__":
    main()
