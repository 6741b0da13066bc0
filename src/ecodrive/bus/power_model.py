"""The model's drive power for the rows of a log."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ecodrive.bus.channels import compute_steps_within_logs_s, validate_log_schema
from ecodrive.bus.physics.energy import BusParams, compute_drive_powers_kw


class LoggedMotion(NamedTuple):
    """The log columns that decide the drive power, as float arrays. ``step_s`` is 0 before a gap."""

    speed_mps: np.ndarray
    acceleration_mps2: np.ndarray
    step_s: np.ndarray
    grade: np.ndarray
    passengers: np.ndarray

    @classmethod
    def from_logs(cls, logs: pd.DataFrame) -> LoggedMotion:
        """Extract the columns from a table of `read_logs`."""
        return cls(
            speed_mps=np.array(logs.speed_mps, float),
            acceleration_mps2=np.array(logs.acceleration_mps2, float),
            step_s=compute_steps_within_logs_s(logs),
            grade=np.array(logs.grade, float),
            passengers=np.array(logs.passengers, float),
        )


def compute_row_drive_power_kw(params: BusParams, motion: LoggedMotion) -> np.ndarray:
    """Return each row's drive power: the mean over the time steps before and after the row."""
    mean_speed_mps = motion.speed_mps + motion.acceleration_mps2 * motion.step_s / 2
    next_step_kw = compute_drive_powers_kw(
        params, motion.passengers, mean_speed_mps, motion.acceleration_mps2, motion.grade
    )
    has_previous_step = np.roll(motion.step_s, 1) > 0
    previous_step_kw = np.where(has_previous_step, np.roll(next_step_kw, 1), next_step_kw)
    return (previous_step_kw + next_step_kw) / 2


def predict_drive_power_kw(params: BusParams, logs: pd.DataFrame) -> pd.Series:
    """Return the drive power for each row of a table of `read_logs`."""
    validate_log_schema(logs)
    return pd.Series(compute_row_drive_power_kw(params, LoggedMotion.from_logs(logs)), logs.index, name="power_kw")
