"""The truck env's Gymnasium interface and argument checks."""

import gymnasium as gym
import numpy as np
import pytest
from fixtures import ConstantController
from gymnasium.utils.env_checker import check_env

import ecodrive as ed
from ecodrive.truck import DP, ECMS, Battery, Cycle, Thermostat, Truck, TruckEnv, TruckVectorEnv

ENV_ID = "ecodrive/Truck-v0"
SHORT_CYCLE = Cycle(np.linspace(10, 15, 21))
WHOLE_TRIP = {"cycles": [SHORT_CYCLE], "slice_s": None, "demand_scale": (1, 1)}


def test_env_passes_gymnasium_checker():
    assert check_env(gym.make(ENV_ID).unwrapped) is None


def test_single_env_matches_vector_env():
    single = ed.collect(ConstantController(), gym.wrappers.RecordEpisodeStatistics(gym.make(ENV_ID, slice_s=20)), 70)
    vector = ed.collect(ConstantController(), gym.make_vec(ENV_ID, 1, slice_s=20), 70)
    assert np.array_equal(single.next_observations, vector.next_observations)
    assert np.array_equal(single.rewards, vector.rewards)


def test_custom_feature_and_reward_read_quantities():
    feature = ed.Feature("soc_error", lambda quantities: quantities.soc - quantities.target_soc, scale=0.5)
    env = gym.make(
        ENV_ID, features=[feature], reward=lambda quantities: -quantities.fuel_g, target_soc=0.6, **WHOLE_TRIP
    )
    observation, _ = env.reset(seed=0)
    assert observation == pytest.approx([0.5])
    reward = env.step(np.float32([1, 1]))[1]
    assert reward == -env.unwrapped.quantities.fuel_g[0] < -10


@pytest.mark.parametrize("name", ["row", "last_row", "stop_row"])
def test_features_cannot_read_internal_fields(name):
    with pytest.raises(ValueError, match="internal"):
        TruckEnv(features=[ed.Feature(name)], **WHOLE_TRIP)
    with pytest.raises(AttributeError, match="internal"):
        TruckEnv(features=[ed.Feature("leak", lambda quantities: getattr(quantities, name))], **WHOLE_TRIP).reset()


def test_info_has_totals_of_each_episode():
    expected = ed.truck.trace(ConstantController([0.5, 0.5]), SHORT_CYCLE)
    env = gym.make(ENV_ID, **WHOLE_TRIP)
    for _ in range(2):
        env.reset()
        *running_infos, final_info = [env.step(np.float32([0.5, 0.5]))[4] for _ in range(SHORT_CYCLE.duration_s)]
        assert not any(running_infos)
        assert final_info == pytest.approx({"fuel_g": expected.fuel_g.sum(), "final_soc": expected.soc.iloc[-1]})


def test_max_episode_steps_truncates_episodes():
    envs = gym.make_vec(ENV_ID, 2, max_episode_steps=3, **WHOLE_TRIP)
    envs.reset(seed=0)
    truncated = [envs.step(np.zeros((2, 2)))[3].all() for _ in range(7)]
    assert truncated == [False, False, True, False, False, False, True]


@pytest.mark.parametrize("mask", [[True] * 5, [True], [[True, True]]])
def test_reset_mask_with_wrong_shape_raises_value_error(mask):
    envs = TruckVectorEnv(2, **WHOLE_TRIP)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="reset_mask"):
        envs.reset(options={"reset_mask": np.array(mask)})


def test_partial_first_reset_raises_value_error():
    envs = TruckVectorEnv(2, **WHOLE_TRIP)
    with pytest.raises(ValueError, match="first reset"):
        envs.reset(options={"reset_mask": np.array([True, False])})


def test_in_order_cycles_through_trips():
    cycles = [Cycle([speed_mps] * 5) for speed_mps in (10, 20)]
    envs = TruckVectorEnv(5, cycles=cycles, in_order=True, slice_s=None)
    envs.reset(seed=0)
    assert envs.quantities.speed_mps.tolist() == [10, 20, 10, 20, 10]


@pytest.mark.parametrize("slice_s", [None, 1, 2, 10**12])
def test_episodes_stay_within_shortest_trip(slice_s):
    envs = TruckVectorEnv(16, cycles=[Cycle([3, 4])], slice_s=slice_s)
    episodes = ed.collect(ConstantController(), envs, 64)
    assert episodes.terminated.all()


def test_single_env_resets_when_stepped_past_trip_end():
    env = TruckEnv(**WHOLE_TRIP)
    env.reset(seed=0)
    for _ in range(SHORT_CYCLE.duration_s + 1):
        env.step([0, 0])
    assert env.quantities.time_s[0] == 0


