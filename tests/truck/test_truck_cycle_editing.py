"""Slicing and joining cycles, and adding zones and stops to them."""

from dataclasses import replace

import numpy as np
import pytest

import ecodrive as ed
from ecodrive.truck import Cycle

CRUISE = Cycle([20] * 501)
ARRAY_NAMES = ("speed", "grade", "engine_off_zone", "key_off", "charger_kw")


def make_route():
    route = ed.truck.cycle("gem_55mph_grade").with_engine_off_zone(3_000, 9_000)
    return route.with_charging_stop(5_000, 60, 150).with_key_off(15_000, 40)


def compute_zone_length_m(cycle):
    return np.diff(cycle.positions_m) @ cycle.engine_off_zone[:-1]


def test_default_index_is_distance_only_with_grade_or_events():
    assert ed.truck.cycle("hwfet").repeat(2).slice_time(5, 900).indexed_by == "time"
    assert ed.truck.cycle("gem_55mph_grade").indexed_by == "distance"
    assert Cycle([0, 0], key_off=True).indexed_by == "distance"
    assert CRUISE.with_engine_off_zone(0).indexed_by == "distance"
    assert CRUISE.join(Cycle([20, 20], indexed_by="distance")).indexed_by == "distance"
    assert replace(CRUISE, indexed_by="distance").repeat(2).indexed_by == "distance"
    assert Cycle([1, 2], 0.02, indexed_by="time").repeat(2).indexed_by == "time"


@pytest.mark.parametrize("seed", range(5))
def test_adjacent_slices_join_to_original(seed):
    route = make_route()
    rng = np.random.default_rng(seed)
    first_s, second_s = np.sort(rng.choice(np.arange(1, route.duration_s), 2, replace=False))
    position_m = [route.positions_m[route.key_off.argmax()], rng.uniform(100, 19_000)][seed % 2]
    by_time = route.slice_time(0, first_s).join(route.slice_time(first_s, second_s), route.slice_time(second_s))
    by_distance = route.slice_distance(0, position_m).join(route.slice_distance(position_m))
    for name in ARRAY_NAMES:
        np.testing.assert_array_equal(getattr(by_time, name), getattr(route, name))
        np.testing.assert_array_equal(getattr(by_distance, name), getattr(route, name))


def test_join_connects_different_speeds_with_ramp():
    assert Cycle([2, 2]).join(Cycle([3, 3]), Cycle([3, 0])).speed.tolist() == [2, 2, 2.5, 3, 3, 0]


def test_repeat_keeps_events_of_every_lap():
    route = make_route().with_charging_stop(0, 30, 50)
    laps = route.repeat(3)
    assert laps.charger_kw.sum() == 3 * (60 * 150 + 30 * 50)
    assert laps.key_off.sum() == 3 * 130
    assert compute_zone_length_m(laps) == pytest.approx(3 * compute_zone_length_m(route))


@pytest.mark.parametrize("fraction", [0, 1e-5, 0.002, 0.02, 0.3141, 0.5, 0.999, 1])
@pytest.mark.parametrize("name", ["gem_55mph_grade", "udds"])
def test_stop_is_at_its_position_and_keeps_road(name, fraction):
    original = ed.truck.cycle(name).with_engine_off_zone(4_000, 8_000)
    position_m = fraction * original.distance_m
    route = original.with_charging_stop(position_m, 90, 200)

    assert route.distance_m == pytest.approx(original.distance_m)
    assert route.key_off.sum() == (route.charger_kw == 200).sum() == 90
    assert route.positions_m[route.key_off] == pytest.approx(position_m, abs=30 if name == "udds" else 1e-6)
    assert np.abs(np.diff(route.speed)).max() <= max(np.abs(np.diff(original.speed)).max(), 1)
    assert route.grade == pytest.approx(np.interp(route.positions_m, original.positions_m, original.grade))
    assert 4_000 <= compute_zone_length_m(route) < 4_100


def test_stops_at_one_position_follow_each_other():
    route = CRUISE.with_charging_stop(5_000, 2, 50).with_key_off(5_010, 1).with_charging_stop(5_000, 2, 90)
    assert route.charger_kw[route.key_off].tolist() == [50, 50, 0, 90, 90]
    assert (route.speed == 0).sum() == 6


def test_zone_includes_each_second_that_touches_it():
    assert np.flatnonzero(CRUISE.with_engine_off_zone(30, 80).engine_off_zone).tolist() == [1, 2, 3]
    assert Cycle([0, 0, 2, 0, 0]).with_engine_off_zone(0).engine_off_zone.all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Cycle([0, 0, 1], key_off=True), "key_off is set from second 1 to 2"),
        (lambda: Cycle([1, 0], charger_kw=50), "charger_kw is set from second 0 to 1"),
        (lambda: Cycle([0, 0], charger_kw=-1), "charger_kw must be from 0"),
        (lambda: Cycle([0, 0, 0], engine_off_zone=[True, False]), "engine_off_zone must be one value or 3"),
        (lambda: Cycle([0, 0], engine_off_zone=[1_000, 2_000]), "engine_off_zone must be from 0 to 1"),
        (lambda: Cycle([0, 0], indexed_by="position"), "indexed_by"),
        (lambda: CRUISE.with_engine_off_zone(500, 500), "end_m"),
        (lambda: CRUISE.with_engine_off_zone(500, 11_000), "end_m"),
        (lambda: CRUISE.with_key_off(np.nan, 60), "position_m"),
        (lambda: CRUISE.with_key_off(0, 0), "duration_s"),
        (lambda: CRUISE.with_key_off(0, 7 * 86_400), "a week"),
        (lambda: CRUISE.with_charging_stop(0, 60, 150e3), "power_kw"),
        (lambda: CRUISE.slice_time(10, 10), "end_s"),
        (lambda: CRUISE.slice_time(-1), "start_s"),
        (lambda: CRUISE.slice_distance(5, 10), "end_m"),
    ],
)
def test_invalid_argument_raises_value_error(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_join_with_list_raises_type_error():
    with pytest.raises(TypeError, match=r"a\.join\(b, c\)"):
        CRUISE.join([CRUISE])
