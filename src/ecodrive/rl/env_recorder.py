"""Save the state of a training env without pickle.

The state is a starting point plus the actions since. The starting point is a snapshot for ecodrive's own envs, which
leaves no actions to replay. For any other env it is the seed, and a checksum shows whether the replay is exact.
"""

import warnings
import zlib
from copy import deepcopy
from typing import Any

import numpy as np

from ecodrive.core.rollout import RolloutCollector, Transition
from ecodrive.core.wrappers import unwrap_env


class EnvRecorder:
    """Records the steps of ``collector``, which was reset with ``seed``."""

    def __init__(self, collector: RolloutCollector, seed: int) -> None:
        self._collector = collector
        self._seed = seed
        self._snapshot: dict[str, Any] | None = None
        self._action_bytes = bytearray()
        self._reward_sum = 0.0
        self._checksum = 0

    def record(self, actions: np.ndarray, transition: Transition) -> None:
        """Log one step, made with the float32 ``actions``."""
        self._action_bytes += actions.tobytes()
        self._reward_sum += float(transition.rewards.sum())
        for values in (transition.next_observations, transition.rewards, transition.done):
            self._checksum = zlib.crc32(values.tobytes(), self._checksum)

    def take_snapshot(self) -> None:
        """Make the current state the starting point, if the env is one of ecodrive's and has no wrapper."""
        envs: Any = self._collector.envs
        is_native = envs is envs.unwrapped and hasattr(envs, "agent_spec") and hasattr(envs, "state_dict")
        env_state = envs.state_dict() if is_native else None
        if env_state is not None:
            self._snapshot = {"env": env_state, "collector": deepcopy(self._collector.state_dict())}
            self._action_bytes.clear()
            self._reward_sum = 0.0
            self._checksum = 0

    def state_dict(self) -> dict[str, Any]:
        """Return the starting point, the actions since, and what replaying them must give."""
        return {
            "seed": self._seed,
            "snapshot": self._snapshot,
            "actions": np.frombuffer(bytes(self._action_bytes), np.float32),
            "checksum": self._checksum,
            "reward_sum": self._reward_sum,
            "observations": self._collector.observations,
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Bring the env, which was just reset with the saved seed, to the saved state.

        Returns:
            Whether the saved episodes continue. Format version 1 holds no state of a truck or bus env, and today's
            simulators and default rewards differ from those that it was written with.

        Raises:
            ValueError: If the env does not reproduce the saved run.
        """
        envs: Any = self._collector.envs
        self._snapshot = state["snapshot"]
        if self._snapshot is not None:
            envs.load_state_dict(self._snapshot["env"])
            self._collector.load_state_dict(self._snapshot["collector"])
        for actions in state["actions"].reshape(-1, int(np.prod(envs.action_space.shape))):
            self.record(actions, self._collector.step(actions))
        # Checkpoints of format version 1 have no checksum, and their reward sum was rounded.
        is_reproduced = (
            state["checksum"] in (None, self._checksum)
            and np.isclose(state["reward_sum"], self._reward_sum, rtol=1e-9, atol=1e-9)
            and np.array_equal(state["observations"], self._collector.observations)
        )
        if is_reproduced:
            return True
        is_version_1_vehicle_run = state["checksum"] is None and hasattr(unwrap_env(envs)[0], "agent_spec")
        if not is_version_1_vehicle_run:
            raise ValueError(
                "the env does not repeat the saved run: it differs, or its seed does not determine it. "
                "To continue with new episodes, load the agent and train it with another checkpoint directory"
            )
        warnings.warn(
            "The env does not repeat this checkpoint of format version 1: the vehicle's limits or the reward differ. "
            "The agent, its replay buffer and its learning curve continue with this env's episodes",
            stacklevel=1,
        )
        return False
