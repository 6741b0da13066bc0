"""Ride comfort, from the speed trace alone."""

import numpy as np

from ecodrive.bus.physics.constants import TICKS_PER_S

HARSH_ACCELERATION_MPS2 = 1.5
# Keeps rounding from counting a tick at exactly the threshold.
ACCELERATION_TOLERANCE_MPS2 = 1e-6


def compute_comfort_metrics(speeds_mps: np.ndarray) -> dict[str, float]:
    """Return the comfort columns of `evaluate`, given one speed per tick from a standstill."""
    accelerations_mps2 = np.diff(speeds_mps) * TICKS_PER_S
    is_harsh = np.abs(accelerations_mps2) > HARSH_ACCELERATION_MPS2 + ACCELERATION_TOLERANCE_MPS2

    # Differences over one second keep the Krauss model's noise in each tick out of the jerk.
    padded_speeds_mps = np.concatenate([np.zeros(2 * TICKS_PER_S), speeds_mps])
    one_second_accelerations_mps2 = padded_speeds_mps[TICKS_PER_S:] - padded_speeds_mps[:-TICKS_PER_S]
    jerks_mps3 = one_second_accelerations_mps2[TICKS_PER_S:] - one_second_accelerations_mps2[:-TICKS_PER_S]
    return {
        "rms_acceleration_mps2": _compute_rms(one_second_accelerations_mps2[2 * TICKS_PER_S :: TICKS_PER_S]),
        "rms_jerk_mps3": _compute_rms(jerks_mps3[TICKS_PER_S::TICKS_PER_S]),
        "peak_acceleration_mps2": float(accelerations_mps2.max(initial=0)),
        "peak_braking_mps2": abs(float(accelerations_mps2.min(initial=0))),
        "peak_jerk_mps3": float(np.abs(jerks_mps3).max()),
        "harsh_driving_s": np.count_nonzero(is_harsh) / TICKS_PER_S,
    }


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
