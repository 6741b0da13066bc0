"""The SUMO back end, and SUMO as an independent reference for the native one."""

import copy
import pickle
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.bus import Bus, Corridor, Krauss, Scenario, Signal
from ecodrive.bus.backends.sumo.additionals import write_additionals
from ecodrive.bus.physics.car_following import compute_following_speed_mps, compute_stopping_speed_mps
from ecodrive.bus.physics.signals import get_signal_phase

SHORT_CORRIDOR = Corridor(300, [100], [Signal(200, 40, 20)])


def evaluate_in_both_backends(driver, runs, **settings):
    return [ed.bus.evaluate({"a": driver}, runs, **settings, backend=name) for name in ("native", "sumo")]


@pytest.fixture
def sumo_envs():
    with closing(gym.make_vec("ecodrive/Bus-v0", 1, corridor=SHORT_CORRIDOR, backend="sumo", interval_s=0.1)) as envs:
        envs.reset(seed=0)
        yield envs


@pytest.mark.parametrize("driver", [Krauss(sigma=0), Krauss.gentle(), Krauss(0.8, 0.6, sigma=0)], ids=repr)
@pytest.mark.parametrize("bus", [Bus(), Bus.paper()], ids=["comfort_limits", "paper_limits"])
def test_deterministic_krauss_matches_sumo(driver, bus):
    # Short cycles make yellows frequent. The stops are at the start, before a stop line and at the finish line.
    signals = [Signal(153, 20, 8), Signal(330, 23, 9)]
    corridor = Corridor(450, [0, 150, 450], signals, speed_limits=[(380, 9)], traffic_per_h=0, dwell_s=6)
    native, sumo = evaluate_in_both_backends(driver, 5, corridor=corridor, bus=bus)
    assert sumo.time_s.to_numpy() == pytest.approx(native.time_s, abs=0.5)
    # Only SUMO's driver applies its speed factor to a lower limit ahead.
    tolerance = 0.005 if driver.speed_factor == 1 else 0.02
    assert sumo.energy_kwh.to_numpy() == pytest.approx(native.energy_kwh, rel=tolerance)
    assert sumo.violations.sum() == 0


@pytest.mark.parametrize("braking_mps2", [0.3, 0.45, 0.6, 0.9, 1.3])
def test_sumo_driver_dwells_at_finish_line(braking_mps2):
    driver = Krauss(braking_mps2=braking_mps2, sigma=0)
    table = ed.bus.trace(driver, corridor=Corridor(90, [90], traffic_per_h=0, dwell_spread=0), backend="sumo")
    assert table.dwelling.sum() == 170


@pytest.mark.parametrize("red_delay_s", range(14, 27, 2))
def test_sumo_driver_brakes_for_yellow_as_natively(red_delay_s):
    corridor = Corridor(260, signals=[Signal(220, 40, 27, offset_s=red_delay_s - 30)], traffic_per_h=0)
    native, sumo = evaluate_in_both_backends(Krauss.gentle(), 1, corridor=corridor, bus=Bus.paper())
    assert sumo.peak_braking_mps2[0] == pytest.approx(native.peak_braking_mps2[0], abs=0.05)
    assert sumo.energy_kwh[0] == pytest.approx(native.energy_kwh[0], rel=0.005)


@pytest.mark.parametrize(
    "controller", [Krauss(), Krauss(glosa=True), ConstantController(3.0)], ids=["krauss", "glosa", "actions"]
)
def test_comfort_limits_and_dwell_times_hold(controller):
    corridor = Corridor(300, [100, 300], [Signal(200, 40, 20)], traffic_per_h=0)
    bus = Bus(max_acceleration_mps2=0.8, service_braking_mps2=0.9)
    results = ed.bus.evaluate({"a": controller}, 2, corridor=corridor, bus=bus, backend="sumo")
    assert results.peak_acceleration_mps2.to_numpy() == pytest.approx(0.8, abs=0.01)
    # The last step to a standstill may be 0.1 m/s in one tick.
    assert results.peak_braking_mps2.between(0.89, 1.0).all()
    assert results.violations.sum() == 0


def test_safety_layer_alone_prevents_violations_in_dense_traffic():
    signals = [Signal(150, 30, 12, v2i=False), Signal(330, 35, 15, timing_error_s=4)]
    corridor = Corridor(400, [100], signals, traffic_per_h=700, dwell_s=5)
    results = ed.bus.evaluate({"a": ConstantController(3.0)}, 3, corridor=corridor, backend="sumo")
    assert results.finished.all()
    assert results.violations.sum() == 0


def test_krauss_in_traffic_matches_sumo_on_average():
    native, sumo = evaluate_in_both_backends(Krauss(), 6, corridor=Corridor(500, [100], [Signal(350, 50, 25)]))
    for column in ("time_s", "energy_kwh"):
        assert native[column].mean() == pytest.approx(sumo[column].mean(), rel=0.05)


@pytest.mark.parametrize("grades", [[], [(0, 0.05)], [(100, 0.05), (250, -0.04), (420, 0.1), (550, 0)]], ids=str)
def test_energy_matches_sumo_energy_model(grades):
    # SUMO's model has no regeneration limit, and passes the auxiliary load through the drive's efficiency.
    bus = Bus(auxiliary_kw=0, auxiliary_spread_kw=0, max_regen_kw=10_000)
    corridor = Corridor(600, [150], [Signal(300, 40, 20)], grades=grades, traffic_per_h=0, passengers=(0, 100))
    with closing(gym.make("ecodrive/Bus-v0", corridor=corridor, bus=bus, backend="sumo", interval_s=0.1)) as env:
        env.reset(seed=0)
        envs = env.unwrapped.vector
        sumo_energy_wh = 0.0
        terminated = False
        while not terminated:
            _, _, terminated, _, _ = env.step(np.ones(1))
            sumo_energy_wh += 0.1 * envs.simulator.libsumo.vehicle.getElectricityConsumption("bus")
        expected_kwh = envs.quantities.traction_kwh[0] - envs.quantities.regeneration_kwh[0]
    assert sumo_energy_wh / 1e3 == pytest.approx(expected_kwh, rel=0.01)


