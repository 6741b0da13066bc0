"""Longitudinal dynamics and battery power."""

from typing import NamedTuple

import numpy as np

from ecodrive.bus.physics.constants import TICK_S
from ecodrive.core.jit import kernel
from ecodrive.sim.road_load import compute_road_load_n


class BusParams(NamedTuple):
    """The parameters of a `Bus` that kernels read, in SI units."""

    empty_mass_kg: float
    passenger_kg: float
    rolling_resistance: float
    drag_area_m2: float
    drive_efficiency: float
    regen_efficiency: float
    copper_loss_w_per_n2: float
    max_power_w: float
    max_regen_w: float
    max_acceleration_mps2: float
    service_braking_mps2: float


@kernel(inline="always")
def compute_mass_kg(params: BusParams, passenger_count: float) -> float:
    """Return the mass of the bus with its passengers."""
    return params.empty_mass_kg + params.passenger_kg * passenger_count


@kernel(inline="always")
def compute_resistance_n(params: BusParams, mass_kg: float, speed_mps: float, grade: float) -> float:
    """Return the sum of rolling, grade and aerodynamic resistance."""
    return compute_road_load_n(mass_kg, params.rolling_resistance, params.drag_area_m2, speed_mps, grade)


@kernel(inline="always")
def compute_drive_power_w(
    params: BusParams, mass_kg: float, speed_mps: float, acceleration_mps2: float, grade: float
) -> float:
    """Return the battery power for driving, without auxiliaries. It is negative during regeneration."""
    if speed_mps <= 0:
        return 0.0
    force_n = mass_kg * acceleration_mps2 + compute_resistance_n(params, mass_kg, speed_mps, grade)
    if force_n >= 0:
        return force_n * speed_mps / params.drive_efficiency + params.copper_loss_w_per_n2 * force_n**2
    # Friction brakes supply the force beyond the regeneration limit.
    motor_force_n = max(force_n, -params.max_regen_w / speed_mps)
    copper_loss_w = params.copper_loss_w_per_n2 * motor_force_n**2
    return min(motor_force_n * speed_mps * params.regen_efficiency + copper_loss_w, 0.0)


@kernel
def compute_drive_powers_kw(
    params: BusParams,
    passenger_counts: np.ndarray,
    speeds_mps: np.ndarray,
    accelerations_mps2: np.ndarray,
    grades: np.ndarray,
) -> np.ndarray:
    """Apply `compute_drive_power_w` to arrays of equal length."""
    if not len(passenger_counts) == len(speeds_mps) == len(accelerations_mps2) == len(grades):
        raise ValueError("passenger_counts, speeds_mps, accelerations_mps2 and grades must have equal lengths")
    powers_kw = np.empty(len(speeds_mps))
    for row in range(len(speeds_mps)):
        mass_kg = compute_mass_kg(params, passenger_counts[row])
        power_w = compute_drive_power_w(params, mass_kg, speeds_mps[row], accelerations_mps2[row], grades[row])
        powers_kw[row] = power_w / 1e3
    return powers_kw


@kernel(inline="always")
def compute_max_acceleration_mps2(params: BusParams, mass_kg: float, speed_mps: float, grade: float) -> float:
    """Return the acceleration that the motor's power limit and the comfort limit allow in the next tick."""
    mean_speed_mps = speed_mps + params.max_acceleration_mps2 * TICK_S / 2
    net_force_n = params.max_power_w / mean_speed_mps - compute_resistance_n(params, mass_kg, mean_speed_mps, grade)
    return min(net_force_n / mass_kg, params.max_acceleration_mps2)


@kernel(inline="always")
def integrate_speed_mps(
    params: BusParams,
    mass_kg: float,
    speed_mps: float,
    requested_mps2: float,
    grade: float,
    duration_s: float,
    power_limit_speed_mps: float,
) -> float:
    """Return the speed after ``duration_s`` at the requested acceleration, within the power and comfort limits.

    The power limit is evaluated at ``power_limit_speed_mps``.
    """
    max_acceleration_mps2 = compute_max_acceleration_mps2(params, mass_kg, power_limit_speed_mps, grade)
    acceleration_mps2 = max(min(requested_mps2, max_acceleration_mps2), -params.service_braking_mps2)
    return max(speed_mps + acceleration_mps2 * duration_s, 0.0)
