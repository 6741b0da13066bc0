"""Save a training run in a directory, and resume it only if it is the same run."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ecodrive.core import serialization
from ecodrive.core.configs import encode_config
from ecodrive.core.fingerprint import FingerprintError, compute_fingerprint
from ecodrive.core.serialization import PathLike, to_json_value
from ecodrive.core.wrappers import unwrap_env
from ecodrive.rl import storage
from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.state_tree import encode_state_tree
from ecodrive.rl.trainer import OffPolicyTrainer

KIND = "checkpoint"
TRAINING_LOCK_NAME = "training-lock"
# A longer setting is recorded by its fingerprint.
MAX_SETTING_LENGTH = 2_000
# A longer attribute of an agent is data, not a hyperparameter.
MAX_CONTAINER_LENGTH = 100
UNKNOWN_FINGERPRINT = "unknown"
ATTRIBUTES_SET_BY_TRAINER = ("spec", "replay", "planned_updates")


class Checkpointer:
    """A context manager that holds a checkpoint directory for one trainer.

    Raises:
        NotADirectoryError: If ``directory`` is a file.
        TypeError: If the agent's state cannot be saved.
        RuntimeError: On entry, if another trainer holds the directory.
    """

    def __init__(self, directory: PathLike, trainer: OffPolicyTrainer) -> None:
        self._directory = directory
        self._trainer = trainer
        self._agent: Any = trainer.agent
        if not (hasattr(self._agent, "state_dict") and hasattr(self._agent, "load_state_dict")):
            raise TypeError(f"checkpoint= needs an agent with state_dict and load_state_dict, got {self._agent!r}")
        encode_state_tree({"agent": self._agent.state_dict()})
        serialization.check_writable(directory, KIND)
        self._lock = FileLock(Path(directory, TRAINING_LOCK_NAME), timeout=0)
        self._config = _describe_run(trainer)

    def __enter__(self) -> Checkpointer:
        try:
            self._lock.acquire()
        except Timeout:
            raise RuntimeError(f"Another run is training with checkpoint={self._directory}") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def resume(self) -> bool:
        """Continue the run that the directory holds. Return False if it holds none.

        Raises:
            LoadError: If the checkpoint is damaged, or belongs to another run.
        """
        if not serialization.has_object(self._directory, KIND):
            return False
        with storage.open_state(self._directory, KIND) as state:
            _check_same_config(to_json_value(state["config"]), self._config)
            self._trainer.resume(state["trainer"])
            self._agent.load_state_dict(state["agent"])
            # An attribute that changed in an earlier call is state, even if it stays constant in this one.
            self._config["attributes"] = state["config"].get("attributes", {})
        return True

    def save(self) -> None:
        """Write the run's current state atomically."""
        # A reward or feature whose fingerprint has changed has state, which only a replay of the actions restores.
        env_config = _describe_env(self._trainer)
        is_stateless = env_config == self._config["env"] and UNKNOWN_FINGERPRINT not in env_config.values()
        state = {
            "config": self._config | {"attributes": self._get_constant_attributes()},
            "agent": self._agent.state_dict(),
            "trainer": self._trainer.state_dict(allow_env_snapshot=is_stateless),
        }
        storage.save_state(self._directory, KIND, state)

    def _get_constant_attributes(self) -> dict[str, Any]:
        """Return the agent's attributes that training has not changed, which are its hyperparameters."""
        current_attributes = _describe_attributes(self._agent)
        initial_attributes = self._config["attributes"]
        return {name: value for name, value in initial_attributes.items() if current_attributes.get(name) == value}


def _describe_run(trainer: OffPolicyTrainer) -> dict[str, Any]:
    """Return everything that decides the run's result, as JSON values."""
    agent: Any = trainer.agent
    spec_fields = asdict(trainer.env_spec)
    vehicle = spec_fields.pop("vehicle")
    config = {
        "agent": agent.get_config() if hasattr(agent, "get_config") else {},
        "agent_class": _get_fingerprint(type(agent)),
        "encoder_classes": {
            name: _get_fingerprint(type(value))
            for name, value in getattr(agent, "__dict__", {}).items()
            if isinstance(value, Encoder)
        },
        "attributes": _describe_attributes(agent),
        "spec": spec_fields,
        "vehicle": None if vehicle is None else json.loads(vehicle),
        "env": _describe_env(trainer),
        "replay": trainer.replay.get_config(),
        "num_envs": trainer.envs.num_envs,
        "updates_per_step": trainer.options.updates_per_step,
        "warmup_steps": trainer.warmup_steps,
    }
    return to_json_value(config)


def _describe_env(trainer: OffPolicyTrainer) -> dict[str, Any]:
    """Return the settings of one of ecodrive's envs. Other envs are checked by replaying their actions."""
    inner_env, _ = unwrap_env(trainer.envs)
    if not (hasattr(inner_env, "agent_spec") and hasattr(inner_env, "get_config")):
        return {}
    config = {name: _describe_setting(value) for name, value in inner_env.get_config().items()}
    return config | {"is_wrapped": trainer.envs is not inner_env}


def _describe_setting(value: Any) -> Any:
    """Return a short setting as JSON, which a later release can migrate, and any other by its fingerprint."""
    if is_dataclass(value) and type(value).__module__.startswith("ecodrive."):
        try:
            text = encode_config(value)
        except TypeError:
            return _get_fingerprint(value)
        if len(text) <= MAX_SETTING_LENGTH:
            return {"type": type(value).__name__} | json.loads(text)
    items = value if isinstance(value, tuple | list) else [value]
    if all(isinstance(item, bool | int | float | str | None) for item in items):
        return to_json_value(value)
    return _get_fingerprint(value)


def _get_fingerprint(value: Any) -> str:
    try:
        return f"<fingerprint {compute_fingerprint(value)[:16]}>"
    except FingerprintError:
        return UNKNOWN_FINGERPRINT


def _describe_attributes(agent: Any) -> dict[str, Any]:
    """Return the public attributes that may be hyperparameters, as JSON values, unless the agent has ``get_config``."""
    if hasattr(agent, "get_config"):
        return {}
    return {
        name: json.loads(encode_config(value))
        for name, value in getattr(agent, "__dict__", {}).items()
        if not name.startswith("_") and name not in ATTRIBUTES_SET_BY_TRAINER and _is_short_json_value(value)
    }


def _is_short_json_value(value: Any) -> bool:
    """Return whether ``value`` is a number, a string, None, or a short container or dataclass of such values."""
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return len(value) <= MAX_CONTAINER_LENGTH and all(map(_is_short_json_value, value))
    return isinstance(value, int | float | str | None)


def _check_same_config(stored: Mapping[str, Any], current: Mapping[str, Any], prefix: str = "") -> None:
    """Raise ValueError at the first stored setting that differs. Settings that were not stored are not compared."""
    for name, stored_value in stored.items():
        current_value = current.get(name)
        if isinstance(stored_value, dict) and isinstance(current_value, dict):
            _check_same_config(stored_value, current_value, f"{prefix}{name}.")
        elif stored_value != current_value:
            difference = f"{prefix}{name}={stored_value!s:.200} instead of {current_value!s:.200}"
            raise ValueError(f"it is another run, with {difference}")
