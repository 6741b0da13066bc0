"""The header and cells of a text file, a worksheet or a DataFrame, before any column is interpreted."""

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

import pandas as pd

from ecodrive.tables.files import get_format_suffix, load_table_text
from ecodrive.tables.layout import COMMENT_PATTERN, MISSING_VALUES, detect_layout
from ecodrive.tables.numeric import detect_decimal_mark
from ecodrive.tables.options import ReadOptions, Source
from ecodrive.tables.units import is_unit, normalize_header

VECTO_SUFFIXES = (".vdri", ".vmap", ".vfld", ".vemo", ".vemp")
FOOTER_PATTERN = "(grand )?totals?|sum|summe|average|mean|合计|总计"
CELLS_PER_CHUNK = 2_000_000
DECIMAL_SAMPLE_ROW_COUNT = 60


class RawTable(Protocol):
    """A table whose columns have names but no meaning yet.

    Attributes:
        name: The source's name in messages.
        header: The column names. Without a header row they are "column 1", "column 2" and so on.
        has_header: Whether the source names its columns.
        is_vecto: Whether the source follows VECTO's CSV format.
        separator: The column separator.
        decimal: The decimal mark, if the user gave it or the first rows prove it.
    """

    name: str
    header: list[str]
    has_header: bool
    is_vecto: bool
    separator: str
    decimal: str | None

    def load_cells(self, columns: Collection[int], text_columns: Collection[int] = ()) -> pd.DataFrame:
        """Return ``columns``, labelled by column index and row number. ``text_columns`` are not converted."""


def get_source_name(source: Source) -> str:
    """Return a source's name in messages."""
    return "the DataFrame" if isinstance(source, pd.DataFrame) else Path(source).name


def open_source(source: Source, options: ReadOptions, max_rows: int) -> RawTable:
    """Open a path or a DataFrame.

    Raises:
        ValueError: If the source holds no table, or has more than ``max_rows`` rows.
    """
    if isinstance(source, pd.DataFrame):
        if len(source) > max_rows:
            raise ValueError(f"The DataFrame has {len(source):,} rows, more than the limit of {max_rows:,}")
        return FrameTable(source, get_source_name(source), options.decimal)
    path = Path(source)
    content = load_table_text(path, options, max_rows)
    return TextTable(content, path.name, options.decimal, is_vecto=get_format_suffix(path) in VECTO_SUFFIXES)


def make_missing_header_error(raw_table: RawTable, first_field: str, second_field: str) -> ValueError:
    """Return the error for a table without a header whose columns cannot be assigned by their order."""
    return ValueError(
        f"{raw_table.name} has {len(raw_table.header)} columns and no header; add one, or assign them by number, "
        f"as in columns={{{first_field!r}: 'column 1', {second_field!r}: 'column 2'}}"
    )


class FrameTable:
    """A DataFrame as a `RawTable`. A named index or a time index counts as a column. Rows are numbered from 0."""

    has_header = True
    separator = ","

    def __init__(self, frame: pd.DataFrame, name: str, decimal: str | None = None) -> None:
        if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex) and frame.index.name is None:
            frame = frame.rename_axis("timestamp")
        index_names = [level for level in frame.index.names if level is not None and level not in frame.columns]
        if index_names:
            frame = frame.reset_index(index_names)
        self.name = name
        self.header = [str(label) for label in frame.columns]
        self.is_vecto = _has_vecto_speed(self.header)
        self.decimal = decimal
        self._cells = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)

    def load_cells(self, columns: Collection[int], text_columns: Collection[int] = ()) -> pd.DataFrame:
        """Return ``columns`` with the DataFrame's own dtypes."""
        return self._cells[sorted(columns)]


