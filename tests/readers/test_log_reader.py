"""Bus logs and signal tables."""

import numpy as np
import pandas as pd
import pytest

import ecodrive as ed
from ecodrive.bus import Signal, read_logs, read_signals, reading_report


def make_log(row_count=40, **columns):
    return pd.DataFrame({"time_s": np.arange(row_count), "speed_kmh": 36.0, "power_kw": 50.0} | columns)


def make_gbt_export(currents_a):
    times = pd.date_range("2024-05-07 08:00", periods=len(currents_a), freq="s")
    return pd.DataFrame({"数据采集时间": times, "车速": 36, "总电压": 600, "总电流": currents_a})


def get_report_counts(logs):
    return reading_report(logs).set_index("what").rows


def test_ztbus_missions_match_their_publisher(data_directory):
    logs = read_logs(data_directory / "ztbus")
    published = pd.read_csv(data_directory / "ztbus/metaData.csv", index_col="name")
    assert logs.log.nunique() == 20
    for name, log in logs.groupby("log"):
        assert np.trapezoid(log.speed_mps, log.time_s) == pytest.approx(published.drivenDistance[name], rel=5e-3)
        energy_j = np.trapezoid(log.power_kw, log.time_s) * 1e3
        assert energy_j == pytest.approx(published.energyConsumption[name], rel=5e-3)
    assert logs.latitude.median() == pytest.approx(47.39, abs=0.02)
    assert logs.temperature_c.between(0, 30).all()


