from dataclasses import dataclass

import numpy as np
import pytest
import torch
from fixtures import SMALL_ENCODERS, ConstantRewardEnv, CounterEnv, get_weights, has_same_weights, make_sync_vector_env

import ecodrive as ed

OPTIONS = {"warmup_steps": 20, "updates_per_step": 1, "log_every": 10, "progress": False}
MEMBER_SETTINGS = [
    {"seed": 0, "max_grad_norm": 1.0},
    {"seed": 1, "max_grad_norm": 0.1, "learning_rate": 5e-4, "gamma": 0.5, "tau": 0.2, "leap": 1.0, "n_step": 2},
]


def make_agent(name="ffn", agent_type=ed.SAC, env=None, **settings):
    return agent_type(env or CounterEnv(), SMALL_ENCODERS[name], SMALL_ENCODERS[name], batch_size=8, **settings)


def make_envs(length=100):
    return make_sync_vector_env(lambda: CounterEnv(length), 2)


@pytest.mark.parametrize(("name", "agent_type"), [*((name, ed.SAC) for name in SMALL_ENCODERS), ("ffn", ed.TD3)])
def test_members_learn_what_they_would_alone(name, agent_type):
    members = [make_agent(name, agent_type, **settings) for settings in MEMBER_SETTINGS]
    histories = ed.train_population(members, [make_envs(), make_envs()], 38, **OPTIONS)
    for member, history, settings in zip(members, histories, MEMBER_SETTINGS, strict=True):
        expected = make_agent(name, agent_type, **settings)
        expected_history = ed.train(expected, make_envs(), 38, **OPTIONS)
        assert member.updates == expected.updates == 20
        np.testing.assert_allclose(get_weights(member), get_weights(expected), atol=1e-4)
        np.testing.assert_allclose(history.drop(columns="seconds"), expected_history.drop(columns="seconds"), rtol=1e-3)


def test_members_with_different_episode_lengths_make_all_their_updates():
    members = [make_agent(seed=seed) for seed in range(3)]
    replays = [ed.PrioritizedReplay(CounterEnv()) for _ in members]
    env_list = [make_envs(length) for length in (2, 5, 100)]
    histories = ed.train_population(members, env_list, 60, replays=replays, **OPTIONS)
    assert [member.updates for member in members] == [42] * 3
    assert [history.step.iloc[-1] for history in histories] == [60] * 3


def test_a_member_is_an_ordinary_agent_afterwards(tmp_path):
    member, neighbor = make_agent(seed=0), make_agent(seed=1)
    ed.train_population([member, neighbor], [make_envs(), make_envs()], 30, **OPTIONS)
    neighbor_weights = get_weights(neighbor)
    member.save(tmp_path)
    loaded = ed.SAC.load(tmp_path)
    for agent in (member, loaded):
        agent.update(member.replay, 5)
    assert has_same_weights(member, loaded)
    assert np.array_equal(get_weights(neighbor), neighbor_weights)


def test_a_diverging_member_does_not_affect_the_others():
    def train_beside(neighbor_reward):
        env_list = [ConstantRewardEnv(reward=neighbor_reward), ConstantRewardEnv()]
        members = [make_agent(env=env, seed=seed) for seed, env in enumerate(env_list)]
        return members[1], ed.train_population(members, env_list, 40, **OPTIONS)

    with pytest.warns(UserWarning, match=r"agents\[0\].*critic_loss"):
        survivor, histories = train_beside(1e30)
    assert has_same_weights(survivor, train_beside(1.0)[0])
    assert ["error" in history.attrs for history in histories] == [True, False]


@dataclass(frozen=True)
class FrozenProjection(ed.Encoder):
    def build(self, observation_size, action_size):
        return ProjectionModule(observation_size, 4).requires_grad_(False)


class ProjectionModule(torch.nn.Linear):
    def forward(self, window):
        return super().forward(window.observations)


@pytest.mark.parametrize(
    ("make_members", "message"),
    [
        (lambda: [make_agent("ffn"), make_agent("gru")], "actor"),
        (lambda: [make_agent(), make_agent(leap=0)], "leap"),
        (lambda: [make_agent(), make_agent(agent_type=ed.TD3)], "algorithm"),
        (lambda: [make_agent()] * 2, "own agent"),
        (lambda: [ed.SAC(CounterEnv(), FrozenProjection(), seed=seed) for seed in range(2)], "frozen parameters"),
    ],
)
def test_incompatible_members_raise_value_error(make_members, message):
    with pytest.raises(ValueError, match=message):
        ed.train_population(make_members(), [make_envs(), make_envs()], 30, **OPTIONS)


def test_a_shared_env_raises_value_error():
    with pytest.raises(ValueError, match="own env"):
        ed.train_population([make_agent(seed=0), make_agent(seed=1)], [CounterEnv()] * 2, 30, **OPTIONS)
