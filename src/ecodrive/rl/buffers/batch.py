"""What a replay buffer returns."""

from typing import NamedTuple

import numpy as np


class Batch(NamedTuple):
    """A batch of windows. With several batches, every array has one more axis in front.

    An agent without memory needs only the properties, which describe the last step of each window:
    ``Q(observations, actions)`` has the target ``rewards + discounts * V(next_observations)``.

    Attributes:
        step_inputs: ``(2, batch, context, width)``: each window, and the same window n steps later. A row is
            ``[observation, previous action, decayed return]``.
        lengths: ``(2, batch)``: the number of real steps at the end of those windows.
        window_actions: ``(batch, context, actions)``, normalized to [-1, 1].
        window_returns: ``(batch, context)``: the discounted sum of the next n rewards.
        window_discounts: ``(batch, context)``: ``gamma ** n``, or 0 after a terminal state.
        weights: ``(batch,)``: importance weights.
        indices: ``(batch,)``: the drawn transitions, for ``update_priorities``.
    """

    step_inputs: np.ndarray
    lengths: np.ndarray
    window_actions: np.ndarray
    window_returns: np.ndarray
    window_discounts: np.ndarray
    weights: np.ndarray
    indices: np.ndarray

    @property
    def observations(self) -> np.ndarray:
        """``(batch, features)``."""
        return self.step_inputs[..., 0, :, -1, : self._observation_size]

    @property
    def actions(self) -> np.ndarray:
        """``(batch, actions)``, normalized to [-1, 1]."""
        return self.window_actions[..., -1, :]

    @property
    def rewards(self) -> np.ndarray:
        """``(batch,)``: the reward, or the n-step return if ``n_step > 1``."""
        return self.window_returns[..., -1]

    @property
    def next_observations(self) -> np.ndarray:
        """``(batch, features)``, n steps later."""
        return self.step_inputs[..., 1, :, -1, : self._observation_size]

    @property
    def discounts(self) -> np.ndarray:
        """``(batch,)``: ``gamma ** n``, or 0 after a terminal state."""
        return self.window_discounts[..., -1]

    @property
    def _observation_size(self) -> int:
        return self.step_inputs.shape[-1] - self.window_actions.shape[-1] - 1
