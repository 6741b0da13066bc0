"""A copied, unpickled or restored env continues exactly as the original."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy

from ecodrive.bus import BusVectorEnv, Corridor, Signal

CORRIDORS = [
    Corridor(120, [40], [Signal(90, 20, 10)], dwell_s=2, traffic_per_h=600),
    Corridor(80, signals=[Signal(30, 15, 8), Signal(60, 15, 8)], grades=[(20, 0.04)], speed_limits=[(50, 6)]),
]
NUM_ENVS = 3


def copy_by_pickle(envs):
    return pickle.loads(pickle.dumps(envs))


def copy_with_read_only_buffers(envs):
    """Copy as Ray and Dask do."""
    buffers = []
    data = pickle.dumps(envs, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytes(buffer.raw()) for buffer in buffers])


def copy_by_state_dict(envs, settings):
    state = envs.state_dict()
    state["simulator"] = safetensors.numpy.load(safetensors.numpy.save(state["simulator"]))
    restored_envs = BusVectorEnv(NUM_ENVS, **settings)
    restored_envs.reset(seed=999)
    restored_envs.load_state_dict(state)
    return restored_envs


@pytest.mark.parametrize("make_copy", [copy.deepcopy, copy_by_pickle, copy_with_read_only_buffers])
def test_copy_continues_independently_of_original(make_copy):
    env = gym.make("ecodrive/Bus-v0", render_mode="rgb_array")
    env.reset(seed=0)
    env.step(np.ones(1, np.float32))
    copied_env = make_copy(env)
    expected = [env.step(np.ones(1, np.float32)) for _ in range(30)]
    actual = [copied_env.step(np.ones(1, np.float32)) for _ in range(30)]
    np.testing.assert_equal(actual, expected)
    assert np.array_equal(copied_env.render(), env.render())


@pytest.mark.parametrize("seed", range(8))
def test_copying_at_any_step_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    settings = {"corridor": CORRIDORS, "record": seed < 4, "max_episode_steps": 25 if seed % 4 < 2 else None}
    if seed % 2:
        source_envs = BusVectorEnv(5, corridor=CORRIDORS)
        source_envs.reset(seed=seed)
        settings["scenarios"] = list(source_envs.scenarios.values())
    copy_functions = [
        copy.deepcopy,
        copy_by_pickle,
        copy_with_read_only_buffers,
        lambda envs: copy_by_state_dict(envs, settings),
    ]
    reference_envs = BusVectorEnv(NUM_ENVS, **settings)
    envs = copy_by_pickle(reference_envs)
    np.testing.assert_equal(envs.reset(seed=seed), reference_envs.reset(seed=seed))

    episode_count = 0
    for operation in rng.choice(["step", "masked_reset", "copy"], 200, p=[0.77, 0.03, 0.2]):
        if operation == "step":
            actions = rng.uniform(-1, 3, (NUM_ENVS, 1))
            expected = reference_envs.step(actions)
            np.testing.assert_equal(envs.step(actions), expected)
            episode_count += np.count_nonzero(expected[2] | expected[3])
        elif operation == "masked_reset":
            options = {"reset_mask": rng.random(NUM_ENVS) < 0.5}
            np.testing.assert_equal(envs.reset(options=options), reference_envs.reset(options=options))
        else:
            envs = copy_functions[rng.integers(len(copy_functions))](envs)
    assert episode_count > 0
    assert np.array_equal(envs.world.trace, reference_envs.world.trace)
    np.testing.assert_equal(envs.state_dict(), reference_envs.state_dict())
