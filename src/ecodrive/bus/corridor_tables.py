"""A `Corridor` as the tables that kernels read."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ecodrive.bus.corridors import Corridor
from ecodrive.bus.physics.constants import TICKS_PER_S
from ecodrive.bus.physics.records import NO_SPAT_TICK, SECTION_DTYPE, SENTINEL_POSITION_M, SIGNAL_DTYPE, STOP_DTYPE

# Traffic runs for this long before the bus departs.
WARM_UP_S = 60
# The time that braking and accelerating add to each stop, in the estimate behind the time limit.
STOP_TIME_LOSS_S = 15
# The acceleration from the last stop that decides the reference speed at the finish line.
FINISH_ACCELERATION_MPS2 = 1.0


class CorridorTables(NamedTuple):
    """What all runs on a corridor share. The arrays are cached, and therefore read-only.

    Attributes:
        signals: `SignalRecord` rows without offsets and timing errors.
        stops: `StopRecord` rows without dwell times and passengers.
        sections: `SectionRecord` rows.
        free_flow_time_s: The travel time at the speed limit, without stopping.
        time_limit_s: When an episode is truncated: three times a trip that meets every red in full, plus 60 s.
        finish_speed_mps: The reference speed at the finish line.
        max_car_count: The number of rows that a drawn car table never exceeds.
    """

    signals: np.ndarray
    stops: np.ndarray
    sections: np.ndarray
    free_flow_time_s: float
    time_limit_s: int
    finish_speed_mps: float
    max_car_count: int

    @property
    def last_tick(self) -> int:
        """The tick at the time limit."""
        return self.time_limit_s * TICKS_PER_S


@lru_cache(maxsize=1024)
def get_corridor_tables(corridor: Corridor) -> CorridorTables:
    """Return the tables of ``corridor``."""
    sections = _build_section_table(corridor)
    signals = _build_signal_table(corridor)
    stops = _build_stop_table(corridor)
    for table in (signals, stops):
        table["free_flow_time_s"] = np.interp(table["position_m"], sections["position_m"], sections["free_flow_time_s"])
    for table in (signals, stops, sections):
        table.flags.writeable = False

    free_flow_time_s = float(np.interp(corridor.length_m, sections["position_m"], sections["free_flow_time_s"]))
    stop_delay_s = (stops["median_dwell_s"] + STOP_TIME_LOSS_S).sum()
    signal_delay_s = (signals["cycle_ticks"] - signals["green_ticks"]).sum() / TICKS_PER_S
    time_limit_s = round(3 * (free_flow_time_s + (stop_delay_s + signal_delay_s)) + 60)

    run_up_m = corridor.length_m - max(corridor.stops_m, default=0)
    reachable_speed_mps = (2 * FINISH_ACCELERATION_MPS2 * run_up_m) ** 0.5
    finish_speed_mps = min(float(corridor.limit_at(corridor.length_m)), reachable_speed_mps)

    # Six standard deviations above the mean of a Poisson count, plus the sentinel.
    mean_car_count = corridor.traffic_per_h / 3600 * (free_flow_time_s + WARM_UP_S + time_limit_s)
    max_car_count = int(mean_car_count + 6 * mean_car_count**0.5) + 1
    return CorridorTables(signals, stops, sections, free_flow_time_s, time_limit_s, finish_speed_mps, max_car_count)


def _build_section_table(corridor: Corridor) -> np.ndarray:
    change_positions_m = [position_m for position_m, _ in (*corridor.speed_limits, *corridor.grades)]
    positions_m = np.unique([0, *change_positions_m, SENTINEL_POSITION_M])
    sections = np.zeros(len(positions_m), SECTION_DTYPE)
    sections["position_m"] = positions_m
    sections["grade"] = corridor.grade_at(positions_m)
    sections["limit_mps"] = corridor.limit_at(positions_m)
    sections["free_flow_time_s"][1:] = np.cumsum(np.diff(positions_m) / sections["limit_mps"][:-1])
    return sections


def _build_signal_table(corridor: Corridor) -> np.ndarray:
    signals = np.zeros(len(corridor.signals) + 1, SIGNAL_DTYPE)
    signals["position_m"] = [*(signal.position_m for signal in corridor.signals), SENTINEL_POSITION_M]
    timings_s = {
        "cycle_ticks": [signal.cycle_s for signal in corridor.signals],
        "green_ticks": [signal.green_s for signal in corridor.signals],
        "red_start_ticks": [signal.green_s + signal.yellow_s for signal in corridor.signals],
    }
    for field, durations_s in timings_s.items():
        # The sentinel is always green, in cycles of 1 s.
        signals[field] = np.round(np.array([*durations_s, 1]) * TICKS_PER_S)
    signals["last_spat_tick"] = NO_SPAT_TICK
    signals["has_v2i"] = [*(signal.v2i for signal in corridor.signals), True]
    signals["max_timing_error_ticks"][:-1] = [round(signal.timing_error_s * TICKS_PER_S) for signal in corridor.signals]
    return signals


def _build_stop_table(corridor: Corridor) -> np.ndarray:
    stops = np.zeros(len(corridor.stops_m) + 1, STOP_DTYPE)
    stops["position_m"] = [*corridor.stops_m, SENTINEL_POSITION_M]
    stops["median_dwell_s"][:-1] = corridor.dwell_s
    return stops
