"""Find the halts in logs, and cluster them into locations: bus stops and intersections."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ecodrive.bus.channels import compute_steps_within_logs_s, find_true_intervals, project_to_plane_m
from ecodrive.core.units import STANDSTILL_SPEED_MPS

# A halt or a pass within this distance belongs to a location.
LOCATION_RADIUS_M = 35.0
CLUSTER_RADIUS_M = 1.5 * LOCATION_RADIUS_M
STOP_NAME_RADIUS_M = 4 * LOCATION_RADIUS_M
GRID_CELL_M = 10
MIN_HALTS_PER_LOCATION = 3
MAX_RED_S = 240
NO_LOCATION = -1
COORDINATE_COLUMNS = ["latitude", "longitude"]


def find_halts(logs: pd.DataFrame) -> pd.DataFrame:
    """Return one row per standstill in service, which covers the rows from ``first_row`` to before ``end_row``.

    Its ``kind`` is "stop" if a door opens, "intersection" if none does, and "halt" if the log has no door channel.
    """
    steps_s = compute_steps_within_logs_s(logs)
    first_rows, end_rows = find_true_intervals((logs.speed_mps <= STANDSTILL_SPEED_MPS) & logs.in_service)
    has_open_door = sum_row_ranges(logs.door_open.to_numpy() > 0, first_rows, end_rows) > 0
    kinds = np.where(has_open_door, "stop", "intersection")
    kinds = np.where(logs.door_open.isna().to_numpy()[first_rows], "halt", kinds)

    halts = logs.iloc[first_rows][["log", "distance_m", *COORDINATE_COLUMNS]].reset_index(drop=True)
    halts = halts.assign(
        first_row=first_rows, end_row=end_rows, duration_s=sum_row_ranges(steps_s, first_rows, end_rows), kind=kinds
    )
    # A standstill that outlasts any red, or that starts a log, is not a wait at a signal.
    starts_log = steps_s[first_rows - 1] == 0
    is_parked = (halts.kind == "intersection") & ((halts.duration_s > MAX_RED_S) | starts_log)
    return halts[~is_parked].reset_index(drop=True)


def sum_row_ranges(values: np.ndarray, first_rows: np.ndarray, end_rows: np.ndarray) -> np.ndarray:
    """Return ``values[first:end].sum()`` for each pair of ``first_rows`` and ``end_rows``."""
    cumulative_sums = np.append(0, np.cumsum(values))
    return cumulative_sums[end_rows] - cumulative_sums[first_rows]


def find_locations(
    logs: pd.DataFrame, halts: pd.DataFrame, stops: ArrayLike | None, intersections: ArrayLike | None
) -> pd.DataFrame:
    """Return the given stops and intersections and, for each kind that is not given, the clusters of its halts.

    Raises:
        ValueError: If the given coordinates are not pairs of degrees.
    """
    locations = pd.DataFrame({"kind": pd.Series(dtype=object), "latitude": [], "longitude": []})
    given_coordinates = {"stop": stops, "intersection": intersections}
    for kind, coordinates in given_coordinates.items():
        if coordinates is not None:
            locations = pd.concat([locations, _parse_coordinates(f"{kind}s", coordinates).assign(kind=kind)])

    halts = halts.dropna(subset=COORDINATE_COLUMNS)
    if stops is not None:
        halts = halts.assign(kind=halts.kind.replace("halt", "intersection"))
    for kind in ("stop", "intersection", "halt"):
        if given_coordinates.get(kind) is None and (halts.kind == kind).any():
            clusters = _cluster_halts(halts[halts.kind == kind], locations)
            locations = pd.concat([locations, clusters.assign(kind=kind)])
    locations = locations.reset_index(drop=True)
    return locations.assign(name=_name_locations(locations, logs))


def find_nearest_locations(
    locations: pd.DataFrame, rows: pd.DataFrame, radius_m: float = LOCATION_RADIUS_M
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's nearest location within ``radius_m`` as an index or NO_LOCATION, and the distance to it."""
    indices = np.full(len(rows), NO_LOCATION)
    distances_m = np.full(len(rows), np.inf)
    has_position = (rows.latitude.notna() & rows.longitude.notna()).to_numpy()
    if len(locations) and has_position.any():
        reference_latitude = locations.latitude.iloc[0]
        tree = KDTree(project_to_plane_m(locations.latitude, locations.longitude, reference_latitude))
        points_m = project_to_plane_m(rows.latitude[has_position], rows.longitude[has_position], reference_latitude)
        distances_m[has_position], indices[has_position] = tree.query(points_m, distance_upper_bound=radius_m)
    return np.where(np.isfinite(distances_m), indices, NO_LOCATION), distances_m


