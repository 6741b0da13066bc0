"""Start a PPO agent from another controller, by dataset aggregation (DAgger; Ross, Gordon and Bagnell, 2011)."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm.auto import trange

from ecodrive.core.controller import Controller, check_controller
from ecodrive.core.rollout import RolloutCollector, as_vector_env
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_int
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl.agents.ppo import PPO
from ecodrive.rl.engine.gradient_step import GradientStep
from ecodrive.rl.engine.threads import use_torch_threads
from ecodrive.rl.networks.distributions import get_deterministic_actions
from ecodrive.rl.trainer import check_same_spec, draw_env_seed

MAX_STEPS = 50_000_000
BATCH_SIZE = 512
UPDATES_PER_STEP = 0.01
LEARNING_RATE = 4e-3
# The learning rate falls linearly to 0 over this last fraction of the run.
DECAY_FRACTION = 2 / 3
# The teacher acts for this first fraction of the run.
TEACHER_FRACTION = 1 / 8
# In normalized actions: the noise that visits states near the trajectory, and the Huber loss's quadratic range.
ACTION_NOISE = 0.03
HUBER_THRESHOLD = 0.07


def imitate(agent: PPO, teacher: Controller, env: AnyEnv, steps: int, *, progress: bool = True) -> None:
    """Fit the actor of ``agent`` to the actions that ``teacher`` chooses in the states that the actor itself reaches.

    Unlike cloning of recorded episodes, this teaches the actor to recover from its own errors.

    Args:
        agent: The agent, which is changed in place.
        teacher: Any controller that can choose an action in a state that it did not drive to, such as a baseline.
        env: A Gymnasium env or vector env with the agent's features.
        steps: Transitions over all envs. All are kept in memory, and there is one update per 100.
        progress: Whether to show a progress bar.

    Raises:
        TypeError: If ``agent`` is not a `PPO` agent.
        ValueError: If the env's features or actions differ from the agent's.
        FloatingPointError: If an action of the teacher is not finite.
    """
    if not isinstance(agent, PPO):
        raise TypeError(f"agent must be a PPO agent, got {agent!r}; use hand_over for SAC and TD3")
    check_controller(teacher)
    check_int("steps", steps, 1, MAX_STEPS)
    envs = as_vector_env(env)
    spec = Spec.of(envs)
    check_same_spec(agent.spec, spec, "env")
    collector = RolloutCollector(envs, draw_env_seed(agent))
    compute_teacher_actions = teacher.start(envs)
    head = agent.actor_network.head

    def predict_actions(observations: Tensor) -> Tensor:
        return get_deterministic_actions(head(observations)[0])

    def compute_loss(observations: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        loss = F.smooth_l1_loss(predict_actions(observations), targets, beta=HUBER_THRESHOLD)
        return loss, loss

    gradient_step = GradientStep(agent.actor_network, compute_loss, weight_decay=0.0)
    step_count = math.ceil(steps / envs.num_envs)
    observations = np.empty((step_count, envs.num_envs, spec.observation_size), np.float32)
    targets = np.empty((step_count, envs.num_envs, spec.action_size), np.float32)
    pending_updates = 0.0
    with use_torch_threads(1):
        for step in trange(step_count, desc="Imitating", disable=not progress):
            observations[step] = collector.observations
            teacher_actions = np.reshape(collector.compute_actions(compute_teacher_actions), targets.shape[1:])
            if not np.isfinite(teacher_actions).all():
                raise FloatingPointError(f"The teacher chose a non-finite action after {step * envs.num_envs} steps")
            actions = targets[step] = spec.normalize_actions(teacher_actions)
            if step >= TEACHER_FRACTION * step_count:
                actions = predict_actions(torch.from_numpy(observations[step])).numpy(force=True)
            noise = ACTION_NOISE * agent.rng.standard_normal(actions.shape, np.float32)
            collector.step(spec.denormalize_actions(actions + noise))

            learning_rate = LEARNING_RATE * min((1 - step / step_count) / DECAY_FRACTION, 1)
            pending_updates += UPDATES_PER_STEP * envs.num_envs
            while pending_updates >= 1:
                rows = agent.rng.integers(step + 1, size=BATCH_SIZE), agent.rng.integers(envs.num_envs, size=BATCH_SIZE)
                gradient_step(learning_rate, observations[rows], targets[rows])
                pending_updates -= 1
    agent.spec = spec
