"""Stable-Baselines3's ``VecEnv`` interface over a Gymnasium vector env."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from ecodrive.core.rollout import get_autoreset_mode
from ecodrive.core.wrappers import changes_observations, unwrap_env

type Info = dict[str, Any]


class VecEnvAdapter(VecEnv):
    """Resets each env within the step that ends its episode, as SB3 expects.

    The attribute methods address the sub-envs of a ``SyncVectorEnv`` or ``AsyncVectorEnv``. Any other vector env is
    one object, so its attributes are shared, and can be set or called only for all envs at once.
    """

    def __init__(self, envs: VectorEnv) -> None:
        if envs.single_observation_space.shape is None:
            raise TypeError(f"Observations must be arrays, got the space {envs.single_observation_space}")
        self.envs = envs
        self._autoreset_mode = get_autoreset_mode(envs)
        self._wrappers = unwrap_env(envs)[1]
        self._actions = np.empty(0)
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        """Reset all envs, using the pending seed and options once."""
        options = self._options[0]
        if not all(data_equivalence(other, options, exact=True) for other in self._options):
            raise ValueError(f"A Gymnasium vector env takes the same options for all envs, got {self._options}")
        observations, info = self.envs.reset(seed=self._seeds[0], options=options or None)
        self.reset_infos = _split_info(info, self.num_envs)
        self._reset_seeds()
        self._reset_options()
        return np.array(observations)

    def step_async(self, actions: np.ndarray) -> None:
        """Keep a copy of ``actions``, which the env may therefore modify."""
        self._actions = np.array(actions)

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Info]]:
        """Step all envs, and return observations, rewards, done flags and one ``info`` per env."""
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        observations = np.array(observations)
        done = terminated | truncated
        infos = _split_info(info, self.num_envs)
        for index in np.flatnonzero(done):
            if self._autoreset_mode is AutoresetMode.SAME_STEP:
                terminal_observation = infos[index].pop("final_obs")
                self.reset_infos[index] = infos[index]
                infos[index] = infos[index].pop("final_info", {})
            else:
                terminal_observation = observations[index]
            infos[index]["terminal_observation"] = np.array(terminal_observation, observations.dtype)
        for env_info, is_truncated in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            env_info["TimeLimit.truncated"] = is_truncated
        if done.any() and self._autoreset_mode is not AutoresetMode.SAME_STEP:
            self._reset_done_envs(done, observations)
        return observations, np.array(rewards, np.float32), done, infos

    def close(self) -> None:
        """Close the envs."""
        self.envs.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        """Return one frame per env, or None for each without a ``render_mode``."""
        frames: Any = self.envs.render() if self.render_mode else None
        return [None] * self.num_envs if frames is None else list(frames)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return the attribute ``attr_name`` of each selected env."""
        if (parent := self._get_sub_env_parent(attr_name)) is not None:
            values = parent.call("get_wrapper_attr", attr_name)
        else:
            values = (getattr(self._find_attribute_owner(attr_name), attr_name),) * self.num_envs
        return [values[index] for index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Assign the attribute ``attr_name`` of each selected env."""
        envs = self.envs.unwrapped
        selected_indices = list(self._get_indices(indices))
        if isinstance(envs, SyncVectorEnv):
            for index in selected_indices:
                envs.envs[index].set_wrapper_attr(attr_name, value)
            return
        self._check_all_selected(selected_indices, attr_name)
        if isinstance(envs, AsyncVectorEnv):
            envs.set_attr(attr_name, [value] * self.num_envs)
        else:
            setattr(self._find_attribute_owner(attr_name), attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Call ``method_name`` on each selected env. A shared method is called once."""
        parent = self._get_sub_env_parent(method_name)
        if isinstance(parent, SyncVectorEnv):
            return [method(*method_args, **method_kwargs) for method in self.get_attr(method_name, indices)]
        selected_indices = list(self._get_indices(indices))
        self._check_all_selected(selected_indices, method_name)
        if parent is not None:
            results = parent.call(method_name, *method_args, **method_kwargs)
            return [results[index] for index in selected_indices]
        method = getattr(self._find_attribute_owner(method_name), method_name)
        return [method(*method_args, **method_kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        """Return whether each selected env is inside a ``wrapper_class``."""
        is_wrapped = any(isinstance(wrapper, wrapper_class) for wrapper in self._wrappers)
        return [is_wrapped for _ in self._get_indices(indices)]

    def _reset_done_envs(self, done: np.ndarray, observations: np.ndarray) -> None:
        """Start new episodes where ``done`` is set, and write their first observations into ``observations``."""
        reset_observations, info = self.envs.reset(options={"reset_mask": done.copy()})
        is_comparable = not any(map(changes_observations, self._wrappers))  # a wrapper may add fresh noise
        if is_comparable and not np.array_equal(reset_observations[~done], observations[~done], equal_nan=True):
            raise ValueError(
                f"{self.envs} ignores the reset option reset_mask. Create it with vectorization_mode='sync'"
            )
        observations[done] = reset_observations[done]
        reset_infos = _split_info(info, self.num_envs)
        for index in np.flatnonzero(done):
            self.reset_infos[index] = reset_infos[index]

    def _get_sub_env_parent(self, name: str) -> SyncVectorEnv | AsyncVectorEnv | None:
        """Return the vector env whose sub-envs all have the attribute ``name``, if there is one."""
        envs = self.envs.unwrapped
        # An AttributeError in a worker would shut an AsyncVectorEnv down.
        if isinstance(envs, SyncVectorEnv | AsyncVectorEnv) and all(envs.call("has_wrapper_attr", name)):
            return envs
        return None

    def _find_attribute_owner(self, name: str) -> VectorEnv:
        """Return the outermost vector wrapper that has the attribute ``name``, or else the innermost vector env."""
        envs = self.envs
        while isinstance(envs, VectorWrapper) and not hasattr(envs, name):
            envs = envs.env
        return envs

    def _check_all_selected(self, indices: list[int], name: str) -> None:
        if sorted(indices) != list(range(self.num_envs)):
            raise ValueError(f"{self.envs} can apply {name} only to all {self.num_envs} envs, got indices={indices}")


def _split_info(info: Info | list[Info], env_count: int) -> list[Info]:
    """Convert Gymnasium's dict of arrays, with ``_<key>`` masks, to one dict per env."""
    if isinstance(info, list):
        return [dict(env_info) for env_info in info]
    infos: list[Info] = [{} for _ in range(env_count)]
    for key, values in info.items():
        if key.startswith("_") and key[1:] in info:
            continue
        if isinstance(values, dict):
            values = _split_info(values, env_count)
        for index in np.flatnonzero(info.get(f"_{key}", np.ones(env_count))):
            infos[index][key] = values[index]
    return infos
