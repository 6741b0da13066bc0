"""What an agent observes and does: named, scaled features and bounded actions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np

from ecodrive.core.wrappers import (
    PRESERVES_SPEC_ADVICE,
    AnyEnv,
    changes_actions,
    changes_observations,
    get_single_spaces,
    get_wrapper_names,
    iterate_sub_envs,
    unwrap_env,
)

type FeatureAdapter = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Spec:
    """The observations and actions of an env, as a policy or a dataset records them.

    Observation ``i`` is ``(features[i] in physical units - centers[i]) / scales[i]``.

    Attributes:
        features: The name of each observation column.
        centers: The physical value that each column maps to 0.
        scales: The physical difference that each column maps to 1.
        action_low: The lower bound of each action, in the env's units.
        action_high: The upper bound of each action.
        interval_s: The time between decisions, or None if the env does not state it.
        wrappers: The class names of the wrappers that change observations or actions, outermost first.
            None if unknown.
        custom_features: The features that a user's function computes. None if unknown.
        vehicle: The parameters of the truck or bus, as JSON. None for other envs, or if unknown.
    """

    features: tuple[str, ...]
    centers: tuple[float, ...]
    scales: tuple[float, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    interval_s: float | None = None
    wrappers: tuple[str, ...] | None = field(default=(), kw_only=True, compare=False)
    custom_features: tuple[str, ...] | None = field(default=None, kw_only=True, compare=False, repr=False)
    vehicle: str | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("features", "wrappers", "custom_features"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(getattr(self, name)))
        for name in ("centers", "scales", "action_low", "action_high"):
            object.__setattr__(self, name, tuple(float(value) for value in getattr(self, name)))
        if not len(set(self.features)) == len(self.features) == len(self.centers) == len(self.scales) > 0:
            raise ValueError(f"Each feature needs its own name, a center and a scale, got {self.features}")
        action_range = np.subtract(self.action_high, self.action_low)
        if not (np.isfinite(action_range) & (action_range > 0)).all():
            raise ValueError(
                f"Action bounds must be finite, with low < high, got {self.action_low} to {self.action_high}. "
                "Give the env a bounded action space, and remove any ClipAction wrapper: policies stay within bounds"
            )

    @classmethod
    def of(cls, env: AnyEnv | Spec) -> Spec:
        """Return the spec of any env with Box spaces.

        Features are numbered if the env does not name them, or if a wrapper transforms the observations.

        Raises:
            TypeError: If a space is not a Box, or the actions are not floating-point numbers.
            ValueError: If the action bounds are not finite, or sub-envs of a truck or bus differ in their spec.
        """
        if isinstance(env, Spec):
            return env
        inner_env, wrappers = unwrap_env(env)
        transforms = [wrapper for wrapper in wrappers if changes_observations(wrapper) or changes_actions(wrapper)]
        numbered = replace(cls.from_spaces(*get_single_spaces(env)), wrappers=get_wrapper_names(transforms))
        declared: Spec | None = getattr(inner_env, "agent_spec", None)
        if declared is None:
            return numbered
        _check_sub_envs_match(env)
        if any(map(changes_observations, transforms)):
            return replace(numbered, interval_s=declared.interval_s, vehicle=declared.vehicle)
        return replace(
            declared,
            action_low=numbered.action_low,
            action_high=numbered.action_high,
            wrappers=numbered.wrappers,
        )

    @classmethod
    def from_spaces(cls, observation_space: gym.Space, action_space: gym.Space) -> Spec:
        """Return a spec with numbered, unscaled features."""
        if not (isinstance(observation_space, gym.spaces.Box) and isinstance(action_space, gym.spaces.Box)):
            raise TypeError(f"Both spaces must be Box, got {observation_space} and {action_space}")
        if not np.issubdtype(action_space.dtype, np.floating):
            raise TypeError(
                f"Actions must be continuous, got the integer space {action_space}. "
                "Declare a float32 Box, and round the action in the env or in a gymnasium.ActionWrapper"
            )
        feature_count = observation_space.low.size
        return cls(
            features=_number_features(feature_count),
            centers=(0.0,) * feature_count,
            scales=(1.0,) * feature_count,
            action_low=tuple(action_space.low.ravel()),
            action_high=tuple(action_space.high.ravel()),
        )

    @property
    def observation_size(self) -> int:
        """The number of features."""
        return len(self.features)

    @property
    def action_size(self) -> int:
        """The number of action dimensions."""
        return len(self.action_low)

    @property
    def action_bias(self) -> np.ndarray:
        """The env action that the normalized action 0 stands for."""
        return (np.array(self.action_high, np.float32) + np.array(self.action_low, np.float32)) / 2

    @property
    def action_scale(self) -> np.ndarray:
        """Half the range of each env action."""
        return (np.array(self.action_high, np.float32) - np.array(self.action_low, np.float32)) / 2

    def normalize_actions(self, actions: np.ndarray) -> np.ndarray:
        """Map rows of actions from the env's units to [-1, 1]. Actions beyond the bounds are clipped."""
        bias, scale, _, _ = self._action_mapping
        return np.clip((actions - bias) / scale, -1, 1)

    def denormalize_actions(self, normalized_actions: np.ndarray) -> np.ndarray:
        """Map rows of actions from [-1, 1] to the env's units. Rounding never takes them out of bounds."""
        bias, scale, low, high = self._action_mapping
        return np.minimum(np.maximum(bias + scale * normalized_actions, low), high)

    def make_feature_adapter(self, source: Spec) -> FeatureAdapter:
        """Return a function that selects this spec's features by name from rows of ``source``, and rescales them.

        Raises:
            ValueError: If ``source`` lacks a feature, or differs in wrappers, action bounds or decision interval.
        """
        self._check_wrappers(source)
        self._check_features(source)
        if (self.action_low, self.action_high) != (source.action_low, source.action_high):
            raise ValueError(
                f"Expected actions from {self.action_low} to {self.action_high}, "
                f"got {source.action_low} to {source.action_high}"
            )
        if None not in (self.interval_s, source.interval_s) and self.interval_s != source.interval_s:
            raise ValueError(f"The decision interval must be {self.interval_s} s, got {source.interval_s} s")
        if self == source:
            return np.asarray
        source_columns = {name: column for column, name in enumerate(source.features)}
        columns = [source_columns[name] for name in self.features]
        gain = np.take(source.scales, columns) / self.scales
        offset = (np.take(source.centers, columns) - self.centers) / self.scales
        return partial(_select_and_rescale, columns, gain.astype(np.float32), offset.astype(np.float32))

    @cached_property
    def _action_mapping(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The bias, the scale, and the nearest float32 bounds that lie inside the action space."""
        low = np.array(self.action_low, np.float32)
        high = np.array(self.action_high, np.float32)
        inner_low = np.where(low < np.array(self.action_low), np.nextafter(low, high), low)
        inner_high = np.where(high > np.array(self.action_high), np.nextafter(high, low), high)
        return self.action_bias, self.action_scale, inner_low, inner_high

    def _check_wrappers(self, source: Spec) -> None:
        if self.wrappers is None or source.wrappers is None or self.wrappers == source.wrappers:
            return
        message = (
            f"Expected the observation and action wrappers {list(self.wrappers)}, as in training, "
            f"got {list(source.wrappers)}. Wrap the env as it was wrapped in training. {PRESERVES_SPEC_ADVICE}"
        )
        if not self.wrappers and self.custom_features is None:
            message += (
                ". Format version 1 does not record wrappers: if the policy or agent was trained on exactly this env, "
                "assign Spec.of(env) to its spec attribute"
            )
        raise ValueError(message)

    def _check_features(self, source: Spec) -> None:
        available_names = set(source.features)
        missing_names = [name for name in self.features if name not in available_names]
        if missing_names:
            raise ValueError(
                f"Missing feature {', '.join(missing_names)}; the available features are {', '.join(source.features)}"
            )
        if self.custom_features is None or source.custom_features is None:
            return
        conflicting_names = set(self.features) & (set(self.custom_features) ^ set(source.custom_features))
        if conflicting_names:
            raise ValueError(
                f"Feature {', '.join(sorted(conflicting_names))} has a custom compute function in only one of "
                "training and this env. Pass the Feature objects that were used in training as features="
            )


def migrate_spec_from_version_1(spec_fields: dict[str, Any]) -> dict[str, Any]:
    """Add the fields that format version 1 lacks.

    Named features count as an unwrapped truck or bus, although version 1 also named them under a wrapper.
    For numbered features the wrappers stay unknown.
    """
    features = tuple(spec_fields["features"])
    wrappers = None if features == _number_features(len(features)) else ()
    return spec_fields | {"wrappers": wrappers, "custom_features": None, "vehicle": None}


def _check_sub_envs_match(env: AnyEnv) -> None:
    """Raise ValueError if the sub-envs differ in more than their vehicles, since one spec describes them all."""
    specs = [Spec.of(sub_env) for sub_env in iterate_sub_envs(env)]
    for spec in specs[1:]:
        if (spec, spec.wrappers, spec.custom_features) != (specs[0], specs[0].wrappers, specs[0].custom_features):
            raise ValueError(
                "All sub-envs must have the same features, decision interval and observation and action wrappers, "
                f"got {specs[0]} and {spec}"
            )


def _number_features(feature_count: int) -> tuple[str, ...]:
    return tuple(f"observation_{index}" for index in range(feature_count))


def _select_and_rescale(columns: list[int], gain: np.ndarray, offset: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[..., columns] * gain + offset
