"""What the release with format version 1 stored opens whole."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from fixtures import VERSION_1_DIRECTORY, get_weights
from gymnasium.wrappers import vector as vector_wrappers

import ecodrive as ed

# What release 0.1.0 gives for wrapped_bus_checkpoint.
WRAPPED_BUS_ACTIONS = [-0.319158, -0.380326, -0.512056, -0.4562, -0.434708, -0.428934]
WRAPPED_BUS_ACTION_AT_40_STEPS = [0.321717]
# The settings with which the bus env behaves as in release 0.1.0.
RELEASED_BUS = {
    "bus": ed.bus.Bus(max_acceleration_mps2=3, service_braking_mps2=3),
    "reward": ed.bus.PricedReward(creep_kw=0),
}
# The truck's default reward has changed since.
pytestmark = pytest.mark.filterwarnings("ignore:The env does not repeat")


def train_as_in_fixture(env_id, steps, replay_type, checkpoint, **env_settings):
    envs = gym.make_vec(env_id, 2, **env_settings)
    agent = ed.SAC(envs, ed.GRU(context=3, width=4, layers=1, hidden=(8,)), ed.FFN(hidden=(8,)), batch_size=4, seed=1)
    options = {"warmup_steps": 20, "updates_per_step": 0.25, "progress": False}
    history = ed.train(agent, envs, steps, replay=replay_type(envs, 50), checkpoint=checkpoint, **options)
    return agent, history


@pytest.mark.parametrize("name", ["ffn", "gru", "dt"])
def test_agents_act_as_they_did(name, tmp_path):
    expected = json.loads((VERSION_1_DIRECTORY / "actions.json").read_text())[name]
    ed.SAC.load(VERSION_1_DIRECTORY / name).save(tmp_path)
    for directory in (VERSION_1_DIRECTORY / name, tmp_path):
        act = ed.Policy.load(directory).start()
        assert [act(np.full(3, value), value)[0] for value in (0.1, -0.4, 0.7)] == pytest.approx(expected, abs=1e-5)


def test_episodes_and_corridors_open():
    assert ed.Episodes.load(VERSION_1_DIRECTORY / "episodes").observations.shape == (5, 3)
    assert ed.bus.Corridor.load(VERSION_1_DIRECTORY / "corridor") == ed.bus.corridor()


@pytest.fixture
def copy_checkpoint(tmp_path):
    """Return a function that makes a writable copy of a fixture."""
    return lambda name: shutil.copytree(VERSION_1_DIRECTORY / name, tmp_path / name)


def test_a_checkpoint_continues_as_the_release_did(copy_checkpoint):
    checkpoint = copy_checkpoint("bus_checkpoint")
    train_as_in_fixture("ecodrive/Bus-v0", 120, ed.SequenceReplay, checkpoint, **RELEASED_BUS)
    agent, history = train_as_in_fixture("ecodrive/Bus-v0", 160, ed.SequenceReplay, checkpoint, **RELEASED_BUS)
    expected = json.loads((VERSION_1_DIRECTORY / "expected.json").read_text())["bus_checkpoint_at_160_steps"]
    assert agent.policy.start()(np.zeros(30)) == pytest.approx(expected, abs=1e-4)
    assert history.step.tolist() == [80, 120, 160]


def test_a_prioritized_buffer_keeps_its_transitions_and_priorities(copy_checkpoint):
    checkpoint = copy_checkpoint("truck_prioritized_checkpoint")
    arrays = safetensors.numpy.load_file(next(checkpoint.glob("*.safetensors")))
    agent, _ = train_as_in_fixture("ecodrive/Truck-v0", 80, ed.PrioritizedReplay, checkpoint)
    batch = agent.replay.sample(np.random.default_rng(0), 20_000)
    priorities = arrays["replay.tree"][50:]
    assert np.bincount(batch.indices) / 20_000 == pytest.approx(priorities / priorities.sum(), abs=0.01)
    assert np.array_equal(batch.observations, arrays["replay.rows"][batch.indices, :16])
    assert np.array_equal(batch.rewards, arrays["replay.rows"][batch.indices, -1])
    assert np.array_equal(get_weights(agent), get_weights(ed.SAC.load(checkpoint)))


def test_a_checkpoint_continues_whole_under_todays_defaults(copy_checkpoint):
    checkpoint = copy_checkpoint("bus_checkpoint")
    with pytest.warns(UserWarning, match="does not repeat"):
        agent, _ = train_as_in_fixture("ecodrive/Bus-v0", 80, ed.SequenceReplay, checkpoint)
    assert np.array_equal(get_weights(agent), get_weights(ed.SAC.load(VERSION_1_DIRECTORY / "bus_checkpoint")))
    assert len(agent.replay) == 50

    train_as_in_fixture("ecodrive/Bus-v0", 120, ed.SequenceReplay, checkpoint)
    _, history = train_as_in_fixture("ecodrive/Bus-v0", 160, ed.SequenceReplay, checkpoint)
    assert history.step.tolist() == [80, 120, 160]


def make_wrapped_buses(**settings):
    envs = gym.make_vec("ecodrive/Bus-v0", 2, **settings or RELEASED_BUS)
    return vector_wrappers.RescaleAction(vector_wrappers.NormalizeObservation(envs), 0, 1)


def train_in_wrapped_buses(steps, checkpoint, envs):
    agent = ed.SAC(envs, ed.FFN(hidden=(4,)), ed.FFN(hidden=(4,)), batch_size=4)
    ed.train(agent, envs, steps, warmup_steps=10, checkpoint=checkpoint, progress=False)
    return agent


def test_a_policy_trained_under_wrappers_acts_as_it_did_once_it_has_their_spec(tmp_path):
    policy = ed.Policy.load(VERSION_1_DIRECTORY / "wrapped_bus_checkpoint")
    with pytest.raises(ValueError, match=r"assign Spec\.of\(env\)"):
        policy.start(make_wrapped_buses())
    policy.spec = ed.Spec.of(make_wrapped_buses())
    policy.save(tmp_path)
    actions = ed.collect(ed.Policy.load(tmp_path), make_wrapped_buses(), 6).actions[:, 0]
    assert actions == pytest.approx(WRAPPED_BUS_ACTIONS, abs=1e-5)


def test_a_checkpoint_under_wrappers_can_be_resumed_again_after_its_env_changed(copy_checkpoint):
    checkpoint = copy_checkpoint("wrapped_bus_checkpoint")
    update_counts = [
        train_in_wrapped_buses(steps, checkpoint, make_wrapped_buses(bus=ed.bus.Bus())).updates for steps in (40, 60)
    ]
    assert update_counts[1] - update_counts[0] == 10


def test_a_checkpoint_resumes_under_its_wrappers(copy_checkpoint):
    checkpoint = copy_checkpoint("wrapped_bus_checkpoint")
    policy = train_in_wrapped_buses(40, checkpoint, make_wrapped_buses()).policy
    assert policy.start()(np.ones(30)) == pytest.approx(WRAPPED_BUS_ACTION_AT_40_STEPS, abs=1e-4)
    assert policy.spec.wrappers == ("RescaleAction", "NormalizeObservation")
