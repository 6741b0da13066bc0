"""Import public names on first use, so that stepping an env never waits for torch or matplotlib."""

from collections.abc import Callable
from importlib import resources
from typing import Any

import lazy_loader


def attach_exports(package_name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return ``__getattr__``, ``__dir__`` and ``__all__`` for the names in a package's ``__init__.pyi``."""
    # lazy_loader opens the stub by path, and as_file provides one for a package inside a zip archive too.
    with resources.as_file(resources.files(package_name) / "__init__.pyi") as stub_path:
        return lazy_loader.attach_stub(package_name, str(stub_path))
