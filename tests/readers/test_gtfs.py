"""`corridor_from_gtfs` on synthetic feeds near the equator, whose true distances are known by construction."""

import itertools
import zipfile
from datetime import date, timedelta

import numpy as np
import pytest

import ecodrive as ed
from ecodrive.bus import Signal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

METRES_PER_DEGREE = 111_195
STOPS = {"A": (0, 0), "B": (400, 0), "C": (800, 0), "D": (1_200, 0)}
SHAPE = [(0, 0), (1_200, 0)]
SQUARE = [(0, 0), (1_000, 0), (1_000, 1_000), (0, 1_000), (0, 0)]
SQUARE_STOPS = {"A": (500, 0), "B": (1_000, 500), "C": (500, 1_000), "D": (0, 500)}
CALENDAR_HEADER = "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date"
FREQUENCIES_HEADER = "trip_id,start_time,end_time,headway_secs"


def format_location(east_m, north_m):
    return f"{north_m / METRES_PER_DEGREE:.8f},{east_m / METRES_PER_DEGREE:.8f}"


def make_tables(trips=None, stops=STOPS, shape=SHAPE):
    """Return the lines of each file of route 7. ``trips`` maps each trip_id, also its service_id, to its stop ids."""
    trips = trips or {"t": list(stops)}
    return {
        "routes": ["route_id,route_short_name,route_long_name,route_type", "r,7,Harbour line,3"],
        "trips": ["route_id,service_id,trip_id,direction_id,shape_id", *(f"r,{trip},{trip},0,s" for trip in trips)],
        "stops": [
            "stop_id,stop_name,stop_lat,stop_lon,parent_station",
            *(f"{stop},Stop {stop},{format_location(*point)}," for stop, point in stops.items()),
        ],
        "stop_times": [
            "trip_id,stop_id,stop_sequence,pickup_type,drop_off_type,location_id",
            *(f"{trip},{stop},{5 * index},,," for trip in trips for index, stop in enumerate(trips[trip])),
        ],
        "shapes": [
            "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence",
            *(f"s,{format_location(*point)},{index}" for index, point in enumerate(shape)),
        ],
    }


def replace_text(tables, name, old, new):
    assert any(old in line for line in tables[name])
    return tables | {name: [line.replace(old, new) for line in tables[name]]}


@pytest.fixture
def write_feed(tmp_path):
    def write(tables, prefixes=("",), encoding="utf-8"):
        path = tmp_path / "feed.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for prefix, (name, lines) in itertools.product(prefixes, tables.items()):
                archive.writestr(f"{prefix}{name}.txt", "\n".join([*lines, ""]).encode(encoding))
        return path

    return write


@pytest.fixture
def read_corridor(write_feed):
    def read(tables, route="7", **arguments):
        return ed.bus.corridor_from_gtfs(write_feed(tables), route, **arguments)

    return read


def assert_stops(corridor, expected_m):
    assert corridor.stops_m == pytest.approx(expected_m, abs=2.1)


# Shapes


def test_out_and_back_route_is_measured_along_its_shape(feed):
    (feed / "signals.csv").write_text(
        "Timing sheet\nName;Position (km);Cycle;Green;Offset\nMill;0,25;60;30;10\nPark;0,7;60;25;\n"
    )
    corridor = ed.bus.corridor_from_gtfs(feed, "07", 0, feed / "signals.csv", speed_limit_mps=12)
    assert_stops(corridor, [400, 1_000, 1_600, 2_000])
    assert corridor.stop_names == ("<b>A & B</b>", "Far", "<b>A & B</b>", "Depot")
    assert corridor.signals == (Signal(250, 60, 30, offset_s=10), Signal(700, 60, 25))
    assert corridor.speed_limit_mps == 12


@pytest.mark.parametrize("backend", ["native", "sumo"])
def test_simulated_bus_serves_every_stop(feed, backend):
    corridor = ed.bus.corridor_from_gtfs(feed, "07", signals=[Signal(250, 60, 30)])
    results = ed.bus.evaluate({"krauss": ed.bus.Krauss()}, 2, corridor=corridor, backend=backend)
    assert results.finished.all()
    assert results.missed_stops.sum() == 0


