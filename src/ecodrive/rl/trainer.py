"""One agent's training run: acting, storing transitions, and closing the rows of the learning curve."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from ecodrive.core.rollout import RolloutCollector
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_float, check_int
from ecodrive.rl.agent import Agent, Metrics
from ecodrive.rl.buffers.sequence import SequenceReplay
from ecodrive.rl.env_recorder import EnvRecorder
from ecodrive.rl.guards import forbid_reset
from ecodrive.rl.metrics import MetricsLogger, Row

type Evaluation = Callable[[Any], float | Mapping[str, float]]
type Callback = Callable[[Any, Row], bool | None]


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The arguments of `train` that control the loop, with their defaults filled in."""

    steps: int
    updates_per_step: float
    warmup_steps: int
    log_every: int
    evaluate: Evaluation | None
    evaluate_every: int
    callbacks: Sequence[Callback]
    checkpoint_every: int | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "warmup_steps", "log_every", "evaluate_every"):
            check_int(name, getattr(self, name))
        check_float("updates_per_step", self.updates_per_step, 0)

    @classmethod
    def with_defaults(cls, agent: Agent, num_envs: int, **options: Any) -> TrainingOptions:
        """Replace None by the default that suits ``agent`` and the number of envs."""
        has_memory = getattr(agent, "context", 1) > 1
        defaults: dict[str, Any] = {
            "updates_per_step": max(1 / num_envs, 1 / 16) / (4 if has_memory else 1),
            "warmup_steps": min(max(500, 100 * num_envs), 20_000),
            "log_every": min(max(1_000, 250 * num_envs), 50_000),
        }
        return cls(**options | {name: default for name, default in defaults.items() if options[name] is None})


