"""Engine-off zones, key-off periods and chargers in a cycle's table, and the index of the result."""

import numpy as np
import pandas as pd
import pytest

from ecodrive.truck import Cycle

ROUTE_TEXT = """Distance (km),Speed (km/h),Stop (s),Key off,Charger (kW),Engine-off zone
0,50,20,,50,yes
1,80,,,,
3,80,600,,150,
3,80,45,1,,
4,50,10,,,1
6.5,50,30,,22,
"""


def test_route_has_events_at_their_positions(tmp_path):
    (tmp_path / "route.csv").write_text(ROUTE_TEXT)
    route = Cycle.read(tmp_path / "route.csv")
    assert route.charger_kw[route.key_off].tolist() == [50] * 20 + [150] * 600 + [0] * 45 + [22] * 30
    assert np.unique(route.positions_m[route.key_off]) == pytest.approx([0, 3_000, 6_500], abs=2)
    is_in_zone = (route.positions_m < 998) | ((route.positions_m > 4_002) & (route.positions_m < 6_498))
    is_outside = (route.positions_m > 1_002) & (route.positions_m < 3_980)
    assert route.engine_off_zone[is_in_zone].all()
    assert not route.engine_off_zone[is_outside].any()


def test_timed_events_hold_until_next_row_and_only_at_rest():
    columns = {
        "time_s": [0, 5, 7, 9, 10],
        "speed_mps": [0, 0, 2, 2, 2],
        "charger_kw": [100, 60, 60, 0, 0],
        "ZEZ": [False, False, False, True, True],
    }
    cycle = Cycle.read(pd.DataFrame(columns))
    assert cycle.charger_kw.tolist() == [100] * 5 + [0] * 6
    assert np.flatnonzero(cycle.engine_off_zone).tolist() == [9, 10]
    assert cycle.repairs == ("key-off or charging ignored for 3 s in which the vehicle moves",)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"time_s": [0, 1]}, "time"),
        ({"time_s": [0, 1], "grade (%)": [0, 0]}, "time"),
        ({"time_s": [0, 1], "grade (%)": [0, 2]}, "distance"),
        ({"time_s": [0, 1], "latitude": [50, 50.0001], "longitude": [8, 8]}, "distance"),
        ({"distance_m": [0, 100]}, "distance"),
    ],
)
def test_index_follows_columns(columns, expected):
    assert Cycle.read(pd.DataFrame(columns | {"speed_mps": [11, 11]})).indexed_by == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"charger_kw": [0, 50]}, "needs a stop"),
        ({"charger_kw": [0, -50], "stop_s": [0, 60]}, "charger's power"),
        ({"charger": [0, 50], "stop_s": [0, 60]}, "unit of 'charger'"),
        ({"engine_off_zone": ["", "city"]}, "'city' is neither true nor false"),
    ],
)
def test_invalid_event_raises_value_error(columns, message):
    with pytest.raises(ValueError, match=message):
        Cycle.read(pd.DataFrame({"distance_m": [0, 100], "speed_mps": [10, 10]} | columns))
