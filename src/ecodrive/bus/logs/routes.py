"""Reconstruct a corridor from the trips in logs."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

from ecodrive.bus.channels import check_sample_interval, compute_steps_within_logs_s, project_to_plane_m
from ecodrive.bus.config import COOLING_THRESHOLD_C, HEATING_THRESHOLD_C
from ecodrive.bus.corridors import Corridor, Signal
from ecodrive.bus.logs.locations import (
    CLUSTER_RADIUS_M,
    COORDINATE_COLUMNS,
    LOCATION_RADIUS_M,
    NO_LOCATION,
    find_halts,
    find_locations,
    find_nearest_locations,
    find_visits,
)
from ecodrive.bus.logs.speed_limits import estimate_speed_limits
from ecodrive.bus.physics.constants import STOP_LINE_MARGIN_M

MIN_TRIP_COUNT = 3
RELATIVE_LENGTH_TOLERANCE = 0.03
GRADE_BIN_M = 50.0
# The fraction of trips that must halt at a position for it to become a stop, or a signal.
MIN_STOP_FRACTION = 0.5
MIN_SIGNAL_FRACTION = 0.15
FINAL_DWELL_S = 0.1
MAX_DWELL_S = 1_800
# A bus that would reach a signal within this time before the green is still braking then, and does not halt.
UNOBSERVED_RED_S = 4.0


class _HaltCluster(NamedTuple):
    """The halts near one position along the route. The statistics are over each trip's total standstill there."""

    position_m: float
    trip_fraction: float
    mean_s: float
    log_std: float


def corridor_from_logs(
    logs: pd.DataFrame, route: str | None = None, start: str | None = None, end: str | None = None, **fields: Any
) -> Corridor:
    """Estimate the stops, dwell times, grades and speed limits of one direction of a route.

    Logs have no signal timings. Each position where trips often halt with closed doors becomes a signal, whose timing
    reproduces that fraction of halts and their mean wait. Pass ``signals`` if you know them. All other standstills
    count toward the dwell at the nearest stop, so that the mean standing time of a trip is kept.

    Args:
        logs: A table from `read_logs`, with positions and a door channel.
        route: Selects the rows of this route.
        start: The name of the first stop. By default, ``start`` and ``end`` are the two regularly served stops that
            are furthest apart, from west to east.
        end: The name of the last stop.
        **fields: Fields of `Corridor`, which replace the estimates.

    Returns:
        The corridor.

    Raises:
        ValueError: If the route or a stop is not in the logs, or they have fewer than three complete trips.
    """
    check_sample_interval(logs, "Rebuilding a route")
    if route is not None:
        if not (logs.route == str(route)).any():
            raise ValueError(f"The logs have no route {route}; they have {', '.join(logs.route.dropna().unique())}")
        logs = logs[logs.route == str(route)]
    first_stop, last_stop = _find_termini(logs, start, end)
    name = f"{first_stop['name']} to {last_stop['name']}"
    ends = [(stop.latitude, stop.longitude) for stop in (first_stop, last_stop)]
    trips = find_trips_between(logs, ends)
    if len(trips) < MIN_TRIP_COUNT:
        raise ValueError(f"The logs have {len(trips)} complete trips from {name}; {MIN_TRIP_COUNT} are needed")
    length_m = round(float(np.median([np.ptp(trip.distance_m) for trip in trips])))
    rows = _align_trips(trips, length_m)

    halts = find_halts(rows)
    halts = halts[halts.distance_m.between(LOCATION_RADIUS_M, length_m - LOCATION_RADIUS_M)]
    stops = _cluster_along_route(halts[halts.kind == "stop"], len(trips), MIN_STOP_FRACTION)
    waits = _cluster_signal_waits(halts, stops.position_m, len(trips))
    dwell_spread = min(float(np.nan_to_num(stops.log_std.median())), 1.0)
    mean_dwells_s = _compute_mean_dwells_s(halts, stops.position_m, waits, len(trips))
    estimates: dict[str, Any] = {
        "stops_m": [*stops.position_m, length_m],
        "stop_names": [*_name_stops(rows, stops.position_m), last_stop["name"]],
        "dwell_s": [*(mean_dwells_s / np.exp(dwell_spread**2 / 2)).round(1).clip(1, MAX_DWELL_S), FINAL_DWELL_S],
        "dwell_spread": dwell_spread,
        "signals": _estimate_signals(waits),
        "speed_limits": estimate_speed_limits(rows),
        "grades": _estimate_grades(rows),
        "passengers": tuple(rows.passengers.quantile([0.1, 0.9]).round().astype(int).tolist()),
        "temperature_c": round(_estimate_temperature_c(rows.temperature_c.dropna()), 1),
        "name": name,
        "ends": ends,
    }
    return Corridor(length_m, **estimates | fields)


