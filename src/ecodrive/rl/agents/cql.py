"""The CQL agent, which learns from logged episodes alone."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm.auto import tqdm

from ecodrive.core.episodes import Episodes
from ecodrive.core.serialization import PathLike
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_int
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl import storage
from ecodrive.rl.agents.offline_metrics import UPDATES_PER_ROW, aggregate_metrics
from ecodrive.rl.agents.sac import SAC
from ecodrive.rl.buffers.sequence import SequenceReplay
from ecodrive.rl.engine.threads import use_cores
from ecodrive.rl.policy import Policy

VALUE_SAMPLE_COUNT = 10
DEFAULT_SETTINGS = {"gamma": 0.99, "learning_rate": 1e-3, "leap": 0.0}


class CQL:
    """Conservative Q-learning (Kumar et al., 2020): `SAC` with a penalty on the Q-values of unseen actions.

    Rewards are divided by their standard deviation, so that one ``conservatism`` suits any dataset.

    Args:
        spec: ``episodes.spec``, or an env.
        conservatism: The weight of the penalty ``logsumexp_b Q(s, b) - Q(s, a)``.
        **settings: The keywords of `SAC`.

    Attributes:
        agent: The `SAC` agent that is trained.
    """

    def __init__(self, spec: AnyEnv | Spec, *, conservatism: float = 0.2, **settings: Any) -> None:
        keywords: dict[str, Any] = DEFAULT_SETTINGS | settings
        self.agent = SAC(spec, conservatism=conservatism, **keywords)
        self._reward_scale: float | None = None

    @property
    def policy(self) -> Policy:
        """A copy of the current policy."""
        return self.agent.policy

    def fit(self, episodes: Episodes, steps: int = 20_000, progress: bool = True) -> pd.DataFrame:
        """Train on ``episodes``.

        Args:
            episodes: The dataset. It must have this agent's features.
            steps: The number of updates.
            progress: Whether to show a progress bar.

        Returns:
            The means of SAC's metrics over each 200 updates.
        """
        check_int("steps", steps)
        if self._reward_scale is None:
            self._reward_scale = float(episodes.rewards.std()) or 1.0
        replay = SequenceReplay(self.agent.spec, len(episodes))
        replay.extend(replace(episodes, rewards=episodes.rewards / self._reward_scale))
        self.agent.planned_updates = steps
        metrics = []
        with use_cores(), tqdm(total=steps, desc="CQL", disable=not progress) as progress_bar:
            for completed_count in range(0, steps, UPDATES_PER_ROW):
                count = min(UPDATES_PER_ROW, steps - completed_count)
                metrics.append(self.agent.update(replay, count))
                progress_bar.update(count)
        return aggregate_metrics(np.concatenate(metrics), self.agent.metric_names)

    def values(self, observations: np.ndarray) -> np.ndarray:
        """Return the mean Q of 10 policy actions in each state, in the units of the rewards."""
        return self.agent.values(observations, VALUE_SAMPLE_COUNT) * (self._reward_scale or 1.0)

    def save(self, folder: PathLike) -> None:
        """Save weights, optimizer and random state atomically in ``folder``."""
        storage.save_state(folder, "agent", {"agent": self.state_dict()})

    @classmethod
    def load(cls, folder: PathLike, device: str | torch.device = "cpu") -> CQL:
        """Load what `save` wrote. Training continues as it would have.

        Raises:
            LoadError: If the files are damaged or too new, or hold another algorithm.
        """
        with storage.open_state(folder, "agent") as state:
            cql = cls.from_state_dict(storage.get_agent_state(state, "CQL"))
        cql.agent.to(device)
        return cql

    def state_dict(self) -> dict[str, Any]:
        """Return the state of `agent`, with the reward scale."""
        return self.agent.state_dict() | {"algorithm": "CQL", "reward_scale": self._reward_scale}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> CQL:
        """Rebuild the agent that returned ``state``, on the CPU."""
        cql = cls.__new__(cls)
        cql.agent = SAC.from_state_dict(state)
        cql._reward_scale = state["reward_scale"]
        return cql
