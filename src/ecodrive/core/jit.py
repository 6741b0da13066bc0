"""Numba kernels whose disk cache follows every source file that they depend on.

Numba invalidates a cached kernel only when the kernel's own file changes. A kernel also contains the functions,
constants and record layouts that it imports, so the stamp here covers all ecodrive modules that its module imports,
directly or indirectly, with ``from ecodrive... import ...``.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, cast, overload

import numba

_IMPORT_PATTERN = re.compile(r"^from (ecodrive[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@overload
def kernel[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]: ...
def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a function like ``numba.njit(cache=True, **options)``, keeping its signature for type checkers."""

    def compile_lazily(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(cache=True, **options)(function)
        if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            cache_index = cast(Any, dispatcher)._cache._cache_file
            # Numba compares the version before it unpickles the signatures, whose types may no longer exist.
            cache_index._version = (cache_index._version, _compute_dependency_stamp(function.__module__))
        return dispatcher

    return compile_lazily if function is None else compile_lazily(function)


@cache
def _compute_dependency_stamp(module_name: str) -> str:
    """Return a digest of the sources that a module's kernels are compiled from, and of the bounds-check setting."""
    module_names = {module_name}
    pending_names = [module_name]
    while pending_names:
        new_names = _find_imported_modules(pending_names.pop()) - module_names
        module_names |= new_names
        pending_names.extend(new_names)
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())  # type: ignore[attr-defined]
    for name in sorted(module_names):
        digest.update(_read_source(name).encode())
    return digest.hexdigest()


@cache
def _find_imported_modules(module_name: str) -> frozenset[str]:
    candidates = set()
    for parent_name, imported_names in _IMPORT_PATTERN.findall(_read_source(module_name)):
        candidates.add(parent_name)
        candidates.update(f"{parent_name}.{name}" for name in re.findall(r"\w+", imported_names))
    return frozenset(candidates & sys.modules.keys())


@cache
def _read_source(module_name: str) -> str:
    loader: Any = sys.modules[module_name].__loader__
    return loader.get_source(module_name) or ""
