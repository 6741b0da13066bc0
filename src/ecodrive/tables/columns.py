"""Match column headers to the fields that a reader needs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ecodrive.tables.units import normalize_header, strip_unit


@dataclass(frozen=True)
class Field:
    """A quantity that a reader looks for. Patterns apply to normalized headers without spaces.

    Attributes:
        dimension: A key of `UNITS`, or None for a quantity without a unit.
        header_patterns: Patterns for the header, with or without its unit, in order of preference.
        implied_units: The unit that a known format implies, by header pattern.
        keyword_pattern: If no header matches, a header with one of these words is refused and not ignored.
        is_text: Whether the cells are identifiers, in which leading zeros matter.
        is_required: Whether the reader needs the field, so that an error must not suggest disabling it.
    """

    dimension: str | None
    header_patterns: Sequence[str]
    implied_units: Mapping[str, str] = field(default_factory=dict)
    keyword_pattern: str | None = None
    is_text: bool = False
    is_required: bool = False

    def find_columns(self, header: Mapping[int, str]) -> list[int]:
        """Return the indices of the columns that match the first pattern that any column matches."""
        for pattern in self.header_patterns:
            indices = [index for index, name in header.items() if _match_header(pattern, name, self.dimension)]
            if indices:
                return indices
        return []

    def find_implied_unit(self, column_name: str) -> str | None:
        """Return the name of the unit that a known format implies for this header."""
        for pattern, unit_name in self.implied_units.items():
            if _match_header(pattern, column_name, self.dimension):
                return unit_name
        return None


@lru_cache(maxsize=16_384)
def _match_header(pattern: str, column_name: str, dimension: str | None) -> bool:
    variants = (normalize_header(column_name), strip_unit(column_name, dimension))
    return any(re.fullmatch(pattern, variant.replace(" ", "")) for variant in variants)


def find_named_columns(header: Sequence[str], requested_name: str) -> list[int]:
    """Return the indices of the columns with this name: exactly, else normalized, else without a bracketed unit."""
    exact_indices = [index for index, column_name in enumerate(header) if column_name == requested_name]
    if exact_indices:
        return exact_indices
    normalized_name = normalize_header(requested_name)
    for names in (header, [re.sub(r"[\[(].*", "", column_name) for column_name in header]):
        indices = [index for index, column_name in enumerate(names) if normalize_header(column_name) == normalized_name]
        if indices:
            return indices
    return []


def format_column_names(header: Sequence[str], max_count: int = 60) -> str:
    """Return column names as a list for messages."""
    names = [repr(column_name[:80]) for column_name in header if column_name]
    remainder = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + remainder
