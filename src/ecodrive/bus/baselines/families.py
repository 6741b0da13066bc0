"""The families of rule-based drivers that `tune_baseline` searches, each as a map from the unit cube to a driver."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ecodrive.bus.baselines.drivers import IDM, Advisory, Coasting, Driver, Krauss
from ecodrive.bus.config import Bus

MIN_RATE_MPS2 = 0.1


class SearchRange(NamedTuple):
    """The bounds of an attribute, and its usual values in a fast and in a slow driver, from which the search starts.

    A range of positive values is searched on a logarithmic scale. The values of ``acceleration_mps2`` and
    ``braking_mps2`` are fractions of the bus's comfort limits.
    """

    low: float
    high: float
    fast: float
    slow: float


class Family(NamedTuple):
    """The drivers that differ from ``default`` only in the attributes of ``ranges``."""

    default: Driver
    ranges: Mapping[str, SearchRange]


_KRAUSS_RANGES = {
    "speed_factor": SearchRange(0.3, 1, fast=1, slow=0.55),
    "acceleration_mps2": SearchRange(0.4, 1, fast=1, slow=1),
    "braking_mps2": SearchRange(0.15, 1, fast=1, slow=0.8),
}
_IDM_RANGES = _KRAUSS_RANGES | {
    "speed_factor": SearchRange(0.3, 1, fast=1, slow=0.65),
    "braking_mps2": SearchRange(0.15, 1, fast=0.75, slow=0.3),
    "headway_s": SearchRange(0.2, 3, fast=0.8, slow=0.8),
}
_ADVISORY_RANGES = _KRAUSS_RANGES | {
    "easing_mps2": SearchRange(0.03, 1.5, fast=0.1, slow=0.1),
    "least_mps": SearchRange(1.5, 12, fast=2.5, slow=2.5),
    "through_stops": SearchRange(0, 1, fast=0.7, slow=0.7),
}
_COASTING_RANGES = {
    "speed_factor": SearchRange(0.3, 1, fast=1, slow=0.95),
    "time_kw": SearchRange(1, 2_000, fast=250, slow=1),
    "min_speed_mps": SearchRange(1.5, 12, fast=2.5, slow=2.5),
    "approach_speed_mps": SearchRange(2, 16, fast=5, slow=4),
}
_RED_APPROACH_RANGES = {"red_braking_mps2": SearchRange(0.05, 3, fast=1, slow=0.3)}
_TIMING_RANGES = {
    "green_margin_s": SearchRange(-2, 4, fast=-0.5, slow=0.5),
    "early_dwell_sigmas": SearchRange(-2, 2.5, fast=0.5, slow=-1.5),
    "late_dwell_sigmas": SearchRange(0, 2.5, fast=0.8, slow=0),
}

FAMILIES = {
    "krauss": Family(Krauss(sigma=0.0), _KRAUSS_RANGES),
    "idm": Family(IDM(), _IDM_RANGES),
    "advisory": Family(Advisory(), _ADVISORY_RANGES),
    "coasting": Family(Coasting(advisory=False), _COASTING_RANGES | _RED_APPROACH_RANGES),
    "coasting_advisory": Family(Coasting(), _COASTING_RANGES | _TIMING_RANGES),
}


def build_driver(family: Family, coordinates: np.ndarray, bus: Bus) -> Driver:
    """Return the member of ``family`` at ``coordinates``, which are clipped to the unit cube."""
    limits_mps2 = {"acceleration_mps2": bus.max_acceleration_mps2, "braking_mps2": bus.service_braking_mps2}
    attributes: dict[str, Any] = {}
    for name, coordinate in zip(family.ranges, coordinates.clip(0, 1).tolist(), strict=True):
        low, high, _, _ = family.ranges[name]
        value = low * (high / low) ** coordinate if low > 0 else low + coordinate * (high - low)
        if name in limits_mps2:
            value = max(value * limits_mps2[name], MIN_RATE_MPS2)
        is_flag = isinstance(getattr(family.default, name), bool)
        attributes[name] = value > 0.5 if is_flag else round(value, 3)
    return replace(family.default, **attributes)


def compute_start_coordinates(family: Family, slowness: float) -> np.ndarray:
    """Return the coordinates between the family's usual fast driver, at ``slowness`` 0, and its slow one, at 1."""
    coordinates = []
    for search_range in family.ranges.values():
        low, high, fast, slow = np.log(search_range) if search_range.low > 0 else search_range
        coordinates.append((fast + slowness * (slow - fast) - low) / (high - low))
    return np.array(coordinates)
