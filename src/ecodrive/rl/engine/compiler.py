"""Trace an update step, gradients and optimizer included, and compile it or batch it over a population.

Compiling relies on private parts of torch, which are imported on use because they load slowly.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from ecodrive.rl.engine.compile_cache import use_persistent_cache
from ecodrive.rl.engine.matmul_decompositions import get_matmul_decompositions

type TensorFunction = Callable[..., Tensor]

# A longer step, such as a GRU's over 100 time steps, would compile for many minutes.
MAX_COMPILED_OPERATIONS = 6_000
INDUCTOR_OPTIONS: dict[str, Any] = {
    "cpp_wrapper": True,  # one native call, which releases the GIL for the other step
    "cpp.enable_floating_point_contract_flag": "fast",
    "cpp.enable_tiling_heuristics": False,
    "size_asserts": False,
}


def compile_function(function: TensorFunction, examples: Sequence[Tensor], allow_bfloat16: bool) -> TensorFunction:
    """Return ``function`` compiled for CPU tensors like ``examples``, or unchanged, with a warning, if that fails."""
    try:
        from torch import _inductor
        from torch._inductor import inductor_prims  # noqa: F401  (defines an operator that the decompositions use)

        arguments: list[Any] = _clone_examples(examples)
        graph = _trace(function, arguments, get_matmul_decompositions(allow_bfloat16))
        with torch.no_grad(), use_persistent_cache():
            compiled = _inductor.standalone_compile(
                graph,
                arguments,
                dynamic_shapes="from_example_inputs",
                options={"config_patches": INDUCTOR_OPTIONS},
            )
    except Exception as error:  # no C++ compiler, an encoder that cannot be traced, or an incompatible torch
        reason = str(error).strip().partition("\n")[0]
        warnings.warn(f"Training continues without compiling, which failed: {reason}", stacklevel=2)
        return function
    return lambda *tensors: compiled(*tensors)[0]


def vectorize_function(function: TensorFunction, examples: Sequence[Tensor]) -> TensorFunction:
    """Return a function that applies ``function`` independently along a new first axis of every argument.

    ``torch.vmap`` cannot call autograd, so it maps a trace in which the backward pass is ordinary operations.
    """
    with _use_elementary_operators():
        graph = _trace(function, _clone_examples(examples), {})
    # Functionalizing removes in-place writes to temporaries, which would lack the new axis.
    functional_graph = _select_first_output(torch.func.functionalize(graph))
    graph = _trace(functional_graph, _clone_examples(examples), {torch.ops.aten.copy.default: _decompose_copy})
    return torch.vmap(_select_first_output(graph))


def count_operations(function: TensorFunction, examples: Sequence[Tensor]) -> int:
    """Return the number of tensor operations that compiling ``function`` would have to process."""
    arguments = _clone_examples(examples)
    with _OperationCounter() as counter:
        function(*arguments)
    return counter.operation_count


def _trace(function: TensorFunction, arguments: Sequence[Tensor], decompositions: dict[Any, Any]) -> Any:
    """Run ``function`` once, and return a graph of its operators whose output is a tuple of one tensor."""
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(lambda *tensors: (function(*tensors),), decompositions)(*arguments)
    for node in graph.graph.nodes:
        node.meta.clear()  # the tracer's fake tensors would conflict with the compiler's own
    return graph


def _decompose_copy(destination: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    """``vmap`` has no rule for the out-of-place copy, and would loop over the population."""
    return source.to(destination.dtype).expand_as(destination).contiguous()


def _select_first_output(function: Callable[..., Sequence[Tensor]]) -> TensorFunction:
    return lambda *tensors: function(*tensors)[0]


def _clone_examples(examples: Sequence[Tensor]) -> list[Tensor]:
    """Return copies for a trial run, since a step changes its arguments."""
    return [tensor.clone() for tensor in examples]


@contextmanager
def _use_elementary_operators() -> Iterator[None]:
    """Express recurrent layers and attention by operators that ``vmap`` can batch."""
    from torch._dispatch.python import enable_python_dispatcher

    with enable_python_dispatcher(), sdpa_kernel(SDPBackend.MATH):
        yield


class _OperationCounter(TorchDispatchMode):
    operation_count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operation_count += 1
        return func(*args, **kwargs or {})
