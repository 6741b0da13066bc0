"""Detect the separator, the header and the first data row of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice, zip_longest

from ecodrive.tables.files import MAX_COLUMNS, MAX_LINE_BYTES
from ecodrive.tables.units import is_unit, normalize_header

SAMPLE_LINE_COUNT = 300
TYPE_INFERENCE_ROW_COUNT = 40
# The comma follows the other marks, since it may be a decimal mark. A space stands for any run of whitespace.
SEPARATORS = ("\t", ";", "|", ",", " ")
MISSING_VALUES = frozenset(
    {"", "-", "--", "NaN", "nan", "NAN", "NA", "N/A", "n/a", "null", "NULL", "None", "NaT"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}  # spreadsheet errors
    | {"无效", "异常", "invalid", "Invalid", "INVALID"}  # GB/T 32960's "invalid" and "abnormal"
)
COMMENT_PATTERN = r"#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?)"

_NUMBER_OR_ISO_TIME = r"[-+\u2212(]?[.,]?\d[\d\s.,:'/+\-\u2212TZE年月日]*(?<![,/])"
_UNIT_SUFFIX = r"\)?(?: ?[a-z%°][a-z/]{0,4})?"
_TIME_WITH_MONTH_NAME = r".{6,24} \d+:\d\d:\d\d.{0,10}"
_VALUE = re.compile(f"{_NUMBER_OR_ISO_TIME}{_UNIT_SUFFIX}|{_TIME_WITH_MONTH_NAME}", re.IGNORECASE)

type Row = list[str]


@dataclass(frozen=True)
class Layout:
    """The structure of a text table.

    Attributes:
        separator: One of `SEPARATORS`.
        header: The column names, with any row of units appended. Empty if the table has no header.
        preamble: All rows before the data, including the header.
        data_rows: The first data rows.
        first_data_line: The zero-based index of the line on which the data start.
        numeric_column_count: The number of columns that hold numbers or times.
    """

    separator: str
    header: Row
    preamble: list[Row]
    data_rows: list[Row]
    first_data_line: int
    numeric_column_count: int

    @property
    def column_count(self) -> int:
        """The length of the longest row in the sample."""
        return max(map(len, [self.header, *self.data_rows]))


def is_value(cell: str) -> bool:
    """Return whether a cell has the form of a number, a date or a time."""
    return _VALUE.fullmatch(cell) is not None


def detect_layout(content: bytes, file_name: str) -> Layout:
    """Detect the layout from the first lines of UTF-8 ``content``.

    Raises:
        ValueError: If those lines hold no numbers, or too many columns.
    """
    sample = content[: 2 * MAX_LINE_BYTES].decode(errors="ignore")
    lines = sample.split("\n", SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT]
    layouts: list[Layout] = []
    # The final tab finds a table of one column.
    for separator in [*(mark for mark in SEPARATORS if any(mark in line for line in lines)), "\t"]:
        if separator == " " and any(other.numeric_column_count >= 2 and other.separator != "," for other in layouts):
            continue
        layout = _try_separator(lines, separator, file_name)
        if layout is None:
            continue
        if layout.numeric_column_count >= 2 and layout.header:
            return layout
        layouts.append(layout)
    if not layouts:
        raise ValueError(f"{file_name} has no rows of numbers in its first {SAMPLE_LINE_COUNT} lines")
    return max(layouts, key=lambda layout: (layout.numeric_column_count >= 2, len(layout.header) >= 2))


def _try_separator(lines: list[str], separator: str, file_name: str) -> Layout | None:
    """Return the layout that results from ``separator``, or None if it gives no column of values."""
    try:
        rows, start_lines = _split_lines(lines, separator)
    except csv.Error:  # a cell exceeds the csv module's size limit
        return None
    if max(map(len, rows)) > MAX_COLUMNS:
        raise ValueError(f"{file_name} has more columns than the limit of {MAX_COLUMNS:,}")
    numeric_columns = _find_numeric_columns(rows)
    if not numeric_columns:
        return None
    start, header = _find_data_start(rows, numeric_columns, separator)
    data_rows = [row for row in rows[start:] if any(row) and not _is_comment(row)]
    if not data_rows:
        return None
    return Layout(separator, header, rows[:start], data_rows, start_lines[start], len(numeric_columns))


def _split_lines(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """Return the rows, and the line on which each starts: a quoted cell may span lines."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows = []
    start_lines = [0]
    for row in reader:
        rows.append(list(map(str.strip, row)))
        start_lines.append(reader.line_num)
    return rows, start_lines


def _is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith("#") and re.match(COMMENT_PATTERN, row[0]) is not None


