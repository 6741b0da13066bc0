"""Policies that are conditioned on the weight of time."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

import ecodrive as ed
from ecodrive.bus import BusVectorEnv, Corridor, PricedReward, Scenario


@pytest.fixture
def conditioned_policy():
    return ed.SAC(BusVectorEnv(time_kw=(10, 90)), ed.FFN(hidden=(8,))).policy


def test_each_episode_is_rewarded_with_the_weight_that_it_observes():
    rng = np.random.default_rng(0)
    scenarios = [Scenario.draw(Corridor(500), ed.bus.Bus(), rng) for _ in range(200)]
    envs = BusVectorEnv(200, scenarios=scenarios, time_kw=(10, 90))
    envs.reset(seed=0)
    observations, rewards, *_ = envs.step(np.zeros((200, 1)))
    weights_kw = 50 + 40 * observations[:, -1]
    assert np.quantile(weights_kw, [0, 0.5, 1]) == pytest.approx([10, 50, 90], abs=5)

    constant_envs = BusVectorEnv(1, scenarios=scenarios[:1], reward=PricedReward(float(weights_kw[0])))
    constant_envs.reset(seed=0)
    assert constant_envs.step([[0.0]])[1][0] == pytest.approx(rewards[0])


def test_fixed_feature_acts_as_the_observed_one(conditioned_policy):
    observations = np.random.default_rng(0).normal(size=30)
    expected = conditioned_policy.start()(np.append(observations, (70 - 50) / 40))
    policy = conditioned_policy.fix_features(time_kw=20).fix_features(time_kw=70)
    assert policy.spec.features == ed.bus.DEFAULT_FEATURES
    assert policy.start(gym.make("ecodrive/Bus-v0"))(observations) == pytest.approx(expected, abs=1e-5)


def test_saved_and_copied_policies_can_be_fixed_again(conditioned_policy, tmp_path):
    policy = conditioned_policy.fix_features(time_kw=20)
    policy.save(tmp_path)
    expected = conditioned_policy.fix_features(time_kw=70).start()(np.ones(30))
    for restored in (ed.Policy.load(tmp_path), pickle.loads(pickle.dumps(policy))):
        assert restored.fixed_features == {"time_kw": 20}
        assert restored.fix_features(time_kw=70).start()(np.ones(30)) == expected


@pytest.mark.parametrize("time_kw", [15, 110])
def test_tuned_policy_keeps_the_trip_time_on_other_runs(time_kw):
    corridor = Corridor(1_200, [300, 650, 950], traffic_per_h=0, dwell_spread=0)

    def measure_time_s(policy):
        return ed.bus.evaluate({"policy": policy}, 20, corridor=corridor).time_s.mean()

    time_s = measure_time_s(ed.pretrained("bus").fix_features(time_kw=time_kw))
    policy = ed.bus.tune_policy(ed.pretrained("bus"), time_s, corridor, runs=20)
    assert measure_time_s(policy) == pytest.approx(time_s, rel=0.003)
    assert policy.fixed_features["time_kw"] == pytest.approx(time_kw, rel=0.3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BusVectorEnv(time_kw=60), "pair"),
        (lambda: BusVectorEnv(time_kw=(60, 60)), "minimum < maximum"),
        (lambda: BusVectorEnv(time_kw=(0, 60), reward=PricedReward()), "time_kw=None"),
        (lambda: ed.pretrained("bus").fix_features(time_w=60), "no feature time_w"),
        (lambda: ed.pretrained("bus").fix_features(time_kw=np.nan), "time_kw"),
        (lambda: ed.bus.tune_policy(ed.bus.Krauss(), 300), "conditioned on time_kw"),
        (lambda: ed.bus.tune_policy(ed.pretrained("bus"), 100, runs=5), "time_s must be between"),
    ],
)
def test_invalid_argument_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
