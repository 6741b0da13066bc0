"""Behavior cloning, which trains Decision Transformers and warm-starts online agents.

L = mean over steps of |tanh(mean) - a|^2 + 0.01 |log std - log 0.25|^2
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import trange

from ecodrive.core.episodes import Episodes
from ecodrive.rl.engine.gradient_step import GradientStep
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.distributions import get_deterministic_actions, sample_pre_tanh

# The standard deviation that a cloned actor has when it is sampled.
TARGET_STD = 0.25
STD_LOSS_WEIGHT = 0.01
WEIGHT_DECAY = 1e-4
WARMUP_UPDATES = 100
UPDATES_PER_CHECK = 200


def train_behavior_cloning(
    actor: Actor,
    episodes: Episodes,
    get_returns: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
    *,
    update_count: int,
    batch_size: int,
    learning_rate: float,
    progress: bool = False,
) -> np.ndarray:
    """Fit ``actor`` to the actions at every step of random windows.

    Args:
        actor: The network to train, in place.
        episodes: The data, with the actor's features.
        get_returns: Maps windows of row indices to the values G that give ``return-to-go = (target - G) / scale``.
        rng: Draws the windows.
        update_count: The number of updates.
        batch_size: Windows per update.
        learning_rate: The peak of a schedule with linear warm-up, and linear decay over the second half.
        progress: Whether to show a progress bar.

    Returns:
        The mean squared action error of each update.

    Raises:
        FloatingPointError: If the loss is not finite.
    """

    def compute_loss(step_inputs: Tensor, lengths: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        window = actor.build_window(step_inputs, lengths)
        outputs = actor(window)
        loss_weights = (window.mask / window.mask.sum()).reshape(-1, 1)
        action_loss = ((get_deterministic_actions(outputs) - actions).square() * loss_weights).sum()
        _, log_std = sample_pre_tanh(outputs, torch.zeros_like(actions))
        std_loss = ((log_std - math.log(TARGET_STD)).square() * loss_weights).sum()
        return action_loss + STD_LOSS_WEIGHT * std_loss, action_loss

    episode_starts = episodes.starts
    first_rows = np.repeat(episode_starts, np.diff(episode_starts, append=len(episodes)))
    previous_actions = np.roll(episodes.actions, 1, axis=0)
    previous_actions[episode_starts] = 0
    all_step_inputs = np.column_stack([episodes.observations, previous_actions, np.zeros(len(episodes), np.float32)])

    gradient_step = GradientStep(actor, compute_loss, WEIGHT_DECAY)
    action_losses = torch.empty(update_count, device=actor.device)
    for update_index in trange(update_count, desc="Cloning", disable=not progress):
        last_rows = rng.integers(len(episodes), size=batch_size)
        rows = np.maximum(last_rows[:, None] + np.arange(1 - actor.context, 1), first_rows[last_rows, None])
        step_inputs = all_step_inputs[rows]
        step_inputs[..., -1] = get_returns(rows)
        lengths = np.minimum(last_rows - first_rows[last_rows] + 1, actor.context)
        schedule = min(1, (update_index + 1) / WARMUP_UPDATES, 2 * (1 - update_index / update_count))
        actions = episodes.actions[rows.ravel()]
        action_losses[update_index] = gradient_step(learning_rate * schedule, step_inputs, lengths, actions)
        is_checked = (update_index + 1) % UPDATES_PER_CHECK == 0 or update_index + 1 == update_count
        if is_checked and not action_losses[update_index].isfinite():
            raise FloatingPointError(f"The cloning loss is not finite by update {update_index + 1}")
    return action_losses.cpu().numpy().astype(float)
