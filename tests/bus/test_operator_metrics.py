"""Comfort, standstills and lateness, checked on synthetic speed profiles with known results."""

import numpy as np
import pandas as pd
import pytest
from fixtures import ConstantController

import ecodrive as ed
from ecodrive.bus import Bus, Corridor, Krauss, Scenario, Signal
from ecodrive.bus.evaluation.comfort import compute_comfort_metrics
from ecodrive.bus.evaluation.standstills import compute_standstill_metrics

# The signal is green until 100 s, and then yellow or red until 200 s.
SIGNAL_CORRIDOR = Corridor(500, [100, 295], [Signal(300, 200, 100, offset_s=0)], dwell_s=10, dwell_spread=0)
NAMED_CORRIDOR = Corridor(400, [100, 300], stop_names=["Mill", "Park"], grades=[(150, 0.03)], traffic_per_h=0)


def classify_standstills(standstills, gap_m=1e6):
    """Return the metrics of a trip at 10 m/s that stands at each given position for the given seconds."""
    speeds_mps = [0.0]
    previous_m = 0
    for position_m, duration_s in standstills.items():
        speeds_mps += [10.0] * (position_m - previous_m) + [0.0] * (round(duration_s * 10) + (position_m > 0))
        previous_m = position_m
    speeds_mps = np.array(speeds_mps + [10.0] * (500 - previous_m))
    scenario = Scenario.draw(SIGNAL_CORRIDOR, Bus(), np.random.default_rng(0))
    gaps_m = np.full(len(speeds_mps), gap_m)
    return compute_standstill_metrics(scenario, np.cumsum(speeds_mps) / 10, speeds_mps, gaps_m)


@pytest.mark.parametrize(
    ("standstills", "gap_m", "expected_midblock_stops", "expected_extra_dwell_s"),
    [
        ({100: 10, 295: 10}, 1e6, 0, 0),
        ({0: 3, 100: 14, 295: 10}, 1e6, 0, 7),
        ({0: 3, 100: 14, 295: 10}, 4, 0, 0),
        ({100: 10, 101: 2, 295: 10}, 1e6, 0, 2.1),
        ({50: 0, 100: 10, 200: 20, 295: 10}, 1e6, 2, 0),
        ({50: 0, 100: 10, 200: 20, 295: 10}, 9, 0, 0),
        ({100: 10, 285: 5, 291: 5, 295: 10, 299: 5, 303: 5}, 11, 2, 0),
        # The dwell before the signal ends at 49.7 s, so the bus stands through 50.2 s of green.
        ({100: 10, 295: 100}, 1e6, 0, 50.2),
    ],
)
def test_standstills_are_classified(standstills, gap_m, expected_midblock_stops, expected_extra_dwell_s):
    metrics = classify_standstills(standstills, gap_m)
    assert metrics["halts"] == sum(position_m > 0 for position_m in standstills)
    assert metrics["midblock_stops"] == expected_midblock_stops
    assert metrics["extra_dwell_s"] == pytest.approx(expected_extra_dwell_s)


def test_gentle_departure_is_no_extra_dwell():
    results = ed.bus.evaluate({"krauss": Krauss(acceleration_mps2=0.4, sigma=0)}, 1, corridor=NAMED_CORRIDOR)
    assert results.extra_dwell_s[0] == 0


def test_comfort_of_piecewise_constant_acceleration():
    accelerations_mps2 = np.repeat([0, 1.5, 0.5, -2.0, 0], [1, 44, 30, 25, 30])
    metrics = compute_comfort_metrics(np.cumsum(accelerations_mps2) / 10)
    assert metrics["peak_acceleration_mps2"] == pytest.approx(1.5)
    assert metrics["peak_braking_mps2"] == pytest.approx(2.0)
    assert metrics["peak_jerk_mps3"] == pytest.approx(2.5)
    assert metrics["harsh_driving_s"] == pytest.approx(2.5)


def test_columns_agree_with_trace():
    row = ed.bus.evaluate({"krauss": Krauss()}, 1, corridor=NAMED_CORRIDOR).iloc[0]
    table = ed.bus.trace(Krauss(), corridor=NAMED_CORRIDOR)
    accelerations_mps2 = np.diff(table.speed_mps[::10])
    assert row.peak_acceleration_mps2 == pytest.approx(table.acceleration_mps2.max())
    assert row.peak_braking_mps2 == pytest.approx(-table.acceleration_mps2.min())
    assert row.rms_acceleration_mps2 == pytest.approx(np.sqrt(np.mean(accelerations_mps2**2)))
    assert row.rms_jerk_mps3 == pytest.approx(np.sqrt(np.mean(np.diff(accelerations_mps2, prepend=0) ** 2)))
    assert table.power_kw.sum() / 36_000 == pytest.approx(row.energy_kwh - row.finish_kwh)
    assert table.action_mps2.max() >= row.peak_acceleration_mps2 - 1e-9
    assert (table.speed_mps[table.dwelling] == 0).all()
    assert table.position_m[table.dwelling].round().unique().tolist() == [100, 300]
    assert table.grade.tolist() == np.where(table.position_m >= 150, 0.03, 0).tolist()


def test_lateness_is_measured_at_scheduled_arrivals():
    table = ed.bus.trace(Krauss(), corridor=NAMED_CORRIDOR)
    mill_s = table.time_s[(table.position_m > 98) & (table.speed_mps <= 0.1)].iloc[0]
    finish_s = table.time_s.iloc[-1]
    timetables = (
        [mill_s - 6, None, finish_s + 4],
        np.array([mill_s - 6, np.nan, finish_s + 4]),
        {"finish": finish_s + 4, "Mill": mill_s - 6},
        pd.Series({"finish": finish_s + 4, 0: mill_s - 6}),
    )
    for timetable in timetables:
        row = ed.bus.evaluate({"krauss": Krauss()}, 1, corridor=NAMED_CORRIDOR, timetable=timetable).iloc[0]
        assert (row.mean_lateness_s, row.max_lateness_s, row.max_earliness_s) == pytest.approx((3, 6, 4))


def test_unfinished_run_has_no_lateness():
    results = ed.bus.evaluate({"standing": ConstantController(-1.0)}, 1, corridor=NAMED_CORRIDOR, timetable=[1, 2, 3])
    assert results[["mean_lateness_s", "max_lateness_s", "max_earliness_s"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("timetable", "message"),
    [
        ([30, 60], "must have 3 times"),
        ([30, 20, 90], r"got 20 for timetable\[1\] after 30"),
        ([30, "08:15", 90], r"timetable\[1\], in seconds after departure"),
        ([-5, 60, 90], r"timetable\[0\]"),
        ([None] * 3, "at least one time"),
        ({"Mil": 30}, r"\['Mill', 'Park'\], got 'Mil'"),
        ({"Mill": 30, 0: 40}, "two times for one stop"),
        (90, "a list or a dict"),
    ],
)
def test_invalid_timetable_raises(timetable, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ed.bus.evaluate({"krauss": Krauss()}, 1, corridor=NAMED_CORRIDOR, timetable=timetable)