def test_observations_and_rewards_match_native_backend():
    corridor = replace(SHORT_CORRIDOR, traffic_per_h=0)
    with closing(gym.make("ecodrive/Bus-v0", corridor=corridor, backend="sumo")) as env:
        sumo = ed.collect(ConstantController(0.8), env, 120)
    native = ed.collect(ConstantController(0.8), gym.make("ecodrive/Bus-v0", corridor=corridor), 120)
    assert sumo.terminated.any()
    assert sumo.observations == pytest.approx(native.observations, abs=0.02)
    assert sumo.rewards == pytest.approx(native.rewards, abs=0.02)


def test_network_and_bus_reach_sumo(sumo_envs):
    libsumo = sumo_envs.simulator.libsumo
    assert libsumo.edge.getLaneNumber("east0") == 3
    assert libsumo.edge.getLaneNumber("from_north1") == 2
    assert libsumo.vehicle.getMass("bus") == sumo_envs.quantities.mass_kg[0]


def test_safe_speeds_match_sumo(sumo_envs):
    vehicle = sumo_envs.simulator.libsumo.vehicle
    for gap_m, leader_speed_mps in np.random.default_rng(0).uniform(0, 12, (30, 2)):
        speed_mps = compute_following_speed_mps(gap_m, leader_speed_mps, 1.3, 1.2)
        expected_mps = vehicle.getFollowSpeed("bus", speed_mps, gap_m, leader_speed_mps, 4.5)
        assert speed_mps == pytest.approx(expected_mps, abs=1e-6)
        speed_mps = compute_stopping_speed_mps(gap_m, 1.3)
        assert speed_mps == pytest.approx(vehicle.getStopSpeed("bus", speed_mps, gap_m), abs=1e-6)


def test_signal_phases_match_sumo(sumo_envs):
    traffic_light = sumo_envs.simulator.libsumo.trafficlight
    for _ in range(420):
        sumo_envs.step([[0.0]])
        phase = get_signal_phase(sumo_envs.world.signals[0, 0], sumo_envs.quantities.tick[0])
        assert traffic_light.getRedYellowGreenState("n1")[-1] == "Gyr"[phase]


def test_agent_trains_in_sumo():
    with closing(gym.make("ecodrive/Bus-v0", corridor=SHORT_CORRIDOR, backend="sumo")) as env:
        history = ed.train(ed.SAC(env), env, 150, warmup_steps=100, progress=False)
    assert history.updates.iloc[-1] > 40
    assert history.episodes.sum() > 0


def test_glosa_device_saves_energy_before_a_red():
    corridor = Corridor(600, signals=[Signal(400, 90, 30, offset_s=45)], traffic_per_h=0)
    results = ed.bus.evaluate({"plain": Krauss(), "glosa": Krauss(glosa=True)}, 1, corridor=corridor, backend="sumo")
    assert results.energy_kwh[1] < results.energy_kwh[0]


def test_reset_returns_control_from_sumo_driver_to_actions(sumo_envs):
    Krauss().start(sumo_envs)
    sumo_envs.step([[0.0]])
    assert sumo_envs.quantities.speed_mps[0] > 0
    sumo_envs.reset()
    sumo_envs.step([[0.0]])
    assert sumo_envs.quantities.speed_mps[0] == 0


def test_second_running_simulation_raises_runtime_error(sumo_envs):
    with closing(gym.make("ecodrive/Bus-v0", corridor=SHORT_CORRIDOR, backend="sumo")) as env:
        with pytest.raises(RuntimeError, match="one simulation per process"):
            env.reset()
        sumo_envs.close()
        assert env.reset()[0].shape == env.observation_space.shape
        with pytest.raises(gym.error.ResetNeeded):
            sumo_envs.step([[0.0]])


def test_several_envs_raise_value_error():
    with pytest.raises(ValueError, match="async"):
        gym.make_vec("ecodrive/Bus-v0", 2, backend="sumo")


@pytest.mark.parametrize("make_copy", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_env_is_copyable_only_while_sumo_is_not_running(sumo_envs, make_copy):
    assert sumo_envs.state_dict() is None
    with pytest.raises(TypeError, match="running env"):
        make_copy(sumo_envs)
    expected_observations, _ = sumo_envs.reset(seed=1)
    sumo_envs.close()
    with closing(make_copy(sumo_envs)) as copied_envs:
        assert np.array_equal(copied_envs.reset(seed=1)[0], expected_observations)


def test_stop_name_is_escaped_in_xml(tmp_path):
    corridor = replace(SHORT_CORRIDOR, stop_names=["<b>A & B</b>"])
    path = write_additionals(Scenario.draw(corridor, Bus(), np.random.default_rng(0)), tmp_path / "additionals.xml")
    assert ElementTree.parse(path).find("busStop").get("name") == "<b>A & B</b>"
    assert ed.bus.evaluate({"a": Krauss()}, 1, corridor=corridor, backend="sumo").finished[0]
