"""Record which files a run reads, with Python's audit events, so that a change to one invalidates its result."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from ecodrive.core.fingerprint import is_library_path

UNREADABLE = "unreadable"

_AUDIT_EVENTS = frozenset(("open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename"))
_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Imports, tracebacks and compilers read source files and caches that are not a run's data.
_INFRASTRUCTURE_MODULE_PREFIXES = (
    "importlib._bootstrap",
    "importlib.metadata",
    "linecache",
    "matplotlib.font_manager",
    "numba.",
    "torch._",
    "triton.",
)
_IGNORED_DIRECTORIES = ("/dev", "/proc", "/sys", str(Path(__file__).parents[1]))

_active_recorder: ContextVar[InputFileRecorder | None] = ContextVar("active_recorder", default=None)


class InputFileRecorder:
    """Collects the files that a function reads and does not write, and the directories that it lists.

    Args:
        named_paths: Files that count as read in any case, since compiled libraries open files without audit events.
    """

    def __init__(self, named_paths: Iterable[str]) -> None:
        self._input_digests = {path: compute_path_digest(path) for path in named_paths}
        self._output_paths: set[Path] = set()

    def record_call[T](self, function: Callable[[], T]) -> T:
        """Return ``function()``, recording the file accesses of this thread."""
        _install_audit_hook()
        with _active_recorder.set(self):
            return function()

    def get_input_digests(self) -> dict[str, str]:
        """Return the digest that each input had when it was first read, by path."""
        modified_paths = self._output_paths | {path.parent for path in self._output_paths}
        return {
            path: digest
            for path, digest in self._input_digests.items()
            # A file that was read and no longer exists was a temporary file.
            if Path(path).resolve() not in modified_paths and (digest == UNREADABLE or os.path.exists(path))
        }

    def record_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Record one audit event."""
        target = arguments[1] if event == "os.rename" else arguments[0]
        if not isinstance(target, str | bytes | os.PathLike | None):  # a file descriptor
            return
        path = os.fsdecode(target or ".")
        if "\0" in path:  # the audited call raises its own error
            return
        if event == "os.mkdir" and os.path.isdir(path):
            return
        is_read = event in ("os.listdir", "os.scandir") or (event == "open" and not arguments[2] & _WRITE_FLAGS)
        if not is_read:
            self._output_paths.add(Path(path).resolve())
        elif path not in self._input_digests and is_data_path(path) and not _is_called_by_infrastructure():
            self._input_digests[path] = compute_path_digest(path)


def compute_path_digest(path: str) -> str:
    """Return the SHA-256 digest of a regular file's content or of a directory's listing, or else `UNREADABLE`."""
    try:
        if os.path.isdir(path):
            return hashlib.sha256(ascii(sorted(os.listdir(path))).encode()).hexdigest()
        if not os.path.isfile(path):  # reading a pipe would consume it
            return UNREADABLE
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return UNREADABLE


def is_data_path(path: str) -> bool:
    """Return whether ``path`` is outside installed libraries, ecodrive and the system's virtual file systems."""
    absolute_path = os.path.abspath(path)
    return not (is_library_path(absolute_path) or any(map(Path(absolute_path).is_relative_to, _IGNORED_DIRECTORIES)))


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_dispatch_audit_event)


def _dispatch_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _AUDIT_EVENTS and (recorder := _active_recorder.get()) is not None:
        with _active_recorder.set(None):  # the recorder opens files itself
            recorder.record_event(event, arguments)


def _is_called_by_infrastructure() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not InputFileRecorder.record_call.__code__:
        if str(frame.f_globals.get("__name__")).startswith(_INFRASTRUCTURE_MODULE_PREFIXES):
            return True
        frame = frame.f_back
    return False
