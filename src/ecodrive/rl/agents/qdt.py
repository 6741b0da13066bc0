"""The Q-learning Decision Transformer, which learns from logged episodes alone."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from ecodrive.core.episodes import Episodes
from ecodrive.core.serialization import PathLike
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_int, check_positive, check_range
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl import storage
from ecodrive.rl.agents.cql import CQL
from ecodrive.rl.agents.offline_metrics import aggregate_metrics
from ecodrive.rl.algorithms.behavior_cloning import train_behavior_cloning
from ecodrive.rl.algorithms.qdt import compute_window_returns, fit_return_baseline, relabel_returns
from ecodrive.rl.engine.devices import resolve_device, use_torch_seed
from ecodrive.rl.engine.parameters import get_module_arrays, set_module_arrays
from ecodrive.rl.engine.threads import use_torch_threads
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.descriptions import build_encoder
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.mlp import EnsembleMLP
from ecodrive.rl.networks.transformer import DT
from ecodrive.rl.policy import Policy

BASELINE_HIDDEN_SIZES = (128, 128)
MIN_BASELINE_UPDATES = 200
# With no decay the return stays 0, so the policy always acts with a return-to-go token of 0.
RETURN_DECAY = 0.0


class QDT:
    """The Q-learning Decision Transformer (Yamagata, Khalil and Santos-Rodriguez, 2023).

    CQL's values relabel the returns as ``R[t] = r[t] + max(R[t + 1], V(s[t + 1]))``, which stitches episodes
    together. A transformer then learns the actions, conditioned on the token ``asinh((R - b(s)) / scale)``. The
    baseline ``b(s)`` is an upper expectile of the return given the state. The policy acts with the token at 0, so it
    needs neither a target return nor rewards.

    Args:
        spec: ``episodes.spec``, or an env.
        encoder: A small `DT` by default. `FFN` sees no returns, which makes this behavior cloning.
        relabel: False skips CQL, which gives the plain Decision Transformer.
        ambition: The expectile of ``b(s)``, from 0.5 to below 1.
        batch_size: Windows per update of the transformer.
        learning_rate: The transformer's peak learning rate.
        cql: Keywords for `CQL`.
        seed: Fixes the initial weights and the batches.
        device: The torch device of the networks.

    Attributes:
        cql: The `CQL` agent, or None without relabelling.
    """

    def __init__(
        self,
        spec: AnyEnv | Spec,
        encoder: Encoder | None = None,
        *,
        relabel: bool = True,
        ambition: float = 0.95,
        batch_size: int = 64,
        learning_rate: float = 2e-3,
        cql: dict[str, Any] | None = None,
        seed: int = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        self.spec = Spec.of(spec)
        self.encoder = encoder or DT(context=4, width=64)
        self.ambition = ambition
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        check_range(self, 0.5, 0.9999, "ambition")
        check_positive(self, "learning_rate")
        check_int("batch_size", batch_size)
        check_int("seed", seed, 0)
        self.cql = CQL(self.spec, seed=seed, device=device, **cql or {}) if relabel else None
        self._rng = np.random.default_rng(seed)
        self._create_networks(seed, device)

    @property
    def policy(self) -> Policy:
        """A copy of the current policy."""
        return Policy.from_live_actor(self.spec, self.encoder, self._actor, RETURN_DECAY)

    def fit(self, episodes: Episodes, steps: int = 20_000, progress: bool = True) -> pd.DataFrame:
        """Train CQL, the return baseline and the transformer in turn.

        Args:
            episodes: The dataset. It must have this agent's features.
            steps: The number of updates of CQL, and of the transformer. The baseline gets a quarter as many.
            progress: Whether to show progress bars.

        Returns:
            The means of CQL's metrics and of the transformer's ``action_error`` over each 200 updates.
        """
        check_int("steps", steps)
        episodes = episodes.seen_as(self.spec)
        cql_metrics = None
        next_values = np.full(len(episodes), -np.inf)
        if self.cql is not None:
            cql_metrics = self.cql.fit(episodes, steps, progress)
            next_values = self.cql.values(episodes.next_observations)
        rewards = episodes.rewards.astype(float)
        returns = relabel_returns(rewards, next_values, episodes.terminated, episodes.last)

        with use_torch_threads(1):
            baseline_updates = max(steps // 4, MIN_BASELINE_UPDATES)
            baseline = fit_return_baseline(
                self._return_baseline, episodes.observations, returns, self.ambition, baseline_updates, self._rng
            )
            token_scale = float(np.abs(returns - baseline).mean()) + 1e-6

            def get_negated_tokens(rows: np.ndarray) -> np.ndarray:
                # The window builder subtracts these from a target of 0.
                return -np.arcsinh((compute_window_returns(rewards, returns, rows) - baseline[rows]) / token_scale)

            action_errors = train_behavior_cloning(
                self._actor,
                episodes,
                get_negated_tokens,
                self._rng,
                update_count=steps,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                progress=progress,
            )
        cloning_metrics = aggregate_metrics(action_errors, ["action_error"])
        return cloning_metrics if cql_metrics is None else cql_metrics.merge(cloning_metrics)

    def save(self, folder: PathLike) -> None:
        """Save all networks and the random state atomically in ``folder``."""
        state = {
            "algorithm": "QDT",
            "policy": self.policy.state_dict(),
            "settings": {"ambition": self.ambition, "batch_size": self.batch_size, "learning_rate": self.learning_rate},
            "return_baseline": get_module_arrays(self._return_baseline),
            "rng": self._rng.bit_generator.state,
            "cql": None if self.cql is None else self.cql.state_dict(),
        }
        storage.save_state(folder, "agent", {"agent": state})

    @classmethod
    def load(cls, folder: PathLike, device: str | torch.device = "cpu") -> QDT:
        """Load what `save` wrote. Training continues as it would have.

        Raises:
            LoadError: If the files are damaged or too new, or hold another algorithm.
        """
        device = resolve_device(device)
        with storage.open_state(folder, "agent") as stored_state:
            state = storage.get_agent_state(stored_state, "QDT")
            spec = Spec(**state["policy"]["spec"])
            qdt = cls(
                spec, build_encoder(state["policy"]["encoder"]), relabel=False, device=device, **state["settings"]
            )
            set_module_arrays(qdt._actor, state["policy"]["actor"])
            set_module_arrays(qdt._return_baseline, state["return_baseline"])
            qdt._rng.bit_generator.state = state["rng"]
            if state["cql"] is not None:
                qdt.cql = CQL.from_state_dict(state["cql"])
                qdt.cql.agent.to(device)
        return qdt

    def __getstate__(self) -> dict[str, Any]:
        # multiprocessing would share tensors between the copies, so that training one would change the other.
        networks = {name: get_module_arrays(getattr(self, name)) for name in ("_actor", "_return_baseline")}
        attributes = {name: value for name, value in vars(self).items() if name not in networks}
        return {"attributes": attributes, "networks": networks, "device": str(self._actor.device)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        self._create_networks(0, state["device"])
        for name, arrays in state["networks"].items():
            set_module_arrays(getattr(self, name), arrays)

    def _create_networks(self, seed: int, device: str | torch.device) -> None:
        device = resolve_device(device)
        with use_torch_seed(seed):
            self._actor = Actor(self.encoder, self.spec).to(device)
            self._return_baseline = EnsembleMLP(1, self.spec.observation_size, *BASELINE_HIDDEN_SIZES, 1).to(device)
