"""What SAC and TD3 share: the inputs of an update, the TD loss, and optional terms of the actor's loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ecodrive.rl.algorithms.settings import ActorCriticSettings
from ecodrive.rl.engine.adam import Trainable, apply_adam_step, clip_gradient_norm, compute_step_sizes
from ecodrive.rl.engine.parameters import FunctionalModule, copy_with_shared_parameters
from ecodrive.rl.engine.runner import Schedule, UpdateStep
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.critic import Critic
from ecodrive.rl.networks.distributions import get_deterministic_actions, get_mean
from ecodrive.rl.networks.window import Window, build_window

# Early in training the EMA's time constant is 1 + updates / EMA_WARMUP_UPDATES, so it forgets the initial weights.
EMA_WARMUP_UPDATES = 20


class UpdateInputs(NamedTuple):
    """The tensors of one update. The first six are the fields of a replay `Batch`."""

    step_inputs: Tensor
    lengths: Tensor
    actions: Tensor
    n_step_returns: Tensor
    discounts: Tensor
    importance_weights: Tensor
    noise: Tensor  # (draws, batch * context, actions), standard normal
    coefficients: Tensor  # the algorithm's scalars, so that schedules and populations need no recompiling
    return_normalization: Tensor


class TrainingBatch(NamedTuple):
    """A batch as the losses read it. Tensors have one row per step of each window."""

    window: Window
    next_window: Window
    actions: Tensor
    n_step_returns: Tensor
    discounts: Tensor
    importance_weights: Tensor
    loss_weights: Tensor  # 0 for padding; they sum to 1
    noise: Tensor

    def compute_mean(self, values: Tensor) -> Tensor:
        """Return the mean of ``values`` over the real steps."""
        return (values * self.loss_weights).sum()

    def compute_window_errors(self, td_errors: Tensor) -> Tensor:
        """Return each window's absolute TD error, averaged over both critics and its real steps."""
        mask = self.window.mask
        return (td_errors.abs().mean(0).view_as(mask) * mask).sum(1) / mask.sum(1)


class ActorCritic[Settings: ActorCriticSettings](FunctionalModule, ABC):
    """An off-policy actor-critic algorithm with twin critics, as a critic step and an actor step.

    Both steps change a state of flat tensors in place. The state has one field for each network here, by the same
    name. The critic step returns its loss followed by each window's TD error, and the actor step the other metrics.
    """

    metric_names: ClassVar[tuple[str, ...]]

    def __init__(self, actor: Actor, critic: Critic, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.context = max(actor.context, critic.context)
        self.actor = actor
        self.critic = critic
        self.target_critic = deepcopy(critic)
        self.ema_actor = deepcopy(actor)

    @abstractmethod
    def create_state(self) -> Any:
        """Return the initial state, from the networks' current weights."""

    @abstractmethod
    def get_coefficients(self, update_indices: np.ndarray, critic_only: bool) -> tuple[Any, ...]:
        """Return the scalars of the given updates, each as a number or as one value per update."""

    @abstractmethod
    def run_critic_step(self, state: Any, inputs: UpdateInputs) -> Tensor:
        """Update the critic and its target."""

    @abstractmethod
    def run_actor_step(self, state: Any, inputs: UpdateInputs) -> Tensor:
        """Update the actor and its EMA."""

    @abstractmethod
    def get_critic_dependencies(self, state: Any) -> list[Tensor]:
        """Return the tensors that the critic step reads and the actor step changes."""

    def get_update_steps(self) -> list[UpdateStep]:
        """Return the critic step and the actor step, on separate modules so that they can run concurrently."""
        actor_side = copy_with_shared_parameters(self)
        return [
            UpdateStep(self.run_critic_step, self.get_critic_dependencies),
            UpdateStep(actor_side.run_actor_step, lambda state: [state.critic.weights]),
        ]

    def get_schedule(self, first_update: int, count: int) -> Schedule:
        """Return in which of ``count`` updates the critic step and the actor step run."""
        return ((True,) * count,) * 2

    def get_structure(self) -> dict[str, Hashable]:
        """Return what decides the operations and shapes of an update. Members of a population must agree in it."""
        settings = self.settings
        return {
            "algorithm": type(self).__name__,
            "batch_size": settings.batch_size,
            "round_updates": settings.round_updates,
            "max_grad_norm is None": settings.max_grad_norm is None,
            "smoothness > 0": settings.smoothness > 0,
            "leap > 0": settings.leap > 0,
        }

    def build_batch(self, inputs: UpdateInputs) -> TrainingBatch:
        """Build both windows, and flatten the other inputs to one row per step."""
        window, next_window = (
            build_window(step_inputs, lengths, self.actor.observation_size, inputs.return_normalization)
            for step_inputs, lengths in zip(inputs.step_inputs, inputs.lengths, strict=True)
        )
        return TrainingBatch(
            window=window,
            next_window=next_window,
            actions=inputs.actions.flatten(0, 1),
            n_step_returns=inputs.n_step_returns.flatten(),
            discounts=inputs.discounts.flatten(),
            importance_weights=inputs.importance_weights[:, None].expand_as(window.mask).flatten(),
            loss_weights=(window.mask / window.mask.sum()).flatten(),
            noise=inputs.noise,
        )

    def compute_smoothness_penalty(self, outputs: Tensor, batch: TrainingBatch) -> Tensor:
        """Return ``|a(s[t]) - a(s[t + n])|^2`` of the deterministic actions, with a gradient through the first."""
        with torch.no_grad():
            next_outputs = self.actor(batch.next_window)
        action_changes = get_deterministic_actions(outputs) - get_deterministic_actions(next_outputs)
        return action_changes.square().sum(-1)

    def compute_leap_penalty(
        self, outputs: Tensor, embeddings: Tensor, policy_q: Tensor, random_pre_tanh: Tensor, weight: Tensor
    ) -> Tensor:
        """Return ``weight * max(Q(s, tanh(u)) - Q(s, a), 0) * |mean - u|^2`` for a random ``u``."""
        random_q = self.critic.compute_min_q(embeddings, random_pre_tanh.tanh())
        advantages = (random_q - policy_q.detach()).relu()
        squared_distances = (get_mean(outputs) - random_pre_tanh).square().sum(-1)
        return weight * advantages * squared_distances

    def apply_gradient(self, trainable: Trainable, gradient: Tensor, step_size: Tensor, max_norm: Tensor) -> None:
        """Clip ``gradient`` if the settings say so, and make an Adam step."""
        if self.settings.max_grad_norm is not None:
            gradient = clip_gradient_norm(gradient, max_norm)
        apply_adam_step(trainable, gradient, step_size)

    def compute_step_sizes(self, update_indices: np.ndarray, step_numbers: np.ndarray) -> np.ndarray:
        """Return Adam's step sizes, with the inverse-time decay of the learning rate."""
        decay = 1 + update_indices / (self.settings.halving_updates or math.inf)
        return compute_step_sizes(self.settings.learning_rate / decay, step_numbers)

    def compute_ema_rates(self, update_indices: np.ndarray) -> np.ndarray:
        """Return the weight of the current actor in its exponential moving average, per update."""
        warmup_rates = EMA_WARMUP_UPDATES / (update_indices + EMA_WARMUP_UPDATES)
        return np.maximum(1 / self.settings.averaging_updates, warmup_rates)
