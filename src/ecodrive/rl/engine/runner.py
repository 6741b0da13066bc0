"""Run the steps of an update side by side, on two threads.

An update consists of steps, such as the critic's and the actor's. Each step changes its own part of the state in
place. Updates run in blocks. Within a block a step reads the other steps' tensors from a snapshot taken at the
block's start, so the steps are independent and their order does not affect the result.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ecodrive.rl.engine import compiler
from ecodrive.rl.engine.compiler import TensorFunction

# For each step, whether it runs in each of a sequence of updates.
type Schedule = tuple[tuple[bool, ...], ...]


class UpdateStep(NamedTuple):
    """One step of an update.

    Attributes:
        function: ``function(state, inputs)`` changes the state in place, and returns a vector of statistics.
        get_shared_tensors: Returns the tensors of the state that this step reads and another step changes.
    """

    function: Callable[[Any, Any], Tensor]
    get_shared_tensors: Callable[[Any], Sequence[Tensor]]


class UpdateRunner:
    """Applies update steps to one state.

    Args:
        steps: The steps of an update.
        state: Nested named tuples of tensors.
        example_inputs: A named tuple of tensors like those that `run` will get.
        is_population: Whether the state, and the inputs after their first axis, have an axis of independent members.
    """

    def __init__(
        self, steps: Sequence[UpdateStep], state: Any, example_inputs: Any, is_population: bool = False
    ) -> None:
        state_tensors, state_structure = pytree.tree_flatten(state)
        self._examples = [*state_tensors, *(tensor[0] for tensor in example_inputs)]
        self._functions: list[TensorFunction] = [
            partial(_call_with_structure, step.function, state_structure, type(example_inputs)) for step in steps
        ]
        if is_population:
            member_examples = [tensor[0] for tensor in self._examples]
            self._functions = [compiler.vectorize_function(function, member_examples) for function in self._functions]
        self.is_compiled = False

        self._snapshots: list[tuple[Tensor, Tensor]] = []
        self._step_states: list[list[Tensor]] = []
        for step in steps:
            snapshots = {id(tensor): (tensor.clone(), tensor) for tensor in step.get_shared_tensors(state)}
            self._snapshots.extend(snapshots.values())
            self._step_states.append([snapshots.get(id(tensor), (tensor,))[0] for tensor in state_tensors])

    def compile(self, allow_bfloat16: bool, only_if_quick: bool) -> None:
        """Compile the steps. With ``only_if_quick``, steps that would compile for many minutes stay eager."""
        if only_if_quick:
            operation_counts = [compiler.count_operations(function, self._examples) for function in self._functions]
            if max(operation_counts) > compiler.MAX_COMPILED_OPERATIONS:
                return
        eager_functions = self._functions
        self._functions = [
            compiler.compile_function(function, self._examples, allow_bfloat16) for function in eager_functions
        ]
        self.is_compiled = self._functions != eager_functions

    def run(self, inputs: Sequence[Tensor], schedule: Schedule, executor: Executor | None = None) -> list[Tensor]:
        """Make one block of updates, one for each index along the first axis of ``inputs``.

        Args:
            inputs: The tensors of the named tuple that the steps take.
            schedule: The updates in which each step runs.
            executor: A worker for all steps but the first.

        Returns:
            For each step, the statistics of the updates in which it ran, stacked along a first axis.
        """
        inputs_by_update = list(zip(*(tensor.unbind() for tensor in inputs), strict=True))

        def run_step(step_index: int) -> Tensor:
            function = self._functions[step_index]
            statistics = [
                function(*self._step_states[step_index], *update_inputs)
                for update_inputs, is_due in zip(inputs_by_update, schedule[step_index], strict=True)
                if is_due
            ]
            return torch.stack(statistics) if statistics else inputs[0].new_empty(0)

        for snapshot, source in self._snapshots:
            snapshot.copy_(source)
        step_indices = range(len(self._functions))
        if executor is None:
            return [run_step(step_index) for step_index in step_indices]
        futures = [executor.submit(run_step, step_index) for step_index in step_indices[1:]]
        return [run_step(0), *(future.result() for future in futures)]


def map_tensors[S](function: Callable[..., Tensor], state: S, *other_states: S) -> S:
    """Apply ``function`` to the corresponding tensors of states with the same structure."""
    return pytree.tree_map(function, state, *other_states)


def _call_with_structure(
    function: Callable[[Any, Any], Tensor], state_structure: Any, inputs_type: Any, *tensors: Tensor
) -> Tensor:
    state_size = state_structure.num_leaves
    return function(pytree.tree_unflatten(tensors[:state_size], state_structure), inputs_type(*tensors[state_size:]))
