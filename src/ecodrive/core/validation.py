"""Argument checks whose messages name the parameter and its value."""

import math
from numbers import Integral, Real


def check_float(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> None:
    """Raise ValueError unless ``value`` is a finite number in ``[low, high]``."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        raise ValueError(f"{name} must be a finite number in [{low:g}, {high:g}], got {value!r}")


def check_int(name: str, value: object, low: int = 1, high: float = math.inf) -> None:
    """Raise ValueError unless ``value`` is an integer in ``[low, high]``."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        bounds = f">= {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be an integer {bounds}, got {value!r}")


def check_range(owner: object, low: float, high: float, *names: str) -> None:
    """Raise ValueError unless each named attribute of ``owner`` is a finite number in ``[low, high]``."""
    for name in names:
        check_float(name, getattr(owner, name), low, high)


def check_non_negative(owner: object, *names: str) -> None:
    """Raise ValueError unless each named attribute of ``owner`` is a finite number >= 0."""
    check_range(owner, 0, math.inf, *names)


def check_positive(owner: object, *names: str) -> None:
    """Raise ValueError unless each named attribute of ``owner`` is a finite number > 0."""
    for name in names:
        value = getattr(owner, name)
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ValueError(f"{name} must be a positive number, got {value!r}")
