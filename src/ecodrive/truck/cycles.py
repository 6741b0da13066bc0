"""Drive cycles and routes: a speed, a grade and events for every second."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ecodrive.core.validation import check_float, check_int
from ecodrive.tables.options import ReadOptions, Source
from ecodrive.truck.cycle_samples import (
    EVENT_FIELDS,
    SAMPLE_DTYPE,
    compute_positions_m,
    find_seconds_within,
    insert_key_off,
    join_samples,
)
from ecodrive.truck.readers.limits import MAX_CHARGER_KW, MAX_DURATION_S, MAX_GRADE, MAX_SPEED_MPS

BUILT_IN_NAMES = ("hwfet", "us06", "us06_highway", "udds", "gem_55mph_grade", "gem_65mph_grade")
US06_HIGHWAY_SECONDS = slice(130, 496)
# The integral of a route's speeds differs slightly from its nominal length, so a position may exceed it by this much.
RELATIVE_POSITION_TOLERANCE = 0.001

type CycleIndex = Literal["time", "distance"]


@dataclass(frozen=True, eq=False, init=False)
class Cycle:
    """A drive cycle or a route, as the schedule at 1 Hz of a vehicle that keeps its speeds. It lasts up to a week.

    Every array has one value per sample, and one value stands for all. An event at sample ``k`` holds from second
    ``k`` to ``k + 1``. Cycles are immutable, so every method returns a new one.

    Attributes:
        speed: The speed at each second, in m/s.
        grade: The road grade at each second, as rise over run.
        name: The label in results and plots.
        repairs: What `read` dropped, estimated or ignored.
        indexed_by: With ``"distance"``, speeds, grades and events belong to positions, so a slower truck takes longer
            and covers the whole route. With ``"time"``, it loses distance instead, as on a dynamometer. The default
            is ``"distance"`` if there is any grade or event.
        engine_off_zone: Whether the engine must stay off.
        key_off: Whether the truck is parked, with the engine and the accessories off. Charging implies this.
        charger_kw: The DC power that a charger offers.
    """

    speed: np.ndarray = field(repr=False)
    grade: np.ndarray = field(repr=False)
    name: str
    repairs: tuple[str, ...]
    indexed_by: CycleIndex
    engine_off_zone: np.ndarray = field(repr=False)
    key_off: np.ndarray = field(repr=False)
    charger_kw: np.ndarray = field(repr=False)

    def __init__(
        self,
        speed: ArrayLike,
        grade: ArrayLike = 0.0,
        name: str = "cycle",
        repairs: tuple[str, ...] = (),
        *,
        indexed_by: CycleIndex | None = None,
        engine_off_zone: ArrayLike = False,
        key_off: ArrayLike = False,
        charger_kw: ArrayLike = 0.0,
    ) -> None:
        speeds = np.array(speed, float)
        if speeds.ndim != 1 or not 2 <= len(speeds) <= MAX_DURATION_S + 1:
            raise ValueError(f"speed must be a vector of 2 to {MAX_DURATION_S + 1:,} values, got shape {speeds.shape}")
        if indexed_by not in (None, "time", "distance"):
            raise ValueError(f"indexed_by must be 'time', 'distance' or None, got {indexed_by!r}")
        sample_count = len(speeds)
        arrays = {
            "speed": _parse_samples("speed", speeds, sample_count, 0, MAX_SPEED_MPS, "m/s"),
            "grade": _parse_samples("grade", grade, sample_count, -MAX_GRADE, MAX_GRADE, "as rise over run"),
            "engine_off_zone": _parse_flags("engine_off_zone", engine_off_zone, sample_count),
            "key_off": _parse_flags("key_off", key_off, sample_count),
            "charger_kw": _parse_samples("charger_kw", charger_kw, sample_count, 0, MAX_CHARGER_KW, "kW"),
        }
        # No second follows the last sample, so it has no stop. It stays in the zone of the second before.
        arrays["charger_kw"][-1] = 0
        arrays["key_off"][-1] = False
        arrays["engine_off_zone"][-1] = arrays["engine_off_zone"][-2]
        _check_at_rest("charger_kw", arrays["charger_kw"] > 0, speeds)
        _check_at_rest("key_off", arrays["key_off"], speeds)
        arrays["key_off"] |= arrays["charger_kw"] > 0

        if indexed_by is None:
            has_positions = any(arrays[field_name].any() for field_name in ("grade", *EVENT_FIELDS))
            indexed_by = "distance" if has_positions else "time"
        for array in arrays.values():
            array.flags.writeable = False
        self.__dict__.update(arrays, name=str(name), repairs=tuple(repairs), indexed_by=indexed_by)

    @classmethod
    def read(
        cls,
        source: Source,
        *,
        columns: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        dayfirst: bool | None = None,
        max_gap_s: float = 10.0,
        name: str | None = None,
        target_speed_mps: float | None = None,
        time_format: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
    ) -> Cycle:
        """Read a cycle by time or a route by distance, and resample it to 1 Hz.

        Args:
            source: A DataFrame, or the path of a table, a MATLAB ``.mat``, a VECTO ``.vdri`` or a ``.gpx`` file.
            columns: Headers or MATLAB variables that are not recognised, for ``time``, ``date``, ``speed``,
                ``grade``, ``elevation``, ``distance``, ``speed_limit``, ``stop``, ``latitude``, ``longitude``,
                ``odometer``, ``vehicle``, ``engine_off_zone``, ``key_off`` and ``charger``. An empty string ignores the
                column.
            units: Units that the header does not state, as in ``{"speed": "mph"}``.
            dayfirst: Whether the day precedes the month in ambiguous dates such as 03/04/2024.
            max_gap_s: The longest gap or speed dropout to interpolate while moving. At rest, any gap is filled.
            name: The cycle's name; the file's by default.
            target_speed_mps: Drives a route or a GPS track at this speed, or at its own speeds where they are lower.
                Any times in the file are then ignored.
            time_format: A `strptime` format for times that are not recognised, as in ``"%M:%S"``.
            encoding: The text encoding, if its detection fails.
            decimal: The decimal mark, ``"."`` or ``","``, for ambiguous numbers such as ``8.500``.
            sheet: The worksheet, if a workbook has data on several.

        Returns:
            The cycle. Without a grade column, its grade is estimated from the elevation. It is indexed by distance if
            the source is a route or has coordinates, grade or events.

        Raises:
            ValueError: If the file is invalid or ambiguous. The message names the argument that resolves it.
        """
        from ecodrive.truck.readers.cycles import read_cycle  # deferred, since it imports pandas

        check_float("max_gap_s", max_gap_s, 0)
        if target_speed_mps is not None:
            check_float("target_speed_mps", target_speed_mps, 1, MAX_SPEED_MPS)
        options = ReadOptions(
            columns=columns or {},
            units=units or {},
            dayfirst=dayfirst,
            time_format=time_format,
            encoding=encoding,
            decimal=decimal,
            sheet=sheet,
        )
        trip, source_name, repairs = read_cycle(source, options, max_gap_s, target_speed_mps)
        indexed_by: CycleIndex | None = "distance" if trip.has_positions else None
        events = {field_name: trip.events[field_name].to_numpy() for field_name in EVENT_FIELDS}
        return Cycle(trip.speed_mps, trip.grade, name or source_name, repairs, indexed_by=indexed_by, **events)

    @property
    def duration_s(self) -> int:
        """The time from the first sample to the last."""
        return len(self.speed) - 1

    @property
    def distance_m(self) -> float:
        """The trapezoidal integral of the speed."""
        return float(np.trapezoid(self.speed))

    @property
    def positions_m(self) -> np.ndarray:
        """The distance from the start at each second."""
        return compute_positions_m(self.speed)

    def repeat(self, laps: int) -> Cycle:
        """Concatenate copies of the cycle. If its last speed differs from its first, a ramp at 0.5 m/s² joins them.

        Args:
            laps: The number of copies.

        Returns:
            The longer cycle.

        Raises:
            ValueError: If ``laps`` is below 1, or the result lasts more than a week.
        """
        check_int("laps", laps, 1, MAX_DURATION_S // self.duration_s)
        if laps == 1:
            return self
        samples = join_samples([self._get_samples()] * laps)
        return _build_cycle(samples, f"{laps} x {self.name}", self.repairs, self.indexed_by)

    def join(self, *others: Cycle, name: str | None = None) -> Cycle:
        """Append other cycles. Where the speeds at a joint differ, a level ramp at 0.5 m/s² connects them.

        Args:
            *others: The cycles that follow this one, in order.
            name: The result's name. The default lists the names of the parts.

        Returns:
            The longer cycle. It is indexed by distance if any part is.

        Raises:
            TypeError: If an argument is not a `Cycle`.
            ValueError: If the result lasts more than a week.
        """
        for other in others:
            if not isinstance(other, Cycle):
                raise TypeError(f"join takes each Cycle as one argument, as in a.join(b, c), got {other!r:.80}")
        parts = (self, *others)
        _check_duration(sum(part.duration_s for part in parts))
        return _build_cycle(
            join_samples([part._get_samples() for part in parts]),
            " + ".join(part.name for part in parts) if name is None else name,
            [repair for part in parts for repair in part.repairs],
            "distance" if any(part.indexed_by == "distance" for part in parts) else "time",
        )

    def slice_time(self, start_s: int = 0, end_s: int | None = None) -> Cycle:
        """Cut out the part between two times. Slices that share a boundary join to the original.

        Args:
            start_s: The first second.
            end_s: The last second. The default is the cycle's end.

        Returns:
            A cycle of ``end_s - start_s`` seconds, with the events of that part.

        Raises:
            ValueError: If the range is empty or exceeds the cycle.
        """
        end_s = self.duration_s if end_s is None else end_s
        check_int("start_s", start_s, 0, self.duration_s - 1)
        check_int("end_s", end_s, start_s + 1, self.duration_s)
        samples = self._get_samples()[start_s : end_s + 1]
        return _build_cycle(samples, f"{self.name}, {start_s} to {end_s} s", self.repairs, self.indexed_by)

    def slice_distance(self, start_m: float = 0.0, end_m: float | None = None) -> Cycle:
        """Cut out the part between two positions, at the first sample that reaches each.

        A stop exactly at a boundary thus belongs to the slice that starts there, except at the cycle's end.

        Args:
            start_m: The first position.
            end_m: The last position. The default is the cycle's end.

        Returns:
            A cycle with the events of that part.

        Raises:
            ValueError: If the range exceeds the cycle or holds no whole second.
        """
        positions_m = self.positions_m
        start_m = self._parse_position_m("start_m", start_m)
        end_m = positions_m[-1] if end_m is None else self._parse_position_m("end_m", end_m)
        start_s = np.searchsorted(positions_m, start_m)
        end_s = self.duration_s if end_m == positions_m[-1] else np.searchsorted(positions_m, end_m)
        if end_s <= start_s:
            raise ValueError(f"end_m must lie at least 1 s of driving beyond start_m={start_m:g}, got {end_m:g}")
        name = f"{self.name}, {start_m / 1e3:g} to {end_m / 1e3:g} km"
        return _build_cycle(self._get_samples()[start_s : end_s + 1], name, self.repairs, self.indexed_by)

    def with_engine_off_zone(self, start_m: float, end_m: float | None = None) -> Cycle:
        """Add a zone in which the engine must stay off. It includes every second that touches it.

        Args:
            start_m: The position where the zone starts.
            end_m: The position where it ends. The default is the cycle's end.

        Returns:
            A route indexed by distance.

        Raises:
            ValueError: If the range is empty or exceeds the cycle.
        """
        start_m = self._parse_position_m("start_m", start_m)
        end_m = self.positions_m[-1] if end_m is None else self._parse_position_m("end_m", end_m)
        if end_m <= start_m:
            raise ValueError(f"end_m must be greater than start_m={start_m:g}, got {end_m:g}")
        samples = self._get_samples()
        samples["engine_off_zone"] |= find_seconds_within(self.speed, start_m, end_m)
        return _build_cycle(samples, self.name, self.repairs, "distance")

    def with_charging_stop(self, position_m: float, duration_s: int, power_kw: float) -> Cycle:
        """Add a key-off period, as `with_key_off` does, in which the battery charges up to its ``max_soc``.

        Args:
            position_m: The charger's position.
            duration_s: The length of the stop. The truck stays that long even if the battery is full earlier.
            power_kw: The charger's DC power. The battery's ``max_charge_c`` limits it.

        Returns:
            A route indexed by distance, of the same length.

        Raises:
            ValueError: If an argument is out of range, or the result lasts more than a week.
        """
        check_float("power_kw", power_kw, 0, MAX_CHARGER_KW)
        position_m = self._parse_position_m("position_m", position_m)
        check_int("duration_s", duration_s, 1, MAX_DURATION_S)
        samples = insert_key_off(self._get_samples(), position_m, duration_s, power_kw)
        return _build_cycle(samples, self.name, self.repairs, "distance")

    def with_key_off(self, position_m: float, duration_s: int) -> Cycle:
        """Add a period in which the truck is parked, with the engine and the accessories off.

        It extends the standstill within 30 m of the position. If there is none, the schedule brakes to rest there and
        accelerates again, at about 0.5 m/s².

        Args:
            position_m: Where the truck parks.
            duration_s: The length of the period.

        Returns:
            A route indexed by distance, of the same length.

        Raises:
            ValueError: If an argument is out of range, or the result lasts more than a week.
        """
        return self.with_charging_stop(position_m, duration_s, 0.0)

    def __repr__(self) -> str:
        return f"<Cycle {self.name}: {self.duration_s:,} s, {self.distance_m / 1e3:.1f} km>"

    def _get_samples(self) -> np.ndarray:
        """Return a copy of the arrays as records of `SAMPLE_DTYPE`."""
        samples = np.empty(len(self.speed), SAMPLE_DTYPE)
        for field_name in ("speed", "grade", *EVENT_FIELDS):
            samples[field_name] = getattr(self, field_name)
        return samples

    def _parse_position_m(self, name: str, position_m: float) -> float:
        """Check that a position lies on the cycle, and move one within the tolerance of its end onto that."""
        length_m = float(self.positions_m[-1])
        check_float(name, position_m, 0, length_m * (1 + RELATIVE_POSITION_TOLERANCE))
        return length_m if position_m > length_m - 1e-3 else float(position_m)


def _build_cycle(samples: np.ndarray, name: str, repairs: Sequence[str], indexed_by: CycleIndex | None) -> Cycle:
    _check_duration(len(samples) - 1)
    events = {field_name: samples[field_name] for field_name in EVENT_FIELDS}
    return Cycle(samples["speed"], samples["grade"], name, tuple(repairs), indexed_by=indexed_by, **events)


def _check_duration(duration_s: int) -> None:
    if duration_s > MAX_DURATION_S:
        raise ValueError(f"The cycle would last {duration_s:,} s, but the limit is a week ({MAX_DURATION_S:,} s)")


def _parse_samples(name: str, value: ArrayLike, sample_count: int, low: float, high: float, unit: str) -> np.ndarray:
    """Return a new array of ``sample_count`` values within ``[low, high]``."""
    values = np.array(value, float)
    if values.shape not in ((), (sample_count,)):
        raise ValueError(f"{name} must be one value or {sample_count} values, got shape {values.shape}")
    values = values + np.zeros(sample_count)
    invalid_seconds = np.flatnonzero(~((values >= low) & (values <= high)))
    if len(invalid_seconds):
        second = invalid_seconds[0]
        raise ValueError(
            f"{name} must be from {low:g} to {high:g} {unit}, but is {values[second]:g} at second {second}"
        )
    return values


def _parse_flags(name: str, value: ArrayLike, sample_count: int) -> np.ndarray:
    return _parse_samples(name, value, sample_count, 0, 1, "(False or True)") > 0


def _check_at_rest(name: str, is_set: np.ndarray, speeds_mps: np.ndarray) -> None:
    moving_seconds = np.flatnonzero(is_set[:-1] & (speeds_mps[:-1] + speeds_mps[1:] > 0))
    if len(moving_seconds):
        second = moving_seconds[0]
        raise ValueError(
            f"{name} is set from second {second} to {second + 1}, but the speeds there are {speeds_mps[second]:g} and "
            f"{speeds_mps[second + 1]:g} m/s; both must be 0"
        )


def cycle(name: str) -> Cycle:
    """Load one of the US EPA's driving schedules.

    Args:
        name: ``hwfet``, ``us06``, ``us06_highway``, ``udds``, ``gem_55mph_grade`` or ``gem_65mph_grade``.

    Returns:
        The cycle.

    Raises:
        ValueError: If ``name`` is none of these.
    """
    name = str(name).lower()
    if name not in BUILT_IN_NAMES:
        raise ValueError(f"name must be one of {', '.join(BUILT_IN_NAMES)}, got {name!r}; for a file, use Cycle.read")
    if name == "us06_highway":
        return Cycle(cycle("us06").speed[US06_HIGHWAY_SECONDS], name=name)
    with resources.files("ecodrive.truck").joinpath("data", f"{name}.csv").open() as file:
        _, speed, grade = np.loadtxt(file, delimiter=",", skiprows=1, unpack=True)
    return Cycle(speed, grade, name)
