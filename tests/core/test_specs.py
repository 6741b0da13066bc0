"""A policy knows its features, wrappers and action bounds, and a mismatch is handled or is an error."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from fixtures import CounterEnv
from gymnasium.wrappers import vector as vector_wrappers

import ecodrive as ed

CYCLE = ed.truck.Cycle(ed.truck.cycle("us06").speed[:30])


def make_trucks(**settings):
    return gym.make_vec("ecodrive/Truck-v0", 2, cycles=[CYCLE], **settings)


def make_truck():
    return gym.make("ecodrive/Truck-v0", cycles=[CYCLE])


def make_env_with_actions(action_space):
    env = CounterEnv()
    env.action_space = action_space
    return env


def test_a_policy_selects_its_features_by_name():
    narrow_envs = make_trucks(features=["demand_kw", ed.Feature("soc", center=0.1, scale=2)])
    policy = ed.SAC(narrow_envs).policy
    expected_actions = ed.collect(policy, narrow_envs, 20).actions
    assert ed.collect(policy, make_trucks(), 20).actions == pytest.approx(expected_actions, abs=1e-5)
    with pytest.raises(ValueError, match="Missing feature demand_kw"):
        policy.start(make_trucks(features=["soc"]))


def test_a_custom_feature_is_not_replaced_by_a_built_in_one_of_the_same_name():
    feature = ed.Feature("soc", lambda quantities: quantities.soc - quantities.target_soc)
    policy = ed.SAC(make_trucks(features=[feature])).policy
    with pytest.raises(ValueError, match="soc has a custom compute function"):
        policy.start(make_trucks())
    with pytest.raises(ValueError, match="Missing feature soc"):
        ed.truck.trace(policy, CYCLE)
    assert len(ed.truck.trace(policy, CYCLE, features=[feature])) == 30


WRAPPED_ENVS = {
    "NormalizeObservation-vector": lambda: vector_wrappers.NormalizeObservation(make_trucks()),
    "NormalizeObservation-single": lambda: gym.wrappers.NormalizeObservation(make_truck()),
    "NormalizeObservation-sync": lambda: make_trucks(
        vectorization_mode="sync", wrappers=[gym.wrappers.NormalizeObservation]
    ),
    "RescaleAction-vector": lambda: vector_wrappers.RescaleAction(make_trucks(), np.float32(0), np.float32(1)),
    "FrameStackObservation-single": lambda: gym.wrappers.FrameStackObservation(make_truck(), 2),
}


@pytest.mark.parametrize("name", WRAPPED_ENVS)
def test_a_wrapper_mismatch_is_named_in_both_directions(name, tmp_path):
    wrapper_name = name.partition("-")[0]
    wrapped_env = WRAPPED_ENVS[name]()
    with pytest.raises(ValueError, match=wrapper_name):
        ed.collect(ed.pretrained("truck"), wrapped_env, 5)
    ed.SAC(wrapped_env).policy.save(tmp_path)
    policy = ed.Policy.load(tmp_path)
    assert len(ed.collect(policy, wrapped_env, 6)) == 6
    with pytest.raises(ValueError, match=wrapper_name):
        policy.start(make_trucks())
    with pytest.raises(ValueError, match=wrapper_name):
        ed.truck.trace(policy, CYCLE)


def test_a_policy_trained_under_normalization_does_not_claim_the_raw_scaling():
    spec = ed.SAC(vector_wrappers.NormalizeObservation(make_trucks())).policy.spec
    assert "soc" not in spec.features


@pytest.mark.parametrize(
    "wrap",
    [vector_wrappers.RecordEpisodeStatistics, vector_wrappers.FlattenObservation, gym.vector.VectorWrapper],
)
def test_wrappers_that_change_nothing_are_accepted(wrap):
    policy = ed.pretrained("truck")
    assert np.array_equal(
        ed.collect(policy, wrap(make_trucks()), 8).actions, ed.collect(policy, make_trucks(), 8).actions
    )


class UndeclaredScaling(gym.Wrapper):
    def step(self, action):
        observation, *rest = self.env.step(action)
        return 2 * observation, *rest


def test_an_undeclared_observation_wrapper_is_named_unless_it_claims_to_preserve_the_spec():
    env = UndeclaredScaling(make_truck())
    with pytest.raises(ValueError, match="UndeclaredScaling"):
        ed.collect(ed.pretrained("truck"), env, 5)
    env.preserves_spec = True
    assert len(ed.collect(ed.pretrained("truck"), env, 5)) == 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_saturated_actions_stay_inside_the_space(dtype):
    env = make_env_with_actions(gym.spaces.Box(0.1, 0.4, (1,), dtype))
    act = ed.SAC(env, ed.FFN(hidden=())).policy.start(env)
    actions = [act(observation) for observation in np.random.default_rng(0).normal(0, 1e5, (40, 2))]
    assert np.ptp(actions) == pytest.approx(0.3)
    assert all(env.action_space.contains(action) for action in actions)


def test_unusable_action_spaces_raise_errors_with_a_remedy():
    with pytest.raises(TypeError, match="round the action"):
        ed.SAC(make_env_with_actions(gym.spaces.Box(0, 5, (1,), np.int64)))
    with pytest.raises(ValueError, match="remove any ClipAction"):
        ed.SAC(gym.wrappers.ClipAction(CounterEnv()))


@pytest.mark.parametrize(
    ("vector_type", "make_other_env"),
    [
        (gym.vector.SyncVectorEnv, lambda: gym.make("ecodrive/Bus-v0", features=ed.bus.DEFAULT_FEATURES[::-1])),
        (gym.vector.AsyncVectorEnv, lambda: gym.wrappers.StickyAction(gym.make("ecodrive:ecodrive/Bus-v0"), 0.5)),
    ],
    ids=["feature_order", "wrapper"],
)
def test_sub_envs_with_different_specs_raise_value_error(vector_type, make_other_env):
    envs = vector_type([lambda: gym.make("ecodrive:ecodrive/Bus-v0"), make_other_env])
    with closing(envs), pytest.raises(ValueError, match="All sub-envs"):
        ed.Spec.of(envs)
