"""Train SAC with ecodrive, Stable-Baselines3 and SBX in turn, at the same network, batch and update ratio.

Install the peer first: pip install sbx-rl.

All libraries step the same native vector env and make one update per transition, so the number of envs is also the
number of updates per call. Each setup has its own process, so that its peak memory shows. The warm-up is a first call,
which includes all compiling. The rates are those of later calls, which the setups make in alternating turns, so that
any drift in the machine's speed affects all alike.
"""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from multiprocessing import get_context
from typing import NamedTuple

import gymnasium as gym
import pandas as pd
from common import print_table, time_call

import ecodrive as ed

TURN_COUNT = 7
# Stable-Baselines3 is timed on fewer updates, since it is much slower.
SB3_UPDATE_DIVISOR = 8


class Size(NamedTuple):
    hidden: tuple[int, ...]
    batch_size: int
    updates_per_turn: int


class Setup(NamedTuple):
    library: str
    threads: int  # SBX chooses its own
    num_envs: int


SIZES = {
    "truck": Size((128, 128), 64, 1_024),
    "bus": Size((256, 256), 128, 512),
    "untuned": Size((64, 64, 64), 256, 1_024),
}
SETUPS = [
    Setup("ecodrive", 2, 32),
    Setup("ecodrive", 2, 256),
    Setup("ecodrive", 1, 256),
    Setup("sbx", 2, 32),
    Setup("sbx", 2, 256),
    Setup("sb3", 1, 64),
    Setup("sb3", 2, 64),
]


@cache
def make_training_function(setup, size):
    """Return a function that trains for a given number of further steps."""
    envs = gym.make_vec("ecodrive/Truck-v0", setup.num_envs)
    if setup.library == "ecodrive":
        encoder = ed.FFN(hidden=size.hidden)
        agent = ed.SAC(envs, encoder, encoder, batch_size=size.batch_size, leap=0, compile=True)
        options = {"updates_per_step": 1, "warmup_steps": 1, "threads": setup.threads, "progress": False}
        return lambda steps: ed.train(agent, envs, steps, **options)

    import torch

    torch.set_num_threads(setup.threads)
    if setup.library == "sbx":
        from sbx import SAC
    else:
        from stable_baselines3 import SAC
    model = SAC(
        "MlpPolicy",
        ed.sb3.make_vec_env(envs),
        policy_kwargs={"net_arch": list(size.hidden)},
        batch_size=size.batch_size,
        gradient_steps=setup.num_envs,
        learning_starts=0,
        seed=0,
        device="cpu",
    )
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def time_training(setup, size, steps):
    """Return the seconds for `steps` transitions, and the process's peak memory in MB."""
    _, seconds = time_call(make_training_function(setup, size), steps)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_rates(size):
    """Return the median, minimum and maximum updates per second of each setup."""
    with ExitStack() as stack:
        pools = {setup: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for setup in SETUPS}

        def submit(setup, steps):
            return pools[setup].submit(time_training, setup, size, steps)

        rows = {setup: {"warm_up_s": submit(setup, 2 * setup.num_envs).result()[0]} for setup in SETUPS}
        rates = {setup: [] for setup in SETUPS}
        for _ in range(TURN_COUNT):
            for setup in SETUPS:
                steps = size.updates_per_turn // (SB3_UPDATE_DIVISOR if setup.library == "sb3" else 1)
                seconds, rows[setup]["peak_mb"] = submit(setup, steps).result()
                rates[setup].append(steps / seconds)
    return pd.concat([pd.DataFrame(rates).agg(["median", "min", "max"]), pd.DataFrame(rows)]).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", choices=SIZES)
    arguments = parser.parse_args()
    for name in arguments.sizes or SIZES:
        table = measure_rates(SIZES[name])
        print_table(f"{name}: {SIZES[name][:2]}; updates per second, by library, threads and envs", table, 1)
        best = table["median"].groupby(level=0).max()
        print(f"Best against best: {best.ecodrive / best.sbx:.2f} times SBX, {best.ecodrive / best.sb3:.2f} times SB3")


if __name__ == "__main__":
    main()
