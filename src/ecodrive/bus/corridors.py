"""A bus route: its stops, signals, speed limits, grades and traffic."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from itertools import pairwise

import numpy as np

from ecodrive.core import serialization
from ecodrive.core.serialization import PathLike, StoredObject
from ecodrive.core.validation import check_float, check_int, check_range

MAX_LENGTH_M = 200_000
MAX_PASSENGERS = 400
MIN_FIRST_SIGNAL_M = 2
# A bus that cannot rely on the timing needs a yellow to warn it of the red.
MIN_WARNING_YELLOW_S = 2


@dataclass(frozen=True)
class Signal:
    """A fixed-time signal, which shows green, yellow and red in each cycle.

    Attributes:
        position_m: The position of the stop line.
        cycle_s: The cycle length.
        green_s: The duration of green.
        yellow_s: The duration of yellow.
        offset_s: A time at which a green starts. None draws a uniform offset for each run.
        v2i: Whether the signal sends SPaT messages. Without them the bus only sees its current phase, within 150 m.
        timing_error_s: The messages shift all switch times by an error, which each run draws uniformly within this
            bound.
        estimated: Whether the timing is an estimate, as from `corridor_from_logs`. The route report says so.
    """

    position_m: float
    cycle_s: float
    green_s: float
    yellow_s: float = 3.0
    offset_s: float | None = None
    v2i: bool = True
    timing_error_s: float = 0.0
    estimated: bool = False

    def __post_init__(self) -> None:
        check_range(self, 0, MAX_LENGTH_M, "position_m")
        check_range(self, 10, 600, "cycle_s")
        check_range(self, 0, self.cycle_s - 5, "yellow_s")
        check_range(self, 4, self.cycle_s - self.yellow_s, "green_s")
        if self.offset_s is not None:
            check_float("offset_s", self.offset_s)
        if self.v2i not in (True, False):
            raise TypeError(f"v2i must be True or False, got {self.v2i!r}")
        check_range(self, 0, self.cycle_s / 2, "timing_error_s")
        if (self.timing_error_s or not self.v2i) and self.yellow_s < MIN_WARNING_YELLOW_S:
            raise ValueError(
                f"yellow_s must be at least {MIN_WARNING_YELLOW_S} for a signal with v2i=False or a timing_error_s, "
                f"got {self.yellow_s}"
            )


@dataclass(frozen=True)
class Corridor:
    """One direction of a route. Positions are metres from the start, where the bus stands at time zero.

    Attributes:
        length_m: The position of the finish line.
        stops_m: Where the front of the bus stops, in ascending order.
        signals: The traffic signals.
        speed_limit_mps: The speed limit before the first entry of ``speed_limits``.
        speed_limits: ``(from_m, limit_mps)`` pairs.
        grades: ``(from_m, rise over run)`` pairs. The road is level before the first.
        traffic_per_h: The flow of cars in each lane.
        dwell_s: The median of the log-normal dwell time, for all stops or for each.
        dwell_spread: The standard deviation of the dwell time's logarithm.
        passengers: The minimum and the maximum number on board.
        temperature_c: The ambient temperature, which decides the heating and cooling load.
        departure_window_s: Each run departs at a uniform random time up to this, on the clock of the signal offsets.
        ends: The ``(latitude, longitude)`` of the start and of the finish, which identify logged trips.
        stop_names: A name for each stop, or none.
        name: The name in reports.
    """

    length_m: float
    stops_m: Sequence[float] = ()
    signals: Sequence[Signal] = ()
    _: KW_ONLY
    speed_limit_mps: float = 14.0
    speed_limits: Sequence[tuple[float, float]] = ()
    grades: Sequence[tuple[float, float]] = ()
    traffic_per_h: float = 120.0
    dwell_s: float | Sequence[float] = 17.0
    dwell_spread: float = 0.3
    passengers: tuple[int, int] = (0, 50)
    temperature_c: float = 15.0
    departure_window_s: float = 0.0
    ends: Sequence[tuple[float, float]] = ()
    stop_names: Sequence[str] = ()
    name: str = "corridor"

    def __post_init__(self) -> None:
        if not all(isinstance(signal, Signal) for signal in self.signals):
            raise TypeError(f"signals must be a list of Signal(position_m=, cycle_s=, green_s=), got {self.signals!r}")
        self._freeze_sequences()
        self._check_values()
        self._check_positions("stops_m", self.stops_m, min_spacing_m=5)
        self._check_positions("signals", [signal.position_m for signal in self.signals], min_spacing_m=5)
        self._check_positions("speed_limits", [start_m for start_m, _ in self.speed_limits], min_spacing_m=1)
        self._check_positions("grades", [start_m for start_m, _ in self.grades], min_spacing_m=1)
        if self.signals:
            check_float("position_m of the first signal", self.signals[0].position_m, MIN_FIRST_SIGNAL_M, self.length_m)
        for name, values in (("dwell_s", self.dwell_s), ("stop_names", self.stop_names or None)):
            if isinstance(values, tuple) and len(values) != len(self.stops_m):
                raise ValueError(f"{name} has {len(values)} values for {len(self.stops_m)} stops")

    def limit_at(self, position_m: np.ndarray | float) -> np.ndarray:
        """Return the speed limit in m/s at each position."""
        return _evaluate_step_function(self.speed_limit_mps, self.speed_limits, position_m)

    def grade_at(self, position_m: np.ndarray | float) -> np.ndarray:
        """Return the grade, as rise over run, at each position."""
        return _evaluate_step_function(0.0, self.grades, position_m)

    def save(self, folder: PathLike) -> None:
        """Save the corridor atomically in the directory ``folder``."""
        serialization.write_object(folder, "corridor", StoredObject(asdict(self), {}))

    @classmethod
    def load(cls, folder: PathLike) -> Corridor:
        """Load what `save` wrote to the directory ``folder``.

        Raises:
            LoadError: If the files are damaged, or were written by a later release.
        """
        with serialization.open_object(folder, "corridor") as stored:
            signals = [Signal(**fields) for fields in stored.metadata.pop("signals")]
            return cls(signals=signals, **stored.metadata)

    def __repr__(self) -> str:
        return f"<Corridor {self.name}: {self.length_m:,.0f} m, {len(self.stops_m)} stops, {len(self.signals)} signals>"

    def _freeze_sequences(self) -> None:
        """Convert all sequences to tuples, which makes the corridor immutable and hashable."""
        self.__dict__.update(
            stops_m=tuple(float(position_m) for position_m in self.stops_m),
            signals=tuple(sorted(self.signals, key=lambda signal: signal.position_m)),
            speed_limits=_to_float_pairs(self.speed_limits),
            grades=_to_float_pairs(self.grades),
            dwell_s=tuple(np.ravel(self.dwell_s).tolist()) if np.ndim(self.dwell_s) else self.dwell_s,
            ends=_to_float_pairs(self.ends),
            passengers=tuple(self.passengers),
            stop_names=tuple(str(name) for name in self.stop_names),
        )

    def _check_values(self) -> None:
        check_range(self, 10, MAX_LENGTH_M, "length_m")
        check_range(self, 0, 1_200, "traffic_per_h")
        check_range(self, 0, 86_400, "departure_window_s")
        check_range(self, 0, 1.5, "dwell_spread")
        check_range(self, -60, 60, "temperature_c")
        if len(self.passengers) != 2:
            raise ValueError(f"passengers must be a (minimum, maximum) pair, got {self.passengers}")
        check_int("passengers[0]", self.passengers[0], 0, MAX_PASSENGERS)
        check_int("passengers[1]", self.passengers[1], self.passengers[0], MAX_PASSENGERS)
        check_float("speed_limit_mps, in m/s,", self.speed_limit_mps, 2, 36)
        for index, (_, limit_mps) in enumerate(self.speed_limits):
            check_float(f"The limit of speed_limits[{index}], in m/s,", limit_mps, 2, 36)
        for index, (_, grade) in enumerate(self.grades):
            check_float(f"The grade of grades[{index}], as rise over run,", grade, -0.2, 0.2)
        for dwell_s in np.ravel(self.dwell_s).tolist():
            check_float("dwell_s", dwell_s, 0.1, 1_800)

    def _check_positions(self, name: str, positions_m: Sequence[float], min_spacing_m: float) -> None:
        for index, position_m in enumerate(positions_m):
            check_float(f"The position of {name}[{index}]", position_m, 0, self.length_m)
        for previous_m, position_m in pairwise(positions_m):
            if position_m - previous_m < min_spacing_m:
                raise ValueError(
                    f"The positions in {name} must increase by at least {min_spacing_m} m, "
                    f"got {previous_m:g} and then {position_m:g}"
                )


def _to_float_pairs(pairs: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    return tuple((float(first), float(second)) for first, second in pairs)


def _evaluate_step_function(
    initial_value: float, changes: Sequence[tuple[float, float]], position_m: np.ndarray | float
) -> np.ndarray:
    starts_m = [start_m for start_m, _ in changes]
    values = np.array([initial_value, *(value for _, value in changes)], float)
    return values[np.searchsorted(starts_m, position_m, "right")]
