from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from fixtures import CounterEnv
from torch import distributions

import ecodrive as ed
from ecodrive.rl.algorithms.ppo import compute_actor_loss, compute_advantages, compute_log_ratios

SMALL_NETWORK = ed.FFN(hidden=(16,))


def make_agent(envs, **settings):
    return ed.PPO(envs, SMALL_NETWORK, SMALL_NETWORK, **{"rollout_steps": 64, "batch_size": 16} | settings)


def get_actor_weights(agent):
    return np.concatenate([array.ravel() for array in agent.policy.state_dict()["actor"].values()])


def train_on_pendulums(steps, agent=None, **options):
    envs = gym.make_vec("Pendulum-v1", 4)
    agent = agent or make_agent(envs)
    ed.train(agent, envs, steps, warmup_steps=4, log_every=100, progress=False, **options)
    return agent


def test_ppo_learns_to_drive_the_bus():
    corridor = ed.bus.Corridor(600, [300], traffic_per_h=0)
    envs = gym.make_vec("ecodrive/Bus-v0", 128, corridor=corridor)
    network = ed.FFN(hidden=(32, 32))
    agent = ed.PPO(envs, network, network, rollout_steps=2_048, batch_size=256, learning_rate=4e-3)
    ed.train(agent, envs, 120_000, warmup_steps=128, progress=False)
    results = ed.bus.evaluate({"ppo": agent.policy, "krauss": ed.bus.Krauss()}, 10, corridor=corridor)
    costs_kwh = (results.energy_kwh + 80 * results.time_s / 3600).groupby(results.controller).mean(skipna=False)
    assert costs_kwh["ppo"] < costs_kwh["krauss"]


def test_advantages_of_interleaved_episodes_equal_their_discounted_sums():
    rng = np.random.default_rng(0)
    episode_indices = rng.integers(4, size=40)
    td_errors = rng.normal(size=40)
    next_rows = np.full(40, -1)
    expected = np.zeros(40)
    for episode_index in range(4):
        rows = np.flatnonzero(episode_indices == episode_index)
        next_rows[rows[:-1]] = rows[1:]
        for position, row in enumerate(rows):
            expected[row] = td_errors[rows[position:]] @ 0.9 ** np.arange(len(rows) - position)
    assert compute_advantages(td_errors, next_rows, 0.9) == pytest.approx(expected)


def test_log_ratios_equal_those_of_squashed_gaussians():
    means, old_means, pre_tanh_actions = torch.from_numpy(np.random.default_rng(0).normal(size=(3, 20, 2)))

    def compute_log_probs(centers):
        squashed = distributions.TransformedDistribution(
            distributions.Normal(centers, 0.3), distributions.TanhTransform()
        )
        return squashed.log_prob(pre_tanh_actions.tanh()).sum(-1)

    expected = compute_log_probs(means) - compute_log_probs(old_means)
    assert torch.allclose(compute_log_ratios(means, old_means, pre_tanh_actions, 0.3), expected)


@pytest.mark.parametrize(("ratio", "advantage", "expected"), [(2, 1, -1.2), (2, -1, 2), (0.5, 1, -0.5), (0.5, -1, 0.8)])
def test_actor_loss_clips_only_gains(ratio, advantage, expected):
    loss = compute_actor_loss(torch.tensor([ratio]).log(), torch.tensor([advantage]), clip_range=0.2)
    assert loss.item() == pytest.approx(expected)


def test_latest_transitions_are_linked_within_episodes_after_the_buffer_wraps():
    envs = gym.make_vec("Pendulum-v1", 3, max_episode_steps=7)
    agent = make_agent(envs, rollout_steps=25, batch_size=5)
    ed.train(agent, envs, 140, warmup_steps=3, progress=False)
    rollout = agent.replay.get_latest(40)
    has_next = rollout.next_rows >= 0
    assert 25 < has_next.sum() < 37
    assert np.array_equal(rollout.next_observations[has_next], rollout.observations[rollout.next_rows[has_next]])


def test_exploration_noise_falls_as_scheduled():
    envs = gym.make_vec("Pendulum-v1", 4)
    agent = make_agent(envs, initial_noise=0.4, final_noise=0.1)
    history = ed.train(agent, envs, 1_300, warmup_steps=4, log_every=68, progress=False)
    assert history.noise.iloc[0] == pytest.approx(0.4)
    assert history.noise.dropna().is_monotonic_decreasing
    act = agent.policy.start(gym.make_vec("Pendulum-v1", 400), np.random.default_rng(0))
    assert np.arctanh(act(np.zeros((400, 3))) / 2).std() == pytest.approx(0.1, rel=0.15)


def test_result_is_independent_of_the_thread_count():
    one_thread, two_threads = (train_on_pendulums(400, threads=threads) for threads in (1, 2))
    assert one_thread.updates > 0
    assert np.array_equal(get_actor_weights(one_thread), get_actor_weights(two_threads))


def test_stopped_run_resumes_bit_for_bit(tmp_path):
    train_on_pendulums(600, checkpoint=tmp_path, callbacks=[lambda _, row: row["step"] >= 300])
    resumed = train_on_pendulums(600, checkpoint=tmp_path)
    assert np.array_equal(get_actor_weights(resumed), get_actor_weights(train_on_pendulums(600)))


def test_loaded_and_copied_agents_continue_as_the_original(tmp_path):
    agent = train_on_pendulums(200)
    agent.save(tmp_path)
    agents = [ed.PPO.load(tmp_path), deepcopy(agent), agent]
    initial_weights = get_actor_weights(agent)
    loaded, copied, original = (get_actor_weights(train_on_pendulums(200, each)) for each in agents)
    assert not np.array_equal(original, initial_weights)
    assert np.array_equal(loaded, original)
    assert np.array_equal(copied, original)


def test_warm_up_trains_only_the_critic():
    agent = make_agent(gym.make_vec("Pendulum-v1", 4), critic_warmup_rollouts=100, initial_noise=0.1, final_noise=0.1)
    initial_state = agent.state_dict()
    initial_weights = get_actor_weights(agent)
    train_on_pendulums(200, agent)
    assert np.array_equal(get_actor_weights(agent), initial_weights)
    assert not np.array_equal(agent.state_dict()["critic_network"]["bias0"], initial_state["critic_network"]["bias0"])


class LinearTeacher:
    def start(self, envs):
        return lambda observations, *_: observations @ [[0.5], [-1.0], [0.05]]


def test_imitation_fits_the_teachers_actions_in_physical_units():
    envs = gym.make_vec("Pendulum-v1", 50)
    agent = make_agent(envs)
    ed.imitate(agent, LinearTeacher(), envs, 25_000, progress=False)
    observations, _ = envs.reset(seed=1)
    errors = agent.policy.start(envs)(observations) - LinearTeacher().start(envs)(observations)
    assert np.abs(errors).mean() < 0.1


def test_encoder_with_memory_raises_type_error():
    with pytest.raises(TypeError, match="FFN"):
        ed.PPO(CounterEnv(), ed.GRU())


def test_fine_tuning_starts_from_the_policy_of_another_agent():
    envs = gym.make_vec("Pendulum-v1", 4)
    policy = ed.SAC(envs, SMALL_NETWORK).policy
    agent = ed.PPO.from_policy(policy, SMALL_NETWORK, rollout_steps=64, batch_size=16, critic_warmup_rollouts=1)
    observation = np.ones(3)
    assert agent.policy.start()(observation) == policy.start()(observation)
    train_on_pendulums(300, agent)
    assert agent.policy.start()(observation) != policy.start()(observation)
