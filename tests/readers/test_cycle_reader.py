"""Drive cycles by time: repairs, MAT-files and published formats."""

import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from ecodrive.truck import Cycle, cycle

SECONDS = np.arange(21.0)
MPH_AT_10_MPS = 10 / 0.44704


def make_trace(speeds_mps, **columns):
    return pd.DataFrame({"time_s": np.arange(len(speeds_mps)), "speed_mps": speeds_mps} | columns)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (make_trace([5, 5, 5], time_s=[0, 1, 60]), "row 2: it follows a gap.*max_gap_s=59"),
        (make_trace([5, 5, 5], time_s=[0, 2, 1]), "row 2: time runs backwards"),
        (make_trace([25, 0, 0]), "row 1: the speed jumps"),
        (make_trace([90, 91]), "check its unit"),
        (make_trace([0, 0], time_s=[0, 1e12]), "a week"),
        (make_trace([5, 5, 5], vehicle_id=["a", "a", "b"]), "2 vehicles"),
        (make_trace([10] * 200, odometer_m=np.arange(200) * 16), "1,990 m, but the odometer gives 3,184 m"),
    ],
)
def test_inconsistent_trace_raises_value_error(table, message):
    with pytest.raises(ValueError, match=message):
        Cycle.read(table)


def test_dropouts_are_repaired_and_reported():
    trip = Cycle.read(make_trace([25, 25, 0, 0, 25, 25, np.nan, 25, 25], time_s=[0, 1, 2, 3, 4, 4, 5, 9.5, 10]))
    assert trip.speed.tolist() == [25] * 11
    assert "speed dropped out: 2 rows, the first is row 2" in trip.repairs


def test_long_dropout_is_bridged_with_the_suggested_max_gap():
    table = make_trace([25] * 500 + [0] * 40 + [25] * 500)
    with pytest.raises(ValueError, match="max_gap_s=40"):
        Cycle.read(table)
    assert set(Cycle.read(table, max_gap_s=40).speed) == {25}


def test_jump_of_a_stuck_sensor_becomes_a_ramp():
    table = make_trace([24] * 500 + [0] * 500)
    trip = Cycle.read(table)
    assert np.abs(np.diff(trip.speed)).max() <= 1.5
    assert trip.distance_m == pytest.approx(np.trapezoid(table.speed_mps), abs=24)
    assert "speed jump replaced by a ramp" in trip.repairs[0]


def test_millisecond_counter_is_not_taken_for_a_packed_time():
    assert Cycle.read(pd.DataFrame({"time_ms": 100_000 + 50 * np.arange(101), "speed_mps": 10})).distance_m == 50


def test_hours_at_rest_are_kept():
    trip = Cycle.read(make_trace([0, 1, 0, 0, 1], time_s=[0, 1, 2, 7_200, 7_201]))
    assert trip.duration_s == 7_201
    assert trip.distance_m == 1.5


def test_repairs_list_used_and_ignored_columns():
    repairs = Cycle.read(make_trace([1, 2], gear=[1, 1])).repairs
    assert repairs == ("columns used: 'time_s' as time in s, 'speed_mps' as speed in m/s; ignored: 'gear'",)


@pytest.mark.parametrize(
    ("file_name", "header", "row_format"),
    [
        ("fastsim_1.csv", "cycSecs,cycMps,cycGrade,cycRoadType", "{},10,0.02,0"),
        ("fastsim_2.csv", "time_s,mps,grade,road_type", "{},10,0.02,0"),
        ("fastsim_3.csv", "time_seconds,speed_meters_per_second,grade", "{},10,0.02"),
        ("drivecat.csv", '"Time (seconds)","Speed (mph)","Grade (rise/run)"', f"{{}},{MPH_AT_10_MPS},0.02"),
        ("by_time.vdri", "<t>,<s>,<v>,<grad>", "{},0,36,2"),
        ("without_time.vdri", "<v>,<grad>,<Padd>", "36,2,6.1"),
        ("described.vdri", "# VECTO 3\nt (time) [s], v (actual speed) [km/h], grad (slope)", "{}, 36, 2 # level"),
    ],
)
def test_known_format_implies_its_units(tmp_path, file_name, header, row_format):
    (tmp_path / file_name).write_text("\n".join([header, *map(row_format.format, range(5))]))
    trip = Cycle.read(tmp_path / file_name)
    assert trip.speed == pytest.approx([10] * 5)
    assert trip.grade == pytest.approx([0.02] * 5)


