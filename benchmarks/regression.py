"""Record seeded results through the public API, or compare them with a recording.

Record before a restructuring and compare after it:

    python benchmarks/regression.py record results.json [group ...]
    python benchmarks/regression.py compare results.json [group ...]

The groups are truck, bus, sumo, logs and agents. A comparison prints each result's largest absolute difference,
and exits with status 1 if any is not zero.
"""

import json
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import safetensors.numpy

import ecodrive as ed


def run_random_actions(env_id, step_count):
    """Return the observations and rewards of 8 envs under seeded random actions."""
    envs = gym.make_vec(env_id, 8)
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(step_count):
        actions = rng.uniform(envs.action_space.low / 2, envs.action_space.high)
        observations, rewards, *_ = envs.step(actions)
        rows.append(np.column_stack([observations, rewards]))
    return np.array(rows)[::10]


def compute_truck_results():
    controllers = {
        "sac": ed.pretrained("truck"),
        "ecms": ed.truck.ECMS(),
        "thermostat": ed.truck.Thermostat(),
        "dp": ed.truck.DP(),
    }
    cycles = [ed.truck.cycle("hwfet").repeat(2), ed.truck.cycle("us06"), ed.truck.synthetic_cycle(3, 1_500)]
    yield "env", run_random_actions("ecodrive/Truck-v0", 700)
    yield "evaluate", ed.truck.evaluate(controllers, cycles, initial_soc=0.25)
    yield "trace", ed.truck.trace(controllers["sac"], cycles[2], initial_soc=0.25)
    yield "forward", ed.truck.evaluate(controllers, cycles[:1], initial_soc=0.25, forward=ed.truck.Forward())


def compute_bus_results():
    controllers = {
        "sac": ed.pretrained("bus"),
        "krauss": ed.bus.Krauss(),
        "idm": ed.bus.IDM(),
        "advisory": ed.bus.Advisory(),
    }
    yield "env", run_random_actions("ecodrive/Bus-v0", 500)
    yield "evaluate", ed.bus.evaluate(controllers, 10)
    yield "random_corridor", ed.bus.evaluate(controllers, 5, corridor=ed.bus.random_corridor(4))
    yield "dp", ed.bus.evaluate({"dp": ed.bus.DP()}, 2, corridor=replace(ed.bus.corridor(), traffic_per_h=0))
    yield "trace", ed.bus.trace(controllers["sac"], 1)


def compute_sumo_results():
    yield "evaluate", ed.bus.evaluate({"sac": ed.pretrained("bus"), "krauss": ed.bus.Krauss()}, 2, backend="sumo")


class CruiseController:
    """Approaches 10 m/s and brakes for the next halt, on the four features of `ed.bus.episodes`."""

    def __init__(self, spec):
        self.spec = spec

    def start(self, envs):
        def compute_actions(observations, rewards, first):
            values = dict(zip(self.spec.features, (observations * self.spec.scales + self.spec.centers).T, strict=True))
            target_speed_mps = np.minimum(10, np.sqrt(1.5 * np.maximum(values["halt_distance_m"], 0)))
            return np.clip(target_speed_mps - values["speed_mps"], -3, 1)[:, None]

        return compute_actions


def compute_log_results():
    logs = ed.bus.synthetic_logs(4, corridor=ed.bus.corridor())
    bus = ed.bus.calibrate(logs)
    episodes = ed.bus.episodes(logs, bus)
    yield "synthetic_logs", logs
    yield "calibrate", pd.DataFrame([asdict(bus)])
    yield "episodes", np.column_stack([episodes.observations, episodes.actions, episodes.rewards])
    yield "evaluate_on_logs", ed.bus.evaluate_on_logs({"cruise": CruiseController(episodes.spec)}, logs, bus)


def read_policy_weights(policy):
    """Return the stored weights in ascending order, which does not depend on the parameter names."""
    with tempfile.TemporaryDirectory() as directory:
        policy.save(directory)
        (path,) = Path(directory).glob("*.safetensors")
        arrays = safetensors.numpy.load_file(path)
    return np.sort(np.concatenate([values.ravel() for values in arrays.values()]))


def compute_agent_results():
    envs = gym.make_vec("Pendulum-v1", 4)
    encoders = {
        "ffn": ed.FFN(hidden=(32, 32)),
        "gru": ed.GRU(context=4, width=16, hidden=(16,)),
        "dt": ed.DT(context=6, width=16, heads=2, hidden=(16,)),
    }
    for name, encoder in encoders.items():
        agent = ed.SAC(envs, encoder, encoder, batch_size=16, n_step=2, smoothness=0.1, max_grad_norm=1.0)
        ed.train(agent, envs, 104, warmup_steps=100, updates_per_step=2.5, progress=False)
        yield f"sac_{name}_after_{agent.updates}_updates", read_policy_weights(agent.policy)
    episodes = ed.collect(agent.policy, envs, 400)
    qdt = ed.QDT(episodes.spec)
    qdt.fit(episodes, 20, progress=False)
    yield "cql", read_policy_weights(qdt.cql.policy)
    yield "qdt", read_policy_weights(qdt.policy)


GROUPS = {
    "truck": compute_truck_results,
    "bus": compute_bus_results,
    "sumo": compute_sumo_results,
    "logs": compute_log_results,
    "agents": compute_agent_results,
}


def to_columns(result):
    """Return the numeric content of a table or array as lists, by column name."""
    if isinstance(result, pd.DataFrame):
        return result.select_dtypes(["number", "bool"]).astype(float).to_dict("list")
    return {"values": np.ravel(result).tolist()}


def compute_max_difference(expected, actual):
    """Return the largest absolute difference in the columns of `expected`, and that column's name."""
    differences = []
    for name, expected_values in expected.items():
        if len(actual.get(name, ())) != len(expected_values):
            return np.inf, name
        pair = np.nan_to_num([expected_values, actual[name]], nan=-1e30, posinf=1e30)
        differences.append((np.ptp(pair, axis=0).max(), name))
    return max(differences)


def main(command, path, *group_names):
    results = {}
    for group_name in group_names or GROUPS:
        for name, result in GROUPS[group_name]():
            results[f"{group_name}.{name}"] = to_columns(result)
    if command == "record":
        Path(path).write_text(json.dumps(results))
        return 0
    recording = json.loads(Path(path).read_text())
    exit_status = 0
    for name, columns in results.items():
        difference, column = compute_max_difference(recording[name], columns)
        print(f"{name}: {difference:g} in {column}" if difference else f"{name}: identical")
        exit_status |= difference > 0
    return int(exit_status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
