"""Build a corridor from a GTFS Schedule feed and a table of signals."""

import os
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import pandas as pd

from ecodrive.bus.corridors import MAX_LENGTH_M, Corridor, Signal
from ecodrive.bus.readers.gtfs_feed import Feed, warn_caller
from ecodrive.bus.readers.gtfs_patterns import StopPattern, select_stop_pattern
from ecodrive.bus.readers.gtfs_shapes import describe_stop, measure_along_shape_m, measure_straight_lines_m, read_shape
from ecodrive.bus.readers.signals import read_signals
from ecodrive.core.serialization import PathLike
from ecodrive.core.validation import check_int
from ecodrive.tables.options import Source

MIN_LENGTH_M = 10
MIN_STOP_SPACING_M = 5
DEPARTURE_WINDOW_S = 3_600


def corridor_from_gtfs(
    feed: PathLike,
    route: str,
    direction: int = 0,
    signals: Source | Iterable[Signal] | None = None,
    *,
    trip_id: str | None = None,
    use_shape: bool = True,
    encoding: str = "utf-8",
    **fields: Any,
) -> Corridor:
    """Build the corridor of a route's most common stop pattern, from its first stop to its last.

    The most common pattern has the most departures, counted with the calendars and ``frequencies.txt``. Its stops are
    measured along its shape. A stop with neither pickup nor drop-off is omitted. ``shape_dist_traveled`` is not used,
    since it has no unit and is often wrong.

    Args:
        feed: A GTFS zip file or directory.
        route: A ``route_id``, ``route_short_name`` or ``route_long_name``, matched in that order.
        direction: The ``direction_id``. Where the feed has none, 0 is the direction of the most common pattern, and 1
            is the opposite.
        signals: `Signal` objects, or a table for `read_signals`. Positions are measured from the first stop. Offsets
            share one clock, and each run departs at a random time on it.
        trip_id: A trip of ``route`` to follow instead of the most common pattern. It overrides ``direction``.
        use_shape: False ignores ``shapes.txt``, and measures straight lines between the stops.
        encoding: The text encoding of the feed's files. It does not apply to ``signals``.
        **fields: Any other field of `Corridor`, such as ``speed_limit_mps``.

    Returns:
        The corridor. The first stop is its start, at 0 m, and is not in ``stops_m``.

    Raises:
        FileNotFoundError: If ``feed`` does not exist.
        ValueError: If no trip matches the arguments, the trip has no shape, or the feed is invalid or exceeds a limit.

    Warns:
        UserWarning: For each repair of the feed, and for each choice that the feed leaves open.
    """
    check_int("direction", direction, low=0)
    gtfs_feed = Feed(feed, encoding)
    corridor_signals = _load_signals(signals)
    requested_trip_id = None if trip_id is None else str(trip_id)
    pattern = select_stop_pattern(gtfs_feed, str(route).strip(), direction, requested_trip_id)
    name = f"route {route}, direction {direction}" if trip_id is None else f"route {route}, trip {trip_id}"

    shape = _read_pattern_shape(gtfs_feed, pattern) if use_shape else None
    if shape is None:
        stops = pattern.stops.assign(position_m=measure_straight_lines_m(pattern.stops))
        name += ", straight lines between stops"
    else:
        # The termini bound the corridor even if they are not served.
        is_terminus = pattern.stops.index.isin([0, len(pattern.stops) - 1])
        stops = pattern.stops[pattern.stops.is_served | is_terminus]
        stops = stops.assign(position_m=measure_along_shape_m(stops, shape, pattern.shape_id))
    stops = _sort_by_position(stops)
    _check_length(stops, pattern.trip_id)

    served_stops = _select_served_stops(stops)
    defaults = {
        "name": name,
        "departure_window_s": DEPARTURE_WINDOW_S,
        "stop_names": served_stops.stop_name,
        "ends": stops[["latitude", "longitude"]].to_numpy()[[0, -1]],
    }
    return Corridor(stops.position_m.iloc[-1], served_stops.position_m, corridor_signals, **(defaults | fields))


