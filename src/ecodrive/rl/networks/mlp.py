"""An ensemble of multilayer perceptrons."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn


class EnsembleMLP(nn.Module):
    """Independent ReLU networks with one batched product per layer: ``(rows, in)`` to ``(size, rows, out)``."""

    def __init__(self, ensemble_size: int, *layer_sizes: int) -> None:
        super().__init__()
        self.ensemble_size = ensemble_size
        self.parameter_names: list[tuple[str, str]] = []
        for index, (fan_in, fan_out) in enumerate(pairwise(layer_sizes)):
            weight = torch.empty(ensemble_size, fan_in, fan_out).uniform_(-1, 1) / math.sqrt(fan_in)
            bias = torch.empty(ensemble_size, 1, fan_out).uniform_(-1, 1) / math.sqrt(fan_in)
            self.register_parameter(f"weight{index}", nn.Parameter(weight))
            self.register_parameter(f"bias{index}", nn.Parameter(bias))
            self.parameter_names.append((f"weight{index}", f"bias{index}"))

    def get_layer(self, index: int) -> tuple[Tensor, Tensor]:
        """Return the weight and the bias of a layer."""
        weight_name, bias_name = self.parameter_names[index]
        weight = self._parameters[weight_name]
        bias = self._parameters[bias_name]
        assert weight is not None and bias is not None
        return weight, bias

    def forward(self, inputs: Tensor) -> Tensor:
        activations = inputs.expand(self.ensemble_size, -1, -1)
        for index in range(len(self.parameter_names)):
            if index:
                activations = activations.relu()
            weight, bias = self.get_layer(index)
            activations = torch.bmm(activations, weight) + bias
        return activations
