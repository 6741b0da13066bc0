"""A policy as an ONNX graph of one decision. It needs the ``onnx`` extra."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Protocol

import torch
from torch import Tensor, nn

from ecodrive.core.extras import import_extra
from ecodrive.core.serialization import PathLike
from ecodrive.core.spec import Spec
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.distributions import get_deterministic_actions

EXPORT_VERSION = "1"
ONNX_OPSET = 18
# The oldest IR version that has this opset, so that older runtimes accept the file.
ONNX_IR_VERSION = 8
# Larger magnitudes count as infinite. One comparison with this also detects NaN.
MAX_MAGNITUDE = 1e30


class _Policy(Protocol):
    spec: Spec
    actor: Actor
    return_decay: float


class _Decision(nn.Module):
    """Feature scaling, one step of the actor, and action scaling."""

    def __init__(self, policy: _Policy, to_physical: Callable[[Tensor], Tensor] | None) -> None:
        super().__init__()
        self.actor = deepcopy(policy.actor)
        self.return_decay = policy.return_decay
        self.to_physical = to_physical
        self.centers = torch.tensor(policy.spec.centers)
        self.scales = torch.tensor(policy.spec.scales)
        self.action_bias = torch.from_numpy(policy.spec.action_bias)
        self.action_scale = torch.from_numpy(policy.spec.action_scale)
        self.fallback_action = torch.tensor(0.0)
        if to_physical is None:
            self.fallback_action = self.fallback_action.clamp(
                torch.tensor(policy.spec.action_low), torch.tensor(policy.spec.action_high)
            )

    def forward(self, features: Tensor, reward: Tensor, previous_step: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        """``previous_step`` is ``[normalized action, decayed return]``, the graph's ``memory_0``."""
        observations = (features - self.centers) / self.scales
        decayed_return = self.return_decay * (previous_step[:, -1:] + torch.where(_is_finite(reward), reward, 0))
        step_inputs = torch.cat([observations, previous_step[:, :-1], decayed_return], 1)
        outputs, next_memory = self.actor.step(step_inputs, memory)
        normalized_actions = get_deterministic_actions(outputs)
        actions = self.action_bias + self.action_scale * normalized_actions
        if self.to_physical is not None:
            actions = self.to_physical(actions)
        next_step = torch.cat([normalized_actions, decayed_return], 1)

        # An invalid sample must neither reach the actuator nor stay in the memory.
        is_valid = _is_finite(torch.cat([observations, normalized_actions], 1)).all()
        memory_pairs = zip((next_step, *next_memory), (previous_step, *memory), strict=True)
        next_memories = [torch.where(is_valid, updated, previous) for updated, previous in memory_pairs]
        return torch.where(is_valid, actions, self.fallback_action), *next_memories


def _is_finite(values: Tensor) -> Tensor:
    return values.abs() < MAX_MAGNITUDE


def export_onnx(policy: _Policy, path: PathLike, to_physical: Callable[[Tensor], Tensor] | None = None) -> None:
    """Write one decision of ``policy`` as an ONNX graph with fixed shapes and standard operators.

    The inputs are ``features`` (unscaled, in the order of the metadata's ``features``), the last ``reward`` (only a
    Decision Transformer reads it) and ``memory_0`` onward. The outputs are ``action``, in the env's units, and
    ``next_memory_0`` onward. Start an episode with zeros in every memory, then feed the outputs back.

    If a feature is NaN or infinite, the memory is unchanged and the action is 0, or the bound that is nearest to 0.
    Such a reward counts as 0.

    Args:
        policy: A `Policy`. For a truck, `ecodrive.truck.export_onnx` gives rpm and Nm.
        path: The file to write.
        to_physical: A last function of the action tensor, which becomes part of the graph.

    Raises:
        ValueError: If a truck or bus policy was trained under wrappers, which the graph would lack.
    """
    onnx = import_extra("onnx", "onnx")
    import_extra("onnxscript", "onnx")
    spec = policy.spec
    if spec.wrappers and spec.vehicle is not None:
        raise ValueError(
            f"The policy was trained under the wrappers {list(spec.wrappers)}, so it does not use physical units. "
            "Train it on the unwrapped env, and scale observations with Feature(center=, scale=)"
        )
    memory = (torch.zeros(1, spec.action_size + 1), *policy.actor.initial_memory(1))
    memory_names = [f"memory_{index}" for index in range(len(memory))]
    with _silence_exporter():
        program = torch.onnx.export(
            _Decision(policy, to_physical).eval(),
            (torch.zeros(1, spec.observation_size), torch.zeros(1, 1), *memory),
            input_names=["features", "reward", *memory_names],
            output_names=["action", *(f"next_{name}" for name in memory_names)],
            opset_version=ONNX_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # These annotations need IR version 10, and the exporter records local file paths in them.
    graph = model.graph
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del element.metadata_props[:]
    model.ir_version = ONNX_IR_VERSION
    metadata = {
        "features": json.dumps(spec.features),
        "interval_s": str(spec.interval_s),
        "wrappers": json.dumps(spec.wrappers),
        "ecodrive_export_version": EXPORT_VERSION,
    }
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(previous_level)
