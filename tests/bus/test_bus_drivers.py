"""The rule-based drivers and DP."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ecodrive as ed
from ecodrive.bus import DP, IDM, Advisory, Bus, BusVectorEnv, Coasting, Corridor, Krauss, Scenario, Signal

DRIVERS = {
    "krauss": Krauss(),
    "gentle": Krauss.gentle(),
    "idm": IDM(),
    "advisory": Advisory(),
    "coasting": Coasting(advisory=False),
    "coasting_advisory": Coasting(),
}
EMPTY_CORRIDOR = replace(ed.bus.corridor(), traffic_per_h=0)


def compute_costs_kwh(results, time_kw=60):
    """Return energy plus weighted time, with one row per run and one column per controller."""
    costs_kwh = results.energy_kwh + results.time_s * time_kw / 3600
    return results.assign(cost=costs_kwh).pivot(index="run", columns="controller", values="cost")


def test_coasting_and_advisory_save_energy_without_violations():
    results = ed.bus.evaluate(DRIVERS, 20, seed=3)
    assert results.finished.all()
    assert results[["violations", "midblock_stops"]].sum().tolist() == [0, 0]
    energy_kwh = results.groupby("controller").energy_kwh.mean()
    assert energy_kwh.coasting_advisory < energy_kwh.advisory < energy_kwh.gentle < energy_kwh.krauss
    assert energy_kwh.coasting_advisory < energy_kwh.coasting < energy_kwh.gentle


@pytest.mark.parametrize("driver_type", [Krauss, IDM, Advisory, Coasting])
def test_driver_plans_with_the_limits_of_the_bus(driver_type):
    bus = Bus(max_acceleration_mps2=0.8, service_braking_mps2=0.9)
    corridor = Corridor(400, [150], [Signal(300, 40, 15)], traffic_per_h=0)
    unlimited, limited = (
        ed.bus.trace(driver_type(*rates), corridor=corridor, bus=bus) for rates in [(3, 3), (0.8, 0.9)]
    )
    pd.testing.assert_frame_equal(unlimited, limited)
    assert unlimited.action_mps2.between(-0.9 - 1e-6, 0.8 + 1e-6).all()


@pytest.mark.parametrize("seed", range(4))
def test_coasting_finishes_extreme_corridors_without_midblock_stops(seed):
    corridor = ed.bus.extreme_corridor(seed)
    results = ed.bus.evaluate(
        {"unadvised": Coasting(time_kw=5, advisory=False), "advised": Coasting()}, 2, corridor=corridor
    )
    assert results.finished.all()
    assert results[["violations", "midblock_stops"]].sum().tolist() == [0, 0]


def test_coasting_has_zero_motor_force_and_brakes_within_the_regeneration_limit():
    corridor = Corridor(620, [600], traffic_per_h=0)
    table = ed.bus.trace(Coasting(), corridor=corridor, bus=Bus(auxiliary_kw=0, auxiliary_spread_kw=0))
    is_coasting = (table.power_kw.abs() < 0.2) & (table.speed_mps > 5)
    assert table.position_m.diff()[is_coasting].sum() > 200
    wheel_kw = (14_000 + 70 * table.passengers) * (table.acceleration_mps2 + 0.1) * table.speed_mps / 1e3
    assert wheel_kw.rolling(10).mean().min() == pytest.approx(-150, rel=0.05)


@pytest.mark.parametrize(
    "bus", [Bus(), Bus(max_regen_kw=0), Bus(regen_efficiency=0.95, max_regen_kw=400), Bus(max_acceleration_mps2=0.7)]
)
def test_coasting_is_nearly_optimal_without_signals(bus):
    corridor = Corridor(1_000, [400, 520, 900], traffic_per_h=0)
    costs_kwh = compute_costs_kwh(ed.bus.evaluate({"dp": DP(), "coasting": Coasting()}, 1, corridor=corridor, bus=bus))
    assert costs_kwh.coasting[0] == pytest.approx(costs_kwh.dp[0], rel=0.006)


@pytest.mark.parametrize("stops_m", [[], [200]])
def test_coasting_advisory_reaches_green_without_halting(stops_m):
    corridor = Corridor(500, stops_m, [Signal(400, 110, 20, offset_s=85)], traffic_per_h=0, dwell_spread=0)
    results = ed.bus.evaluate({"unadvised": Coasting(advisory=False), "advised": Coasting()}, 1, corridor=corridor)
    unadvised, advised = results.itertuples()
    assert (unadvised.halts, advised.halts) == (len(stops_m) + 1, len(stops_m))
    assert advised.time_s < unadvised.time_s
    assert advised.energy_kwh < 0.9 * unadvised.energy_kwh


def record_speeds_mps(scenario, tick_count):
    envs = BusVectorEnv(scenarios=[scenario], interval_s=0.1)
    envs.reset(seed=0)
    action_function = Coasting().start(envs)
    speeds_mps = []
    for tick in range(tick_count):
        envs.step(action_function(None, None, np.array([tick == 0])))
        speeds_mps.append(envs.quantities.speed_mps[0])
    return speeds_mps


def test_coasting_does_not_read_drawn_dwells_or_unannounced_timings():
    corridor = Corridor(700, [300], [Signal(400, 60, 20, timing_error_s=10), Signal(600, 60, 20, v2i=False)])
    scenario = Scenario.draw(replace(corridor, traffic_per_h=0), Bus(), np.random.default_rng(0))
    scenario.signals["timing_error_ticks"][0] = 0
    expected = record_speeds_mps(scenario, 200)
    scenario.stops["dwell_s"][0] += 20
    scenario.signals["offset_ticks"][:2] += [80, 300]
    scenario.signals["timing_error_ticks"][0] = -80
    assert record_speeds_mps(scenario, 200) == expected


def test_dp_has_lowest_cost_without_interventions():
    results = ed.bus.evaluate(DRIVERS | {"dp": DP(time_kw=60)}, 4, corridor=EMPTY_CORRIDOR)
    costs_kwh = compute_costs_kwh(results)
    # The grid and the margins at signals cost DP a few tenths of a second.
    assert (costs_kwh.dp < 1.002 * costs_kwh.min(axis=1)).all()
    assert costs_kwh.mean().idxmin() == "dp"
    dp_results = results[results.controller == "dp"]
    assert dp_results[["violations", "interventions"]].sum().tolist() == [0, 0]
    assert dp_results.peak_braking_mps2.max() < 1.3 + 1e-6


@pytest.mark.parametrize("seed", range(900, 903))
def test_dp_is_no_worse_than_coasting_on_random_corridors(seed):
    corridor = replace(ed.bus.random_corridor(seed), traffic_per_h=0)
    costs_kwh = compute_costs_kwh(ed.bus.evaluate({"dp": DP(), "coasting": Coasting()}, 1, corridor=corridor))
    assert costs_kwh.dp[0] < 1.002 * costs_kwh.coasting[0]


@pytest.mark.parametrize(
    ("stops_m", "lines_m"),
    [
        ([], [2]),
        ([0.5], [2]),
        ([0], [3]),
        ([50], [50]),
        ([50], [51.3]),
        ([50], [52]),
        ([50], [49]),
        ([120], [115, 120]),
    ],
)
def test_dp_plans_between_adjacent_standstills(stops_m, lines_m):
    corridor = Corridor(120, stops_m, [Signal(line_m, 60, 10) for line_m in lines_m], traffic_per_h=0)
    results = ed.bus.evaluate({"dp": DP()}, 3, corridor=corridor)
    assert results.finished.all()
    assert results.violations.sum() == 0


def test_dp_finishes_corridor_that_ends_at_a_stop():
    assert ed.bus.evaluate({"dp": DP()}, 1, corridor=Corridor(200.05, [200], traffic_per_h=0)).finished[0]
