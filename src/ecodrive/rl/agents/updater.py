"""Sample batches and noise, and run the updates of one agent or of a population."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from ecodrive.rl.algorithms.actor_critic import ActorCritic, UpdateInputs
from ecodrive.rl.buffers.batch import Batch
from ecodrive.rl.buffers.sequence import SequenceReplay
from ecodrive.rl.engine.devices import to_device
from ecodrive.rl.engine.runner import Schedule, UpdateRunner

# The run lengths from which compiling pays off. They count updates, not seconds, so that a resumed run switches at
# the same point.
MIN_UPDATES_TO_COMPILE = 2_000
MIN_UPDATES_TO_COMPILE_WITH_MEMORY = 5_000
# Coefficients are computed for this many updates at a time.
COEFFICIENT_PAGE_SIZE = 1_024


class Learner(NamedTuple):
    """One agent's part in a call of `Updater.run`.

    Attributes:
        algorithm: Its networks and settings.
        replay: The buffer to sample from.
        rng: The source of its batches and noise.
        update_count: The number of its updates before this call.
    """

    algorithm: ActorCritic[Any]
    replay: SequenceReplay
    rng: np.random.Generator
    update_count: int


class _Sample(NamedTuple):
    """The random inputs and the scalars of one block of updates, each with a first axis of updates."""

    batches: Batch
    noise: np.ndarray
    coefficients: np.ndarray


class Updater:
    """Feeds an `UpdateRunner`.

    Random numbers come from each learner's NumPy generator, so every device learns from the same batches.

    Args:
        algorithm: Its steps are applied to ``state``.
        state: The algorithm's state, or the stacked states of a population.
        is_population: Whether ``state`` has a first axis of members.
    """

    def __init__(self, algorithm: ActorCritic[Any], state: Any, is_population: bool = False) -> None:
        self._algorithm = algorithm
        self._state = state
        self._is_population = is_population
        self._device = algorithm.actor.device
        self._runner: UpdateRunner | None = None
        self._compile_attempted = False
        member_count = len(state.actor.weights) if is_population else 1
        self._get_coefficient_page = lru_cache(2 * member_count)(_compute_coefficient_page)

    def run(
        self,
        learners: Sequence[Learner | None],
        count: int,
        planned_updates: int,
        executor: Executor | None,
        critic_only: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Make ``count`` updates of each learner. None marks a member whose row of the state is no longer used.

        Returns:
            The metrics as ``(learners, count, metrics)``, and a ``(count, metrics)`` mask of those that were computed.
        """
        active_learners = {index: learner for index, learner in enumerate(learners) if learner is not None}
        first_active_index = next(iter(active_learners))
        # An unused row repeats the inputs of an active member.
        source_indices = [index if index in active_learners else first_active_index for index in range(len(learners))]
        first_update = active_learners[first_active_index].update_count
        block_size = self._algorithm.settings.round_updates

        metrics = np.full((count, len(learners), len(self._algorithm.metric_names)), np.nan, np.float32)
        is_computed = np.ones((count, metrics.shape[-1]), bool)
        for offset in range(0, count, block_size):
            size = min(block_size, count - offset)
            samples = {
                index: self._sample(learner, offset, size, critic_only) for index, learner in active_learners.items()
            }
            inputs = self._build_inputs([(active_learners[index], samples[index]) for index in source_indices])
            schedule = self._algorithm.get_schedule(first_update + offset, size)
            run_length = max(first_update + offset, planned_updates)
            critic_outputs, actor_outputs = self._run_block(inputs, schedule, run_length, executor)

            critic_outputs = critic_outputs.reshape(size, len(learners), -1)
            is_actor_update = np.array(schedule[1])
            block_metrics = metrics[offset : offset + size]
            block_metrics[..., 0] = critic_outputs[..., 0]
            block_metrics[is_actor_update, :, 1:] = actor_outputs.reshape(-1, len(learners), metrics.shape[-1] - 1)
            is_computed[offset : offset + size, 1:] = is_actor_update[:, None]
            for index, learner in active_learners.items():
                td_errors = critic_outputs[:, index, 1:]
                if learner.replay.uses_priorities and np.isfinite(td_errors).all():
                    learner.replay.update_priorities(samples[index].batches.indices, td_errors)
        return metrics.swapaxes(0, 1), is_computed

    def _sample(self, learner: Learner, offset: int, count: int, critic_only: bool) -> _Sample:
        """Draw the batches and the noise of ``count`` updates, which start ``offset`` updates into the call."""
        algorithm = learner.algorithm
        settings = algorithm.settings
        shape = (count, settings.batch_size)
        batches = learner.replay.sample(learner.rng, shape, algorithm.context, settings.n_step, settings.gamma)
        step_count = settings.batch_size * algorithm.context
        noise_shape = (count, settings.draws, step_count, learner.replay.spec.action_size)
        noise = learner.rng.standard_normal(noise_shape, np.float32)
        coefficients = self._get_coefficients(algorithm, learner.update_count + offset, count, critic_only)
        return _Sample(batches, noise, coefficients)

    def _get_coefficients(
        self, algorithm: ActorCritic[Any], first_update: int, count: int, critic_only: bool
    ) -> np.ndarray:
        page_index, start = divmod(first_update, COEFFICIENT_PAGE_SIZE)
        rows = self._get_coefficient_page(algorithm, page_index, critic_only)[start : start + count]
        if len(rows) == count:
            return rows
        later_rows = self._get_coefficients(algorithm, first_update + len(rows), count - len(rows), critic_only)
        return np.concatenate([rows, later_rows])

    def _build_inputs(self, members: Sequence[tuple[Learner, _Sample]]) -> UpdateInputs:
        """Return the members' samples as tensors. A population's have an axis of members after that of updates."""
        member_inputs = [self._to_tensors(learner, sample) for learner, sample in members]
        if not self._is_population:
            return member_inputs[0]
        return UpdateInputs._make(torch.stack(tensors, 1) for tensors in zip(*member_inputs, strict=True))

    def _to_tensors(self, learner: Learner, sample: _Sample) -> UpdateInputs:
        device = self._device
        batches = sample.batches
        return UpdateInputs(
            step_inputs=to_device(batches.step_inputs, device),
            lengths=to_device(batches.lengths, device),
            actions=to_device(batches.window_actions, device),
            n_step_returns=to_device(batches.window_returns, device),
            discounts=to_device(batches.window_discounts, device),
            importance_weights=to_device(batches.weights, device),
            noise=to_device(sample.noise, device),
            coefficients=to_device(sample.coefficients, device),
            return_normalization=learner.algorithm.actor.return_normalization.expand(len(sample.noise), -1),
        )

    def _run_block(
        self, inputs: UpdateInputs, schedule: Schedule, run_length: int, executor: Executor | None
    ) -> list[np.ndarray]:
        """Return each step's outputs. The runner is built at the first call, and compiled once that is due."""
        algorithm = self._algorithm
        if self._runner is None:
            self._runner = UpdateRunner(algorithm.get_update_steps(), self._state, inputs, self._is_population)
        if self._device.type != "cpu":
            executor = None
        elif not self._compile_attempted and self._should_compile(run_length):
            self._compile_attempted = True
            self._runner.compile(algorithm.settings.bfloat16, only_if_quick=algorithm.settings.compile is None)
        # Small eager operations hold the GIL, so a second thread would only wait for it.
        gains_from_thread = self._runner.is_compiled or algorithm.context > 1 or self._is_population
        outputs = self._runner.run(inputs, schedule, executor if gains_from_thread else None)
        return [tensor.numpy(force=True) for tensor in outputs]

    def _should_compile(self, run_length: int) -> bool:
        if self._algorithm.settings.compile is not None:
            return self._algorithm.settings.compile
        has_memory = self._algorithm.context > 1
        return run_length >= (MIN_UPDATES_TO_COMPILE_WITH_MEMORY if has_memory else MIN_UPDATES_TO_COMPILE)


def _compute_coefficient_page(algorithm: ActorCritic[Any], page_index: int, critic_only: bool) -> np.ndarray:
    """Return one row of the algorithm's scalars for each update of a page."""
    update_indices = COEFFICIENT_PAGE_SIZE * page_index + np.arange(COEFFICIENT_PAGE_SIZE)
    columns = np.broadcast_arrays(*algorithm.get_coefficients(update_indices, critic_only))
    return np.stack(columns, 1, dtype=np.float32)
