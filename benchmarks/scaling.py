"""Measure the wall time of the public functions at a typical input size, and at ten times that size.

A ratio far above 10 indicates superlinear cost. Each ``generate_*_cases`` function yields pairs of a label, which
states the typical size, and a call to time. Its own code is the setup, which is not timed.
"""

import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from common import print_table, time_call

import ecodrive as ed


def build_fuel_map(torque_count):
    """Return the default engine's fuel rates on a grid of 20 speeds by ``torque_count`` torques."""
    speed_grid_rpm, torque_grid_nm = np.meshgrid(np.linspace(800, 2_000, 20), np.linspace(0, 1_000, torque_count))
    speeds_rpm = speed_grid_rpm.ravel()
    torques_nm = torque_grid_nm.ravel()
    fuel_g_per_s = ed.truck.Engine.willans().at(speeds_rpm, torques_nm)
    return pd.DataFrame({"speed_rpm": speeds_rpm, "torque_nm": torques_nm, "fuel_g_per_s": fuel_g_per_s})


def generate_truck_cases(scale, directory, policy):
    cycle = ed.truck.synthetic_cycle(1, 3_600 * scale)
    cycle_path = directory / "cycle.csv"
    cycle_table = pd.DataFrame({"time_s": range(len(cycle.speed)), "speed_mps": cycle.speed})
    cycle_table.to_csv(cycle_path, sep=";", decimal=",")
    yield "Cycle.read, 1 h", partial(ed.truck.Cycle.read, cycle_path)
    yield "Engine.read, 200 points", partial(ed.truck.Engine.read, build_fuel_map(10 * scale))

    controllers = {"policy": policy, "ECMS": ed.truck.ECMS(), "DP": ed.truck.DP()}
    for name, controller in controllers.items():
        yield f"truck.evaluate, {name}, 1 h", partial(ed.truck.evaluate, {name: controller}, [cycle], initial_soc=0.3)
    yield "truck.trace, forward, 1 h", partial(ed.truck.trace, policy, cycle, forward=ed.truck.Forward())

    trace = ed.truck.trace(ed.truck.ECMS(), cycle)
    yield "truck.plot_soc, 1 h, saved", lambda: ed.truck.plot_soc(trace).savefig(directory / "soc.png")


def generate_bus_cases(scale, directory, policy):
    corridor = ed.bus.random_corridor(1, 1_500 * scale)
    empty_corridor = ed.bus.Corridor(corridor.length_m, corridor.stops_m, corridor.signals, traffic_per_h=0)
    evaluate_policy = partial(ed.bus.evaluate, {"policy": policy})
    evaluate_krauss = partial(ed.bus.evaluate, {"krauss": ed.bus.Krauss()})
    evaluate_dp = partial(ed.bus.evaluate, {"dp": ed.bus.DP()})
    yield "bus.evaluate, policy, 100 runs", partial(evaluate_policy, runs=100 * scale)
    yield "bus.evaluate, Krauss, 20 runs of 1.5 km", partial(evaluate_krauss, runs=20, corridor=corridor)
    yield "bus.evaluate, DP, 1.5 km", partial(evaluate_dp, runs=1, corridor=empty_corridor)
    yield "bus.evaluate, SUMO, 1 run", partial(evaluate_policy, runs=scale, backend="sumo")

    write_report = partial(ed.bus.report, directory / "report.html", policy, ed.bus.corridor())
    yield "bus.report, 10 runs", partial(write_report, trips_per_year=1, price_per_kwh=1, runs=10 * scale)
    yield "bus.trace, 1.5 km", partial(ed.bus.trace, policy, corridor=corridor)
    short_corridor = ed.bus.Corridor(500 * scale)
    yield "bus.record_gif, 0.5 km", partial(ed.bus.record_gif, policy, directory / "bus.gif", corridor=short_corridor)
    yield "make_vec, 640 buses, reset", lambda: gym.make_vec("ecodrive/Bus-v0", 640 * scale).reset(seed=0)


