"""Step any Gymnasium env, in any autoreset mode, and return transitions that never span a reset."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ecodrive.core.controller import ActionFunction
from ecodrive.core.wrappers import (
    PRESERVES_SPEC_ADVICE,
    AnyEnv,
    changes_observations,
    get_wrapper_names,
    unwrap_env,
)

_API_CHECK_WRAPPER_TYPES = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


class Transition(NamedTuple):
    """One step of a vector env, with one row per env.

    Attributes:
        observations: The flat observations before the step.
        rewards: The rewards of the step.
        next_observations: The observations after the step, never those of a reset.
        terminated: Whether the episode reached a terminal state.
        done: Whether the episode terminated or was truncated.
        valid: False for envs that spent this step on an autoreset. Their rows are not transitions.
    """

    observations: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    valid: np.ndarray


def as_vector_env(env: AnyEnv) -> VectorEnv:
    """Return ``env`` itself if it is a vector env, and otherwise a vector env of size one that steps it."""
    if isinstance(env, VectorEnv):
        return env
    inner_env, wrappers = unwrap_env(env)
    if all(type(wrapper) in _API_CHECK_WRAPPER_TYPES for wrapper in wrappers):
        native_envs = getattr(inner_env, "native_vector_env", None)
        if native_envs is not None:
            return native_envs
    return SyncVectorEnv([lambda: env], copy=False, autoreset_mode=AutoresetMode.NEXT_STEP)


def get_autoreset_mode(envs: VectorEnv) -> AutoresetMode:
    """Return the autoreset mode of ``envs``. The attribute takes precedence, since metadata may be shared."""
    declared_mode = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared_mode))


class RolloutCollector:
    """Resets a vector env, steps it, and holds the arguments of the next `ActionFunction` call.

    Attributes:
        observations: The current flat observations.
        rewards: The rewards of the previous step.
        first: Whether each env's episode starts with the current observation.
    """

    def __init__(self, envs: VectorEnv, seed: int | None, options: dict[str, Any] | None = None) -> None:
        self.envs = envs
        self._autoreset_mode = get_autoreset_mode(envs)
        self._wrapper_monitor = _WrapperMonitor.create(envs)
        self.observations = _flatten_observations(envs.reset(seed=seed, options=options)[0])
        self.rewards = np.zeros(envs.num_envs, np.float32)
        self.first = np.ones(envs.num_envs, bool)
        self._awaiting_reset = np.zeros(envs.num_envs, bool)

    def compute_actions(self, action_function: ActionFunction) -> np.ndarray:
        """Call ``action_function`` on the current observations."""
        if self._wrapper_monitor is not None:
            self._wrapper_monitor.check_observation(self.observations[0])
        return action_function(self.observations, self.rewards, self.first)

    def step(self, actions: np.ndarray) -> Transition:
        """Step all envs with a copy of ``actions``, which an env may therefore modify.

        Raises:
            FloatingPointError: If an observation or a reward is not finite.
        """
        action_shape: Any = self.envs.action_space.shape
        raw_observations, raw_rewards, terminated, truncated, info = self.envs.step(
            np.array(actions).reshape(action_shape)
        )
        observations = _flatten_observations(raw_observations)
        rewards = np.array(raw_rewards, np.float32)
        _check_finite("reward", rewards)
        next_observations = observations
        done = terminated | truncated
        valid = ~self._awaiting_reset

        if self._autoreset_mode is AutoresetMode.NEXT_STEP:
            self.first = self._awaiting_reset
            self._awaiting_reset = done
        else:
            self.first = done
            if done.any() and self._autoreset_mode is AutoresetMode.SAME_STEP:
                next_observations = observations.copy()
                next_observations[done] = _get_final_observations(info, done)
            elif done.any():
                observations = _flatten_observations(self.envs.reset(options={"reset_mask": done.copy()})[0])

        transition = Transition(self.observations, rewards, next_observations, np.array(terminated), done, valid)
        self.observations = observations
        self.rewards = rewards
        return transition

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return the collector's own state, without the env's."""
        return {
            "observations": self.observations,
            "rewards": self.rewards,
            "first": self.first,
            "awaiting_reset": self._awaiting_reset,
        }

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Restore what `state_dict` returned."""
        self.observations = state["observations"].copy()
        self.rewards = state["rewards"].copy()
        self.first = state["first"].copy()
        self._awaiting_reset = state["awaiting_reset"].copy()


class _WrapperMonitor(NamedTuple):
    """Detects a user's plain ``Wrapper`` that changes named features, which neither its class nor its spaces show."""

    inner_env: Any
    wrapper_names: tuple[str, ...]

    @classmethod
    def create(cls, envs: VectorEnv) -> _WrapperMonitor | None:
        """Return a monitor, or None if there is nothing to monitor."""
        if isinstance(envs.unwrapped, AsyncVectorEnv):
            return None
        inner_env, wrappers = unwrap_env(envs)
        if not hasattr(inner_env, "get_last_observations"):
            return None
        if any(changes_observations(wrapper) or getattr(wrapper, "preserves_spec", False) for wrapper in wrappers):
            return None
        user_wrappers = [wrapper for wrapper in wrappers if not type(wrapper).__module__.startswith("gymnasium.")]
        return cls(inner_env, get_wrapper_names(user_wrappers)) if user_wrappers else None

    def check_observation(self, observation: np.ndarray) -> None:
        if not np.allclose(observation, self.inner_env.get_last_observations()[0], rtol=1e-3, atol=1e-3):
            raise ValueError(
                f"One of the wrappers {list(self.wrapper_names)} changes the observations without declaring it. "
                f"Derive it from gymnasium.ObservationWrapper or VectorObservationWrapper. {PRESERVES_SPEC_ADVICE}"
            )


def _get_final_observations(info: dict[str, Any] | list[dict[str, Any]], done: np.ndarray) -> np.ndarray:
    """Return the last observations of the episodes that ended. ``DictInfoToList`` makes ``info`` a list."""
    if isinstance(info, list):
        return _flatten_observations([info[env_index]["final_obs"] for env_index in np.flatnonzero(done)])
    return _flatten_observations(np.stack(info["final_obs"][done]))


def _flatten_observations(observations: Any) -> np.ndarray:
    rows = np.array(observations, np.float32).reshape(len(observations), -1)
    _check_finite("observation", rows)
    return rows


def _check_finite(name: str, values: np.ndarray) -> None:
    if np.isfinite(values).all():
        return
    env_index, *column = np.argwhere(~np.isfinite(values))[0]
    location = f" in column {column[0]}" if column else ""
    raise FloatingPointError(f"Env {env_index} returned a non-finite {name}{location}")
