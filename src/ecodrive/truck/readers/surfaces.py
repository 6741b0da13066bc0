"""Interpolate a machine map within the region in which it was measured.

Points are a DataFrame with the columns ``speed_rpm``, ``torque_nm`` and ``value``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import ConvexHull, QhullError

MAX_MEASURED_SPEEDS = 200  # in the resulting table
SPEED_TOLERANCE = 0.005  # the relative scatter of a test bench's speed around its set point
MIN_SPEED_TOLERANCE_RPM = 5.0
MAX_TORQUE_DIP = 0.05  # a deeper dip in the highest torque marks a partly measured speed
MIN_TORQUE_RANGE = 0.02  # relative to the peak torque; a speed with a narrower range is unusable


class Surface(NamedTuple):
    """The arguments of `Machine.tabulate`."""

    function: Callable[[np.ndarray, np.ndarray], np.ndarray]
    speeds_rpm: np.ndarray
    min_torque_nm: np.ndarray
    max_torque_nm: np.ndarray


def snap_to_set_points(points: pd.DataFrame) -> pd.DataFrame:
    """Replace speeds that scatter around one set point with their median."""
    speeds_rpm = np.unique(points.speed_rpm)
    tolerances_rpm = np.maximum(SPEED_TOLERANCE * speeds_rpm, MIN_SPEED_TOLERANCE_RPM)
    cluster_ids = np.cumsum(np.diff(speeds_rpm, prepend=-np.inf) > tolerances_rpm)
    clusters = points.groupby(cluster_ids[np.searchsorted(speeds_rpm, points.speed_rpm)])
    medians_rpm = clusters.speed_rpm.transform("median")
    widths_rpm = clusters.speed_rpm.transform("max") - clusters.speed_rpm.transform("min")
    is_narrow = widths_rpm <= 4 * np.maximum(SPEED_TOLERANCE * medians_rpm, MIN_SPEED_TOLERANCE_RPM)
    # A torque that occurs twice shows two set points that lie close together.
    has_distinct_torques = clusters.torque_nm.transform("nunique") == clusters.torque_nm.transform("size")
    return points.assign(speed_rpm=medians_rpm.where(is_narrow & has_distinct_torques, points.speed_rpm))


def build_surface(points: pd.DataFrame, full_load_nm: pd.Series | None, speed_count: int, source_name: str) -> Surface:
    """Interpolate linearly over a Delaunay triangulation, as VECTO does.

    Args:
        points: The map.
        full_load_nm: The maximum torque, indexed by speed in rpm. By default the map's upper edge.
        speed_count: The number of evenly spaced speeds, to which the measured ones are added.
        source_name: The source, for error messages.

    Raises:
        ValueError: If the points span no area at positive torque, or lie outside the full-load curve.
    """
    coordinates = points[["speed_rpm", "torque_nm"]]
    ranges_nm = points.groupby("speed_rpm").torque_nm.agg(["min", "max"])
    min_edge_nm = -_remove_dips(-ranges_nm["min"].clip(lower=0), 0)
    max_edge_nm = _remove_dips(_get_highest_torques_nm(points), MAX_TORQUE_DIP)
    problem = f"{source_name} needs a range of positive torques at two or more speeds"
    if len(max_edge_nm) < 2:
        raise ValueError(problem)
    try:
        interpolator = LinearNDInterpolator(coordinates, points.value, rescale=True)
        if full_load_nm is not None and len(max_edge_nm) < len(ranges_nm):
            max_edge_nm = _get_upper_hull(coordinates.to_numpy())
    except QhullError:
        raise ValueError(f"{problem}, but its points lie on one line") from None
    if full_load_nm is None:
        full_load_nm = max_edge_nm

    min_speed_rpm = max(max_edge_nm.index[0], full_load_nm.index[0])
    max_speed_rpm = min(max_edge_nm.index[-1], full_load_nm.index[-1])
    measured_rpm = np.union1d(max_edge_nm.index, full_load_nm.index)
    measured_rpm = measured_rpm[:: 1 + len(measured_rpm) // MAX_MEASURED_SPEEDS]
    speeds_rpm = np.union1d(np.linspace(min_speed_rpm, max_speed_rpm, speed_count).round(), measured_rpm)
    speeds_rpm = speeds_rpm[(speeds_rpm >= min_speed_rpm) & (speeds_rpm <= max_speed_rpm)]

    def sample_curve(curve: pd.Series) -> np.ndarray:
        return np.interp(speeds_rpm, curve.index, curve)

    min_torque_nm = sample_curve(min_edge_nm)
    max_torque_nm = np.minimum(sample_curve(max_edge_nm), sample_curve(full_load_nm))
    is_usable = max_torque_nm - min_torque_nm > MIN_TORQUE_RANGE * max_torque_nm.max(initial=0)
    if is_usable.sum() < 2:
        raise ValueError(f"{problem} below the full-load curve")
    center = coordinates.mean()

    def interpolate(speed_rpm: np.ndarray, torque_nm: np.ndarray) -> np.ndarray:
        # The shift toward the centre keeps rounding errors from moving a point on the edge outside.
        return interpolator(
            speed_rpm + 1e-10 * (center.speed_rpm - speed_rpm), torque_nm + 1e-10 * (center.torque_nm - torque_nm)
        )

    return Surface(interpolate, speeds_rpm[is_usable], min_torque_nm[is_usable], max_torque_nm[is_usable])


def _get_highest_torques_nm(points: pd.DataFrame) -> pd.Series:
    """Return the highest non-negative torque by speed, without corner points that only enlarge the convex hull.

    VECTO's generic maps have such a point: the only one at its speed, beyond the load sweeps and above their edge.
    """
    torques_nm = points[points.torque_nm >= 0].groupby("speed_rpm").torque_nm
    highest_nm = torques_nm.max()
    swept_nm = highest_nm[torques_nm.size() > 1]
    if len(swept_nm) < max(2, len(highest_nm) / 2):  # scattered points
        return highest_nm
    is_below_sweeps = highest_nm.index < swept_nm.index[0]
    is_above_sweeps = highest_nm.index > swept_nm.index[-1]
    is_corner = (is_below_sweeps & (highest_nm > swept_nm.iloc[0])) | (
        is_above_sweeps & (highest_nm > swept_nm.iloc[-1])
    )
    return highest_nm[~is_corner]


def _remove_dips(curve: pd.Series, tolerance: float) -> pd.Series:
    """Drop the points that have a higher point on both sides: a machine's torque envelope has one peak.

    Such points come from speeds that were measured only in part, such as those of the drag curve.
    """
    envelope = np.minimum(curve.cummax(), curve.iloc[::-1].cummax().iloc[::-1])
    return curve[curve >= envelope - tolerance * envelope.abs()]


def _get_upper_hull(coordinates: np.ndarray) -> pd.Series:
    """Return the torque by speed along the upper edge of the convex hull."""
    hull = ConvexHull(coordinates)
    faces_upward = hull.equations[:, 1] > 1e-9
    vertices = coordinates[np.unique(hull.simplices[faces_upward])]
    return pd.Series(vertices[:, 1], vertices[:, 0]).groupby(level=0).max()
