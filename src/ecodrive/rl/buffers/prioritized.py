"""Prioritized experience replay (Schaul et al., 2016)."""

from typing import Any

import numpy as np
from torch import Tensor

from ecodrive.core.jit import kernel
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_range
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl.arrays import to_float_array
from ecodrive.rl.buffers.sequence import SequenceReplay

PRIORITY_EPSILON = 1e-6


class PrioritizedReplay(SequenceReplay):
    """Draws transition ``i`` with probability proportional to ``p[i] = (|TD error| + 1e-6) ** alpha``.

    A window's TD error is its mean over steps. New transitions get the largest priority seen so far. The importance
    weights are ``p[i] ** -beta``, divided by their mean in the batch.

    Args:
        env: An env, or its `Spec`.
        capacity: The maximum number of transitions.
        alpha: The prioritization exponent, from 0 (uniform) to 1.
        beta: The importance-sampling exponent, from 0 (no correction) to 1 (full correction).
    """

    uses_priorities = True

    def __init__(self, env: AnyEnv | Spec, capacity: int = 1_000_000, alpha: float = 0.6, beta: float = 0.6) -> None:
        super().__init__(env, capacity)
        self.alpha = alpha
        self.beta = beta
        check_range(self, 0, 1, "alpha", "beta")
        # Node i holds the sum of nodes 2i and 2i + 1. The second half are the transitions' priorities.
        self._sum_tree = np.zeros(2 * capacity)
        self._max_priority = 1.0

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray | Tensor) -> None:
        """Set the priorities of drawn transitions from their TD errors.

        Raises:
            ValueError: If an index is not stored, or ``td_errors`` is not one finite value per index.
        """
        indices = np.ravel(indices)
        self._check_indices(indices)
        priorities = (np.abs(to_float_array(td_errors).ravel()) + PRIORITY_EPSILON) ** self.alpha
        if priorities.shape != indices.shape or not np.isfinite(priorities).all():
            raise ValueError(f"td_errors must be {len(indices)} finite values, got {td_errors}")
        self._max_priority = float(priorities.max(initial=self._max_priority))
        _set_priorities(self._sum_tree, indices, priorities)

    def get_config(self) -> dict[str, Any]:
        """Return the settings that a checkpoint must match."""
        return super().get_config() | {"alpha": self.alpha, "beta": self.beta}

    def state_dict(self) -> dict[str, Any]:
        """Return the contents with their priorities."""
        priorities = self._sum_tree[self.capacity : self.capacity + len(self)]
        return super().state_dict() | {"priorities": priorities, "max_priority": self._max_priority}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Replace the contents and their priorities."""
        super().load_state_dict(state)
        priorities = np.array(state["priorities"], float)
        if priorities.shape != (len(self),) or not (priorities > 0).all():
            raise ValueError(f"priorities must be {len(self)} positive values, got shape {priorities.shape}")
        self._sum_tree = np.zeros(2 * self.capacity)
        _set_priorities(self._sum_tree, np.arange(len(self)), priorities)
        self._max_priority = state["max_priority"]

    def __repr__(self) -> str:
        return f"PrioritizedReplay(capacity={self.capacity}, alpha={self.alpha}, beta={self.beta})"

    def _append(self, last_numbers: np.ndarray, env_indices: np.ndarray, *fields: np.ndarray) -> None:
        first_number = self._insert_count
        super()._append(last_numbers, env_indices, *fields)
        indices = np.arange(first_number, self._insert_count) % self.capacity
        _set_priorities(self._sum_tree, indices, np.full(len(indices), self._max_priority))

    def _select_indices(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices = _find_prefix_sum_indices(self._sum_tree, uniforms.ravel()).reshape(uniforms.shape)
        weights = self._sum_tree[self.capacity + indices] ** -self.beta
        return indices, (weights / weights.mean(1, keepdims=True)).astype(np.float32)


@kernel
def _set_priorities(sum_tree: np.ndarray, indices: np.ndarray, priorities: np.ndarray) -> None:
    for position, index in enumerate(indices):
        node = len(sum_tree) // 2 + index
        sum_tree[node] = priorities[position]
        while node > 1:
            node //= 2
            sum_tree[node] = sum_tree[2 * node] + sum_tree[2 * node + 1]


@kernel
def _find_prefix_sum_indices(sum_tree: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Return the leaf at which the cumulative priority passes each uniform fraction of the total."""
    leaf_count = len(sum_tree) // 2
    indices = np.empty(len(uniforms), np.int64)
    for position, uniform in enumerate(uniforms):
        node = 1
        remaining_sum = uniform * sum_tree[1]
        while node < leaf_count:
            node *= 2
            if remaining_sum >= sum_tree[node] and sum_tree[node + 1] > 0:
                remaining_sum -= sum_tree[node]
                node += 1
        indices[position] = node - leaf_count
    return indices
