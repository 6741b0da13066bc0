"""Support for ``copy.deepcopy`` and ``pickle``."""

from typing import Any

import numpy as np


class WritableAfterUnpickling:
    """A base for objects that update their arrays in place.

    Ray and Dask unpickle arrays as read-only views of shared memory. This class copies such arrays, also inside
    tuples, lists and dicts. A subclass must hold each mutable array once, and rebuild any views in ``__setstate__``.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_make_writable(state))


def _make_writable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value if value.flags.writeable else value.copy()
    if type(value) is dict:
        return {key: _make_writable(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_make_writable, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_make_writable, value))
    return value