@pytest.mark.parametrize("seed", range(10))
def test_roadside_stops_on_a_winding_out_and_back_route_match_their_true_positions(read_corridor, seed):
    rng = np.random.default_rng(seed)
    headings = rng.uniform(-1, 1, 12)
    directions = np.column_stack([np.cos(headings), np.sin(headings)])
    outbound = np.vstack([[0, 0], np.cumsum(300 * directions, axis=0)])
    shape = np.vstack([outbound, outbound[-2::-1]])
    fractions = rng.uniform(0.2, 0.8, 24)
    points = [shape[0]]
    for start, end, fraction in zip(shape[:-1], shape[1:], fractions, strict=True):
        east, north = (end - start) / 300
        points.append(start + fraction * (end - start) + rng.uniform(2, 12) * np.array([north, -east]))
    points.insert(13, outbound[-1])
    expected_m = sorted([*(300 * (np.arange(24) + fractions)), 3_600])
    assert_stops(read_corridor(make_tables(stops=dict(enumerate(points)), shape=shape)), expected_m)


def test_short_trip_ends_on_the_first_pass_of_a_longer_shape(read_corridor):
    stops = {"A": (0, 0), "B": (400, 0), "C": (800, 1.5)}
    assert_stops(read_corridor(make_tables(stops=stops, shape=[*SHAPE, (1_200, 2), (0, 2)])), [400, 800])


@pytest.mark.parametrize("sequence", ["ACBD", "BACD", "ABDC"])
def test_swapped_stops_are_sorted_along_the_shape(read_corridor, sequence):
    with pytest.warns(UserWarning, match="order of the shape"):
        corridor = read_corridor(make_tables({"t": sequence}))
    assert_stops(corridor, [400, 800, 1_200])
    assert corridor.stop_names == ("Stop B", "Stop C", "Stop D")


@pytest.mark.parametrize("shape", [[(0, 0), (1_020, 0)], [(100, 0), (1_200, 0)], [(0, 0), (700, 0)]])
def test_short_shape_is_extended(read_corridor, shape):
    with pytest.warns(UserWarning, match="extended by"):
        assert_stops(read_corridor(make_tables(shape=shape)), [400, 800, 1_200])


def test_short_loop_shape_is_extended_to_its_first_stop(read_corridor):
    tables = make_tables({"t": "ABCDA"}, SQUARE_STOPS, [(500, 0), *SQUARE[1:], (300, 0)])
    with pytest.warns(UserWarning, match="extended by 200 m"):
        assert_stops(read_corridor(tables), [1_000, 2_000, 3_000, 4_000])


@pytest.mark.parametrize(
    ("tables", "expected_m", "message"),
    [
        (make_tables({"t": "ABD"}, shape=SHAPE[::-1]), [400, 1_200], "in reverse"),
        (make_tables({"t": "BCDAB"}, SQUARE_STOPS, SQUARE), [1_000, 2_000, 3_000, 4_000], "as a loop"),
        (make_tables({"t": "CBADC"}, SQUARE_STOPS, SQUARE), [1_000, 2_000, 3_000, 4_000], "loop .* in reverse"),
    ],
)
def test_reversed_or_rotated_shape_is_followed_in_stop_order(read_corridor, tables, expected_m, message):
    with pytest.warns(UserWarning, match=message):
        assert_stops(read_corridor(tables), expected_m)


@pytest.mark.parametrize(
    "tables",
    [
        {name: lines for name, lines in make_tables().items() if name != "shapes"},
        make_tables(shape=[]),
        replace_text(make_tables(), "trips", "shape_id", "note"),
        replace_text(make_tables(), "trips", "0,s", "0,unknown"),
    ],
)
def test_missing_shape_raises_value_error_that_advises_straight_lines(read_corridor, tables):
    with pytest.raises(ValueError, match=r"shapes\.txt.*use_shape=False"):
        read_corridor(tables)
    corridor = read_corridor(tables, use_shape=False)
    assert_stops(corridor, [400, 800, 1_200])
    assert "straight lines" in corridor.name


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([(0, 0), (500, 0), (500, 20_000), (600, 0), (1_200, 0)], r"line 4: shape 's' jumps"),
        ([(0, 0), (1_200, 0), (5_000_000, 0)], r"limit of 400,000 m.*line 4"),
        ([(0, 5_000), (1_200, 5_000)], "only 0 of the 4 stops"),
    ],
)
def test_wrong_shape_raises_value_error_with_working_advice(read_corridor, shape, message):
    with pytest.raises(ValueError, match=f"{message}.*use_shape=False"):
        read_corridor(make_tables(shape=shape))
    assert_stops(read_corridor(make_tables(shape=shape), use_shape=False), [400, 800, 1_200])


