"""The twin critic."""

import torch
from torch import Tensor

from ecodrive.core.spec import Spec
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.encoder_network import EncoderNetwork
from ecodrive.rl.networks.mlp import EnsembleMLP


class Critic(EncoderNetwork):
    """Two Q heads on one shared embedding of the history, so another action costs only a pass through the heads."""

    def __init__(self, encoder: Encoder, spec: Spec) -> None:
        super().__init__(encoder, spec)
        if not encoder.hidden:
            raise ValueError("A critic needs at least one hidden layer to combine history and action, got hidden=()")
        self.head = EnsembleMLP(2, self.embedding_size + spec.action_size, *encoder.hidden, 1)

    def forward(self, embeddings: Tensor, actions: Tensor) -> Tensor:
        """Return both Q-values of each row, ``(2, rows)``."""
        return self.head(torch.cat([embeddings, actions], -1))[..., 0]

    def compute_min_q(self, embeddings: Tensor, actions: Tensor) -> Tensor:
        """Return ``min(Q1, Q2)`` of each row, as in clipped double Q-learning."""
        return torch.minimum(*self(embeddings, actions))
