"""The energy-optimal speed profile of a hop to a stop: accelerate, cruise, coast, and brake.

The structure follows from Pontryagin's maximum principle, as in optimal train control.
"""

from typing import NamedTuple

import numpy as np

from ecodrive.bus.baselines.records import DriverRecord
from ecodrive.bus.physics.energy import BusParams
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel


class Hop(NamedTuple):
    """A drive to a standstill ``length_m`` ahead, which coasts down to ``onset_speed_mps`` before it brakes."""

    length_m: float
    start_speed_mps: float
    cruise_speed_mps: float
    onset_speed_mps: float
    coasting_mps2: float


@kernel(inline="always")
def get_time_weight_w(state: BusState, driver: DriverRecord) -> float:
    """Return the cost of time, with the auxiliary load."""
    return 1e3 * (driver.time_kw + state.auxiliary_kw)


@kernel(inline="always")
def compute_onset_speed_mps(
    bus: BusParams, state: BusState, driver: DriverRecord, speed_mps: float, coasting_mps2: float
) -> float:
    """Return the speed ``w`` at which braking should end a coast from the speed ``v``.

    The Hamiltonian is constant along the coast, so
    ``time_weight / v + resistance / drive_efficiency = time_weight / w + resistance * regen_efficiency``.
    """
    # A motor that can supply less than half of the braking recovers correspondingly less.
    half_braking_w = state.mass_kg * driver.braking_mps2 * max(speed_mps, 1.0) / 2
    regen_efficiency = bus.regen_efficiency * min(bus.max_regen_w / half_braking_w, 1.0)
    loss_w = state.mass_kg * coasting_mps2 * speed_mps * (1 / bus.drive_efficiency - regen_efficiency)
    time_weight_w = get_time_weight_w(state, driver)
    return speed_mps * time_weight_w / (time_weight_w + loss_w + 1e-9)


@kernel
def compute_passing_time_s(hop: Hop, driver: DriverRecord, distance_m: float) -> float:
    """Return the time that ``driver`` needs for the first ``distance_m`` of ``hop``."""
    acceleration_mps2 = driver.acceleration_mps2
    braking_mps2 = driver.braking_mps2
    coasting_mps2 = min(hop.coasting_mps2, braking_mps2 / 2)
    start_squared = hop.start_speed_mps**2
    if start_squared >= 2 * braking_mps2 * hop.length_m:
        end_squared = start_squared * (1 - distance_m / max(hop.length_m, 1e-9))
        return _compute_phase_time_s(distance_m, start_squared, end_squared)

    # The squared speed is linear in distance within each phase, so the phases meet where lines intersect.
    onset_squared = hop.onset_speed_mps**2
    coasting_line = onset_squared + 2 * coasting_mps2 * (hop.length_m - onset_squared / (2 * braking_mps2))
    to_coasting_m = (coasting_line - start_squared) / (2 * (acceleration_mps2 + coasting_mps2))
    to_braking_m = (2 * braking_mps2 * hop.length_m - start_squared) / (2 * (acceleration_mps2 + braking_mps2))
    to_cruising_m = (hop.cruise_speed_mps**2 - start_squared) / (2 * acceleration_mps2)
    acceleration_m = max(min(to_coasting_m, to_braking_m, to_cruising_m), 0.0)
    peak_squared = start_squared + 2 * acceleration_mps2 * acceleration_m

    # A bus that is too fast for the onset speed coasts at once, and brakes from a higher speed.
    spare_m = max(hop.length_m - acceleration_m - peak_squared / (2 * braking_mps2), 0.0)
    max_coasting_m = spare_m / (1 - coasting_mps2 / braking_mps2)
    coasting_m = min(max(peak_squared - onset_squared, 0.0) / (2 * coasting_mps2), max_coasting_m)
    cruise_m = spare_m - coasting_m * (1 - coasting_mps2 / braking_mps2)

    phases = (
        (acceleration_m, acceleration_mps2),
        (cruise_m, 0.0),
        (coasting_m, -coasting_mps2),
        (hop.length_m, -braking_mps2),
    )
    time_s = 0.0
    for phase_length_m, phase_mps2 in phases:
        covered_m = min(phase_length_m, distance_m)
        end_squared = max(start_squared + 2 * phase_mps2 * covered_m, 0.0)
        time_s += _compute_phase_time_s(covered_m, start_squared, end_squared)
        distance_m -= covered_m
        start_squared = end_squared
    return time_s


@kernel(inline="always")
def _compute_phase_time_s(distance_m: float, start_squared: float, end_squared: float) -> float:
    """Return the time for ``distance_m`` at constant acceleration, given the squares of both speeds."""
    return 2 * distance_m / max(np.sqrt(start_squared) + np.sqrt(max(end_squared, 0.0)), 1e-3)
