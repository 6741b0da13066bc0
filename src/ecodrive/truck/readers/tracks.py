"""Load GPX files, and derive distance and speed from GPS positions."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from ecodrive.tables.files import convert_to_utf8, read_bytes
from ecodrive.tables.table import Table
from ecodrive.truck.readers.limits import MAX_SPEED_MPS
from ecodrive.truck.readers.time_series import RepairLog, clean_times, resample_to_1_hz

MAX_GPX_BYTES = 50_000_000
MAX_SEGMENT_GAP_M = 1_000.0
EARTH_RADIUS_M = 6_371_000.0
POSITION_COLUMNS = ["x_m", "y_m", "z_m"]
MIN_CHORD_M = 30.0  # over shorter chords, position noise would lengthen the path
MIN_SMOOTHING_S = 2.0
MAX_SMOOTHING_S = 30.0
MIN_GPS_SPEED_MPS = 0.5  # a lower speed is position noise at a standstill


def load_gpx(path: Path, encoding: str | None) -> pd.DataFrame:
    """Return the track points of a GPX file, or else its route points. Columns that it lacks are omitted.

    Raises:
        ValueError: If the file is invalid, has no points, or has segments that do not join.
    """
    import gpxpy  # deferred, since it is slow to import

    text = convert_to_utf8(read_bytes(path, MAX_GPX_BYTES), path.name, encoding).decode()
    try:
        gpx = gpxpy.parse(text.lstrip())
    except gpxpy.gpx.GPXException as error:
        raise ValueError(f"{path.name} is not a valid GPX file: {error}") from error
    track_segments = [segment.points for track in gpx.tracks for segment in track.segments if segment.points]
    route_segments = [route.points for route in gpx.routes if route.points]
    segments: Sequence[Sequence[gpxpy.gpx.GPXTrackPoint | gpxpy.gpx.GPXRoutePoint]] = track_segments or route_segments
    if not segments:
        raise ValueError(f"{path.name} has no track points and no route points")

    points = [point for segment in segments for point in segment]
    columns = {
        "timestamp": pd.to_datetime([point.time for point in points], utc=True),
        "latitude_deg": np.array([point.latitude for point in points], float),
        "longitude_deg": np.array([point.longitude for point in points], float),
        "elevation_m": np.array([point.elevation for point in points], float),
        "speed_mps": np.array([getattr(point, "speed", None) for point in points], float),  # GPX 1.0 only
    }
    frame = pd.DataFrame(columns).dropna(axis=1, how="all")
    if "timestamp" in frame and frame.timestamp.nunique() < 2:
        del frame["timestamp"]  # route planners write their export time on every point
    if "speed_mps" in frame and (frame.speed_mps.isna().mean() > 0.5 or not frame.speed_mps.any()):
        del frame["speed_mps"]
    if "timestamp" not in frame:
        for index in range(1, len(segments)):
            gap_m = segments[index][0].distance_2d(segments[index - 1][-1]) or 0
            if gap_m > MAX_SEGMENT_GAP_M:
                raise ValueError(
                    f"{path.name}: segment {index + 1} starts {gap_m:,.0f} m from the end of the previous one; "
                    "save each route in its own file"
                )
    return frame


def read_positions_m(table: Table) -> pd.DataFrame:
    """Return Earth-centred coordinates on a sphere, by row number. A missing fix or (0, 0) gives NaN."""
    latitude_deg = table.read_values("latitude")
    longitude_deg = table.read_values("longitude")
    for field_name, values, limit in (("latitude", latitude_deg, 90), ("longitude", longitude_deg, 360)):
        if (np.abs(values) > limit).any():
            location = table.get_location(field_name)
            raise ValueError(f"{location} exceeds {limit} degrees; {table.format_unit_advice(field_name)}")
    latitude = np.radians(latitude_deg)
    longitude = np.radians(longitude_deg)
    directions = [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    positions_m = EARTH_RADIUS_M * np.column_stack(directions)
    is_origin = (latitude == 0) & (longitude == 0)
    if np.nanmedian(np.abs(latitude_deg) + np.abs(longitude_deg)) > 1:  # else the track may really pass through it
        positions_m[is_origin] = np.nan
    return pd.DataFrame(positions_m, table.row_numbers, POSITION_COLUMNS)


def compute_path_distance_m(positions_m: pd.DataFrame) -> np.ndarray:
    """Return each point's distance along a polyline whose chords are at least `MIN_CHORD_M` long, or NaN."""
    points = positions_m.dropna()
    if points.empty:
        return np.full(len(positions_m), np.nan)
    coordinates = points.to_numpy().tolist()
    vertex_indices = [0]
    for index, point in enumerate(coordinates):
        if math.dist(point, coordinates[vertex_indices[-1]]) >= MIN_CHORD_M or index == len(coordinates) - 1:
            vertex_indices.append(index)
    raw_distance_m = _accumulate_distance_m(points.to_numpy())
    vertex_distance_m = _accumulate_distance_m(points.to_numpy()[vertex_indices])
    distance_m = np.interp(raw_distance_m, raw_distance_m[vertex_indices], vertex_distance_m)
    return pd.Series(distance_m, points.index).reindex(positions_m.index).to_numpy()


def clean_track(samples: pd.DataFrame, repairs: RepairLog) -> pd.DataFrame:
    """Drop the invalid points of a track with `POSITION_COLUMNS` and ``time_s``.

    Raises:
        ValueError: If time runs backwards, or the position jumps and does not return.
    """
    samples = repairs.drop_rows(samples, samples.isna().any(axis=1), "no time or no position")
    samples = clean_times(samples, repairs)
    is_jump = _find_position_jumps(samples)
    samples = repairs.drop_rows(samples, is_jump & is_jump.shift(-1, fill_value=False), "position outlier")
    repairs.check_rows(_find_position_jumps(samples), f"the position moves faster than {MAX_SPEED_MPS:g} m/s")
    steps_s = samples.time_s.diff()
    repairs.note_rows(steps_s > max(10, 5 * steps_s.median()), "gaps bridged in a straight line")
    return samples


def estimate_speed_mps(samples: pd.DataFrame) -> np.ndarray:
    """Return the magnitude of the Gaussian-smoothed velocity at 1 Hz."""
    positions_m = np.column_stack([resample_to_1_hz(samples.time_s, samples[column]) for column in POSITION_COLUMNS])
    smoothing_s = np.clip(samples.time_s.diff().median() / 2, MIN_SMOOTHING_S, MAX_SMOOTHING_S)
    velocities_mps = ndimage.gaussian_filter1d(np.gradient(positions_m, axis=0), smoothing_s, axis=0)
    speed_mps = np.linalg.norm(velocities_mps, axis=1).clip(max=MAX_SPEED_MPS)
    return np.where(speed_mps < MIN_GPS_SPEED_MPS, 0, speed_mps)


def _accumulate_distance_m(positions_m: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(positions_m, axis=0), axis=1)))


def _find_position_jumps(samples: pd.DataFrame) -> pd.Series:
    steps_m = np.diff(_accumulate_distance_m(samples[POSITION_COLUMNS].to_numpy()), prepend=0)
    return steps_m > MAX_SPEED_MPS * samples.time_s.diff().clip(lower=1)
