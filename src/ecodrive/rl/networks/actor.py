"""The actor: an encoder, then an MLP that outputs the parameters of the action distribution."""

import torch
from torch import Tensor

from ecodrive.core.spec import Spec
from ecodrive.rl.networks.distributions import compute_unbounded_log_std
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.encoder_network import EncoderNetwork
from ecodrive.rl.networks.ffn import CurrentObservation
from ecodrive.rl.networks.mlp import EnsembleMLP
from ecodrive.rl.networks.window import Window, build_window

type Memory = tuple[Tensor, ...]


class Actor(EncoderNetwork):
    """Maps history to ``[mean, unbounded log-std]`` of a tanh-squashed Gaussian; see `distributions`."""

    return_normalization: Tensor  # [target, scale] of the return-to-go

    def __init__(self, encoder: Encoder, spec: Spec) -> None:
        super().__init__(encoder, spec)
        self.head = EnsembleMLP(1, self.embedding_size, *encoder.hidden, 2 * spec.action_size)
        self.register_buffer("return_normalization", torch.tensor([0.0, 1.0]))

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return self.return_normalization.device

    @torch.no_grad()
    def set_constant_std(self, std: float) -> None:
        """Make the Gaussian's standard deviation ``std`` for every input."""
        weight, bias = self.head.get_layer(-1)
        weight[..., self.action_size :] = 0
        bias[..., self.action_size :] = compute_unbounded_log_std(std)

    def build_window(self, step_inputs: Tensor, lengths: Tensor) -> Window:
        """Return the window of packed steps, with this actor's return-to-go."""
        return build_window(step_inputs, lengths, self.observation_size, self.return_normalization)

    def forward(self, window: Window) -> Tensor:
        """Return the distribution parameters of every step, ``(batch * steps, 2 * actions)``."""
        return self.head(self.encode(window))[0]

    def initial_memory(self, batch_size: int) -> Memory:
        """Return zeros with the batch axis first, so that zeroing an env's rows starts its episode."""
        if hasattr(self.encoder, "step"):
            return self.encoder.initial_memory(batch_size)  # type: ignore[operator]
        if self.context == 1:
            return ()
        past_step_inputs = torch.zeros(batch_size, self.context - 1, self.step_input_size)
        return past_step_inputs, torch.zeros(batch_size, dtype=torch.long)

    def step(self, step_inputs: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """Return what `forward` gives at the newest step, and the next memory, from one input row per env."""
        if isinstance(self.encoder, CurrentObservation):
            # Building a window would take as long as the network itself.
            return self.head(step_inputs[:, : self.observation_size])[0], memory
        step_inputs = step_inputs[:, None]
        lengths = torch.ones(len(step_inputs), dtype=torch.long, device=step_inputs.device)
        if hasattr(self.encoder, "step"):
            latest = self.build_window(step_inputs, lengths)
            embeddings, memory = self.encoder.step(latest, memory)  # type: ignore[operator]
        else:
            if memory:
                past_step_inputs, past_lengths = memory
                step_inputs = torch.cat([past_step_inputs, step_inputs], 1)
                lengths = (past_lengths + 1).clamp(max=self.context)
                memory = (step_inputs[:, 1:], lengths)
            embeddings = self._run_encoder(self.build_window(step_inputs, lengths))
        return self.head(embeddings[:, -1])[0], memory
