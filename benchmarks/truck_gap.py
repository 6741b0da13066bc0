"""Train SAC on the truck with default settings, and measure its fuel gap to dynamic programming on the test cycles."""

import argparse

import gymnasium as gym
from common import get_test_cycles, print_table, time_call

import ecodrive as ed

ENCODERS = {"ffn": ed.FFN(), "gru": ed.GRU(context=10), "dt": ed.DT(context=100)}
FEATURE_SETS = {"default": ed.truck.DEFAULT_FEATURES, "paper": ed.truck.PAPER_FEATURES}
COLUMNS = ["cycle", "status", "gap_to_dp_pct", "final_soc", "starts", "interventions"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--actor", choices=ENCODERS, default="ffn")
    parser.add_argument("--critic", choices=ENCODERS, default="ffn")
    parser.add_argument("--features", choices=FEATURE_SETS, default="default")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    for seed in arguments.seeds:
        envs = gym.make_vec("ecodrive/Truck-v0", 64, features=FEATURE_SETS[arguments.features])
        agent = ed.SAC(envs, actor=ENCODERS[arguments.actor], critic=ENCODERS[arguments.critic], seed=seed)
        _, training_time_s = time_call(ed.train, agent, envs, arguments.steps, progress=False)
        results = ed.truck.evaluate({"sac": agent.policy}, get_test_cycles())
        mean_gap_pct = results.gap_to_dp_pct.mean()
        title = f"{vars(arguments)}, seed {seed}: {training_time_s:.0f} s, mean gap {mean_gap_pct:.2f}%"
        print_table(title, results[COLUMNS])


if __name__ == "__main__":
    main()
