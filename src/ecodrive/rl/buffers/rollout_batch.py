"""Consecutive transitions, as on-policy algorithms read them."""

from typing import NamedTuple

import numpy as np


class RolloutBatch(NamedTuple):
    """One row per transition, in the order in which they happened. Envs may interleave.

    Attributes:
        observations: The observations before each step.
        actions: The actions, normalized to [-1, 1].
        rewards: The rewards.
        next_observations: The observations after each step.
        terminated: Whether the step reached a terminal state.
        next_rows: The row of the same episode's next transition, or -1 if the batch does not hold one.
    """

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    next_rows: np.ndarray
