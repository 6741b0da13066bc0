"""Routes by distance, with engine-off zones, chargers and key-off periods, in both simulators."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from fixtures import ConstantController
from scipy.integrate import solve_ivp

import ecodrive as ed
from ecodrive.truck import DP, ECMS, Battery, Cycle, ElectricMachine, Forward, Thermostat, Truck, TruckVectorEnv

ENGINE_OFF = ConstantController(-1)
FULL_POWER = ConstantController(1)
CLIMB = Cycle([80 / 3.6] * 901, 0.06)
SMALL_BATTERY_TRUCK = Truck(mass_kg=18_000, battery=Battery(max_discharge_c=3).scaled(70))
WEAK_MOTOR_TRUCK = Truck(motor=ElectricMachine.rated(120, 3_500, 3_900))
both_simulators = pytest.mark.parametrize("forward", [None, Forward()], ids=["quasi_static", "forward"])


def compute_height_m(trace):
    """Return the height gained according to the truck's own speeds and grades."""
    speeds_mps = trace.speed_mps.to_numpy()
    return (speeds_mps[:-1] + speeds_mps[1:]) / 2 @ np.sin(np.arctan(trace.grade[:-1]))


def integrate_climb_s(truck, compute_shaft_w):
    """Return the time for `CLIMB` at a shaft power that depends on the motor's rpm, by integrating over distance."""
    angle = np.arctan(0.06)
    gravity_and_rolling_n = truck.mass_kg * 9.81 * (0.0087 * np.cos(angle) + np.sin(angle))

    def compute_derivatives(_, state):
        speed_mps = state[0]
        traction_n = 0.96 * compute_shaft_w(speed_mps / 0.507 * 5.7 * 30 / np.pi) / speed_mps
        net_force_n = traction_n - gravity_and_rolling_n - 0.5 * 1.2 * 0.6 * 8.48 * speed_mps**2
        return [net_force_n / (truck.mass_kg * speed_mps), 1 / speed_mps]

    return solve_ivp(compute_derivatives, (0, 20_000), [80 / 3.6, 0], rtol=1e-5).y[1, -1]


@both_simulators
def test_motor_limited_climb_matches_equation_of_motion(forward):
    trace = ed.truck.trace(FULL_POWER, CLIMB, forward=forward)
    assert trace.distance_m.iloc[-1] == pytest.approx(20_000)
    assert compute_height_m(trace) == pytest.approx(1_198, abs=2)
    assert trace.time_s.iloc[-1] == pytest.approx(integrate_climb_s(Truck(), lambda _: 400e3), rel=0.005)


@both_simulators
def test_supply_limited_climb_matches_equation_of_motion_and_fuel_map(forward):
    truck = Truck()
    settings = {"initial_soc": 0.05, "target_soc": 0.05, "forward": forward}
    trace = ed.truck.trace(ENGINE_OFF, CLIMB, **settings)
    steady = trace.iloc[-100]

    def compute_shaft_w(rpm):
        shaft_w = available_w = steady.generator_kw * 1e3 - 5e3
        for _ in range(4):
            shaft_w = available_w - truck.motor.at(rpm, shaft_w / (rpm * np.pi / 30))
        return shaft_w

    expected_time_s = integrate_climb_s(truck, compute_shaft_w)
    expected_fuel_g = expected_time_s * truck.engine.at(steady.engine_rpm, steady.engine_nm)
    (result,) = ed.truck.evaluate({"off": ENGINE_OFF}, [CLIMB], **settings).itertuples()
    assert compute_height_m(trace) == pytest.approx(1_198, abs=2)
    assert result.shortfall_km == 0
    assert result.time_lost_s == pytest.approx(expected_time_s - 900, rel=0.005)
    assert result.fuel_g == pytest.approx(expected_fuel_g, rel=0.005)


@both_simulators
@pytest.mark.parametrize("truck", [Truck(), WEAK_MOTOR_TRUCK], ids=["supply_limit", "motor_limit"])
def test_slow_truck_meets_each_grade_and_stop_at_its_position(truck, forward):
    speeds_mps = ed.truck.cycle("us06").speed
    positions_m = Cycle(speeds_mps).positions_m
    route = Cycle(speeds_mps, 0.01 + 0.03 * np.sin(positions_m / 700))
    trace = ed.truck.trace(ENGINE_OFF, route, truck=truck, initial_soc=0.05, forward=forward)

    assert trace.time_s.iloc[-1] > route.duration_s + 100
    assert np.trapezoid(trace.speed_mps) == pytest.approx(route.distance_m, rel=1e-3)
    assert compute_height_m(trace) == pytest.approx(np.trapezoid(route.grade, positions_m), abs=2)
    assert (trace.speed_mps < trace.cycle_speed_mps + 0.5).all()
    for stop_m in np.unique(positions_m[speeds_mps == 0]):
        is_standing = (trace.speed_mps < 0.3) & ((trace.distance_m - stop_m).abs() < 1)
        assert is_standing.sum() >= (positions_m == stop_m).sum() - 1
    supplied_kw = trace.generator_kw + trace.battery_kw
    assert (trace.wheel_kw + trace.friction_kw <= supplied_kw + 1e-3).all()