def _find_numeric_columns(rows: list[Row]) -> list[int]:
    """Return the columns that mostly hold values, in the last rows that have the most common length and any value."""
    all_value_rows = (row for row in reversed(rows) if not _is_comment(row) and any(map(is_value, row)))
    value_rows = list(islice(all_value_rows, TYPE_INFERENCE_ROW_COUNT))
    if not value_rows:
        return []
    most_common_length = Counter(map(len, value_rows)).most_common(1)[0][0]
    columns = zip(*(row for row in value_rows if len(row) == most_common_length), strict=True)
    numeric_columns = []
    for index, column in enumerate(columns):
        cells = [cell for cell in column if cell not in MISSING_VALUES]
        if cells and 2 * sum(map(is_value, cells)) >= len(cells):
            numeric_columns.append(index)
    return numeric_columns


def _iterate_filled_cells(row: Row, columns: list[int]) -> Iterator[str]:
    return (row[index] for index in columns if index < len(row) and row[index] not in MISSING_VALUES)


def _find_data_start(rows: list[Row], numeric_columns: list[int], separator: str) -> tuple[int, Row]:
    """Return the index of the first data row, and the header.

    Blocks of text rows alternate with blocks of rows that have values. The table is the first block of values that
    follows a header. Every later row counts as data, so that a malformed one is reported and not skipped.
    """

    def has_values(index: int) -> bool:
        return not _is_comment(rows[index]) and any(map(is_value, _iterate_filled_cells(rows[index], numeric_columns)))

    def count_text_cells(index: int) -> int:
        return sum(not is_value(cell) for cell in _iterate_filled_cells(rows[index], numeric_columns))

    candidates = []
    text_rows: list[Row] = []
    filled_indices = [index for index, row in enumerate(rows) if any(row)]
    for is_value_block, block in groupby(filled_indices, has_values):
        indices = list(block)
        if not is_value_block:
            text_rows = [rows[index] for index in indices]
            continue
        # Metadata such as "Rate,10" has text in a numeric column, or too few cells.
        complete_indices = [
            index for index in indices[:10] if len(rows[index]) > numeric_columns[-1] and count_text_cells(index) == 0
        ]
        start = indices[0]
        header = _build_header(text_rows, len(rows[indices[-1]]), separator)
        if not header and count_text_cells(start) >= 2:  # a header in which some names are numbers
            header = rows[start]
            start += 1
        is_full_table = bool(header) and len(complete_indices) >= 3
        rank = (bool(complete_indices), bool(header), is_full_table)  # of equal ranks, the first is chosen
        candidates.append((rank, start, header))
    _, start, header = max(candidates, key=lambda candidate: candidate[0])
    return start, header


def _build_header(text_rows: list[Row], column_count: int, separator: str) -> Row:
    """Return the header from the text rows above the data, or an empty list if they are only titles."""
    rows = [_join_header_words(row, column_count, separator) for row in text_rows]
    rows = [row for row in rows if sum(cell not in MISSING_VALUES for cell in row) >= min(column_count, 2)]
    if not rows:
        return []
    units: Row = []
    if len(rows) >= 2 and _is_unit_row(rows[-1], rows[-2]):
        units = rows.pop()
    # A comment is the header only if no other row is, as in files from numpy.savetxt.
    names = next((row for row in reversed(rows) if not _is_comment(row)), rows[-1])
    return [_append_unit(name, unit) for name, unit in zip_longest(names, units[: len(names)], fillvalue="")]


def _join_header_words(row: Row, column_count: int, separator: str) -> Row:
    """Regroup a header row whose cells do not correspond to the data's columns."""
    text = " ".join(row)
    # The EPA writes both names in one cell: "Test Time, secs Target Speed, mph".
    names = re.findall(r"[^,]+,\s*[^\s,]+", text[:1000])
    if len(names) == column_count and all(is_unit(name.rpartition(",")[2]) for name in names):
        return [name.strip() for name in names]
    if separator != " " or len(row) == column_count:
        return row
    words = text.lstrip("# ").split()
    if len(words) == column_count:
        return words
    # Each name ends with its unit: "Time (s) Vehicle speed (km/h)".
    names = [""]
    for word in words:
        names[-1] = f"{names[-1]} {word}".strip()
        if word.endswith((")", "]")) or is_unit(word):
            names.append("")
    names = [name for name in names if name]
    return names if len(names) == column_count else []


def _is_unit_row(row: Row, name_row: Row) -> bool:
    cells = [cell.lstrip("# ") for cell in row if cell not in MISSING_VALUES]
    unit_count = sum(is_unit(cell) or re.fullmatch(r"\[.*\]|\(.*\)", cell) is not None for cell in cells)
    return 2 * unit_count > len(cells) and sum(map(bool, name_row)) >= len(cells)


def _append_unit(name: str, unit: str) -> str:
    unit = unit.lstrip("# ")
    if unit in MISSING_VALUES or f" {normalize_header(name)}".endswith(f" {normalize_header(unit)}"):
        return name
    return f"{name} {unit}" if unit.startswith(("[", "(")) else f"{name} [{unit}]"
