"""The road load of a vehicle."""

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.core.units import AIR_KG_PER_M3, GRAVITY_MPS2


@kernel(inline="always")
def compute_road_load_n(
    mass_kg: float, rolling_resistance: float, drag_area_m2: float, speed_mps: float, grade: float
) -> float:
    """Return rolling, grade and aerodynamic resistance: ``m g (Crr cos(theta) + sin(theta)) + rho Cd A v^2 / 2``.

    ``grade`` is ``tan(theta)``, and ``drag_area_m2`` is ``Cd A``.
    """
    normal_force_n = mass_kg * GRAVITY_MPS2 / np.sqrt(1 + grade * grade)
    aerodynamic_drag_n = 0.5 * AIR_KG_PER_M3 * drag_area_m2 * speed_mps * speed_mps
    return normal_force_n * (rolling_resistance + grade) + aerodynamic_drag_n
