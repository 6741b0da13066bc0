"""The tanh-squashed Gaussian. ``outputs`` are an actor's ``[mean, unbounded log-std]``."""

import math

from torch import Tensor
from torch.nn import functional as F

MIN_LOG_STD = -6.0
MAX_LOG_STD = 1.0
# Gives an untrained actor a standard deviation near 0.75.
LOG_STD_OFFSET = 1.5


def get_mean(outputs: Tensor) -> Tensor:
    """Return the Gaussian's mean, before squashing."""
    return outputs[..., : outputs.shape[-1] // 2]


def get_deterministic_actions(outputs: Tensor) -> Tensor:
    """Return ``tanh(mean)``."""
    return get_mean(outputs).tanh()


def sample_pre_tanh(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return ``mean + std * noise`` and the log-std, for standard normal ``noise``."""
    mean, unbounded_log_std = outputs.chunk(2, -1)
    log_std = MIN_LOG_STD + (MAX_LOG_STD - MIN_LOG_STD) * (unbounded_log_std + LOG_STD_OFFSET).sigmoid()
    return mean + log_std.exp() * noise, log_std


def sample_actions(outputs: Tensor, noise: Tensor) -> Tensor:
    """Return reparameterized actions in [-1, 1]."""
    pre_tanh, _ = sample_pre_tanh(outputs, noise)
    return pre_tanh.tanh()


def sample_actions_with_log_probs(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return reparameterized actions and ``log pi(a) = log N(u) - sum(log(1 - tanh(u)^2))``."""
    pre_tanh, log_std = sample_pre_tanh(outputs, noise)
    # This form of log(1 - tanh(u)^2) stays finite when the tanh saturates.
    log_jacobian = 2 * (math.log(2) - pre_tanh - F.softplus(-2 * pre_tanh))
    gaussian_log_density = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
    return pre_tanh.tanh(), (gaussian_log_density - log_jacobian).sum(-1)


def compute_unbounded_log_std(std: float) -> float:
    """Return the actor output that gives the standard deviation ``std``, limited to the representable range."""
    fraction = (math.log(max(std, 1e-12)) - MIN_LOG_STD) / (MAX_LOG_STD - MIN_LOG_STD)
    fraction = min(max(fraction, 1e-3), 1 - 1e-3)
    return math.log(fraction / (1 - fraction)) - LOG_STD_OFFSET
