"""Nested state, such as an optimizer's ``state_dict``, to and from JSON plus named arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ecodrive.core.serialization import StoredObject

# A JSON object with this key stands for a value that JSON cannot represent.
TYPE_KEY = "__type__"


def encode_state_tree(state: dict[str, Any]) -> StoredObject:
    """Split ``state`` into JSON metadata and arrays.

    Raises:
        TypeError: If it contains a value that could be stored only with pickle.
    """
    arrays: dict[str, np.ndarray] = {}
    return StoredObject(_encode(state, "", arrays), arrays)


def decode_state_tree(stored: StoredObject) -> dict[str, Any]:
    """Rebuild what `encode_state_tree` was given. Tensors are on the CPU, and named tuples become tuples."""
    return _decode(stored.metadata, stored.arrays)


def _encode(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    def store_array(array: np.ndarray) -> str:
        if array.dtype.kind not in "biuf":
            raise TypeError(f"Cannot store {path}, an array of dtype {array.dtype}")
        name = f"{path}#{len(arrays)}" if path in arrays else path
        arrays[name] = array
        return name

    def encode_child(key: object, child: Any) -> Any:
        return _encode(child, f"{path}.{key}" if path else str(key), arrays)

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray():
            return {TYPE_KEY: "array", "name": store_array(value)}
        case torch.Tensor() if value.dtype == torch.bfloat16:
            return {TYPE_KEY: "bfloat16 tensor", "name": store_array(value.float().numpy(force=True))}
        case torch.Tensor():
            return {TYPE_KEY: "tensor", "name": store_array(value.numpy(force=True))}
        case list():
            return [encode_child(index, item) for index, item in enumerate(value)]
        case tuple():
            return {TYPE_KEY: "tuple", "items": [encode_child(index, item) for index, item in enumerate(value)]}
        case Mapping() if all(isinstance(key, str) and key != TYPE_KEY for key in value):
            return {key: encode_child(key, item) for key, item in value.items()}
        case Mapping():
            items = [[encode_child("key", key), encode_child(key, item)] for key, item in value.items()]
            return {TYPE_KEY: "dict", "items": items}
    raise TypeError(
        f"Cannot store {path}, a {type(value).__name__}. State may hold only dicts, lists, tuples, tensors, arrays, "
        "numbers and strings"
    )


def _decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    match value.get(TYPE_KEY):
        case None:
            return {key: _decode(item, arrays) for key, item in value.items()}
        case "array":
            return np.require(arrays[value["name"]], requirements="W")
        case "tensor":
            return torch.tensor(arrays[value["name"]])
        case "bfloat16 tensor":
            return torch.tensor(arrays[value["name"]]).bfloat16()
        case "tuple":
            return tuple(_decode(value["items"], arrays))
        case "dict":
            return dict(_decode(value["items"], arrays))
        case unknown_type:
            raise ValueError(f"it holds a value of the unknown type {unknown_type!r}")