def test_stop_far_from_the_shape_is_reported(read_corridor):
    with pytest.warns(UserWarning, match=r"'Stop B'.* is 200 m from shape"):
        assert_stops(read_corridor(make_tables(stops=STOPS | {"B": (400, 200)})), [400, 800, 1_200])
    with pytest.raises(ValueError, match=r"'Stop B'.* is 900 m from shape"):
        read_corridor(make_tables(stops=STOPS | {"B": (400, 900)}))
    with pytest.raises(ValueError, match=r"'Stop D'.* by 48,800 m"):
        read_corridor(make_tables(stops=STOPS | {"D": (50_000, 0)}))


def test_route_crosses_the_antimeridian(read_corridor):
    antimeridian_m = 180 * METRES_PER_DEGREE
    stops = {"A": (antimeridian_m - 300, 0), "B": (500 - antimeridian_m, 0)}
    assert_stops(read_corridor(make_tables(stops=stops, shape=stops.values())), [800])


# Stops


@pytest.mark.parametrize(
    ("old", "new", "expected_m"),
    [
        ("t,B,5,,", "t,B,5,1,1", [800, 1_200]),
        ("t,B,5,,", "t,B,5,1,0", [400, 800, 1_200]),
        ("t,B,5,,", "t,B,5,3,3", [400, 800, 1_200]),
        ("t,A,0,,", "t,A,0,1,1", [400, 800, 1_200]),
        ("t,D,15,,", "t,D,15,1,1", [400, 800]),
    ],
)
def test_only_stops_without_pickup_and_drop_off_are_omitted(read_corridor, old, new, expected_m):
    corridor = read_corridor(replace_text(make_tables(), "stop_times", old, new))
    assert_stops(corridor, expected_m)
    assert corridor.length_m == pytest.approx(1_200, abs=1)


def test_stops_at_one_position_are_merged(read_corridor):
    assert_stops(read_corridor(make_tables({"t": "ABBCD"})), [400, 800, 1_200])
    with pytest.warns(UserWarning, match=r"'Stop C'.*'Stop B'.*merged"):
        assert_stops(read_corridor(make_tables(stops=STOPS | {"C": (402, 0)})), [400, 1_200])


def test_platform_inherits_position_and_name_from_its_station(read_corridor):
    tables = make_tables({"t": "APD"})
    tables["stops"].append("P,,,,C")
    corridor = read_corridor(tables)
    assert_stops(corridor, [800, 1_200])
    assert corridor.stop_names == ("Stop C", "Stop D")


def test_platforms_of_one_station_count_as_one_pattern(read_corridor):
    tables = make_tables({"a": "AB", "b": "AB", "c": "APD", "d": "AQD", "e": "ARD"})
    tables["stops"] += [f"{platform},Platform,{format_location(800, 5)},C" for platform in "PQR"]
    assert_stops(read_corridor(tables), [800, 1_200])


def test_flex_zones_are_omitted(read_corridor):
    tables = make_tables()
    tables["stop_times"] += ["t,,6,2,2,zone", "t,,7,2,2,zone"]
    with pytest.warns(UserWarning, match="GTFS-Flex"):
        assert_stops(read_corridor(tables), [400, 800, 1_200])
    del tables["stop_times"][1:5]
    with pytest.raises(ValueError, match="on-demand service"):
        read_corridor(tables)


# Routes, directions and patterns


@pytest.mark.parametrize("route", ["r", "7", 7, "harbour LINE"])
def test_route_is_found_by_id_or_name(read_corridor, route):
    assert_stops(read_corridor(make_tables(), route), [400, 800, 1_200])


def test_shared_short_name_raises_value_error_that_lists_the_routes(read_corridor):
    tables = make_tables()
    tables["routes"].append("other,7,Tram line,0")
    with pytest.raises(ValueError, match=r"route_id of r .*Harbour line.*other .*Tram line"):
        read_corridor(tables)
    assert_stops(read_corridor(tables, "r"), [400, 800, 1_200])


