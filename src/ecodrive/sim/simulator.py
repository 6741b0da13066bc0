"""The interface between a vehicle's physics and the Gymnasium adapters."""

from collections.abc import Collection
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

# The status of an env's episode.
RUNNING = 0
TERMINATED = 1
TRUNCATED = 2


class Simulator(Protocol):
    """The physical system of several envs. It knows nothing of features, rewards or autoreset.

    It survives ``deepcopy`` and ``pickle``, so it holds no views of its own arrays.
    """

    @property
    def state(self) -> np.ndarray:
        """One record of float64 fields per env, which `reset` and `step` update in place."""

    @property
    def hidden_fields(self) -> Collection[str]:
        """The fields of `state` that the vehicle cannot know. Rewards may read them, and features may not."""

    @property
    def vehicle(self) -> Any:
        """The vehicle's frozen dataclass."""

    @property
    def action_space(self) -> gym.spaces.Box:
        """The actions of one env."""

    @property
    def interval_s(self) -> float:
        """The time between decisions."""

    def rewind(self) -> None:
        """Clear all state from earlier episodes. A seeded reset calls this first, so that it is reproducible."""

    def reset(self, env_indices: np.ndarray, rng: np.random.Generator) -> None:
        """Start a new episode in each of these envs."""

    def step(self, actions: np.ndarray, status: np.ndarray) -> None:
        """Apply finite float64 ``actions`` in the envs whose ``status`` is RUNNING, and update ``status``."""

    def get_episode_totals(self) -> dict[str, np.ndarray]:
        """Return the entries of ``info`` at an episode's end, as new arrays with one value per env."""

    def get_config(self) -> dict[str, Any]:
        """Return every setting that decides the episodes, apart from the vehicle, by keyword name."""

    def state_dict(self) -> dict[str, np.ndarray] | None:
        """Return copies of all mutable state as unstructured arrays, or None if it cannot be saved."""

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Restore what `state_dict` returned, in place, after a reset with the same configuration."""

    def close(self) -> None:
        """Release any external resources."""
