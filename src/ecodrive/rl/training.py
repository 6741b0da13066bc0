"""The one call that trains an agent."""

from collections.abc import Sequence
from contextlib import ExitStack

import pandas as pd
import torch
from tqdm.auto import tqdm

from ecodrive.core.rollout import as_vector_env
from ecodrive.core.serialization import PathLike
from ecodrive.core.validation import check_int
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl.agent import Agent
from ecodrive.rl.buffers.sequence import SequenceReplay
from ecodrive.rl.checkpoint import Checkpointer
from ecodrive.rl.engine.threads import use_cores
from ecodrive.rl.guards import DeferredInterrupt
from ecodrive.rl.metrics import open_tensorboard
from ecodrive.rl.trainer import Callback, Evaluation, OffPolicyTrainer, TrainingOptions, draw_env_seed


def train(
    agent: Agent,
    env: AnyEnv,
    steps: int,
    *,
    updates_per_step: float | None = None,
    replay: SequenceReplay | None = None,
    warmup_steps: int | None = None,
    log_every: int | None = None,
    evaluate: Evaluation | None = None,
    evaluate_every: int = 100_000,
    callbacks: Sequence[Callback] = (),
    checkpoint: PathLike | None = None,
    checkpoint_every: int = 250_000,
    tensorboard: PathLike | None = None,
    progress: bool = True,
    device: str | torch.device | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """Train ``agent`` in place, and return its learning curve.

    Args:
        agent: `SAC`, `TD3` or any other `Agent`.
        env: A Gymnasium env or vector env, in any autoreset mode.
        steps: Transitions over all envs, rounded up to a whole step of all of them.
        updates_per_step: The update-to-data ratio. The default is one update per step of the vector env, and at least
            one per 16 transitions. Agents with memory make a quarter as many.
        replay: The buffer. The default is the one that the agent last trained with, or a new one.
        warmup_steps: Transitions in the buffer before the first update.
        log_every: Transitions per row of the result.
        evaluate: Scores ``agent.policy`` every ``evaluate_every`` transitions and at the end, on an env of its own.
            A number becomes the column ``evaluation``, and a mapping one column per key. The key ``step`` becomes
            ``evaluation_step``.
        evaluate_every: Transitions between evaluations.
        callbacks: Called with the agent and each new row. One that returns True stops the run.
        checkpoint: A directory that is written every ``checkpoint_every`` transitions, at the end and on Ctrl-C. If
            it holds a checkpoint, the run continues from there until it totals ``steps``.
        checkpoint_every: Transitions between checkpoints.
        tensorboard: A directory for event files. It needs the ``tensorboard`` extra.
        progress: Whether to show a progress bar.
        device: Moves the agent there first, with its method ``to``.
        threads: The cores to use. The default is two, one for the actor and one for the critic, unless torch is
            limited to one. Results are the same with one or two.

    Returns:
        One row per period, with ``step``, ``updates``, ``seconds``, ``episodes``, ``episode_return``,
        ``step_reward`` and the means of the agent's own metrics.

    Raises:
        LoadError: If ``checkpoint`` holds a run with another agent, env, vehicle, reward or buffer.
        RuntimeError: If another run is using ``checkpoint``.
        FloatingPointError: If an observation, reward, action or loss is not finite.
    """
    missing_members = [name for name in ("spec", "start_exploration", "update") if not hasattr(agent, name)]
    if missing_members:
        raise TypeError(f"agent must be an ecodrive.Agent, but {agent!r} lacks {', '.join(missing_members)}")
    check_int("checkpoint_every", checkpoint_every)
    if device is not None:
        if not hasattr(agent, "to"):
            raise TypeError(f"device={device!r} needs an agent with a method to(device), got {agent!r}")
        agent.to(device)
    envs = as_vector_env(env)

    with ExitStack() as stack:
        stack.enter_context(use_cores(threads))
        if tensorboard is not None:
            callbacks = [*callbacks, stack.enter_context(open_tensorboard(tensorboard))]
        options = TrainingOptions.with_defaults(
            agent,
            envs.num_envs,
            steps=steps,
            updates_per_step=updates_per_step,
            warmup_steps=warmup_steps,
            log_every=log_every,
            evaluate=evaluate,
            evaluate_every=evaluate_every,
            callbacks=callbacks,
            checkpoint_every=None if checkpoint is None else checkpoint_every,
        )
        trainer = OffPolicyTrainer(agent, envs, replay, options)
        checkpointer = None if checkpoint is None else stack.enter_context(Checkpointer(checkpoint, trainer))
        if checkpointer is None or not checkpointer.resume():
            trainer.start(draw_env_seed(agent))
        progress_bar = stack.enter_context(
            tqdm(total=steps, initial=trainer.steps, unit="step", unit_scale=True, disable=not progress)
        )
        if checkpointer is None:
            while not _is_finished(trainer):
                _advance(trainer, progress_bar)
        else:
            _run_with_checkpoints(trainer, checkpointer, progress_bar)
    return pd.DataFrame(trainer.logger.rows)


def _is_finished(trainer: OffPolicyTrainer) -> bool:
    return trainer.is_stopped or trainer.steps >= trainer.options.steps


def _advance(trainer: OffPolicyTrainer, progress_bar: tqdm) -> bool:
    """Step the envs once, make the due updates and log. Return whether a checkpoint is due."""
    progress_bar.update(trainer.collect_step())
    trainer.run_due_updates()
    row_count = len(trainer.logger.rows)
    is_checkpoint_due = trainer.close_row_if_due()
    if len(trainer.logger.rows) > row_count:
        progress_bar.set_postfix(step_reward=f"{trainer.logger.rows[-1]['step_reward']:.3g}", refresh=False)
    return is_checkpoint_due


def _run_with_checkpoints(trainer: OffPolicyTrainer, checkpointer: Checkpointer, progress_bar: tqdm) -> None:
    with DeferredInterrupt() as interrupt:
        try:
            while not _is_finished(trainer):
                if _advance(trainer, progress_bar):
                    checkpointer.save()
                interrupt.raise_if_requested()
        except BaseException as error:
            # Ctrl-C also ends the worker processes of an env, whose step may then fail with another error.
            is_interrupted = interrupt.is_requested or isinstance(error, KeyboardInterrupt)
            if is_interrupted and trainer.is_consistent:
                checkpointer.save()
            raise
