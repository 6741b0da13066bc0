"""Adam (Kingma and Ba, 2015) on flat vectors."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

BETA_1 = 0.9
BETA_2 = 0.999
EPSILON = 1e-8
# Keeps the moments of dead units from decaying into denormal numbers, which are slow.
DENORMAL_GUARD = 1e-30


class Trainable(NamedTuple):
    """Flat weights with Adam's estimates of the gradient's first and second moments."""

    weights: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor

    @classmethod
    def create(cls, weights: Tensor) -> Trainable:
        """Return ``weights`` with moments of zero."""
        return cls(weights, torch.zeros_like(weights), torch.zeros_like(weights))


def compute_step_sizes(learning_rates: np.ndarray, step_numbers: np.ndarray) -> np.ndarray:
    """Return learning rates with Adam's bias correction folded in. ``step_numbers`` count from 1."""
    return learning_rates * (1 - BETA_2**step_numbers) ** 0.5 / (1 - BETA_1**step_numbers)


def apply_adam_step(trainable: Trainable, gradient: Tensor, step_size: Tensor) -> None:
    """Update ``trainable`` in place. ``step_size`` comes from `compute_step_sizes`."""
    weights, exp_avg, exp_avg_sq = trainable
    exp_avg.copy_(BETA_1 * exp_avg + (1 - BETA_1) * gradient + DENORMAL_GUARD)
    exp_avg_sq.copy_(BETA_2 * exp_avg_sq + (1 - BETA_2) * gradient.square() + DENORMAL_GUARD)
    weights.sub_(step_size * exp_avg / (exp_avg_sq.sqrt() + EPSILON))


def clip_gradient_norm(gradient: Tensor, max_norm: Tensor) -> Tensor:
    """Return ``gradient``, scaled down if its L2 norm exceeds ``max_norm``."""
    return gradient * ((gradient.norm() + 1e-6).reciprocal() * max_norm).clamp(max=1)
