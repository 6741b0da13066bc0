"""Save and load the state trees of policies, agents and checkpoints.

A policy's tree is ``{"policy": ...}``. An agent's is ``{"agent": {"policy": ..., ...}}``, and a checkpoint adds
``"config"`` and ``"trainer"`` to that.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ecodrive.core import serialization
from ecodrive.core.serialization import PathLike
from ecodrive.rl.migrations import migrate_from_version_1
from ecodrive.rl.state_tree import decode_state_tree, encode_state_tree


def save_state(directory: PathLike, kind: str, state: dict[str, Any]) -> None:
    """Save ``state`` atomically as the object of ``kind`` in ``directory``."""
    serialization.write_object(directory, kind, encode_state_tree(state))


@contextmanager
def open_state(directory: PathLike, *kinds: str) -> Iterator[dict[str, Any]]:
    """Yield the latest state of one of ``kinds``, in the current format. Errors in the block become a `LoadError`."""
    with serialization.open_object(directory, *kinds) as stored:
        yield migrate_from_version_1(stored) if stored.version == 1 else decode_state_tree(stored)


def get_agent_state(state: dict[str, Any], algorithm: str) -> dict[str, Any]:
    """Return the agent's part of a loaded tree, or raise ValueError if another algorithm saved it."""
    stored_algorithm = state["agent"].get("algorithm", "user-defined")
    if stored_algorithm != algorithm:
        raise ValueError(f"it holds a {stored_algorithm} agent, not a {algorithm} agent")
    return state["agent"]
