"""Split logs into micro-trips: drives from one standstill to the next, resampled to 1 Hz."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ecodrive.bus.channels import check_sample_interval, compute_steps_within_logs_s, find_true_intervals
from ecodrive.bus.config import Bus, build_bus_params
from ecodrive.bus.physics.constants import MAX_ACCELERATION_MPS2
from ecodrive.bus.physics.energy import compute_drive_powers_kw
from ecodrive.core.units import STANDSTILL_SPEED_MPS

MIN_LENGTH_M = 2.0
MAX_DURATION_S = 400


class MicroTrip(NamedTuple):
    """A drive from rest to rest in the log named ``log``. The arrays have one sample per second."""

    log: str
    start_s: float
    passengers: float
    auxiliary_kw: float
    speed_mps: np.ndarray
    position_m: np.ndarray
    grade: np.ndarray
    power_kw: np.ndarray

    @property
    def length_m(self) -> float:
        """The distance covered."""
        return self.position_m[-1]

    @property
    def duration_s(self) -> int:
        """The number of one-second steps."""
        return len(self.speed_mps) - 1

    @property
    def acceleration_mps2(self) -> np.ndarray:
        """The acceleration in each step."""
        return np.diff(self.speed_mps)


def split_micro_trips(logs: pd.DataFrame, bus: Bus) -> list[MicroTrip]:
    """Return the micro-trips that are in service, have no gap, and stay within the action bounds.

    Raises:
        ValueError: If the logs are sampled too slowly, or have no such micro-trip.
    """
    check_sample_interval(logs, "Splitting logs into micro-trips")
    times_s = logs.time_s.to_numpy()
    speeds_mps = logs.speed_mps.to_numpy()
    grades = logs.grade.to_numpy()
    powers_kw = logs.power_kw.to_numpy()
    log_names = logs.log.to_numpy()
    passengers = logs.passengers.to_numpy()
    auxiliary_kw = bus.auxiliary_kw_at(logs.temperature_c.to_numpy())
    is_interruption = (compute_steps_within_logs_s(logs) == 0) | ~logs.in_service.to_numpy()

    trips = []
    for first_moving_row, last_row in zip(*find_true_intervals(speeds_mps > STANDSTILL_SPEED_MPS), strict=True):
        first_row = first_moving_row - 1
        if first_row < 0 or is_interruption[first_row:last_row].any():
            continue
        duration_s = times_s[last_row] - times_s[first_row]
        if duration_s > MAX_DURATION_S:
            continue
        rows = slice(first_row, last_row + 1)
        sample_times_s = times_s[first_row] + np.arange(np.ceil(duration_s - 1e-3) + 1)
        trip_speeds_mps = np.interp(sample_times_s, times_s[rows], speeds_mps[rows])
        trip_speeds_mps[[0, -1]] = 0
        trip = MicroTrip(
            log=log_names[first_row],
            start_s=times_s[first_row],
            passengers=passengers[(first_row + last_row) // 2],
            auxiliary_kw=auxiliary_kw[first_row],
            speed_mps=trip_speeds_mps,
            position_m=np.append(0, np.cumsum(compute_step_means(trip_speeds_mps))),
            grade=np.interp(sample_times_s, times_s[rows], grades[rows]),
            power_kw=np.interp(sample_times_s, times_s[rows], powers_kw[rows]),
        )
        if trip.length_m >= MIN_LENGTH_M and np.abs(trip.acceleration_mps2).max() <= MAX_ACCELERATION_MPS2:
            trips.append(trip)
    if not trips:
        raise ValueError("logs has no uninterrupted drive from one standstill to the next")
    return trips


def compute_step_means(samples: np.ndarray) -> np.ndarray:
    """Return the mean of each pair of consecutive samples."""
    return (samples[1:] + samples[:-1]) / 2


def compute_trip_drive_power_kw(trip: MicroTrip, bus: Bus) -> np.ndarray:
    """Return the model's battery power in each step of ``trip``, without auxiliaries."""
    return compute_drive_powers_kw(
        build_bus_params(bus),
        np.full(trip.duration_s, trip.passengers),
        compute_step_means(trip.speed_mps),
        trip.acceleration_mps2,
        trip.grade[:-1],
    )
