"""Corridors: the built-in ones, validation and storage."""

import pytest

import ecodrive as ed
from ecodrive.bus import Corridor, Signal


def test_built_in_corridors_have_paper_dimensions():
    assert ed.bus.corridor("upstream").stops_m == (640, 730)
    assert ed.bus.corridor("full").length_m == 15_470
    assert len(ed.bus.corridor("full").stops_m) == 31


def test_seed_decides_random_corridor():
    assert ed.bus.random_corridor(4) == ed.bus.random_corridor(4)
    assert ed.bus.random_corridor(4) != ed.bus.random_corridor(5)


def test_saved_corridor_loads_equal(tmp_path):
    corridor = Corridor(
        900,
        [100, 400.5, 900],
        [Signal(250, 60, 30, offset_s=10), Signal(700, 60, 25, yellow_s=4)],
        speed_limits=[(300, 8)],
        grades=[(50, -0.02)],
        dwell_s=[4, 5, 6],
        ends=[(47.3, 8.5), (47.4, 8.5)],
        stop_names=["<b>A & B</b>", "Zürich", "c"],
    )
    corridor.save(tmp_path)
    assert Corridor.load(tmp_path) == corridor


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Corridor(100, [150]), r"stops_m\[0\].*150"),
        (lambda: Corridor(100, [50, 52]), "stops_m must increase"),
        (lambda: Corridor(100, speed_limit_mps=50), "speed_limit_mps.*50"),
        (lambda: Corridor(100, passengers=(5, 2)), r"passengers\[1\]"),
        (lambda: Signal(10, 60, 70), "green_s.*70"),
        (lambda: ed.bus.corridor("sideways"), "layout"),
    ],
)
def test_invalid_argument_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
