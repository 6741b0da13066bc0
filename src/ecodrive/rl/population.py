"""Train several agents of one shape with one batched update."""

import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from tqdm.auto import tqdm

from ecodrive.core.fingerprint import compute_fingerprint
from ecodrive.core.rollout import as_vector_env
from ecodrive.core.wrappers import AnyEnv, unwrap_env
from ecodrive.rl.agents.base import ActorCriticAgent
from ecodrive.rl.agents.updater import Updater
from ecodrive.rl.buffers.sequence import SequenceReplay
from ecodrive.rl.engine.runner import map_tensors
from ecodrive.rl.engine.threads import get_executor, use_cores
from ecodrive.rl.trainer import Callback, Evaluation, OffPolicyTrainer, TrainingOptions, draw_env_seed

type Member = ActorCriticAgent[Any]


def train_population(
    agents: Sequence[Member],
    env_list: Sequence[AnyEnv],
    steps: int,
    *,
    updates_per_step: float | None = None,
    replays: Sequence[SequenceReplay] | None = None,
    warmup_steps: int | None = None,
    log_every: int | None = None,
    evaluate: Evaluation | None = None,
    evaluate_every: int = 100_000,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
    threads: int | None = None,
) -> list[pd.DataFrame]:
    """Train each agent in its own env, as `train` would, with all their updates batched into one, on the CPU.

    The agents need the same algorithm, encoders, batch size and spaces. They may differ in seed and in scalar settings
    such as ``learning_rate``, ``gamma`` and ``tau``. An agent whose loss is not finite stops with a warning, and the
    others continue unaffected. The options apply to each agent, and are described at `train`.

    Args:
        agents: `SAC` or `TD3` agents, which are trained in place.
        env_list: One env or vector env for each agent, all with the same number of sub-envs.
        steps: Transitions per agent.
        updates_per_step: The update-to-data ratio.
        replays: One buffer for each agent. By default each keeps its own, or gets a new one.
        warmup_steps: Transitions in a buffer before the first update.
        log_every: Transitions per row of a result.
        evaluate: Scores a policy.
        evaluate_every: Transitions between evaluations.
        callbacks: Called with an agent and its new row. One that returns True stops that agent.
        progress: Whether to show a progress bar.
        threads: The cores to use.

    Returns:
        The learning curve of each agent. That of an agent which diverged has the reason in ``attrs["error"]``.

    Raises:
        ValueError: If the agents differ in shape, or share an env or a buffer.
    """
    agents = list(agents)
    if not agents or not all(isinstance(agent, ActorCriticAgent) for agent in agents):
        raise TypeError(f"agents must be a non-empty list of SAC or TD3 agents, got {agents!r}")
    replay_list = [None] * len(agents) if replays is None else list(replays)
    if not len(agents) == len(env_list) == len(replay_list):
        raise ValueError(
            f"Expected {len(agents)} envs and buffers, one for each agent, got {len(env_list)} and {len(replay_list)}"
        )
    for index, agent in enumerate(agents):
        if agent.device.type != "cpu":
            raise ValueError(f"Populations train on the CPU, but agents[{index}] is on {agent.device}")
    vector_envs = [as_vector_env(env) for env in env_list]
    options = TrainingOptions.with_defaults(
        agents[0],
        vector_envs[0].num_envs,
        steps=steps,
        updates_per_step=updates_per_step,
        warmup_steps=warmup_steps,
        log_every=log_every,
        evaluate=evaluate,
        evaluate_every=evaluate_every,
        callbacks=callbacks,
    )
    trainers = [
        OffPolicyTrainer(agent, envs, replay, options)
        for agent, envs, replay in zip(agents, vector_envs, replay_list, strict=True)
    ]
    _check_independent(trainers)
    _check_same_shape(agents, trainers)

    population = _Population(agents, trainers)
    progress_bar = tqdm(total=steps * len(agents), unit="step", unit_scale=True, disable=not progress)
    try:
        with use_cores(threads), progress_bar:
            for agent, trainer in zip(agents, trainers, strict=True):
                trainer.start(draw_env_seed(agent))
            while population.active_indices:
                progress_bar.update(population.advance())
    finally:
        for index in list(population.active_indices):
            population.release(index)

    histories = [pd.DataFrame(trainer.logger.rows) for trainer in trainers]
    for index, message in population.errors.items():
        histories[index].attrs["error"] = message
    return histories


