"""A module's parameters as one flat vector, so that Adam, clipping and averaging are whole-vector operations."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class FunctionalModule(nn.Module):
    """A container of networks whose methods can be evaluated, and differentiated, at given flat weights."""

    def forward(self, method: Callable[..., Any], *args: Any) -> Any:
        # functional_call substitutes parameters only for the duration of a forward call.
        return method(*args)

    def compute_gradient(
        self,
        loss_method: Callable[..., tuple[Tensor, ...]],
        *args: Any,
        weights: Mapping[str, Tensor],
        with_respect_to: str,
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Differentiate the first output of ``loss_method(*args)``.

        Args:
            loss_method: A method of this module that returns the loss, followed by any statistics.
            *args: Its arguments.
            weights: The flat weights of each network that it uses, by attribute name.
            with_respect_to: The network whose gradient is needed.

        Returns:
            The flat gradient, and the detached outputs of ``loss_method``.
        """
        with torch.enable_grad():
            leaf = weights[with_respect_to].detach().requires_grad_()
            parameters: dict[str, Tensor] = {}
            for name, flat_weights in {**weights, with_respect_to: leaf}.items():
                parameters |= split_into_parameters(getattr(self, name), flat_weights, prefix=f"{name}.")
            outputs = torch.func.functional_call(self, parameters, (loss_method, *args))
            (gradient,) = torch.autograd.grad(outputs[0], leaf)
        return gradient, tuple(output.detach() for output in outputs)


def flatten_parameters(module: nn.Module) -> Tensor:
    """Return a new vector with the values of the module's trainable parameters."""
    return torch.cat([parameter.detach().flatten() for parameter in _get_trainable_parameters(module).values()])


def bind_parameters(module: nn.Module, flat_weights: Tensor) -> None:
    """Make the module's trainable parameters views of ``flat_weights``."""
    views = split_into_parameters(module, flat_weights)
    for name, parameter in _get_trainable_parameters(module).items():
        parameter.data = views[name]


def split_into_parameters(module: nn.Module, flat_weights: Tensor, prefix: str = "") -> dict[str, Tensor]:
    """Return views of ``flat_weights`` with the names and shapes of the module's trainable parameters."""
    parameters = _get_trainable_parameters(module)
    pieces = flat_weights.split([parameter.numel() for parameter in parameters.values()])
    return {
        prefix + name: piece.view(parameter.shape)
        for (name, parameter), piece in zip(parameters.items(), pieces, strict=True)
    }


def copy_with_shared_parameters[M: nn.Module](module: M) -> M:
    """Return new module objects around the same tensors.

    `FunctionalModule.compute_gradient` temporarily replaces a module's parameters, so each thread needs its own copy.
    """
    return deepcopy(module, {id(tensor): tensor for tensor in (*module.parameters(), *module.buffers())})


def get_module_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    """Return copies of the module's parameters and persistent buffers, by name."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def set_module_arrays(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Copy what `get_module_arrays` returned into the module's existing tensors."""
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


def _get_trainable_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
