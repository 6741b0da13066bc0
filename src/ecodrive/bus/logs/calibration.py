"""Fit the parameters of a `Bus` to logs by bounded, regularised least squares."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from ecodrive.bus.channels import check_sample_interval
from ecodrive.bus.config import MIN_COMFORT_LIMIT_MPS2, Bus, build_bus_params, compute_loaded_mass_kg
from ecodrive.bus.physics.constants import MAX_ACCELERATION_MPS2, MAX_BRAKING_MPS2
from ecodrive.bus.power_model import LoggedMotion, compute_row_drive_power_kw
from ecodrive.core.units import GRAVITY_MPS2, STANDSTILL_SPEED_MPS

PARAMETER_BOUNDS = {
    "mass_kg": (3_000, 35_000),
    "rolling_resistance": (0.004, 0.02),
    "drag_coefficient": (0.3, 1.0),
    "drive_efficiency": (0.7, 0.97),
    "regen_efficiency": (0.1, 0.97),
    "copper_loss_w_per_kn2": (0, 300),
    "max_regen_kw": (20, 500),
    "auxiliary_kw": (0, 40),
    "heating_kw_per_k": (0, 3),
    "cooling_kw_per_k": (0, 3),
}
_LOWER_BOUNDS, _UPPER_BOUNDS = np.array(list(PARAMETER_BOUNDS.values()), float).T
# The bounds of the limits, which are quantiles of the logs.
LIMIT_BOUNDS = {
    "max_power_kw": (50, 10_000),
    "max_acceleration_mps2": (MIN_COMFORT_LIMIT_MPS2, MAX_ACCELERATION_MPS2),
    "service_braking_mps2": (MIN_COMFORT_LIMIT_MPS2, MAX_BRAKING_MPS2),
}
# A fit within this fraction of its range from a bound has ended at it.
BOUND_TOLERANCE = 0.002
# For these, the lower bound of 0 only means that the logs show no such load.
OPTIONAL_LOADS = ("copper_loss_w_per_kn2", "heating_kw_per_k", "cooling_kw_per_k")

# Each comfort limit is this quantile of the seconds in which the speed changes by at least MIN_SPEED_CHANGE_MPS2.
COMFORT_QUANTILE = 0.98
MIN_SPEED_CHANGE_MPS2 = 0.2

# The weight of each log's mean error. A bias matters more for energy than noise does.
LOG_BIAS_WEIGHT = 3.0
# Mass and efficiency are not separately identifiable, so the fit is weakly regularised toward the starting bus.
PRIOR_WEIGHT = 0.3
FOLD_COUNT = 4
MIN_DRIVING_ROW_COUNT = 200
# Longer logs are subsampled in blocks of consecutive rows.
MAX_ROW_COUNT = 300_000
BLOCK_ROW_COUNT = 300


def calibrate(logs: pd.DataFrame, start: Bus | None = None) -> Bus:
    """Fit a bus to the logged power, and its power and comfort limits to the logged motion.

    Its ``held_out_error_pct`` is the mean absolute error of the energy per log, in 4-fold cross-validation by log.
    Fewer than four logs are split into four consecutive parts instead.

    Args:
        logs: A table from `read_logs`, with a row at least every 2 s.
        start: The prior. It supplies the parameters that are not fitted, such as the length.

    Returns:
        The calibrated bus.

    Raises:
        ValueError: If the logs are sampled too slowly, or have fewer than 200 rows of driving.

    Warns:
        UserWarning: If a parameter ends at a bound of its range. The message names it.
    """
    check_sample_interval(logs, "Calibration")
    driving_row_count = (logs.speed_mps > 2).sum()
    if driving_row_count < MIN_DRIVING_ROW_COUNT:
        raise ValueError(
            f"Calibration needs at least {MIN_DRIVING_ROW_COUNT} rows of driving above 2 m/s, got {driving_row_count}"
        )
    block_stride = math.ceil(len(logs) / MAX_ROW_COUNT)
    logs = logs[np.arange(len(logs)) // BLOCK_ROW_COUNT % block_stride == 0]
    prior = start or Bus()
    bus = _fit_bus(logs, prior, initial_guess=prior)
    limits = {"max_power_kw": _estimate_max_power_kw(logs, bus)} | _estimate_comfort_limits_mps2(logs, prior)
    clipped_limits: dict[str, Any] = {name: float(np.clip(limits[name], *LIMIT_BOUNDS[name])) for name in limits}
    bus = replace(bus, **clipped_limits)
    _warn_of_active_bounds(bus)
    return replace(
        bus,
        auxiliary_spread_kw=_estimate_auxiliary_spread_kw(logs, bus),
        held_out_error_pct=_cross_validate(logs, prior, initial_guess=bus),
    )


def _fit_bus(logs: pd.DataFrame, prior: Bus, initial_guess: Bus) -> Bus:
    motion = LoggedMotion.from_logs(logs)
    temperatures_c = logs.temperature_c.to_numpy(float)
    measured_kw = logs.power_kw.to_numpy()
    log_indices = pd.factorize(logs.log)[0]
    log_weights = LOG_BIAS_WEIGHT / np.sqrt(np.bincount(log_indices))
    prior_parameters = _normalize_parameters(prior)

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        bus = _denormalize_parameters(parameters, prior)
        predicted_kw = compute_row_drive_power_kw(build_bus_params(bus), motion) + bus.auxiliary_kw_at(temperatures_c)
        row_residuals = predicted_kw - measured_kw
        log_residuals = np.bincount(log_indices, row_residuals) * log_weights
        prior_residuals = PRIOR_WEIGHT * np.sqrt(len(logs)) * (parameters - prior_parameters)
        return np.concatenate([row_residuals, log_residuals, prior_residuals])

    solution = least_squares(
        compute_residuals, _normalize_parameters(initial_guess), bounds=(0, 1), ftol=1e-4, diff_step=1e-4, max_nfev=40
    )
    return _denormalize_parameters(solution.x, prior)


def _normalize_parameters(bus: Bus) -> np.ndarray:
    """Map the fitted parameters from their bounds into the interior of [0, 1]."""
    values = np.array([getattr(bus, name) for name in PARAMETER_BOUNDS])
    return ((values - _LOWER_BOUNDS) / (_UPPER_BOUNDS - _LOWER_BOUNDS)).clip(1e-3, 1 - 1e-3)


def _denormalize_parameters(parameters: np.ndarray, prior: Bus) -> Bus:
    values = _LOWER_BOUNDS + parameters * (_UPPER_BOUNDS - _LOWER_BOUNDS)
    return replace(prior, **dict(zip(PARAMETER_BOUNDS, values.tolist(), strict=True)))


def _cross_validate(logs: pd.DataFrame, prior: Bus, initial_guess: Bus) -> float:
    """Return the mean absolute percentage error of the energy of each held-out log."""
    if logs.log.nunique() >= FOLD_COUNT:
        group_indices = pd.factorize(logs.log)[0]
    else:
        group_indices = np.arange(len(logs)) * FOLD_COUNT // len(logs)
    predicted_kw = np.empty(len(logs))
    for fold_index in range(FOLD_COUNT):
        is_held_out = group_indices % FOLD_COUNT == fold_index
        fold_bus = _fit_bus(logs[~is_held_out], prior, initial_guess)
        predicted_kw[is_held_out] = fold_bus.power_kw(logs[is_held_out])
    predicted_kj = np.bincount(group_indices, predicted_kw * logs.step_s)
    measured_kj = np.bincount(group_indices, logs.power_kw * logs.step_s)
    return float(100 * np.abs(predicted_kj / measured_kj - 1)[measured_kj != 0].mean())


def _estimate_max_power_kw(logs: pd.DataFrame, bus: Bus) -> float:
    """Return a high quantile of the logged wheel power, without aerodynamic drag."""
    masses_kg = compute_loaded_mass_kg(bus, logs.passengers.to_numpy())
    forces_n = masses_kg * (logs.acceleration_mps2 + GRAVITY_MPS2 * (bus.rolling_resistance + logs.grade))
    wheel_kw = forces_n * logs.speed_mps / 1e3
    return float(wheel_kw.quantile(0.9995))


def _estimate_comfort_limits_mps2(logs: pd.DataFrame, prior: Bus) -> dict[str, float]:
    """Return both comfort limits. One for which the logs have no speed changes keeps the value of ``prior``."""
    # The mean over a second removes the noise of faster logs.
    rows_per_s = max(round(1 / logs.step_s[logs.step_s > 0].median()), 1)
    accelerations_mps2 = logs.acceleration_mps2.rolling(rows_per_s).mean()[logs.in_service]
    limits_mps2 = {}
    for name, rates_mps2 in (
        ("max_acceleration_mps2", accelerations_mps2),
        ("service_braking_mps2", -accelerations_mps2),
    ):
        rates_mps2 = rates_mps2[rates_mps2 >= MIN_SPEED_CHANGE_MPS2]
        limits_mps2[name] = float(rates_mps2.quantile(COMFORT_QUANTILE)) if len(rates_mps2) else getattr(prior, name)
    return limits_mps2


def _warn_of_active_bounds(bus: Bus) -> None:
    descriptions = []
    for name, (low, high) in (PARAMETER_BOUNDS | LIMIT_BOUNDS).items():
        value = getattr(bus, name)
        tolerance = BOUND_TOLERANCE * (high - low) if name in PARAMETER_BOUNDS else 0
        if value >= high - tolerance:
            descriptions.append(f"{name} at its upper bound of {high:g}")
        elif value <= low + tolerance and name not in OPTIONAL_LOADS:
            descriptions.append(f"{name} at its lower bound of {low:g}")
    if descriptions:
        warnings.warn(
            f"Calibration ended with {', '.join(descriptions)}. Such a value is not identified by the logs, so rely "
            "on held_out_error_pct, and check the units and the fixed parameters of start=, such as frontal_area_m2",
            stacklevel=3,
        )


def _estimate_auxiliary_spread_kw(logs: pd.DataFrame, bus: Bus) -> float:
    """Return the half-width of the uniform distribution that has the variance of the logs' mean standing residuals."""
    residuals_kw = logs.power_kw - bus.auxiliary_kw_at(logs.temperature_c)
    log_means_kw = residuals_kw[logs.speed_mps <= STANDSTILL_SPEED_MPS].groupby(logs.log).mean()
    half_width_kw = np.nan_to_num(log_means_kw.std()) * np.sqrt(3)
    return min(float(half_width_kw), bus.auxiliary_kw)
