"""What the result of a run depends on: its function, its settings, what their strings name, and the installation."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from typing import NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from ecodrive.core.fingerprint import Fingerprinter, compute_fingerprint, get_library_version, is_user_module
from ecodrive.experiments.input_files import is_data_path

# The libraries through which ecodrive computes results.
_NUMERICAL_LIBRARIES = ("gymnasium", "numba", "numpy", "pandas", "scipy", "torch")


class Dependencies(NamedTuple):
    """The dependencies of a study's function, or of one value in its grid.

    Attributes:
        value_fingerprint: The fingerprint of the value alone, which a worker checks its copy against.
        fingerprint: The fingerprint of the value with the env registrations and environment variables that it names.
        named_paths: The existing files that its strings and paths name, and the user's modules that it imports.
        module_names: The user's importable modules that define parts of it.
    """

    value_fingerprint: str
    fingerprint: str
    named_paths: frozenset[str]
    module_names: frozenset[str]


def find_dependencies(value: object, name: str) -> Dependencies:
    """Return the dependencies of ``value``, which error messages call ``name``.

    Raises:
        FingerprintError: If they cannot be established.
    """
    fingerprinter = Fingerprinter(include_ecodrive_modules=True)
    value_fingerprint = fingerprinter.compute_fingerprint(value, name)
    module_names = (fingerprinter.user_module_names & sys.modules.keys()) - {"__main__"}

    env_ids = sorted(fingerprinter.strings & gym.registry.keys())
    registrations = {env_id: (gym.registry[env_id], _load_user_entry_points(env_id)) for env_id in env_ids}
    registration_fingerprint = fingerprinter.compute_fingerprint(registrations, "gymnasium.registry")

    strings = fingerprinter.strings
    reads_environment = not strings.isdisjoint(("environ", "getenv"))
    variables = {key: os.environ[key] for key in sorted(strings & os.environ.keys())} if reads_environment else {}
    named_paths = {text for text in strings if os.path.isfile(text) and not text.endswith(".py") and is_data_path(text)}
    return Dependencies(
        value_fingerprint=value_fingerprint,
        fingerprint=compute_fingerprint((value_fingerprint, registration_fingerprint, variables)),
        named_paths=frozenset(named_paths | fingerprinter.imported_files),
        module_names=frozenset(module_names),
    )


def compute_value_fingerprints(values: Iterable[object]) -> list[str]:
    """Return the `Dependencies.value_fingerprint` of each value."""
    return [Fingerprinter(include_ecodrive_modules=True).compute_fingerprint(value) for value in values]


@cache
def compute_installation_digest() -> str:
    """Return a digest of ecodrive's source and data files, and of the versions of Python and numerical libraries."""
    versions = (sys.version_info[:2], *map(get_library_version, _NUMERICAL_LIBRARIES))
    return compute_fingerprint((versions, list(_iterate_file_digests(resources.files("ecodrive")))))


def _iterate_file_digests(directory: Traversable) -> Iterator[tuple[str, str]]:
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith((".", "__pycache__")):
            continue
        if entry.is_dir():
            yield from _iterate_file_digests(entry)
        else:
            yield entry.name, hashlib.sha256(entry.read_bytes()).hexdigest()


def _load_user_entry_points(env_id: str) -> list[object]:
    """Return the user's classes that a registration names as ``"module:attribute"``."""
    env_spec = gym.registry[env_id]
    entry_points = (env_spec.entry_point, env_spec.vector_entry_point)
    return [
        load_env_creator(entry_point)
        for entry_point in entry_points
        if isinstance(entry_point, str) and is_user_module(entry_point.partition(":")[0])
    ]
