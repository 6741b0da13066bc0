"""Datasets of whole episodes, and running a controller to collect them."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from ecodrive.core import serialization
from ecodrive.core.controller import Controller, check_controller
from ecodrive.core.rollout import RolloutCollector, Transition, as_vector_env
from ecodrive.core.serialization import PathLike, StoredObject
from ecodrive.core.spec import Spec, migrate_spec_from_version_1
from ecodrive.core.validation import check_int
from ecodrive.core.wrappers import AnyEnv


@dataclass(frozen=True, eq=False)
class Episodes:
    """An offline dataset with one row per transition, episode after episode.

    Attributes:
        spec: The names and scaling of the observation columns, and the action bounds.
        observations: Scaled features, ``(rows, features)``.
        actions: Actions normalized to [-1, 1], ``(rows, actions)``.
        rewards: The reward of each transition.
        next_observations: The features after each transition.
        terminated: True where an episode reached a terminal state, as opposed to being truncated.
        last: True in each episode's final row.
    """

    spec: Spec
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    last: np.ndarray

    def __post_init__(self) -> None:
        row_count = len(self.rewards)
        for name, shape, dtype in (
            ("observations", (row_count, self.spec.observation_size), np.float32),
            ("actions", (row_count, self.spec.action_size), np.float32),
            ("rewards", (row_count,), np.float32),
            ("next_observations", (row_count, self.spec.observation_size), np.float32),
            ("terminated", (row_count,), np.bool_),
            ("last", (row_count,), np.bool_),
        ):
            values = np.ascontiguousarray(getattr(self, name), dtype)
            if values.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, got {values.shape}")
            if not np.isfinite(values).all():
                raise ValueError(f"{name} is not finite in row {np.argwhere(~np.isfinite(values))[0, 0]}")
            object.__setattr__(self, name, values)
        if row_count == 0 or not self.last[-1] or (self.terminated & ~self.last).any():
            raise ValueError("last must be True in the final row and in every terminated row")
        max_action = np.abs(self.actions).max()
        if max_action > 1 + 1e-5:
            raise ValueError(f"actions must be normalized to [-1, 1], got a magnitude of {max_action:g}")

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def starts(self) -> np.ndarray:
        """The index of each episode's first row."""
        return np.flatnonzero(np.concatenate([[True], self.last[:-1]]))

    @property
    def returns(self) -> np.ndarray:
        """The undiscounted sum of each episode's rewards."""
        return np.add.reduceat(self.rewards.astype(float), self.starts)

    def seen_as(self, spec: Spec) -> Episodes:
        """Return the same episodes with the features of ``spec``, selected by name and rescaled.

        Raises:
            ValueError: If a feature is missing, or the wrappers, action bounds or decision intervals differ.
        """
        adapt_features = spec.make_feature_adapter(self.spec)
        return replace(
            self,
            spec=spec,
            observations=adapt_features(self.observations),
            next_observations=adapt_features(self.next_observations),
        )

    def save(self, folder: PathLike) -> None:
        """Save the episodes atomically in the directory ``folder``."""
        arrays = {name: values for name, values in vars(self).items() if name != "spec"}
        serialization.write_object(folder, "episodes", StoredObject(asdict(self.spec), arrays))

    @classmethod
    def load(cls, folder: PathLike) -> Episodes:
        """Load what `save` wrote.

        Raises:
            LoadError: If the files are damaged, or were written by a later release.
        """
        with serialization.open_object(folder, "episodes") as stored:
            spec_fields = migrate_spec_from_version_1(stored.metadata) if stored.version == 1 else stored.metadata
            return cls(Spec(**spec_fields), **stored.arrays)

    def __repr__(self) -> str:
        return f"<Episodes: {len(self.starts):,} with {len(self):,} steps of {', '.join(self.spec.features)}>"


def collect(controller: Controller, env: AnyEnv, steps: int, seed: int | None = 0) -> Episodes:
    """Run a policy or baseline and record its transitions.

    Args:
        controller: Chooses the actions.
        env: A Gymnasium env or vector env. It is reset first.
        steps: The number of transitions, rounded up to a whole step of all envs.
        seed: The seed of the reset.

    Returns:
        The transitions of the first env, then of the second, and so on. Unfinished episodes count as truncated.
    """
    check_controller(controller)
    check_int("steps", steps)
    envs = as_vector_env(env)
    spec = Spec.of(envs)
    collector = RolloutCollector(envs, seed)
    action_function = controller.start(envs)
    transitions = []
    normalized_actions = []
    transition_count = 0
    while transition_count < steps:
        actions = collector.compute_actions(action_function)
        normalized_actions.append(spec.normalize_actions(np.reshape(actions, (envs.num_envs, -1))))
        transitions.append(collector.step(actions))
        transition_count += int(transitions[-1].valid.sum())

    by_env = Transition._make(np.stack(field, axis=1) for field in zip(*transitions, strict=True))
    by_env.done[:, -1] = True
    return Episodes(
        spec,
        observations=by_env.observations[by_env.valid],
        actions=np.stack(normalized_actions, axis=1)[by_env.valid],
        rewards=by_env.rewards[by_env.valid],
        next_observations=by_env.next_observations[by_env.valid],
        terminated=by_env.terminated[by_env.valid],
        last=by_env.done[by_env.valid],
    )


def episode_returns(controller: Controller, env: AnyEnv, episodes: int = 10, seed: int | None = 0) -> np.ndarray:
    """Run whole episodes and return the undiscounted return of each.

    Each env contributes a fixed number of episodes, so that short episodes are not over-represented.

    Args:
        controller: Chooses the actions.
        env: A Gymnasium env or vector env. It is reset first.
        episodes: The number of episodes.
        seed: The seed of the reset.
    """
    check_controller(controller)
    check_int("episodes", episodes)
    envs = as_vector_env(env)
    collector = RolloutCollector(envs, seed)
    action_function = controller.start(envs)
    remaining_episodes = np.bincount(np.arange(episodes) % envs.num_envs, minlength=envs.num_envs)
    running_returns = np.zeros(envs.num_envs)
    returns: list[float] = []
    while remaining_episodes.any():
        transition = collector.step(collector.compute_actions(action_function))
        running_returns += transition.rewards
        is_counted = transition.done & (remaining_episodes > 0)
        returns.extend(running_returns[is_counted])
        remaining_episodes -= is_counted
        running_returns[transition.done] = 0
    return np.array(returns)
