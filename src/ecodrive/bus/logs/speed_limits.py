"""Estimate the speed limits along a route from its logged trips: those of the road, and the lower ones of turns."""

import numpy as np
import pandas as pd

from ecodrive.core.units import STANDSTILL_SPEED_MPS

ROAD_BIN_M = 250
ROAD_QUANTILE = 0.9
TURN_BIN_M = 25
MIN_LIMIT_MPS = 3.0
MAX_LIMIT_MPS = 36.0

# A speed is explained by a nearby standstill if it exceeds what this rate of speed change allows from there.
MIN_HALT_RATE_MPS2 = 0.3
# The limit in a turn is this multiple of the median speed, about as far above it as the road's limit is elsewhere.
TURN_LIMIT_RATIO = 1.15
# A turn is a limit below this fraction of the road's.
MAX_TURN_FRACTION = 0.85


def estimate_speed_limits(rows: pd.DataFrame) -> list[tuple[float, float]]:
    """Return ``(from_m, limit_mps)`` pairs, given the rows of all trips with distances from the start of the route.

    The road's limit is a high quantile of the trips' top speeds in each long bin. A short bin has a lower limit if
    most trips are slow there although they do not halt nearby.
    """
    road_bins = (rows.distance_m // ROAD_BIN_M).astype(int)
    top_speeds_mps = rows.groupby([road_bins, "log"]).speed_mps.max().groupby(level=0).quantile(ROAD_QUANTILE)

    starts_m = np.arange(0, rows.distance_m.max(), TURN_BIN_M)
    road_limits_mps = np.interp(starts_m // ROAD_BIN_M, top_speeds_mps.index, top_speeds_mps)
    free_speeds_mps = [_sample_free_speeds_mps(trip, starts_m + TURN_BIN_M / 2) for _, trip in rows.groupby("log")]
    turn_limits_mps = TURN_LIMIT_RATIO * np.median(free_speeds_mps, axis=0)
    limits_mps = np.where(turn_limits_mps < MAX_TURN_FRACTION * road_limits_mps, turn_limits_mps, road_limits_mps)
    limits_mps = limits_mps.clip(MIN_LIMIT_MPS, MAX_LIMIT_MPS).round(1)

    is_change = np.diff(limits_mps, prepend=np.inf) != 0
    return list(zip(starts_m[is_change].tolist(), limits_mps[is_change].tolist(), strict=True))


def _sample_free_speeds_mps(trip: pd.DataFrame, positions_m: np.ndarray) -> np.ndarray:
    """Return the trip's speed at each position, or infinity where it is leaving or approaching a standstill."""
    distances_m = trip.distance_m.to_numpy()
    speeds_mps = np.sqrt(np.interp(positions_m, distances_m, trip.speed_mps**2))
    standstills_m = np.unique([*distances_m[trip.speed_mps <= STANDSTILL_SPEED_MPS], *distances_m[[0, -1]]])
    halt_distances_m = np.abs(positions_m[:, None] - standstills_m).min(axis=1)
    is_explained = speeds_mps**2 > 2 * MIN_HALT_RATE_MPS2 * halt_distances_m
    return np.where(is_explained, np.inf, speeds_mps)
