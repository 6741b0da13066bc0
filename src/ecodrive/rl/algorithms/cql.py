"""Conservative Q-learning (Kumar et al., 2020): SAC with another critic loss.

    y        = R + gamma^n min_i Q_target_i(s', a')
    L_critic = mean_i [(Q_i(s, a) - y)^2 + conservatism (logsumexp_b Q_i(s, b) - Q_i(s, a))]

The candidates ``b`` are four uniform actions, one action of the policy, and the logged action ``a``. The target has
no entropy term, so that Q-values stay in the units of the rewards.
"""

import math

import torch
from torch import Tensor

from ecodrive.rl.algorithms.actor_critic import TrainingBatch
from ecodrive.rl.algorithms.sac import (
    ACTION_NOISE,
    NEXT_ACTION_NOISE,
    RANDOM_ACTION_NOISE,
    SACAlgorithm,
    SACCoefficients,
)
from ecodrive.rl.algorithms.settings import CQL_UNIFORM_ACTION_COUNT
from ecodrive.rl.networks.distributions import sample_actions


class CQLAlgorithm(SACAlgorithm):
    """CQL's critic loss, with SAC's actor loss and update steps."""

    def compute_next_values(self, batch: TrainingBatch, temperature: Tensor) -> Tensor:
        """Return ``min_i Q_target_i(s', a')``."""
        next_actions = sample_actions(self.actor(batch.next_window), batch.noise[NEXT_ACTION_NOISE])
        return self.target_critic.compute_min_q(self.target_critic.encode(batch.next_window), next_actions)

    def compute_per_step_critic_loss(
        self,
        batch: TrainingBatch,
        td_errors: Tensor,
        embeddings: Tensor,
        q_values: Tensor,
        coefficients: SACCoefficients,
    ) -> Tensor:
        """Return SAC's loss plus ``conservatism (logsumexp_b Q_i(s, b) - Q_i(s, a))``, for both critics."""
        td_loss = super().compute_per_step_critic_loss(batch, td_errors, embeddings, q_values, coefficients)
        # The normal distribution's CDF maps normal noise to uniform noise.
        uniform_actions = torch.erf(batch.noise[RANDOM_ACTION_NOISE:] / math.sqrt(2))
        policy_actions = sample_actions(self.actor(batch.window), batch.noise[ACTION_NOISE])
        sampled_actions = torch.cat([uniform_actions.flatten(0, 1), policy_actions])
        sample_count = CQL_UNIFORM_ACTION_COUNT + 1
        sampled_q = self.critic(embeddings.repeat(sample_count, 1), sampled_actions).view(2, sample_count, -1)
        candidate_q = torch.cat([sampled_q, q_values[:, None]], 1)
        return td_loss + coefficients.conservatism * (candidate_q.logsumexp(1) - q_values)
