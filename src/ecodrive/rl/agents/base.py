"""What the built-in actor-critic agents share: networks, random state, devices, copying and storage."""

from abc import ABC, abstractmethod
from concurrent.futures import Executor
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from ecodrive.core.serialization import PathLike
from ecodrive.core.spec import Spec
from ecodrive.core.validation import check_int
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl import storage
from ecodrive.rl.agents.updater import Learner, Updater
from ecodrive.rl.algorithms.actor_critic import ActorCritic
from ecodrive.rl.algorithms.settings import ActorCriticSettings
from ecodrive.rl.buffers.sequence import RETURN_DECAY, SequenceReplay
from ecodrive.rl.engine.adam import Trainable
from ecodrive.rl.engine.devices import resolve_device, use_torch_seed
from ecodrive.rl.engine.parameters import bind_parameters, get_module_arrays, set_module_arrays
from ecodrive.rl.engine.runner import map_tensors
from ecodrive.rl.engine.threads import get_executor
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.critic import Critic
from ecodrive.rl.networks.descriptions import build_encoder, describe_encoder
from ecodrive.rl.networks.encoder import Encoder, check_is_encoder
from ecodrive.rl.networks.ffn import FFN
from ecodrive.rl.policy import Policy
from ecodrive.rl.policy_runner import ActionSelector, PolicyRunner

# With memory, the default batch has about this many steps in all its windows.
STEPS_PER_SEQUENCE_BATCH = 400
_REBUILT_ATTRIBUTES = ("algorithm", "train_state", "_updater")


