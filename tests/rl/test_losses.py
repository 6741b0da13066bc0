"""The first update's losses against NumPy, on the same batch and noise."""

from copy import deepcopy

import numpy as np
import pytest
from fixtures import SMALL_ENCODERS
from scipy.special import erf, logsumexp

import ecodrive as ed

SPEC = ed.Spec(("x",), (0,), (1,), (-1, -1), (1, 1))
BATCH_SIZE = 5
GAMMA = 0.9


class Reference:
    """An agent's networks in NumPy, with the batch and the noise that its next update draws."""

    def __init__(self, agent_type, **settings):
        rng = np.random.default_rng(0)
        observations, next_observations = rng.uniform(-1, 1, (2, 20, 1))
        actions = rng.uniform(-1, 1, (20, 2))
        terminated = rng.random(20) < 0.3
        episodes = ed.Episodes(
            SPEC, observations, actions, rng.normal(size=20), next_observations, terminated, [True] * 20
        )
        replay = ed.SequenceReplay(SPEC)
        replay.extend(episodes)

        encoder = SMALL_ENCODERS["ffn"]
        agent = agent_type(SPEC, encoder, encoder, batch_size=BATCH_SIZE, gamma=GAMMA, leap=0, **settings)
        self.networks = agent.state_dict()["networks"]
        agent_rng = deepcopy(agent.rng)
        indices = replay.sample(agent_rng, BATCH_SIZE).indices
        self.noise = agent_rng.standard_normal((agent.settings.draws, BATCH_SIZE, 2), np.float32)
        self.observations = observations[indices]
        self.next_observations = next_observations[indices]
        self.actions = actions[indices]
        self.rewards = episodes.rewards[indices]
        self.discounts = GAMMA * ~terminated[indices]
        self.metrics = dict(zip(agent.metric_names, agent.update(replay)[0], strict=True))

    def run_mlp(self, name, inputs):
        weights = self.networks[name]
        hidden = np.maximum(inputs @ weights["head.weight0"] + weights["head.bias0"], 0)
        return hidden @ weights["head.weight1"] + weights["head.bias1"]

    def compute_q(self, name, observations, actions):
        return self.run_mlp(name, np.hstack([observations, actions]))[..., 0]

    def sample_actions(self, observations, noise):
        outputs = self.run_mlp("actor", observations)[0]
        std = np.exp(-6 + 7 / (1 + np.exp(-outputs[:, 2:] - 1.5)))
        actions = np.tanh(outputs[:, :2] + std * noise)
        densities = np.exp(-(noise**2) / 2) / np.sqrt(2 * np.pi) / std / (1 - actions**2)
        return actions, np.log(densities.prod(1))

    def compute_td_loss(self, next_values):
        q_values = self.compute_q("critic", self.observations, self.actions)
        return ((q_values - self.rewards - self.discounts * next_values) ** 2).mean()


def test_sac_losses_match_numpy():
    reference = Reference(ed.SAC, initial_temperature=0.3)

    def compute_soft_values(critic_name, observations, noise):
        actions, log_probs = reference.sample_actions(observations, noise)
        return reference.compute_q(critic_name, observations, actions).min(0) - 0.3 * log_probs

    next_values = compute_soft_values("target_critic", reference.next_observations, reference.noise[1])
    values = compute_soft_values("critic", reference.observations, reference.noise[0])
    assert reference.metrics["critic_loss"] == pytest.approx(reference.compute_td_loss(next_values), rel=1e-4)
    assert reference.metrics["actor_loss"] == pytest.approx(-values.mean(), rel=1e-4)


def test_cql_critic_loss_matches_numpy():
    reference = Reference(ed.SAC, conservatism=0.7)
    next_actions, _ = reference.sample_actions(reference.next_observations, reference.noise[1])
    next_values = reference.compute_q("target_critic", reference.next_observations, next_actions).min(0)
    policy_actions, _ = reference.sample_actions(reference.observations, reference.noise[0])
    candidates = [*erf(reference.noise[2:] / np.sqrt(2)), policy_actions, reference.actions]
    candidate_q = np.array([reference.compute_q("critic", reference.observations, actions) for actions in candidates])
    expected = reference.compute_td_loss(next_values) + 0.7 * (logsumexp(candidate_q, 0) - candidate_q[-1]).mean()
    assert reference.metrics["critic_loss"] == pytest.approx(expected, rel=1e-4)


def test_td3_losses_match_numpy():
    reference = Reference(ed.TD3, policy_delay=1, target_noise=0.9, target_noise_clip=0.8, saturation_penalty=0)
    target_actions = np.tanh(reference.run_mlp("target_actor", reference.next_observations)[0, :, :2])
    next_actions = np.clip(target_actions + np.clip(0.9 * reference.noise[0], -0.8, 0.8), -1, 1)
    next_values = reference.compute_q("target_critic", reference.next_observations, next_actions).min(0)
    policy_actions = np.tanh(reference.run_mlp("actor", reference.observations)[0, :, :2])
    first_q = reference.compute_q("critic", reference.observations, policy_actions)[0]
    assert reference.metrics["critic_loss"] == pytest.approx(reference.compute_td_loss(next_values), rel=1e-4)
    assert reference.metrics["actor_loss"] == pytest.approx(-first_q.mean(), rel=1e-4)
