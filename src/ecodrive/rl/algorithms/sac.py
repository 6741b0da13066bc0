"""Soft Actor-Critic with automatic entropy tuning (Haarnoja et al., 2018, "Algorithms and Applications").

With ``s'`` the history n steps after ``s``, ``R`` the n-step return, and ``a'`` and ``a~`` drawn from the policy:

    y        = R + gamma^n (min_i Q_target_i(s', a') - alpha log pi(a' | s'))
    L_critic = mean_i (Q_i(s, a) - y)^2
    L_actor  = alpha log pi(a~ | s) - min_i Q_i(s, a~)
    L_alpha  = log(alpha) (entropy - target entropy)
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ecodrive.rl.algorithms.actor_critic import ActorCritic, TrainingBatch, UpdateInputs
from ecodrive.rl.algorithms.settings import SACSettings
from ecodrive.rl.engine.adam import Trainable, apply_adam_step
from ecodrive.rl.engine.parameters import flatten_parameters
from ecodrive.rl.networks.distributions import sample_actions_with_log_probs

# Indices into a batch's noise.
ACTION_NOISE = 0
NEXT_ACTION_NOISE = 1
RANDOM_ACTION_NOISE = 2


class SACState(NamedTuple):
    """Everything that an update changes."""

    actor: Trainable
    critic: Trainable
    log_temperature: Trainable
    target_critic: Tensor
    ema_actor: Tensor


class SACCoefficients(NamedTuple):
    """The scalars of one update."""

    actor_step_size: Any
    critic_step_size: Any
    ema_rate: Any
    tau: Any
    target_entropy: Any
    max_grad_norm: Any
    smoothness: Any
    leap: Any
    conservatism: Any


class SACAlgorithm(ActorCritic[SACSettings]):
    """SAC's losses and update steps."""

    metric_names = ("critic_loss", "actor_loss", "q", "entropy", "temperature")

    def compute_next_values(self, batch: TrainingBatch, temperature: Tensor) -> Tensor:
        """Return the soft value ``min_i Q_target_i(s', a') - alpha log pi(a' | s')``."""
        next_outputs = self.actor(batch.next_window)
        next_actions, next_log_probs = sample_actions_with_log_probs(next_outputs, batch.noise[NEXT_ACTION_NOISE])
        next_q = self.target_critic.compute_min_q(self.target_critic.encode(batch.next_window), next_actions)
        return next_q - temperature * next_log_probs

    def compute_critic_loss(
        self, batch: TrainingBatch, temperature: Tensor, coefficients: SACCoefficients
    ) -> tuple[Tensor, Tensor]:
        """Return the critic's loss, and each window's TD error."""
        td_targets = batch.n_step_returns + batch.discounts * self.compute_next_values(batch, temperature)
        embeddings = self.critic.encode(batch.window)
        q_values = self.critic(embeddings, batch.actions)
        td_errors = q_values - td_targets
        per_step_loss = self.compute_per_step_critic_loss(batch, td_errors, embeddings, q_values, coefficients)
        return batch.compute_mean(per_step_loss) / 2, batch.compute_window_errors(td_errors)

    def compute_per_step_critic_loss(
        self,
        batch: TrainingBatch,
        td_errors: Tensor,
        embeddings: Tensor,
        q_values: Tensor,
        coefficients: SACCoefficients,
    ) -> Tensor:
        """Return the squared TD errors of both critics, with the replay buffer's importance weights."""
        return td_errors.square() * batch.importance_weights

    def compute_actor_loss(
        self, batch: TrainingBatch, temperature: Tensor, coefficients: SACCoefficients
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the actor's loss, the mean Q-value of its actions, and its entropy."""
        outputs = self.actor(batch.window)
        embeddings = self.critic.encode(batch.window)
        actions, log_probs = sample_actions_with_log_probs(outputs, batch.noise[ACTION_NOISE])
        q_values = self.critic.compute_min_q(embeddings, actions)
        per_step_loss = temperature * log_probs - q_values
        if self.settings.smoothness:
            per_step_loss = per_step_loss + coefficients.smoothness * self.compute_smoothness_penalty(outputs, batch)
        if self.settings.leap:
            per_step_loss = per_step_loss + self.compute_leap_penalty(
                outputs, embeddings, q_values, batch.noise[RANDOM_ACTION_NOISE], coefficients.leap
            )
        return batch.compute_mean(per_step_loss), batch.compute_mean(q_values), -batch.compute_mean(log_probs)

    def run_critic_step(self, state: SACState, inputs: UpdateInputs) -> Tensor:
        coefficients = SACCoefficients._make(inputs.coefficients)
        gradient, (loss, window_errors) = self.compute_gradient(
            self.compute_critic_loss,
            self.build_batch(inputs),
            state.log_temperature.weights.exp(),
            coefficients,
            weights={
                "actor": state.actor.weights,
                "critic": state.critic.weights,
                "target_critic": state.target_critic,
            },
            with_respect_to="critic",
        )
        self.apply_gradient(state.critic, gradient, coefficients.critic_step_size, coefficients.max_grad_norm)
        state.target_critic.lerp_(state.critic.weights, coefficients.tau)
        return torch.cat([loss[None], window_errors])

    def run_actor_step(self, state: SACState, inputs: UpdateInputs) -> Tensor:
        coefficients = SACCoefficients._make(inputs.coefficients)
        temperature = state.log_temperature.weights.exp()
        gradient, (loss, mean_q, entropy) = self.compute_gradient(
            self.compute_actor_loss,
            self.build_batch(inputs),
            temperature,
            coefficients,
            weights={"actor": state.actor.weights, "critic": state.critic.weights},
            with_respect_to="actor",
        )
        self.apply_gradient(state.actor, gradient, coefficients.actor_step_size, coefficients.max_grad_norm)
        temperature_gradient = entropy - coefficients.target_entropy
        apply_adam_step(state.log_temperature, temperature_gradient, coefficients.actor_step_size)
        state.ema_actor.lerp_(state.actor.weights, coefficients.ema_rate)
        return torch.stack([loss, mean_q, entropy, temperature[0]])

    def get_critic_dependencies(self, state: SACState) -> list[Tensor]:
        return [state.actor.weights, state.log_temperature.weights]

    def create_state(self) -> SACState:
        return SACState(
            actor=Trainable.create(flatten_parameters(self.actor)),
            critic=Trainable.create(flatten_parameters(self.critic)),
            log_temperature=Trainable.create(torch.tensor([math.log(self.settings.initial_temperature)])),
            target_critic=flatten_parameters(self.target_critic),
            ema_actor=flatten_parameters(self.ema_actor),
        )

    def get_coefficients(self, update_indices: np.ndarray, critic_only: bool) -> SACCoefficients:
        settings = self.settings
        step_sizes = self.compute_step_sizes(update_indices, update_indices + 1)
        return SACCoefficients(
            actor_step_size=0.0 if critic_only else step_sizes,
            critic_step_size=step_sizes,
            ema_rate=self.compute_ema_rates(update_indices),
            tau=settings.tau,
            target_entropy=settings.entropy_per_action * self.actor.action_size,
            max_grad_norm=settings.max_grad_norm or 0.0,
            smoothness=settings.smoothness,
            leap=settings.leap,
            conservatism=settings.conservatism,
        )
