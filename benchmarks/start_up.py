"""Measure start-up time from a read-only installation, and the speedup of `study` with two worker processes.

Start-up time is the wall time of a new process that imports ecodrive and makes one env step, first with an empty Numba
cache and then three times with a filled one.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import pandas as pd
from common import print_table, time_call

import ecodrive as ed

FIRST_STEP_SCRIPT = """
import gymnasium as gym, ecodrive
env = gym.make("ecodrive/{vehicle}-v0")
env.reset()
env.step(env.action_space.sample())
"""


def install_read_only_copy(site_directory):
    """Copy the package so that neither Numba nor Python can write a cache inside it."""
    package_directory = site_directory / "ecodrive"
    shutil.copytree(Path(ed.__file__).parent, package_directory, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not restrict root, but a regular file with this name does.
    for init_path in package_directory.rglob("__init__.py"):
        init_path.with_name("__pycache__").touch()


def measure_start_up_times_s(vehicle, environment):
    command = [sys.executable, "-c", FIRST_STEP_SCRIPT.format(vehicle=vehicle)]
    _, cold_time_s = time_call(subprocess.check_call, command, env=environment)
    warm_times_s = [time_call(subprocess.check_call, command, env=environment)[1] for _ in range(3)]
    return {"cold cache": cold_time_s, "warm cache, min": min(warm_times_s), "warm cache, max": max(warm_times_s)}


def benchmark_start_up():
    with tempfile.TemporaryDirectory() as directory:
        site_directory = Path(directory, "site")
        install_read_only_copy(site_directory)
        environment = os.environ | {"PYTHONPATH": str(site_directory), "XDG_CACHE_HOME": str(Path(directory, "cache"))}
        times_s = {vehicle: measure_start_up_times_s(vehicle, environment) for vehicle in ("Truck", "Bus")}
    print_table("Seconds to import and step, from a read-only installation", times_s, digits=2)


def train_on_pendulum(seed):
    env = gym.make("Pendulum-v1")
    agent = ed.SAC(env, seed=seed, compile=False)
    history = ed.train(agent, env, steps=3_000, progress=False)
    return history.episode_return.iloc[-1]


def measure_study_time_s(worker_count):
    with ed.LocalProcesses(worker_count) as executor:
        _, elapsed_s = time_call(ed.study, train_on_pendulum, seeds=range(4), executor=executor, progress=False)
    return elapsed_s


def benchmark_study():
    times_s = {worker_count: measure_study_time_s(worker_count) for worker_count in (1, 2)}
    speedup = times_s[1] / times_s[2]
    print_table(f"Seconds for four runs, by worker count; speedup {speedup:.2f}", pd.Series(times_s), digits=1)


def main():
    benchmark_start_up()
    benchmark_study()


if __name__ == "__main__":
    main()
