"""Export a bus policy."""

from collections.abc import Callable
from typing import Any

from ecodrive.core.controller import ExportablePolicy
from ecodrive.core.serialization import PathLike


def export_onnx(policy: ExportablePolicy, path: PathLike, to_physical: Callable[[Any], Any] | None = None) -> None:
    """Write one control step of a policy as an ONNX graph, as `ecodrive.export_onnx` does.

    Args:
        policy: A learned policy. The graph's ``action`` output is its acceleration in m/s².
        path: The file to write.
        to_physical: A function of the action tensor, which is appended to the graph.
    """
    policy.export_onnx(path, to_physical)