def test_route_id_that_is_another_routes_short_name_warns(read_corridor):
    tables = make_tables()
    tables["routes"].append("other,r,,3")
    with pytest.warns(UserWarning, match="also the short name of other"):
        assert_stops(read_corridor(tables, "r"), [400, 800, 1_200])


@pytest.mark.parametrize("labelled_trips", ["", "a", "c"])
def test_missing_direction_is_inferred_from_stop_order(read_corridor, labelled_trips):
    opposite_stops = {"E": (1_200, 10), "F": (900, 10), "G": (0, 10)}
    tables = make_tables({"a": "ABD", "b": "ABD", "c": "EFG"}, STOPS | opposite_stops)
    tables["trips"][1:] = [f"r,,{trip},{int(trip == 'c') if trip in labelled_trips else ''}," for trip in "abc"]
    for direction, expected_m in enumerate([[400, 1_200], [300, 1_200]]):
        with pytest.warns(UserWarning, match=r"direction=0 has 3 stops from 'Stop A'.*direction=1 .* from 'Stop E'"):
            assert_stops(read_corridor(tables, direction=direction, use_shape=False), expected_m)


def test_missing_direction_of_a_loop_is_inferred(read_corridor):
    tables = make_tables({"a": "ABCDA", "b": "ABCDA", "c": "ADCBA"}, SQUARE_STOPS)
    tables = replace_text(tables, "trips", "direction_id", "note")
    with pytest.warns(UserWarning, match="no direction_id"):
        corridor = read_corridor(tables, direction=1, use_shape=False)
    assert corridor.stop_names == ("Stop D", "Stop C", "Stop B", "Stop A")


@pytest.mark.parametrize(
    ("period", "is_most_common"),
    [
        ("6:00:00,22:00:00,300", True),
        ("23:00:00,25:00:01,3600", True),
        ("23:00:00,02:00:00,3600", True),
        ("06:00:00,07:00:00,40000", False),
    ],
)
def test_frequencies_weight_the_patterns(read_corridor, period, is_most_common):
    tables = make_tables({"a": "AB", "b": "AB", "t": "ABCD"}) | {"frequencies": [FREQUENCIES_HEADER, f"t,{period}"]}
    assert_stops(read_corridor(tables), [400, 800, 1_200] if is_most_common else [400])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("day_difference", [-1, 1])
def test_service_days_equal_an_enumeration_of_the_dates(read_corridor, seed, day_difference):
    rng = np.random.default_rng(seed)
    dates = [date(2024, 2, 1) + timedelta(days) for days in range(100)]
    weekday_flags = rng.permutation([1, 1, 1, 0, 0, *rng.integers(2, size=2)])
    exceptions = {dates[index]: rng.integers(1, 3) for index in rng.choice(100, 20)}
    service_dates = {day for day in dates[20:71] if weekday_flags[day.weekday()]}
    service_dates |= {day for day in exceptions if exceptions[day] == 1}
    service_dates -= {day for day in exceptions if exceptions[day] == 2}

    tables = make_tables({"a": "AB", "b": "AD"})
    tables["calendar"] = [
        CALENDAR_HEADER,
        f"a,{','.join(map(str, weekday_flags))},{dates[20]:%Y%m%d},{dates[70]:%Y%m%d}",
    ]
    tables["calendar_dates"] = [
        "service_id,date,exception_type",
        *(f"a,{day:%Y%m%d},{exceptions[day]}" for day in exceptions),
        *(f"b,{day:%Y%m%d},1" for day in dates[: len(service_dates) + day_difference]),
    ]
    assert_stops(read_corridor(tables), [1_200] if day_difference > 0 else [400])


@pytest.mark.parametrize(
    "calendars",
    [
        {"calendar": [CALENDAR_HEADER, "a,0,0,0,0,0,0,1,20240101,20241231", "b,1,1,1,1,1,0,0,20240101,99991231"]},
        {"calendar_dates": ["service_id,date,exception_type", "a,20240101,1", "b,20240102,1", "b,20240103,1"]},
    ],
)
def test_either_calendar_file_suffices(read_corridor, calendars):
    assert_stops(read_corridor(make_tables({"a": "AB", "b": "AD"}) | calendars), [1_200])


