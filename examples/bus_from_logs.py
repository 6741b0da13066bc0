"""Analyze bus logs, calibrate a vehicle model, learn a policy offline, and continue online with SAC.

Usage: python examples/bus_from_logs.py [LOG FILES]. Without files, it generates synthetic logs.
"""

import sys
from pathlib import Path

import gymnasium as gym

import ecodrive as ed

OUTPUT_DIRECTORY = Path("runs/bus_from_logs")


def analyze_logs(logs, bus):
    analysis = ed.bus.analyse(logs, bus=bus)
    print(bus, analysis, analysis.costliest(5), sep="\n")
    ed.bus.plot_standing_power(analysis).savefig(OUTPUT_DIRECTORY / "standing_power.png")
    ed.bus.plot_power_distribution(analysis).savefig(OUTPUT_DIRECTORY / "power_distribution.png")
    ed.bus.plot_segment_profile(analysis).savefig(OUTPUT_DIRECTORY / "segment_profile.png")


def train_offline(logs, bus):
    episodes = ed.bus.episodes(logs, bus)
    qdt = ed.QDT(episodes.spec, seed=0)
    qdt.fit(episodes, steps=10_000)
    return qdt.policy


def train_online(offline_policy, bus):
    envs = gym.make_vec("ecodrive/Bus-v0", 64, bus=bus)
    agent = ed.SAC(envs, seed=0)
    demonstrations = ed.collect(offline_policy, envs, steps=20_000)
    ed.hand_over(agent, demonstrations)
    ed.train(agent, envs, steps=500_000)
    return agent.policy


def main():
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    log_paths = sys.argv[1:]
    logs = ed.bus.read_logs(log_paths) if log_paths else ed.bus.synthetic_logs(missions=12)
    print("Logs:", *logs.log.unique(), ed.bus.reading_report(logs), sep="\n")
    is_held_out = logs.log.isin(logs.log.unique()[::4])
    training_logs = logs[~is_held_out]
    test_logs = logs[is_held_out]

    bus = ed.bus.calibrate(training_logs)
    analyze_logs(logs, bus)

    qdt_policy = train_offline(training_logs, bus)
    offline_results = ed.bus.evaluate_on_logs({"qdt": qdt_policy}, test_logs, bus)
    print(ed.bus.summarise_on_logs(offline_results).round(2).to_string())

    sac_policy = train_online(qdt_policy, bus)
    results = ed.bus.evaluate({"sac": sac_policy, "qdt": qdt_policy, "krauss": ed.bus.Krauss()}, bus=bus)
    print(ed.bus.compare(results, baseline="krauss").round(3).to_string())


if __name__ == "__main__":
    main()