def find_visits(logs: pd.DataFrame, halts: pd.DataFrame, locations: pd.DataFrame) -> pd.DataFrame:
    """Return each visit to a location, with its ``kind``, ``name``, ``arrival_row`` and ``departure_row``.

    A visit without a halt arrives and departs in its closest row. A halt without a position is a visit without a name.
    """
    location_indices, distances_m = find_nearest_locations(locations, logs)
    location_indices[~logs.in_service.to_numpy()] = NO_LOCATION
    changes_location = np.diff(location_indices, prepend=NO_LOCATION - 1) != 0
    follows_gap = np.roll(compute_steps_within_logs_s(logs), 1) == 0
    rows = pd.DataFrame(
        {"visit": np.cumsum(changes_location | follows_gap), "distance_m": distances_m, "row": np.arange(len(logs))}
    )
    rows = rows[location_indices != NO_LOCATION]

    closest_rows = rows.groupby("visit").distance_m.idxmin()
    standing_rows = rows[logs.speed_mps.to_numpy()[rows.index] <= STANDSTILL_SPEED_MPS].groupby("visit").row
    located_visits = locations.iloc[location_indices[closest_rows]][["kind", "name"]].assign(
        arrival_row=standing_rows.min().reindex(closest_rows.index).fillna(closest_rows).to_numpy(int),
        departure_row=standing_rows.max().reindex(closest_rows.index).fillna(closest_rows).to_numpy(int),
    )
    unlocated_halts = halts[halts.latitude.isna() | locations.empty]
    unlocated_visits = pd.DataFrame(
        {
            "kind": unlocated_halts.kind,
            "name": None,
            "arrival_row": unlocated_halts.first_row,
            "departure_row": unlocated_halts.end_row - 1,
        }
    )
    return pd.concat([located_visits, unlocated_visits]).sort_values("arrival_row", ignore_index=True)


def _parse_coordinates(name: str, coordinates: ArrayLike) -> pd.DataFrame:
    points = np.array(coordinates, float)
    if points.ndim != 2 or points.shape[1] != 2 or not (np.abs(points) <= (90, 180)).all():
        raise ValueError(f"{name} must be (latitude, longitude) pairs in degrees, got {points}")
    return pd.DataFrame(points, columns=COORDINATE_COLUMNS)


def _cluster_halts(halts: pd.DataFrame, known_locations: pd.DataFrame) -> pd.DataFrame:
    """Return the median coordinates of each cluster of halts that lies away from ``known_locations``.

    The clustering is greedy on a grid: the fullest unassigned cell takes all unassigned cells around it.
    """
    nearest_indices, _ = find_nearest_locations(known_locations, halts, CLUSTER_RADIUS_M)
    halts = halts[nearest_indices == NO_LOCATION]
    if halts.empty:
        return halts[COORDINATE_COLUMNS]
    points_m = project_to_plane_m(halts.latitude, halts.longitude, halts.latitude.iloc[0])
    cells_m, cell_indices, halt_counts = np.unique(
        points_m // GRID_CELL_M * GRID_CELL_M, axis=0, return_inverse=True, return_counts=True
    )
    tree = KDTree(cells_m)
    cluster_ids = np.full(len(cells_m), NO_LOCATION)
    for cell_index in np.argsort(-halt_counts, kind="stable"):
        if cluster_ids[cell_index] == NO_LOCATION:
            neighbors = np.array(tree.query_ball_point(cells_m[cell_index], CLUSTER_RADIUS_M))
            cluster_ids[neighbors[cluster_ids[neighbors] == NO_LOCATION]] = cell_index
    clusters = halts.groupby(cluster_ids[cell_indices])[COORDINATE_COLUMNS]
    return clusters.median()[clusters.size() >= MIN_HALTS_PER_LOCATION]


def _name_locations(locations: pd.DataFrame, logs: pd.DataFrame) -> pd.Series:
    """Return the most frequent logged stop name near each stop, and a numbered name for all other locations."""
    names = locations.kind + " " + (locations.groupby("kind").cumcount() + 1).astype(str)
    named_rows = logs[logs.stop_name.notna() & logs.latitude.notna()]
    stops = locations[locations.kind == "stop"]
    if len(named_rows) and len(stops):
        stop_indices, _ = find_nearest_locations(stops, named_rows, STOP_NAME_RADIUS_M)
        is_near_stop = stop_indices != NO_LOCATION
        names_by_stop = named_rows.stop_name[is_near_stop].groupby(stops.index[stop_indices[is_near_stop]])
        names.update(names_by_stop.agg(lambda stop_names: stop_names.mode()[0]))
    return names
