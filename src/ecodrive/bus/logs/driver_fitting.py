"""Fit a rule-based driver to the logged trips over a corridor."""

import numpy as np
import pandas as pd
from scipy.optimize import OptimizeResult, least_squares

from ecodrive.bus.baselines.drivers import IDM, Coasting, Driver, Krauss
from ecodrive.bus.baselines.episodes import DriverMeans, DriverSimulator
from ecodrive.bus.baselines.families import Family, SearchRange, build_driver, compute_start_coordinates
from ecodrive.bus.baselines.frontier import FITTING_STREAM, build_tuning_simulator
from ecodrive.bus.channels import check_sample_interval
from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.logs.logged_trips import measure_logged_trips

# The relative errors that count equally. Time and energy decide a reported saving, so they weigh most.
TOLERANCES = {"energy_kwh": 0.015, "time_s": 0.005, "acceleration_mps2": 0.05, "braking_mps2": 0.05}
UNFINISHED_RESIDUAL = 1e3
# Long enough to average over the jumps in trip time that single missed greens cause.
DIFFERENCE_STEP = 0.04
MAX_EVALUATION_COUNT = 6

_RANGES = {
    "speed_factor": SearchRange(0.3, 1, fast=1, slow=0.7),
    "acceleration_mps2": SearchRange(0.15, 1, fast=1, slow=0.7),
    "braking_mps2": SearchRange(0.15, 1, fast=0.9, slow=0.4),
}
FITTED_FAMILIES = (
    Family(Krauss(sigma=0.0), _RANGES),
    Family(IDM(), _RANGES),
    Family(Coasting(advisory=False), _RANGES | {"time_kw": SearchRange(1, 2_000, fast=200, slow=30)}),
)


def fit_driver(logs: pd.DataFrame, corridor: Corridor, bus: Bus) -> Driver:
    """Return the rule-based driver that best reproduces the logged trips over ``corridor``.

    It matches four means: trip time, energy, acceleration and braking. Least squares minimises

    ```text
    (time error / 0.5%)^2 + (energy error / 1.5%)^2 + (acceleration error / 5%)^2 + (braking error / 5%)^2
    ```

    for `Krauss`, `IDM` and `Coasting` without advisory in turn, until that sum is at most 1. It uses runs that
    `evaluate` never draws. The logged energy is adjusted to the corridor's temperature and mean load.

    Args:
        logs: A table from `read_logs`, with positions and a row at least every 2 s.
        corridor: The route, with ``ends``, as from `corridor_from_logs` or `corridor_from_gtfs`.
        bus: The vehicle, as from `calibrate`.

    Returns:
        The driver with the smallest error. If the corridor or the bus is wrong, that error may still be large.

    Raises:
        ValueError: If the corridor has no ``ends``, or the logs have fewer than two trips between them.
        TypeError: If an argument has the wrong type.
    """
    check_sample_interval(logs, "Fitting a driver")
    if not isinstance(corridor, Corridor):
        raise TypeError(f"corridor must be a Corridor, got {corridor!r}")
    if not isinstance(bus, Bus):
        raise TypeError(f"bus must be a Bus, got {bus!r}")
    targets = measure_logged_trips(logs, corridor, bus).mean()[list(DriverMeans._fields)].to_numpy()
    runs = build_tuning_simulator(corridor, bus, FITTING_STREAM)
    fits = []
    for family in FITTED_FAMILIES:
        solution = _fit_family(family, runs, bus, targets)
        fits.append((family, solution))
        if np.sum(solution.fun**2) <= 1:
            break
    family, solution = min(fits, key=lambda fit: fit[1].cost)
    return build_driver(family, solution.x, bus)


def _fit_family(family: Family, runs: DriverSimulator, bus: Bus, targets: np.ndarray) -> OptimizeResult:
    scales = np.array([TOLERANCES[name] for name in DriverMeans._fields]) * np.maximum(np.abs(targets), 1e-3)

    def compute_residuals(coordinate_rows: np.ndarray) -> np.ndarray:
        means = runs.compute_means([build_driver(family, coordinates, bus) for coordinates in coordinate_rows])
        return np.minimum((np.column_stack(means) - targets) / scales, UNFINISHED_RESIDUAL)

    def compute_jacobian(coordinates: np.ndarray) -> np.ndarray:
        steps = np.where(coordinates > 0.5, -DIFFERENCE_STEP, DIFFERENCE_STEP)
        residuals = compute_residuals(np.vstack([coordinates, coordinates + np.diag(steps)]))
        return (residuals[1:] - residuals[0]).T / steps

    return least_squares(
        lambda coordinates: compute_residuals(coordinates[None])[0],
        compute_start_coordinates(family, slowness=0.4),
        compute_jacobian,
        bounds=(0, 1),
        ftol=0.02,
        max_nfev=MAX_EVALUATION_COUNT,
    )
