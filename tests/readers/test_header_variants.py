"""Headers of published data sets, whose columns must be read or named, and never ignored."""

import numpy as np
import pandas as pd
import pytest

from ecodrive.bus import read_logs
from ecodrive.truck import Cycle

TIME_S = np.arange(60)


def make_cycle_frame(columns):
    return pd.DataFrame({"time_s": TIME_S, "speed_mps": 10} | columns)


@pytest.mark.parametrize("header", ["z_m", "h [m]", "Alt MSL (m)", "Elevation Smoothed[m]", "Hoehe [m]", "海拔/m"])
def test_elevation_column_gives_the_grade(header):
    assert Cycle.read(make_cycle_frame({header: 0.5 * TIME_S})).grade == pytest.approx(0.05)


@pytest.mark.parametrize("header", ["road_angle_pct", "Incl (%)", "Neigung [%]", "纵向坡度(%)"])
def test_possible_grade_column_is_refused_until_it_is_named(header):
    frame = make_cycle_frame({header: 5})
    with pytest.raises(ValueError, match=r"the grade\? Pass columns="):
        Cycle.read(frame)
    assert Cycle.read(frame, columns={"grade": header}).grade == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("time_header", "speed_header", "speed"), [("时间/s", "车速/(km/h)", 36), ("Time [s]", "Speed [ms-1]", 10)]
)
def test_unit_notations_are_recognised(time_header, speed_header, speed):
    assert Cycle.read(pd.DataFrame({time_header: TIME_S, speed_header: speed})).speed == pytest.approx(10)


def test_parked_charging_is_dropped_from_a_log_with_prefixed_headers():
    is_parked = TIME_S >= 50
    frame = pd.DataFrame(
        {
            "yr_modahrmn": pd.date_range("2021-03-04", periods=len(TIME_S), freq="10s"),
            "vehicledata_chargestatus": np.where(is_parked, 1, 3),
            "vehicledata_speed": np.where(is_parked, 0, 36),
            "vehicledata_sumvoltage": 600,
            "vehicledata_sumcurrent": np.where(is_parked, -100, 50),
        }
    )
    logs = read_logs(frame, units={"speed": "km/h", "voltage": "V", "current": "A"})
    assert logs.power_kw.tolist() == [30] * 50


@pytest.mark.parametrize("read", [Cycle.read, read_logs])
def test_exhausted_memory_raises_value_error_that_names_the_file(tmp_path, monkeypatch, read):
    def exhaust_memory(*args, **kwargs):
        raise MemoryError

    path = tmp_path / "trip.csv"
    make_cycle_frame({"power_kw": 30}).to_csv(path, index=False)
    monkeypatch.setattr(pd, "read_csv", exhaust_memory)
    with pytest.raises(ValueError, match=r"trip.* does not fit in the available memory"):
        read(path)