def _load_signals(signals: Source | Iterable[Signal] | None) -> list[Signal]:
    if signals is None:
        return []
    if isinstance(signals, str | os.PathLike):
        return _read_signal_table(signals, argument_text=repr(os.fspath(signals)))
    if isinstance(signals, pd.DataFrame):
        return _read_signal_table(signals, argument_text="table")
    if not isinstance(signals, Iterable):
        raise TypeError(f"signals must be a path, a DataFrame or a sequence of Signal, got {signals!r}")
    return list(cast("Iterable[Signal]", signals))


def _read_signal_table(source: Source, argument_text: str) -> list[Signal]:
    """Call `read_signals`, and add to its errors where to pass the arguments that they suggest."""
    try:
        return read_signals(source)
    except ValueError as error:
        raise ValueError(
            f"{error}\nArguments for the signal table belong to read_signals: "
            f"pass signals=ecodrive.bus.read_signals({argument_text}, ...)"
        ) from error


def _read_pattern_shape(feed: Feed, pattern: StopPattern) -> pd.DataFrame:
    """Read the pattern's shape, or raise ValueError if the feed has none."""
    if "shapes.txt" not in feed:
        cause = "The feed has no shapes.txt"
    elif not pattern.shape_id:
        cause = f"Trip {pattern.trip_id!r} has no shape_id that refers to shapes.txt"
    else:
        shape = read_shape(feed, pattern.shape_id)
        if len(shape.drop_duplicates()) >= 2:
            return shape
        cause = f"shapes.txt has fewer than two points with shape_id {pattern.shape_id!r}"
    raise ValueError(
        f"{cause}, so the length of the road is unknown. Pass use_shape=False to measure straight lines between the "
        "stops, which are shorter than the road wherever it bends"
    )


def _sort_by_position(stops: pd.DataFrame) -> pd.DataFrame:
    """Sort the stops along the shape, and measure ``position_m`` from the first, to 0.1 m."""
    is_out_of_order = stops.position_m.cummax() - stops.position_m >= MIN_STOP_SPACING_M
    if is_out_of_order.any():
        stop_index = is_out_of_order.argmax()
        warn_caller(
            f"stop_times.txt lists {describe_stop(stops.iloc[stop_index])} after "
            f"{describe_stop(stops.iloc[stop_index - 1])}, but the shape passes it earlier. The corridor has the "
            "stops in the order of the shape"
        )
    stops = stops.sort_values("position_m", kind="stable")
    return stops.assign(position_m=(stops.position_m - stops.position_m.iloc[0]).round(1))


def _check_length(stops: pd.DataFrame, trip_id: str) -> None:
    length_m = stops.position_m.iloc[-1]
    if not MIN_LENGTH_M <= length_m <= MAX_LENGTH_M:
        gaps_m = np.diff(stops.position_m)
        raise ValueError(
            f"Trip {trip_id!r} is {length_m:,.0f} m long, outside the limits of {MIN_LENGTH_M} to {MAX_LENGTH_M:,} m "
            f"for a corridor. Its longest gap, of {gaps_m.max():,.0f} m, is from the stop "
            f"{describe_stop(stops.iloc[gaps_m.argmax()])} to {describe_stop(stops.iloc[gaps_m.argmax() + 1])}"
        )


def _select_served_stops(stops: pd.DataFrame) -> pd.DataFrame:
    """Return the served stops after the start. Rows at one position, such as an arrival and a departure, are merged."""
    served_indices = [0]
    for stop_index in range(1, len(stops)):
        stop = stops.iloc[stop_index]
        if not stop.is_served:
            continue
        previous_stop = stops.iloc[served_indices[-1]]
        if stop.position_m - previous_stop.position_m >= MIN_STOP_SPACING_M:
            served_indices.append(stop_index)
        elif stop.stop_name != previous_stop.stop_name:
            warn_caller(
                f"The stop {describe_stop(stop)} is within {MIN_STOP_SPACING_M} m of {describe_stop(previous_stop)} "
                "along the route, so they are merged"
            )
    return stops.iloc[served_indices[1:]]
