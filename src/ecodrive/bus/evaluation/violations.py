"""Count rule violations from a trace alone, independently of the safety layer's code."""

import numpy as np

from ecodrive.bus.physics.constants import TICKS_PER_S
from ecodrive.bus.scenario import Scenario
from ecodrive.core.units import STANDSTILL_SPEED_MPS

RULES = ("red_lights", "collisions", "speeding", "missed_stops", "hard_braking")
"""The columns of `evaluate` that count violations."""

# A standstill counts as dwell from this far before a stop to this far beyond it.
MAX_STOP_SHORTFALL_M = 2.5
MAX_STOP_OVERSHOOT_M = 0.1
DWELL_TOLERANCE_S = 0.15
SPEED_TOLERANCE_MPS = 0.01
HARD_BRAKING_MPS2 = 3.01


def count_violations(
    scenario: Scenario, positions_m: np.ndarray, speeds_mps: np.ndarray, gaps_m: np.ndarray
) -> dict[str, int]:
    """Return the number of violations of each of `RULES`, given one sample per tick. Consecutive ticks count once."""
    limits_mps = scenario.corridor.limit_at(positions_m)
    return {
        "red_lights": _count_red_crossings(scenario.signals[:-1], positions_m),
        "collisions": _count_true_intervals(gaps_m < 0),
        "speeding": _count_true_intervals(speeds_mps > limits_mps + SPEED_TOLERANCE_MPS),
        "missed_stops": _count_missed_stops(scenario.stops[:-1], positions_m, speeds_mps),
        "hard_braking": _count_true_intervals(np.diff(speeds_mps) * TICKS_PER_S < -HARD_BRAKING_MPS2),
    }


def _count_red_crossings(signals: np.ndarray, positions_m: np.ndarray) -> int:
    crossing_ticks = np.searchsorted(positions_m, signals["position_m"], "right")
    is_crossed = crossing_ticks < len(positions_m)
    is_red = (crossing_ticks - signals["offset_ticks"]) % signals["cycle_ticks"] >= signals["red_start_ticks"]
    return int(np.count_nonzero(is_crossed & is_red))


def _count_missed_stops(stops: np.ndarray, positions_m: np.ndarray, speeds_mps: np.ndarray) -> int:
    cumulative_standing_ticks = np.append(0, np.cumsum(speeds_mps <= STANDSTILL_SPEED_MPS))
    entry_ticks = np.searchsorted(positions_m, stops["position_m"] - MAX_STOP_SHORTFALL_M)
    exit_ticks = np.searchsorted(positions_m, stops["position_m"] + MAX_STOP_OVERSHOOT_M)
    dwell_s = (cumulative_standing_ticks[exit_ticks] - cumulative_standing_ticks[entry_ticks]) / TICKS_PER_S
    is_passed = exit_ticks < len(positions_m)
    return int(np.count_nonzero(is_passed & (dwell_s < stops["dwell_s"] - DWELL_TOLERANCE_S)))


def _count_true_intervals(flags: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(flags.astype(int), prepend=0) > 0))