def find_trips_between(logs: pd.DataFrame, ends: ArrayLike, length_m: float | None = None) -> list[pd.DataFrame]:
    """Return the rows of each trip without gaps from the first ``(latitude, longitude)`` of ``ends`` to the second.

    Only trips within 3% of ``length_m`` are returned. It defaults to the median length.
    """
    termini = pd.DataFrame(np.array(ends), columns=COORDINATE_COLUMNS).assign(kind="stop", name=["start", "end"])
    visits = find_visits(logs, find_halts(logs), termini).dropna(subset="name")
    starts_trip = (visits.name == "start") & (visits.name.shift(-1) == "end")
    first_rows = visits.departure_row[starts_trip]
    last_rows = visits.arrival_row.shift(-1)[starts_trip].astype(int)
    has_next_row = compute_steps_within_logs_s(logs) > 0
    trips = [
        logs.iloc[first_row : last_row + 1]
        for first_row, last_row in zip(first_rows, last_rows, strict=True)
        if has_next_row[first_row:last_row].all()
    ]
    if not trips:
        return []
    lengths_m = np.array([np.ptp(trip.distance_m) for trip in trips])
    expected_length_m = length_m or np.quantile(lengths_m, 0.5, method="lower")
    matches_length = np.abs(lengths_m - expected_length_m) <= RELATIVE_LENGTH_TOLERANCE * expected_length_m
    return list(compress(trips, matches_length))


def _find_termini(logs: pd.DataFrame, start: str | None, end: str | None) -> tuple[pd.Series, pd.Series]:
    if (start is None) != (end is None):
        raise ValueError(f"Give both start and end, or neither, got start={start!r} and end={end!r}")
    halts = find_halts(logs)
    stops = find_locations(logs, halts, stops=None, intersections=np.zeros((0, 2))).query("kind == 'stop'")
    if len(stops) < 2:
        raise ValueError("Rebuilding a route needs logs with positions and a door channel, and at least two stops")
    stop_indices, _ = find_nearest_locations(stops, halts)
    halt_counts = np.bincount(stop_indices[stop_indices != NO_LOCATION], minlength=len(stops))
    stops = stops.assign(halt_count=halt_counts).sort_values("halt_count", ascending=False)
    regular_stops = stops[stops.halt_count >= stops.halt_count.quantile(0.75) / 3]

    if start is None:
        points_m = project_to_plane_m(regular_stops.latitude, regular_stops.longitude, regular_stops.latitude.iloc[0])
        distances_m = squareform(pdist(points_m))
        furthest_indices = list(np.unravel_index(distances_m.argmax(), distances_m.shape))
        termini = regular_stops.iloc[furthest_indices].sort_values("longitude")
        return termini.iloc[0], termini.iloc[1]
    for name in (start, end):
        if name not in set(stops.name):
            raise ValueError(f"No stop is called {name!r}; the logs have {', '.join(regular_stops.name.unique())}")
    return stops[stops.name == start].iloc[0], stops[stops.name == end].iloc[0]


def _align_trips(trips: list[pd.DataFrame], length_m: float) -> pd.DataFrame:
    """Return all rows, with each trip as its own log and its distances rescaled to run from 0 to ``length_m``."""
    aligned_trips = []
    for index, trip in enumerate(trips):
        distances_m = (trip.distance_m - trip.distance_m.iloc[0]) * length_m / np.ptp(trip.distance_m)
        aligned_trips.append(trip.assign(log=index, distance_m=distances_m))
    return pd.concat(aligned_trips, ignore_index=True)


