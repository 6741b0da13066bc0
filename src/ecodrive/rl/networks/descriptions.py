"""Encoders to and from JSON. Loading uses classes that are already defined: a file never triggers an import."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ecodrive.rl.networks.encoder import Encoder
from ecodrive.rl.networks.ffn import FFN
from ecodrive.rl.networks.gru import GRU
from ecodrive.rl.networks.transformer import DT

BUILT_IN_ENCODERS: dict[str, type[Encoder]] = {"FFN": FFN, "GRU": GRU, "DT": DT}
BUILT_IN_MODULE = "ecodrive"


def describe_encoder(encoder: Encoder) -> dict[str, Any]:
    """Return the class name, defining module and fields of ``encoder``."""
    encoder_type = type(encoder)
    module = BUILT_IN_MODULE if encoder_type in BUILT_IN_ENCODERS.values() else encoder_type.__module__
    return {"type": encoder_type.__name__, "module": module, "fields": asdict(encoder)}


def build_encoder(description: dict[str, Any]) -> Encoder:
    """Rebuild what `describe_encoder` returned.

    Raises:
        ValueError: If a user's class of that name is not defined.
    """
    fields = {name: _lists_to_tuples(value) for name, value in description["fields"].items()}
    if description["module"] == BUILT_IN_MODULE:
        return BUILT_IN_ENCODERS[description["type"]](**fields)
    candidates = [
        subclass
        for subclass in _iterate_subclasses(Encoder)
        if subclass.__name__ == description["type"] and subclass not in BUILT_IN_ENCODERS.values()
    ]
    if not candidates:
        raise ValueError(f"Define or import the encoder class {description['type']} before loading this file")
    # A class may have moved, as from a script to a module. The last one is a notebook's latest definition.
    in_same_module = [subclass for subclass in candidates if subclass.__module__ == description["module"]]
    return (in_same_module or candidates)[-1](**fields)


def _lists_to_tuples(value: Any) -> Any:
    return tuple(map(_lists_to_tuples, value)) if isinstance(value, list) else value


def _iterate_subclasses(base: Any) -> Iterator[Any]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _iterate_subclasses(subclass)
