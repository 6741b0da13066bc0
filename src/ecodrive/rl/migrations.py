"""Convert policies, agents and checkpoints of format version 1 to the current state trees."""

import re
from dataclasses import asdict
from typing import Any

import numpy as np

from ecodrive.core.serialization import StoredObject, strip_prefix
from ecodrive.core.spec import migrate_spec_from_version_1
from ecodrive.rl.algorithms.settings import SACSettings
from ecodrive.rl.networks.descriptions import BUILT_IN_MODULE

# Version 1 stored only a class name. A user's class of the same name shows by its other fields.
_BUILT_IN_ENCODER_FIELDS = {
    "FFN": {"context", "hidden"},
    "GRU": {"context", "hidden", "width", "layers"},
    "DT": {"context", "hidden", "width", "layers", "heads"},
}
_TRANSFORMER_LAYER_NAMES = {"mix": "out_proj", "expand": "mlp_in", "contract": "mlp_out"}


def migrate_from_version_1(stored: StoredObject) -> dict[str, Any]:
    """Return the state tree of the current format version."""
    if stored.kind == "policy":
        return {"policy": _migrate_policy(stored)}
    agent_state = _migrate_agent(stored)
    if stored.kind == "agent":
        return {"agent": agent_state}
    return {"agent": agent_state, "config": _migrate_config(stored, agent_state), "trainer": _migrate_trainer(stored)}


def _migrate_policy(stored: StoredObject) -> dict[str, Any]:
    return {
        "spec": migrate_spec_from_version_1(stored.metadata["spec"]),
        "encoder": _migrate_encoder(stored.metadata["actor"]),
        "return_decay": stored.metadata["return_decay"],
        "actor": _migrate_network(strip_prefix("policy", stored.arrays)),
    }


def _migrate_encoder(description: dict[str, Any]) -> dict[str, Any]:
    is_built_in = _BUILT_IN_ENCODER_FIELDS.get(description["type"]) == set(description["fields"])
    return description | {"module": BUILT_IN_MODULE if is_built_in else None}


def _migrate_network(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    is_transformer = {"encoder.embed_return.weight", "encoder.blocks.0.key_value.weight"} <= arrays.keys()
    renamed = {}
    for name, array in arrays.items():
        parts = name.split(".")
        if is_transformer and name.startswith("encoder.blocks."):
            parts[3] = _TRANSFORMER_LAYER_NAMES.get(parts[3], parts[3])
        renamed["return_normalization" if name == "returns" else ".".join(parts)] = array
    return renamed


def _migrate_agent(stored: StoredObject) -> dict[str, Any]:
    metadata = stored.metadata
    optimizer = strip_prefix("optimiser", stored.arrays)
    old_network_names = {"actor": "actor", "critic": "critic", "target_critic": "target"}
    old_moment_names = {"actor": "actor", "critic": "critic", "log_temperature": "temperature"}
    optimizer_state = {
        name: {"exp_avg": optimizer[f"{old_name}_mean"], "exp_avg_sq": optimizer[f"{old_name}_square"]}
        for name, old_name in old_moment_names.items()
    }
    optimizer_state["log_temperature"]["weights"] = optimizer["log_temperature"]
    return {
        "algorithm": "SAC",
        "policy": _migrate_policy(stored),
        "critic": _migrate_encoder(metadata["critic"]),
        "seed": metadata["seed"],
        "settings": asdict(SACSettings(**metadata["settings"])),
        "updates": metadata["updates"],
        "rng": metadata["rng"],
        "networks": {
            name: _migrate_network(strip_prefix(f"networks.{old_name}", stored.arrays))
            for name, old_name in old_network_names.items()
        },
        "optimizer": optimizer_state,
    }


def _migrate_config(stored: StoredObject, agent_state: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that a resumed run must match. Replaying the actions checks the rest.

    Version 1 recorded neither the vehicle nor the env's settings, and named features even under a wrapper.
    """
    metadata = stored.metadata
    replay_type, _, arguments = metadata["replay"].partition("(")
    replay_config = {
        name: value == "True" if name == "sequential" else float(value)
        for name, value in re.findall(r"(capacity|sequential|alpha|beta)=([^,)]+)", arguments)
    }
    return {
        "agent": {
            "algorithm": "SAC",
            "actor": metadata["actor"],
            "critic": metadata["critic"],
            "seed": metadata["seed"],
            "settings": agent_state["settings"],
        },
        "spec": {name: metadata["spec"][name] for name in ("action_low", "action_high")},
        "replay": replay_config | {"type": replay_type},
        "num_envs": metadata["num_envs"],
        "updates_per_step": metadata["updates_per_step"],
        "warmup_steps": metadata["warmup_steps"],
    }


def _migrate_trainer(stored: StoredObject) -> dict[str, Any]:
    metadata = stored.metadata
    rows = metadata["history"]["rows"]
    steps_per_row = np.diff([row["step"] for row in rows], prepend=0)
    acting_arrays = strip_prefix("acting", stored.arrays)
    return {
        "steps": metadata["steps"],
        "update_count": metadata["updates"],
        "pending_updates": metadata["updates_owed"],
        "pending_actions": None,
        "replay": _migrate_replay(strip_prefix("replay", stored.arrays)),
        "exploration": {
            "step_inputs": acting_arrays["moments"],
            "memory": [acting_arrays[str(index)] for index in range(len(acting_arrays) - 1)],
        },
        "metrics": {
            "rows": rows,
            "seconds": rows[-1]["seconds"],
            "running_returns": np.array(metadata["history"]["running_returns"]),
            "episode_returns": [],
            "step_count": 0,
            "reward_sum": 0.0,
            "metric_totals": {},
        },
        "env": {
            "seed": metadata["env_seed"],
            "snapshot": None,
            "actions": stored.arrays["actions"],
            "checksum": None,
            "reward_sum": float(np.nansum(steps_per_row * [row["step_reward"] for row in rows])),
            "observations": stored.arrays["outcome"][:, :-1],
        },
    }


def _migrate_replay(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """A version-1 row is ``[step input, next step input, reward]``, and a link ``[previous, next, terminated]``."""
    rows = arrays["rows"]
    previous_numbers, next_numbers, terminated = arrays["links"].T
    state: dict[str, Any] = {
        "step_inputs": rows[:, :-1].reshape(2 * len(rows), rows.shape[1] // 2),
        "transitions": {
            "previous": previous_numbers,
            "next": next_numbers,
            "reward": rows[:, -1],
            "terminated": terminated,
        },
        "last_numbers": arrays["tails"],
        "insert_count": int(arrays["written"][0]),
    }
    if "tree" in arrays:
        priorities = arrays["tree"][len(arrays["tree"]) // 2 :][: len(rows)]
        # Version 1 kept the maximum of the last batch instead of the running maximum.
        state |= {"priorities": priorities, "max_priority": float(priorities.max(initial=arrays["highest"][0]))}
    return state
