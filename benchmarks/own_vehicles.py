"""Measure default settings on a user-defined truck and bus.

Cases:
  truck  a charge-sustaining 12 t truck with a VECTO engine map; prints the gaps of SAC and ECMS to dynamic programming
  route  a bus and corridor fitted to the ZTBus logs of route 83; writes the shipped policy's route report,
         and prints its savings against the fitted and the tuned driver
"""

import argparse
from pathlib import Path

import gymnasium as gym
from common import get_data_path, get_test_cycles, print_table, read_public_cycle, time_call

import ecodrive as ed

REPORT_PATH = Path("runs/route83.html")


def build_truck():
    fuel_map_path = get_data_path("as-published", "vecto_12t.vmap")
    full_load_path = get_data_path("as-published", "vecto_12t.vfld")
    return ed.truck.Truck(
        mass_kg=12_000,
        frontal_area_m2=7.5,
        engine=ed.truck.Engine.read(fuel_map_path, full_load_path),
        generator=ed.truck.ElectricMachine.rated(180, 900, 2_700),
        motor=ed.truck.ElectricMachine.rated(220, 1_800, 3_900),
        battery=ed.truck.Battery().scaled(60),
    )


def benchmark_truck():
    env_settings = {"truck": build_truck(), "initial_soc": 0.55, "target_soc": 0.55}
    envs = gym.make_vec("ecodrive/Truck-v0", 64, **env_settings)
    agent = ed.SAC(envs, seed=0)
    _, training_time_s = time_call(ed.train, agent, envs, steps=2_000_000, progress=False)

    cycles = [
        *get_test_cycles(),
        ed.truck.Cycle.read(get_data_path("as-published", "Long_Haul.vdri")),
        read_public_cycle("udds").repeat(4),
    ]
    results = ed.truck.evaluate({"sac": agent.policy, "ecms": ed.truck.ECMS()}, cycles, **env_settings)
    columns = ["controller", "cycle", "status", "gap_to_dp_pct", "final_soc", "starts", "interventions"]
    print_table(f"12 t, charge-sustaining; trained in {training_time_s:.0f} s", results[columns])


def benchmark_route():
    logs = ed.bus.read_logs(get_data_path("ztbus"))
    bus = ed.bus.calibrate(logs)
    corridor = ed.bus.corridor_from_logs(logs, route="83")
    settings = {"bus": bus, "logs": logs, "trips_per_year": 20_000, "price_per_kwh": 0.2, "currency": "CHF"}
    savings = ed.bus.report(REPORT_PATH, ed.pretrained("bus"), corridor, runs=100, seed=0, **settings)
    print_table(f"{corridor}: the shipped policy on 100 runs of seed 0; see {REPORT_PATH}", savings)


def main():
    benchmarks = {"truck": benchmark_truck, "route": benchmark_route}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=benchmarks, help="default: all")
    for case in parser.parse_args().cases or benchmarks:
        benchmarks[case]()


if __name__ == "__main__":
    main()
