"""Engine maps, electric machine maps, full-load curves and cell curves."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import RegularGridInterpolator

from ecodrive.truck import ElectricMachine, Engine, read_cell_curve

MAP_HEADER = "engine speed [rpm],torque [Nm],fuel consumption [g/h]"
FULL_LOAD = pd.DataFrame({"speed_rpm": [800, 2_000], "max_torque_nm": 800})
GRID_POINTS = [(speed, torque) for speed in range(800, 2_001, 400) for torque in (0, 400, 800)]
DRAG_POINTS = [(speed, torque) for speed in (1_010, 1_390, 1_810) for torque in (-120, -80)]


def compute_fuel_g_per_h(speed_rpm, torque_nm):
    return 500 + 0.021 * speed_rpm * torque_nm if torque_nm >= 0 else 0


def write_map(path, points, header=MAP_HEADER):
    rows = [f"{speed},{torque},{compute_fuel_g_per_h(speed, torque)}" for speed, torque in points]
    path.write_text("\n".join([header, *rows]))
    return path


@pytest.mark.parametrize("full_load", [None, FULL_LOAD])
@pytest.mark.parametrize(
    "points",
    [
        GRID_POINTS + DRAG_POINTS,
        [*GRID_POINTS, (1_000, 88), (1_000, -50), (1_500, 300)],
        [(speed + index % 3 - 1, torque) for index, (speed, torque) in enumerate(GRID_POINTS)],
    ],
    ids=["drag points", "partly measured speeds", "scattered speeds"],
)
def test_irregular_points_leave_the_torque_limits_intact(tmp_path, points, full_load):
    engine = Engine.read(write_map(tmp_path / "engine.vmap", points), full_load)
    assert engine.speeds_rpm[[0, -1]].tolist() == [800, 2_000]
    assert engine.max_torque_nm == pytest.approx(800)
    assert engine.min_torque_nm == pytest.approx(0)
    assert engine.at(1_600, 400) * 3_600 == pytest.approx(compute_fuel_g_per_h(1_600, 400), rel=2e-3)


def test_unstructured_map_is_interpolated_up_to_the_full_load_curve(tmp_path):
    rng = np.random.default_rng(0)
    corners = [(790, -50), (790, 850), (2_010, -90), (2_010, 850)]
    points = [*corners, *rng.uniform([800, 0], [2_000, 900], (150, 2))]
    engine = Engine.read(write_map(tmp_path / "engine.vmap", points), FULL_LOAD)
    assert engine.max_torque_nm == pytest.approx(800)
    assert engine.at(1_500, 600) * 3_600 == pytest.approx(compute_fuel_g_per_h(1_500, 600), rel=0.01)


@pytest.mark.parametrize(
    "header", ["", "n,M,FC", "a,b,c", "c test bed map\nc n,M,FC engine test bed\nc [U/min],[Nm],[g/h]", "# 1, 2, 3"]
)
def test_vecto_files_fall_back_to_column_order(tmp_path, header):
    (tmp_path / "engine.vfld").write_text("n [U/min],Mvoll [Nm],Mdrag [Nm],PT1\n800,700,-60,1\n2000,700,-90,1\n")
    engine = Engine.read(write_map(tmp_path / "engine.vmap", GRID_POINTS, header), tmp_path / "engine.vfld")
    assert engine.max_torque_nm == pytest.approx(700)
    assert engine.at(1_200, 350) * 3_600 == pytest.approx(compute_fuel_g_per_h(1_200, 350))


def test_columns_and_units_reach_the_full_load_curve(tmp_path):
    map_path = write_map(tmp_path / "map.csv", GRID_POINTS)
    curve = pd.DataFrame({"speed_rpm": [800, 2_000], "limit": 500})
    with pytest.raises(ValueError, match=r"columns={'full_load_torque'"):
        Engine.read(map_path, curve)
    with pytest.raises(ValueError, match=r"units={'full_load_torque'"):
        Engine.read(map_path, curve, columns={"full_load_torque": "limit"})
    engine = Engine.read(map_path, curve, columns={"full_load_torque": "limit"}, units={"full_load_torque": "lb-ft"})
    assert engine.max_torque_nm == pytest.approx(677.9, abs=0.1)
    engine = Engine.read(map_path, curve, columns={"torque": "limit"}, units={"torque": "Nm"})
    assert engine.max_torque_nm == pytest.approx(500)


def test_map_and_curve_come_from_two_sheets(tmp_path):
    path = tmp_path / "engine.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.read_csv(write_map(tmp_path / "map.csv", GRID_POINTS)).to_excel(writer, sheet_name="map", index=False)
        FULL_LOAD.assign(max_torque_nm=600).to_excel(writer, sheet_name="curve", index=False)
    with pytest.raises(ValueError, match="full_load_sheet="):
        Engine.read(path, path, sheet="map")
    assert Engine.read(path, path, sheet="map", full_load_sheet="curve").max_torque_nm == pytest.approx(600)


def test_vecto_power_map_gives_the_efficiency(tmp_path):
    rows = ["n [rpm] , T [Nm] , P_el [kW]"]
    for speed_rpm in (0, 1_000, 2_000):
        for torque_nm in (-500, -5, 5, 250, 500):
            shaft_kw = speed_rpm * np.pi / 30 * torque_nm / 1e3
            rows.append(f"{speed_rpm}, {torque_nm}, {shaft_kw / 0.9 if torque_nm > 0 else shaft_kw * 0.9}")
    (tmp_path / "motor.vemo").write_text("\n".join(rows))
    (tmp_path / "motor.vemp").write_text("n [rpm] , T_drive [Nm] , T_drag [Nm]\n0,400,-400\n2000,300,-300\n")
    motor = ElectricMachine.read(tmp_path / "motor.vemo", tmp_path / "motor.vemp")
    assert motor.efficiency([300, 1_500], [100, 300]) == pytest.approx(0.9)
    assert motor.torque_limits_nm(0) == (0, 400)
    assert motor.torque_limits_nm(1_000) == (0, 350)


def test_published_vecto_engine_has_its_rating_and_scales(data_directory):
    directory = data_directory / "as-published"
    engine = Engine.read(directory / "vecto_12t.vmap", directory / "vecto_12t.vfld")
    assert engine.power_kw == pytest.approx(185, abs=1)
    assert engine.at(1200, 500) == pytest.approx(12_504 / 3600, rel=2e-3)
    scaled_bsfc = engine.scaled(300).bsfc_g_per_kwh(1200, 500 * 300 / engine.power_kw)
    assert scaled_bsfc == pytest.approx(engine.bsfc_g_per_kwh(1200, 500))


def test_published_maps_are_not_extrapolated(data_directory):
    directory = data_directory / "maps"
    engine = Engine.read(directory / "engine_ddc_s60_fuel.csv", directory / "engine_ddc_s60_fullload.csv")
    assert engine.bsfc_g_per_kwh(1200, 200) == pytest.approx(242, rel=1e-3)
    assert np.isnan(engine.at([800, 1400, 1400, 2100], [500, 100, 1850, 1600])).all()
    motor = ElectricMachine.read(
        directory / "motor_uqm_pm100_efficiency.csv", directory / "motor_uqm_pm100_fullload.csv"
    )
    assert motor.efficiency(300, 200) == pytest.approx(0.812, abs=2e-3)
    assert read_cell_curve(data_directory / "battery/lg_m50_ocv_25c.csv")[0] == pytest.approx(2.872, abs=1e-3)


def test_lookup_matches_scipy():
    engine = Engine.willans()
    speeds_rpm, loads = np.random.default_rng(0).uniform([600, 0], [2_300, 1], (200, 2)).T
    expected = RegularGridInterpolator((engine.speeds_rpm, np.linspace(0, 1, 21)), engine.values)((speeds_rpm, loads))
    assert engine.at(speeds_rpm, loads * engine.torque_limits_nm(speeds_rpm)[1]) == pytest.approx(expected)


@pytest.mark.parametrize("container", ["csv", "xlsx", "DataFrame"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_grid_reads_in_either_orientation(tmp_path, container, is_transposed):
    speeds_rpm = np.arange(800, 2001, 200)
    torques_nm = np.arange(100, 1501, 100)
    grid = pd.DataFrame(Engine.willans().bsfc_g_per_kwh(speeds_rpm[:, None], torques_nm), speeds_rpm, torques_nm)
    grid = grid.T.rename_axis("g/kWh: Nm \\ rpm") if is_transposed else grid.rename_axis("BSFC (g/kWh), rpm / Nm")
    grid.to_excel(tmp_path / "map.xlsx", startcol=1)
    grid.fillna(0).to_csv(tmp_path / "map.csv", sep=";", decimal=",")
    engine = Engine.read(grid if container == "DataFrame" else tmp_path / f"map.{container}")
    assert engine.at(1500, 950) == pytest.approx(Engine.willans().at(1500, 950), rel=5e-3)
    assert engine.torque_limits_nm(800) == (100, 1000)


def test_grid_cells_may_carry_their_units(tmp_path):
    (tmp_path / "map.csv").write_text("torque \\ speed,0 rpm,1000 rpm,2000 rpm\n0 Nm,80%,80%,80%\n100 Nm,90%,90%,90%\n")
    assert ElectricMachine.read(tmp_path / "map.csv").efficiency(1_000, 50) == pytest.approx(0.85)


def test_unlabelled_grid_needs_its_orientation_and_units(tmp_path):
    (tmp_path / "map.csv").write_text(",100,200,300\n1000,0.8,1.3,1.9\n2000,1.7,2.8,3.9\n")
    with pytest.raises(ValueError, match="rows="):
        Engine.read(tmp_path / "map.csv")
    with pytest.raises(ValueError, match="units="):
        Engine.read(tmp_path / "map.csv", rows="speed")
    engine = Engine.read(tmp_path / "map.csv", rows="speed", units={"speed": "rpm", "torque": "Nm", "fuel": "g/s"})
    assert engine.at(2000, 200) == pytest.approx(2.8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"g/kWh, rpm \\ Nm",,500,900\n800,260,220,210\n1600,265,215,200\n', "speed or torque is missing"),
        ("rpm \\ Nm" + (",1" * 400 + "\n1") * 400, "more cells than the limit"),
        (f"{MAP_HEADER}\n800,0,1\n800,0,2\n900,0,1\n", "row 3: 800 rpm and 0 Nm already have another value"),
        (f"{MAP_HEADER}\n800,100,1\n900,200,2\n1000,300,3\n", "lie on one line"),
        (f"{MAP_HEADER}\n800,0,1\n800,500,2\n900,0,1\n900,500,2\n", "best BSFC"),
    ],
    ids=lambda value: value[-20:],
)
def test_invalid_map_raises_value_error(tmp_path, text, message):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        Engine.read(tmp_path / "map.csv")


def test_incomplete_row_of_a_curve_is_dropped_with_a_warning():
    with pytest.warns(UserWarning, match=r"dropped 1 rows.*row 1"):
        voltages_v = read_cell_curve(pd.DataFrame({"soc": [0, 0.5, 1], "ocv_v": [3, np.nan, 4]}))
    assert voltages_v == pytest.approx(np.linspace(3, 4, 101))


def test_cell_curves_of_several_temperatures_are_not_averaged():
    table = pd.DataFrame({"Temp (C)": [0, 0, 25, 25], "SOC": ["0%", "100%"] * 2, "OCV (V)": [2.8, 4.0, 3.0, 4.2]})
    with pytest.raises(ValueError, match=r"0, 25 °C.*temperature_c=25"):
        read_cell_curve(table)
    assert read_cell_curve(table, temperature_c=25) == pytest.approx(np.linspace(3, 4.2, 101))


def test_corner_point_beyond_the_load_sweeps_does_not_raise_the_torque_limit(tmp_path):
    max_torques_nm = {800: 1_200, 1_200: 1_050, 1_600: 1_000, 2_000: 980}
    points = [(speed, load * torque) for speed, torque in max_torques_nm.items() for load in (0, 0.5, 1)]
    path = write_map(tmp_path / "engine.vmap", [*points, *DRAG_POINTS, (2_100, -130), (2_100, 1_100)])
    engine = Engine.read(path)
    assert engine.speeds_rpm[-1] == 2_000
    assert engine.torque_limits_nm(list(max_torques_nm))[1] == pytest.approx(list(max_torques_nm.values()))

    full_load = pd.DataFrame({"speed_rpm": [800, 2_100], "max_torque_nm": 900})
    assert Engine.read(path, full_load).speeds_rpm[-1] == 2_100


@pytest.mark.parametrize("rows", [None, "torque"])
@pytest.mark.parametrize("axis", ["idle,1200,1600,2000", "800,1200,1600,idle"])
def test_word_in_a_grid_axis_is_named(tmp_path, axis, rows):
    path = tmp_path / "grid.csv"
    path.write_text(f"g/kWh Nm \\ rpm,{axis}\n" + "".join(f"{torque},220,210,205,215\n" for torque in (100, 400, 800)))
    with pytest.raises(ValueError, match="'idle' in the grid's first row"):
        Engine.read(path, rows=rows)


@pytest.mark.parametrize(
    ("header", "value"),
    [("转速/(r/min),扭矩/N·m,燃油消耗率/(g/kW·h)", 210), ("rpm,Nm,Fuel (lb/h)", None)],
)
def test_fuel_map_units_convert_to_the_same_bsfc(tmp_path, header, value):
    rows = []
    for speed, torque in GRID_POINTS:
        fuel_lb_per_h = 210 * speed * torque * np.pi / 30e3 / 453.59237
        rows.append(f"{speed},{torque},{value or fuel_lb_per_h}")
    path = tmp_path / "engine.csv"
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    assert Engine.read(path).bsfc_g_per_kwh(1_200, 800) == pytest.approx(210)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("# SoC,OCV [V]\n-0.05,2.5\n0,3\n0.5,3.7\n1,4.2\n1.04,4.3", {}),
        ("SOC,OCV (V)\n0.002,3\n0.5,3.7\n0.998,4.2", {}),
        ("DOD (%),Voltage (V)\n0,4.2\n50,3.7\n100,3", {}),
        ("SOC (%),0 °C,25 °C\n0,2.9,3\n50,3.6,3.7\n100,4.1,4.2", {"columns": {"voltage": "25 °C"}}),
        ("0,2.9,3\n0.5,3.6,3.7\n1,4.1,4.2", {"columns": {"soc": "column 1", "voltage": "column 3"}}),
    ],
    ids=["beyond 0 and 1", "just inside 0 and 1", "depth of discharge", "column per temperature", "no header"],
)
def test_cell_curve_layouts_give_the_same_voltages(tmp_path, text, arguments):
    path = tmp_path / "cell.csv"
    path.write_text(text, encoding="utf-8")
    assert read_cell_curve(path, units={"voltage": "V"}, **arguments)[::50] == pytest.approx((3, 3.7, 4.2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,2.9,3\n0.5,3.6,3.7\n1,4.1,4.2", "3 columns and no header"),
        ("0,4.2\n0.5,3.7\n1,3", "depth of discharge"),
        ("soc,ocv\n0.05,3\n1,4.2", "add the voltages at its ends"),
    ],
)
def test_ambiguous_or_incomplete_cell_curve_raises_value_error(tmp_path, text, message):
    path = tmp_path / "cell.csv"
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        read_cell_curve(path, units={"voltage": "V"})
