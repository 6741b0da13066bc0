"""Stream selected rows from the files of a GTFS Schedule feed, and parse their field types."""

import codecs
import csv
import io
import math
import sys
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO

import pandas as pd

from ecodrive.core.serialization import PathLike

MAX_FILE_BYTES = 4_000_000_000
MAX_COMPRESSION_RATIO = 100
MIN_BYTES_FOR_RATIO_CHECK = 20_000_000
MAX_SELECTED_ROWS = 2_000_000
MAX_LINE_LENGTH = 1_000_000
BLOCK_LENGTH = 65_536
REPLACEMENT_CHARACTER = "\N{REPLACEMENT CHARACTER}"
BYTE_ORDER_MARK = "\ufeff"

# GTFS forbids line breaks in values, but published descriptions contain them. In any other file, a record that
# spans lines comes from an unclosed quotation mark, which hides the rows that follow it.
FILES_WITH_MULTILINE_VALUES = ("routes.txt", "stops.txt")

type NumberedLines = Iterator[tuple[int, str]]


class Feed:
    """A GTFS zip file or directory, whose files may be in a subdirectory.

    Args:
        path: The zip file or directory.
        encoding: The text encoding of every file.

    Raises:
        FileNotFoundError: If ``path`` does not exist.
        ValueError: If ``path`` does not contain exactly one feed, or ``encoding`` is unknown.
    """

    def __init__(self, path: PathLike, encoding: str) -> None:
        self.path = Path(path)
        self.encoding = encoding
        if not self.path.exists():
            raise FileNotFoundError(f"There is no GTFS feed at {path}")
        try:
            codecs.lookup(encoding)
        except LookupError as error:
            raise ValueError(f"encoding must name a text encoding, such as 'cp1252', got {encoding!r}") from error
        self._members = self._select_feed_members(self._list_members())

    def __contains__(self, file_name: str) -> bool:
        return file_name in self._members

    def read_table(
        self,
        file_name: str,
        required: Sequence[str],
        optional: Sequence[str] = (),
        ids: Collection[str] | None = None,
    ) -> pd.DataFrame:
        """Read columns of one file as stripped strings, indexed by line number.

        Args:
            file_name: The file, such as ``"trips.txt"``. An absent or empty file gives a table without rows.
            required: Columns that the file must have. The first is the id column.
            optional: Columns that are filled with empty strings where the file lacks them.
            ids: The values of the id column to select. None selects every row.

        Raises:
            ValueError: If the file is malformed or exceeds a limit.
        """
        columns = [*required, *optional]
        if file_name not in self:
            return pd.DataFrame(columns=columns, dtype=str)
        with self._open_binary(file_name) as binary_file:
            text_file = io.TextIOWrapper(binary_file, self.encoding, errors="replace", newline="")
            lines = enumerate(chain.from_iterable(_read_line_blocks(file_name, text_file)), start=1)
            header = _read_header(file_name, lines, required, optional)
            if not header:
                return pd.DataFrame(columns=columns, dtype=str)
            values: dict[str, list[str]] = {column: [] for column in columns if column in header}
            destinations = [(header.index(column), values[column]) for column in values]
            line_numbers = []
            for line_number, row in _select_rows(file_name, lines, header, required[0], ids):
                line_numbers.append(line_number)
                for column_index, column_values in destinations:
                    column_values.append(sys.intern(row[column_index].strip()))
                if len(line_numbers) > MAX_SELECTED_ROWS:
                    raise ValueError(f"{file_name} exceeds the limit of {MAX_SELECTED_ROWS:,} rows for one route")
        self._warn_if_undecodable(file_name, values)
        return pd.DataFrame(values, index=line_numbers, dtype=str).reindex(columns=columns, fill_value="")

    def _list_members(self) -> list[str]:
        """List the paths of the files, relative to the zip file or directory."""
        if self.path.is_dir():
            paths = [*self.path.glob("*"), *self.path.glob("*/*")]
            return [path.relative_to(self.path).as_posix() for path in paths if path.is_file()]
        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.namelist()
        except zipfile.BadZipFile as error:
            raise ValueError(
                f"feed must be a GTFS zip file or directory, but {self.path} is not a zip file or is truncated"
            ) from error

    def _select_feed_members(self, members: list[str]) -> dict[str, str]:
        """Map lower-case file names to the members in the directory that contains routes.txt."""
        paths = {member: PurePosixPath(member.replace("\\", "/")) for member in members}
        directories = {path.parent for path in paths.values() if path.name.lower() == "routes.txt"}
        if PurePosixPath() in directories:
            directories = {PurePosixPath()}
        if len(directories) > 1:
            names = ", ".join(sorted(map(str, directories))[:10])
            raise ValueError(f"{self.path} contains several feeds ({names}). Pass one, extracted, as feed")
        if not directories:
            nested_archives = [member for member in members if member.lower().endswith(".zip")]
            advice = f". Pass one of its zip files as feed: {nested_archives[:10]}" if nested_archives else ""
            raise ValueError(f"{self.path} has no routes.txt, which GTFS requires{advice}")
        feed_members = {path.name.lower(): member for member, path in paths.items() if path.parent in directories}
        for file_name in ("trips.txt", "stop_times.txt", "stops.txt"):
            if file_name not in feed_members:
                raise ValueError(f"{self.path} has no {file_name}, which a fixed route requires")
        return feed_members

    @contextmanager
    def _open_binary(self, file_name: str) -> Iterator[IO[bytes]]:
        """Open a file that is within the size limits, and convert errors of reading it to ValueError."""
        member = self._members[file_name]
        try:
            if self.path.is_dir():
                size_bytes = (self.path / member).stat().st_size
                _check_size(file_name, size_bytes, compressed_bytes=size_bytes)
                with (self.path / member).open("rb") as binary_file:
                    yield binary_file
            else:
                with zipfile.ZipFile(self.path) as archive:
                    info = archive.getinfo(member)
                    _check_size(file_name, info.file_size, info.compress_size)
                    with archive.open(member) as binary_file:
                        yield binary_file
        except UnicodeError as error:
            raise ValueError(f"{file_name} is not text in encoding={self.encoding!r}: {error}") from error
        # zipfile raises RuntimeError for encryption and for compression methods that it lacks.
        except (csv.Error, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(f"Cannot read {file_name} in {self.path}: {error}") from error

    def _warn_if_undecodable(self, file_name: str, values: dict[str, list[str]]) -> None:
        for column, column_values in values.items():
            undecodable = [value for value in set(column_values) if REPLACEMENT_CHARACTER in value]
            if undecodable:
                warn_caller(
                    f"{file_name} is not valid {self.encoding}: {column} reads as {min(undecodable)!r}. "
                    "Pass the feed's encoding, such as encoding='cp1252' for Western European Windows"
                )
                return


def _check_size(file_name: str, size_bytes: int, compressed_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise ValueError(f"{file_name} has {size_bytes:,} bytes, which exceeds the limit of {MAX_FILE_BYTES:,}")
    if size_bytes > max(MIN_BYTES_FOR_RATIO_CHECK, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise ValueError(
            f"{file_name} expands from {compressed_bytes:,} to {size_bytes:,} bytes, which exceeds the limit of "
            f"{MAX_COMPRESSION_RATIO} on the compression ratio"
        )


def _read_line_blocks(file_name: str, text_file: IO[str]) -> Iterator[Iterator[str]]:
    """Yield blocks of whole lines, which bounds the memory that a file without line breaks can take."""
    while block := text_file.read(BLOCK_LENGTH):
        rest_of_line = text_file.readline(MAX_LINE_LENGTH)
        if len(rest_of_line) == MAX_LINE_LENGTH:
            raise ValueError(f"{file_name} has a line that exceeds the limit of {MAX_LINE_LENGTH:,} characters")
        yield io.StringIO(block + rest_of_line, newline="")


def _read_header(file_name: str, lines: NumberedLines, required: Sequence[str], optional: Sequence[str]) -> list[str]:
    """Return the lower-case column names. An empty file has none."""
    for _, line in lines:
        header_line = line.lstrip(BYTE_ORDER_MARK).strip()
        if not header_line:
            continue
        header = [name.strip().lower() for name in next(csv.reader([header_line], skipinitialspace=True))]
        for column in required:
            if column not in header:
                cause = _diagnose_header(header_line)
                raise ValueError(f"{file_name} has no {column} column in its header {header_line[:200]!r}{cause}")
        for column in (*required, *optional):
            if header.count(column) > 1:
                raise ValueError(f"{file_name} has {header.count(column)} columns named {column}")
        return header
    return []


def _diagnose_header(header_line: str) -> str:
    """Return a sentence on why a header line lacks a required column."""
    if "\0" in header_line:
        return ". The file is not UTF-8 text: pass its encoding, such as encoding='utf-16'"
    if "," not in header_line:
        return ". GTFS requires column names on the first line, separated by commas"
    return ". GTFS requires the standard column names on the first line"


def _select_rows(
    file_name: str, lines: NumberedLines, header: list[str], id_column: str, ids: Collection[str] | None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each row whose ``id_column`` is in ``ids``."""
    id_index = header.index(id_column)
    column_count = len(header)
    id_prefixes = {row_id.split(",")[0].replace('"', "").strip() for row_id in ids or ()}
    skipped_line_start = "\n"
    for line_number, line in lines:
        # Most lines belong to other routes, and consecutive lines usually start with the same id.
        if line.startswith(skipped_line_start):
            continue
        # Test the id without parsing the row, if no comma inside a value can have displaced it.
        if ids is not None and (id_index == 0 or line.count(",") == column_count - 1):
            id_field = line.split(",", id_index + 1)[id_index]
            if id_field.replace('"', "").strip() not in id_prefixes:
                if id_index == 0:
                    skipped_line_start = id_field + ","
                continue

        row = _parse_row(file_name, line_number, line, lines)
        has_extra_values = "".join(row[column_count:]).strip() != ""
        if has_extra_values and ids is not None and any(field.strip() in ids for field in row):
            raise ValueError(
                f"{file_name}, line {line_number}: expected {column_count} fields, got {len(row)}. GTFS requires "
                "decimal points, and quotation marks around a value that contains a comma"
            )
        row += [""] * (column_count - len(row))
        row_id = row[id_index].strip()
        if row_id and (ids is None or row_id in ids):
            yield line_number, row


def _parse_row(file_name: str, line_number: int, line: str, later_lines: NumberedLines) -> list[str]:
    """Split a row into fields, consuming ``later_lines`` where a quoted value continues on them."""
    if '"' not in line:
        return line.split(",")
    reader = csv.reader(chain([line], (text for _, text in later_lines)), skipinitialspace=True)
    row = next(reader)
    if reader.line_num > 1 and file_name not in FILES_WITH_MULTILINE_VALUES:
        raise ValueError(f"{file_name}, line {line_number}: a quotation mark is not closed")
    return row


def check_values(file_name: str, values: pd.Series, is_valid: pd.Series, expected: str) -> None:
    """Raise ValueError with the line, column and value of the first invalid entry of a column from `read_table`."""
    invalid = values[~is_valid]
    if not invalid.empty:
        raise ValueError(
            f"{file_name}, line {invalid.index[0]}: {values.name} must be {expected}, got {invalid.iloc[0]!r}"
        )


def parse_numbers(
    file_name: str, values: pd.Series, low: float = 0, high: float = math.inf, *, allow_empty: bool = False
) -> pd.Series:
    """Parse finite numbers in ``[low, high]``. Empty values give NaN if ``allow_empty``."""
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    is_valid = numbers.between(low, high) & (numbers < math.inf)
    if allow_empty:
        is_valid |= values == ""
    check_values(file_name, values, is_valid, f"a number in [{low:g}, {high:g}]")
    return numbers


def sort_by_sequence(file_name: str, table: pd.DataFrame, id_column: str, sequence_column: str) -> pd.DataFrame:
    """Sort the rows of each id by their sequence number, and drop duplicate rows.

    Different rows with one sequence number keep their file order, provided that the file is sorted.

    Raises:
        ValueError: If a sequence number is invalid, or is repeated where the file is not sorted.
    """
    table = table.assign(**{sequence_column: parse_numbers(file_name, table[sequence_column], low=-math.inf)})
    table = table.drop_duplicates()
    is_decreasing = table.groupby(id_column)[sequence_column].diff() < 0
    unsorted_rows = table[table[id_column].isin(table[id_column][is_decreasing].unique())]
    conflicts = unsorted_rows[unsorted_rows.duplicated([id_column, sequence_column])]
    if not conflicts.empty:
        conflict = conflicts.iloc[0]
        raise ValueError(
            f"{file_name}, line {conflict.name}: {id_column} {conflict[id_column]!r} has {sequence_column} "
            f"{conflict[sequence_column]:g} more than once, so the order of its rows is undefined"
        )
    return table.sort_values([id_column, sequence_column])


def warn_caller(message: str) -> None:
    """Issue a UserWarning that is attributed to the first caller outside the readers."""
    warnings.warn(message, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parent),))
