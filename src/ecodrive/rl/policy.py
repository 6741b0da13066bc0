"""A trained actor, independent of the agent that trained it."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from ecodrive.core.serialization import POLICY_KINDS, PathLike
from ecodrive.core.spec import Spec
from ecodrive.core.wrappers import AnyEnv
from ecodrive.rl import storage
from ecodrive.rl.conditioning import fold_features
from ecodrive.rl.engine.devices import use_torch_seed
from ecodrive.rl.engine.parameters import get_module_arrays, set_module_arrays
from ecodrive.rl.export import export_onnx
from ecodrive.rl.networks.actor import Actor
from ecodrive.rl.networks.descriptions import build_encoder, describe_encoder
from ecodrive.rl.networks.distributions import get_deterministic_actions
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.policy_runner import PolicyRunner, select_sampled_actions


class Policy:
    """An actor with the features, wrappers, decision interval and vehicle that it was trained with.

    Attributes:
        spec: What it observes and does.
        encoder: The settings of its network.
        actor: The network.
        return_decay: The decay per step of the return that its return-to-go is computed from.
        fixed_features: The values that `fix_features` has set, by name.
        conditioned: The policy that still observes those features, or None if there are none.
    """

    def __init__(self, spec: Spec, encoder: Encoder, actor: Actor, return_decay: float) -> None:
        self.spec = spec
        self.encoder = encoder
        self.actor = actor
        self.return_decay = return_decay
        self.fixed_features: Mapping[str, float] = {}
        self.conditioned: Policy | None = None

    @classmethod
    def from_live_actor(cls, spec: Spec, encoder: Encoder, actor: Actor, return_decay: float) -> Policy:
        """Return a policy with a CPU copy of ``actor``, which later training does not change."""
        return cls(spec, encoder, deepcopy(actor).cpu(), return_decay)

    def start(self, env: AnyEnv | None = None, rng: np.random.Generator | None = None) -> PolicyRunner:
        """Return the function ``act(observations, rewards=0, first=False)``, with an empty history.

        Args:
            env: The env to act in. It must offer the policy's features, in any order and scaling. Without it, the
                function takes one row ``(physical values - spec.centers) / spec.scales``.
            rng: Samples the actions. By default they are deterministic.

        Raises:
            ValueError: If ``env`` lacks a feature, or differs in wrappers, action bounds or decision interval.
        """
        select_actions = get_deterministic_actions if rng is None else partial(select_sampled_actions, rng)
        return PolicyRunner(self.spec, self.actor, self.return_decay, env, select_actions)

    def fix_features(self, **values: float) -> Policy:
        """Return a policy that takes these features as constants, and no longer observes them.

        A feature that is already fixed can be set again.

        Args:
            **values: Physical values by feature name, such as ``time_kw=40``.

        Raises:
            TypeError: If the encoder is not `FFN`.
            ValueError: If a name is not a feature of the policy, or a value is not finite.
        """
        conditioned = self.conditioned or self
        values = {**self.fixed_features, **values}
        spec, arrays = fold_features(conditioned.spec, self.encoder, get_module_arrays(conditioned.actor), values)
        policy = Policy(spec, self.encoder, _build_actor(spec, self.encoder, arrays), self.return_decay)
        policy.fixed_features = {name: float(value) for name, value in values.items()}
        policy.conditioned = conditioned
        return policy

    def save(self, folder: PathLike) -> None:
        """Save the policy atomically in the directory ``folder``."""
        storage.save_state(folder, "policy", {"policy": self.state_dict()})

    @classmethod
    def load(cls, folder: PathLike) -> Policy:
        """Load the policy that was saved last in ``folder``, on its own or as part of an agent or a checkpoint.

        Raises:
            LoadError: If the files are damaged or too new, or need an encoder class that is not defined.
        """
        with storage.open_state(folder, *POLICY_KINDS) as state:
            if "agent" in state and "algorithm" not in state["agent"]:
                raise ValueError("it holds a user-defined agent; resume it with train(checkpoint=) and take its policy")
            return cls.from_state_dict(state.get("agent", state)["policy"])

    def export_onnx(self, path: PathLike, to_physical: Callable[[Tensor], Tensor] | None = None) -> None:
        """Write one decision as an ONNX graph, as `ecodrive.export_onnx` describes."""
        export_onnx(self, path, to_physical)

    def state_dict(self) -> dict[str, Any]:
        """Return the spec, the encoder's settings and a copy of the weights."""
        if self.conditioned is not None:
            return self.conditioned.state_dict() | {"fixed_features": dict(self.fixed_features)}
        return {
            "spec": asdict(self.spec),
            "encoder": describe_encoder(self.encoder),
            "return_decay": self.return_decay,
            "actor": get_module_arrays(self.actor),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Policy:
        """Rebuild the policy that returned ``state``."""
        spec = Spec(**state["spec"])
        encoder = build_encoder(state["encoder"])
        policy = cls(spec, encoder, _build_actor(spec, encoder, state["actor"]), state["return_decay"])
        return policy.fix_features(**state["fixed_features"]) if "fixed_features" in state else policy

    def __getstate__(self) -> dict[str, Any]:
        # multiprocessing would put tensors in shared memory, which may be freed when the sending process exits.
        return vars(self) | {"actor": get_module_arrays(self.actor)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, actor=_build_actor(state["spec"], state["encoder"], state["actor"]))

    def __repr__(self) -> str:
        return f"Policy({self.encoder}, features={self.spec.features})"


def _build_actor(spec: Spec, encoder: Encoder, arrays: dict[str, np.ndarray]) -> Actor:
    with use_torch_seed(0):
        actor = Actor(encoder, spec)
    set_module_arrays(actor, arrays)
    return actor
