"""The bus env's physics, features and rewards, against calculations by hand."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from fixtures import ConstantController
from gymnasium.utils.env_checker import check_env

import ecodrive as ed
from ecodrive.bus import Bus, BusVectorEnv, Corridor, Krauss, Scenario, Signal
from ecodrive.bus.features import BUILT_IN_FEATURES


def test_env_passes_gymnasium_checker():
    with pytest.warns(UserWarning, match="normalized"):
        check_env(gym.make("ecodrive/Bus-v0", render_mode="rgb_array").unwrapped, skip_close_check=True)


def test_energy_matches_work_calculated_by_hand():
    corridor = Corridor(1_000, grades=[(0, 0.02)], traffic_per_h=0, passengers=(20, 20), speed_limit_mps=10)
    results = ed.bus.evaluate({"a": ConstantController(1.0)}, 1, corridor=corridor, bus=Bus(auxiliary_spread_kw=0))

    # The bus accelerates to 10 m/s over 50 m, and cruises for 950 m.
    mass_kg = 14_000 + 20 * 70
    slope_rad = np.arctan(0.02)
    kinetic_j = mass_kg * 10**2 / 2
    rolling_and_grade_j = mass_kg * 9.81 * (0.008 * np.cos(slope_rad) + np.sin(slope_rad)) * 1_000
    drag_j = 1.2 / 2 * 0.6 * 8 * (10**2 / 2 * 50 + 10**2 * 950)
    expected_kwh = (kinetic_j + rolling_and_grade_j + drag_j) / 0.9 / 3.6e6 + 7.5 * 105 / 3600
    assert results.time_s[0] == pytest.approx(105, abs=0.11)
    assert results.energy_kwh[0] == pytest.approx(expected_kwh, rel=2e-3)


def test_traction_and_regeneration_power_are_limited():
    table = ed.bus.trace(ConstantController(3.0), bus=Bus(auxiliary_kw=0, auxiliary_spread_kw=0))
    power_kw = table.energy_kwh.diff() * 3600 / 0.1
    assert 0.98 * 240 / 0.9 < power_kw.max() < 240 / 0.9 + 0.1
    assert power_kw.min() == pytest.approx(-150 * 0.7)


def test_paper_preset_follows_paper_reward_and_energy_model():
    envs = ed.presets.bus_paper(corridor=Corridor(500, traffic_per_h=0)).envs
    observations, _ = envs.reset(seed=0)
    assert observations.shape == (1, 13)
    auxiliary_kwh = envs.quantities.auxiliary_kw[0] / 3600

    traction_kwh = 14_000 * (2**2 - 0**2) / 2 / 3.6e6
    assert envs.step([[2.0]])[1] == pytest.approx(-0.7 * (traction_kwh + auxiliary_kwh) + 0.2 * 2 / 10 - 0.1 * 2**2)
    regeneration_kwh = 0.25 * 14_000 * (2**2 - 1**2) / 2 / 3.6e6
    assert envs.step([[-1.0]])[1] == pytest.approx(-0.7 * (auxiliary_kwh - regeneration_kwh) + 0.2 * 1 / 10 - 0.1)


def test_missing_kinetic_energy_at_finish_is_charged():
    corridor = Corridor(300, passengers=(0, 0))
    results = ed.bus.evaluate({"slow": Krauss(speed_factor=0.5, sigma=0)}, 1, corridor=corridor)
    assert results.finish_kwh[0] == pytest.approx(14_000 * (14**2 - 7**2) / 2 / 0.9 / 3.6e6)


@pytest.mark.parametrize(("distance_m", "loss_probability"), [(600, 0.05), (800, 0.5), (1_000, 0.95)])
def test_spat_loss_follows_logistic_model(distance_m, loss_probability):
    envs = BusVectorEnv(3_000, corridor=Corridor(1_100, signals=[Signal(distance_m, 60, 30)], traffic_per_h=0))
    envs.reset(seed=0)
    quantities = envs.quantities
    assert 1 - quantities.signal_known.mean() == pytest.approx(loss_probability, abs=0.025)

    was_known = quantities.signal_known > 0
    previous_switch_s = quantities.signal_switch_s.copy()
    envs.step(np.zeros((3_000, 1)))
    is_stale = was_known & (quantities.signal_age_s > 0)
    assert is_stale.any()
    assert np.array_equal(quantities.signal_switch_s[is_stale], previous_switch_s[is_stale])


def test_features_do_not_depend_on_future_dwell_or_unreceived_spat():
    corridor = Corridor(2_000, [300], [Signal(450, 60, 30), Signal(1_900, 60, 30)])
    scenarios = [Scenario.draw(corridor, Bus(), np.random.default_rng(0)) for _ in range(2)]
    scenarios[1].stops["dwell_s"] += 9
    scenarios[1].signals["offset_ticks"][1] += 200
    envs = BusVectorEnv(2, scenarios=scenarios, features=list(BUILT_IN_FEATURES))
    envs.reset()
    for _ in range(20):
        observations, rewards, *_ = envs.step(np.ones((2, 1)))
        assert np.array_equal(observations[0], observations[1])
        assert rewards[0] == rewards[1]


def test_queue_at_red_delays_bus():
    corridor = Corridor(600, signals=[Signal(500, 120, 30, offset_s=80)], traffic_per_h=400)
    table = ed.bus.trace(Krauss(), corridor=corridor)
    before_green = table.set_index("time_s").loc[79.0]
    assert before_green.speed_mps < 0.01
    assert before_green.position_m < 485
    assert 2 <= before_green.leader_gap_m < 2.5
    without_traffic = ed.bus.trace(Krauss(), corridor=replace(corridor, traffic_per_h=0))
    assert table.time_s.iloc[-1] > without_traffic.time_s.iloc[-1] + 2


def test_world_trace_records_each_tick():
    envs = BusVectorEnv(2, corridor=Corridor(500, traffic_per_h=0), record=True)
    envs.reset(seed=0)
    envs.step([[1.0], [0.5]])
    ticks = np.arange(11)
    assert envs.world.trace[:, :11, 1] == pytest.approx(np.outer([0.1, 0.05], ticks))
    assert envs.world.trace[0, :11, 0] == pytest.approx(np.cumsum(0.01 * ticks))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BusVectorEnv(interval_s=0.25), "interval_s must be a multiple"),
        (lambda: BusVectorEnv(0), "num_envs"),
        (lambda: BusVectorEnv(backend="vissim"), "backend"),
        (lambda: ed.bus.evaluate({"a": Krauss(glosa=True)}, 1), "sumo"),
        (lambda: ed.bus.evaluate({"a": ed.bus.DP()}, 1), "traffic_per_h"),
    ],
)
def test_invalid_argument_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
