"""Read a drive cycle from a table by time, a route by distance or a GPS track."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecodrive.tables import common_fields
from ecodrive.tables.columns import Field, format_column_names
from ecodrive.tables.elevation import estimate_grade
from ecodrive.tables.files import convert_memory_error, get_format_suffix, get_stem
from ecodrive.tables.odometer import compare_with_odometer, read_odometer_m
from ecodrive.tables.options import ReadOptions, Source
from ecodrive.tables.sources import FrameTable, RawTable, get_source_name, make_missing_header_error, open_source
from ecodrive.tables.table import Table
from ecodrive.tables.timestamps import read_time_s
from ecodrive.tables.units import normalize_header
from ecodrive.truck.cycle_samples import compute_positions_m
from ecodrive.truck.readers import events, tracks
from ecodrive.truck.readers.limits import MAX_CYCLE_ROWS, MAX_GRADE, MAX_ROUTE_M, MAX_SPEED_MPS
from ecodrive.truck.readers.matlab import load_mat_cycle
from ecodrive.truck.readers.routes import drive_route
from ecodrive.truck.readers.time_series import RepairLog, clean_samples, resample_to_1_hz

FIELDS = {
    "time": common_fields.TIME,
    "date": common_fields.DATE,
    "speed": common_fields.SPEED,
    "grade": common_fields.GRADE,
    "elevation": common_fields.ELEVATION,
    "distance": Field(
        "length", ("s|(cumulative|route)?(distance|dist)", "position|chainage|strecke|weg|km|距离"), is_required=True
    ),
    "speed_limit": Field("speed", ("(speed)?limit|max(imum)?speed|vmax|tempolimit|限速",), is_required=True),
    "stop": Field("time", ("stop(time|duration)?|dwell(time)?",)),
    "latitude": replace(common_fields.LATITUDE, is_required=True),
    "longitude": replace(common_fields.LONGITUDE, is_required=True),
    "odometer": common_fields.ODOMETER,
    "vehicle": common_fields.VEHICLE,
    **events.FIELDS,
}
VECTO_UNITS = {"time": "s", "distance": "m", "speed": "km/h", "grade": "%"}
FASTSIM_SPEED_HEADERS = ("mps", "speed mps", "speed meters per second")
HEADERLESS_COLUMN_ORDER = ("time", "speed", "grade")
MAX_CLIPPED_FRACTION = 0.05


class Trip(NamedTuple):
    """A trip at 1 Hz. ``has_positions`` tells whether its source was a route by distance or a GPS track."""

    speed_mps: np.ndarray
    grade: np.ndarray
    events: pd.DataFrame
    has_positions: bool


class CycleData(NamedTuple):
    """The arguments of `Cycle`."""

    trip: Trip
    name: str
    repairs: tuple[str, ...]


def read_cycle(source: Source, options: ReadOptions, max_gap_s: float, target_speed_mps: float | None) -> CycleData:
    """Read a cycle at 1 Hz. `Cycle.read` documents the arguments."""
    options.check_keys(FIELDS)
    name = "cycle" if isinstance(source, pd.DataFrame) else get_stem(Path(source))
    repairs = RepairLog(get_source_name(source))
    with convert_memory_error(repairs.source_name):
        table, default_units = _open_table(source, options, repairs)
        _check_single_vehicle(table)
        trip = _CycleReader(table, default_units, repairs).read_trip(max_gap_s, target_speed_mps)
    if ignored_columns := table.get_ignored_columns():
        repairs.add(f"columns used: {table.format_used_columns()}; ignored: {format_column_names(ignored_columns)}")
    return CycleData(trip, name, tuple(repairs.entries))


def _open_table(source: Source, options: ReadOptions, repairs: RepairLog) -> tuple[Table, dict[str, str]]:
    """Return the table, and the units that its format implies."""
    if not isinstance(source, pd.DataFrame):
        path = Path(source)
        if path.suffix.lower() == ".mat":
            mat_cycle = load_mat_cycle(path, FIELDS, options)
            if mat_cycle.other_variables:
                repairs.add(f"variables of another length ignored: {format_column_names(mat_cycle.other_variables)}")
            return Table(mat_cycle.raw_table, FIELDS, mat_cycle.options), {"time": "s"}
        if get_format_suffix(path) == ".gpx":
            return Table(FrameTable(tracks.load_gpx(path, options.encoding), path.name), FIELDS, options), {}

    raw_table = open_source(source, options, MAX_CYCLE_ROWS)
    if not raw_table.has_header:
        return _open_headerless_table(raw_table, options), {"time": "s"}
    table = Table(raw_table, FIELDS, options)
    if raw_table.is_vecto:
        return table, VECTO_UNITS
    is_fastsim = any(normalize_header(column_name) in FASTSIM_SPEED_HEADERS for column_name in table.header)
    return table, {"grade": "rise/run"} if is_fastsim else {}


def _open_headerless_table(raw_table: RawTable, options: ReadOptions) -> Table:
    if options.columns.get("speed") or options.columns.get("speed_limit"):
        has_distance = bool(options.columns.get("distance"))
        return Table(raw_table, FIELDS, options, () if has_distance else HEADERLESS_COLUMN_ORDER[:1])
    if raw_table.is_vecto or len(raw_table.header) > len(HEADERLESS_COLUMN_ORDER):
        raise make_missing_header_error(raw_table, "time", "speed")
    return Table(raw_table, FIELDS, options, HEADERLESS_COLUMN_ORDER if len(raw_table.header) > 1 else ("speed",))


def _check_single_vehicle(table: Table) -> None:
    if "vehicle" not in table or table.is_ambiguous("vehicle"):
        return
    vehicles = table.read_texts("vehicle").dropna().unique()
    if len(vehicles) > 1:
        raise ValueError(
            f"{table.get_location('vehicle')} has {len(vehicles):,} vehicles, such as {vehicles[0]!r} and "
            f"{vehicles[1]!r}; a cycle is one trip, so pass a file or a DataFrame with the rows of one vehicle"
        )


class _CycleReader:
    """Converts one table to a trip, by the method that its columns allow."""

    def __init__(self, table: Table, default_units: dict[str, str], repairs: RepairLog) -> None:
        self.table = table
        self.default_units = default_units
        self.repairs = repairs

    def read_trip(self, max_gap_s: float, target_speed_mps: float | None) -> Trip:
        table = self.table
        has_time = "time" in table or "date" in table
        has_position = "latitude" in table and "longitude" in table
        if has_time and "speed" in table and target_speed_mps is None:
            return self._read_time_series(read_time_s(table, self.default_units.get("time")), max_gap_s)
        if has_time and has_position and target_speed_mps is None:
            return self._read_timed_track()
        if "distance" in table and (target_speed_mps is not None or not has_time):
            return self._read_route(self._read_values("distance"), target_speed_mps)
        if has_position:
            return self._read_route(tracks.compute_path_distance_m(tracks.read_positions_m(table)), target_speed_mps)

        if target_speed_mps is not None:
            raise ValueError(f"target_speed_mps applies to routes, but {table.name} has no distance or position column")
        if has_time or "speed_limit" not in table:
            table.require_fields("speed")
        if "speed" in table and (table.raw_table.is_vecto or table.options.columns.get("time") == ""):
            self.repairs.add("no time column: read as one row per second")
            return self._read_time_series(np.arange(len(table.row_numbers), dtype=float), max_gap_s)
        raise ValueError(
            f"{table.name} has no time or distance column among {format_column_names(table.header)}; name it with "
            "columns={'time': ...} or columns={'distance': ...}, or pass columns={'time': ''} for one row per second"
        )

    def _read_values(self, field_name: str) -> np.ndarray:
        return self.table.read_values(field_name, self.default_units.get(field_name))

    def _read_speed_mps(self, field_name: str) -> np.ndarray:
        speed_mps = self._read_values(field_name)
        is_out_of_range = (speed_mps < -1) | (speed_mps > MAX_SPEED_MPS)
        self._check_rows(is_out_of_range, field_name, f"the speed is outside 0 to {MAX_SPEED_MPS:g} m/s")
        return speed_mps

    def _read_grade(self) -> np.ndarray:
        """Return the grade column, or NaN if there is none."""
        if "grade" not in self.table:
            return np.full(len(self.table.row_numbers), np.nan)
        grade = self._read_values("grade")
        self._check_rows(np.abs(grade) > MAX_GRADE, "grade", f"the grade is steeper than {MAX_GRADE:.0%}")
        return grade

    def _check_rows(self, is_invalid: np.ndarray, field_name: str, problem: str) -> None:
        if is_invalid.any():
            row = self.table.row_numbers[is_invalid.argmax()]
            location = self.table.get_location(field_name)
            raise ValueError(f"{location}, row {row}: {problem}; {self.table.format_unit_advice(field_name)}")

    def _read_time_series(self, time_s: np.ndarray, max_gap_s: float) -> Trip:
        columns = {"time_s": time_s, "speed_mps": self._read_speed_mps("speed"), "grade": self._read_grade()}
        samples = clean_samples(pd.DataFrame(columns, self.table.row_numbers), max_gap_s, self.repairs)
        odometer_m = pd.Series(read_odometer_m(self.table), self.table.row_numbers)[samples.index].to_numpy()
        note = compare_with_odometer(self.table, odometer_m, samples.speed_mps.to_numpy(), np.diff(samples.time_s))
        if note:
            self.repairs.add(note)
        return self._build_timed_trip(resample_to_1_hz(samples.time_s, samples.speed_mps.clip(lower=0)), samples)

    def _read_timed_track(self) -> Trip:
        time_s = read_time_s(self.table, self.default_units.get("time"))
        samples = tracks.clean_track(tracks.read_positions_m(self.table).assign(time_s=time_s), self.repairs)
        samples = samples.assign(grade=pd.Series(self._read_grade(), self.table.row_numbers))
        self.repairs.add("speed estimated from positions and times")
        return self._build_timed_trip(tracks.estimate_speed_mps(samples), samples)

    def _build_timed_trip(self, speed_mps: np.ndarray, samples: pd.DataFrame) -> Trip:
        row_events = events.read_events(self.table, self.repairs)
        trip_events = events.resample_timed_events(row_events, samples.time_s, speed_mps, self.repairs)
        has_positions = "latitude" in self.table and "longitude" in self.table
        return Trip(speed_mps, self._resample_timed_grade(speed_mps, samples), trip_events, has_positions)

    def _resample_timed_grade(self, speed_mps: np.ndarray, samples: pd.DataFrame) -> np.ndarray:
        """Return the samples' grade at 1 Hz or, if that is absent or zero, the elevation's slope."""
        grade = resample_to_1_hz(samples.time_s, samples.grade)
        if grade.any() or "elevation" not in self.table:
            return grade
        trip_distance_m = compute_positions_m(speed_mps)
        elapsed_s = samples.time_s - samples.time_s.iloc[0]
        distance_m = pd.Series(np.interp(elapsed_s, np.arange(len(speed_mps)), trip_distance_m), samples.index)
        return self._estimate_grade(distance_m, trip_distance_m)

    def _estimate_grade(self, distance_m: pd.Series, query_distance_m: np.ndarray) -> np.ndarray:
        """Return the grade from the elevation column. ``distance_m`` is indexed by row number."""
        elevation_m = pd.Series(self._read_values("elevation"), self.table.row_numbers)[distance_m.index]
        if elevation_m.isna().all():
            return np.zeros(len(query_distance_m))
        self.repairs.note_rows(elevation_m.isna(), "no elevation")
        grade = estimate_grade(distance_m.to_numpy(), elevation_m.to_numpy(), query_distance_m)
        is_too_steep = np.abs(grade) > MAX_GRADE
        if is_too_steep.mean() > MAX_CLIPPED_FRACTION:
            raise ValueError(
                f"{self.table.get_location('elevation')} implies grades of up to {np.abs(grade).max():.0%}; "
                f"{self.table.format_unit_advice('elevation')}"
            )
        self.repairs.add(f"grade estimated from {self.table.get_column_name('elevation')!r}")
        if is_too_steep.any():
            self.repairs.add(f"grade clipped to {MAX_GRADE:.0%} for {is_too_steep.sum():,} s")
        return grade.clip(-MAX_GRADE, MAX_GRADE)

    def _read_route(self, distance_m: np.ndarray, target_speed_mps: float | None) -> Trip:
        table = self.table
        columns = {
            "distance_m": distance_m,
            "speed_mps": self._read_target_speed_mps(target_speed_mps),
            "grade": self._read_grade(),
            "stop_s": np.nan_to_num(table.read_values("stop", "s")) if "stop" in table else 0.0,
        }
        points = pd.DataFrame(columns, table.row_numbers).join(events.read_events(table, self.repairs))
        points = self.repairs.drop_rows(points, points.distance_m.isna(), "no distance")
        self.repairs.check_rows(points.distance_m.diff() < 0, "the distance decreases, but must be cumulative")
        self.repairs.check_rows(points.stop_s < 0, "the stop time is negative")
        self.repairs.check_rows(
            points.key_off & (points.stop_s < 1), "key-off or a charger needs a stop of at least 1 s"
        )
        length_m = points.distance_m.max() - points.distance_m.min()
        if not 1 <= length_m <= MAX_ROUTE_M:
            raise ValueError(
                f"{table.name}: the cumulative distance must cover from 1 m to {MAX_ROUTE_M / 1e3:,.0f} km, "
                f"got {length_m:,.0f} m"
            )

        # The truck arrives between two samples, so a key-off period needs a stop that is 1 s longer.
        speed_mps, trip_distance_m = drive_route(points.assign(stop_s=points.stop_s + points.key_off), table.name)
        grade = self._resample_route_grade(points, trip_distance_m)
        return Trip(speed_mps, grade, events.resample_route_events(points, trip_distance_m), has_positions=True)

    def _resample_route_grade(self, points: pd.DataFrame, trip_distance_m: np.ndarray) -> np.ndarray:
        """Return the points' grade at each second or, if that is absent or zero, the elevation's slope."""
        graded = points.dropna(subset="grade")
        if graded.grade.any():
            self.repairs.note_rows(points.grade.isna(), "grade filled in")
            return np.interp(trip_distance_m, graded.distance_m, graded.grade)
        if "elevation" in self.table:
            return self._estimate_grade(points.distance_m, trip_distance_m)
        return np.zeros(len(trip_distance_m))

    def _read_target_speed_mps(self, target_speed_mps: float | None) -> np.ndarray:
        """Return the lowest of the speed, the limit and ``target_speed_mps``. An empty cell repeats the one above."""
        speeds_mps = np.full(len(self.table.row_numbers), target_speed_mps or np.nan)
        for field_name in ("speed", "speed_limit"):
            if field_name in self.table:
                column = pd.Series(self._read_speed_mps(field_name)).ffill().bfill()
                speeds_mps = np.fmin(speeds_mps, column.to_numpy())
        if np.isnan(speeds_mps).any():
            raise ValueError(
                f"{self.table.name} is a route without speeds, limits or times. Pass the speed at which to drive it, "
                f"as in target_speed_mps=22. Its columns are {format_column_names(self.table.header)}"
            )
        return speeds_mps
