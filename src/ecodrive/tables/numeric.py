"""Convert text cells to numbers, with either decimal mark and with digit grouping."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ecodrive.tables.layout import MISSING_VALUES

_GROUPING_MARKS = {".": ",", ",": "."}
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"[-+]?(?=[{decimal}]?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for decimal, grouping in _GROUPING_MARKS.items()
}
_NON_FINITE_PATTERN = r"(?i)[-+]?(?:inf|infinity|nan)"


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that ``cells`` prove, or None if they prove neither or both.

    ``12,5`` proves the comma and ``1,234.5`` the point, but ``8.500`` is a valid number with either.
    """
    marks = set()
    for cell in cells:
        valid_marks = [mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(cell)]
        if len(valid_marks) == 1:
            marks.add(valid_marks[0])
    return marks.pop() if len(marks) == 1 else None


def parse_numbers(cells: pd.Series, decimal: str | None, separator: str, location: str) -> np.ndarray:
    """Return a column as floats, with NaN for missing and infinite values.

    Args:
        cells: The column, indexed by row number.
        decimal: The decimal mark to use if the column itself proves none.
        separator: The file's separator, which suggests a decimal mark as the last resort.
        location: The file and column, for error messages.

    Raises:
        ValueError: If a cell is not a number, or if its value depends on an unknown decimal mark.
    """
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        # Each distinct cell is converted once, under the row number of its first occurrence.
        codes, distinct_cells = pd.factorize(cells.astype(object))
        first_rows = cells.dropna().astype(object).drop_duplicates().index
        distinct = pd.Series(distinct_cells, first_rows, dtype=object)
        is_text = distinct.map(lambda cell: isinstance(cell, str)).to_numpy(bool)
        distinct_values = pd.to_numeric(distinct.mask(is_text), errors="coerce").to_numpy(float, copy=True)
        distinct_values[is_text] = _parse_texts(distinct[is_text].astype(str), decimal, separator, location)
        values = np.append(distinct_values, np.nan)[codes]
    return np.where(np.isinf(values), np.nan, values)


def _parse_texts(cells: pd.Series, decimal: str | None, separator: str, location: str) -> np.ndarray:
    texts = cells.reset_index(drop=True).str.normalize("NFKC").str.replace("\u2212", "-").str.strip()
    texts = texts.str.replace(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))", "", regex=True)  # 1 234 and 1'234
    texts = texts.mask(texts.isin(MISSING_VALUES) | texts.str.fullmatch(_NON_FINITE_PATTERN), "")
    with_point = _convert_texts(texts, ".")
    with_comma = _convert_texts(texts, ",")
    is_invalid = with_point.isna() & with_comma.isna() & (texts != "")
    if is_invalid.any():
        index = is_invalid.argmax()
        raise ValueError(f"{location}, row {cells.index[index]}: {cells.iloc[index][:80]!r} is not a number")

    is_ambiguous = (with_point - with_comma).abs() > 0
    if is_ambiguous.any():
        decimal = detect_decimal_mark(texts) or decimal or _get_conventional_mark(texts, is_ambiguous, separator)
        if decimal is None:
            index = is_ambiguous.argmax()
            raise ValueError(
                f"{location}, row {cells.index[index]}: the mark in {cells.iloc[index]!r} may separate thousands or "
                f"decimals; pass decimal=',' if it is {with_comma.iloc[index]:g}, "
                f"or decimal='.' if it is {with_point.iloc[index]:g}"
            )
    values = with_comma.fillna(with_point) if decimal == "," else with_point.fillna(with_comma)
    return values.to_numpy(float)


def _convert_texts(texts: pd.Series, decimal: str) -> pd.Series:
    """Return the value of each text with this decimal mark, or NaN where it is then invalid."""
    valid_texts = texts.where(texts.str.fullmatch(_NUMBER_PATTERNS[decimal]))
    return valid_texts.str.replace(_GROUPING_MARKS[decimal], "").str.replace(decimal, ".").astype(float)


def _get_conventional_mark(texts: pd.Series, is_ambiguous: pd.Series, separator: str) -> str | None:
    """Return the decimal mark that is usual with ``separator``, unless the column suggests digit grouping."""
    decimal = "," if separator == ";" else "."
    ambiguous_texts = texts[is_ambiguous]
    if not ambiguous_texts.str.contains(decimal, regex=False).all():
        return None
    if separator == ",":
        return decimal
    # A format with three decimals writes no plain integers, and does not end every number with a zero.
    has_integers = texts.str.fullmatch(r"[-+]?\d+").any()
    return None if has_integers or ambiguous_texts.str.endswith("0").all() else decimal