class _Population:
    """Stacks the agents' states. While an agent is active, its own state is a row of the stack."""

    def __init__(self, agents: Sequence[Member], trainers: Sequence[OffPolicyTrainer]) -> None:
        self._agents = agents
        self._trainers = trainers
        self.active_indices = list(range(len(agents)))
        self.errors: dict[int, str] = {}
        stacked_state = map_tensors(lambda *tensors: torch.stack(tensors), *(agent.train_state for agent in agents))
        for index, agent in enumerate(agents):
            agent.bind_train_state(map_tensors(lambda tensor, index=index: tensor[index], stacked_state))
        self._updater = Updater(agents[0].algorithm, stacked_state, is_population=True)
        options = trainers[0].options
        self._updates_per_call = max(1, int(trainers[0].envs.num_envs * options.updates_per_step))

    def advance(self) -> int:
        """Collect until every active agent has updates due, and make them. Return the number of new transitions."""
        transition_count = 0
        for index in list(self.active_indices):
            try:
                transition_count += self._collect(self._trainers[index])
            except FloatingPointError as error:
                self._record_failure(index, error)
        self._release_finished_members()
        if self.active_indices:
            self._update()
            self._release_finished_members()
        return transition_count

    def release(self, index: int) -> None:
        """Give an agent a state of its own again."""
        self.active_indices.remove(index)
        agent = self._agents[index]
        agent.bind_train_state(map_tensors(torch.clone, agent.train_state))

    def _collect(self, trainer: OffPolicyTrainer) -> int:
        transition_count = 0
        while trainer.steps < trainer.options.steps and trainer.pending_updates < self._updates_per_call:
            trainer.close_row_if_due()
            if trainer.is_stopped:
                break
            transition_count += trainer.collect_step()
        return transition_count

    def _update(self) -> None:
        trainers = self._trainers
        count = min(self._updates_per_call, *(int(trainers[index].pending_updates) for index in self.active_indices))
        learners = [
            agent.get_learner(trainer.replay) if index in self.active_indices else None
            for index, (agent, trainer) in enumerate(zip(self._agents, trainers, strict=True))
        ]
        all_metrics, is_computed = self._updater.run(learners, count, trainers[0].planned_updates, get_executor())
        for index in list(self.active_indices):
            try:
                self._agents[index].finish_updates(all_metrics[index], is_computed)
            except FloatingPointError as error:
                self._record_failure(index, error)
            else:
                trainers[index].record_updates(all_metrics[index], count)

    def _release_finished_members(self) -> None:
        for index in list(self.active_indices):
            trainer = self._trainers[index]
            if trainer.is_stopped or (trainer.steps >= trainer.options.steps and trainer.pending_updates < 1):
                self.release(index)
                trainer.close_row_if_due()

    def _record_failure(self, index: int, error: FloatingPointError) -> None:
        self.release(index)
        self.errors[index] = str(error)
        warnings.warn(f"agents[{index}] has stopped training: {error}", stacklevel=2)


def _check_independent(trainers: Sequence[OffPolicyTrainer]) -> None:
    for name, objects in (
        ("agent", [trainer.agent for trainer in trainers]),
        ("env", [unwrap_env(trainer.envs)[0] for trainer in trainers]),
        ("replay buffer", [trainer.replay for trainer in trainers]),
    ):
        if len(set(map(id, objects))) < len(objects):
            raise ValueError(f"Each member of a population needs its own {name}, but one is given twice")


def _check_same_shape(agents: Sequence[Member], trainers: Sequence[OffPolicyTrainer]) -> None:
    expected = _describe_shape(agents[0], trainers[0])
    for index, (agent, trainer) in enumerate(zip(agents, trainers, strict=True)):
        for name, value in _describe_shape(agent, trainer).items():
            if value != expected.get(name):
                raise ValueError(f"agents[{index}] has {name}: {value}, but agents[0] has {expected.get(name)}")


def _describe_shape(agent: Member, trainer: OffPolicyTrainer) -> dict[str, Any]:
    """Return everything that the batched update treats as a constant."""
    untrained_tensors = [
        tensor
        for name, tensor in (*agent.algorithm.named_parameters(), *agent.algorithm.named_buffers())
        if not tensor.requires_grad and not name.endswith("return_normalization")
    ]
    return agent.algorithm.get_structure() | {
        "actor": agent.actor,
        "critic": agent.critic,
        "observation_size": agent.spec.observation_size,
        "action_size": agent.spec.action_size,
        "num_envs": trainer.envs.num_envs,
        "actor update schedule": agent.algorithm.get_schedule(agent.updates, 16)[1],
        "a digest of buffers and frozen parameters": compute_fingerprint(untrained_tensors),
    }
