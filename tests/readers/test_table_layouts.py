"""Every layout of a table gives the plain file's result, or an error that names the cause. All inputs are synthetic."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ecodrive.truck import Cycle

SPEEDS_KMH = [0, 3.6, 9.0, 12.6, 14.4, 10.8]
TIMES = pd.date_range("2024-03-13 23:59:57", periods=6, freq="s")


def format_table(header, row_format):
    rows = [
        row_format.format(second=second, time=time, speed=speed)
        for second, (time, speed) in enumerate(zip(TIMES, SPEEDS_KMH, strict=True))
    ]
    return "\n".join([header, *rows]) + "\n"


PLAIN = format_table("time_s,speed_kmh", "{second},{speed}")
TIME_FORMATS = [
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S.%f+02:00",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d/%m/%y %H:%M:%S",
    "%H:%M:%S",
    "%I:%M:%S %p",
    "%M:%S.0",
    "%Y%m%d%H%M%S",
    "%d-%b-%Y %H:%M:%S",
    "%a %b %d %H:%M:%S %Y",
    "%Y年%m月%d日 %H:%M:%S",
]
LAYOUTS = {
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "spaces": PLAIN.replace(",", "   "),
    "spaces within names": format_table("Time (s)  Vehicle speed (km/h)", "  {second}  {speed}"),
    "numpy.savetxt": format_table("# time_s speed_kmh", "{second:e} {speed:e}"),
    "quoted decimal commas": format_table("time_s,speed_kmh", '{second},"{speed}"').replace(".", ","),
    "title and empty rows": "Fahrt über Zürich 2024,\n\n" + PLAIN.upper().replace("\n", "\r\n,\r\n"),
    "metadata": "Logger,X200\nRate,10\nStart,2024-03-04,08:00:00\n" + PLAIN,
    "comments": PLAIN.replace("\n", "\n# a, b, c, d\n"),
    "row of units": PLAIN.replace("time_s,speed_kmh", "Time,Speed\n[s],[km/h]"),
    "line break in a name": PLAIN.replace("time_s,speed_kmh", '"Time\n(s)","Speed\n(km/h)"'),
    "units twice and a total": PLAIN.replace("kmh", "kmh\ns,km/h") + "Total,50.4\n",
    "units in cells": format_table("time,speed", "{second} s,{speed} km/h"),
    "repeated header": PLAIN.replace("3,12.6", "time_s,speed_kmh\n3,12.6"),
    "index column": format_table(",time_s,speed_kmh", "{second},{second},{speed}"),
    "numbers as names": format_table("time_s,speed_kmh,1,2,3", "{second},{speed},0,0,0"),
    "text columns": format_table("time_s,speed_kmh,driver,gear,mode", "{second},{speed},A,D,eco"),
    "list in a cell": format_table("time_s,speed_kmh,cells", "{second},{speed},3.2|3.3|3.3|3.1"),
    "Chinese": format_table("时间(s),速度(km/h)", "{second},{speed}"),
    "camel case": format_table("ElapsedSeconds,VehicleSpeedKph", "{second},{speed}"),
    "units after a slash": format_table("t/s,v/kmh", "{second},{speed}"),
    "EPA": format_table("X.TXT\tSchedule\nTest Time, secs Target Speed, kph", "{second}\t{speed}"),
    "EPA with a tab": format_table("X.TXT\tSchedule\nTest Time, secs\tTarget Speed, kph", "{second}\t{speed}"),
    "WLTP": format_table(
        'Phase,Total elapsed time,Phase elapsed time,"WLTC class 3, version 5, vehicle speed",Acceleration\n'
        ",s,s,km/h,m/s²",
        "Low,{second},{second},{speed},0.5",
    ),
    "date and time apart": format_table("Date;Time;Speed [km/h]", "{time:%d.%m.%Y;%H:%M:%S};{speed}"),
    **{name: format_table("Timestamp;Speed [km/h]", f"{{time:{name}}};{{speed}}") for name in TIME_FORMATS},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trip.csv"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_same_speeds(path, layout):
    path.write_bytes(LAYOUTS[layout].encode())
    assert Cycle.read(path).speed * 3.6 == pytest.approx(SPEEDS_KMH)


@pytest.mark.parametrize(
    ("encoding", "grade_header"),
    [(encoding, "Steigung [°]") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")]
    + [("gbk", "坡度(°)")],
)
def test_encoding_is_detected(path, encoding, grade_header):
    text = format_table(f"Zeit [s];Geschwindigkeit [km/h];{grade_header}", "{second};{speed};2")
    path.write_bytes(text.encode(encoding))
    assert Cycle.read(path).grade == pytest.approx([np.tan(np.radians(2))] * 6)


def test_encoding_argument_overrides_detection(path):
    path.write_bytes(format_table("время,скорость", "{second},{speed}").encode("cp1251"))
    options = {"columns": {"time": "время", "speed": "скорость"}, "units": {"time": "s", "speed": "km/h"}}
    assert Cycle.read(path, encoding="cp1251", **options).speed * 3.6 == pytest.approx(SPEEDS_KMH)
    with pytest.raises(ValueError, match="is not valid utf-8"):
        Cycle.read(path, encoding="utf-8")


def test_workbook_gzip_and_data_frames_give_the_same_speeds(tmp_path):
    table = pd.DataFrame({"Time": TIMES, "Speed (km/h)": SPEEDS_KMH})
    table.to_excel(tmp_path / "trip.xlsx", startrow=2, startcol=1, index=False)
    (tmp_path / "trip.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    with_time_index = table.set_index("Time").rename_axis(None)
    for source in (tmp_path / "trip.xlsx", tmp_path / "trip.csv.gz", table, with_time_index):
        assert Cycle.read(source).speed * 3.6 == pytest.approx(SPEEDS_KMH)


def test_cells_formatted_as_percent_are_read_as_displayed(tmp_path):
    table = pd.DataFrame({"time_s": range(3), "speed_mps": 10, "Grade (%)": 0.05})
    with pd.ExcelWriter(tmp_path / "trip.xlsx") as writer:
        table.to_excel(writer, index=False)
        for cell in writer.book.active["C"]:
            cell.number_format = "0.0%"
    assert Cycle.read(tmp_path / "trip.xlsx").grade == pytest.approx([0.05] * 3)


def test_sheet_argument_selects_among_worksheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "cycles.xlsx") as writer:
        for speed_mps in (1, 2):
            table = pd.DataFrame({"time_s": range(3), "speed_mps": speed_mps})
            table.to_excel(writer, sheet_name=f"class {speed_mps}", index=False)
    with pytest.raises(ValueError, match="sheet='class 1'"):
        Cycle.read(tmp_path / "cycles.xlsx")
    assert Cycle.read(tmp_path / "cycles.xlsx", sheet="class 2").speed.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("text", "message", "arguments"),
    [
        ("time_s,speed\n0,36\n1,36\n", "unit of 'speed'.*units=", {"units": {"speed": "km/h"}}),
        ("0,36\n1,36\n", "unit of 'column 2'", {"units": {"speed": "km/h"}}),
        ("7,7,10,0\n7,7,10,1\n", "no header", {"columns": {"time": "column 4", "speed": "column 3"}}),
        ("time_s,speed_mph,speed_kmh\n0,1,36\n1,1,36\n", "could each be", {"columns": {"speed": "speed_kmh"}}),
        ("time_s,speed_mps,smooth grade %\n0,10,1\n1,10,1\n", "the grade\\?", {"columns": {"grade": ""}}),
        ("time_s,x\n0,10\n1,10\n", "no speed column", {"columns": {"speed": "x"}}),
        ("speed_mps\n10\n10\n", "columns={'time': ''}", {"columns": {"time": ""}}),
        ('time_s,speed_mps\n"1,000",10\n"1,001",10\n', "decimal='.' if it is 1000", {"decimal": "."}),
        ("time_s;speed_mps\n999;10\n1.000;10\n", "decimal=',' if it is 1000", {"decimal": ","}),
        ("time_s\tspeed_mps\n999\t10\n1.000\t10\n", "thousands or decimals", {"decimal": ","}),
        ("time,speed_mps\n74:59,10\n75:00,10\n", "time_format='%M:%S'", {"time_format": "%M:%S"}),
        ("time,speed_mps\nx8_0_0,10\nx8_0_1,10\n", "time_format=", {"time_format": "x%H_%M_%S"}),
        ("time,speed_mps\n01/02/2024 23:59:59,10\n02/02/2024 00:00:00,10\n", "dayfirst=", {"dayfirst": True}),
    ],
)
def test_argument_that_an_error_suggests_gives_the_right_result(path, text, message, arguments):
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        Cycle.read(path)
    if "speed" in arguments.get("columns", {}) and "speed_kmh" not in text:
        arguments = arguments | {"units": {"speed": "m/s"}}
    assert Cycle.read(path, **arguments).speed == pytest.approx([10, 10])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time_s,speed_mps\n0,5\n1,5\n2,fast\n3,5\n", "row 4: 'fast' is not a number"),
        ("time_s,speed_mps\n0,5\n1,5\npaused,paused\n3,5\n4,5\n5,5\n", "paused"),
        ("time_s,speed_mps\n0,12,5\n1,12,5\n", "row 2: the row has more cells"),
        ("time_s,speed_mps\n" + "".join(f"{t},5\n" for t in range(400)) + "400,5,5\n", "row 402: the row has more"),
        ("time_s,speed_mps\n" + "".join(f"{t},5\n" for t in range(400)) + "400,5,5,5,5\n", "402"),
        ("time_s,speed_mps,grade [1/km]\n0,5,0.1\n1,5,0.1\n", "is 'grade \\[1/km\\]' the grade"),
        ("", "no rows of numbers"),
    ],
    ids=lambda value: value[-20:],
)
def test_malformed_table_raises_value_error(path, text, message):
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        Cycle.read(path)


@pytest.mark.parametrize("seed", range(8))
def test_grouped_numbers_read_back_in_either_notation(path, seed):
    rng = np.random.default_rng(seed)
    times_s = rng.integers(10 ** rng.integers(3, 8)) + 0.5 + np.arange(20)
    grouping, decimal = [(",", "."), (".", ","), ("\u00a0", ","), ("'", ".")][seed % 4]
    text = "time_s;speed_mps\n" + "".join(f"{time_s:,.1f};{index}\n" for index, time_s in enumerate(times_s))
    path.write_text(text.translate(str.maketrans({",": grouping, ".": decimal})), encoding="utf-8")
    assert Cycle.read(path).speed.tolist() == list(range(20))


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("line.csv", b"time_s,speed_mps\n" + b"1" * 3_000_000, "line longer than the limit"),
        ("wide.csv", b"1," * 6_000 + b"\n", "more columns than the limit"),
        ("rows.csv.gz", gzip.compress(b"0,0\n" * 1_000_000) * 11, "more rows than the limit"),
        ("damaged.csv.gz", gzip.compress(PLAIN.encode())[:-12], "not a valid gzip file"),
        ("text.xlsx", PLAIN.encode(), "not a valid Excel workbook"),
        ("old.xls", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(500), "binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_oversized_or_damaged_file_raises_value_error(tmp_path, file_name, content, message):
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        Cycle.read(tmp_path / file_name)


def test_cycles_and_components_import_without_pandas():
    script = "import sys, ecodrive.truck.cycles, ecodrive.truck.components; print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
