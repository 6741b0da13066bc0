"""A supervised training step with ``torch.optim.AdamW``."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ecodrive.rl.engine.devices import to_device


class GradientStep:
    """Minimizes a loss over the parameters of ``module``, one batch per call.

    Args:
        module: The network to train.
        compute_loss: Maps a batch's tensors to the loss and a statistic to report.
        weight_decay: AdamW's decoupled weight decay.
    """

    def __init__(
        self, module: nn.Module, compute_loss: Callable[..., tuple[Tensor, Tensor]], weight_decay: float = 0.0
    ) -> None:
        self._compute_loss = compute_loss
        self._device = next(module.parameters()).device
        self._optimizer = torch.optim.AdamW(module.parameters(), weight_decay=weight_decay, fused=True)

    def __call__(self, learning_rate: float, *arrays: np.ndarray) -> Tensor:
        """Make one update on a batch, and return its statistic."""
        loss, statistic = self._compute_loss(*(to_device(array, self._device) for array in arrays))
        loss.backward()
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return statistic.detach()
