import json

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
from fixtures import SMALL_ENCODERS

import ecodrive as ed


def run_onnx_episode(path, episodes):
    """Return the graph's actions for the observations and rewards of the first episode."""
    step_count = episodes.last.argmax() + 1
    features = np.float32(episodes.observations * episodes.spec.scales + episodes.spec.centers)[:step_count]
    previous_rewards = np.float32([0, *episodes.rewards])[:step_count]
    session = onnxruntime.InferenceSession(path)
    memory = {port.name: np.zeros(port.shape, np.float32) for port in session.get_inputs()[2:]}
    actions = []
    for row, reward in zip(features, previous_rewards, strict=True):
        action, *next_memory = session.run(None, {"features": row[None], "reward": np.full((1, 1), reward)} | memory)
        memory = dict(zip(memory, next_memory, strict=True))
        actions.append(action[0])
    return np.array(actions)


def assert_invalid_features_give_zero_action_and_keep_memory(path):
    session = onnxruntime.InferenceSession(path)
    rng = np.random.default_rng(0)
    inputs = {port.name: np.float32(rng.uniform(0, 1, port.shape)) for port in session.get_inputs()}
    for column in range(inputs["features"].shape[1]):
        features = inputs["features"].copy()
        features[0, column] = [np.nan, np.inf, -np.inf][column % 3]
        action, *next_memory = session.run(None, inputs | {"features": features})
        assert (action == 0).all()
        np.testing.assert_equal(next_memory, list(inputs.values())[2:])
    expected = session.run(None, inputs | {"reward": np.float32([[0]])})
    np.testing.assert_equal(session.run(None, inputs | {"reward": np.float32([[np.nan]])}), expected)


@pytest.mark.parametrize("name", SMALL_ENCODERS)
def test_onnx_runtime_matches_over_a_whole_episode(tmp_path, name):
    path = tmp_path / "policy.onnx"
    envs = gym.make_vec("ecodrive/Bus-v0", 1)
    policy = ed.SAC(envs, SMALL_ENCODERS[name]).policy
    episodes = ed.collect(policy, envs, 250)
    ed.export_onnx(policy, path)
    actions = run_onnx_episode(path, episodes)
    assert actions == pytest.approx(3 * episodes.actions[: len(actions)], abs=1e-4)
    assert_invalid_features_give_zero_action_and_keep_memory(path)

    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version == 8
    assert {node.domain for node in model.graph.node} == {""}
    assert not {node.op_type for node in model.graph.node} & {"If", "Loop", "Scan", "GRU"}
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(metadata["features"]) == list(policy.spec.features)
    assert b"site-packages" not in path.read_bytes()


def test_a_truck_policy_outputs_rpm_and_nm(tmp_path):
    policy = ed.pretrained("truck")
    cycle = ed.truck.cycle("hwfet")
    envs = gym.make_vec("ecodrive/Truck-v0", 1, cycles=[cycle], slice_s=None, demand_scale=(1, 1), initial_soc=0.22)
    trace = ed.truck.trace(policy, cycle, initial_soc=0.22)[1:]
    ed.truck.export_onnx(policy, tmp_path / "truck.onnx")
    actions = run_onnx_episode(tmp_path / "truck.onnx", ed.collect(policy, envs, 765))
    assert 0 < trace.engine_on.mean() < 1
    assert actions == pytest.approx(trace[["engine_rpm", "engine_nm"]].to_numpy(), abs=0.5)
    assert_invalid_features_give_zero_action_and_keep_memory(tmp_path / "truck.onnx")
