"""The baselines, `evaluate`, `trace` and the plots."""

from itertools import product

import numpy as np
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.truck import DP, ECMS, Battery, Cycle, Thermostat, Truck, TruckVectorEnv
from ecodrive.truck.baselines.dp import build_control_grid
from ecodrive.truck.powertrain.series_hybrid import ENGINE_OFF_POWER_W, encode_actions

SMALL_BATTERY_TRUCK = Truck(mass_kg=18_000, battery=Battery(max_discharge_c=3).scaled(70))


@pytest.mark.parametrize("seed", range(6))
def test_dp_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    truck = Truck(battery=Battery(max_discharge_c=2.5).scaled(rng.choice([60, 320])), start_fuel_g=rng.choice([1, 10]))
    target_soc = 0.5 - rng.uniform(0.02, 0.1) / truck.battery.capacity_kwh
    settings = {"truck": truck, "initial_soc": 0.5, "target_soc": target_soc}
    cycle = Cycle(15 + np.cumsum(rng.uniform(-0.25, 0.35, 7)))
    dp = DP(power_levels=4, soc_points=20_000)

    # One env for each sequence of 6 choices among engine off and the 4 power levels.
    envs = TruckVectorEnv(5**6, cycles=[cycle], slice_s=None, demand_scale=(1, 1), **settings)
    envs.reset(seed=0)
    powertrain = envs.simulator.powertrain
    choices_w = [ENGINE_OFF_POWER_W, *build_control_grid(powertrain, dp.power_levels).powers_w]
    fuel_g = 0
    for generator_powers_w in np.array(list(product(choices_w, repeat=6))).T:
        envs.step(encode_actions(powertrain, generator_powers_w))
        fuel_g = fuel_g + envs.quantities.fuel_g
    expected_fuel_g = fuel_g[envs.quantities.soc >= target_soc - 1e-12].min()
    assert ed.truck.trace(dp, cycle, **settings).fuel_g.sum() == pytest.approx(expected_fuel_g, rel=1e-6)


def test_dp_is_converged_at_default_resolution():
    cycle = ed.truck.cycle("hwfet").repeat(10)
    expected_fuel_g = ed.truck.trace(DP(soc_points=400, power_levels=129), cycle).fuel_g.sum()
    assert ed.truck.trace(DP(), cycle).fuel_g.sum() == pytest.approx(expected_fuel_g, rel=1e-3)


@pytest.mark.parametrize(("initial_soc", "target_soc"), [(0.85, 0.165), (0.5, 0.5)])
def test_dp_is_lower_bound_on_fuel(initial_soc, target_soc):
    controllers = {
        "dp": DP(),
        "fine_dp": DP(soc_points=900),
        "ecms": ECMS(),
        "thermostat": Thermostat(),
        "random": ConstantController(),
    }
    cycles = [ed.truck.synthetic_cycle(seed, 2_400) for seed in (502, 503)]
    results = ed.truck.evaluate(
        controllers, cycles, truck=SMALL_BATTERY_TRUCK, initial_soc=initial_soc, target_soc=target_soc
    ).set_index("controller")
    assert (results.drop("random").status == "ok").all()
    assert results.gap_to_dp_pct.min() > -0.1
    assert results.final_soc["dp"].to_numpy() == pytest.approx(target_soc, abs=1e-3)
    assert results.final_soc["ecms"].to_numpy() == pytest.approx(target_soc, abs=0.04)


def test_dp_with_free_final_soc_depletes_battery():
    trace = ed.truck.trace(DP(final_soc=0), ed.truck.cycle("hwfet").repeat(3), truck=SMALL_BATTERY_TRUCK)
    assert trace.soc.min() == pytest.approx(0.05, abs=0.002)
    assert trace.unmet_kw.sum() < 1e-6


def test_trip_within_electric_range_has_no_fuel_and_no_gap():
    controllers = {"dp": DP(), "ecms": ECMS(), "thermostat": Thermostat(), "pretrained": ed.pretrained("truck")}
    results = ed.truck.evaluate(controllers, [ed.truck.cycle("udds"), ed.truck.cycle("hwfet").repeat(6), Cycle([0, 0])])
    assert (results.status == "battery alone").all()
    assert (results.fuel_g == 0).all()
    assert results.gap_to_dp_pct.isna().all()


def test_infeasible_trip_has_status_and_no_gap():
    climb = Cycle([22] * 2_000, 0.06)
    results = ed.truck.evaluate({"dp": DP(), "ecms": ECMS()}, [climb], truck=SMALL_BATTERY_TRUCK)
    assert (results.status == "infeasible").all()
    assert (results.unmet_kwh > 1).all()
    assert results.gap_to_dp_pct.isna().all()


def test_interventions_and_distance_shortfall_are_reported():
    cycle = ed.truck.cycle("us06")
    (row,) = ed.truck.evaluate({"engine_off": ConstantController(-1)}, [cycle], initial_soc=0.06).itertuples()
    assert row.interventions > 100
    assert row.min_soc == pytest.approx(0.05)
    assert row.distance_km + row.shortfall_km == pytest.approx(cycle.distance_m / 1e3)
    assert row.shortfall_km > 0.5


def test_results_keep_order_of_cycles_and_number_repeated_names():
    cycles = [Cycle([10] * (duration_s + 1), name="flat") for duration_s in (100, 5, 70)]
    results = ed.truck.evaluate({"ecms": ECMS()}, cycles)
    assert results.cycle.tolist() == ["flat", "flat (2)", "flat (3)"]
    assert results.distance_km.tolist() == pytest.approx([1, 0.05, 0.7])


def test_pretrained_policy_is_near_dp_on_unseen_trip():
    results = ed.truck.evaluate({"sac": ed.pretrained("truck")}, [ed.truck.synthetic_cycle(2_001, 12_000)])
    assert results.gap_to_dp_pct[0] < 2
    assert 0.15 < results.final_soc[0] < 0.18


class ObservationRecorder:
    """A user's controller that keeps the engine off and records its observations."""

    def __init__(self):
        self.observations = []

    def start(self, envs):
        def compute_actions(observations, rewards, first):
            self.observations.append(observations)
            return -np.ones((len(observations), 2))

        return compute_actions


@pytest.mark.parametrize("settings", [{}, {"features": ["grade", ed.Feature("stored_kwh", scale=100), "soc"]}])
def test_user_controller_gets_columns_of_training_env(settings):
    cycle = Cycle([10, 10.1], 0.01)
    expected, _ = TruckVectorEnv(cycles=[cycle], slice_s=None, demand_scale=(1, 1), **settings).reset(seed=0)
    recorder = ObservationRecorder()
    ed.truck.trace(recorder, cycle, **settings)
    ed.truck.evaluate({"recorder": recorder}, [cycle], **settings)
    np.testing.assert_array_equal(recorder.observations, [expected, expected])


def test_plots_draw_trace_values():
    trace = ed.truck.trace(ConstantController([0.5, 0.5]), ed.truck.cycle("us06_highway"))
    assert ed.truck.plot_soc({"constant": trace}).axes[0].lines[0].get_ydata()[0] == pytest.approx(85)
    assert ed.truck.plot_engine(trace).axes[0].lines[0].get_ydata()[5] == 1450
    assert len(ed.truck.plot_operating_points(trace).axes[0].collections[-1].get_offsets()) == 365
