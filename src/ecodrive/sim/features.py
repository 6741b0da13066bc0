"""Named observations, computed in plain Python from a simulator's physical quantities."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ecodrive.core.controller import Controller, get_controller_spec
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_float, check_positive


class Quantities:
    """A simulator's physical quantities: one attribute per name, each an array with one value per env.

    The arrays are live, read-only views of the simulator's state. Copy one to keep it past the next step.
    """

    __slots__ = ("__dict__", "_hidden_fields", "_state")

    def __init__(self, state: np.ndarray, hidden_fields: Collection[str] = ()) -> None:
        self._state = state
        self._hidden_fields = hidden_fields
        for name in state.dtype.names or ():
            if name not in hidden_fields:
                column = state[name]
                column.flags.writeable = False
                setattr(self, name, column)

    def __getattr__(self, name: str) -> np.ndarray:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._hidden_fields:
            raise AttributeError(f"{name} is internal to the simulator. A vehicle cannot know it, so no feature may")
        raise AttributeError(f"There is no quantity {name!r}; the quantities are {', '.join(vars(self))}")

    def __reduce__(self) -> tuple[Any, ...]:
        # Copying the views would detach them from the copied state.
        return type(self), (self._state, self._hidden_fields)

    def __repr__(self) -> str:
        return f"Quantities({', '.join(vars(self))})"


type Reward = Callable[[Quantities], np.ndarray]


@dataclass(frozen=True)
class Feature:
    """One observation column: ``(compute(quantities) - center) / scale``.

    Attributes:
        name: The name by which policies and datasets find the column.
        compute: A function of the `Quantities` that returns one value per env. None reads the quantity ``name``.
        center: The physical value that maps to 0.
        scale: The physical difference that maps to 1.
    """

    name: str
    compute: Callable[[Quantities], np.ndarray] | None = None
    center: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        check_float("center", self.center)
        check_positive(self, "scale")


def resolve_features(requested: Sequence[str | Feature], built_in: Mapping[str, Feature]) -> list[Feature]:
    """Replace each name in ``requested`` by the built-in feature of that name.

    Raises:
        ValueError: If a name is not built in.
    """
    if isinstance(requested, str):
        raise TypeError(f"features must be a list, such as [{requested!r}]")
    unknown_names = [name for name in requested if isinstance(name, str) and name not in built_in]
    if unknown_names:
        raise ValueError(f"Unknown feature {', '.join(unknown_names)}; the built-in features are {', '.join(built_in)}")
    return [built_in[feature] if isinstance(feature, str) else feature for feature in requested]


def is_custom_feature(feature: Feature, built_in: Mapping[str, Feature]) -> bool:
    """Return whether ``feature`` is computed by a user's function."""
    if feature.compute is None:
        return False
    return feature.name not in built_in or feature.compute != built_in[feature.name].compute


def select_controller_features(
    controller: Controller,
    requested: Sequence[str | Feature],
    built_in: Mapping[str, Feature],
    default_names: Sequence[str],
) -> list[Feature]:
    """Return the observation columns that ``controller`` gets in an evaluation.

    A controller with a spec gets the features that it was trained with, in their order and scaling. A baseline that
    sets ``reads_observations = False`` gets one column. Any other gets ``requested``, or the defaults if that is empty.

    Raises:
        ValueError: If the controller needs a custom feature that is not in ``requested``.
    """
    requested_features = resolve_features(requested, built_in)
    spec = get_controller_spec(controller)
    if spec is not None:
        return _select_spec_features(spec, {feature.name: feature for feature in requested_features}, built_in)
    if not getattr(controller, "reads_observations", True):
        return [built_in[default_names[0]]]
    return requested_features or resolve_features(default_names, built_in)


def _select_spec_features(
    spec: Spec, requested: Mapping[str, Feature], built_in: Mapping[str, Feature]
) -> list[Feature]:
    if spec.wrappers:
        raise ValueError(
            f"The controller was trained under the wrappers {list(spec.wrappers)}, which this evaluation does not "
            "apply. Train it on the unwrapped env, and scale observations with Feature(center=, scale=)"
        )
    features = []
    for name, center, scale in zip(spec.features, spec.centers, spec.scales, strict=True):
        if spec.custom_features is None:
            feature = requested.get(name, built_in.get(name))
        elif name in spec.custom_features:
            feature = requested.get(name)
        else:
            feature = built_in.get(name, Feature(name))
        if feature is None:
            raise ValueError(f"Missing feature {name}; pass the Feature that was used in training in features=")
        features.append(replace(feature, center=center, scale=scale))
    return features