def test_bus_paper_format_implies_its_units(tmp_path):
    header = "Date,Time,Longitude,Latitude,Altitude,Gradient,Mileage,Speed,SOC,Current,Voltage,Passenger Count\n"
    rows = [f"2020/7/1,8:00:0{i},113.3,23.1,12.0,0.1,5000.1,{3.6 * i},80.5,{50 + i},600.0,12\n" for i in range(5)]
    (tmp_path / "day.csv").write_text(header + "".join(rows))
    row = read_logs(tmp_path / "day.csv").iloc[2]
    expected = {"time_s": 2, "speed_mps": 2, "power_kw": 31.2, "grade": np.tan(0.1), "passengers": 12}
    assert row[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8-sig"])
def test_gbt_32960_export_is_cleaned(tmp_path, encoding):
    table = make_gbt_export([50.0] * 120).assign(
        数据采集时间=pd.date_range("2024-05-01 08:00", periods=120, freq="10s"),
        车速=36.0 * (np.arange(120) % 20 > 3),
        累计里程=1234.5,
        充电状态=3,
    )
    table.loc[5, "车速"] = 6553.5
    table.loc[6, "总电压"] = 65535
    table.loc[100, "充电状态"] = 1
    table = table.iloc[[*range(60), *range(59, 80), *range(90, 120)][::-1]]
    table.to_csv(tmp_path / "车辆.csv", index=False, encoding=encoding)
    logs = read_logs(tmp_path / "*.csv")
    assert len(logs) == 107
    assert set(logs.power_kw) == {30}
    assert logs.step_s.sum() == 1_190 - 110
    counts = get_report_counts(logs)
    assert counts["dropped: parked and charging"] == 1
    assert counts["dropped: no speed or no power"] == 2
    assert counts["dropped: repeated time"] == 1
    with pytest.raises(ValueError, match="a row every 10 s"):
        ed.bus.episodes(logs)


def test_invalid_markers_of_both_editions_are_dropped():
    logs = read_logs(make_gbt_export([50] * 5 + [3553.4, 3553.5, 5553.5, "无效", "异常"] * 3))
    assert logs.power_kw.tolist() == [30] * 5


@pytest.mark.parametrize("offset_a", [1_000, 3_000])
def test_current_offset_is_named_and_can_be_removed(offset_a):
    table = make_gbt_export([offset_a + 50] * 20)
    with pytest.raises(ValueError, match=f"GB/T 32960.*current_offset_a={offset_a}"):
        read_logs(table)
    assert set(read_logs(table, current_offset_a=offset_a).power_kw) == {30}


def test_raw_gbt_32960_words_read_with_units_of_a_tenth():
    table = make_gbt_export([10_500] * 20).assign(车速=360, 总电压=6_000)
    with pytest.raises(ValueError, match=r"units={'speed'.*'0.1 km/h'"):
        read_logs(table)
    units = {"speed": "0.1 km/h", "voltage": "0.1 V", "current": "0.1 A"}
    logs = read_logs(table, units=units, current_offset_a=1_000)
    assert logs[["speed_mps", "power_kw"]].mean().tolist() == pytest.approx([10, 30])


@pytest.mark.parametrize("time_format", ["%m%d%H%M%S", "%H%M%S", "%y%m%d%H%M%S"])
def test_packed_times_need_their_format(time_format):
    times = pd.date_range("2024-02-29 08:00", periods=61, freq="10s").strftime(time_format).astype(int)
    columns = {"time": times, "vhc_speed": 36, "hv_voltage": 600, "hv_current": 50}
    table = pd.DataFrame(columns | {"vhc_totalMile": 1_000 + np.arange(61) / 10})
    for units in ({}, {"time": "s"}):
        with pytest.raises(ValueError, match=f"time_format='{time_format}'"):
            read_logs(table, units=units)
    assert read_logs(table, time_format=time_format).distance_m.max() == pytest.approx(6_000)


def test_disagreement_with_the_odometer_is_named():
    with pytest.raises(ValueError, match="odometer gives 16,"):
        read_logs(make_log(1_001, odometer_km=np.arange(1_001) * 0.016))
    logs = read_logs(make_log(1_001, odometer_km=np.arange(1_001) * 0.011))
    assert reading_report(logs).what.str.contains("10,000 m, but the odometer gives 11,000 m").any()


def test_report_lists_used_and_ignored_columns():
    optional = {"GPS Altitude (m)": 400 + np.arange(40) / 2, "Passenger Load": 60, "Outside Air Temp (C)": -10}
    logs = read_logs(make_log(**optional, soc=80))
    assert logs[["grade", "passengers", "temperature_c"]].mean().tolist() == pytest.approx([0.05, 60, -10])
    used, ignored = reading_report(logs).what
    assert "'Passenger Load' as passengers" in used
    assert ignored == "columns ignored: 'soc'"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_channels_keep_their_characters_and_leading_zeros(tmp_path, encoding):
    table = make_log(4, stop_name=["Töölö", "", "", ""], route="07", door=["open", "Open", "closed", "0"])
    table.assign(**{"Temperature (°C)": -5}).to_csv(tmp_path / "log.csv", index=False, encoding=encoding)
    logs = read_logs(tmp_path / "log.csv")
    assert logs.loc[0, ["stop_name", "route", "temperature_c"]].tolist() == ["Töölö", "07", -5]
    assert logs.door_open.tolist() == [1, 1, 0, 0]


def test_single_pass_with_noisy_altitude_keeps_its_climb():
    distance_m = 10.0 * np.arange(2_001)
    true_m = 400 + 10 * np.sin(2 * np.pi * distance_m / 2_000)
    altitude_m = (true_m + np.random.default_rng(0).normal(0, 1.5, len(true_m))).round()
    logs = read_logs(make_log(2_001, altitude_m=altitude_m, latitude=47 + distance_m / 111_195, longitude=8.5))
    assert 10 * logs.grade.clip(lower=0).sum() == pytest.approx(200, rel=0.1)


def test_charging_flag_drops_only_standing_rows():
    logs = read_logs(make_log(6, speed_kmh=[9, 6, 3, 0, 0, 0], power_kw=-50, charging=[0, 1, 1, 0, 1, 1]))
    assert logs.time_s.tolist() == [0, 1, 2, 3]


def test_vehicles_in_one_table_are_separated():
    table = make_log(time_s=np.arange(40) / 2, speed_kmh=[36, 0] * 20)
    assert read_logs(table.assign(**{"Bus No": [11, 12] * 20})).log.unique().tolist() == ["table 1 11", "table 1 12"]
    assert read_logs(make_log(vin=["ABC", "ABC "] * 20)).log.nunique() == 1
    unnamed = table.assign(x=[11, 12] * 20)
    with pytest.raises(ValueError, match=r"columns={'vehicle'"):
        read_logs(unnamed)
    assert read_logs(unnamed, columns={"vehicle": "x"}).log.nunique() == 2


@pytest.mark.parametrize("second_start_s", [0, 0.5, 25])
def test_restarted_time_starts_a_new_log(second_start_s):
    second = make_log(time_s=second_start_s + np.arange(40), power_kw=5)
    logs = read_logs(pd.concat([make_log(), second]))
    assert logs.groupby("log").power_kw.agg(set).tolist() == [{50}, {5}]


@pytest.mark.parametrize("seed", range(3))
def test_late_repeated_and_shuffled_rows_are_sorted(seed):
    rng = np.random.default_rng(seed)
    table = make_log(300, power_kw=rng.uniform(10, 90, 300))
    late_block = [*range(100), *range(150, 300), *range(100, 150)]
    repeated_block = [*range(200), *range(150, 300)]
    for order in (late_block, repeated_block, rng.permutation(300)):
        pd.testing.assert_frame_equal(read_logs(table.iloc[order]), read_logs(table))


def test_columns_units_and_sign_can_be_given():
    table = pd.DataFrame({"bus": [7] * 40 + [8] * 40, "z": list(range(40)) * 2, "g": 36.0, "p": -20_000.0})
    columns = {"time": "z", "speed": "g", "power": "p"}
    units = {"time": "s", "speed": "km/h", "power": "W"}
    logs = read_logs(table, columns=columns, units=units, discharge_positive=False)
    assert logs.groupby("log").distance_m.max().tolist() == [390, 390]
    assert set(logs.power_kw) == {20}
    with pytest.raises(ValueError, match="discharge_positive=False"):
        read_logs(table, columns=columns, units=units)
    with pytest.raises(ValueError, match="unit of 'g'"):
        read_logs(table, columns=columns, units={"time": "s"})


def test_directory_may_hold_other_files(tmp_path):
    make_log().to_csv(tmp_path / "a.csv", index=False)
    make_log().to_csv(tmp_path / "b.dat", index=False)
    (tmp_path / ".DS_Store").write_bytes(bytes(100))
    (tmp_path / "plot.py").write_text("import sys\nsize = 10, 20\n")
    logs = read_logs(tmp_path)
    assert logs.log.unique().tolist() == ["a", "b"]
    assert reading_report(logs).what.str.startswith("skipped: plot.py").any()


def test_time_index_of_a_data_frame_is_the_time():
    table = make_log().drop(columns="time_s").set_index(pd.date_range("2024-01-01", periods=40, freq="2s", tz="CET"))
    assert read_logs(table).time_s.max() == 78


def test_huge_time_steps_raise_value_error():
    with pytest.raises(ValueError, match="a row every 1,000,000,000 s"):
        read_logs(make_log(time_s=np.arange(40) * 1e9, altitude_m=400))


def test_saved_logs_read_back_unchanged(tmp_path):
    logs = ed.bus.synthetic_logs(2, corridor=ed.bus.Corridor(600, [300], traffic_per_h=0, grades=[(100, 0.03)]))
    logs.to_csv(tmp_path / "saved.csv", index=False)
    pd.testing.assert_frame_equal(read_logs(tmp_path / "saved.csv"), logs, check_dtype=False)


def test_signal_table_with_grouped_digits_needs_its_decimal_mark(tmp_path):
    (tmp_path / "signals.csv").write_text("position (m);cycle (s);green (s);offset\n350;60;30;5\n2.400;60;30;\n")
    with pytest.raises(ValueError, match=r"row 3.*decimal=',' if it is 2400"):
        read_signals(tmp_path / "signals.csv")
    assert read_signals(tmp_path / "signals.csv", decimal=",") == [Signal(350, 60, 30, 3, 5), Signal(2_400, 60, 30)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[Network]\nSettings\nRECORDNAME,DATA\nUTDFVERSION,8\n\n[Nodes]\nINTID,TYPE,X,Y\n1,0,10,20\n", "Synchro UTDF"),
        ("position_m,cycle,green\n100,60,\n200,60,30\n", "row 2: green_s is empty"),
        ("position_m,cycle,green\n100,60,70\n", "row 2: green_s"),
    ],
)
def test_invalid_signal_table_raises_value_error(tmp_path, text, message):
    (tmp_path / "signals.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_signals(tmp_path / "signals.csv")
