"""The return relabelling of the Q-learning Decision Transformer (Yamagata, Khalil and Santos-Rodriguez, 2023)."""

import numpy as np
import torch
from torch import Tensor

from ecodrive.core.jit import kernel
from ecodrive.rl.engine.gradient_step import GradientStep
from ecodrive.rl.networks.mlp import EnsembleMLP

BASELINE_BATCH_SIZE = 256
BASELINE_LEARNING_RATE = 3e-3
PREDICTION_BATCH_SIZE = 8_192


@kernel
def relabel_returns(
    rewards: np.ndarray, next_values: np.ndarray, terminated: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Return ``R[t] = r[t] + max(R[t + 1], V(s[t + 1]))``, with 0 after a terminal state.

    A truncated episode bootstraps from its last value, if that is finite.
    """
    returns = np.empty(len(rewards))
    next_return = 0.0
    for t in range(len(rewards) - 1, -1, -1):
        if not last[t]:
            next_return = max(next_return, next_values[t])
        elif terminated[t] or not np.isfinite(next_values[t]):
            next_return = 0.0
        else:
            next_return = next_values[t]
        returns[t] = next_return + rewards[t]
        next_return = returns[t]
    return returns


def compute_window_returns(rewards: np.ndarray, returns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Keep the last return of each window of ``rows``, and rebuild the earlier ones as ``R[t] = r[t] + R[t + 1]``."""
    increments = rewards[rows]
    increments[:, -1] = returns[rows[:, -1]]
    return np.cumsum(increments[:, ::-1], axis=1)[:, ::-1]


def fit_return_baseline(
    network: EnsembleMLP,
    observations: np.ndarray,
    returns: np.ndarray,
    expectile: float,
    update_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fit ``network`` to an expectile of the return given the state, and return its prediction for every row.

    The loss is ``|expectile - 1[error < 0]| error^2``, on standardized returns.
    """

    def compute_loss(states: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        errors = targets - network(states).flatten()
        loss = (torch.where(errors > 0, expectile, 1 - expectile) * errors.square()).mean()
        return loss, loss

    return_mean = returns.mean()
    return_std = returns.std() + 1e-6
    standardized_returns = ((returns - return_mean) / return_std).astype(np.float32)
    gradient_step = GradientStep(network, compute_loss)
    for update_index in range(update_count):
        rows = rng.integers(len(observations), size=BASELINE_BATCH_SIZE)
        learning_rate = BASELINE_LEARNING_RATE * (1 - update_index / update_count)
        gradient_step(learning_rate, observations[rows], standardized_returns[rows])

    device = next(network.parameters()).device
    with torch.no_grad():
        batches = torch.tensor(observations).split(PREDICTION_BATCH_SIZE)
        predictions = torch.cat([network(batch.to(device)).flatten() for batch in batches])
    return return_mean + return_std * predictions.cpu().numpy()
