"""Measure the logged trips over a corridor, under the corridor's conditions."""

import numpy as np
import pandas as pd

from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.logs.routes import find_trips_between

MIN_LOGGED_TRIP_COUNT = 2


def measure_logged_trips(logs: pd.DataFrame, corridor: Corridor, bus: Bus) -> pd.DataFrame:
    """Return ``energy_kwh``, ``time_s``, ``acceleration_mps2`` and ``braking_mps2`` of each logged trip.

    The bus's model adjusts the logged power to the corridor's temperature and mean load, and replaces missing values.
    The two rates are ``sum(a^2) / sum(|a|)`` over the seconds of acceleration and of deceleration.

    Raises:
        ValueError: If the corridor has no ``ends``, or the logs have fewer than two trips between them.
    """
    if not corridor.ends:
        raise ValueError(
            "To find its logged trips, the corridor needs ends; corridor_from_logs and corridor_from_gtfs set them"
        )
    trips = find_trips_between(logs, corridor.ends, corridor.length_m)
    if len(trips) < MIN_LOGGED_TRIP_COUNT:
        raise ValueError(
            f"The logs have {len(trips)} complete trips over this corridor; {MIN_LOGGED_TRIP_COUNT} are needed"
        )
    return pd.DataFrame([_measure_trip(trip, corridor, bus) for trip in trips])


def _measure_trip(trip: pd.DataFrame, corridor: Corridor, bus: Bus) -> dict[str, float]:
    adjusted_trip = trip.assign(temperature_c=corridor.temperature_c, passengers=np.mean(corridor.passengers))
    residual_kw = (trip.power_kw - bus.power_kw(trip)).fillna(0)
    power_kw = bus.power_kw(adjusted_trip) + residual_kw

    seconds = np.arange(trip.time_s.iloc[0], trip.time_s.iloc[-1])
    accelerations_mps2 = np.diff(np.interp(seconds, trip.time_s, trip.speed_mps))
    return {
        "energy_kwh": float(np.trapezoid(power_kw, trip.time_s)) / 3600,
        "time_s": float(np.ptp(trip.time_s)),
        "acceleration_mps2": _compute_weighted_rate_mps2(accelerations_mps2.clip(min=0)),
        "braking_mps2": _compute_weighted_rate_mps2(-accelerations_mps2.clip(max=0)),
    }


def _compute_weighted_rate_mps2(rates_mps2: np.ndarray) -> float:
    return float(np.sum(rates_mps2**2) / max(rates_mps2.sum(), 1e-9))