def test_route_that_truck_can_follow_matches_cycle_by_time():
    route = Cycle(0.5 * ed.truck.cycle("hwfet").speed, 0.01)
    expected = ed.truck.trace(ECMS(), replace(route, indexed_by="time"), initial_soc=0.17)
    assert np.allclose(ed.truck.trace(ECMS(), route, initial_soc=0.17), expected)


@both_simulators
def test_unmet_demand_slows_truck_and_lowers_reward(forward):
    cycle = Cycle([30] * 30, 0.015, indexed_by="time")
    mean_rewards = []
    for initial_soc in (0.5, 0.05):
        settings = {"slice_s": None, "demand_scale": (1, 1), "initial_soc": initial_soc, "target_soc": initial_soc}
        envs = TruckVectorEnv(cycles=[cycle], forward=forward, **settings)
        envs.reset(seed=0)
        mean_rewards.append(np.mean([envs.step([[1, 1]])[1] for _ in range(20)]))
    assert envs.quantities.time_s == 20
    assert envs.quantities.unmet_kw > 100
    assert envs.quantities.speed_mps < 28
    assert mean_rewards[1] < mean_rewards[0] - 0.5


@both_simulators
@pytest.mark.parametrize("controller", [FULL_POWER, ConstantController(), ENGINE_OFF], ids=["full", "random", "off"])
def test_engine_never_runs_in_zone_or_during_key_off(controller, forward):
    zones_m = [(0, 500), (4_010, 4_020), (11_000, 12_000)]
    route = Cycle([25] * 481, 0.02).with_key_off(8_000, 20)
    for start_m, end_m in zones_m:
        route = route.with_engine_off_zone(start_m, end_m)
    trace = ed.truck.trace(controller, route, initial_soc=0.08, forward=forward)
    previous_m = trace.distance_m.shift()
    for start_m, end_m in zones_m:
        assert trace.fuel_g[(trace.distance_m > start_m) & (previous_m < end_m)].sum() == 0
    assert trace.fuel_g.sum() > 0
    is_parked = trace.load_kw[1:] == 0
    assert 19 <= is_parked.sum() <= 20
    assert (trace[1:][is_parked][["fuel_g", "battery_kw", "speed_mps"]] == 0).all(axis=None)


@both_simulators
@pytest.mark.parametrize(("power_kw", "initial_soc", "expected_kw"), [(50, 0.5, 50), (900, 0.5, 70), (50, 0.95, 0)])
def test_charging_keeps_limits_of_charger_and_battery(power_kw, initial_soc, expected_kw, forward):
    route = Cycle([10] * 60).with_charging_stop(0, 100, power_kw)
    trace = ed.truck.trace(FULL_POWER, route, truck=SMALL_BATTERY_TRUCK, initial_soc=initial_soc, forward=forward)
    assert trace.charged_kw.sum() == pytest.approx(100 * expected_kw, abs=1e-3)
    supply_kw = trace.generator_kw + trace.battery_kw + trace.charged_kw + trace.unmet_kw - trace.dumped_kw
    assert np.allclose(supply_kw, trace.load_kw)
    stored_kj = (trace.stored_kwh[100] - trace.stored_kwh[0]) * 3600
    assert stored_kj == pytest.approx(100 * expected_kw - trace.battery_loss_kw[:101].sum(), abs=1e-3)


