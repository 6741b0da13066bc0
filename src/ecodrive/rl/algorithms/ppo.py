"""Proximal Policy Optimization (Schulman et al., 2017), with generalized advantage estimation (GAE; the same, 2016).

The critic also predicts the mean absolute advantage ``b(s)``, which weights both losses. A weight that depends on the
state alone leaves each state's optimum unchanged, and keeps a few states with noisy returns from drowning the others.
With ``rho = pi(a | s) / pi_old(a | s)``:

    delta    = r + gamma V(s') - V(s)
    A        = delta + gamma lambda A'
    A^       = A / b(s), standardized over the rollout
    L_actor  = -min(rho A^, clip(rho, 1 - clip_range, 1 + clip_range) A^)
    e        = V(s) - (V_old(s) + A)
    L_critic = e^2 / b_old(s) + SPREAD_LOSS_WEIGHT (|e| / b(s) + log b(s)),   where the last term does not train V
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ecodrive.core.jit import kernel
from ecodrive.core.validation import check_int, check_positive, check_range

MAX_ROLLOUT_STEPS = 100_000_000
# Bounds the gradient of a sample whose probability has risen far.
MAX_LOG_RATIO = 3.0
SPREAD_LOSS_WEIGHT = 0.1
# The bounds of b(s), in units of the value scale.
MIN_SPREAD = 0.01
MAX_SPREAD = 30.0


@dataclass(frozen=True, kw_only=True)
class PPOSettings:
    """The keywords of `PPO`. The schedules span one call of `train`.

    Attributes:
        rollout_steps: The transitions, over all envs, that are collected before each round of updates.
        batch_size: Transitions per update.
        epochs: Passes over each rollout.
        learning_rate: Adam's initial learning rate, which falls linearly to 0.
        actor_rate_factor: The actor's learning rate as a multiple of that. A low one preserves a cloned actor.
        critic_warmup_rollouts: The number of first rollouts that train only the critic.
        gamma: The discount per step.
        gae_lambda: The decay of generalized advantage estimation.
        clip_range: The probability ratio's distance from 1 beyond which a sample gives no further gain.
        initial_noise: The initial standard deviation of the Gaussian exploration noise, before the tanh.
        final_noise: The value to which it falls geometrically.
    """

    rollout_steps: int = 16_384
    batch_size: int = 1_024
    epochs: int = 2
    learning_rate: float = 1.5e-3
    actor_rate_factor: float = 1.0
    critic_warmup_rollouts: int = 0
    gamma: float = 0.995
    gae_lambda: float = 0.85
    clip_range: float = 0.2
    initial_noise: float = 0.14
    final_noise: float = 0.03

    def __post_init__(self) -> None:
        check_int("rollout_steps", self.rollout_steps, 2, MAX_ROLLOUT_STEPS)
        check_int("batch_size", self.batch_size, 1, self.rollout_steps)
        check_int("epochs", self.epochs)
        check_int("critic_warmup_rollouts", self.critic_warmup_rollouts, 0)
        check_positive(self, "learning_rate", "actor_rate_factor", "clip_range")
        check_range(self, 0, 1, "gamma", "gae_lambda")
        check_range(self, 0.005, 2, "initial_noise", "final_noise")

    def compute_noise(self, progress: float) -> float:
        """Return the exploration noise after the fraction ``progress`` of a run."""
        return self.initial_noise * (self.final_noise / self.initial_noise) ** progress


@kernel
def compute_advantages(td_errors: np.ndarray, next_rows: np.ndarray, decay: float) -> np.ndarray:
    """Return ``A = delta + decay * A'``, where ``A'`` belongs to the row ``next_rows``, and is 0 if that is -1."""
    advantages = td_errors.copy()
    for row in range(len(advantages) - 1, -1, -1):
        if next_rows[row] >= 0:
            advantages[row] += decay * advantages[next_rows[row]]
    return advantages


def compute_log_ratios(means: Tensor, old_means: Tensor, pre_tanh_actions: Tensor, noise: float) -> Tensor:
    """Return ``log pi(a | s) - log pi_old(a | s)``. The tanh's Jacobian and the normalization cancel."""
    squared_error_drop = (pre_tanh_actions - old_means).square() - (pre_tanh_actions - means).square()
    return squared_error_drop.sum(-1) / (2 * noise**2)


def compute_spreads(critic_outputs: Tensor) -> Tensor:
    """Return ``b(s)`` from the critic's outputs ``[V, unbounded log b]``."""
    return MIN_SPREAD + critic_outputs[:, 1].clamp(max=math.log(MAX_SPREAD)).exp()


def compute_critic_loss(critic_outputs: Tensor, targets: Tensor, old_spreads: Tensor) -> Tensor:
    """Return the weighted squared error of the value, plus the negative Laplace log-likelihood of that error."""
    errors = critic_outputs[:, 0] - targets
    spreads = compute_spreads(critic_outputs)
    value_loss = errors.square() / old_spreads
    spread_loss = errors.detach().abs() / spreads + spreads.log()
    return (value_loss + SPREAD_LOSS_WEIGHT * spread_loss).mean()


def compute_actor_loss(log_ratios: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """Return the negative clipped surrogate objective."""
    ratios = log_ratios.clamp(max=MAX_LOG_RATIO).exp()
    clipped_ratios = ratios.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratios * advantages, clipped_ratios * advantages).mean()
