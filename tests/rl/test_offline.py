import gymnasium as gym
import numpy as np
import pytest
from fixtures import SMALL_ENCODERS, ConstantController, CounterEnv

import ecodrive as ed
from ecodrive.rl.algorithms.qdt import compute_window_returns, relabel_returns

SMALL_NETWORKS = {"actor": SMALL_ENCODERS["ffn"], "critic": SMALL_ENCODERS["ffn"]}


def test_relabelled_returns_match_a_manual_calculation():
    rewards = np.array([1.0, 2, 3, 1, 1])
    next_values = np.array([4.0, 7, 99, 0, 5])
    terminated = np.array([0, 0, 1, 0, 0], bool)
    last = np.array([0, 0, 1, 0, 1], bool)
    returns = relabel_returns(rewards, next_values, terminated, last)
    assert returns.tolist() == [1 + 9, 2 + 7, 3, 1 + 6, 1 + 5]
    window_rows = np.array([[0, 1, 2], [0, 0, 1]])
    assert compute_window_returns(rewards, returns, window_rows).tolist() == [[6, 5, 3], [11, 10, 9]]


class ForkEnv(gym.Env):
    """From the start, going left ends with 0.5. Going right leads to a fork, where right gives 1 and left 0."""

    observation_space = gym.spaces.Box(0, 1, (3,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    START, SIDE_ENTRANCE, FORK = np.eye(3, dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        self.is_at_fork = False
        return self.START, {}

    def step(self, action):
        goes_right = bool(action[0] > 0)
        if self.is_at_fork:
            return self.FORK, float(goes_right), True, False, {}
        self.is_at_fork = True
        return self.FORK, 0.0 if goes_right else 0.5, not goes_right, False, {}


def make_stitching_dataset():
    """No episode from the start has a return of 1: the good second half comes from another entrance."""
    episodes = [
        [(ForkEnv.START, -0.7, 0.5)],
        [(ForkEnv.START, 0.7, 0), (ForkEnv.FORK, -0.7, 0)],
        [(ForkEnv.SIDE_ENTRANCE, 0.7, 0), (ForkEnv.FORK, 0.7, 1)],
    ] * 60
    steps = [step for episode in episodes for step in episode]
    observations, actions, rewards = map(np.array, zip(*steps, strict=True))
    last = np.concatenate([np.arange(len(episode)) == len(episode) - 1 for episode in episodes])
    noisy_actions = actions[:, None] + np.random.default_rng(0).uniform(-0.25, 0.25, (len(steps), 1))
    next_observations = np.tile(ForkEnv.FORK, (len(steps), 1))
    return ed.Episodes(ed.Spec.of(ForkEnv()), observations, noisy_actions, rewards, next_observations, last, last)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("relabel", "expected_return"), [(True, 1.0), (False, 0.5)])
def test_qdt_stitches_where_dt_does_not(relabel, expected_return, seed):
    cql = {"actor": ed.FFN(hidden=(32, 32)), "critic": ed.FFN(hidden=(32, 32)), "learning_rate": 3e-3}
    qdt = ed.QDT(ForkEnv(), ed.DT(context=2, width=16, hidden=(32,)), relabel=relabel, cql=cql, seed=seed)
    qdt.fit(make_stitching_dataset(), 900, progress=False)
    assert ed.episode_returns(qdt.policy, ForkEnv(), 1)[0] == expected_return


@pytest.mark.parametrize(
    "make_learner",
    [
        lambda spec: ed.QDT(spec, SMALL_ENCODERS["dt"], ambition=0.8, cql=SMALL_NETWORKS),
        lambda spec: ed.QDT(spec, SMALL_ENCODERS["ffn"], relabel=False),
        lambda spec: ed.CQL(spec, **SMALL_NETWORKS),
    ],
    ids=["qdt", "cloning", "cql"],
)
def test_a_loaded_offline_agent_acts_and_continues_alike(tmp_path, make_learner):
    episodes = ed.collect(ConstantController(), CounterEnv(length=8), 80)
    learner = make_learner(episodes.spec)
    learner.fit(episodes, 5, progress=False)
    learner.save(tmp_path)
    online_episodes = ed.collect(ed.Policy.load(tmp_path), CounterEnv(length=8), 8)
    act = learner.policy.start()
    assert np.array([act(row) for row in online_episodes.observations]) == pytest.approx(online_episodes.actions)
    loaded = type(learner).load(tmp_path)
    assert loaded.fit(online_episodes, 5, progress=False).equals(learner.fit(online_episodes, 5, progress=False))


@pytest.mark.parametrize("agent_type", [ed.SAC, ed.TD3])
def test_hand_over_clones_the_actions_and_seeds_the_buffer(agent_type):
    envs = gym.make_vec("ecodrive/Bus-v0", 8)
    agent = agent_type(envs, **SMALL_NETWORKS)
    episodes = ed.collect(ConstantController(1.2), envs, 800)
    ed.hand_over(agent, episodes, steps=300)
    assert len(agent.replay) == len(episodes)
    assert ed.collect(agent.policy, envs, 400).actions.mean() == pytest.approx(0.4, abs=0.05)


class CueRewardEnv(CounterEnv):
    """Observes nothing, and gives a reward of ±1 at random."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        _, _, terminated, truncated, info = super().step(action)
        return np.zeros(2, np.float32), self.np_random.choice([-1.0, 1.0]), terminated, truncated, info


class RewardCopyingController:
    def start(self, envs):
        return lambda observations, rewards, first: (0.5 * rewards * ~first)[:, None]


def test_hand_over_clones_a_transformer_with_the_return_tokens_that_it_acts_with():
    env = CueRewardEnv(length=2)
    episodes = ed.collect(RewardCopyingController(), env, 200)
    agent = ed.SAC(env, ed.DT(context=2, width=16, hidden=(16,)), SMALL_ENCODERS["ffn"], batch_size=16)
    ed.hand_over(agent, episodes, steps=250)
    assert np.abs(ed.collect(agent.policy, env, 200).actions - episodes.actions).mean() < 0.05
