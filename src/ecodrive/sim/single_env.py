"""Gymnasium's single-env interface over a simulated vector env of size one."""

from typing import Any

import gymnasium as gym
import numpy as np

from ecodrive.core.wrappers import PRESERVES_SPEC_ADVICE, AnyEnv, changes_actions, get_wrapper_names, unwrap_env
from ecodrive.sim.features import Quantities
from ecodrive.sim.vector_env import SimulatedVectorEnv, has_inherited_dynamics


class SingleEnv(gym.Env):
    """One env. When an episode ends, ``info`` has its totals.

    Attributes:
        vector: The vector env of size one that does the work.
        agent_spec: What `Spec.of` returns for this env.
    """

    def __init__(self, vector: SimulatedVectorEnv) -> None:
        self.vector = vector
        self.agent_spec = vector.agent_spec
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self.render_mode = vector.render_mode

    @property
    def quantities(self) -> Quantities:
        """The simulator's state by name."""
        return self.vector.quantities

    @property
    def native_vector_env(self) -> SimulatedVectorEnv | None:
        """The vector env that can be stepped in place of this env, or None if a subclass overrides the dynamics."""
        return self.vector if has_inherited_dynamics(self) else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start a new episode."""
        super().reset(seed=seed)
        if seed is not None:
            self.vector.simulator.rewind()
        self.vector.np_random = self.np_random
        observations, info = self.vector.reset(options=options)
        return observations[0], info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Apply one action."""
        observations, rewards, terminated, truncated, info = self.vector.step([action])
        if info:
            info = {name: values.item() for name, values in info.items() if not name.startswith("_")}
        return observations[0], rewards.item(), terminated.item(), truncated.item(), info

    def get_last_observations(self) -> np.ndarray:
        """Return the latest observation as one row, unaffected by any wrapper."""
        return self.vector.get_last_observations()

    def get_config(self) -> dict[str, Any]:
        """Return every setting that decides the episodes, as `SimulatedVectorEnv.get_config` does."""
        return self.vector.get_config()

    def render(self) -> Any:
        """Return the current frame, or None without a ``render_mode``."""
        frames = self.vector.render() if self.render_mode else None
        return frames[0] if frames else None

    def close(self) -> None:
        """Release the simulator's resources."""
        self.vector.close()


def get_simulated_env[E: SimulatedVectorEnv](envs: AnyEnv, env_type: type[E]) -> E:
    """Return the env of ``env_type`` inside ``envs``, for a baseline that reads its quantities.

    Raises:
        TypeError: If ``envs`` is not one such env in this process.
        ValueError: If a wrapper changes the actions, which baselines give in the env's own units.
    """
    inner_env, wrappers = unwrap_env(envs)
    if isinstance(inner_env, SingleEnv):
        inner_env = inner_env.vector
    is_local = not isinstance(envs.unwrapped, gym.vector.AsyncVectorEnv)
    if not (isinstance(inner_env, env_type) and is_local and inner_env.num_envs == getattr(envs, "num_envs", 1)):
        raise TypeError(f"This baseline needs a {env_type.__name__} from gym.make or gym.make_vec, got {envs}")
    action_wrappers = [wrapper for wrapper in wrappers if changes_actions(wrapper)]
    if action_wrappers:
        raise ValueError(
            f"A baseline acts in the env's own units, so it cannot run under {list(get_wrapper_names(action_wrappers))}"
            f". {PRESERVES_SPEC_ADVICE}"
        )
    return inner_env
