"""Small envs, controllers and helpers whose right answers are known."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np

import ecodrive as ed

ROOT_DIRECTORY = Path(__file__).parents[1]
VERSION_1_DIRECTORY = ROOT_DIRECTORY / "tests" / "stored" / "1"
SMALL_ENCODERS = {
    "ffn": ed.FFN(hidden=(16,)),
    "gru": ed.GRU(context=4, width=16, layers=2, hidden=(16,)),
    "dt": ed.DT(context=6, width=16, heads=2, hidden=(16,)),
}


class CounterEnv(gym.Env):
    """Observes (episode, step), and rewards the normalized action. Even episodes terminate, odd ones are truncated."""

    observation_space = gym.spaces.Box(-1e6, 1e6, (2,))

    def __init__(self, length=3, bound=1.0):
        self.length = length
        self.episode = -1
        self.action_space = gym.spaces.Box(-bound, bound, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode = 0 if seed is not None else self.episode + 1
        self.time = 0
        return np.float32([self.episode, 0]), {}

    def step(self, action):
        self.time += 1
        is_done = self.time == self.length
        reward = float(action[0] / self.action_space.high[0])
        terminated = is_done and self.episode % 2 == 0
        return np.float32([self.episode, self.time]), reward, terminated, is_done and not terminated, {}


class ConstantRewardEnv(gym.Env):
    """Never terminates, and is truncated every five steps."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, observation=0.0, reward=1.0):
        self.observation = np.float32([observation])
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return self.observation, self.reward, False, self.time == 5, {}


class MemoryEnv(gym.Env):
    """Shows a cue of ±1 at the first step only. The fourth action's reward is cue x action."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.cue = self.np_random.choice([-1.0, 1.0])
        return np.float32([self.cue, 0]), {}

    def step(self, action):
        self.time += 1
        terminated = self.time == 4
        reward = float(self.cue * action[0]) if terminated else 0.0
        return np.float32([0, self.time / 4]), reward, terminated, False, {}


class ConstantController:
    """Repeats one action. Without one, it draws uniform actions."""

    def __init__(self, action=None, seed=0):
        self.action = action
        self.seed = seed

    def start(self, envs):
        rng = np.random.default_rng(self.seed)
        space = envs.action_space
        if self.action is None:
            return lambda *_: rng.uniform(space.low, space.high)
        return lambda *_: np.broadcast_to(self.action, space.shape)


def make_sync_vector_env(make_env, num_envs, **settings):
    return gym.vector.SyncVectorEnv([make_env] * num_envs, **settings)


def make_filled_replay(replay_type=None):
    """Return a buffer with 100 random transitions of `CounterEnv`."""
    replay = (replay_type or ed.SequenceReplay)(CounterEnv())
    replay.extend(ed.collect(ConstantController(), CounterEnv(length=50), 100))
    return replay


def load_example_agent_type():
    return runpy.run_path(str(ROOT_DIRECTORY / "examples" / "own_agent.py"))["DDPG"]


def get_weights(agent):
    """Return the weights of all of a built-in agent's networks as one vector."""
    state = agent.state_dict()
    networks = [state["policy"]["actor"], *state["networks"].values()]
    return np.concatenate([array.ravel() for arrays in networks for array in arrays.values()])


def has_same_weights(agent, other_agent):
    return np.array_equal(get_weights(agent), get_weights(other_agent))
