from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from fixtures import (
    SMALL_ENCODERS,
    ConstantController,
    ConstantRewardEnv,
    CounterEnv,
    MemoryEnv,
    has_same_weights,
    make_filled_replay,
    make_sync_vector_env,
)
from torch.distributions import Normal

import ecodrive as ed
from ecodrive.rl.networks import distributions

SMALL_FFN = SMALL_ENCODERS["ffn"]


def test_sac_solves_pendulum():
    env = gym.make("Pendulum-v1")
    agent = ed.SAC(env, ed.FFN(hidden=(64, 64)), ed.FFN(hidden=(64, 64)), compile=False)
    ed.train(agent, env, 5_000, progress=False)
    assert ed.episode_returns(agent.policy, gym.make_vec("Pendulum-v1", 20), 20).mean() > -250


def test_truncation_is_not_terminal():
    settings = {"gamma": 0.8, "tau": 0.2, "initial_temperature": 1e-8, "learning_rate": 0.01}
    agent = ed.SAC(ConstantRewardEnv(), SMALL_FFN, SMALL_FFN, **settings)
    history = ed.train(agent, ConstantRewardEnv(), 700, warmup_steps=50, log_every=100, progress=False)
    assert history.q.iloc[-1] == pytest.approx(1 / (1 - 0.8), rel=0.03)


def test_action_bounds_do_not_change_learning():
    def train_with_bound(bound):
        agent = ed.SAC(CounterEnv(bound=bound), SMALL_FFN, SMALL_FFN)
        ed.train(agent, CounterEnv(bound=bound), 60, warmup_steps=20, progress=False)
        return agent

    assert has_same_weights(train_with_bound(1), train_with_bound(64))


@pytest.mark.parametrize("mean", [0.3, -20.0, 20.0])
def test_log_probabilities_match_float64(mean):
    outputs = torch.tensor([[mean, -0.5, 0.2, -1.0]])
    noise = torch.tensor([[0.7, -1.1]])
    pre_tanh, log_std = (tensor.double() for tensor in distributions.sample_pre_tanh(outputs, noise))
    gaussian = Normal(outputs[:, :2].double(), log_std.exp())
    expected = (gaussian.log_prob(pre_tanh) + 2 * pre_tanh.cosh().log()).sum(-1)
    _, log_probs = distributions.sample_actions_with_log_probs(outputs, noise)
    assert log_probs.shape == (1,)
    assert log_probs.item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize(("name", "is_solved"), [("ffn", False), ("gru", True), ("dt", True)])
def test_only_encoders_with_memory_solve_the_memory_task(name, is_solved):
    envs = make_sync_vector_env(MemoryEnv, 8)
    settings = {"batch_size": 24, "learning_rate": 5e-3, "initial_temperature": 0.1}
    agent = ed.SAC(envs, SMALL_ENCODERS[name], SMALL_ENCODERS["gru"], **settings)
    ed.train(agent, envs, 3_500, updates_per_step=1 / 8, warmup_steps=300, progress=False)
    mean_return = ed.episode_returns(agent.policy, envs, 200).mean()
    assert mean_return > 0.8 if is_solved else abs(mean_return) < 0.25


def test_smoothness_penalty_reduces_action_changes():
    envs = gym.make_vec("Pendulum-v1", 500)
    episodes = ed.collect(ConstantController(), envs, 500)
    replay = ed.SequenceReplay(envs)
    replay.extend(episodes)

    def measure_action_change(smoothness):
        agent = ed.SAC(envs, SMALL_FFN, SMALL_FFN, smoothness=smoothness, round_updates=1)
        agent.update(replay, 300)
        act = agent.policy.start(envs)
        return np.abs(act(episodes.observations) - act(episodes.next_observations)).mean()

    assert measure_action_change(10_000) < measure_action_change(0) / 2


@pytest.mark.parametrize("changes", [{"tau": 0.5}, {"leap": 0.0}, {"conservatism": 1.0}, {"initial_temperature": 1.0}])
def test_assigned_settings_take_effect(changes):
    expected = ed.SAC(CounterEnv(), SMALL_FFN, SMALL_FFN, **changes)
    agent = ed.SAC(CounterEnv(), SMALL_FFN, SMALL_FFN)
    agent.settings = replace(agent.settings, **changes)
    metrics = [each_agent.update(make_filled_replay(), 10) for each_agent in (agent, expected)]
    assert np.array_equal(*metrics)


def test_changing_the_initial_temperature_after_an_update_raises_value_error():
    agent = ed.SAC(CounterEnv(), SMALL_FFN, SMALL_FFN)
    agent.update(make_filled_replay())
    with pytest.raises(ValueError, match="initial_temperature"):
        agent.settings = replace(agent.settings, initial_temperature=1.0)


def test_invalid_arguments_are_named_in_the_error():
    with pytest.raises(TypeError, match="Box"):
        ed.SAC(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="gamma"):
        ed.SAC(CounterEnv(), gamma=1.5)
    with pytest.raises(ValueError, match="not available"):
        ed.SAC(CounterEnv(), device="cuda:99")
