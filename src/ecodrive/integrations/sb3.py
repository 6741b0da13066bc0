"""Train Stable-Baselines3 (SB3) and SBX models on vector envs, and evaluate them. It needs the ``sb3`` extra."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from ecodrive.core.controller import ActionFunction, Controller
from ecodrive.core.extras import import_extra
from ecodrive.core.rollout import as_vector_env
from ecodrive.core.spec import Spec
from ecodrive.core.wrappers import PRESERVES_SPEC_ADVICE, AnyEnv

# Public functions quote these annotations, so that inspect.signature works although SB3 is not imported.
if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecEnv, VecNormalize

__all__ = ["make_controller", "make_vec_env"]


def make_vec_env(envs: AnyEnv) -> "VecEnv":  # noqa: UP037
    """Return SB3's ``VecEnv`` interface to a Gymnasium env or vector env, in any autoreset mode.

    An env whose episode ends is reset within the step. Its ``info`` then has ``terminal_observation``,
    ``TimeLimit.truncated``, the ``episode`` statistics that SB3 logs, and the env's own entries.

    Args:
        envs: The envs. The model's ``seed`` seeds their first reset.

    Returns:
        An adapter inside a ``VecMonitor``. Closing it closes ``envs``.

    Raises:
        TypeError: If ``envs`` is not a Gymnasium env, or its observations are not arrays.
    """
    vec_env = import_extra("stable_baselines3.common.vec_env", "sb3")
    # The adapter derives from a class of SB3, so it cannot be imported without the extra.
    from ecodrive.integrations.sb3_vec_env import VecEnvAdapter

    if not isinstance(envs, gym.Env | gym.vector.VectorEnv):
        raise TypeError(f"envs must be a Gymnasium env or vector env, got {envs!r}")
    return vec_env.VecMonitor(VecEnvAdapter(as_vector_env(envs)))


def make_controller(model: "BaseAlgorithm", envs: "AnyEnv | VecEnv | Spec") -> Controller:  # noqa: UP037
    """Return a controller that takes the deterministic actions of ``model``, for `evaluate`, `trace` or `collect`.

    It has the `Spec` of ``envs``, so an evaluation gives it the features and the vehicle of its training. It carries
    a recurrent model's state between steps, and applies the statistics of a ``VecNormalize`` without updating them.
    It refers to ``model``, so further training changes it.

    Args:
        model: A model of SB3, SB3-Contrib or SBX.
        envs: The envs that it was trained on, or what `make_vec_env` returned for them. SB3 saves a model without its
            ``VecNormalize``, so for a loaded model that was trained under one, pass the loaded ``VecNormalize``.

    Returns:
        The controller.

    Raises:
        TypeError: If ``model`` has no ``predict`` method.
        ValueError: If the spaces of ``model`` and ``envs`` differ, or if training used a ``VecEnvWrapper`` that the
            controller cannot reproduce, such as ``VecFrameStack``.
    """
    vec_env = import_extra("stable_baselines3.common.vec_env", "sb3")
    if not hasattr(model, "predict"):
        raise TypeError(f"model must be a Stable-Baselines3 model, got {model!r}")
    normalizer = _find_normalizer(model.get_env())
    source: Any = envs
    if isinstance(envs, vec_env.VecEnv):
        normalizer = _find_normalizer(envs) or normalizer
        source = _get_gymnasium_env(envs)
    spec = Spec.of(source)
    _check_spaces(model, spec)
    # An on-policy model has unnormalized observations on record only if it was trained under VecNormalize.
    if normalizer is None and hasattr(model, "rollout_buffer") and model._last_original_obs is not None:
        raise ValueError(
            "model was trained under VecNormalize, whose statistics SB3 saves separately. "
            "Pass VecNormalize.load(path, make_vec_env(envs)) as envs"
        )
    return ModelController(model, spec, normalizer)


@dataclass(frozen=True)
class ModelController:
    """An SB3 model as a `Controller`."""

    model: BaseAlgorithm
    spec: Spec
    normalizer: VecNormalize | None

    def start(self, envs: AnyEnv) -> ActionFunction:
        """Return a function with a fresh recurrent state that acts in ``envs``."""
        source = Spec.of(envs)
        adapt_features = self.spec.make_feature_adapter(source)
        observation_shape = self.model.observation_space.shape or ()
        state: tuple[np.ndarray, ...] | None = None

        def compute_actions(observations: np.ndarray, rewards: np.ndarray, first: np.ndarray) -> np.ndarray:
            nonlocal state
            rows = adapt_features(np.reshape(observations, (-1, source.observation_size)))
            inputs: Any = rows.reshape(len(rows), *observation_shape)
            if self.normalizer is not None:
                inputs = self.normalizer.normalize_obs(inputs)
            actions, state = self.model.predict(inputs, state=state, episode_start=np.array(first), deterministic=True)
            return actions.reshape(len(rows), -1)

        return compute_actions


def _find_normalizer(training_env: Any) -> VecNormalize | None:
    """Return the ``VecNormalize`` around ``training_env``, if any, after checking its other wrappers."""
    vec_env = import_extra("stable_baselines3.common.vec_env", "sb3")
    normalizer = None
    while isinstance(training_env, vec_env.VecEnvWrapper):
        wrapper_type = type(training_env)
        if isinstance(training_env, vec_env.VecNormalize) and normalizer is None:
            normalizer = training_env
        elif not (
            wrapper_type in (vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder)
            or vars(training_env).get("preserves_spec", getattr(wrapper_type, "preserves_spec", False))
        ):
            raise ValueError(
                f"The model was trained under {wrapper_type.__name__}, which the controller cannot reproduce. "
                f"{PRESERVES_SPEC_ADVICE}"
            )
        training_env = training_env.venv
    return normalizer


def _get_gymnasium_env(training_env: Any) -> AnyEnv:
    """Return the vector env of an adapter, or the first env of a ``DummyVecEnv``."""
    envs = getattr(training_env.unwrapped, "envs", None)
    if envs is None:
        raise TypeError(f"envs must be a Gymnasium env or come from make_vec_env, got {training_env.unwrapped!r}")
    return envs[0] if isinstance(envs, list) else envs


def _check_spaces(model: BaseAlgorithm, spec: Spec) -> None:
    model_spec = Spec.from_spaces(model.observation_space, model.action_space)
    if model_spec.observation_size != spec.observation_size:
        raise ValueError(f"model takes {model_spec.observation_size} features, but envs has {spec.observation_size}")
    if (model_spec.action_low, model_spec.action_high) != (spec.action_low, spec.action_high):
        raise ValueError(
            f"model has actions from {model_spec.action_low} to {model_spec.action_high}, "
            f"but envs has {spec.action_low} to {spec.action_high}"
        )
