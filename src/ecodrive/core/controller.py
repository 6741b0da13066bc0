"""The interface that learned policies and baselines share."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ecodrive.core.serialization import PathLike
from ecodrive.core.spec import Spec


class ActionFunction(Protocol):
    """Chooses the actions of all envs at one step. It may keep state between calls."""

    def __call__(self, observations: np.ndarray, rewards: np.ndarray, first: np.ndarray, /) -> np.ndarray:
        """Return actions in the env's units, one row per env.

        Args:
            observations: One flat row per env.
            rewards: The rewards of the previous step.
            first: True for each env whose episode starts with this observation.
        """


@runtime_checkable
class Controller(Protocol):
    """Anything that can drive a vector env: a learned policy, a baseline or a class of your own.

    In `evaluate` and `trace`, a controller with a ``spec`` attribute (a `Spec`) observes the features that the spec
    names. Any other controller observes the env's default features, or exactly those passed as ``features=``.
    """

    def start(self, envs: Any, /) -> ActionFunction:
        """Return a function with fresh state that acts in ``envs``, which have just been reset."""


class ExportablePolicy(Controller, Protocol):
    """A learned policy, as the vehicles' export functions use it without importing torch."""

    spec: Spec

    def export_onnx(self, path: PathLike, to_physical: Callable[[Any], Any] | None = None) -> None:
        """Write one decision as an ONNX graph. ``to_physical`` maps the action tensor to the graph's output."""


def get_controller_spec(controller: Controller) -> Spec | None:
    """Return the spec that ``controller`` was trained with, or None if it declares none."""
    spec = getattr(controller, "spec", None)
    return spec if isinstance(spec, Spec) else None


def check_controller(controller: object) -> None:
    """Raise TypeError unless ``controller`` is a `Controller`."""
    if not hasattr(controller, "start"):
        raise TypeError(f"Expected a controller, such as agent.policy or a baseline, got {controller!r}")


def check_named_controllers(controllers: object) -> None:
    """Raise TypeError unless ``controllers`` is a non-empty mapping from names to controllers."""
    if not isinstance(controllers, Mapping) or not controllers:
        raise TypeError(
            f'controllers must name at least one controller, as in {{"sac": agent.policy}}, got {controllers!r}'
        )
    for controller in controllers.values():
        check_controller(controller)
