import gymnasium as gym
import numpy as np
import pytest
from fixtures import ConstantController, CounterEnv, make_sync_vector_env
from gymnasium.vector import AutoresetMode

import ecodrive as ed


@pytest.mark.parametrize("info_as_list", [False, True])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_gives_the_true_transitions(mode, info_as_list):
    envs = make_sync_vector_env(CounterEnv, 1, autoreset_mode=mode)
    if info_as_list:
        envs = gym.wrappers.vector.DictInfoToList(envs)
    episodes = ed.collect(ConstantController(0.5), envs, steps=9)
    expected = np.array([(episode, time) for episode in range(3) for time in range(3)])
    assert np.array_equal(episodes.observations, expected)
    assert np.array_equal(episodes.next_observations, expected + np.array([0, 1]))
    assert np.flatnonzero(episodes.last).tolist() == [2, 5, 8]
    assert np.flatnonzero(episodes.terminated).tolist() == [2, 8]
    assert episodes.returns.tolist() == [1.5, 1.5, 1.5]


class InPlaceScalingEnv(CounterEnv):
    def step(self, action):
        action *= 0.5
        return super().step(action)


def test_an_env_that_scales_its_action_in_place_gets_a_copy(tmp_path):
    policy = ed.SAC(CounterEnv()).policy
    expected_actions = ed.collect(policy, CounterEnv(), 6).actions
    assert np.array_equal(ed.collect(policy, InPlaceScalingEnv(), 6).actions, expected_actions)
    for steps in (10, 20):
        history = ed.train(ed.SAC(CounterEnv()), InPlaceScalingEnv(), steps, checkpoint=tmp_path, progress=False)
    assert history.step.tolist() == [10, 20]
