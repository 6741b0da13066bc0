"""Start an online agent from another controller's episodes."""

from typing import Any

import numpy as np

from ecodrive.core.episodes import Episodes
from ecodrive.core.validation import check_int
from ecodrive.rl.agents.base import ActorCriticAgent
from ecodrive.rl.algorithms.behavior_cloning import train_behavior_cloning
from ecodrive.rl.buffers.sequence import SequenceReplay
from ecodrive.rl.engine.threads import use_cores

CLONING_LEARNING_RATE = 2e-3


def hand_over(agent: ActorCriticAgent[Any], episodes: Episodes, steps: int = 1_500) -> None:
    """Warm-start ``agent``: seed its replay buffer, clone the episodes' actions, and fit its critic to that actor.

    `train` then continues from there.

    Args:
        agent: A `SAC` or `TD3` agent, which is changed in place.
        episodes: Demonstrations with the agent's features.
        steps: The number of updates of the actor, and of the critic.
    """
    check_int("steps", steps)
    episodes = episodes.seen_as(agent.spec)
    if agent.replay is None:
        agent.replay = SequenceReplay(agent.spec)
    agent.replay.extend(episodes)
    # A transformer must be cloned with the return-to-go tokens that it will get while acting and learning.
    agent.initialize_return_normalization(agent.replay)
    decayed_returns = _compute_decayed_returns(episodes)
    with use_cores():
        train_behavior_cloning(
            agent.algorithm.actor,
            episodes,
            decayed_returns.__getitem__,
            agent.rng,
            update_count=steps,
            batch_size=agent.settings.batch_size,
            learning_rate=CLONING_LEARNING_RATE,
        )
        # An untrained critic would undo the cloning within a few updates, so the actor stays fixed.
        agent.update(agent.replay, steps, critic_only=True)


def _compute_decayed_returns(episodes: Episodes) -> np.ndarray:
    """Return the decayed return before each transition, as a replay buffer computes it."""
    replay = SequenceReplay(episodes.spec, len(episodes))
    replay.extend(episodes)
    decayed_returns = np.roll(replay.get_decayed_returns(), 1)
    decayed_returns[episodes.starts] = 0
    return decayed_returns
