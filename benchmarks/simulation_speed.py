"""Measure the throughput of the envs, and the time and peak memory of dynamic programming (DP) and log analysis.

Env steps and DP are timed as the best of three repeats. Peak memory is that of a new process, and needs Linux.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import libsumo
import numpy as np
import pandas as pd
from common import get_data_path, measure_best_time, print_table, time_call

import ecodrive as ed

VECTOR_ENV_COUNT = 1_024
SUMO_EPISODE_COUNT = 5
SUMO_STEPS_PER_EPISODE = 2_000
SUMO_STEP_S = 0.1
# This many ZTBus missions have 2.6 million rows.
MISSIONS_PER_MONTH = 188
# VmHWM is the peak resident set size in kB.
PRINT_PEAK_MEMORY = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def measure_steps_per_s(env, call_count):
    """Return the transitions per second of an env or vector env under random actions."""
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(50)]
    is_vector_env = isinstance(env, gym.vector.VectorEnv)

    def run_steps():
        for call_index in range(call_count):
            _, _, terminated, truncated, _ = env.step(actions[call_index % len(actions)])
            if not is_vector_env and (terminated or truncated):
                env.reset()

    env_count = env.num_envs if is_vector_env else 1
    return call_count * env_count / measure_best_time(run_steps)


def measure_native_real_time_factor(corridor):
    """Return the simulated seconds per second of the native back end, summed over a vector env."""
    envs = gym.make_vec("ecodrive/Bus-v0", VECTOR_ENV_COUNT, corridor=corridor)
    actions = np.ones((VECTOR_ENV_COUNT, 1))
    envs.reset(seed=0)

    def run_steps():
        simulated_s = 0
        for _ in range(400):
            previous_times_s = envs.quantities.time_s.copy()
            envs.step(actions)
            # An autoreset sets the time back, which counts as zero.
            simulated_s += (envs.quantities.time_s - previous_times_s).clip(min=0).sum()
        return simulated_s

    simulated_s, elapsed_s = time_call(run_steps)
    return simulated_s / elapsed_s


def measure_libsumo_real_time_factor(corridor):
    """Return the simulated seconds per second of libsumo alone, with SUMO's own driver and no state queries."""

    def run_steps():
        for _ in range(SUMO_STEPS_PER_EPISODE):
            libsumo.simulationStep()

    elapsed_s = 0
    with closing(gym.make_vec("ecodrive/Bus-v0", 1, corridor=corridor, backend="sumo")) as envs:
        for seed in range(SUMO_EPISODE_COUNT):
            envs.reset(seed=seed)
            ed.bus.Krauss().start(envs)  # gives control of the bus to SUMO
            elapsed_s += time_call(run_steps)[1]
    return SUMO_EPISODE_COUNT * SUMO_STEPS_PER_EPISODE * SUMO_STEP_S / elapsed_s


def measure_process(statement):
    """Return the wall time in seconds and the peak memory in MB of a new process that executes ``statement``."""
    script = f"import ecodrive as ed; {statement}; {PRINT_PEAK_MEMORY}"
    output, elapsed_s = time_call(subprocess.check_output, [sys.executable, "-c", script])
    return elapsed_s, int(output) / 1024


def benchmark_envs():
    truck_envs = gym.make_vec("ecodrive/Truck-v0", VECTOR_ENV_COUNT)
    results = {
        f"truck steps/s, {VECTOR_ENV_COUNT:,} envs": measure_steps_per_s(truck_envs, call_count=1_500),
        "truck steps/s, one env": measure_steps_per_s(gym.make("ecodrive/Truck-v0"), call_count=15_000),
        "bus steps/s, one env": measure_steps_per_s(gym.make("ecodrive/Bus-v0"), call_count=4_000),
    }
    for traffic_per_h in (120, 0):
        corridor = replace(ed.bus.corridor(), traffic_per_h=traffic_per_h)
        label = f"bus simulated s/s, {traffic_per_h} cars/h"
        results[f"{label}, native"] = measure_native_real_time_factor(corridor)
        results[f"{label}, libsumo"] = measure_libsumo_real_time_factor(corridor)
    return results


def benchmark_dp():
    cycle = ed.truck.cycle("hwfet").repeat(10)
    elapsed_s = measure_best_time(lambda: ed.truck.trace(ed.truck.DP(), cycle))
    _, peak_memory_mb = measure_process("ed.truck.trace(ed.truck.DP(), ed.truck.cycle('hwfet').repeat(10))")
    return {"DP on 10 x HWFET, s": elapsed_s, "DP on 10 x HWFET, peak MB": peak_memory_mb}


def benchmark_log_analysis():
    mission_paths = sorted(get_data_path("ztbus").glob("*.gz"))
    with tempfile.TemporaryDirectory() as directory:
        for index in range(MISSIONS_PER_MONTH):
            shutil.copyfile(mission_paths[index % len(mission_paths)], Path(directory, f"{index}.csv.gz"))
        elapsed_s, peak_memory_mb = measure_process(f"ed.bus.analyse(ed.bus.read_logs({directory!r}))")
    return {"a month of logs, s": elapsed_s, "a month of logs, peak MB": peak_memory_mb}


def main():
    results = benchmark_envs() | benchmark_dp() | benchmark_log_analysis()
    print_table("Speed", pd.Series(results), digits=2)


if __name__ == "__main__":
    main()
