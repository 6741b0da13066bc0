"""Select the stop pattern of a GTFS route: the sequence of stops that most departures in one direction follow."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ecodrive.bus.channels import project_to_plane_m
from ecodrive.bus.readers.gtfs_feed import Feed, check_values, parse_numbers, sort_by_sequence, warn_caller
from ecodrive.bus.readers.gtfs_service import count_departures

MAX_STOPS_PER_TRIP = 1_000
MAX_LISTED_ROUTES = 20
NOT_AVAILABLE = 1  # The pickup_type or drop_off_type of a stop without pickup or drop-off.


@dataclass(frozen=True)
class StopPattern:
    """The stops of one trip.

    Attributes:
        trip_id: The trip.
        shape_id: Its shape, or an empty string.
        stops: One row for each stop, in sequence, with ``stop_id``, ``stop_name``, ``latitude``, ``longitude`` and
            ``is_served``.
    """

    trip_id: str
    shape_id: str
    stops: pd.DataFrame


def select_stop_pattern(feed: Feed, route: str, direction: int, trip_id: str | None) -> StopPattern:
    """Select the most common stop pattern of ``route`` in ``direction``, or that of ``trip_id`` if it is given.

    Raises:
        ValueError: If no trip matches the arguments, or the rows that describe the route are invalid.
    """
    trips = _read_trips(feed, route)
    if trip_id is not None:
        if trip_id not in trips.index:
            raise ValueError(f"trip_id must be a trip of route {route!r}, such as {trips.index[0]!r}, got {trip_id!r}")
        trips = trips.loc[[trip_id]]
    elif trips.direction_id.notna().all():
        trips = _filter_direction(trips, route, direction)

    stop_times, flex_trip_ids = _read_stop_times(feed, trips.index, route)
    stops = _read_stops(feed, set(stop_times.stop_id))
    stop_times = stop_times.join(stops, on="stop_id")
    trips = _add_patterns(feed, trips, stop_times)
    if trip_id is None:
        if trips.direction_id.isna().any():
            trips = _infer_directions(trips, stop_times, route)
            trips = _filter_direction(trips, route, direction)
        trip_id = _select_trip(trips)
        _warn_if_tied(trips, stop_times, trip_id)

    if trip_id in flex_trip_ids:
        warn_caller(f"Trip {trip_id!r} also serves on-demand zones (GTFS-Flex), which the corridor omits")
    trip_stops = stop_times[stop_times.trip_id == trip_id]
    _check_coordinates(trip_stops)
    columns = ["stop_id", "stop_name", "latitude", "longitude", "is_served"]
    return StopPattern(trip_id, trips.shape_id[trip_id], trip_stops[columns].reset_index(drop=True))


def _find_route_id(feed: Feed, route: str) -> str:
    """Match ``route`` against ``route_id``, then the short name, then the long name."""
    optional = ["route_short_name", "route_long_name", "agency_id", "route_type"]
    routes = feed.read_table("routes.txt", ["route_id"], optional).drop_duplicates("route_id")
    if routes.empty:
        raise ValueError("routes.txt has no rows with a route_id")
    matches = routes[routes.route_short_name.str.casefold() == route.casefold()]
    if (routes.route_id == route).any():
        if not matches.empty and not (matches.route_id == route).any():
            warn_caller(
                f"route={route!r} is read as a route_id, but is also the short name of {_describe_routes(matches)}. "
                "Pass that route_id as route to select it"
            )
        return route

    if matches.empty:
        matches = routes[routes.route_long_name.str.casefold() == route.casefold()]
    if matches.empty:
        search_text = routes.route_id + " " + routes.route_short_name + " " + routes.route_long_name
        is_similar = search_text.str.contains(route.lstrip("0"), case=False, regex=False)
        suggestions = _describe_routes(pd.concat([routes[is_similar], routes[~is_similar]]))
        raise ValueError(f"routes.txt has no route with the id or name {route!r}. Pass one route_id of {suggestions}")
    if len(matches) > 1:
        raise ValueError(
            f"{len(matches)} routes have the name {route!r}. As route, pass one route_id of {_describe_routes(matches)}"
        )
    return matches.route_id.iloc[0]


def _describe_routes(routes: pd.DataFrame) -> str:
    descriptions = []
    for _, route in routes.head(MAX_LISTED_ROUTES).iterrows():
        details = ", ".join(f"{column} {value!r}" for column, value in route.drop("route_id").items() if value)
        descriptions.append(f"{route.route_id} ({details})")
    if len(routes) > MAX_LISTED_ROUTES:
        descriptions.append(f"and {len(routes) - MAX_LISTED_ROUTES:,} more")
    return "; ".join(descriptions)


def _read_trips(feed: Feed, route: str) -> pd.DataFrame:
    """Read the route's trips, indexed by ``trip_id``. An absent ``direction_id`` is NaN.

    The order of the result breaks ties between patterns: trips with a shape come first, then the lowest ``trip_id``.
    """
    route_id = _find_route_id(feed, route)
    optional = ["service_id", "direction_id", "shape_id"]
    trips = feed.read_table("trips.txt", ["route_id", "trip_id"], optional, ids={route_id})
    if trips.empty:
        raise ValueError(f"trips.txt has no trips with route_id {route_id!r}")
    trips = trips.drop_duplicates(["trip_id", "direction_id", "shape_id"])
    check_values("trips.txt", trips.trip_id, ~trips.trip_id.duplicated(), "unique")
    trips["direction_id"] = parse_numbers("trips.txt", trips.direction_id, allow_empty=True)
    trips["lacks_shape"] = trips.shape_id == ""
    return trips.sort_values(["lacks_shape", "trip_id"]).set_index("trip_id")


def _filter_direction(trips: pd.DataFrame, route: str, direction: int) -> pd.DataFrame:
    if not (trips.direction_id == direction).any():
        choices = " or ".join(f"direction={value:g}" for value in sorted(trips.direction_id.unique()))
        raise ValueError(f"Route {route!r} has no trips in direction {direction}. Pass {choices}")
    return trips[trips.direction_id == direction]


def _read_stop_times(feed: Feed, trip_ids: pd.Index, route: str) -> tuple[pd.DataFrame, set[str]]:
    """Read the fixed stops of the trips that have at least two, and the ids of the trips with GTFS-Flex rows."""
    file_name = "stop_times.txt"
    optional = ["stop_id", "pickup_type", "drop_off_type", "location_id", "location_group_id"]
    stop_times = feed.read_table(file_name, ["trip_id", "stop_sequence"], optional, ids=set(trip_ids))
    if stop_times.empty:
        raise ValueError(f"{file_name} has no rows for the trips of route {route!r}, such as trip_id {trip_ids[0]!r}")
    stop_counts = stop_times.drop_duplicates().trip_id.value_counts()
    if stop_counts.max() > MAX_STOPS_PER_TRIP:
        raise ValueError(
            f"Trip {stop_counts.idxmax()!r} has {stop_counts.max():,} stops in {file_name}, which exceeds the limit "
            f"of {MAX_STOPS_PER_TRIP:,}"
        )

    has_stop_id = stop_times.stop_id != ""
    is_flex = ~has_stop_id & ((stop_times.location_id != "") | (stop_times.location_group_id != ""))
    check_values(file_name, stop_times.stop_id, has_stop_id | is_flex, "given in a row without a GTFS-Flex location")
    flex_trip_ids = set(stop_times.trip_id[is_flex])
    stop_times = sort_by_sequence(file_name, stop_times[has_stop_id], "trip_id", "stop_sequence")
    stop_times = stop_times[stop_times.trip_id.duplicated(keep=False)]
    if stop_times.empty:
        cause = ": it is on-demand service in zones (GTFS-Flex)" if flex_trip_ids else ""
        raise ValueError(f"No trip of route {route!r} has two or more fixed stops in {file_name}{cause}")

    pickup_types = parse_numbers(file_name, stop_times.pickup_type, 0, 3, allow_empty=True)
    drop_off_types = parse_numbers(file_name, stop_times.drop_off_type, 0, 3, allow_empty=True)
    is_served = (pickup_types != NOT_AVAILABLE) | (drop_off_types != NOT_AVAILABLE)
    return stop_times[["trip_id", "stop_id"]].assign(is_served=is_served), flex_trip_ids


def _read_stops(feed: Feed, stop_ids: set[str]) -> pd.DataFrame:
    """Read stops, indexed by ``stop_id``. A stop inherits a missing name or position from its parent station."""
    stops = _read_stop_rows(feed, stop_ids)
    parent_ids = set(stops.parent_station) - {""}
    stations = _read_stop_rows(feed, parent_ids) if parent_ids else stops.iloc[:0]
    parents = stations.reindex(stops.parent_station).set_axis(stops.index)
    return pd.DataFrame(
        {
            "stop_name": stops.stop_name.mask(stops.stop_name == "", parents.stop_name).fillna(""),
            "latitude": stops.latitude.fillna(parents.latitude),
            "longitude": stops.longitude.fillna(parents.longitude),
            "station_id": stops.parent_station.where(stops.parent_station.isin(stations.index)),
        }
    )


def _read_stop_rows(feed: Feed, stop_ids: set[str]) -> pd.DataFrame:
    required = ["stop_id", "stop_lat", "stop_lon"]
    stops = feed.read_table("stops.txt", required, ["stop_name", "parent_station"], ids=stop_ids)
    stops["latitude"] = parse_numbers("stops.txt", stops.stop_lat, -90, 90, allow_empty=True)
    stops["longitude"] = parse_numbers("stops.txt", stops.stop_lon, -180, 180, allow_empty=True)
    stops = stops.drop_duplicates(["stop_id", "latitude", "longitude"])
    check_values("stops.txt", stops.stop_id, ~stops.stop_id.duplicated(), "unique")
    return stops.set_index("stop_id")


def _check_coordinates(trip_stops: pd.DataFrame) -> None:
    unlocated = trip_stops[trip_stops.latitude.isna() | trip_stops.longitude.isna()]
    if not unlocated.empty:
        raise ValueError(
            f"stops.txt has no position for the stop {unlocated.stop_id.iloc[0]!r}, which stop_times.txt uses in "
            f"line {unlocated.index[0]}"
        )


def _add_patterns(feed: Feed, trips: pd.DataFrame, stop_times: pd.DataFrame) -> pd.DataFrame:
    """Drop the trips without stop times, and add three columns to the others.

    Trips with equal ``pattern_index`` pass and serve the same stations. Trips with equal ``variant_index`` also use
    the same platforms and shape. ``departure_count`` is the weight of the trip.
    """
    stop_times = stop_times.assign(station_id=stop_times.station_id.fillna(stop_times.stop_id))
    sequences = stop_times.groupby("trip_id")[["station_id", "stop_id", "is_served"]].agg(tuple)
    has_stops = trips.index.isin(sequences.index)
    if not has_stops.all():
        warn_caller(
            f"{(~has_stops).sum():,} of {len(trips):,} trips, such as {trips.index[~has_stops][0]!r}, are ignored "
            "because they have fewer than two fixed stops in stop_times.txt"
        )
    trips = trips[has_stops].join(sequences)
    trips["pattern_index"] = trips.groupby(["station_id", "is_served"], sort=False).ngroup()
    trips["variant_index"] = trips.groupby(["stop_id", "is_served", "shape_id"], sort=False).ngroup()
    # With one variant, the calendars and frequencies cannot change the result.
    trips["departure_count"] = count_departures(feed, trips.service_id) if trips.variant_index.max() > 0 else 1
    return trips.drop(columns=sequences.columns)


def _select_trip(trips: pd.DataFrame) -> str:
    """Return a trip of the most common pattern: its most common variant, preferring those with a shape."""
    trips = trips[trips.pattern_index == _sum_departures(trips, "pattern_index").idxmax()]
    if not trips.lacks_shape.all():
        trips = trips[~trips.lacks_shape]
    return trips.index[trips.variant_index == _sum_departures(trips, "variant_index").idxmax()][0]


def _sum_departures(trips: pd.DataFrame, column: str) -> pd.Series:
    return trips.groupby(column, sort=False).departure_count.sum()


def _warn_if_tied(trips: pd.DataFrame, stop_times: pd.DataFrame, trip_id: str) -> None:
    departure_counts = _sum_departures(trips, "pattern_index")
    tied_patterns = departure_counts.index[departure_counts == departure_counts.max()]
    if len(tied_patterns) > 1:
        other_trip_id = _select_trip(trips[trips.pattern_index == tied_patterns[1]])
        warn_caller(
            f"{len(tied_patterns)} stop patterns are equally common. The corridor follows trip {trip_id!r} "
            f"({_describe_trip(stop_times, trip_id)}). Pass trip_id={other_trip_id!r} for another "
            f"({_describe_trip(stop_times, other_trip_id)})"
        )


def _describe_trip(stop_times: pd.DataFrame, trip_id: str) -> str:
    trip_stops = stop_times[stop_times.trip_id == trip_id]
    names = trip_stops.stop_name
    return f"{trip_stops.is_served.sum()} stops from {names.iloc[0]!r} to {names.iloc[-1]!r}"


def _infer_directions(trips: pd.DataFrame, stop_times: pd.DataFrame, route: str) -> pd.DataFrame:
    """Fill each missing ``direction_id`` by comparing the trip's stop order with that of a reference trip.

    The reference is the most common pattern that has a direction. If none has, the most common pattern is direction 0.
    """
    is_labelled = trips.direction_id.notna()
    reference_id = _select_trip(trips[is_labelled] if is_labelled.any() else trips)
    reference_direction = trips.direction_id.fillna(0)[reference_id]
    opposite_direction = 0 if reference_direction == 1 else 1
    is_opposite = _find_opposite_trips(stop_times, reference_id).reindex(trips.index, fill_value=False)
    inferred_directions = is_opposite.map({False: reference_direction, True: opposite_direction})
    trips = trips.assign(direction_id=trips.direction_id.fillna(inferred_directions))
    if trips.direction_id.nunique() > 1:
        descriptions = [
            f"direction={direction:g} has {_describe_trip(stop_times, _select_trip(direction_trips))}"
            for direction, direction_trips in trips.groupby("direction_id")
        ]
        warn_caller(
            f"trips.txt has no direction_id for {(~is_labelled).sum():,} trips of route {route!r}, so it is inferred "
            f"from their stop order: {'; '.join(descriptions)}"
        )
    return trips


def _find_opposite_trips(stop_times: pd.DataFrame, reference_id: str) -> pd.Series:
    """Return, for each trip, whether it passes the stops of the reference trip mostly in reverse order.

    Opposite directions rarely share stop ids, so each stop is mapped to the nearest stop of the reference.
    """
    _check_coordinates(stop_times[stop_times.trip_id == reference_id])
    stop_times = stop_times.dropna(subset=["latitude", "longitude"])
    latitudes = stop_times.latitude.to_numpy()
    points_m = project_to_plane_m(latitudes, stop_times.longitude.to_numpy(), latitudes[0])
    _, nearest_indices = KDTree(points_m[stop_times.trip_id == reference_id]).query(points_m)
    index_steps = pd.Series(nearest_indices, stop_times.index).groupby(stop_times.trip_id).diff()
    net_forward_steps = np.sign(index_steps).groupby(stop_times.trip_id).sum()
    return net_forward_steps * net_forward_steps[reference_id] < 0