def test_undefined_service_warns(read_corridor):
    tables = make_tables({"a": "AB", "b": "AD"}) | {
        "calendar_dates": ["service_id,date,exception_type", "b,20240101,1"]
    }
    with pytest.warns(UserWarning, match="service_id 'a' is in neither"):
        assert_stops(read_corridor(tables), [1_200])


def test_trip_without_stop_times_warns(read_corridor):
    with pytest.warns(UserWarning, match="1 of 2 trips, such as 'a', are ignored"):
        assert_stops(read_corridor(make_tables({"a": "", "b": "AD"})), [1_200])


def test_tie_between_patterns_warns_with_working_advice(read_corridor):
    tables = make_tables({"b": "AD", "a": "AB"})
    with pytest.warns(UserWarning, match=r"equally common.*trip_id='b'"):
        assert_stops(read_corridor(tables), [400])
    assert_stops(read_corridor(tables, trip_id="b"), [1_200])


# Files


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda lines: ["\ufeff" + lines[0], *lines[1:]],
        lambda lines: [line + "\r" for line in lines],
        lambda lines: [" " + line.replace(",", " , ") for line in lines],
        lambda lines: ['"' + line.replace(",", '","') + '"' for line in lines],
        lambda lines: ["note," + lines[0], *(f'"a, ""b""",{line}' for line in lines[1:])],
        lambda lines: [lines[0], *(line + ",," for line in lines[1:])],
        lambda lines: [line.rstrip(",") for line in lines],
        lambda lines: ["", lines[0].upper(), "", *reversed(lines[1:]), ",,", ""],
        lambda lines: lines + lines[1:],
    ],
    ids=["bom", "crlf", "spaces", "quotes", "quoted-comma", "long-rows", "short-rows", "unsorted", "duplicates"],
)
def test_csv_dialect_does_not_change_the_corridor(read_corridor, rewrite):
    tables = make_tables()
    assert read_corridor({name: rewrite(lines) for name, lines in tables.items()}) == read_corridor(tables)


def test_ids_are_compared_as_text(read_corridor):
    stops = dict(zip(["NA", "007", "7", "null"], STOPS.values(), strict=True))
    tables = replace_text(make_tables(stops=stops), "routes", "r,7,", "r,NA,")
    for name, old, new in [("trips", ",t,0", ',"t,1",0'), ("stop_times", "t,", '"t,1",')]:
        tables = replace_text(tables, name, old, new)
    corridor = read_corridor(tables, "NA")
    assert_stops(corridor, [400, 800, 1_200])
    assert corridor.stop_names == ("Stop 007", "Stop 7", "Stop null")


def test_feed_in_a_subdirectory_is_found(write_feed, tmp_path):
    path = write_feed(make_tables(), prefixes=["gtfs/", "__MACOSX/gtfs/._"])
    assert_stops(ed.bus.corridor_from_gtfs(path, "7"), [400, 800, 1_200])
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "extracted")
    assert_stops(ed.bus.corridor_from_gtfs(tmp_path / "extracted", "7"), [400, 800, 1_200])
    with pytest.raises(ValueError, match=r"several feeds \(bus, rail\)"):
        ed.bus.corridor_from_gtfs(write_feed(make_tables(), prefixes=["bus/", "rail/"]), "7")


def test_cp1252_feed_gives_its_stops_and_working_advice(write_feed):
    path = write_feed(replace_text(make_tables(), "stops", "Stop ", "Estação "), encoding="cp1252")
    with pytest.warns(UserWarning, match="encoding='cp1252'"):
        assert_stops(ed.bus.corridor_from_gtfs(path, "7"), [400, 800, 1_200])
    assert ed.bus.corridor_from_gtfs(path, "7", encoding="cp1252").stop_names[0] == "Estação B"


