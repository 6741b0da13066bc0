"""Agents, policies and buffers continue exactly as the original after deepcopy or pickle."""

import pickle
from copy import deepcopy
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from fixtures import SMALL_ENCODERS, ConstantController, CounterEnv, get_weights, has_same_weights, make_filled_replay

import ecodrive as ed


def copy_with_pickle(value):
    return pickle.loads(pickle.dumps(value))


def copy_like_multiprocessing(value):
    return pickle.loads(ForkingPickler.dumps(value))


def copy_like_ray(value):
    """Unpickle arrays as read-only views of out-of-band buffers."""
    buffers = []
    data = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytes(buffer.raw()) for buffer in buffers])


COPY_FUNCTIONS = [deepcopy, copy_with_pickle, copy_like_multiprocessing, copy_like_ray]


@pytest.mark.parametrize("seed", range(6))
def test_copying_an_agent_between_any_operations_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    encoder = list(SMALL_ENCODERS.values())[seed % 3]

    def make_agent():
        agent = (ed.SAC, ed.TD3)[seed % 2](CounterEnv(), encoder, encoder, batch_size=4, seed=seed)
        agent.replay = (ed.SequenceReplay, ed.PrioritizedReplay)[seed // 3](CounterEnv(), capacity=30)
        agent.replay.extend(ed.collect(ConstantController(), CounterEnv(), 10))
        return agent

    operations = [
        lambda agent: agent.update(agent.replay, 3),
        lambda agent: ed.train(agent, CounterEnv(), 8, warmup_steps=1, updates_per_step=0.5, progress=False),
        lambda agent: agent.replay.extend(ed.collect(agent.policy, CounterEnv(), 12)),
    ]
    expected = make_agent()
    agent = make_agent()
    for operation_index in rng.integers(len(operations), size=8):
        original = agent
        original_weights = get_weights(original)
        agent = COPY_FUNCTIONS[rng.integers(len(COPY_FUNCTIONS))](original)
        operations[operation_index](agent)
        operations[operation_index](expected)
        assert has_same_weights(agent, expected)
        assert np.array_equal(get_weights(original), original_weights)


@pytest.mark.parametrize("copy", COPY_FUNCTIONS)
def test_a_copied_agent_learns(copy):
    agent = copy(ed.SAC(CounterEnv(), SMALL_ENCODERS["ffn"], SMALL_ENCODERS["ffn"]))
    initial_action = agent.policy.start()(np.zeros(2)).item()
    agent.update(make_filled_replay(), 5)
    assert agent.policy.start()(np.zeros(2)).item() != initial_action


@pytest.mark.parametrize("copy", COPY_FUNCTIONS)
@pytest.mark.parametrize("name", SMALL_ENCODERS)
def test_a_copied_policy_and_its_history_continue_alike(copy, name):
    policy = ed.SAC(CounterEnv(), SMALL_ENCODERS[name]).policy
    observations = np.random.default_rng(0).normal(size=(6, 2))
    original_act = policy.start()
    expected = [original_act(observation, 1.0) for observation in observations]
    act = copy(policy).start()
    for observation, expected_action in zip(observations, expected, strict=True):
        act = copy(act)
        assert act(observation, 1.0) == expected_action


@pytest.mark.parametrize("copy", COPY_FUNCTIONS)
def test_a_copied_qdt_continues_alike(copy):
    episodes = ed.collect(ConstantController(), CounterEnv(length=8), 40)
    small_networks = {"actor": SMALL_ENCODERS["ffn"], "critic": SMALL_ENCODERS["ffn"]}
    original = ed.QDT(episodes.spec, SMALL_ENCODERS["dt"], cql=small_networks)
    duplicate = copy(original)
    assert duplicate.fit(episodes, 3, progress=False).equals(original.fit(episodes, 3, progress=False))
