"""The TD3 agent."""

import math

import torch
from torch import Tensor

from ecodrive.rl.agents.base import ActorCriticAgent
from ecodrive.rl.algorithms.settings import TD3Settings
from ecodrive.rl.algorithms.td3 import TD3Algorithm
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.critic import Critic
from ecodrive.rl.networks.distributions import get_deterministic_actions
from ecodrive.rl.policy_runner import ActionSelector, draw_noise


class TD3(ActorCriticAgent[TD3Settings]):
    """Twin Delayed DDPG with n-step returns, for any env with Box spaces.

    It explores with uniform actions until its first update, and with Gaussian action noise after that. `update`
    returns the metrics ``critic_loss``, ``actor_loss`` and ``q``.

    Args:
        env: A Gymnasium env, a vector env, or a `Spec`. Only its spec is read.
        actor: `FFN` (the default), `GRU`, `DT` or an `Encoder` of your own.
        critic: Likewise. Its context may differ from the actor's.
        seed: Fixes the initial weights, the exploration and the episodes of `train`.
        device: The torch device of the networks.
        **settings: Any field of `TD3Settings`.
    """

    algorithm_name = "TD3"
    settings_type = TD3Settings

    def _create_algorithm(self, actor: Actor, critic: Critic, settings: TD3Settings) -> TD3Algorithm:
        # TD3 does not train the log-std. A constant one lets Policy.start(rng=) sample with the exploration noise.
        actor.set_constant_std(settings.exploration_noise)
        return TD3Algorithm(actor, critic, settings)

    def _get_exploration(self) -> ActionSelector:
        return self._select_noisy_actions

    def _select_noisy_actions(self, outputs: Tensor) -> Tensor:
        noise = draw_noise(self.rng, outputs)
        if not self.updates:
            # The normal distribution's CDF maps normal noise to uniform noise.
            return torch.erf(noise / math.sqrt(2))
        return (get_deterministic_actions(outputs) + self.settings.exploration_noise * noise).clamp(-1, 1)