@pytest.mark.parametrize(
    ("variables", "arguments"),
    [
        ({"cyc_mph": np.column_stack([SECONDS, [MPH_AT_10_MPS] * 21, [7] * 21])}, {}),
        ({"speed_vector": [[10.0] * 21]}, {"units": {"speed": "m/s"}}),
        ({"WLTC": np.vstack([SECONDS[::2], [36] * 11])}, {"units": {"speed": "km/h"}}),
        ({"data": {"t": SECONDS[::2], "v_kmh": [36] * 11}, "mass": 1_500}, {}),
        ({"a": [1] * 5, "b": [10] * 21}, {"columns": {"speed": "b"}, "units": {"speed": "m/s"}}),
    ],
)
def test_mat_file_layouts_give_the_same_cycle(tmp_path, variables, arguments):
    savemat(tmp_path / "cycle.mat", variables, do_compression=True)
    assert Cycle.read(tmp_path / "cycle.mat", **arguments).speed == pytest.approx([10] * 21)


@pytest.mark.parametrize(
    ("cyc_grade", "expected"), [(0.05, [0.05] * 21), ([[0, 0], [100, 0.05], [200, 0.05]], SECONDS.clip(0, 10) / 200)]
)
def test_advisor_grade_is_indexed_by_metres(tmp_path, cyc_grade, expected):
    cyc_mph = np.column_stack([SECONDS, [MPH_AT_10_MPS] * 21])
    savemat(tmp_path / "cycle.mat", {"cyc_mph": cyc_mph, "cyc_grade": cyc_grade})
    assert Cycle.read(tmp_path / "cycle.mat").grade == pytest.approx(expected)


def test_mat_errors_name_the_file_and_its_variables(tmp_path):
    savemat(tmp_path / "cycle.mat", {"a": [1] * 5, "b": [10] * 21})
    with pytest.raises(ValueError, match=r"cycle\.mat.*columns=.*'a' \(5 x 1\), 'b' \(21 x 1\)"):
        Cycle.read(tmp_path / "cycle.mat")
    with pytest.raises(ValueError, match=r"cycle\.mat: the unit of 'b'"):
        Cycle.read(tmp_path / "cycle.mat", columns={"speed": "b"})


def test_mat_variable_that_may_be_the_time_is_not_ignored(tmp_path):
    savemat(tmp_path / "cycle.mat", {"T_z": SECONDS[::2], "V_z": [10] * 11, "G_z": [1] * 11})
    with pytest.raises(ValueError, match=r"columns={'time': 'T_z'}"):
        Cycle.read(tmp_path / "cycle.mat", columns={"speed": "V_z"}, units={"speed": "m/s"})
    trip = Cycle.read(tmp_path / "cycle.mat", columns={"speed": "V_z", "time": "T_z"}, units={"speed": "m/s"})
    assert trip.speed.tolist() == [10] * 21


def test_mat_file_that_declares_a_huge_variable_is_refused(tmp_path):
    savemat(tmp_path / "cycle.mat", {})
    element = zlib.compress(struct.pack("=II", 14, 2_000_000_000))
    with (tmp_path / "cycle.mat").open("ab") as file:
        file.write(struct.pack("=II", 15, len(element)) + element)
    with pytest.raises(ValueError, match="limit of 300 MB"):
        Cycle.read(tmp_path / "cycle.mat")


@pytest.mark.parametrize(
    ("file_name", "reference_name", "arguments"),
    [
        ("hwycol.txt", "hwfet", {"units": {"speed": "mph"}}),
        ("us06col.txt", "us06", {}),
        ("drivecat_hhddt_cruise.csv", "hhddt_cruise", {}),
        ("CYC_Cruise3.mat", "hhddt_cruise", {}),
        ("EPA_Ph2_rural_interstate_65mph.csv", "gem_65mph_grade", {}),
    ],
)
def test_published_cycle_matches_its_reference(data_directory, file_name, reference_name, arguments):
    trip = Cycle.read(data_directory / "as-published" / file_name, **arguments)
    expected = pd.read_csv(data_directory / "cycles" / f"{reference_name}.csv")
    assert trip.speed == pytest.approx(expected.speed_mps, abs=0.6 if file_name.endswith("mat") else 1e-3)
    assert trip.distance_m == pytest.approx(np.trapezoid(expected.speed_mps), rel=1e-4)
    assert trip.grade == pytest.approx(expected.grade, abs=1e-6)


@pytest.mark.parametrize("name", ["hwfet", "us06", "us06_highway", "udds", "gem_55mph_grade", "gem_65mph_grade"])
def test_built_in_cycle_matches_its_reference(data_directory, name):
    expected = pd.read_csv(data_directory / "cycles" / f"{name}.csv")
    assert cycle(name).speed == pytest.approx(expected.speed_mps, abs=1e-3)
    assert cycle(name).grade == pytest.approx(expected.grade, abs=1e-6)
