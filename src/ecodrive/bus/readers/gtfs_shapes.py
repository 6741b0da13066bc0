"""Linear referencing of GTFS stops: the position of each stop along its trip's shape."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ecodrive.bus.channels import project_to_plane_m
from ecodrive.bus.readers.gtfs_feed import Feed, parse_numbers, sort_by_sequence, warn_caller

SAMPLE_SPACING_M = 2.0
MAX_SHAPE_LENGTH_M = 400_000
MIN_SPIKE_LENGTH_M = 1_000.0

# A stop's offset is its distance from the point of the shape that it is matched to.
OFFSET_TOLERANCE_M = 30.0  # Explained by the width of the road and the accuracy of the coordinates.
WARNING_OFFSET_M = 150.0
MAX_OFFSET_M = 500.0
MIN_OVERSHOOT_M = 5.0

# The matching cost of each metre between the first and last stops. Where a shape passes a terminus twice, it selects
# the shorter trip unless the other pass is nearer to the stop.
LENGTH_PENALTY = 0.005

SHAPE_ADVICE = "Correct the feed, or pass use_shape=False to measure straight lines between the stops"


@dataclass(frozen=True)
class Match:
    """Stops matched, in sequence, to samples of a shape.

    Attributes:
        samples_m: East and north coordinates of the samples, of shape ``(sample_count, 2)``.
        sample_positions_m: The increasing position of each sample along the shape.
        stop_points_m: East and north coordinates of the stops, of shape ``(stop_count, 2)``.
        sample_indices: The sample of each stop.
    """

    samples_m: np.ndarray
    sample_positions_m: np.ndarray
    stop_points_m: np.ndarray
    sample_indices: np.ndarray

    @property
    def offsets_m(self) -> np.ndarray:
        """The distance from each stop to its sample."""
        return _compute_distances_m(self.samples_m[self.sample_indices], self.stop_points_m)

    def reverse(self) -> Match:
        """Return the same match, with both the shape and the stops in reverse order."""
        return Match(
            samples_m=self.samples_m[::-1],
            sample_positions_m=-self.sample_positions_m[::-1],
            stop_points_m=self.stop_points_m[::-1],
            sample_indices=len(self.samples_m) - 1 - self.sample_indices[::-1],
        )


def read_shape(feed: Feed, shape_id: str) -> pd.DataFrame:
    """Read the ``latitude`` and ``longitude`` of a shape's points, in sequence and indexed by line number."""
    columns = ["shape_id", "shape_pt_lat", "shape_pt_lon", "shape_pt_sequence"]
    shape = feed.read_table("shapes.txt", columns, ids={shape_id})
    shape = sort_by_sequence("shapes.txt", shape, "shape_id", "shape_pt_sequence")
    return pd.DataFrame(
        {
            "latitude": parse_numbers("shapes.txt", shape.shape_pt_lat, -90, 90),
            "longitude": parse_numbers("shapes.txt", shape.shape_pt_lon, -180, 180),
        }
    )


def measure_straight_lines_m(stops: pd.DataFrame) -> np.ndarray:
    """Return the position of each stop along straight lines between consecutive stops."""
    return _accumulate_length_m(_project_m(stops, origin=stops.iloc[0]))


def measure_along_shape_m(stops: pd.DataFrame, shape: pd.DataFrame, shape_id: str) -> np.ndarray:
    """Return the position of each stop along a shape, from an arbitrary origin.

    Positions decrease only where the feed lists stops in another order than the shape passes them.

    Args:
        stops: The stops of a `StopPattern`.
        shape: The result of `read_shape`.
        shape_id: The shape's id, for messages.

    Raises:
        ValueError: If the shape has an outlier, is too long, or does not pass the stops.
    """
    stop_points_m = _project_m(stops, origin=stops.iloc[0])
    vertices_m = _project_m(shape, origin=stops.iloc[0])
    _check_vertices(vertices_m, stop_points_m, shape.index, shape_id)
    match = _match_best_orientation(vertices_m, stop_points_m, shape_id)

    leading_count = _count_stops_beyond_end(match.reverse())
    trailing_count = _count_stops_beyond_end(match)
    covered = slice(leading_count, len(stops) - trailing_count)
    match = _relax_stop_order(match, covered)
    _check_offsets(stops, match.offsets_m, covered, shape_id)

    positions_m = match.sample_positions_m[match.sample_indices]
    leading_m = _accumulate_length_m(np.vstack([match.samples_m[0], stop_points_m[: covered.start][::-1]]))
    trailing_m = _accumulate_length_m(np.vstack([match.samples_m[-1], stop_points_m[covered.stop :]]))
    positions_m[: covered.start] -= leading_m[1:][::-1]
    positions_m[covered.stop :] += trailing_m[1:]
    _check_extension(leading_m[-1], stops.iloc[0], match.sample_positions_m[-1], shape_id)
    _check_extension(trailing_m[-1], stops.iloc[-1], match.sample_positions_m[-1], shape_id)
    return positions_m


def describe_stop(stop: pd.Series) -> str:
    """Return the name and id of a stop, for messages."""
    return f"{stop.stop_name!r} (stop_id {stop.stop_id!r})"


