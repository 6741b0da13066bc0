"""Resets, scenario sequences, ``info``, wrappers and hidden fields."""

import gymnasium as gym
import numpy as np
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.bus import BusVectorEnv, Corridor, Signal

SHORT_CORRIDOR = Corridor(200, [80], [Signal(150, 30, 20)], dwell_s=3)


@pytest.fixture(scope="module")
def scenarios():
    envs = BusVectorEnv(6, corridor=SHORT_CORRIDOR)
    envs.reset(seed=0)
    return list(envs.scenarios.values())


def get_scenario_indices(envs, scenarios):
    """Identify each env's scenario by its auxiliary load."""
    loads_kw = [scenario.auxiliary_kw for scenario in scenarios]
    return [loads_kw.index(load_kw) for load_kw in envs.unwrapped.quantities.auxiliary_kw]


def run_until_episode_ends(env, action):
    """Return ``terminated``, ``truncated`` and ``info`` of the last step."""
    while True:
        _, _, terminated, truncated, info = env.step(action)
        if np.any(terminated | truncated):
            return terminated, truncated, info


def test_repeated_and_masked_resets_play_next_scenario(scenarios):
    envs = BusVectorEnv(2, scenarios=scenarios)
    envs.reset(seed=0)
    assert get_scenario_indices(envs, scenarios) == [0, 1]
    envs.reset()
    assert get_scenario_indices(envs, scenarios) == [2, 3]
    envs.reset(options={"reset_mask": np.array([False, True])})
    assert get_scenario_indices(envs, scenarios) == [2, 5]
    envs.reset()
    assert get_scenario_indices(envs, scenarios) == [4, 1]
    envs.reset(seed=7)
    assert get_scenario_indices(envs, scenarios) == [0, 1]


def test_single_env_plays_scenarios_in_turn(scenarios):
    env = gym.make("ecodrive/Bus-v0", scenarios=scenarios[:3])
    indices = []
    for seed in (0, None, None, None, None, 0):
        env.reset(seed=seed)
        indices += get_scenario_indices(env, scenarios)
    assert indices == [0, 1, 2, 0, 1, 0]


def test_partial_first_reset_raises_value_error():
    with pytest.raises(ValueError, match="first reset"):
        BusVectorEnv(2).reset(options={"reset_mask": np.array([True, False])})


@pytest.mark.parametrize("mask_length", [1, 3])
def test_reset_mask_of_wrong_length_raises_value_error(mask_length):
    envs = BusVectorEnv(2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="reset_mask"):
        envs.reset(options={"reset_mask": np.ones(mask_length, bool)})


def test_final_info_equals_evaluation_result():
    class RecordingController(ConstantController):
        def start(self, envs):
            self.scenario = envs.scenarios[0]
            return super().start(envs)

    controller = RecordingController(0.3)
    results = ed.bus.evaluate({"a": controller}, 1, corridor=SHORT_CORRIDOR)
    assert abs(results.finish_kwh[0]) > 0.01

    env = gym.make("ecodrive/Bus-v0", scenarios=[controller.scenario])
    env.reset()
    _, _, info = run_until_episode_ends(env, [0.3])
    assert info == pytest.approx({"energy_kwh": results.energy_kwh[0], "time_s": results.time_s[0]}, rel=1e-12)


def test_max_episode_steps_truncates_with_totals_so_far():
    envs = gym.make_vec("ecodrive/Bus-v0", 2, max_episode_steps=10)
    envs.reset(seed=0)
    terminated, truncated, info = run_until_episode_ends(envs, np.zeros((2, 1)))
    assert truncated.all()
    assert not terminated.any()
    assert info["time_s"] == pytest.approx([10, 10])
    assert info["energy_kwh"] == pytest.approx(envs.quantities.auxiliary_kw * 10 / 3600)
    assert info["_energy_kwh"].all()


@pytest.mark.parametrize("name", ["gap_m", "seed", "tick"])
def test_internal_field_cannot_be_a_feature(name):
    with pytest.raises(ValueError, match="internal"):
        BusVectorEnv(features=[ed.Feature(name)])
    with pytest.raises(AttributeError, match="internal"):
        BusVectorEnv(features=[ed.Feature("custom", lambda quantities: getattr(quantities, name))]).reset()


def test_reward_may_read_internal_fields():
    envs = BusVectorEnv(reward=lambda quantities: quantities.tick)
    envs.reset(seed=0)
    assert envs.step([[0.0]])[1] == [10]


@pytest.mark.parametrize("baseline", [ed.bus.Krauss(), ed.bus.IDM(), ed.bus.Advisory(), ed.bus.DP()], ids=repr)
def test_baseline_under_action_wrapper_raises_value_error(baseline):
    env = gym.make("ecodrive/Bus-v0", corridor=Corridor(100, traffic_per_h=0))
    with pytest.raises(ValueError, match="RescaleAction"):
        ed.episode_returns(baseline, gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1)), 1)


def test_baseline_is_unaffected_by_observation_wrapper():
    envs = BusVectorEnv(2, corridor=SHORT_CORRIDOR)
    expected = ed.episode_returns(ed.bus.Krauss(), envs, 2)
    actual = ed.episode_returns(ed.bus.Krauss(), gym.wrappers.vector.NormalizeObservation(envs), 2)
    assert np.array_equal(actual, expected)


def test_config_holds_settings_that_decide_episodes(scenarios):
    config = BusVectorEnv(corridor=SHORT_CORRIDOR, v2i_loss=False, interval_s=0.5).get_config()
    assert config["corridor"] == [SHORT_CORRIDOR]
    assert config["v2i_loss"] is False
    assert config["interval_s"] == 0.5
    config = BusVectorEnv(scenarios=scenarios).get_config()
    assert [scenario.seed for scenario in config["scenarios"]] == [scenario.seed for scenario in scenarios]
