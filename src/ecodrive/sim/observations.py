"""Turn a simulator's state into scaled observation rows."""

from collections.abc import Sequence

import numpy as np

from ecodrive.core.jit import kernel
from ecodrive.sim.features import Feature, Quantities
from ecodrive.sim.simulator import Simulator

# The field index of a feature that has a compute function.
COMPUTED = -1


class ObservationBuilder:
    """Computes ``features`` from the fields of a simulator's state that the vehicle can know.

    It holds views of that state, so an env builds a new one after being copied.
    """

    def __init__(self, simulator: Simulator, features: Sequence[Feature]) -> None:
        state = simulator.state
        self._quantities = Quantities(state, simulator.hidden_fields)
        self._state_table = state.view(np.float64).reshape(len(state), -1)
        self._centers = np.array([feature.center for feature in features], float)
        self._gains = 1 / np.array([feature.scale for feature in features], float)
        self._computed_columns = [(index, feature.compute) for index, feature in enumerate(features) if feature.compute]

        field_names = state.dtype.names or ()
        for feature in features:
            if feature.compute is None:
                self._check_quantity(feature.name)
        self._field_indices = np.array(
            [COMPUTED if feature.compute else field_names.index(feature.name) for feature in features]
        )

    def compute_observations(self, values: np.ndarray) -> np.ndarray:
        """Fill ``values`` with one float64 row of scaled features per env, and return a float32 copy."""
        if values.shape != (len(self._state_table), len(self._centers)):
            raise ValueError(f"values must have one row per env and one column per feature, got {values.shape}")
        for column, compute in self._computed_columns:
            values[:, column] = compute(self._quantities)
        observations = np.empty(values.shape, np.float32)
        _gather_and_scale(self._state_table, self._field_indices, self._centers, self._gains, values, observations)
        return observations

    def _check_quantity(self, name: str) -> None:
        try:
            getattr(self._quantities, name)
        except AttributeError as error:
            raise ValueError(f"Feature {name} needs compute=, or the name of a known quantity. {error}") from None


@kernel
def _gather_and_scale(
    state_table: np.ndarray,
    field_indices: np.ndarray,
    centers: np.ndarray,
    gains: np.ndarray,
    values: np.ndarray,
    observations: np.ndarray,
) -> None:
    """Write the scaled features to ``values`` and ``observations``. ``values`` holds the computed ones on entry."""
    for env_index in range(len(values)):
        for column in range(len(field_indices)):
            field_index = field_indices[column]
            value = values[env_index, column] if field_index == COMPUTED else state_table[env_index, field_index]
            values[env_index, column] = (value - centers[column]) * gains[column]
            observations[env_index, column] = values[env_index, column]
