"""Train TD3 on the truck with default settings, and measure its gap to DP on the tuning or the test cycles."""

import argparse

import gymnasium as gym
from common import get_test_cycles, get_tuning_cycles, print_table, time_call

import ecodrive as ed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=600_000)
    parser.add_argument("--cycles", choices=["test", "tuning"], default="test")
    arguments = parser.parse_args()
    cycles = get_test_cycles() if arguments.cycles == "test" else get_tuning_cycles()[:6]
    for seed in arguments.seeds:
        envs = gym.make_vec("ecodrive/Truck-v0", 64)
        agent = ed.TD3(envs, seed=seed)
        _, seconds = time_call(ed.train, agent, envs, arguments.steps, progress=False)
        results = ed.truck.evaluate({"td3": agent.policy}, cycles)
        title = f"Seed {seed}: {seconds:.0f} s, mean gap {results.gap_to_dp_pct.mean():.2f}%"
        print_table(title, results[["cycle", "status", "gap_to_dp_pct", "final_soc", "starts"]])


if __name__ == "__main__":
    main()
