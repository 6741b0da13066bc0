"""Gymnasium's vector env interface over a `Simulator`."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ecodrive.core.copying import WritableAfterUnpickling
from ecodrive.core.jit import kernel
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_int
from ecodrive.sim.features import Feature, Quantities, Reward, is_custom_feature, resolve_features
from ecodrive.sim.observations import ObservationBuilder
from ecodrive.sim.simulator import RUNNING, TERMINATED, TRUNCATED, Simulator
from ecodrive.sim.vehicles import encode_vehicle

MAX_NUM_ENVS = 1_000_000
OBSERVATION_LIMIT = 1e6


class SimulatedVectorEnv[S: Simulator](WritableAfterUnpickling, VectorEnv):
    """Adds features, a reward, a step limit and next-step autoreset to a simulator.

    When episodes end, ``info`` has their totals, with Gymnasium's ``_<key>`` masks.

    Attributes:
        simulator: The physical system.
        quantities: Its state by name, as rewards and baselines read it.
        features: The observation columns.
        reward: The reward function.
        agent_spec: What `Spec.of` returns for this env.
    """

    def __init__(
        self,
        simulator: S,
        features: Sequence[str | Feature],
        built_in_features: Mapping[str, Feature],
        reward: Reward,
        max_episode_steps: int | None = None,
    ) -> None:
        if not callable(reward):
            raise TypeError(f"reward must be a function of the quantities, got {reward!r}")
        if max_episode_steps is not None:
            check_int("max_episode_steps", max_episode_steps)
        self.simulator = simulator
        self.features = tuple(resolve_features(features, built_in_features))
        self.reward = reward
        self.max_episode_steps = max_episode_steps
        self.metadata = self.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

        self.num_envs = len(simulator.state)
        self.single_action_space = simulator.action_space
        self.single_observation_space = gym.spaces.Box(-OBSERVATION_LIMIT, OBSERVATION_LIMIT, (len(self.features),))
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.agent_spec = Spec(
            features=tuple(feature.name for feature in self.features),
            centers=tuple(feature.center for feature in self.features),
            scales=tuple(feature.scale for feature in self.features),
            action_low=tuple(simulator.action_space.low),
            action_high=tuple(simulator.action_space.high),
            interval_s=simulator.interval_s,
            custom_features=tuple(
                feature.name for feature in self.features if is_custom_feature(feature, built_in_features)
            ),
            vehicle=encode_vehicle(simulator.vehicle),
        )

        self.reset_count = 0
        self._action_shape = (self.num_envs, self.agent_spec.action_size)
        self._status = np.zeros(self.num_envs, np.int8)
        self._episode_steps = np.zeros(self.num_envs, np.int64)
        self._ended_indices = np.zeros(0, np.int64)
        self._last_observations = np.zeros((self.num_envs, len(self.features)))
        self._create_state_views()

    @property
    def state(self) -> np.ndarray:
        """The quantities as the record array that kernels update."""
        return self.simulator.state

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start new episodes in all envs, or in those that ``options["reset_mask"]`` selects.

        Raises:
            ValueError: If the mask does not have one entry per env, or omits an env in the first reset.
        """
        env_indices = self._select_envs_to_reset((options or {}).get("reset_mask"))
        super().reset(seed=seed)
        if seed is not None and len(env_indices) == self.num_envs:
            self.simulator.rewind()
        if len(env_indices):
            self._start_episodes(env_indices)
        self._ended_indices = self._status.nonzero()[0]
        self.reset_count += 1
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step all envs. One whose episode ended in the previous step is reset instead, with reward 0.

        Raises:
            ValueError: If ``actions`` has the wrong shape or is not finite.
        """
        if not self.reset_count:
            raise gym.error.ResetNeeded("Call reset before step")
        actions = np.array(actions, float, order="C")
        if actions.shape != self._action_shape:
            raise ValueError(f"actions must have shape {self._action_shape}, got {actions.shape}")
        if not _is_all_finite(actions):
            raise ValueError(f"The action of env {np.argwhere(~np.isfinite(actions))[0, 0]} is not finite")

        status = self._status
        self.simulator.step(actions, status)
        if self.max_episode_steps is not None:
            self._episode_steps += 1
            status[(status == RUNNING) & (self._episode_steps >= self.max_episode_steps)] = TRUNCATED
        rewards = np.empty(self.num_envs)
        rewards[:] = self.reward(self.quantities)
        if len(self._ended_indices):
            self._start_episodes(self._ended_indices)
            rewards[self._ended_indices] = 0
        self._ended_indices = status.nonzero()[0]
        info = self._get_final_info() if len(self._ended_indices) else {}
        return self._observe(), rewards, status == TERMINATED, status == TRUNCATED, info

    def get_last_observations(self) -> np.ndarray:
        """Return the observations of the latest reset or step, unaffected by any wrapper."""
        return self._last_observations

    def get_config(self) -> dict[str, Any]:
        """Return every setting that decides the episodes, apart from the vehicle and the scaling in `agent_spec`."""
        custom_names = self.agent_spec.custom_features or ()
        return self.simulator.get_config() | {
            "max_episode_steps": self.max_episode_steps,
            "reward": self.reward,
            "features": [feature.compute for feature in self.features if feature.name in custom_names],
        }

    def state_dict(self) -> dict[str, Any] | None:
        """Return a copy of the state of all episodes, or None if it cannot be saved.

        SUMO's state cannot be saved, nor that of a subclass with its own ``step`` or ``reset``.
        """
        if not has_inherited_dynamics(self):
            return None
        simulator_state = self.simulator.state_dict()
        if simulator_state is None:
            return None
        return {
            "simulator": simulator_state,
            "rng": self.np_random.bit_generator.state,
            "status": self._status.copy(),
            "episode_steps": self._episode_steps.copy(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from what `state_dict` returned for an env with the same settings. Call `reset` first."""
        self.simulator.load_state_dict(state["simulator"])
        self.np_random.bit_generator.state = state["rng"]
        self._status[:] = state["status"]
        self._episode_steps[:] = state["episode_steps"]
        self._ended_indices = self._status.nonzero()[0]

    def close_extras(self, **_: Any) -> None:
        self.simulator.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("quantities", "_observation_builder")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._create_state_views()

    def _create_state_views(self) -> None:
        self.quantities = Quantities(self.simulator.state)
        self._observation_builder = ObservationBuilder(self.simulator, self.features)

    def _select_envs_to_reset(self, reset_mask: Any) -> np.ndarray:
        if reset_mask is None:
            return np.arange(self.num_envs)
        if np.shape(reset_mask) != (self.num_envs,):
            raise ValueError(f"reset_mask must have shape ({self.num_envs},), got {np.shape(reset_mask)}")
        env_indices = np.flatnonzero(reset_mask)
        if not self.reset_count and len(env_indices) < self.num_envs:
            raise ValueError("The first reset must include every env; call reset without reset_mask first")
        return env_indices

    def _start_episodes(self, env_indices: np.ndarray) -> None:
        self.simulator.reset(env_indices, self.np_random)
        self._status[env_indices] = RUNNING
        self._episode_steps[env_indices] = 0

    def _get_final_info(self) -> dict[str, np.ndarray]:
        info = {}
        for name, values in self.simulator.get_episode_totals().items():
            info[name] = values
            info[f"_{name}"] = self._status != RUNNING
        return info

    def _observe(self) -> np.ndarray:
        return self._observation_builder.compute_observations(self._last_observations)


def has_inherited_dynamics(env: Any) -> bool:
    """Return whether ``env`` uses ecodrive's own ``step`` and ``reset``, not a user's overrides."""
    return all(getattr(method, "__module__", "").startswith("ecodrive.") for method in (env.step, env.reset))


@kernel
def _is_all_finite(values: np.ndarray) -> bool:
    # For one env, NumPy's own check would take a large share of the step.
    return bool(np.isfinite(values).all())
