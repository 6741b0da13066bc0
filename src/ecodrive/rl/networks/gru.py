"""The recurrent encoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ecodrive.core.validation import check_int
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.window import Window


@dataclass(frozen=True)
class GRU(Encoder):
    """Gated recurrent units over the last ``context`` observations and previous actions.

    The hidden state starts from zero in each window. The output is joined with the current observation.

    Attributes:
        context: The window's length.
        width: The size of the hidden state.
        layers: The number of stacked GRU layers.
    """

    context: int = 10
    width: int = 128
    layers: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("width", self.width)
        check_int("layers", self.layers)

    def build(self, observation_size: int, action_size: int) -> nn.Module:
        """Return a new recurrent module."""
        return _WindowedGRU(self, observation_size + action_size)


class _WindowedGRU(nn.Module):
    def __init__(self, settings: GRU, input_size: int) -> None:
        super().__init__()
        self.context = settings.context
        self.gru = nn.GRU(input_size, settings.width, settings.layers, batch_first=True)

    def forward(self, window: Window) -> Tensor:
        inputs = torch.cat([window.observations, window.previous_actions], -1)
        # Rotating the padding to the end keeps it out of the hidden state without a loop in Python.
        padding_counts = (~window.mask).sum(1, keepdim=True)
        rotated_outputs, _ = self.gru(_rotate_left(inputs, padding_counts))
        outputs = _rotate_left(rotated_outputs, -padding_counts)
        return torch.cat([outputs, window.observations], -1)

    def initial_memory(self, batch_size: int) -> tuple[Tensor, ...]:
        return (torch.zeros(batch_size, self.gru.num_layers, self.context - 1, self.gru.hidden_size),)

    def step(self, latest: Window, memory: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Advance one hidden state for each of the ``context`` windows that contain this step.

        The oldest state has then seen exactly one training window, at the cost of one batched GRU cell per layer.
        """
        batch_size = len(latest.mask)
        hidden_states = F.pad(memory[0], (0, 0, 0, 1))
        inputs = torch.cat([latest.observations, latest.previous_actions], -1)
        activations = inputs.expand(-1, self.context, -1).flatten(0, 1)
        next_hidden_states = []
        for layer, weights in enumerate(self.gru.all_weights):
            activations = torch.gru_cell(activations, hidden_states[:, layer].flatten(0, 1), *weights)
            next_hidden_states.append(activations.view(batch_size, self.context, -1))
        encoded = torch.cat([next_hidden_states[-1][:, :1], latest.observations], -1)
        return encoded, (torch.stack(next_hidden_states, 1)[:, :, 1:],)


def _rotate_left(values: Tensor, shifts: Tensor) -> Tensor:
    """Rotate each sequence of ``(batch, steps, width)`` by its own number of steps."""
    batch_size, step_count = values.shape[:2]
    source_steps = (torch.arange(step_count, device=values.device) + shifts) % step_count
    source_rows = source_steps + step_count * torch.arange(batch_size, device=values.device)[:, None]
    return values.flatten(0, 1).index_select(0, source_rows.flatten()).view(batch_size, step_count, -1)
