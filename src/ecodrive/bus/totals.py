"""The energy of a whole episode.

Each function takes an array of `BusState` records, or one for a scalar result.
"""

import numpy as np

from ecodrive.bus.config import Bus
from ecodrive.core.units import J_PER_KWH


def compute_finish_energy_kwh(state: np.ndarray | np.void, bus: Bus) -> np.ndarray:
    """Return the battery energy of the kinetic energy that is missing at the finish line.

    It is ``m (v_finish^2 - v^2) / (2 drive_efficiency)``, so that coasting over the line saves nothing.
    """
    squared_speed_deficit = state["finish_speed_mps"] ** 2 - state["speed_mps"] ** 2
    return state["mass_kg"] * squared_speed_deficit / 2 / bus.drive_efficiency / J_PER_KWH


def compute_episode_energy_kwh(state: np.ndarray | np.void, bus: Bus) -> np.ndarray:
    """Return traction minus regeneration plus auxiliaries, plus the finish energy if the bus has arrived."""
    net_energy_kwh = state["traction_kwh"] - state["regeneration_kwh"] + state["auxiliary_kwh"]
    return net_energy_kwh + state["arrived"] * compute_finish_energy_kwh(state, bus)
