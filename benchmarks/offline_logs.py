"""Measure offline learning from ZTBus logs, with 15 missions for calibration and training and 5 held out.

Stages:
  qdt       trains QDT, DT, behavior cloning and CQL, evaluates them on the held-out micro-trips, and saves QDT
  ceiling   bounds the possible saving by dynamic programming (DP) on 60 of those micro-trips
  handover  counts the env steps that SAC needs for a 15% saving, with and without a warm start from QDT
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from common import get_data_path, print_table, time_call

import ecodrive as ed
from ecodrive.bus.logs.closed_loop_evaluation import MIN_TRIP_LENGTH_M
from ecodrive.bus.logs.micro_trips import split_micro_trips

POLICY_DIRECTORY = Path("runs/offline_logs")
STAGES = ("qdt", "ceiling", "handover")
OFFLINE_UPDATES = 10_000

DP_SAMPLE_SIZE = 60
DP_TIME_PRICES_KW = (300, 80, 30, 10, 0)
GRADE_SPACING_M = 10

INITIALIZATIONS = ("scratch", "seeded replay", "hand_over")
DEMONSTRATION_STEPS = 4_000
MAX_ONLINE_STEPS = 400_000
TARGET_SAVING_PCT = 15
MAX_TIME_INCREASE_PCT = 5


def print_calibration_errors(bus, test_logs):
    predicted_energy = bus.power_kw(test_logs).groupby(test_logs.log).sum()
    measured_energy = test_logs.power_kw.groupby(test_logs.log).sum()
    errors_pct = 100 * (predicted_energy / measured_energy - 1)
    print_table(f"{bus}\nEnergy error on the test missions, mean {errors_pct.abs().mean():.2f}%", errors_pct)


def compare_offline_agents(episodes, test_logs, bus, seed):
    agents = {
        "qdt": ed.QDT(episodes.spec, seed=seed),
        "dt": ed.QDT(episodes.spec, relabel=False, seed=seed),
        "cloning": ed.QDT(episodes.spec, ed.FFN(), relabel=False, seed=seed),
    }
    training_times_s = {}
    for name, agent in agents.items():
        _, training_time_s = time_call(agent.fit, episodes, OFFLINE_UPDATES, progress=False)
        training_times_s[name] = round(training_time_s)

    policies = {name: agent.policy for name, agent in agents.items()}
    policies["cql"] = agents["qdt"].cql.policy
    policies["qdt"].save(POLICY_DIRECTORY / str(seed))
    results = ed.bus.evaluate_on_logs(policies, test_logs, bus)
    title = f"Seed {seed}, {results.run.nunique()} micro-trips; training time in s: {training_times_s}"
    print_table(title, ed.bus.summarise_on_logs(results), digits=2)


def build_trip_corridor(trip):
    """Return a corridor with the length, grades and passengers of a micro-trip, and no traffic or signals."""
    segment_starts_m = np.arange(0, trip.length_m - 1, GRADE_SPACING_M)
    grades = np.interp(segment_starts_m + GRADE_SPACING_M / 2, trip.position_m, trip.grade)
    passenger_count = int(trip.passengers)
    return ed.bus.Corridor(
        length_m=trip.length_m + 0.05,
        stops_m=[trip.length_m],
        grades=list(zip(segment_starts_m, grades, strict=True)),
        traffic_per_h=0,
        dwell_s=0.1,
        dwell_spread=0,
        passengers=(passenger_count, passenger_count),
    )


def compute_optimal_energies_kwh(trip, bus):
    """Return DP's energy for a micro-trip at up to 14 m/s, in the logged duration and in any duration."""
    planners = {time_kw: ed.bus.DP(time_kw, bin_s=2) for time_kw in DP_TIME_PRICES_KW}
    plans = ed.bus.evaluate(planners, runs=1, corridor=build_trip_corridor(trip), bus=bus)
    plans = plans.dropna().sort_values("time_s")
    drive_kwh = plans.traction_kwh - plans.regeneration_kwh
    equal_time_drive_kwh = np.interp(trip.duration_s, plans.time_s, drive_kwh)
    return {
        "DP at the driver's time": equal_time_drive_kwh + trip.auxiliary_kw * trip.duration_s / 3600,
        "DP at any time": (drive_kwh + trip.auxiliary_kw * plans.time_s / 3600).min(),
    }


