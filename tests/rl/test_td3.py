import gymnasium as gym
import numpy as np
import pytest
from fixtures import SMALL_ENCODERS, CounterEnv, make_filled_replay

import ecodrive as ed


def test_td3_solves_pendulum():
    env = gym.make("Pendulum-v1")
    agent = ed.TD3(env, ed.FFN(hidden=(64, 64)), ed.FFN(hidden=(64, 64)), compile=False)
    ed.train(agent, env, 6_000, progress=False)
    assert ed.episode_returns(agent.policy, gym.make_vec("Pendulum-v1", 20), 20).mean() > -250


def test_actor_and_targets_change_only_in_delayed_updates():
    agent = ed.TD3(CounterEnv(), SMALL_ENCODERS["ffn"], SMALL_ENCODERS["ffn"], policy_delay=3)
    replay = make_filled_replay()
    for update_number in range(1, 7):
        before = agent.state_dict()["networks"]
        metrics = agent.update(replay)
        after = agent.state_dict()["networks"]
        changed = {name for name in after if not np.array_equal(after[name]["head.bias0"], before[name]["head.bias0"])}
        is_delayed_update = update_number % 3 == 0
        assert changed == (set(after) if is_delayed_update else {"critic"})
        assert np.isfinite(metrics).all() == is_delayed_update


def test_exploration_is_uniform_at_first_and_then_gaussian():
    envs = gym.make_vec("Pendulum-v1", 400)
    agent = ed.TD3(envs, SMALL_ENCODERS["ffn"], SMALL_ENCODERS["ffn"], exploration_noise=0.1)
    observations = np.zeros((400, 3))
    explore = agent.start_exploration(envs)
    assert explore(observations).std() == pytest.approx(4 / np.sqrt(12), rel=0.1)
    agent.updates = 1
    assert explore(observations).std() == pytest.approx(0.2, rel=0.1)
    assert agent.policy.start(envs, np.random.default_rng(0))(observations).std() == pytest.approx(0.2, rel=0.2)


def test_loading_another_algorithm_raises_load_error(tmp_path):
    ed.TD3(CounterEnv()).save(tmp_path)
    with pytest.raises(ed.LoadError, match="TD3 agent, not a SAC"):
        ed.SAC.load(tmp_path)
