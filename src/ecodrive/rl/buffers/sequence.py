"""A replay buffer that serves windows of any length from one copy of each transition."""

from typing import Any

import numpy as np
from torch import Tensor

from ecodrive.core.copying import WritableAfterUnpickling
from ecodrive.core.episodes import Episodes
from ecodrive.core.rollout import Transition
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_float, check_int
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl.buffers import kernels
from ecodrive.rl.buffers.batch import Batch
from ecodrive.rl.buffers.kernels import NO_TRANSITION, TRANSITION_DTYPE
from ecodrive.rl.buffers.rollout_batch import RolloutBatch

# The decayed return is G[t] = RETURN_DECAY * (G[t - 1] + r[t]). The decay keeps an online Decision Transformer's
# return-to-go within the range seen in training, however long an episode lasts.
RETURN_DECAY = 0.99
MAX_CAPACITY = 1_000_000_000
MAX_WINDOW_STEPS = 1_000_000


class SequenceReplay(WritableAfterUnpickling):
    """The latest ``capacity`` transitions, sampled uniformly. Memory is allocated as the buffer fills.

    Args:
        env: An env, or its `Spec`.
        capacity: The maximum number of transitions.
        sequential: Whether each batch is one run of consecutive steps, as in the truck paper's first ablation.
    """

    uses_priorities = False

    def __init__(self, env: AnyEnv | Spec, capacity: int = 1_000_000, sequential: bool = False) -> None:
        check_int("capacity", capacity, 1, MAX_CAPACITY)
        self.spec = Spec.of(env)
        self.sequential = sequential
        self._capacity = int(capacity)
        self._step_inputs = np.zeros((0, self.spec.observation_size + self.spec.action_size + 1), np.float32)
        self._transitions = np.zeros(0, TRANSITION_DTYPE)
        self._last_numbers = np.zeros(0, np.int64)
        self._insert_count = 0

    @property
    def capacity(self) -> int:
        """The maximum number of transitions."""
        return self._capacity

    @property
    def insert_count(self) -> int:
        """The number of transitions that were ever stored."""
        return self._insert_count

    def __len__(self) -> int:
        return min(self._insert_count, self._capacity)

    def start_episodes(self, num_envs: int) -> None:
        """Declare that ``num_envs`` envs were reset, so that their next steps do not continue earlier episodes."""
        self._last_numbers = np.full(num_envs, NO_TRANSITION)

    def add(self, transition: Transition, normalized_actions: np.ndarray) -> None:
        """Store one step of all envs.

        Raises:
            ValueError: If a shape does not match the spec, or the number of envs given to `start_episodes`.
        """
        num_envs = len(self._last_numbers)
        column_counts = {
            "observations": self.spec.observation_size,
            "next_observations": self.spec.observation_size,
            "actions": self.spec.action_size,
        }
        for name, values in (transition._asdict() | {"actions": normalized_actions}).items():
            expected_shape = (num_envs, column_counts[name]) if name in column_counts else (num_envs,)
            if values.shape != expected_shape:
                raise ValueError(
                    f"After start_episodes({num_envs}), {name} must have shape {expected_shape}, got {values.shape}"
                )
        self._append(
            self._last_numbers,
            np.where(transition.valid, np.arange(num_envs), -1),
            transition.observations,
            normalized_actions,
            transition.rewards,
            transition.next_observations,
            transition.terminated,
            transition.done,
        )

    def extend(self, episodes: Episodes) -> None:
        """Store whole episodes, selecting this buffer's features from them by name."""
        episodes = episodes.seen_as(self.spec)
        self._append(
            np.full(1, NO_TRANSITION),
            np.zeros(len(episodes), np.int64),
            episodes.observations,
            episodes.actions,
            episodes.rewards,
            episodes.next_observations,
            episodes.terminated,
            episodes.last,
        )

    def sample(
        self,
        rng: np.random.Generator,
        size: int | tuple[int, int],
        context: int = 1,
        n_step: int = 1,
        gamma: float = 0.99,
    ) -> Batch:
        """Draw transitions, each at a random position in a window of consecutive steps of its episode.

        Args:
            rng: The source of randomness.
            size: The batch size, or ``(batches, batch size)`` for several batches.
            context: The window's length.
            n_step: The number of rewards in each return. It is smaller at an episode's end.
            gamma: The discount per step.

        Raises:
            ValueError: If the buffer is empty.
        """
        shape = size if isinstance(size, tuple) else (1, size)
        for count in shape:
            check_int("size", count)
        check_int("context", context, 1, MAX_WINDOW_STEPS)
        check_int("n_step", n_step, 1, MAX_WINDOW_STEPS)
        check_float("gamma", gamma, 0, 1)
        if not len(self):
            raise ValueError("The replay buffer is empty")
        indices, weights = self._select_indices(rng.random(shape))
        offsets = rng.integers(context, size=shape) if context > 1 else np.zeros(shape, np.int64)
        rows, lengths, n_step_returns, discounts = kernels.locate_windows(
            self._transitions, self._capacity, self._insert_count, indices, offsets, context, n_step, float(gamma)
        )
        step_inputs = self._step_inputs.take(rows, 0)
        # A transition's action is the previous action of its successor, which is stored in the next row.
        actions = np.ascontiguousarray(self._step_inputs[rows[:, 0] + 1, self.spec.observation_size : -1])
        batches = Batch(step_inputs, lengths, actions, n_step_returns, discounts, weights, indices)
        return batches if isinstance(size, tuple) else Batch._make(field[0] for field in batches)

    def get_latest(self, count: int) -> RolloutBatch:
        """Return the latest ``count`` transitions, oldest first."""
        check_int("count", count, 1, len(self))
        first_number = self._insert_count - count
        indices = np.arange(first_number, self._insert_count) % self._capacity
        transitions = self._transitions[indices]
        observation_size = self.spec.observation_size
        next_step_inputs = self._step_inputs[2 * indices + 1]
        return RolloutBatch(
            observations=self._step_inputs[2 * indices, :observation_size],
            actions=next_step_inputs[:, observation_size:-1],
            rewards=transitions["reward"],
            next_observations=next_step_inputs[:, :observation_size],
            terminated=transitions["terminated"],
            next_rows=np.maximum(transitions["next"] - first_number, NO_TRANSITION),
        )

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray | Tensor) -> None:
        """Record the absolute TD error of each drawn transition. A uniform buffer ignores it."""

    def get_decayed_returns(self) -> np.ndarray:
        """Return the decayed return after each stored transition."""
        return self._step_inputs[1 : 2 * len(self) : 2, -1]

    def get_config(self) -> dict[str, Any]:
        """Return the settings that a checkpoint must match."""
        return {"type": type(self).__name__, "capacity": self.capacity, "sequential": bool(self.sequential)}

    def state_dict(self) -> dict[str, Any]:
        """Return the contents. The arrays are views, valid until the next insertion."""
        transitions = self._transitions[: len(self)]
        return {
            "step_inputs": self._step_inputs[: 2 * len(self)],
            "transitions": {name: transitions[name] for name in TRANSITION_DTYPE.names or ()},
            "last_numbers": self._last_numbers,
            "insert_count": self._insert_count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Replace the contents with what `state_dict` returned for a buffer of the same spec and capacity."""
        insert_count = int(state["insert_count"])
        size = min(insert_count, self._capacity)
        expected_shape = (2 * size, self._step_inputs.shape[1])
        if state["step_inputs"].shape != expected_shape:
            raise ValueError(f"step_inputs must have shape {expected_shape}, got {state['step_inputs'].shape}")
        transitions = np.zeros(size, TRANSITION_DTYPE)
        for name, values in state["transitions"].items():
            transitions[name] = values
        for numbers in (transitions["previous"], transitions["next"], state["last_numbers"]):
            if ((numbers < NO_TRANSITION) | (numbers >= insert_count)).any():
                raise ValueError(f"A link between transitions is outside the {insert_count} inserted ones")
        self._step_inputs = np.array(state["step_inputs"], np.float32)
        self._transitions = transitions
        self._last_numbers = np.array(state["last_numbers"], np.int64)
        self._insert_count = insert_count

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "_step_inputs": self._step_inputs[: 2 * len(self)],
            "_transitions": self._transitions[: len(self)],
        }

    def __repr__(self) -> str:
        return f"SequenceReplay(capacity={self.capacity}, sequential={self.sequential})"

    def _check_indices(self, indices: np.ndarray) -> None:
        if indices.size and not 0 <= indices.min() <= indices.max() < len(self):
            raise ValueError(f"indices must be in [0, {len(self)}), got {indices.min()} to {indices.max()}")

    def _select_indices(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map uniform random numbers to indices and their importance weights."""
        indices = (uniforms * len(self)).astype(np.int64)
        if self.sequential:
            for batch_indices in indices:
                kernels.make_consecutive(self._transitions, self._capacity, batch_indices)
        return indices, np.ones(indices.shape, np.float32)

    def _append(self, last_numbers: np.ndarray, env_indices: np.ndarray, *fields: np.ndarray) -> None:
        self._reserve(min(self._insert_count + len(env_indices), self._capacity))
        self._insert_count = kernels.append_transitions(
            self._step_inputs,
            self._transitions,
            self._capacity,
            self._insert_count,
            RETURN_DECAY,
            last_numbers,
            env_indices,
            *fields,
        )

    def _reserve(self, size: int) -> None:
        """Grow the arrays geometrically until they hold ``size`` transitions."""
        allocated_size = len(self._transitions)
        if size <= allocated_size:
            return
        new_size = min(max(size, 2 * allocated_size), self._capacity)
        step_inputs = np.zeros((2 * new_size, self._step_inputs.shape[1]), np.float32)
        step_inputs[: 2 * allocated_size] = self._step_inputs
        transitions = np.zeros(new_size, TRANSITION_DTYPE)
        transitions[:allocated_size] = self._transitions
        self._step_inputs = step_inputs
        self._transitions = transitions