def _project_m(locations: pd.DataFrame, origin: pd.Series) -> np.ndarray:
    """Project to east and north coordinates, which stay continuous across the antimeridian."""
    longitudes = locations.longitude.to_numpy()
    longitudes = longitudes - 360 * np.round((longitudes - origin.longitude) / 360)
    return project_to_plane_m(locations.latitude.to_numpy(), longitudes, origin.latitude)


def _compute_distances_m(points_m: np.ndarray, other_points_m: np.ndarray) -> np.ndarray:
    east_m = points_m[:, 0] - other_points_m[..., 0]
    north_m = points_m[:, 1] - other_points_m[..., 1]
    return np.sqrt(east_m**2 + north_m**2)


def _accumulate_length_m(points_m: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(_compute_distances_m(points_m[1:], points_m[:-1])))


def _check_vertices(vertices_m: np.ndarray, stop_points_m: np.ndarray, line_numbers: pd.Index, shape_id: str) -> None:
    """Reject a shape that is too long, or that jumps to a distant point without a stop and returns."""
    segments_m = _compute_distances_m(vertices_m[1:], vertices_m[:-1])
    if segments_m.sum() > MAX_SHAPE_LENGTH_M:
        raise ValueError(
            f"Shape {shape_id!r} is {segments_m.sum():,.0f} m long, which exceeds the limit of {MAX_SHAPE_LENGTH_M:,} "
            f"m. Its longest segment, of {segments_m.max():,.0f} m, ends at line "
            f"{line_numbers[segments_m.argmax() + 1]} of shapes.txt. {SHAPE_ADVICE}"
        )
    spike_lengths_m = np.minimum(segments_m[:-1], segments_m[1:])
    spike_widths_m = _compute_distances_m(vertices_m[2:], vertices_m[:-2])
    is_spike = (spike_lengths_m > MIN_SPIKE_LENGTH_M) & (spike_widths_m < spike_lengths_m / 2)
    for vertex_index in np.flatnonzero(is_spike) + 1:
        stop_distance_m = _compute_distances_m(stop_points_m, vertices_m[vertex_index]).min()
        if stop_distance_m > MIN_SPIKE_LENGTH_M:
            raise ValueError(
                f"shapes.txt, line {line_numbers[vertex_index]}: shape {shape_id!r} jumps to a point "
                f"{stop_distance_m:,.0f} m from the nearest stop, and returns. {SHAPE_ADVICE}"
            )


def _match_best_orientation(vertices_m: np.ndarray, stop_points_m: np.ndarray, shape_id: str) -> Match:
    """Match the stops to the shape. Reverse it, or rotate a closed loop, if that halves the total offset."""
    match = _match_in_sequence(vertices_m, stop_points_m)
    if match.offsets_m.max() <= OFFSET_TOLERANCE_M:
        return match

    candidates = {"in reverse": vertices_m[::-1]}
    if np.linalg.norm(vertices_m[-1] - vertices_m[0]) <= OFFSET_TOLERANCE_M:
        start_index = _compute_distances_m(match.samples_m, stop_points_m[0]).argmin()
        rotated_m = np.vstack([match.samples_m[start_index:], match.samples_m[: start_index + 1]])
        candidates["as a loop from the first stop"] = rotated_m
        candidates["as a loop from the first stop, in reverse"] = rotated_m[::-1]

    correction = None
    for description, candidate_vertices_m in candidates.items():
        candidate = _match_in_sequence(candidate_vertices_m, stop_points_m)
        if 2 * candidate.offsets_m.sum() + OFFSET_TOLERANCE_M < match.offsets_m.sum():
            match = candidate
            correction = description
    if correction:
        warn_caller(f"Shape {shape_id!r} does not pass the stops in sequence, so it is followed {correction}")
    return match


def _match_in_sequence(vertices_m: np.ndarray, stop_points_m: np.ndarray) -> Match:
    """Minimise the total offset over non-decreasing positions, by dynamic programming.

    With stop ``i`` at sample ``j``, ``cost[i, j] = offset[i, j] + min(cost[i - 1, k] for k <= j)``. Unlike the nearest
    point, this selects the correct pass of a loop or an out-and-back route.
    """
    vertex_positions_m = _accumulate_length_m(vertices_m)
    length_m = vertex_positions_m[-1]
    sample_positions_m = np.append(np.arange(0, length_m, SAMPLE_SPACING_M), length_m)
    samples_m = np.column_stack([np.interp(sample_positions_m, vertex_positions_m, axis) for axis in vertices_m.T])

    # Backtracking needs only the samples at which each stop's running minimum improves.
    is_improvement = np.ones((len(stop_points_m), len(samples_m)), bool)
    min_costs = -LENGTH_PENALTY * sample_positions_m
    for stop_index, stop_point_m in enumerate(stop_points_m):
        costs = min_costs + _compute_distances_m(samples_m, stop_point_m)
        if stop_index == len(stop_points_m) - 1:
            costs += LENGTH_PENALTY * sample_positions_m
        min_costs = np.minimum.accumulate(costs)
        is_improvement[stop_index, 1:] = min_costs[1:] < min_costs[:-1]

    sample_indices = np.empty(len(stop_points_m), int)
    sample_index = len(samples_m) - 1
    for stop_index in reversed(range(len(stop_points_m))):
        sample_index = np.flatnonzero(is_improvement[stop_index, : sample_index + 1])[-1]
        sample_indices[stop_index] = sample_index
    return Match(samples_m, sample_positions_m, stop_points_m, sample_indices)