@pytest.mark.parametrize("max_episode_steps", [7, 20, 50])
def test_dp_repeats_its_plan_under_max_episode_steps(max_episode_steps):
    settings = {"initial_soc": 0.5, "target_soc": 0.5}
    expected = ed.truck.trace(DP(), SHORT_CYCLE, **settings).soc[min(max_episode_steps, SHORT_CYCLE.duration_s)]
    for make_env in (gym.make, gym.make_vec):
        env = make_env(ENV_ID, max_episode_steps=max_episode_steps, **settings, **WHOLE_TRIP)
        episodes = ed.collect(DP(), env, 45)
        final_socs = episodes.next_observations[episodes.last, 0][:-1] * 0.35 + 0.5
        assert len(final_socs) >= 2
        assert final_socs == pytest.approx(expected, abs=1e-6)


def test_dp_can_start_within_episode():
    envs = TruckVectorEnv(initial_soc=0.5, target_soc=0.5, cycles=[Cycle([10] * 60)], slice_s=None)
    observations, _ = envs.reset(seed=0)
    envs.step([[-1, -1]])
    action_function = DP().start(envs)
    for _ in range(58):
        observations, _, _, _, info = envs.step(action_function(observations, np.zeros(1), np.zeros(1, bool)))
    assert info["final_soc"] == pytest.approx([0.5], abs=1e-4)


@pytest.mark.parametrize("baseline", [DP(), ECMS(), Thermostat()])
def test_baseline_under_action_wrapper_raises_value_error(baseline):
    env = gym.wrappers.RescaleAction(gym.make(ENV_ID, **WHOLE_TRIP), np.float32(0), np.float32(1))
    with pytest.raises(ValueError, match="RescaleAction"):
        ed.episode_returns(baseline, env, 1)


@pytest.mark.parametrize("baseline", [DP(), ECMS(), Thermostat()])
def test_baseline_is_unaffected_by_observation_wrapper(baseline):
    env = gym.make(ENV_ID, initial_soc=0.1, target_soc=0.12, **WHOLE_TRIP)
    expected = ed.episode_returns(baseline, env, 1)
    assert ed.episode_returns(baseline, gym.wrappers.NormalizeObservation(env), 1) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_envs": 0}, "num_envs"),
        ({"target_soc": 16.5}, "target_soc"),
        ({"target_soc": np.nan}, "target_soc"),
        ({"initial_soc": []}, "initial_soc"),
        ({"initial_soc": [0.5, np.nan]}, "initial_soc"),
        ({"laps": (0, 1)}, r"laps\[0\] must be an integer >= 1, got 0"),
        ({"laps": (2, 1)}, r"laps\[1\]"),
        ({"laps": 3}, "laps must be a pair"),
        ({"demand_scale": ()}, "demand_scale must be a pair"),
        ({"demand_scale": (1, np.nan)}, r"demand_scale\[1\]"),
        ({"slice_s": 0}, "slice_s"),
        ({"slice_s": 10**30}, "slice_s"),
        ({"stated_length": np.inf}, "stated_length"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
        ({"features": ["sok"]}, "Unknown feature sok"),
        ({"features": []}, "feature"),
    ],
)
def test_invalid_env_argument_raises_value_error(settings, message):
    with pytest.raises(ValueError, match=message):
        TruckVectorEnv(**WHOLE_TRIP | settings)


@pytest.mark.parametrize("cycles", [[], ["hwfet"]])
def test_invalid_cycles_raise_type_error(cycles):
    with pytest.raises(TypeError, match="cycles"):
        TruckVectorEnv(cycles=cycles)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Truck(mass_kg=-1), "mass_kg"),
        (lambda: Battery(cell_ocv_v=[3.0]), "cell_ocv_v"),
        (lambda: Battery(cell_ocv_v=[3.0, np.nan, 4.0]), "cell_ocv_v"),
        (lambda: Battery(cell_resistance_ohm=1), "cell_resistance_ohm=1"),
        (lambda: Cycle([0, np.nan, 3]), "second 1"),
        (lambda: Cycle([0, 1], grade=4), "grade"),
        (lambda: TruckEnv(truck=Truck(generator_ratio=100)), "generator_ratio=100"),
        (lambda: TruckEnv(truck=Truck(engine=Truck().engine.scaled(1))), "losses"),
        (lambda: ed.truck.trace(ConstantController(np.nan), Cycle([0, 1])), "not finite"),
    ],
)
def test_invalid_argument_raises_value_error(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_paper_preset_randomizes_soc_laps_and_demand():
    preset = ed.presets.truck_paper(ed.DT(context=4), ed.GRU(context=2), num_envs=400)
    preset.envs.reset(seed=0)
    quantities = preset.envs.quantities
    assert set(quantities.soc.round(6)) == {0.45, 0.55, 0.65, 0.75, 0.85}
    assert set(quantities.last_row - quantities.row) == {765 * lap_count for lap_count in range(1, 11)}
    assert 0.5 <= quantities.demand_scale.min() < 0.55
    assert 1.45 < quantities.demand_scale.max() <= 1.5
