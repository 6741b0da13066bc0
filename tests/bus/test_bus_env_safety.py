"""The safety layer, checked by the independent count of violations."""

from dataclasses import replace

import numpy as np
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.bus import Bus, Corridor, Scenario, Signal
from ecodrive.bus.evaluation.violations import count_violations


def make_edge_case_corridor(seed):
    """Return a corridor with stops at stop lines, close signals, short yellows, steep grades and abrupt limits."""
    rng = np.random.default_rng(seed)
    stop_lines_m = np.cumsum(rng.choice([8, 25, 90, 200], 5)) + 20.0
    stops_m = np.unique(stop_lines_m[::2] + rng.choice([-1, 0, 0.5, 1.5], 3) + rng.choice([0, 0, 6], 3))
    return Corridor(
        stop_lines_m[-1] + 60,
        stops_m,
        [Signal(line_m, 30, rng.integers(6, 18), rng.choice([0, 1, 3, 5])) for line_m in stop_lines_m],
        speed_limit_mps=rng.choice([9, 14, 22]),
        speed_limits=[(line_m + rng.choice([-3, 2]), rng.choice([3, 8, 20])) for line_m in stop_lines_m[1::2]],
        grades=[(line_m, rng.uniform(-0.12, 0.12)) for line_m in stop_lines_m],
        traffic_per_h=rng.choice([0, 200, 700]),
        dwell_s=4,
    )


class RandomBangBangController:
    """Chooses full acceleration or full braking at random."""

    def start(self, envs):
        rng = np.random.default_rng(0)
        return lambda *_: np.where(rng.random((envs.num_envs, 1)) < 0.7, 3.0, -3.0)


def make_timing_uncertain(corridor, seed):
    """Return ``corridor`` with half of its signals without V2I, and timing errors in the others."""
    rng = np.random.default_rng(seed)
    signals = [
        replace(signal, yellow_s=max(signal.yellow_s, 2), v2i=rng.random() < 0.5, timing_error_s=rng.uniform(0, 8))
        for signal in corridor.signals
    ]
    return replace(corridor, signals=signals)


def draw_comfort_limits(seed):
    acceleration_mps2, braking_mps2 = np.random.default_rng(seed).choice([0.6, 1.2, 2, 3], 2)
    return Bus(max_acceleration_mps2=acceleration_mps2, service_braking_mps2=braking_mps2)


@pytest.mark.parametrize("seed", range(24))
def test_no_controller_violates_a_rule(seed):
    corridor = make_edge_case_corridor(seed)
    if seed % 2:
        corridor = make_timing_uncertain(corridor, seed)
    controllers = {
        "uniform": ConstantController(seed=seed),
        "full_acceleration": ConstantController(3.0),
        "bang_bang": RandomBangBangController(),
    }
    results = ed.bus.evaluate(controllers, 20, seed=seed, corridor=corridor, bus=draw_comfort_limits(seed))
    assert results.violations.sum() == 0
    assert results[results.controller == "full_acceleration"].interventions.min() > 0


@pytest.mark.parametrize("seed", range(8))
def test_comfort_limits_hold_whenever_the_timing_is_exact(seed):
    bus = draw_comfort_limits(seed)
    corridor = replace(ed.bus.random_corridor(seed), traffic_per_h=400)
    controllers = {"full_acceleration": ConstantController(3.0), "bang_bang": RandomBangBangController()}
    results = ed.bus.evaluate(controllers, 10, corridor=corridor, bus=bus)
    assert results.finished.all()
    assert results.peak_acceleration_mps2.max() == pytest.approx(bus.max_acceleration_mps2)
    assert results.peak_braking_mps2.max() == pytest.approx(bus.service_braking_mps2)


def trace_approach(yellow_start_s, **signal_settings):
    """Return the trace of a bus that would reach a stop line at 300 m after 27.3 s, at 14 m/s."""
    signal = Signal(300, cycle_s=120, green_s=60, offset_s=yellow_start_s - 60, **signal_settings)
    return ed.bus.trace(ConstantController(3.0), corridor=Corridor(400, [], [signal], traffic_per_h=0))


def test_bus_brakes_hard_only_for_a_yellow_that_was_not_announced():
    # The yellow starts 46 m before the line: too late for service braking, and too early to cross.
    assert trace_approach(24).acceleration_mps2.min() == pytest.approx(-1.3)
    unannounced = trace_approach(24, v2i=False)
    assert unannounced.acceleration_mps2.min() == pytest.approx(-(14**2) / (2 * 45), abs=0.1)
    assert unannounced.position_m[unannounced.time_s < 84].max() < 300


def test_bus_crosses_a_late_yellow_if_it_can():
    assert trace_approach(25.5, v2i=False).acceleration_mps2.min() == pytest.approx(0)


def test_bus_cannot_anticipate_a_yellow_without_v2i():
    early, late = (trace_approach(start_s, v2i=False).speed_mps[:238] for start_s in (24, 50))
    assert early.tolist() == late.tolist()


@pytest.mark.parametrize("limit_mps", [22, 36])
def test_fast_bus_passes_a_green_without_v2i_with_service_braking(limit_mps):
    signal = Signal(1_500, cycle_s=300, green_s=200, offset_s=0, v2i=False)
    corridor = Corridor(1_600, [], [signal], speed_limit_mps=limit_mps, traffic_per_h=0)
    results = ed.bus.evaluate({"full_acceleration": ConstantController(3.0)}, 1, corridor=corridor)
    assert results.halts[0] == 0
    assert 1.25 < results.peak_braking_mps2[0] <= 1.3


def test_each_violation_is_found_in_a_trace():
    corridor = Corridor(200, [50], [Signal(100, 60, 5, offset_s=-10)], speed_limit_mps=10)
    scenario = Scenario.draw(corridor, Bus(), np.random.default_rng(0))
    speeds_mps = np.concatenate([np.full(120, 12.0), np.full(100, 6.0)])
    gaps_m = np.where(np.arange(220) == 7, -0.1, 9)
    counts = count_violations(scenario, np.cumsum(speeds_mps) / 10, speeds_mps, gaps_m)
    assert counts == dict.fromkeys(ed.bus.RULES, 1)
