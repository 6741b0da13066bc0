"""Twin Delayed DDPG (Fujimoto, van Hoof and Meger, 2018).

With ``s'`` the history n steps after ``s``, ``R`` the n-step return, and ``mu`` the deterministic policy:

    a'       = clip(mu_target(s') + clip(sigma eps, -c, c), -1, 1),   eps ~ N(0, 1)
    y        = R + gamma^n min_i Q_target_i(s', a')
    L_critic = mean_i (Q_i(s, a) - y)^2
    L_actor  = -Q_1(s, mu(s))

The actor and both target networks are updated once per ``policy_delay`` critic updates.
"""

from collections.abc import Hashable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ecodrive.rl.algorithms.actor_critic import ActorCritic, TrainingBatch, UpdateInputs
from ecodrive.rl.algorithms.settings import TD3Settings
from ecodrive.rl.engine.adam import Trainable
from ecodrive.rl.engine.parameters import flatten_parameters
from ecodrive.rl.engine.runner import Schedule
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.critic import Critic
from ecodrive.rl.networks.distributions import get_deterministic_actions, get_mean

# Indices into a batch's noise.
TARGET_ACTION_NOISE = 0
RANDOM_ACTION_NOISE = 1


class TD3State(NamedTuple):
    """Everything that an update changes."""

    actor: Trainable
    critic: Trainable
    target_actor: Tensor
    target_critic: Tensor
    ema_actor: Tensor


class TD3Coefficients(NamedTuple):
    """The scalars of one update."""

    actor_step_size: Any
    critic_step_size: Any
    ema_rate: Any
    tau: Any
    target_noise: Any
    target_noise_clip: Any
    saturation_penalty: Any
    max_grad_norm: Any
    smoothness: Any
    leap: Any


class TD3Algorithm(ActorCritic[TD3Settings]):
    """TD3's losses and update steps."""

    metric_names = ("critic_loss", "actor_loss", "q")

    def __init__(self, actor: Actor, critic: Critic, settings: TD3Settings) -> None:
        super().__init__(actor, critic, settings)
        self.target_actor = deepcopy(actor)

    def compute_critic_loss(self, batch: TrainingBatch, coefficients: TD3Coefficients) -> tuple[Tensor, Tensor]:
        """Return the critic's loss, and each window's TD error."""
        smoothing_noise = coefficients.target_noise * batch.noise[TARGET_ACTION_NOISE]
        smoothing_noise = smoothing_noise.clamp(-coefficients.target_noise_clip, coefficients.target_noise_clip)
        next_actions = (get_deterministic_actions(self.target_actor(batch.next_window)) + smoothing_noise).clamp(-1, 1)
        next_q = self.target_critic.compute_min_q(self.target_critic.encode(batch.next_window), next_actions)
        td_targets = batch.n_step_returns + batch.discounts * next_q
        td_errors = self.critic(self.critic.encode(batch.window), batch.actions) - td_targets
        per_step_loss = td_errors.square() * batch.importance_weights
        return batch.compute_mean(per_step_loss) / 2, batch.compute_window_errors(td_errors)

    def compute_actor_loss(self, batch: TrainingBatch, coefficients: TD3Coefficients) -> tuple[Tensor, Tensor]:
        """Return the actor's loss, and the mean Q-value of its actions."""
        outputs = self.actor(batch.window)
        embeddings = self.critic.encode(batch.window)
        first_q, second_q = self.critic(embeddings, get_deterministic_actions(outputs))
        per_step_loss = coefficients.saturation_penalty * get_mean(outputs).square().sum(-1) - first_q
        if self.settings.smoothness:
            per_step_loss = per_step_loss + coefficients.smoothness * self.compute_smoothness_penalty(outputs, batch)
        if self.settings.leap:
            min_q = torch.minimum(first_q, second_q)
            per_step_loss = per_step_loss + self.compute_leap_penalty(
                outputs, embeddings, min_q, batch.noise[RANDOM_ACTION_NOISE], coefficients.leap
            )
        return batch.compute_mean(per_step_loss), batch.compute_mean(first_q)

    def run_critic_step(self, state: TD3State, inputs: UpdateInputs) -> Tensor:
        coefficients = TD3Coefficients._make(inputs.coefficients)
        gradient, (loss, window_errors) = self.compute_gradient(
            self.compute_critic_loss,
            self.build_batch(inputs),
            coefficients,
            weights={
                "critic": state.critic.weights,
                "target_actor": state.target_actor,
                "target_critic": state.target_critic,
            },
            with_respect_to="critic",
        )
        self.apply_gradient(state.critic, gradient, coefficients.critic_step_size, coefficients.max_grad_norm)
        state.target_critic.lerp_(state.critic.weights, coefficients.tau)
        return torch.cat([loss[None], window_errors])

    def run_actor_step(self, state: TD3State, inputs: UpdateInputs) -> Tensor:
        coefficients = TD3Coefficients._make(inputs.coefficients)
        gradient, (loss, mean_q) = self.compute_gradient(
            self.compute_actor_loss,
            self.build_batch(inputs),
            coefficients,
            weights={"actor": state.actor.weights, "critic": state.critic.weights},
            with_respect_to="actor",
        )
        self.apply_gradient(state.actor, gradient, coefficients.actor_step_size, coefficients.max_grad_norm)
        state.target_actor.lerp_(state.actor.weights, coefficients.tau)
        state.ema_actor.lerp_(state.actor.weights, coefficients.ema_rate)
        return torch.stack([loss, mean_q])

    def get_critic_dependencies(self, state: TD3State) -> list[Tensor]:
        return [state.target_actor]

    def get_schedule(self, first_update: int, count: int) -> Schedule:
        updates_actor = self._is_actor_update(np.arange(first_update, first_update + count))
        return (True,) * count, tuple(updates_actor.tolist())

    def get_structure(self) -> dict[str, Hashable]:
        return super().get_structure() | {"policy_delay": self.settings.policy_delay}

    def create_state(self) -> TD3State:
        return TD3State(
            actor=Trainable.create(flatten_parameters(self.actor)),
            critic=Trainable.create(flatten_parameters(self.critic)),
            target_actor=flatten_parameters(self.target_actor),
            target_critic=flatten_parameters(self.target_critic),
            ema_actor=flatten_parameters(self.ema_actor),
        )

    def get_coefficients(self, update_indices: np.ndarray, critic_only: bool) -> TD3Coefficients:
        settings = self.settings
        actor_step_numbers = update_indices // settings.policy_delay + 1
        return TD3Coefficients(
            actor_step_size=0.0 if critic_only else self.compute_step_sizes(update_indices, actor_step_numbers),
            critic_step_size=self.compute_step_sizes(update_indices, update_indices + 1),
            # One actor update stands for policy_delay updates in the EMA's time constant.
            ema_rate=np.minimum(settings.policy_delay * self.compute_ema_rates(update_indices), 1),
            tau=settings.tau * self._is_actor_update(update_indices),
            target_noise=settings.target_noise,
            target_noise_clip=settings.target_noise_clip,
            saturation_penalty=settings.saturation_penalty,
            max_grad_norm=settings.max_grad_norm or 0.0,
            smoothness=settings.smoothness,
            leap=settings.leap,
        )

    def _is_actor_update(self, update_indices: np.ndarray) -> np.ndarray:
        return (update_indices + 1) % self.settings.policy_delay == 0
