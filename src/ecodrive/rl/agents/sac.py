"""The SAC agent."""

import math
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F

from ecodrive.core.validation import check_int
from ecodrive.rl.agents.base import ActorCriticAgent
from ecodrive.rl.algorithms.cql import CQLAlgorithm
from ecodrive.rl.algorithms.sac import SACAlgorithm
from ecodrive.rl.algorithms.settings import SACSettings
from ecodrive.rl.engine.devices import to_device
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.critic import Critic
from ecodrive.rl.networks.distributions import sample_actions
from ecodrive.rl.policy_runner import ActionSelector, select_sampled_actions

VALUE_BATCH_SIZE = 4_096


class SAC(ActorCriticAgent[SACSettings]):
    """Soft Actor-Critic with twin critics, automatic entropy tuning and n-step returns, for any env with Box spaces.

    `update` returns the metrics ``critic_loss``, ``actor_loss``, ``q``, ``entropy`` and ``temperature``.

    Args:
        env: A Gymnasium env, a vector env, or a `Spec`. Only its spec is read.
        actor: `FFN` (the default), `GRU`, `DT` or an `Encoder` of your own.
        critic: Likewise. Its context may differ from the actor's.
        seed: Fixes the initial weights, the exploration and the episodes of `train`.
        device: The torch device of the networks.
        **settings: Any field of `SACSettings`.
    """

    algorithm_name = "SAC"
    settings_type = SACSettings

    @torch.no_grad()
    def values(self, observations: np.ndarray, samples: int) -> np.ndarray:
        """Estimate state values as the mean of both critics' Q over sampled actions.

        Args:
            observations: Scaled features, one row per state. Each is taken as an episode's first observation.
            samples: The number of actions per state.
        """
        check_int("samples", samples)
        actor = self.algorithm.actor
        critic = self.algorithm.critic
        values = []
        for batch in torch.tensor(observations, dtype=torch.float32).split(VALUE_BATCH_SIZE):
            step_inputs = F.pad(batch, (0, self.spec.action_size + 1))[:, None].to(self.device)
            window = actor.build_window(step_inputs, torch.ones(len(batch), dtype=torch.long, device=self.device))
            outputs = actor(window)
            embeddings = critic.encode(window)
            noise = self.rng.standard_normal((samples, len(batch), self.spec.action_size), np.float32)
            q_values = [
                critic(embeddings, sample_actions(outputs, sample_noise)).mean(0)
                for sample_noise in to_device(noise, self.device)
            ]
            values.append(torch.stack(q_values).mean(0))
        return torch.cat(values).cpu().numpy().astype(float)

    def _create_algorithm(self, actor: Actor, critic: Critic, settings: SACSettings) -> SACAlgorithm:
        algorithm_type = CQLAlgorithm if settings.conservatism else SACAlgorithm
        return algorithm_type(actor, critic, settings)

    def _get_exploration(self) -> ActionSelector:
        return partial(select_sampled_actions, self.rng)

    def _change_settings(self, settings: SACSettings) -> None:
        if settings.initial_temperature != self.settings.initial_temperature:
            if self.updates:
                raise ValueError(
                    f"initial_temperature cannot change after the first update, got {settings.initial_temperature}"
                )
            self.train_state.log_temperature.weights.fill_(math.log(settings.initial_temperature))
        super()._change_settings(settings)
