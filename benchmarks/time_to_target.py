"""Measure the wall time that SAC needs to reach a target, in ecodrive and in SBX (pip install sbx-rl).

The truck's target is a gap to dynamic programming of at most 3%, with a final SOC of 15-20%. The bus's is a saving of
15% against the Krauss driver, with trips at most 5% longer. Both are evaluated on the tuning cases.

SBX gets ecodrive's network, batch size, update-to-data ratio and main hyperparameters, and steps the same native vector
env. Each run has its own process. The time includes warm-up and compilation, and excludes evaluation.
"""

import argparse
import time
from itertools import product

import gymnasium as gym
import pandas as pd
from common import get_tuning_cycles, print_table, run_in_subprocess

import ecodrive as ed

EVALUATION_INTERVAL_STEPS = 25_600
MAX_STEPS = 512_000


def meets_truck_target(controller):
    results = ed.truck.evaluate({"sac": controller}, get_tuning_cycles()[:4]).query("status != 'battery alone'")
    return results.gap_to_dp_pct.mean(skipna=False) <= 3 and results.final_soc.between(0.15, 0.2).all()


def meets_bus_target(controller):
    results = ed.bus.evaluate({"sac": controller, "krauss": ed.bus.Krauss()}, runs=50, seed=1_000)
    changes_pct = ed.bus.compare(results, "krauss").set_index(["controller", "metric"]).change_pct
    return changes_pct["sac", "energy_kwh"] <= -15 and changes_pct["sac", "time_s"] <= 5


class TrainingTimer:
    """Accumulates training time and env steps from its creation on, and pauses during evaluations."""

    def __init__(self, meets_target):
        self.meets_target = meets_target
        self.training_time_s = 0.0
        self.step_count = 0
        self.has_reached_target = False
        self._resume_time = time.perf_counter()

    def check_target(self, controller):
        """Record one interval of training, and return whether ``controller`` meets the target."""
        self.training_time_s += time.perf_counter() - self._resume_time
        self.step_count += EVALUATION_INTERVAL_STEPS
        self.has_reached_target = bool(self.meets_target(controller))
        self._resume_time = time.perf_counter()
        return self.has_reached_target


def train_with_ecodrive(envs, seed, meets_target):
    agent = ed.SAC(envs, seed=seed)
    timer = TrainingTimer(meets_target)

    def should_stop(agent, row):
        return timer.check_target(agent.policy)

    ed.train(agent, envs, MAX_STEPS, log_every=EVALUATION_INTERVAL_STEPS, callbacks=[should_stop], progress=False)
    return timer


def train_with_sbx(envs, seed, meets_target):
    import sbx  # imported here, so that ecodrive's processes do not load JAX

    defaults = ed.SACSettings()
    model = sbx.SAC(
        "MlpPolicy",
        ed.sb3.make_vec_env(envs),
        seed=seed,
        batch_size=defaults.batch_size,
        gamma=defaults.gamma,
        learning_rate=defaults.learning_rate / 2,  # constant, whereas ecodrive's decays from the full value
        tau=defaults.tau,
        ent_coef=f"auto_{defaults.initial_temperature}",
        learning_starts=6_400,
        train_freq=8,
        gradient_steps=32,
        policy_kwargs={"net_arch": [128, 128]},
    )
    controller = ed.sb3.make_controller(model, envs)
    timer = TrainingTimer(meets_target)
    while not timer.has_reached_target and timer.step_count < MAX_STEPS:
        model.learn(EVALUATION_INTERVAL_STEPS, reset_num_timesteps=False)
        timer.check_target(controller)
    return timer


TARGET_PREDICATES = {"Truck": meets_truck_target, "Bus": meets_bus_target}
TRAINING_FUNCTIONS = {"ecodrive": train_with_ecodrive, "sbx": train_with_sbx}


def measure_time_to_target(vehicle, library, seed):
    envs = gym.make_vec(f"ecodrive/{vehicle}-v0", 64)
    timer = TRAINING_FUNCTIONS[library](envs, seed, TARGET_PREDICATES[vehicle])
    return {"seconds": timer.training_time_s, "steps": timer.step_count, "reached": timer.has_reached_target}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[0, 1, 2])
    cases = list(product(TARGET_PREDICATES, TRAINING_FUNCTIONS, parser.parse_args().seeds))
    rows = [run_in_subprocess(measure_time_to_target, *case) for case in cases]
    print_table("Time to the target, by seed", pd.DataFrame(rows, index=pd.MultiIndex.from_tuples(cases)), digits=1)


if __name__ == "__main__":
    main()
