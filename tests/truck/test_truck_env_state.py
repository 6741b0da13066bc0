"""Copying an env, and saving and restoring its state."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import ecodrive as ed
from ecodrive.truck import Forward, TruckVectorEnv

NUM_ENVS = 3
CYCLES = [ed.truck.Cycle(np.linspace(0, 12, 15), 0.01), ed.truck.Cycle(np.linspace(20, 5, 30))]
both_simulators = pytest.mark.parametrize("forward", [None, Forward()], ids=["quasi_static", "forward"])


def make_envs(**settings):
    defaults = {"cycles": CYCLES, "laps": (1, 2), "slice_s": 9, "initial_soc": (0.05, 0.5)}
    return TruckVectorEnv(NUM_ENVS, **defaults | settings)


def copy_by_pickle(env):
    return pickle.loads(pickle.dumps(env))


def copy_with_read_only_buffers(env):
    """Unpickle as Ray and Dask do, with each array a read-only view of an out-of-band buffer."""
    buffers = []
    data = pickle.dumps(env, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[buffer.raw().tobytes() for buffer in buffers])


COPY_FUNCTIONS = [copy.deepcopy, copy_by_pickle, copy_with_read_only_buffers]


@both_simulators
@pytest.mark.parametrize("seed", range(4))
def test_copying_or_restoring_at_any_step_changes_nothing(seed, forward):
    settings = {"forward": forward, "max_episode_steps": [None, 6][seed % 2]}

    def copy_by_state_dict(envs):
        restored_envs = make_envs(**settings)
        restored_envs.reset(seed=seed + 100)
        restored_envs.load_state_dict(envs.state_dict())
        return restored_envs

    copy_functions = [*COPY_FUNCTIONS, copy_by_state_dict]
    rng = np.random.default_rng(seed)
    reference_envs = make_envs(**settings)
    envs = make_envs(**settings)
    np.testing.assert_equal(envs.reset(seed=seed), reference_envs.reset(seed=seed))
    for operation in rng.choice(["step", "reset", "copy"], 150, p=[0.7, 0.1, 0.2]):
        actions = rng.uniform(-1, 1, (NUM_ENVS, 2))
        if operation == "step":
            np.testing.assert_equal(envs.step(actions), reference_envs.step(actions))
        elif operation == "reset":
            options = {"reset_mask": rng.random(NUM_ENVS) < 0.5}
            np.testing.assert_equal(envs.reset(options=options), reference_envs.reset(options=options))
        else:
            original_envs = envs
            envs = rng.choice(copy_functions)(original_envs)
            # This would also move a copy that shares state with its original.
            original_envs.step(actions)
        np.testing.assert_equal(vars(envs.quantities), vars(reference_envs.quantities))


@pytest.mark.parametrize("copy_env", COPY_FUNCTIONS)
def test_copy_of_single_env_continues_like_original(copy_env):
    env = gym.make("ecodrive/Truck-v0", cycles=CYCLES, slice_s=None)
    env.reset(seed=0)
    action = np.float32([0.4, 0.2])
    env.step(action)
    copied_env = copy_env(env)
    np.testing.assert_equal(copied_env.step(action), env.step(action))
    np.testing.assert_equal(copied_env.reset(), env.reset())


@both_simulators
@pytest.mark.parametrize(
    ("field", "value"),
    [("row", -1), ("row", 1e9), ("row", np.nan), ("last_row", 1e9), ("last_row", 3), ("soc", np.inf)],
)
def test_damaged_state_raises_value_error_and_is_not_loaded(forward, field, value):
    envs = make_envs(forward=forward)
    envs.reset(seed=0)
    expected = envs.state_dict()
    damaged = envs.state_dict()
    damaged["simulator"]["state"][1, envs.state.dtype.names.index(field)] = value
    with pytest.raises(ValueError, match="env 1"):
        envs.load_state_dict(damaged)
    np.testing.assert_equal(envs.state_dict(), expected)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: TruckVectorEnv(2, cycles=CYCLES, forward=Forward()), "shape"),
        (lambda: make_envs(cycles=[ed.truck.cycle("us06")], forward=Forward()), "other cycles"),
        (make_envs, "lag_state"),
    ],
)
def test_state_of_another_env_raises_value_error(source, message):
    source_envs = source()
    source_envs.reset(seed=0)
    envs = make_envs(forward=Forward())
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        envs.load_state_dict(source_envs.state_dict())


@both_simulators
def test_running_status_at_trip_end_terminates_without_leaving_trip(forward):
    envs = make_envs(cycles=[ed.truck.Cycle([3, 4])], laps=(1, 1), forward=forward)
    envs.reset(seed=0)
    envs.step(np.zeros((NUM_ENVS, 2)))
    state = envs.state_dict()
    state["status"][:] = 0
    envs.load_state_dict(state)
    assert envs.step(np.zeros((NUM_ENVS, 2)))[2].all()
    assert (envs.quantities.row == 1).all()


@both_simulators
def test_simulator_rejects_arrays_that_do_not_match_its_envs(forward):
    simulator = make_envs(forward=forward).simulator
    with pytest.raises(IndexError, match="env_indices"):
        simulator.reset(np.array([NUM_ENVS]), np.random.default_rng(0))
    with pytest.raises(ValueError, match="shape"):
        simulator.step(np.zeros((1, 2)), np.zeros(NUM_ENVS, np.int8))


@pytest.mark.parametrize(
    "settings",
    [
        {"cycles": CYCLES[:1]},
        {"laps": (1, 3)},
        {"demand_scale": (1, 1)},
        {"initial_soc": 0.5},
        {"target_soc": 0.5},
        {"slice_s": None},
        {"stated_length": 2},
        {"in_order": True},
        {"forward": Forward()},
        {"max_episode_steps": 5},
        {"reward": ed.truck.PaperReward()},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_config_reflects_each_setting(settings):
    assert make_envs().get_config() == make_envs().get_config()
    assert make_envs(**settings).get_config() != make_envs().get_config()