def make_working_day(seed):
    """Return a trip that ends in a zone, with another zone and a charger that may or may not fill the battery."""
    rng = np.random.default_rng(seed)
    route = Cycle(0.8 * ed.truck.cycle("hwfet").repeat(4).speed)
    zone_start_m = rng.uniform(15_000, 35_000)
    route = route.with_engine_off_zone(zone_start_m, zone_start_m + 12_000).with_engine_off_zone(50_000)
    charger_m = [zone_start_m + 12_000, rng.uniform(20_000, 30_000)][seed % 2]
    return route.with_charging_stop(charger_m, [150, 600][seed // 2], 70)


@pytest.mark.parametrize("seed", range(4))
def test_baselines_complete_route_with_events_and_none_beats_dp(seed):
    controllers = {"fine_dp": DP(soc_points=400), "ecms": ECMS(), "thermostat": Thermostat()}
    settings = {"truck": SMALL_BATTERY_TRUCK, "initial_soc": 0.12, "target_soc": 0.12}
    results = ed.truck.evaluate(controllers, [make_working_day(seed)], **settings)
    assert (results.status == "ok").all()
    assert results.gap_to_dp_pct.min() > -0.1


@both_simulators
def test_dp_leaves_zone_with_nearly_empty_battery_before_charger(forward):
    route = Cycle([20] * 900).with_engine_off_zone(10_000).with_charging_stop(17_980, 900, 70)
    settings = {"truck": SMALL_BATTERY_TRUCK, "initial_soc": 0.1, "target_soc": 0.1, "forward": forward}
    trace = ed.truck.trace(DP(), route, **settings)
    assert trace.unmet_kw.max() < 1e-3
    assert trace.distance_m.iloc[-1] == pytest.approx(route.distance_m)
    assert trace.soc.min() == pytest.approx(0.05, abs=0.015)


def test_equivalence_factor_falls_before_charger_and_rises_before_zone():
    route = Cycle([22] * 3_000)
    settings = {"truck": SMALL_BATTERY_TRUCK, "initial_soc": 0.5, "target_soc": 0.5}
    routes = [route.with_charging_stop(20_000, 3_600, 70), route, route.with_engine_off_zone(20_000, 50_000)]
    factors = [ed.truck.trace(ENGINE_OFF, route, **settings).price_g_per_kwh[100] for route in routes]
    assert factors[0] < factors[1] < factors[2]


@both_simulators
def test_empty_battery_in_zone_strands_truck(forward):
    route = Cycle([20] * 1_500).with_engine_off_zone(15_000)
    settings = {"initial_soc": 0.13, "target_soc": 0.05, "forward": forward}
    results = ed.truck.evaluate({"off": ENGINE_OFF, "ecms": ECMS()}, [route], **settings)
    assert results.status.tolist() == ["stranded", "ok"]
    assert results.shortfall_km[0] > 5
    assert results.time_lost_s.isna().tolist() == [True, False]


@both_simulators
def test_low_gear_starts_and_climbs_where_main_gear_stalls(forward):
    route = Cycle([0] + [15] * 100, 0.2)
    trace = ed.truck.trace(FULL_POWER, route, forward=forward)
    assert compute_height_m(trace) == pytest.approx(route.distance_m * np.sin(np.arctan(0.2)), abs=1.5)
    assert trace.wheel_kw.iloc[-10] == pytest.approx(0.96 * 400, rel=0.01)
    assert ed.truck.trace(FULL_POWER, route, truck=Truck(low_gear_factor=1), forward=forward).distance_m.max() == 0


@pytest.mark.parametrize(("name", "length_km"), [("Long_Haul", 108.19), ("Interurban", 123.59)])
def test_default_truck_covers_vecto_route(data_directory, name, length_km):
    route = Cycle.read(data_directory / "as-published" / f"{name}.vdri")
    (result,) = ed.truck.evaluate({"thermostat": Thermostat()}, [route], target_soc=0.05).itertuples()
    assert result.distance_km == pytest.approx(length_km, abs=0.01)


@both_simulators
@pytest.mark.parametrize("initial_speed_mps", [0, 15])
def test_grade_beyond_motor_torque_ends_trip_as_infeasible(initial_speed_mps, forward):
    route = Cycle([initial_speed_mps] + [15] * 300, 0.3)
    (result,) = ed.truck.evaluate({"dp": DP()}, [route], forward=forward).itertuples()
    assert result.status == "infeasible"
    assert result.distance_km < 0.1


@both_simulators
def test_copy_and_state_dict_continue_delayed_trip(forward):
    route = Cycle([25] * 200, 0.03).with_charging_stop(1_500, 5, 100).with_engine_off_zone(1_500, 1_520)
    settings = {"cycles": [route], "slice_s": None, "demand_scale": (1, 1), "initial_soc": 0.05, "forward": forward}
    envs = TruckVectorEnv(**settings)
    envs.reset(seed=0)
    for _ in range(30):
        envs.step([[-1, -1]])
    assert envs.quantities.row % 1 > 0
    restored_envs = TruckVectorEnv(**settings)
    restored_envs.reset(seed=1)
    restored_envs.load_state_dict(envs.state_dict())
    copied_envs = copy.deepcopy(envs)
    for _ in range(200):
        expected = envs.step([[0.5, 0.5]])
        np.testing.assert_equal(restored_envs.step([[0.5, 0.5]]), expected)
        np.testing.assert_equal(copied_envs.step([[0.5, 0.5]]), expected)