def generate_log_cases(scale, directory):
    bus = ed.bus.Bus()
    logs = ed.bus.synthetic_logs(3 * scale)
    log_path = directory / "logs.csv"
    logs.to_csv(log_path, index=False)
    yield "read_logs, 3 trips of 15 km", partial(ed.bus.read_logs, log_path)
    yield "analyse, 3 trips", partial(ed.bus.analyse, logs)
    yield "calibrate, 3 trips", partial(ed.bus.calibrate, logs)
    yield "corridor_from_logs, 3 trips", partial(ed.bus.corridor_from_logs, logs)

    episodes = ed.bus.episodes(logs, bus)
    cloning_agent = ed.QDT(episodes.spec, ed.FFN(), relabel=False)
    cloning_agent.fit(episodes, steps=300, progress=False)
    yield "episodes, 3 trips", partial(ed.bus.episodes, logs, bus)
    yield "evaluate_on_logs, 3 trips", partial(ed.bus.evaluate_on_logs, {"cloning": cloning_agent.policy}, logs, bus)
    yield "Episodes.save and load, 3 trips", partial(save_and_load, episodes, directory)
    yield "QDT.fit, 50 steps", partial(ed.QDT(episodes.spec).fit, episodes, steps=50 * scale, progress=False)
    yield "CQL.fit, 50 steps", partial(ed.CQL(episodes.spec).fit, episodes, steps=50 * scale, progress=False)


def generate_agent_cases(scale, directory, policy):
    envs = gym.make_vec("ecodrive/Bus-v0", 64)
    yield "collect, 20,000 steps", partial(ed.collect, policy, envs, 20_000 * scale)
    yield "episode_returns, 64 episodes", partial(ed.episode_returns, policy, envs, 64 * scale)

    episodes = ed.collect(policy, envs, 20_000 * scale)
    yield "hand_over, 20 steps", partial(ed.hand_over, ed.SAC(envs), episodes, 20 * scale)
    yield "SequenceReplay.extend, 20,000 steps", partial(ed.SequenceReplay(envs).extend, episodes)

    agent = ed.SAC(envs, actor=ed.FFN(hidden=(128, 128) * scale))
    yield "SAC.save and load, 2 layers", partial(save_and_load, agent, directory)
    yield "export_onnx, 2 layers", partial(ed.export_onnx, agent.policy, directory / "policy.onnx")
    yield "check_encoder, context 10", partial(ed.check_encoder, ed.GRU(context=10 * scale))
    yield "train, 3,000 steps", partial(ed.train, ed.SAC(envs), envs, 3_000 * scale, warmup_steps=64, progress=False)


def generate_statistics_cases(scale, policy):
    results = ed.bus.evaluate({"baseline": policy, "candidate": policy}, runs=100 * scale)
    results["seed"] = results.run // 10
    yield "bus.compare, 100 runs", partial(ed.bus.compare, results, "baseline")
    yield "summarise, 10 seeds", partial(ed.summarise, results, "energy_kwh")
    yield "study, 4 empty runs", partial(ed.study, lambda seed: seed, seeds=range(4 * scale), progress=False)


def save_and_load(value, directory):
    value.save(directory)
    return type(value).load(directory)


def generate_cases(scale, directory):
    truck_policy = ed.pretrained("truck")
    bus_policy = ed.pretrained("bus")
    yield from generate_truck_cases(scale, directory, truck_policy)
    yield from generate_bus_cases(scale, directory, bus_policy)
    yield from generate_log_cases(scale, directory)
    yield from generate_agent_cases(scale, directory, bus_policy)
    yield from generate_statistics_cases(scale, bus_policy)


def measure_times_s(scale, directory):
    """Return the wall time of each case, by label, at ``scale`` times its typical size."""
    return {label: time_call(call)[1] for label, call in generate_cases(scale, directory)}


def main():
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        measure_times_s(1, directory)  # warm-up
        times = pd.DataFrame({"usual_s": measure_times_s(1, directory), "tenfold_s": measure_times_s(10, directory)})
    print_table("Seconds", times.assign(ratio=times.tenfold_s / times.usual_s), digits=2)


if __name__ == "__main__":
    main()
