"""Write SUMO's XML input files."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

type Attributes = dict[str, object]


def add_element(parent: Element, tag: str, attributes: Mapping[str, object]) -> Element:
    """Append and return a child element. Floats are written with four decimals."""
    texts = {name: f"{value:.4f}" if isinstance(value, float) else str(value) for name, value in attributes.items()}
    return SubElement(parent, tag, texts)


def write_document(root: Element, path: Path) -> Path:
    """Write ``root`` to ``path``, and return ``path``."""
    ElementTree(root).write(path, encoding="utf-8")
    return path