class OffPolicyTrainer:
    """Collects transitions for an agent and counts the updates that are due. The caller makes those updates.

    Attributes:
        steps: The transitions so far.
        pending_updates: The updates that are due, with a fraction toward the next one.
        is_stopped: Whether a callback has asked to stop.
        is_consistent: False while the state is partly changed, and so must not be saved.
    """

    def __init__(self, agent: Agent, envs: VectorEnv, replay: SequenceReplay | None, options: TrainingOptions) -> None:
        if replay is None:
            previous_replay = getattr(agent, "replay", None)
            replay = previous_replay if isinstance(previous_replay, SequenceReplay) else SequenceReplay(agent.spec)
        self.replay = replay
        self.env_spec = Spec.of(envs)
        check_same_spec(agent.spec, self.env_spec, "env")
        check_same_spec(agent.spec, self.replay.spec, "replay buffer")
        self.agent = agent
        self.envs = envs
        self.options = options
        self.warmup_steps = min(options.warmup_steps, self.replay.capacity)
        self.logger = MetricsLogger(envs.num_envs, getattr(agent, "metric_names", ()))
        self.steps = 0
        self.pending_updates = 0.0
        self.is_stopped = False
        self.is_consistent = True
        self._update_count = 0
        self._pending_actions: np.ndarray | None = None

    @property
    def planned_updates(self) -> int:
        """About how many updates the whole run makes."""
        return int((self.options.steps - self.warmup_steps) * self.options.updates_per_step)

    def start(self, env_seed: int) -> None:
        """Reset the env and begin a new run."""
        self._attach(env_seed)
        self.replay.start_episodes(self.envs.num_envs)
        self._configure_agent()

    def collect_step(self) -> int:
        """Step every env once and store the transitions. Return their number."""
        self.is_consistent = False
        if self._pending_actions is None:
            self._pending_actions = np.asarray(self._collector.compute_actions(self._explore), np.float32)
            if not np.isfinite(self._pending_actions).all():
                raise FloatingPointError(f"The agent chose a non-finite action after {self.steps} steps")
        actions = self._pending_actions
        # If the env is interrupted, the recorder still describes the state before this step.
        self.is_consistent = True
        transition = self._collector.step(actions)

        self.is_consistent = False
        self._pending_actions = None
        if self._recorder is not None:
            self._recorder.record(actions, transition)
        normalized_actions = getattr(self._explore, "normalized_actions", None)
        if normalized_actions is None:
            normalized_actions = self.env_spec.normalize_actions(actions.reshape(self.envs.num_envs, -1))
        self.replay.add(transition, normalized_actions)
        transition_count = self.logger.add_transition(transition)
        self.steps += transition_count
        if len(self.replay) >= self.warmup_steps:
            self.pending_updates += transition_count * self.options.updates_per_step
        self.is_consistent = True
        return transition_count

    def run_due_updates(self) -> None:
        """Make the agent's due updates."""
        count = int(self.pending_updates)
        if count:
            self.is_consistent = False
            self.record_updates(self.agent.update(self.replay, count), count)
            self.is_consistent = True

    def record_updates(self, metrics: Metrics, count: int) -> None:
        """Account for ``count`` updates."""
        self.logger.add_metrics(metrics)
        self.pending_updates -= count
        self._update_count += count

    def close_row_if_due(self) -> bool:
        """At a multiple of any period, and at the end, close a row, evaluate and call the callbacks.

        Returns:
            Whether a checkpoint is due.
        """
        if self.steps < self._next_row_step:
            return False
        options = self.options
        is_evaluation_due = self.steps >= self._get_next_multiple(options.evaluate_every)
        is_checkpoint_due = self.steps >= self._get_next_multiple(options.checkpoint_every)
        row = self.logger.close_row(self.steps, getattr(self.agent, "updates", self._update_count))
        self._schedule_next_row()
        with forbid_reset(self.envs):
            if options.evaluate is not None and is_evaluation_due:
                row |= _to_evaluation_columns(options.evaluate(self.agent.policy))
            stop_requests = [callback(self.agent, row) for callback in options.callbacks]
        self.is_stopped = any(stop_requests)
        return is_checkpoint_due or self.is_stopped

    def state_dict(self, allow_env_snapshot: bool) -> dict[str, Any]:
        """Return everything but the agent's own state. The run must have been given ``checkpoint_every``."""
        assert self._recorder is not None
        if allow_env_snapshot and self._pending_actions is None:
            self._recorder.take_snapshot()
        explore: Any = self._explore
        return {
            "steps": self.steps,
            "update_count": self._update_count,
            "pending_updates": self.pending_updates,
            "pending_actions": self._pending_actions,
            "replay": self.replay.state_dict(),
            "exploration": explore.state_dict() if hasattr(explore, "state_dict") else None,
            "metrics": self.logger.state_dict(),
            "env": self._recorder.state_dict(),
        }

    def resume(self, state: dict[str, Any]) -> None:
        """Continue from what `state_dict` returned, instead of calling `start`."""
        self._attach(state["env"]["seed"])
        assert self._recorder is not None
        episodes_continue = self._recorder.load_state_dict(state["env"])
        self.replay.load_state_dict(state["replay"])
        if not episodes_continue:
            self.replay.start_episodes(self.envs.num_envs)
        elif state["exploration"] is not None:
            self._explore.load_state_dict(state["exploration"])  # type: ignore[attr-defined]
        self.logger.load_state_dict(state["metrics"])
        self.steps = state["steps"]
        self.pending_updates = state["pending_updates"]
        self._update_count = state["update_count"]
        self._pending_actions = state["pending_actions"]
        self._schedule_next_row()
        self._configure_agent()

    def _attach(self, env_seed: int) -> None:
        self._collector = RolloutCollector(self.envs, env_seed)
        self._recorder = None if self.options.checkpoint_every is None else EnvRecorder(self._collector, env_seed)
        self._explore = self.agent.start_exploration(self.envs)
        self._schedule_next_row()

    def _configure_agent(self) -> None:
        """Record the env's vehicle and wrappers in the agent's spec, and set its optional attributes."""
        values = {"spec": self.env_spec, "replay": self.replay, "planned_updates": self.planned_updates}
        for name, value in values.items():
            if hasattr(self.agent, name) and not callable(getattr(self.agent, name)):
                with suppress(AttributeError):  # a read-only property
                    setattr(self.agent, name, value)

    def _schedule_next_row(self) -> None:
        options = self.options
        self._last_row_step = self.logger.rows[-1]["step"] if self.logger.rows else 0
        periods = (options.log_every, options.evaluate_every if options.evaluate else None, options.checkpoint_every)
        self._next_row_step = min(map(self._get_next_multiple, periods))
        if self._last_row_step >= options.steps:
            self._next_row_step = math.inf

    def _get_next_multiple(self, period: int | None) -> float:
        """Return the first multiple of ``period`` after the last row, or the run's end if that comes first."""
        if period is None:
            return self.options.steps
        return min((self._last_row_step // period + 1) * period, self.options.steps)


def draw_env_seed(agent: Agent) -> int:
    """Return the seed of the training episodes: from the agent's NumPy generator if it has one, and otherwise 0."""
    rng = getattr(agent, "rng", None)
    return int(rng.integers(2**31)) if isinstance(rng, np.random.Generator) else 0


def _to_evaluation_columns(scores: float | Mapping[str, float]) -> Row:
    if not isinstance(scores, Mapping):
        return {"evaluation": scores}
    # The column ``step`` schedules the next row, so a score may not replace it.
    return {"evaluation_step" if name == "step" else name: score for name, score in scores.items()}


def check_same_spec(agent_spec: Spec, other_spec: Spec, owner: str) -> None:
    """Raise ValueError unless the env or buffer ``owner`` has exactly the agent's features and actions."""
    agent_spec.make_feature_adapter(other_spec)
    if agent_spec != other_spec:
        raise ValueError(
            f"The {owner} must have the agent's features, in order and scale: {agent_spec}, got {other_spec}"
        )
