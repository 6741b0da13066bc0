"""Frozen dataclasses, such as a vehicle, to and from JSON."""

import json
from dataclasses import fields, is_dataclass
from typing import Any, get_type_hints

import numpy as np


def encode_config(config: object) -> str:
    """Return the fields of a dataclass as JSON, including those of nested dataclasses. Arrays become lists."""
    return json.dumps(config, default=_to_json_value, separators=(",", ":"))


def decode_config[T](config_type: type[T], text: str) -> T:
    """Rebuild what `encode_config` wrote. The field annotations of ``config_type`` decide the nested types."""
    return _from_json_value(config_type, json.loads(text))


def _to_json_value(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"Cannot store {value!r} as JSON")


def _from_json_value(value_type: Any, value: Any) -> Any:
    if not (isinstance(value_type, type) and is_dataclass(value_type)):
        return value
    field_types = get_type_hints(value_type)
    return value_type(**{name: _from_json_value(field_types.get(name), item) for name, item in value.items()})