def _count_stops_beyond_end(match: Match) -> int:
    """Count the final stops that the shape ends too early to reach."""
    if len(match.samples_m) < 3:
        return 0
    end_m = match.samples_m[-1]
    east_m, north_m = end_m - match.samples_m[-3]
    heading_rad = np.arctan2(north_m, east_m)
    overshoots_m = (match.stop_points_m - end_m) @ [np.cos(heading_rad), np.sin(heading_rad)]
    remaining_m = match.sample_positions_m[-1] - match.sample_positions_m[match.sample_indices]
    offsets_m = match.offsets_m
    is_beyond = (remaining_m == 0) & ((offsets_m > OFFSET_TOLERANCE_M) | (overshoots_m > MIN_OVERSHOOT_M))
    # Where the road bends after the shape ends, a distant stop is nearest to a sample shortly before the end.
    is_distant = offsets_m > WARNING_OFFSET_M
    are_all_later_distant = np.logical_and.accumulate(is_distant[::-1])[::-1]
    is_beyond |= are_all_later_distant & (remaining_m <= offsets_m)
    if not is_beyond.any():
        return 0
    count = len(is_beyond) - int(is_beyond.argmax())
    return 0 if count == 1 and _is_last_pair_swapped(match) else count


def _is_last_pair_swapped(match: Match) -> bool:
    """Return whether the shape passes the last stop between the two stops that precede it."""
    if len(match.sample_indices) < 3:
        return False
    start_index, end_index = match.sample_indices[-3:-1]
    distances_m = _compute_distances_m(match.samples_m[start_index : end_index + 1], match.stop_points_m[-1])
    return bool(distances_m.min() <= OFFSET_TOLERANCE_M < min(distances_m[0], distances_m[-1]))


def _relax_stop_order(match: Match, covered: slice) -> Match:
    """Move each covered stop that the sequence constraint displaced to the closest pass of the shape.

    A pass is a local minimum of the distance to the stop, within `OFFSET_TOLERANCE_M` of the global minimum.
    """
    sample_indices = match.sample_indices.copy()
    for stop_index in range(covered.start, covered.stop):
        distances_m = _compute_distances_m(match.samples_m, match.stop_points_m[stop_index])
        padded_m = np.pad(distances_m, 1, constant_values=np.inf)
        is_local_minimum = (distances_m <= padded_m[:-2]) & (distances_m <= padded_m[2:])
        sample_index = sample_indices[stop_index]
        if is_local_minimum[sample_index] and distances_m[sample_index] <= WARNING_OFFSET_M:
            continue
        pass_indices = np.flatnonzero(is_local_minimum & (distances_m <= distances_m.min() + OFFSET_TOLERANCE_M))
        sample_indices[stop_index] = pass_indices[np.abs(pass_indices - sample_index).argmin()]
    return Match(match.samples_m, match.sample_positions_m, match.stop_points_m, sample_indices)


def _check_offsets(stops: pd.DataFrame, offsets_m: np.ndarray, covered: slice, shape_id: str) -> None:
    """Reject a shape that belongs to other stops, and report the covered stop that is farthest from it."""
    near_count = (offsets_m[covered] <= WARNING_OFFSET_M).sum()
    if near_count < len(stops) / 2:
        raise ValueError(
            f"Shape {shape_id!r} in shapes.txt passes within {WARNING_OFFSET_M:g} m of only {near_count} of the "
            f"{len(stops)} stops in stops.txt. {SHAPE_ADVICE}"
        )
    stop_index = covered.start + int(offsets_m[covered].argmax())
    offset_m = offsets_m[stop_index]
    problem = f"The stop {describe_stop(stops.iloc[stop_index])} is {offset_m:,.0f} m from shape {shape_id!r}"
    if offset_m > MAX_OFFSET_M:
        raise ValueError(f"{problem}, which exceeds the limit of {MAX_OFFSET_M:g} m. {SHAPE_ADVICE}")
    if offset_m > WARNING_OFFSET_M:
        warn_caller(f"{problem}. It is projected onto the shape, so the corridor omits any detour to it")


def _check_extension(extension_m: float, terminus: pd.Series, shape_length_m: float, shape_id: str) -> None:
    """Report an extension of the shape, and reject one so long that the shape or the stop must be wrong."""
    problem = f"Shape {shape_id!r} does not reach the stop {describe_stop(terminus)}"
    if extension_m > max(shape_length_m, MAX_OFFSET_M):
        raise ValueError(f"{problem}, by {extension_m:,.0f} m, which is more than its own length. {SHAPE_ADVICE}")
    if extension_m > OFFSET_TOLERANCE_M:
        warn_caller(f"{problem}, so it is extended by {extension_m:,.0f} m of straight lines")