def _cluster_along_route(halts: pd.DataFrame, trip_count: int, min_trip_fraction: float) -> pd.DataFrame:
    """Return a `_HaltCluster` row for each position where enough trips halt. The densest position is taken first."""
    clusters = []
    while len(halts):
        positions_m = np.sort(halts.distance_m)
        window_starts = np.searchsorted(positions_m, positions_m - LOCATION_RADIUS_M)
        window_ends = np.searchsorted(positions_m, positions_m + LOCATION_RADIUS_M)
        densest_position_m = positions_m[np.argmax(window_ends - window_starts)]
        is_member = (halts.distance_m - densest_position_m).abs() <= CLUSTER_RADIUS_M
        durations_s = halts[is_member].groupby("log").duration_s.sum().clip(lower=1)
        if len(durations_s) >= min_trip_fraction * trip_count:
            cluster = _HaltCluster(
                position_m=round(halts.distance_m[is_member].median()),
                trip_fraction=len(durations_s) / trip_count,
                mean_s=durations_s.mean(),
                log_std=np.log(durations_s).std(),
            )
            clusters.append(cluster)
        halts = halts[~is_member]
    return pd.DataFrame(sorted(clusters), columns=_HaltCluster._fields, dtype=float)


def _name_stops(rows: pd.DataFrame, stops_m: pd.Series) -> list[str]:
    """Return the most frequent logged stop name near each position, or else a numbered name."""
    named_rows = rows.dropna(subset="stop_name")
    names = []
    for number, stop_m in enumerate(stops_m, start=1):
        modes = named_rows.stop_name[(named_rows.distance_m - stop_m).abs() < 2 * LOCATION_RADIUS_M].mode()
        names.append(modes[0] if len(modes) else f"stop {number}")
    return names


def _cluster_signal_waits(halts: pd.DataFrame, stops_m: pd.Series, trip_count: int) -> pd.DataFrame:
    """Return a `_HaltCluster` row for each position away from the stops where trips often halt with closed doors."""
    waits = halts[halts.kind == "intersection"]
    stop_distances_m = np.abs(waits.distance_m.to_numpy()[:, None] - [*stops_m, np.inf]).min(axis=1)
    return _cluster_along_route(waits[stop_distances_m > LOCATION_RADIUS_M], trip_count, MIN_SIGNAL_FRACTION)


def _compute_mean_dwells_s(halts: pd.DataFrame, stops_m: pd.Series, waits: pd.DataFrame, trip_count: int) -> np.ndarray:
    """Return the standing time per trip that is nearest to each stop, without the ``waits`` at signals."""
    if stops_m.empty:
        return np.zeros(0)
    boundaries_m = (stops_m.to_numpy()[1:] + stops_m.to_numpy()[:-1]) / 2

    def sum_by_stop(positions_m: pd.Series, durations_s: pd.Series) -> np.ndarray:
        return np.bincount(np.searchsorted(boundaries_m, positions_m), durations_s, len(stops_m))

    standing_s = sum_by_stop(halts.distance_m, halts.duration_s / trip_count)
    return standing_s - sum_by_stop(waits.position_m, waits.trip_fraction * waits.mean_s)


def _estimate_signals(waits: pd.DataFrame) -> list[Signal]:
    """With uniform arrivals, the fraction of trips that halt is ``red / cycle``, and their mean wait is ``red / 2``."""
    signals = []
    for cluster in waits.itertuples():
        observed_red_s = float(np.clip(2 * cluster.mean_s, 4, 90))
        red_s = observed_red_s + UNOBSERVED_RED_S
        cycle_s = round(float(np.clip(observed_red_s / cluster.trip_fraction, red_s + 8, 180)))
        green_s = round(cycle_s - red_s)
        signals.append(Signal(cluster.position_m + STOP_LINE_MARGIN_M, cycle_s, green_s, estimated=True))
    return signals


def _estimate_temperature_c(temperatures_c: pd.Series) -> float:
    """Return the temperature at which the heating load is its logged mean, or the cooling load if that is greater."""
    if temperatures_c.empty:
        return HEATING_THRESHOLD_C
    heating_k = float((HEATING_THRESHOLD_C - temperatures_c).clip(lower=0).mean())
    cooling_k = float((temperatures_c - COOLING_THRESHOLD_C).clip(lower=0).mean())
    if heating_k == cooling_k:
        return float(temperatures_c.mean())
    return HEATING_THRESHOLD_C - heating_k if heating_k > cooling_k else COOLING_THRESHOLD_C + cooling_k


def _estimate_grades(rows: pd.DataFrame) -> list[tuple[float, float]]:
    """Return the median grade of the moving rows in each bin."""
    bin_starts_m = rows.distance_m // GRADE_BIN_M * GRADE_BIN_M
    return list(rows[rows.speed_mps > 1].groupby(bin_starts_m).grade.median().round(4).items())