class ActorCriticAgent[Settings: ActorCriticSettings](ABC):
    """An `ActorCritic` algorithm as an `Agent`.

    Attributes:
        spec: The features and actions of the env that it last trained in.
        actor: The actor's encoder.
        critic: The critic's encoder.
        context: The longer of the two encoders' contexts.
        updates: The number of updates so far.
        replay: The buffer that `train` last used, and uses again by default.
        planned_updates: The number of updates in the next run. A long run is compiled from its first update.
    """

    algorithm_name: ClassVar[str]
    settings_type: ClassVar[Any]

    def __init__(
        self,
        env: AnyEnv | Spec,
        actor: Encoder | None = None,
        critic: Encoder | None = None,
        *,
        seed: int = 0,
        device: str | torch.device = "cpu",
        **settings: Any,
    ) -> None:
        check_int("seed", seed, 0)
        self.spec = Spec.of(env)
        self.seed = int(seed)
        self.actor = actor or FFN()
        self.critic = critic or FFN()
        check_is_encoder(self.actor)
        check_is_encoder(self.critic)
        self.context = max(self.actor.context, self.critic.context)
        if self.context > 1:
            settings.setdefault("batch_size", max(4, STEPS_PER_SEQUENCE_BATCH // self.context))
        self.rng = np.random.default_rng(seed)
        self.updates = 0
        self.planned_updates = 0
        self.replay: SequenceReplay | None = None
        self._initialize_networks(self.settings_type(**settings), device)

    @abstractmethod
    def _create_algorithm(self, actor: Actor, critic: Critic, settings: Settings) -> ActorCritic[Settings]:
        """Return the algorithm that ``settings`` select, around new networks."""

    @abstractmethod
    def _get_exploration(self) -> ActionSelector:
        """Return the function that turns the live actor's outputs into exploratory actions."""

    @property
    def settings(self) -> Settings:
        """The hyperparameters. Assigning new ones takes effect from the next update."""
        return self.algorithm.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        if not isinstance(settings, self.settings_type):
            raise TypeError(f"settings must be a {self.settings_type.__name__}, got {settings!r}")
        self._change_settings(settings)

    @property
    def metric_names(self) -> tuple[str, ...]:
        """The columns of the array that `update` returns."""
        return self.algorithm.metric_names

    @property
    def device(self) -> torch.device:
        """The device of the networks."""
        return self.algorithm.actor.device

    @property
    def policy(self) -> Policy:
        """A copy of the current policy, with the EMA of the actor's weights. Later training does not change it."""
        return Policy.from_live_actor(self.spec, self.actor, self.algorithm.ema_actor, RETURN_DECAY)

    def to(self, device: str | torch.device) -> Self:
        """Move the networks and the optimizer to ``device``, and return this agent."""
        target_device = resolve_device(device)
        self.algorithm.to(target_device)
        self.bind_train_state(map_tensors(lambda tensor: tensor.to(target_device), self.train_state))
        return self

    def start_exploration(self, envs: AnyEnv) -> PolicyRunner:
        """Return a function that chooses exploratory actions with the live actor."""
        return PolicyRunner(self.spec, self.algorithm.actor, RETURN_DECAY, envs, self._get_exploration())

    def update(
        self, replay: SequenceReplay, count: int = 1, *, helper: Executor | None = None, critic_only: bool = False
    ) -> np.ndarray:
        """Make ``count`` gradient updates.

        Args:
            replay: The buffer to sample from.
            count: The number of updates.
            helper: A thread that runs the actor's steps on a CPU, concurrently with the critic's.
                It changes no result. `train` provides one.
            critic_only: Whether to leave the actor as it is.

        Returns:
            One row per update, with the columns `metric_names`. A metric that an update does not compute is NaN.

        Raises:
            FloatingPointError: If a loss is not finite.
        """
        check_int("count", count)
        learner = self.get_learner(replay)
        (metrics,), is_computed = self._updater.run(
            [learner], count, self.planned_updates, helper or get_executor(), critic_only
        )
        self.finish_updates(metrics, is_computed)
        return metrics

    def save(self, folder: PathLike) -> None:
        """Save weights, optimizer and random state atomically in ``folder``. The replay buffer is left out."""
        storage.save_state(folder, "agent", {"agent": self.state_dict()})

    @classmethod
    def load(cls, folder: PathLike, device: str | torch.device = "cpu") -> Self:
        """Load the agent that was saved last in ``folder``, on its own or as part of a checkpoint.

        Raises:
            LoadError: If the files are damaged or too new, or hold another algorithm.
        """
        with storage.open_state(folder, "agent", "checkpoint") as state:
            agent = cls.from_state_dict(storage.get_agent_state(state, cls.algorithm_name))
        return agent.to(device)

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        """Rebuild the agent that returned ``state``, on the CPU."""
        agent = cls(
            Spec(**state["policy"]["spec"]),
            build_encoder(state["policy"]["encoder"]),
            build_encoder(state["critic"]),
            seed=state["seed"],
            **state["settings"],
        )
        agent.load_state_dict(state)
        return agent

    def get_config(self) -> dict[str, Any]:
        """Return the settings that a checkpoint must match."""
        return {
            "algorithm": self.algorithm_name,
            "actor": {"type": type(self.actor).__name__, "fields": asdict(self.actor)},
            "critic": {"type": type(self.critic).__name__, "fields": asdict(self.critic)},
            "seed": self.seed,
            "settings": asdict(self.settings),
        }

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the settings, weights, optimizer state and random state."""
        networks = dict(self.algorithm.named_children())
        optimizer_state = {}
        for name, field in self.train_state._asdict().items():
            if isinstance(field, Trainable):
                arrays = {key: tensor.cpu().numpy().copy() for key, tensor in field._asdict().items()}
                if name in networks:
                    del arrays["weights"]
                optimizer_state[name] = arrays
        ema_actor: Any = networks.pop("ema_actor")
        return {
            "algorithm": self.algorithm_name,
            "policy": Policy(self.spec, self.actor, ema_actor, RETURN_DECAY).state_dict(),
            "critic": describe_encoder(self.critic),
            "seed": self.seed,
            "settings": asdict(self.settings),
            "updates": self.updates,
            "rng": self.rng.bit_generator.state,
            "networks": {name: get_module_arrays(network) for name, network in networks.items()},
            "optimizer": optimizer_state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned for an agent with the same encoders."""
        self._apply_settings(self.settings_type(**state["settings"]))
        for name, arrays in (state["networks"] | {"ema_actor": state["policy"]["actor"]}).items():
            set_module_arrays(getattr(self.algorithm, name), arrays)
        for name, arrays in state["optimizer"].items():
            for key, array in arrays.items():
                getattr(getattr(self.train_state, name), key).copy_(torch.tensor(array))
        self.updates = state["updates"]
        self.rng.bit_generator.state = state["rng"]

    def __getstate__(self) -> dict[str, Any]:
        # The parameters are views of flat vectors, which a copy would detach. They are rebuilt from arrays.
        attributes = {key: value for key, value in vars(self).items() if key not in _REBUILT_ATTRIBUTES}
        return {"attributes": attributes, "device": str(self.device), "state": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        self._initialize_networks(self.settings_type(**state["state"]["settings"]), state["device"])
        self.load_state_dict(state["state"])

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(actor={self.actor}, critic={self.critic}, seed={self.seed}, updates={self.updates})"
        )

    # The parts of `update`, which a population calls around its own batched update.

    def get_learner(self, replay: SequenceReplay) -> Learner:
        """Return this agent's part in a run of updates."""
        if replay.spec is not self.spec and replay.spec != self.spec:
            raise ValueError(f"The replay buffer must have the agent's spec {self.spec}, got {replay.spec}")
        self.initialize_return_normalization(replay)
        return Learner(self.algorithm, replay, self.rng, self.updates)

    def initialize_return_normalization(self, replay: SequenceReplay) -> None:
        """Before the first update, set ``return-to-go = (max G - G) / max |G|`` from the buffer's decayed returns G."""
        if self.updates or not len(replay):
            return
        decayed_returns = replay.get_decayed_returns()
        normalization = torch.tensor([decayed_returns.max(), max(np.abs(decayed_returns).max(), 1e-3)])
        for network in self.algorithm.children():
            if isinstance(network, Actor):
                network.return_normalization.copy_(normalization)

    def finish_updates(self, metrics: np.ndarray, is_computed: np.ndarray) -> None:
        """Count the updates that gave ``metrics``, or raise FloatingPointError if one is not finite."""
        is_invalid = is_computed & ~np.isfinite(metrics)
        if is_invalid.any():
            update_index, column = np.argwhere(is_invalid)[0]
            raise FloatingPointError(
                f"{self.metric_names[column]} is not finite in update {self.updates + update_index + 1}; "
                "check the scale of the features and rewards"
            )
        self.updates += len(metrics)

    def bind_train_state(self, train_state: Any) -> None:
        """Use the tensors of ``train_state`` from now on, with the networks' parameters as views of them."""
        self.train_state = train_state
        for name, network in self.algorithm.named_children():
            field = getattr(train_state, name)
            bind_parameters(network, field.weights if isinstance(field, Trainable) else field)
        self._updater = Updater(self.algorithm, train_state)

    def _initialize_networks(self, settings: Settings, device: str | torch.device) -> None:
        with use_torch_seed(self.seed):
            actor = Actor(self.actor, self.spec)
            critic = Critic(self.critic, self.spec)
        self.algorithm = self._create_algorithm(actor, critic, settings)
        self.train_state = self.algorithm.create_state()
        self.to(device)

    def _change_settings(self, settings: Settings) -> None:
        """Handle an assignment to `settings`."""
        self._apply_settings(settings)

    def _apply_settings(self, settings: Settings) -> None:
        """Rebuild the algorithm around the same networks, since the settings may select another loss."""
        networks: dict[str, nn.Module] = dict(self.algorithm.named_children())
        self.algorithm = self._create_algorithm(self.algorithm.actor, self.algorithm.critic, settings)
        for name, network in networks.items():
            setattr(self.algorithm, name, network)
        self.bind_train_state(self.train_state)
