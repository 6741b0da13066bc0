"""A table whose columns are accessed by field name and converted to base units."""

import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from ecodrive.tables.columns import Field, find_named_columns, format_column_names
from ecodrive.tables.layout import MISSING_VALUES
from ecodrive.tables.numeric import parse_numbers
from ecodrive.tables.options import ReadOptions
from ecodrive.tables.sources import RawTable
from ecodrive.tables.units import Unit, find_unit, format_unit_names, match_unit, normalize_header

BRACKETED_UNIT_PATTERN = r"\[[^]-]+\]|\([^)-]+\)"


class Table:
    """The columns of a `RawTable` by field name. It records which of them were read.

    Args:
        raw_table: The header and cells.
        fields: The fields to look for.
        options: The user's column names and units.
        column_order: The fields of the first columns, for use if they cannot all be matched by header.
    """

    def __init__(
        self, raw_table: RawTable, fields: Mapping[str, Field], options: ReadOptions, column_order: Sequence[str] = ()
    ) -> None:
        self.name = raw_table.name
        self.header = raw_table.header
        self.raw_table = raw_table
        self.fields = fields
        self.options = options
        self._candidates = self._match_columns(column_order)
        self._used_columns: dict[str, int] = {}
        self._used_units: dict[str, Unit] = {}

    def __contains__(self, field_name: str) -> bool:
        """Return whether the field has a column. Raise ValueError if an unmatched header has one of its keywords."""
        if not self._candidates[field_name] and field_name not in self.options.columns:
            self._check_keywords(field_name)
        return bool(self._candidates[field_name])

    @property
    def row_numbers(self) -> np.ndarray:
        """The number of each data row in the source."""
        return self._cells.index.to_numpy()

    def require_fields(self, *field_names: str) -> None:
        """Raise ValueError unless each field has a column."""
        for field_name in field_names:
            if field_name not in self:
                raise ValueError(
                    f"{self.name} has no {field_name} column among {format_column_names(self.header)}; "
                    f"name it with columns={{{field_name!r}: ...}}"
                )

    def is_ambiguous(self, field_name: str) -> bool:
        """Return whether several columns match the field equally well."""
        return len(self._candidates[field_name]) > 1

    def get_column_name(self, field_name: str) -> str:
        """Return the header of the field's column."""
        return self.header[self._get_column_index(field_name)]

    def get_location(self, field_name: str) -> str:
        """Return the source and the column, as the start of an error message."""
        return f"{self.name}, {self.get_column_name(field_name)!r}"

    def read_cells(self, field_name: str) -> pd.Series:
        """Return the field's cells as parsed, indexed by row number."""
        index = self._get_column_index(field_name)
        cells = self._cells[index]
        if field_name not in self._used_columns and cells.notna().any():  # an empty column is reported as ignored
            self._used_columns[field_name] = index
        return cells

    def read_texts(self, field_name: str) -> pd.Series:
        """Return the field's cells as stripped strings or NaN. A whole number loses any ``.0``."""
        cells = self.read_cells(field_name)
        codes, distinct_cells = pd.factorize(cells)
        texts = pd.Series(distinct_cells.astype(str)).str.strip().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
        texts = texts.mask(texts.isin(MISSING_VALUES))
        return pd.Series(np.append(texts.to_numpy(object), np.nan)[codes], cells.index, dtype=object)

    def read_numbers(self, field_name: str) -> np.ndarray:
        """Return the field's numbers without unit conversion, with NaN for empty cells."""
        cells = self.read_cells(field_name)
        if suffix := self._find_unit_suffix(field_name):
            cells = cells.astype(str).str.strip().str.removesuffix(suffix)
        return parse_numbers(cells, self.raw_table.decimal, self.raw_table.separator, self.get_location(field_name))

    def read_values(self, field_name: str, default_unit: str | None = None) -> np.ndarray:
        """Return the field's values in the base unit. A column that is all zero or empty needs no unit."""
        numbers = self.read_numbers(field_name)
        dimension = self.fields[field_name].dimension
        is_zero_invariant = dimension != "temperature"
        if dimension is None or np.isnan(numbers).all() or (is_zero_invariant and not np.nan_to_num(numbers).any()):
            return numbers
        unit = self.get_unit(field_name, default_unit)
        self._used_units[field_name] = unit
        values = numbers * unit.factor + unit.offset
        return np.tan(values) if dimension == "grade" and unit.name in ("rad", "deg") else values

    def find_unit(self, field_name: str, default_unit: str | None = None) -> Unit | None:
        """Return the unit from the file, else from ``units``, else from a known format, else ``default_unit``.

        Raises:
            ValueError: If ``units`` names an unknown unit, or contradicts the file.
        """
        field = self.fields[field_name]
        dimension = str(field.dimension)
        column_name = self.get_column_name(field_name)
        stated_unit = self._find_stated_unit(field_name)
        if field_name in self.options.units:
            requested_name = self.options.units[field_name]
            requested_unit = match_unit(requested_name, dimension)
            if requested_unit is None:
                raise ValueError(
                    f"units[{field_name!r}] must be one of {format_unit_names(dimension)}, got {requested_name!r}"
                )
            if stated_unit not in (None, requested_unit):
                raise ValueError(
                    f"{self.name}: {column_name!r} states another unit than units[{field_name!r}], {requested_name!r}"
                )
            return requested_unit
        if stated_unit or re.search(BRACKETED_UNIT_PATTERN, column_name):
            return stated_unit  # brackets may hold an unknown unit, which no default replaces
        unit_name = field.find_implied_unit(column_name) or default_unit
        return match_unit(unit_name, dimension) if unit_name else None

    def get_unit(self, field_name: str, default_unit: str | None = None) -> Unit:
        """Return the result of `find_unit`, and raise ValueError if there is none."""
        unit = self.find_unit(field_name, default_unit)
        if unit is None:
            column_name = self.get_column_name(field_name)
            problem = "is not stated or not supported;"
            if re.search(BRACKETED_UNIT_PATTERN, column_name):
                problem = "is not supported; convert the values if necessary, and"
            raise ValueError(
                f"{self.name}: the unit of {column_name!r} {problem} {self.format_unit_advice(field_name)}"
            )
        return unit

    def format_unit_advice(self, field_name: str) -> str:
        """Return the end of an error message: how to set this field's unit, or to disable an optional field."""
        field = self.fields[field_name]
        remedies = []
        if field.dimension and self._find_stated_unit(field_name):
            remedies.append("check its unit in the file")
        elif field.dimension:
            remedies.append(f"pass units={{{field_name!r}: ...}} with one of {format_unit_names(field.dimension)}")
        if not field.is_required:
            remedies.append(f"ignore the column with columns={{{field_name!r}: ''}}")
        return ", or ".join(remedies)

    def format_used_columns(self) -> str:
        """Return the columns that have been read, each with its field and unit."""
        descriptions = []
        for field_name, index in sorted(self._used_columns.items(), key=lambda item: item[1]):
            unit = f" in {self._used_units[field_name].name}" if field_name in self._used_units else ""
            descriptions.append(f"{self.header[index]!r} as {field_name}{unit}")
        return ", ".join(descriptions)

    def get_ignored_columns(self) -> list[str]:
        """Return the headers of the columns that are empty or have not been read."""
        used_indices = set(self._used_columns.values())
        return [name for index, name in enumerate(self.header) if name and index not in used_indices]

    def drop_incomplete_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Drop the rows with missing values, with a warning for the readers whose result has no report."""
        is_incomplete = frame.isna().any(axis=1) & frame.notna().any(axis=1)
        if is_incomplete.any():
            warnings.warn(
                f"{self.name}: dropped {is_incomplete.sum():,} rows with a missing value, "
                f"the first is row {is_incomplete.idxmax()}",
                stacklevel=2,
            )
        return frame.dropna()

    @cached_property
    def _cells(self) -> pd.DataFrame:
        columns = set()
        text_columns = set()
        for field_name, indices in self._candidates.items():
            columns.update(indices)
            if self.fields[field_name].is_text or (field_name == "time" and self.options.time_format):
                text_columns.update(indices)
        return self.raw_table.load_cells(columns, text_columns)

    def _match_columns(self, column_order: Sequence[str]) -> dict[str, list[int]]:
        """Return the candidate columns of each field: from ``columns``, else by header, else by position."""
        requested = {
            field_name: self._find_requested_column(field_name, column_name)
            for field_name, column_name in self.options.columns.items()
            if field_name in self.fields
        }
        requested_indices = {index for indices in requested.values() for index in indices}
        free_columns = {index: name for index, name in enumerate(self.header) if index not in requested_indices}
        candidates = {name: field.find_columns(free_columns) for name, field in self.fields.items()} | requested
        assigned_indices = {indices[0] for indices in candidates.values() if len(indices) == 1}
        for index, field_name in enumerate(column_order[: len(self.header)]):
            if field_name not in requested and len(candidates[field_name]) != 1 and index not in assigned_indices:
                candidates[field_name] = [index]
        return candidates

    def _find_requested_column(self, field_name: str, column_name: str) -> list[int]:
        if not column_name:
            return []
        indices = find_named_columns(self.header, column_name)
        if len(indices) != 1:
            raise ValueError(
                f"columns[{field_name!r}] must name exactly one column of {self.name}, got {column_name!r}; "
                f"its columns are {format_column_names(self.header)}"
            )
        return indices

    def _get_column_index(self, field_name: str) -> int:
        self.require_fields(field_name)
        indices = self._candidates[field_name]
        if len(indices) > 1:
            names = [self.header[index] for index in indices]
            remedy = f"select one, as in columns={{{field_name!r}: {names[0]!r}}}"
            if len(set(names)) < len(names):
                remedy = "give the columns different names"
            raise ValueError(f"{self.name}: {format_column_names(names)} could each be the {field_name}; {remedy}")
        return indices[0]

    def _check_keywords(self, field_name: str) -> None:
        keyword_pattern = self.fields[field_name].keyword_pattern
        if keyword_pattern is None:
            return
        matched_indices = {index for indices in self._candidates.values() for index in indices}
        for index, column_name in enumerate(self.header):
            if index not in matched_indices and re.search(rf"\b({keyword_pattern})\b", normalize_header(column_name)):
                raise ValueError(
                    f"{self.name}: is {column_name!r} the {field_name}? "
                    f"Pass columns={{{field_name!r}: {column_name!r}}} if so, or columns={{{field_name!r}: ''}} if not"
                )

    def _find_stated_unit(self, field_name: str) -> Unit | None:
        """Return the unit in the cells, else the one in the header."""
        dimension = str(self.fields[field_name].dimension)
        if suffix := self._find_unit_suffix(field_name):
            return match_unit(suffix, dimension)
        column_name = self.get_column_name(field_name)
        is_symbol = len(normalize_header(column_name)) == 1  # "M" is a torque and "s" a distance
        return None if is_symbol else find_unit(column_name, dimension)

    def _find_unit_suffix(self, field_name: str) -> str | None:
        """Return the unit that follows the number in the first cell, as in ``"50%"``."""
        dimension = self.fields[field_name].dimension
        cells = self._cells[self._get_column_index(field_name)]
        if dimension is None or pd.api.types.is_numeric_dtype(cells) or cells.isna().all():
            return None
        match = re.fullmatch(r"[-+\d.,\s]*\d\s*(\D+)", str(cells.dropna().iloc[0]).strip())
        return match[1] if match and match_unit(match[1], dimension) else None
