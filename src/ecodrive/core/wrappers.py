"""Find the Gymnasium wrappers around an env, and tell which of them change observations or actions."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

type AnyEnv = gym.Env | VectorEnv
type AnyWrapper = gym.Wrapper | VectorWrapper

PRESERVES_SPEC_ADVICE = "If a wrapper keeps the order and units of the values, set preserves_spec = True on it"
_ACTION_REPEAT_WRAPPER_NAMES = ("MaxAndSkipObservation", "RepeatAction")


def unwrap_env(env: AnyEnv) -> tuple[Any, list[AnyWrapper]]:
    """Return the innermost env and the wrappers around it, outermost first.

    In a ``SyncVectorEnv`` or ``AsyncVectorEnv``, the first sub-env stands for all. The sub-envs of the latter live
    in other processes, so a closed local instance is returned.
    """
    wrappers: list[AnyWrapper] = []
    while True:
        if isinstance(env, gym.Wrapper | VectorWrapper):
            wrappers.append(env)
            env = env.env
        elif isinstance(env, SyncVectorEnv):
            env = env.envs[0]
        elif isinstance(env, AsyncVectorEnv):
            with closing(env.env_fns[0]()) as local_env:
                env = local_env
        else:
            return env, wrappers


def iterate_sub_envs(env: AnyEnv) -> Iterator[gym.Env]:
    """Yield the sub-envs of a ``SyncVectorEnv``, or a local instance from each factory of an ``AsyncVectorEnv``."""
    inner_env = env.unwrapped
    if isinstance(inner_env, SyncVectorEnv):
        yield from inner_env.envs
    elif isinstance(inner_env, AsyncVectorEnv):
        for make_env in {id(make_env): make_env for make_env in inner_env.env_fns}.values():
            with closing(make_env()) as local_env:
                yield local_env


def get_single_spaces(env: AnyEnv) -> tuple[gym.Space, gym.Space]:
    """Return the observation space and the action space of one env."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def preserves_spec(wrapper: AnyWrapper) -> bool:
    """Return whether ``wrapper`` is known to keep the order and units of observations and actions."""
    # Agents flatten observations themselves.
    return getattr(wrapper, "preserves_spec", False) or type(wrapper).__name__ == "FlattenObservation"


def changes_observations(wrapper: AnyWrapper) -> bool:
    """Return whether the class or the observation space of ``wrapper`` shows that it transforms observations."""
    if preserves_spec(wrapper):
        return False
    if isinstance(wrapper, gym.ObservationWrapper | gym.vector.VectorObservationWrapper):
        return True
    return get_single_spaces(wrapper)[0] != get_single_spaces(wrapper.env)[0]


def changes_actions(wrapper: AnyWrapper) -> bool:
    """Return whether the class or the action space of ``wrapper`` shows that it transforms or repeats actions."""
    if preserves_spec(wrapper):
        return False
    if isinstance(wrapper, gym.ActionWrapper | gym.vector.VectorActionWrapper):
        return True
    if type(wrapper).__name__ in _ACTION_REPEAT_WRAPPER_NAMES:
        return True
    return get_single_spaces(wrapper)[1] != get_single_spaces(wrapper.env)[1]


def get_wrapper_names(wrappers: list[AnyWrapper]) -> tuple[str, ...]:
    """Return the class names of ``wrappers``."""
    return tuple(type(wrapper).__name__ for wrapper in wrappers)
