"""The history that encoders see. Replay, acting, cloning and export all build it here."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Window(NamedTuple):
    """The most recent steps of a batch of episodes, oldest first.

    Steps before an episode's start repeat its first step, and are False in ``mask``.

    Attributes:
        observations: ``(batch, steps, features)``.
        previous_actions: ``(batch, steps, actions)``, in [-1, 1]. Zero at an episode's first step.
        returns_to_go: ``(batch, steps, 1)``.
        mask: ``(batch, steps)``, False for padding.
    """

    observations: Tensor
    previous_actions: Tensor
    returns_to_go: Tensor
    mask: Tensor

    def chunks(self, steps: int) -> Window:
        """Split each window into consecutive windows of ``steps`` steps, padding the oldest if necessary."""
        padding_count = -self.mask.shape[1] % steps
        *values, mask = self
        if padding_count:
            values = [torch.cat([field[:, :1].expand(-1, padding_count, -1), field], 1) for field in values]
            mask = F.pad(mask, (padding_count, 0))
        return Window(*(field.reshape(-1, steps, *field.shape[2:]) for field in (*values, mask)))


def build_window(step_inputs: Tensor, lengths: Tensor, observation_size: int, return_normalization: Tensor) -> Window:
    """Pad, mask and split packed steps.

    Args:
        step_inputs: ``(batch, steps, width)``. Each row is ``[observation, previous action, decayed return G]``.
        lengths: The number of real steps at the end of each window.
        observation_size: The number of features.
        return_normalization: ``[target, scale]``, which give ``return-to-go = (target - G) / scale``.
    """
    step_count = step_inputs.shape[1]
    positions = torch.arange(step_count, device=step_inputs.device)
    first_positions = step_count - lengths[:, None]
    if step_count > 1:
        source_positions = torch.maximum(positions, first_positions)
        step_inputs = step_inputs.gather(1, source_positions[..., None].expand_as(step_inputs))
    return Window(
        observations=step_inputs[..., :observation_size],
        previous_actions=step_inputs[..., observation_size:-1],
        returns_to_go=(return_normalization[0] - step_inputs[..., -1:]) / return_normalization[1],
        mask=positions >= first_positions,
    )
