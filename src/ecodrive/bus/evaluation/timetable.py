"""Punctuality against a timetable."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ecodrive.bus.corridors import Corridor
from ecodrive.bus.evaluation.rollouts import Rollout
from ecodrive.bus.evaluation.standstills import find_stop_arrival_ticks
from ecodrive.bus.physics.constants import TICKS_PER_S
from ecodrive.core.validation import check_float

type Timetable = Sequence[float | None] | Mapping[str | int, float]

FINISH_KEY = "finish"
MAX_SCHEDULED_TIME_S = 86_400


def parse_timetable(timetable: Timetable, corridor: Corridor) -> np.ndarray:
    """Return the scheduled arrival time at each stop and at the finish line, with NaN where there is none.

    Raises:
        TypeError: If ``timetable`` is neither a sequence nor a mapping.
        ValueError: If its length or a key does not match the stops, or its times are missing or decrease.
    """
    scheduled_s = np.full(len(corridor.stops_m) + 1, np.nan)
    previous_s = 0.0
    for index, (key, time_s) in sorted(_index_entries(timetable, corridor).items()):
        if time_s is None or pd.isna(time_s) is True:
            continue
        check_float(f"timetable[{key!r}], in seconds after departure,", time_s, 0, MAX_SCHEDULED_TIME_S)
        if time_s < previous_s:
            raise ValueError(
                f"The times in timetable must not decrease along the route, got {time_s:g} for timetable[{key!r}] "
                f"after {previous_s:g}"
            )
        scheduled_s[index] = time_s
        previous_s = time_s
    if np.isnan(scheduled_s).all():
        raise ValueError(f"timetable must have at least one time, got {timetable!r}")
    return scheduled_s


def compute_lateness_metrics(rollout: Rollout, scheduled_s: np.ndarray) -> dict[str, float]:
    """Return the lateness columns of `evaluate`, given the result of `parse_timetable`."""
    trace = rollout.trace
    stop_ticks = find_stop_arrival_ticks(rollout.scenario.stops[:-1], trace["position_m"], trace["speed_mps"])
    arrivals_s = np.append(stop_ticks, len(trace) - 1) / TICKS_PER_S
    deviations_s = (arrivals_s - scheduled_s)[~np.isnan(scheduled_s)]
    if not rollout.final_state["arrived"]:
        deviations_s[:] = np.nan
    lateness_s = np.maximum(deviations_s, 0)
    return {
        "mean_lateness_s": float(lateness_s.mean()),
        "max_lateness_s": float(lateness_s.max()),
        "max_earliness_s": float(np.maximum(-deviations_s, 0).max()),
    }


def _index_entries(timetable: Timetable, corridor: Corridor) -> dict[int, tuple[object, float | None]]:
    """Return the key and the time of each entry by its stop index. The finish line follows the last stop."""
    if isinstance(timetable, Mapping | pd.Series):
        entries: dict[int, tuple[object, float | None]] = {}
        for key, time_s in timetable.items():
            index = _find_stop_index(key, corridor)
            if index in entries:
                raise ValueError(f"timetable has two times for one stop, under {entries[index][0]!r} and {key!r}")
            entries[index] = (key, time_s)
        return entries
    if isinstance(timetable, str) or not isinstance(timetable, Sequence | np.ndarray):
        raise TypeError(f"timetable must be a list or a dict of seconds after departure, got {timetable!r}")
    stop_count = len(corridor.stops_m)
    if len(timetable) != stop_count + 1:
        raise ValueError(
            f"timetable must have {stop_count + 1} times, one for each of the {stop_count} stops and one for the "
            f"finish line, got {len(timetable)}. Use None where there is no scheduled time"
        )
    return {index: (index, time_s) for index, time_s in enumerate(timetable)}


def _find_stop_index(key: object, corridor: Corridor) -> int:
    stop_names: Sequence[str | None] = corridor.stop_names or (None,) * len(corridor.stops_m)
    names = [*stop_names, FINISH_KEY]
    if isinstance(key, int | np.integer) and 0 <= key < len(names):
        return int(key)
    indices = [index for index, name in enumerate(names) if isinstance(key, str) and name == key]
    if len(indices) > 1:
        raise ValueError(f"The timetable key {key!r} names several stops; use one of the indices {indices} as the key")
    if not indices:
        raise ValueError(
            f"A timetable key must be {FINISH_KEY!r}, a stop index below {len(corridor.stops_m)}, or one of the "
            f"corridor's stop_names {list(corridor.stop_names)}, got {key!r}"
        )
    return indices[0]
