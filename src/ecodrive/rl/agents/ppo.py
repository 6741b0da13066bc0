"""The PPO agent."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ecodrive.core.serialization import PathLike
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_int
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl import storage
from ecodrive.rl.algorithms.ppo import (
    PPOSettings,
    compute_actor_loss,
    compute_advantages,
    compute_critic_loss,
    compute_log_ratios,
    compute_spreads,
)
from ecodrive.rl.buffers.rollout_batch import RolloutBatch
from ecodrive.rl.buffers.sequence import RETURN_DECAY, SequenceReplay
from ecodrive.rl.engine.devices import use_torch_seed
from ecodrive.rl.engine.parameters import get_module_arrays, set_module_arrays
from ecodrive.rl.engine.threads import get_executor
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.descriptions import build_encoder, describe_encoder
from ecodrive.rl.networks.distributions import get_mean
from ecodrive.rl.networks.ffn import FFN
from ecodrive.rl.networks.mlp import EnsembleMLP
from ecodrive.rl.policy import Policy
from ecodrive.rl.policy_runner import PolicyRunner, select_sampled_actions

ADAM_BETAS = (0.9, 0.99)
# Makes the untrained actor's mean action nearly the same in every state.
INITIAL_OUTPUT_GAIN = 0.05
# Keeps the inverse tanh of a saturated float32 action finite.
MAX_NORMALIZED_ACTION = 1 - 1e-6
MIN_SCALE = 1e-8
# With these defaults, an untrained critic does not undo what the actor of `from_policy` has learned.
FINE_TUNING_RATE_FACTOR = 0.3
FINE_TUNING_WARMUP_ROLLOUTS = 20


class PPO:
    """Proximal Policy Optimization with feed-forward networks, on a CPU, for any env with Box spaces.

    It learns from each transition only a few times, so it needs many more steps than `SAC`, and each costs much less.
    That suits a fast vector env with some hundreds of sub-envs. `train` logs ``critic_loss``, ``actor_loss`` and
    ``noise``.

    Args:
        env: A Gymnasium env, a vector env, or a `Spec`. Only its spec is read.
        actor: An `FFN`.
        critic: An `FFN`, for the state value.
        seed: Fixes the initial weights, the exploration and the episodes of `train`.
        **settings: Any field of `PPOSettings`.

    Raises:
        TypeError: If an encoder is not `FFN`.
    """

    metric_names = ("critic_loss", "actor_loss", "noise")
    # The replay buffer's insert count when the current rollout began.
    _rollout_start: int | None

    def __init__(
        self, env: AnyEnv | Spec, actor: FFN | None = None, critic: FFN | None = None, *, seed: int = 0, **settings: Any
    ) -> None:
        check_int("seed", seed, 0)
        self.spec = Spec.of(env)
        self.actor = actor or FFN()
        self.critic = critic or FFN()
        if type(self.actor) is not FFN or type(self.critic) is not FFN:
            raise TypeError(f"PPO needs an FFN actor and critic, got {self.actor} and {self.critic}; use SAC or TD3")
        self.seed = int(seed)
        self.settings = PPOSettings(**settings)
        self.rng = np.random.default_rng(seed)
        self.updates = 0
        self.planned_updates = 0
        self.replay = SequenceReplay(self.spec, capacity=2 * self.settings.rollout_steps)

        with use_torch_seed(self.seed):
            self.actor_network = Actor(self.actor, self.spec)
            self._critic_network = EnsembleMLP(1, self.spec.observation_size, *self.critic.hidden, 2)
        for parameter in self.actor_network.head.get_layer(-1):
            parameter.data *= INITIAL_OUTPUT_GAIN
        self._actor_optimizer = _create_optimizer(self.actor_network)
        self._critic_optimizer = _create_optimizer(self._critic_network)
        # The critic predicts values in units of this scale, which the first rollout sets.
        self._value_scale = 0.0
        self._rollout_count = 0
        self._restart_schedules()

    @classmethod
    def from_policy(cls, policy: Policy, critic: FFN | None = None, *, seed: int = 0, **settings: Any) -> Self:
        """Return an agent whose actor starts as a copy of ``policy``, for fine-tuning. Its critic is untrained.

        Args:
            policy: A policy with an `FFN` encoder, of any agent. The env of `train` must have exactly its features.
            critic: An `FFN`, for the state value.
            seed: Fixes the critic's initial weights, the exploration and the episodes of `train`.
            **settings: Any field of `PPOSettings`.

        Raises:
            TypeError: If the policy's encoder is not `FFN`.
        """
        encoder: Any = policy.encoder
        defaults = {"actor_rate_factor": FINE_TUNING_RATE_FACTOR, "critic_warmup_rollouts": FINE_TUNING_WARMUP_ROLLOUTS}
        agent = cls(policy.spec, encoder, critic, seed=seed, **defaults | settings)
        set_module_arrays(agent.actor_network, get_module_arrays(policy.actor))
        return agent

    @property
    def policy(self) -> Policy:
        """A copy of the current policy. Later training does not change it."""
        return Policy.from_live_actor(self.spec, self.actor, self.actor_network, RETURN_DECAY)

    def start_exploration(self, envs: AnyEnv) -> PolicyRunner:
        """Restart the schedules, and return a function that samples actions from the live actor."""
        self._restart_schedules()
        select_actions = partial(select_sampled_actions, self.rng)
        return PolicyRunner(self.spec, self.actor_network, RETURN_DECAY, envs, select_actions)

    def update(self, replay: SequenceReplay, count: int = 1) -> dict[str, float] | None:
        """Advance the schedules by ``count / planned_updates``, and learn from the latest rollout if it is complete.

        Returns:
            The mean losses and the rollout's noise, or None if the rollout is not complete yet.

        Raises:
            FloatingPointError: If a loss is not finite.
        """
        self._scheduled_count += count
        if self._rollout_start is None:
            # Earlier transitions may come from another policy.
            self._rollout_start = replay.insert_count
        step_count = replay.insert_count - self._rollout_start
        if step_count < self.settings.rollout_steps:
            return None
        metrics = self._learn(replay.get_latest(min(step_count, len(replay))))
        if not np.isfinite(list(metrics.values())).all():
            raise FloatingPointError(f"A loss is not finite, {metrics}; check the scale of the features and rewards")
        self._rollout_start = replay.insert_count
        self._progress = min(self._scheduled_count / self.planned_updates, 1.0) if self.planned_updates else 0.0
        self.actor_network.set_constant_std(self.settings.compute_noise(self._progress))
        return metrics

    def save(self, folder: PathLike) -> None:
        """Save weights, optimizers and random state atomically in ``folder``."""
        storage.save_state(folder, "agent", {"agent": self.state_dict()})

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Load the agent that was saved last in ``folder``, on its own or as part of a checkpoint.

        Raises:
            LoadError: If the files are damaged or too new, or hold another algorithm.
        """
        with storage.open_state(folder, "agent", "checkpoint") as stored_state:
            state = storage.get_agent_state(stored_state, "PPO")
            encoders: list[Any] = [build_encoder(state["policy"]["encoder"]), build_encoder(state["critic"])]
            agent = cls(Spec(**state["policy"]["spec"]), *encoders, seed=state["seed"], **state["settings"])
            agent.load_state_dict(state)
        return agent

    def get_config(self) -> dict[str, Any]:
        """Return the settings that a checkpoint must match."""
        return {
            "algorithm": "PPO",
            "actor": describe_encoder(self.actor),
            "critic": describe_encoder(self.critic),
            "seed": self.seed,
            "settings": asdict(self.settings),
        }

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the settings, weights, optimizer state, schedules and random state."""
        return self.get_config() | {
            "policy": self.policy.state_dict(),
            "critic_network": get_module_arrays(self._critic_network),
            "actor_optimizer": deepcopy(self._actor_optimizer.state_dict()["state"]),
            "critic_optimizer": deepcopy(self._critic_optimizer.state_dict()["state"]),
            "value_scale": self._value_scale,
            "rollout_count": self._rollout_count,
            "scheduled_count": self._scheduled_count,
            "progress": self._progress,
            "rollout_start": self._rollout_start,
            "updates": self.updates,
            "rng": self.rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned for an agent with the same encoders and settings."""
        set_module_arrays(self.actor_network, state["policy"]["actor"])
        set_module_arrays(self._critic_network, state["critic_network"])
        _load_optimizer_state(self._actor_optimizer, state["actor_optimizer"])
        _load_optimizer_state(self._critic_optimizer, state["critic_optimizer"])
        self._value_scale = state["value_scale"]
        self._rollout_count = state["rollout_count"]
        self._scheduled_count = state["scheduled_count"]
        self._progress = state["progress"]
        self._rollout_start = state["rollout_start"]
        self.updates = state["updates"]
        self.rng.bit_generator.state = state["rng"]

    def __repr__(self) -> str:
        return f"PPO(actor={self.actor}, critic={self.critic}, seed={self.seed}, updates={self.updates})"

    def _restart_schedules(self) -> None:
        self._scheduled_count = 0
        self._progress = 0.0
        self._rollout_start = None
        self.actor_network.set_constant_std(self.settings.initial_noise)

    def _learn(self, rollout: RolloutBatch) -> dict[str, float]:
        """Train both networks on ``rollout``, concurrently if `train` has a core to spare."""
        settings = self.settings
        noise = settings.compute_noise(self._progress)
        observations = torch.from_numpy(rollout.observations)
        pre_tanh_actions = (
            torch.from_numpy(rollout.actions).clamp(-MAX_NORMALIZED_ACTION, MAX_NORMALIZED_ACTION).atanh()
        )
        with torch.no_grad():
            old_means = self._compute_means(observations)
            critic_outputs = self._critic_network(observations)[0]
            advantages, value_targets = self._estimate_advantages(rollout, critic_outputs)
        spreads = compute_spreads(critic_outputs)
        advantages = advantages / spreads
        advantages = (advantages - advantages.mean()) / (advantages.std() + MIN_SCALE)
        self._value_scale = self._value_scale or max(float(value_targets.square().mean().sqrt()), MIN_SCALE)
        scaled_targets = value_targets / self._value_scale

        def compute_batch_actor_loss(rows: Tensor) -> Tensor:
            means = self._compute_means(observations[rows])
            log_ratios = compute_log_ratios(means, old_means[rows], pre_tanh_actions[rows], noise)
            return compute_actor_loss(log_ratios, advantages[rows], settings.clip_range)

        def compute_batch_critic_loss(rows: Tensor) -> Tensor:
            return compute_critic_loss(self._critic_network(observations[rows])[0], scaled_targets[rows], spreads[rows])

        batches = self._draw_batches(len(observations))
        learning_rate = settings.learning_rate * (1 - self._progress)
        is_warming_up = self._rollout_count < settings.critic_warmup_rollouts
        actor_rate = 0.0 if is_warming_up else settings.actor_rate_factor * learning_rate
        train_actor = partial(_minimize, compute_batch_actor_loss, batches, self._actor_optimizer, actor_rate)
        executor = get_executor()
        get_actor_loss = train_actor if executor is None else executor.submit(train_actor).result
        critic_loss = _minimize(compute_batch_critic_loss, batches, self._critic_optimizer, learning_rate)
        self.updates += len(batches)
        self._rollout_count += 1
        return {"critic_loss": critic_loss, "actor_loss": get_actor_loss(), "noise": noise}

    def _estimate_advantages(self, rollout: RolloutBatch, critic_outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return each transition's advantage, and its lambda-return as the critic's target."""
        values = self._get_values(critic_outputs)
        next_values = values[rollout.next_rows]
        is_last = rollout.next_rows < 0
        last_observations = torch.from_numpy(rollout.next_observations[is_last])
        next_values[is_last] = self._get_values(self._critic_network(last_observations)[0])
        next_values[rollout.terminated] = 0
        td_errors = rollout.rewards + self.settings.gamma * next_values - values
        advantages = compute_advantages(td_errors, rollout.next_rows, self.settings.gamma * self.settings.gae_lambda)
        return torch.from_numpy(advantages), torch.from_numpy(values + advantages)

    def _draw_batches(self, row_count: int) -> list[Tensor]:
        """Return the rows of each update: a shuffled partition of the rollout for each epoch."""
        batch_count = max(row_count // self.settings.batch_size, 1)
        permutations = [torch.from_numpy(self.rng.permutation(row_count)) for _ in range(self.settings.epochs)]
        return [rows for permutation in permutations for rows in permutation.tensor_split(batch_count)]

    def _compute_means(self, observations: Tensor) -> Tensor:
        return get_mean(self.actor_network.head(observations)[0])

    def _get_values(self, critic_outputs: Tensor) -> np.ndarray:
        return self._value_scale * critic_outputs[:, 0].numpy()


def _create_optimizer(network: nn.Module) -> torch.optim.Adam:
    return torch.optim.Adam(network.parameters(), betas=ADAM_BETAS, fused=True)


def _load_optimizer_state(optimizer: torch.optim.Adam, parameter_states: dict[int, Any]) -> None:
    optimizer.load_state_dict(optimizer.state_dict() | {"state": deepcopy(parameter_states)})


def _minimize(
    compute_loss: Callable[[Tensor], Tensor],
    batches: Sequence[Tensor],
    optimizer: torch.optim.Adam,
    learning_rate: float,
) -> float:
    """Make one update per batch of rows, and return the mean loss."""
    optimizer.param_groups[0]["lr"] = learning_rate
    loss_sum = 0.0
    for rows in batches:
        with torch.enable_grad():
            loss = compute_loss(rows)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss_sum += loss.item()
    return loss_sum / len(batches)
