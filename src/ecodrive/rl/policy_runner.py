"""Run an actor step by step, with each env's recent history."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from ecodrive.core.copying import WritableAfterUnpickling
from ecodrive.core.spec import Spec
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl.engine.threads import use_torch_threads
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.distributions import sample_actions

# Maps an actor's outputs, on the CPU, to actions in [-1, 1].
type ActionSelector = Callable[[Tensor], Tensor]


class PolicyRunner(WritableAfterUnpickling):
    """The `ActionFunction` of a policy. Call it once per step."""

    def __init__(
        self, spec: Spec, actor: Actor, return_decay: float, env: AnyEnv | None, select_actions: ActionSelector
    ) -> None:
        self._env_spec = spec if env is None else Spec.of(env)
        self._adapt_features = spec.make_feature_adapter(self._env_spec)
        self._actor = actor
        self._return_decay = return_decay
        self._select_actions = select_actions
        self._num_envs = env.num_envs if isinstance(env, VectorEnv) else 1
        self._action_shape: Any = (-1,) if env is None else env.action_space.shape
        self._step_inputs = np.zeros((self._num_envs, actor.step_input_size), np.float32)
        self._memory = actor.initial_memory(self._num_envs)

    def __call__(self, observations: np.ndarray, rewards: Any = 0.0, first: Any = False) -> np.ndarray:
        """Return the next actions, in the env's units.

        Args:
            observations: Scaled features as the env gives them, one row per env.
            rewards: The rewards of the previous step. Only an online Decision Transformer reads them.
            first: True for each env that starts an episode, which clears its history.
        """
        observations = np.asarray(observations)
        feature_count = self._env_spec.observation_size
        if observations.size != self._num_envs * feature_count or not np.isfinite(observations).all():
            raise ValueError(
                f"Expected {feature_count} finite features for each of {self._num_envs} envs, got {observations}"
            )
        observation_size = self._actor.observation_size
        step_inputs = self._step_inputs
        step_inputs[:, :observation_size] = self._adapt_features(observations.reshape(self._num_envs, -1))
        step_inputs[:, -1] = self._return_decay * (step_inputs[:, -1] + rewards)
        # Threads gain nothing at this size, and on a busy machine they wait for each other at every layer.
        with torch.inference_mode(), use_torch_threads(1):
            if np.count_nonzero(first):
                self._clear_history(np.flatnonzero(np.broadcast_to(first, self._num_envs)))
            outputs = self._step_actor(torch.from_numpy(step_inputs))
            step_inputs[:, observation_size:-1] = self._select_actions(outputs).numpy()
        return self._env_spec.denormalize_actions(self.normalized_actions).reshape(self._action_shape)

    @property
    def normalized_actions(self) -> np.ndarray:
        """The latest actions in [-1, 1], one row per env."""
        return self._step_inputs[:, self._actor.observation_size : -1]

    def state_dict(self) -> dict[str, Any]:
        """Return each env's history."""
        return {"step_inputs": self._step_inputs, "memory": [tensor.cpu().numpy() for tensor in self._memory]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self._step_inputs[:] = state["step_inputs"]
        self._memory = tuple(torch.tensor(array) for array in state["memory"])

    def _clear_history(self, env_indices: np.ndarray) -> None:
        self._step_inputs[env_indices, self._actor.observation_size :] = 0
        for tensor in self._memory:
            tensor[env_indices] = 0

    def _step_actor(self, step_inputs: Tensor) -> Tensor:
        device = self._actor.device
        memory = tuple(tensor.to(device) for tensor in self._memory)
        outputs, self._memory = self._actor.step(step_inputs.to(device), memory)
        return outputs.cpu()


def draw_noise(rng: np.random.Generator, outputs: Tensor) -> Tensor:
    """Return standard normal noise with the shape of the actions that belong to ``outputs``."""
    return torch.from_numpy(rng.standard_normal((len(outputs), outputs.shape[1] // 2), np.float32))


def select_sampled_actions(rng: np.random.Generator, outputs: Tensor) -> Tensor:
    """Sample from the actor's distribution."""
    return sample_actions(outputs, draw_noise(rng, outputs))
