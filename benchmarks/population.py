"""Train 8 seeds as a population, beside one agent alone, and compare their updates per second.

Both use the truck paper's size and one update per transition. The first period, which includes compiling, is not timed.
"""

import gymnasium as gym
import pandas as pd
from common import print_table

import ecodrive as ed

MEMBER_COUNT = 8
NUM_ENVS = 256
OPTIONS = {"updates_per_step": 1, "warmup_steps": 1, "log_every": 2 * NUM_ENVS, "progress": False}
STEPS = 16 * NUM_ENVS


def make_member(seed):
    envs = gym.make_vec("ecodrive/Truck-v0", NUM_ENVS)
    return ed.SAC(envs, seed=seed, batch_size=64, leap=0, compile=True), envs


def compute_update_rates(history):
    return (history.updates.diff() / history.seconds.diff()).dropna()


def main():
    single_history = ed.train(*make_member(0), STEPS, **OPTIONS)
    agents, env_list = zip(*map(make_member, range(MEMBER_COUNT)), strict=True)
    population_history = ed.train_population(agents, env_list, STEPS, **OPTIONS)[0]
    rates = {
        "one agent": compute_update_rates(single_history),
        f"{MEMBER_COUNT} agents, in total": MEMBER_COUNT * compute_update_rates(population_history),
    }
    print_table("Updates per second", pd.DataFrame(rates).agg(["median", "min", "max"]).T, 0)


if __name__ == "__main__":
    main()