def test_utf16_feed_raises_value_error_with_working_advice(write_feed):
    path = write_feed(make_tables(), encoding="utf-16")
    with pytest.raises(ValueError, match="encoding='utf-16'"):
        ed.bus.corridor_from_gtfs(path, "7")
    assert_stops(ed.bus.corridor_from_gtfs(path, "7", encoding="utf-16"), [400, 800, 1_200])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("stops", ",", ";", r"stops\.txt has no stop_id column.*separated by commas"),
        ("stops", "D,Stop D", "E,Stop D", "no position for the stop 'D'"),
        ("stops", "D,Stop D", "C,Stop D", r"stops\.txt, line 5: stop_id must be unique"),
        ("stops", "B,0.0", "B,91.0", r"stops\.txt, line 3: stop_lat must be a number in \[-90, 90\]"),
        ("stops", "0.", "0,", r"stops\.txt, line 2: expected 5 fields, got 7"),
        ("stop_times", "t,B,5", "t,B,five", r"line 3: stop_sequence must be a number.*'five'"),
        ("stop_times", "t,B,5", "t,B,10.0,x", r"line 3: pickup_type must be a number"),
        ("stop_times", "t,B,5", "t,B,15", r"line 5: trip_id 't' has stop_sequence 15 more than once"),
        ("stop_times", "t,B,5", 't,"B,5', r"line 3: a quotation mark is not closed"),
        ("stop_times", "t,B,5", "t,,5", r"line 3: stop_id must be given"),
        ("stop_times", "t,", "u,", r"stop_times\.txt has no rows for the trips of route '7'"),
        ("trips", "r,t", "q,t", "no trips with route_id 'r'"),
    ],
)
def test_invalid_file_raises_value_error_that_names_the_cause(read_corridor, name, old, new, message):
    with pytest.raises(ValueError, match=message):
        read_corridor(replace_text(make_tables(), name, old, new))


@pytest.mark.parametrize("name", ["routes", "trips", "stop_times", "stops"])
def test_missing_file_raises_value_error(read_corridor, name):
    tables = make_tables()
    del tables[name]
    with pytest.raises(ValueError, match=f"has no {name}.txt"):
        read_corridor(tables)


def test_damaged_archive_raises_value_error(write_feed):
    path = write_feed(make_tables())
    contents = path.read_bytes()
    path.write_bytes(contents[:45] + bytes(10) + contents[55:])
    with pytest.raises(ValueError, match=r"Cannot read routes\.txt"):
        ed.bus.corridor_from_gtfs(path, "7")
    path.write_text("<html>Not found</html>")
    with pytest.raises(ValueError, match="not a zip file"):
        ed.bus.corridor_from_gtfs(path, "7")


@pytest.mark.parametrize(
    ("make_oversized_tables", "message"),
    [
        (lambda: make_tables() | {"stop_times": ["0" * 30_000_000]}, "limit of 100 on the compression ratio"),
        (lambda: make_tables() | {"stop_times": ["0" * 2_000_000]}, "limit of 1,000,000 characters"),
        (lambda: make_tables({"t": "AB" * 501}), "1,002 stops .* limit of 1,000"),
        (
            lambda: make_tables(stops=STOPS | {"D": (300_000, 0)}, shape=[(0, 0), (300_000, 0)]),
            "300,000 m long.*'Stop D'",
        ),
    ],
)
def test_feed_over_a_limit_raises_value_error(read_corridor, make_oversized_tables, message):
    with pytest.raises(ValueError, match=message):
        read_corridor(make_oversized_tables())


# Arguments


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"route": "9"}, "route_id of r "),
        ({"direction": 1}, "no trips in direction 1. Pass direction=0"),
        ({"direction": "north"}, "direction must be an integer"),
        ({"trip_id": "u"}, "trip_id must be a trip of route '7', such as 't'"),
        ({"encoding": "unknown"}, "encoding must name a text encoding"),
    ],
)
def test_invalid_argument_raises_value_error(read_corridor, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_corridor(make_tables(), **arguments)


def test_signals_can_be_a_tuple(read_corridor):
    signals = (Signal(250, 60, 30),)
    assert read_corridor(make_tables(), signals=signals).signals == signals


def test_signal_table_error_gives_working_advice(read_corridor, tmp_path):
    path = tmp_path / "signals.csv"
    path.write_text("position,cycle,green\n0.25,60,30\n")
    with pytest.raises(ValueError, match=r"(?s)units=.*signals=ecodrive\.bus\.read_signals\(.*signals\.csv"):
        read_corridor(make_tables(), signals=path)
    signals = ed.bus.read_signals(path, units={"position": "km"})
    assert read_corridor(make_tables(), signals=signals).signals == (Signal(250, 60, 30),)
