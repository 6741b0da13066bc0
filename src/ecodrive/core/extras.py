"""Import optional dependencies on use."""

import importlib
from types import ModuleType


def import_extra(module_name: str, extra: str) -> ModuleType:
    """Import ``module_name``, or raise an ImportError that names the ``extra`` that installs it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(f"{module_name} needs the '{extra}' extra: pip install \"ecodrive[{extra}]\"") from error
