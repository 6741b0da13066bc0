"""The battery's equivalent circuit: an open-circuit voltage (OCV) ``U`` behind a resistance ``R``.

Powers and currents are positive in discharge.
"""

from typing import NamedTuple

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.sim.interpolation import interpolate_1d
from ecodrive.truck.powertrain.params import BatteryParams


class BatteryLimits(NamedTuple):
    """The range of terminal power that keeps the pack within its power and SOC limits for 1 s, and the OCV."""

    min_w: float
    max_w: float
    ocv_v: float


@kernel(inline="always")
def compute_soc(params: BatteryParams, energy_j: float) -> float:
    """Return the state of charge at a stored energy."""
    return interpolate_1d(params.soc_table, energy_j / params.full_energy_j)


@kernel(inline="always")
def compute_ocv_v(params: BatteryParams, energy_j: float) -> float:
    """Return the open-circuit voltage at a stored energy."""
    return interpolate_1d(params.ocv_table_v, energy_j / params.full_energy_j)


@kernel(inline="always")
def compute_internal_power_w(params: BatteryParams, ocv_v: float, terminal_w: float) -> float:
    """Return the chemical power ``U I`` for the terminal power ``P``, with ``I = (U - sqrt(U^2 - 4 R P)) / (2 R)``."""
    resistance_ohm = params.resistance_ohm
    return ocv_v / (2 * resistance_ohm) * (ocv_v - np.sqrt(ocv_v * ocv_v - 4 * resistance_ohm * terminal_w))


@kernel(inline="always")
def compute_battery_limits(params: BatteryParams, energy_j: float) -> BatteryLimits:
    """Return the limits at a stored energy."""
    ocv_v = compute_ocv_v(params, energy_j)
    resistance_ohm = params.resistance_ohm
    # The currents that reach a SOC limit in 1 s. Terminal power peaks at U / (2 R).
    min_current_a = min(energy_j - params.max_energy_j, 0.0) / ocv_v
    max_current_a = min(max(energy_j - params.min_energy_j, 0.0) / ocv_v, ocv_v / (2 * resistance_ohm))
    min_w = max(-params.max_charge_w, (ocv_v - resistance_ohm * min_current_a) * min_current_a)
    max_w = min(params.max_discharge_w, (ocv_v - resistance_ohm * max_current_a) * max_current_a)
    return BatteryLimits(min_w, max_w, ocv_v)


@kernel(inline="always")
def clamp_battery_power_w(limits: BatteryLimits, requested_w: float) -> float:
    """Return the terminal power within ``limits`` that is nearest to ``requested_w``."""
    return min(max(requested_w, limits.min_w), limits.max_w)


@kernel(inline="always")
def compute_wear_per_s(params: BatteryParams, current_a: float) -> float:
    """Return the fraction of the pack's life used per second. A full cycle at 1 C takes 7,200 s."""
    c_rate = abs(current_a) / params.capacity_ah
    return c_rate / (7200 * params.life_cycles) * (1 + params.wear_per_c * c_rate)