class TextTable:
    """Delimited UTF-8 text as a `RawTable`. Rows are numbered from 1, as in an editor."""

    def __init__(self, content: bytes, name: str, decimal: str | None, is_vecto: bool = False) -> None:
        if is_vecto:
            content = re.sub(rb"(?m)^c ", b"# ", content)  # the comment prefix of VECTO 1
            content = re.sub(rb"(?m)^([^#\n]+)#.*", rb"\1", content)  # a comment after the last cell
        self.name = name
        self.layout = detect_layout(content, name)
        self.separator = self.layout.separator
        self.has_header = bool(self.layout.header)
        self.header = self.layout.header or [f"column {index + 1}" for index in range(self.layout.column_count)]
        self.is_vecto = is_vecto or _has_vecto_speed(self.header)
        if self.is_vecto:
            self.header = [_strip_vecto_description(column_name) for column_name in self.header]
        sampled_rows = self.layout.data_rows[:: 1 + len(self.layout.data_rows) // DECIMAL_SAMPLE_ROW_COUNT]
        self.decimal = decimal or detect_decimal_mark({cell for row in sampled_rows for cell in row})
        self._content = _blank_first_lines(content, self.layout.first_data_line)

    @property
    def line_count(self) -> int:
        """The number of lines, including those before the data."""
        return self._content.count(b"\n")

    def load_all_cells(self) -> pd.DataFrame:
        """Parse every column, whatever the width of the header."""
        column_count = self.layout.column_count
        return self._parse_rows(range(column_count), (), column_count)

    def load_cells(self, columns: Collection[int], text_columns: Collection[int] = ()) -> pd.DataFrame:
        """Parse the data rows, without empty rows, comments, repeated headers and a closing row of totals.

        Raises:
            ValueError: If a row has more cells than the header.
        """
        return self._parse_rows(columns, text_columns, len(self.header))

    def _parse_rows(self, columns: Collection[int], text_columns: Collection[int], max_cells: int) -> pd.DataFrame:
        column_count = self.layout.column_count
        extra_columns = list(range(max_cells, column_count + 1))
        chunks = []
        try:
            # Chunks bound the memory for unused columns. With usecols, pandas would accept rows that are too long.
            with self._open_reader(column_count + 1, text_columns) as reader:
                for chunk in reader:
                    chunk.index += self.layout.first_data_line + 1
                    self._check_no_extra_cells(chunk[extra_columns])
                    chunks.append(chunk[sorted({0, *columns})])
        except pd.errors.ParserError as error:
            detail = str(error).partition("C error: ")[2].strip() or error
            if detail == "out of memory":
                raise MemoryError from error
            raise ValueError(f"{self.name} is not one table of {len(self.header)} columns: {detail}") from error
        cells = pd.concat(chunks).dropna(how="all")
        return self._drop_header_and_footer_rows(cells)[sorted(columns)]

    def _open_reader(self, column_count: int, text_columns: Collection[int]) -> pd.io.parsers.TextFileReader:
        content = self._content
        if b"#" in content:
            content = re.sub(rb"(?m)^[ \t]*" + COMMENT_PATTERN.encode() + rb".*", b"", content)
        # While the decimal mark is unknown, pandas must not take 8.500 for 8.5.
        keep_all_as_text = self.decimal is None and self.separator != ","
        return pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if self.separator == " " else self.separator,
            decimal=self.decimal or ".",
            header=None,
            names=range(column_count),
            index_col=False,
            dtype=object if keep_all_as_text else dict.fromkeys(text_columns, object),
            skiprows=self.layout.first_data_line,
            skip_blank_lines=False,
            skipinitialspace=True,
            na_values=list(MISSING_VALUES),
            keep_default_na=False,
            low_memory=False,
            chunksize=CELLS_PER_CHUNK // column_count,
        )

    def _check_no_extra_cells(self, extra_cells: pd.DataFrame) -> None:
        is_too_long = extra_cells.notna().any(axis=1)
        if is_too_long.any():
            raise ValueError(
                f"{self.name}, row {is_too_long.idxmax()}: the row has more cells than the header's "
                f"{len(self.header)}; name every column, and quote cells that contain {self.separator!r}"
            )

    def _drop_header_and_footer_rows(self, cells: pd.DataFrame) -> pd.DataFrame:
        first_column = cells[0]
        if pd.api.types.is_numeric_dtype(first_column):
            return cells
        footer_rows = [
            row
            for row, cell in first_column.tail(3).items()
            if re.fullmatch(FOOTER_PATTERN, normalize_header(str(cell)))
        ]
        is_header_or_footer = (first_column == self.header[0]) | first_column.index.isin(footer_rows)
        return cells[~is_header_or_footer] if is_header_or_footer.any() else cells


def _blank_first_lines(content: bytes, line_count: int) -> bytes:
    """Empty the first lines. They are not removed, so that pandas' line numbers remain the file's."""
    stream = io.BytesIO(content)
    for _ in range(line_count):
        stream.readline()
    return b"".join([b"\n" * line_count, memoryview(content)[stream.tell() :]])


def _has_vecto_speed(header: list[str]) -> bool:
    return any(column_name.lower().startswith("<v>") for column_name in header)


def _strip_vecto_description(column_name: str) -> str:
    """Reduce VECTO's ``id (description) [unit]`` to ``id [unit]``."""
    return re.sub(r"\s*\((.*?)\)", lambda match: match[0] if is_unit(match[1]) else "", column_name).lstrip("# ")
