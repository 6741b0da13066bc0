"""Keep compiled updates in the user's cache directory. Torch's default is a temporary one, which a reboot clears."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import platformdirs
import torch

from ecodrive.core.fingerprint import compute_fingerprint

CACHE_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"


@contextmanager
def use_persistent_cache() -> Iterator[None]:
    """Point torch's compiler at the user's cache directory, unless ``TORCHINDUCTOR_CACHE_DIR`` names another."""
    from torch._inductor import codecache
    from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir

    # Torch sets the variable to its default on import, so only another value is the user's choice.
    previous_directory = cache_dir()
    is_default = previous_directory == os.path.abspath(default_cache_dir())
    directory = _create_cache_directory() if is_default else None
    if directory is None:
        yield
        return

    # Precompiled headers ignore the variable, and torch rebuilds a missing one even if the code itself is cached.
    header_directory = directory / "precompiled_headers"
    lock_directory = header_directory / "locks"
    os.environ[CACHE_VARIABLE] = str(directory)
    try:
        with patch.multiple(
            codecache, create=True, _HEADER_DIR=str(header_directory), _HEADER_LOCK_DIR=str(lock_directory)
        ):
            yield
    finally:
        os.environ[CACHE_VARIABLE] = previous_directory


def _create_cache_directory() -> Path | None:
    """Return this processor's cache directory, or None if it is not writable."""
    # The code is built for the local instruction set, and the machines of a cluster share a home directory.
    instruction_sets = sorted(name for name, value in torch.cpu.get_capabilities().items() if value is True)
    try:
        directory = platformdirs.user_cache_path("ecodrive") / "inductor" / compute_fingerprint(instruction_sets)[:16]
        directory.mkdir(parents=True, exist_ok=True)
    except OSError, RuntimeError:  # a read-only home directory, or none
        return None
    return directory if os.access(directory, os.W_OK) else None
