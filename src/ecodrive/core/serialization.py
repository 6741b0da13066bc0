"""Atomic, versioned storage without pickle.

An object of some ``kind`` is a manifest, ``<kind>.json``, that names and checksums one safetensors file beside it.
Replacing the manifest is the only step that changes what loads, so an interrupted save leaves the old version or
the new one. A lock serializes writers. Readers take no lock, so that read-only directories load.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from filelock import FileLock

FORMAT_VERSION = 2
WRITE_LOCK_NAME = "write-lock"
# These kinds each hold a policy, so a load chooses the one that was saved last.
POLICY_KINDS = ("policy", "agent", "checkpoint")

type PathLike = str | os.PathLike[str]


class LoadError(ValueError):
    """A stored file is damaged, or does not fit what it is loaded into."""


class StoredObject(NamedTuple):
    """The content of a manifest and its safetensors file.

    Attributes:
        metadata: Values that JSON can represent.
        arrays: NumPy arrays by name.
        version: The format version that a loaded object was written with. Its reader migrates older ones.
        kind: The kind of a loaded object.
    """

    metadata: dict[str, Any]
    arrays: dict[str, np.ndarray]
    version: int = FORMAT_VERSION
    kind: str = ""


def has_object(directory: PathLike, kind: str) -> bool:
    """Return whether ``directory`` holds a manifest of ``kind``."""
    return _get_manifest_path(directory, kind).exists()


def check_writable(directory: PathLike, kind: str) -> None:
    """Create ``directory`` if it is missing, and check that an object of ``kind`` may be written there.

    Raises:
        NotADirectoryError: If ``directory`` is a file.
        FileExistsError: If ``<kind>.json`` exists and was not written by ecodrive.
    """
    if Path(directory).is_file():
        raise NotADirectoryError(f"Expected a directory to save in, got the file {directory}")
    Path(directory).mkdir(parents=True, exist_ok=True)
    manifest_path = _get_manifest_path(directory, kind)
    if manifest_path.exists() and b'"format": "ecodrive"' not in manifest_path.read_bytes():
        raise FileExistsError(f"{manifest_path} was not written by ecodrive; save to another directory")


def write_object(directory: PathLike, kind: str, stored: StoredObject) -> None:
    """Save ``stored`` atomically as the object of ``kind`` in ``directory``, replacing any earlier one."""
    check_writable(directory, kind)
    directory = Path(directory)
    array_bytes = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in stored.arrays.items()})
    array_digest = hashlib.sha256(array_bytes).hexdigest()
    array_path = _get_array_path(directory, kind, array_digest)
    metadata = to_json_value(stored.metadata)
    temporary_path = directory / f".{kind}.partial"

    with FileLock(directory / WRITE_LOCK_NAME):
        manifest = {
            "format": "ecodrive",
            "version": FORMAT_VERSION,
            "sequence": 1 + max(_read_sequence_number(directory, other_kind) for other_kind in POLICY_KINDS),
            "arrays_sha256": array_digest,
            "meta_sha256": _compute_metadata_digest(metadata),
            "meta": metadata,
        }
        _replace_file(array_path, array_bytes, temporary_path)
        _replace_file(_get_manifest_path(directory, kind), json.dumps(manifest, indent=1).encode(), temporary_path)
        for path in directory.glob(f"{kind}-{'[0-9a-f]' * 16}.safetensors"):
            if path != array_path:
                path.unlink()


@contextmanager
def open_object(directory: PathLike, *kinds: str) -> Iterator[StoredObject]:
    """Yield the most recently saved object in ``directory`` that is of one of ``kinds``.

    Raises:
        FileNotFoundError: If there is no such object.
        LoadError: If it is damaged or too new, or if the ``with`` block fails to use its content.
    """
    present_kinds = [kind for kind in kinds if has_object(directory, kind)]
    if not present_kinds:
        raise FileNotFoundError(f"{directory} holds no {' or '.join(f'{kind}.json' for kind in kinds)}")
    kind = present_kinds[0]
    try:
        # A manifest that cannot be parsed may be the latest, so it raises instead of being skipped.
        sequence_numbers = {}
        for kind in present_kinds if len(present_kinds) > 1 else ():
            sequence_numbers[kind] = json.loads(_get_manifest_path(directory, kind).read_bytes()).get("sequence", 0)
        kind = max(present_kinds, key=lambda candidate: sequence_numbers.get(candidate, 0))
        yield _read_object(Path(directory), kind)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, AttributeError) as error:
        path = _get_manifest_path(directory, kind)
        raise LoadError(f"Cannot load {path}: it is damaged or incomplete ({error})") from error
    except (ValueError, TypeError, RuntimeError, FileNotFoundError) as error:
        raise LoadError(f"Cannot load {_get_manifest_path(directory, kind)}: {error}") from error


def to_json_value(value: Any) -> Any:
    """Return ``value`` as it reads back from JSON: tuples become lists, and NumPy scalars become Python's."""
    return json.loads(json.dumps(value, default=np.generic.item))


def add_prefix[T](prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """Return ``values`` with each key changed to ``<prefix>.<key>``."""
    return {f"{prefix}.{name}": value for name, value in values.items()}


def strip_prefix[T](prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """Return the entries whose key starts with ``<prefix>.``, without that prefix."""
    return {name.removeprefix(f"{prefix}."): value for name, value in values.items() if name.startswith(f"{prefix}.")}


def _read_object(directory: Path, kind: str) -> StoredObject:
    manifest_path = _get_manifest_path(directory, kind)
    while True:
        manifest_bytes = manifest_path.read_bytes()
        manifest = json.loads(manifest_bytes)
        if manifest["version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it has format version {manifest['version']}, and this release reads 1 to {FORMAT_VERSION}; "
                "upgrade ecodrive"
            )
        if _compute_metadata_digest(manifest["meta"]) != manifest["meta_sha256"]:
            raise ValueError("it is damaged or was edited (wrong checksum)")
        array_path = _get_array_path(directory, kind, manifest["arrays_sha256"])
        try:
            array_bytes = array_path.read_bytes()
            break
        except FileNotFoundError:
            # A writer that replaced the manifest since it was read has removed the old arrays.
            if manifest_path.read_bytes() == manifest_bytes and not array_path.exists():
                raise
    if hashlib.sha256(array_bytes).hexdigest() != manifest["arrays_sha256"]:
        raise ValueError(f"{array_path.name} is damaged (wrong checksum)")
    return StoredObject(manifest["meta"], safetensors.numpy.load(array_bytes), manifest["version"], kind)


def _read_sequence_number(directory: Path, kind: str) -> int:
    """Return the position of an object in its directory's order of saves, or 0 if it is missing or damaged."""
    try:
        return int(json.loads(_get_manifest_path(directory, kind).read_bytes())["sequence"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return 0


def _compute_metadata_digest(metadata: Any) -> str:
    return hashlib.sha256(json.dumps(metadata, sort_keys=True).encode()).hexdigest()


def _get_manifest_path(directory: PathLike, kind: str) -> Path:
    return Path(directory, f"{kind}.json")


def _get_array_path(directory: Path, kind: str, digest: str) -> Path:
    # The round trip through bytes rejects a digest that contains a path.
    return directory / f"{kind}-{bytes.fromhex(digest).hex()[:16]}.safetensors"


def _replace_file(path: Path, content: bytes, temporary_path: Path) -> None:
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
