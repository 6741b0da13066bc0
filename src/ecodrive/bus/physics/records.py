"""The tables of signals, stops, road sections and cars that the kernels read.

Each table ends with a sentinel row, which is never reached. Kernels search the tables without bounds checks, and
rely on that row to end the search. ``free_flow_time_s`` is the travel time from the start at the speed limit.
"""

from typing import NamedTuple

import numpy as np

from ecodrive.bus.physics.energy import BusParams
from ecodrive.sim.records import make_record_dtype

SENTINEL_POSITION_M = 1e7
SENTINEL_DEPARTURE_TICK = 2**40
NO_SPAT_TICK = -1


class SignalRecord:
    """A fixed-time signal. A green starts at tick ``offset_ticks``, and the red ``red_start_ticks`` after it."""

    position_m: float
    free_flow_time_s: float
    cycle_ticks: int
    green_ticks: int
    red_start_ticks: int
    offset_ticks: int
    last_spat_tick: int  # when the latest SPaT message arrived, or NO_SPAT_TICK
    has_v2i: int  # 1 if it sends SPaT messages
    timing_error_ticks: int  # the announced switch times minus the true ones
    max_timing_error_ticks: int


class StopRecord:
    """A bus stop."""

    position_m: float
    free_flow_time_s: float
    median_dwell_s: float
    dwell_s: float
    passengers: float  # on board after the stop


class SectionRecord:
    """A road section of constant speed limit and grade, from ``position_m`` to the next section."""

    position_m: float
    free_flow_time_s: float
    limit_mps: float
    grade: float


class CarRecord:
    """A car, with the indices of its next signal and its current section."""

    position_m: float
    speed_mps: float
    departure_tick: int
    signal_index: int
    section_index: int


SIGNAL_DTYPE = make_record_dtype(SignalRecord)
STOP_DTYPE = make_record_dtype(StopRecord)
SECTION_DTYPE = make_record_dtype(SectionRecord)
CAR_DTYPE = make_record_dtype(CarRecord)

TRACE_COLUMNS = ("position_m", "speed_mps", "leader_gap_m", "energy_kwh", "passengers", "action_mps2", "dwelling")
POSITION_COLUMN, SPEED_COLUMN, GAP_COLUMN, ENERGY_COLUMN, PASSENGERS_COLUMN, ACTION_COLUMN, DWELLING_COLUMN = range(
    len(TRACE_COLUMNS)
)


class SimulationTables(NamedTuple):
    """The tables of all envs. The first axis of each array is the env.

    Attributes:
        bus: The vehicle's parameters.
        signals: `SignalRecord` rows, by position.
        stops: `StopRecord` rows, by position.
        sections: `SectionRecord` rows, by position.
        cars: `CarRecord` rows, in order of departure.
        trace: Floats of shape ``(envs, ticks, TRACE_COLUMNS)``. It has no ticks unless the env records.
    """

    bus: BusParams
    signals: np.ndarray
    stops: np.ndarray
    sections: np.ndarray
    cars: np.ndarray
    trace: np.ndarray