def compare_with_dp(test_logs, bus):
    # These are the trips that `evaluate_on_logs` numbers in its column ``run``.
    trips = [trip for trip in split_micro_trips(test_logs, bus) if trip.length_m >= MIN_TRIP_LENGTH_M]
    trip_indices = np.random.default_rng(0).choice(len(trips), DP_SAMPLE_SIZE, replace=False)
    optimal_kwh = pd.DataFrame([compute_optimal_energies_kwh(trips[index], bus) for index in trip_indices])

    results = ed.bus.evaluate_on_logs({"qdt": ed.Policy.load(POLICY_DIRECTORY / "0")}, test_logs, bus)
    sampled_results = results[results.run.isin(trip_indices)]
    totals_kwh = pd.concat([sampled_results.groupby("controller").energy_kwh.sum(), optimal_kwh.sum()])
    changes_pct = 100 * (totals_kwh / totals_kwh["driver"] - 1)
    print_table(f"Energy relative to the drivers on {DP_SAMPLE_SIZE} micro-trips, in percent", changes_pct, digits=1)


def evaluate_means(controller):
    """Return the mean energy and trip time on the validation runs. An unfinished run makes them NaN."""
    results = ed.bus.evaluate({"controller": controller}, runs=50, seed=1_000)
    return results[["energy_kwh", "time_s"]].mean(skipna=False)


def has_reached_target(agent, row):
    """Return whether a row of the training history has an evaluation that meets the target."""
    return row.get("energy_kwh", 0) <= -TARGET_SAVING_PCT and row["time_s"] <= MAX_TIME_INCREASE_PCT


def train_to_target(initialization, seed, baseline_means):
    """Return SAC's env steps to the target, including QDT's demonstrations, and its minimum mean return."""
    envs = gym.make_vec("ecodrive/Bus-v0", 16)
    agent = ed.SAC(envs, seed=seed)
    demonstration_steps = 0
    if initialization != "scratch":
        demonstration_steps = DEMONSTRATION_STEPS
        qdt_policy = ed.Policy.load(POLICY_DIRECTORY / str(seed))
        demonstrations = ed.collect(qdt_policy, envs, demonstration_steps, seed)
        if initialization == "hand_over":
            ed.hand_over(agent, demonstrations)
        else:
            agent.replay = ed.SequenceReplay(envs)
            agent.replay.extend(demonstrations)

    def evaluate_changes_pct(policy):
        return dict(100 * (evaluate_means(policy) / baseline_means - 1))

    history = ed.train(
        agent,
        envs,
        MAX_ONLINE_STEPS,
        evaluate=evaluate_changes_pct,
        evaluate_every=8_000,
        log_every=4_000,
        callbacks=[has_reached_target],
        progress=False,
    )
    total_steps = demonstration_steps + history.step.iloc[-1]
    return {
        "steps": total_steps if has_reached_target(agent, history.iloc[-1]) else np.nan,
        "worst_return": history.episode_return.min(),
    }


def compare_warm_starts(seeds):
    baseline_means = evaluate_means(ed.bus.Krauss())
    rows = [
        {"start": initialization, "seed": seed} | train_to_target(initialization, seed, baseline_means)
        for seed in seeds
        for initialization in INITIALIZATIONS
    ]
    title = f"Env steps to a {TARGET_SAVING_PCT}% saving, and the minimum mean return of any 4,000 steps"
    print_table(title, pd.DataFrame(rows).pivot(index="start", columns="seed"), digits=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stages", nargs="*", choices=STAGES, help="default: all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()

    logs = ed.bus.read_logs(get_data_path("ztbus"))
    is_held_out = logs.log.isin(logs.log.unique()[3::4])
    training_logs = logs[~is_held_out]
    test_logs = logs[is_held_out]
    bus = ed.bus.calibrate(training_logs)

    for stage in arguments.stages or STAGES:
        if stage == "qdt":
            print_calibration_errors(bus, test_logs)
            episodes = ed.bus.episodes(training_logs, bus)
            for seed in arguments.seeds:
                compare_offline_agents(episodes, test_logs, bus, seed)
        elif stage == "ceiling":
            compare_with_dp(test_logs, bus)
        else:
            compare_warm_starts(arguments.seeds)


if __name__ == "__main__":
    main()
