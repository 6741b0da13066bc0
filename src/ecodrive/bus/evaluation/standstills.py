"""Classify the standstills of a run from its trace alone, independently of the reward's code."""

import numpy as np

from ecodrive.bus.evaluation.violations import MAX_STOP_SHORTFALL_M
from ecodrive.bus.physics.constants import TICKS_PER_S
from ecodrive.bus.scenario import Scenario
from ecodrive.core.units import STANDSTILL_SPEED_MPS

# The bus is at a stop, or at the start, within this distance on either side.
STOP_ZONE_M = MAX_STOP_SHORTFALL_M
# The bus is queueing within this distance before a stop line or behind a car.
QUEUE_DISTANCE_M = 10.0
# Above this acceleration the bus is departing, although its speed may still count as a standstill.
DEPARTURE_ACCELERATION_MPS2 = 0.2


def compute_standstill_metrics(
    scenario: Scenario, positions_m: np.ndarray, speeds_mps: np.ndarray, gaps_m: np.ndarray
) -> dict[str, float]:
    """Return ``halts``, ``midblock_stops`` and ``extra_dwell_s``, given one sample per tick."""
    ticks = np.flatnonzero(speeds_mps <= STANDSTILL_SPEED_MPS)
    # From here on, each array has one entry per standing tick.
    positions_m = positions_m[ticks]
    is_departing = np.diff(speeds_mps, prepend=0)[ticks] * TICKS_PER_S > DEPARTURE_ACCELERATION_MPS2
    is_first_tick = np.diff(ticks, prepend=-2) > 1
    standstill_indices = np.cumsum(is_first_tick)

    signals = scenario.signals[np.searchsorted(scenario.signals["position_m"], positions_m)]
    is_at_stop_line = signals["position_m"] - positions_m <= QUEUE_DISTANCE_M
    is_green = (ticks - signals["offset_ticks"]) % signals["cycle_ticks"] < signals["green_ticks"]
    is_behind_car = gaps_m[ticks] <= QUEUE_DISTANCE_M
    is_blocked = is_behind_car | (is_at_stop_line & ~is_green)

    is_at_bus_stop, is_dwelling = _find_dwell_ticks(scenario.stops, positions_m)
    is_at_stop = is_at_bus_stop | (positions_m <= STOP_ZONE_M)
    is_midblock = ~(is_at_stop | is_at_stop_line | is_behind_car)
    is_extra_dwell = is_at_stop & ~is_dwelling & ~is_blocked & ~is_departing & (ticks > 0)
    return {
        "halts": int(np.count_nonzero(is_first_tick & (ticks > 0))),
        "midblock_stops": len(np.unique(standstill_indices[is_midblock])),
        "extra_dwell_s": np.count_nonzero(is_extra_dwell) / TICKS_PER_S,
    }


def find_stop_arrival_ticks(stops: np.ndarray, positions_m: np.ndarray, speeds_mps: np.ndarray) -> np.ndarray:
    """Return the first tick at which the bus stands at each stop, or has passed it."""
    standing_ticks = np.append(np.flatnonzero(speeds_mps <= STANDSTILL_SPEED_MPS), len(positions_m) - 1)
    entry_ticks = np.searchsorted(positions_m, stops["position_m"] - STOP_ZONE_M)
    exit_ticks = np.searchsorted(positions_m, stops["position_m"] + STOP_ZONE_M)
    return np.minimum(standing_ticks[np.searchsorted(standing_ticks[:-1], entry_ticks)], exit_ticks)


def _find_dwell_ticks(stops: np.ndarray, positions_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each standing tick, whether it is at a stop, and whether it is within that stop's dwell time."""
    zone_starts_m = stops["position_m"] - STOP_ZONE_M
    stop_indices = np.searchsorted(stops["position_m"] + STOP_ZONE_M, positions_m)
    is_at_stop = positions_m >= zone_starts_m[stop_indices]
    arrival_indices = np.searchsorted(positions_m, zone_starts_m)[stop_indices]
    elapsed_ticks = np.arange(len(positions_m)) - arrival_indices
    dwell_ticks = np.round(stops["dwell_s"] * TICKS_PER_S)[stop_indices]
    return is_at_stop, is_at_stop & (elapsed_ticks <= dwell_ticks)
