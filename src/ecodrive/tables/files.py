"""Load text files, gzip files and workbooks as UTF-8, within size limits."""

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import chardet

from ecodrive.tables.options import ReadOptions

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

MAX_TEXT_BYTES = 2_000_000_000
MAX_UNPACKED_BYTES = 300_000_000  # of a workbook or a MAT-file
MAX_LINE_BYTES = 1_000_000
MAX_COLUMNS = 5_000
MAX_WORKSHEET_ROWS = 1_048_576  # Excel's own limit
MAX_BUFFERED_BYTES = 100_000_000
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix that precedes any ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def get_stem(path: Path) -> str:
    """Return the file name without its format suffix and any ``.gz``."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


@contextmanager
def convert_memory_error(source_name: str) -> Iterator[None]:
    """Convert a MemoryError to a ValueError that names the source. A file within the limits can cause one."""
    try:
        yield
    except MemoryError:
        raise ValueError(f"{source_name} does not fit in the available memory; split it") from None


def load_table_text(path: Path, options: ReadOptions, max_rows: int) -> bytes:
    """Return a table as UTF-8 with ``\\n`` line ends. A worksheet is converted to CSV."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _convert_workbook_to_csv(path, options, min(max_rows, MAX_WORKSHEET_ROWS)).encode()
    return convert_to_utf8(read_bytes(path, MAX_TEXT_BYTES, max_rows), path.name, options.encoding)


def convert_to_utf8(content: bytes, file_name: str, encoding: str | None) -> bytes:
    """Return a file's text as UTF-8 with ``\\n`` line ends. It is converted in chunks, to bound the memory.

    Raises:
        ValueError: If the content is binary, or is invalid in ``encoding``.
    """
    if encoding is None:
        detected = chardet.detect(content, max_bytes=max(len(content), 1), include_encodings=ENCODINGS)
        encoding = detected["encoding"]
    if encoding is None:
        raise ValueError(f"{file_name} is a binary file of an unsupported format; save it as CSV or .xlsx")
    output = io.BytesIO()
    try:
        reader = io.TextIOWrapper(io.BytesIO(content), encoding)
        output.write(reader.read(1).removeprefix("\ufeff").encode())
        while chunk := reader.read(MAX_LINE_BYTES):
            output.write(chunk.encode())
    except LookupError as error:
        raise ValueError(f"encoding must name a text codec, got {encoding!r}") from error
    except UnicodeError as error:
        raise ValueError(f"{file_name} is not valid {encoding} ({error}); pass its codec as encoding=") from error
    return output.getvalue()


def read_bytes(path: Path, max_bytes: int, max_rows: int | None = None) -> bytes:
    """Return a file's content, decompressed if its suffix is ``.gz``.

    A large file is scanned before it is loaded, so that exceeding a limit costs little memory.

    Args:
        path: The file.
        max_bytes: The limit on the decompressed size.
        max_rows: The limit on the number of lines. If None, neither their number nor their length is limited.

    Raises:
        ValueError: If a limit is exceeded or the compressed data are damaged.
    """
    _check_size(path, path.stat().st_size, max_bytes)
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_file(path, "rb") as file:
            chunks = []
            byte_count = 0
            line_count = 0
            while chunk := file.read(MAX_LINE_BYTES):
                byte_count += len(chunk)
                _check_size(path, byte_count, max_bytes)
                if max_rows is not None:
                    line_count += _count_lines(path, chunk)
                    _check_row_count(path, line_count, max_rows)
                if byte_count <= MAX_BUFFERED_BYTES:
                    chunks.append(chunk)
            if byte_count <= MAX_BUFFERED_BYTES:
                return b"".join(chunks)
            file.seek(0)
            return file.read(byte_count)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name} is not a valid gzip file: {error}") from error


def _check_size(path: Path, byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise ValueError(f"{path.name} is larger than the limit of {max_bytes / 1e6:,.0f} MB unpacked; split it")


def _check_row_count(path: Path, row_count: int, max_rows: int) -> None:
    if row_count > max_rows:
        raise ValueError(f"{path.name} has more rows than the limit of {max_rows:,}; split or downsample it")


def _count_lines(path: Path, chunk: bytes) -> int:
    line_count = chunk.count(b"\n") or chunk.count(b"\r")
    if line_count == 0 and len(chunk) == MAX_LINE_BYTES:
        raise ValueError(f"{path.name} has a line longer than the limit of {MAX_LINE_BYTES / 1e6:g} MB")
    return line_count


def _convert_workbook_to_csv(path: Path, options: ReadOptions, max_rows: int) -> str:
    import openpyxl  # deferred, since it is slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()), MAX_UNPACKED_BYTES)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
            sheets = {sheet.title: sheet for sheet in workbook.worksheets}
            for sheet in sheets.values():
                sheet.reset_dimensions()  # the stored dimensions may be wrong
            rows_by_sheet = {name: _iterate_rows(path, sheet.values, max_rows) for name, sheet in sheets.items()}
            sheet_name = _select_sheet(path, rows_by_sheet, options)
            text = io.StringIO()
            rows = _iterate_rows(path, _iterate_displayed_values(sheets[sheet_name].iter_rows()), max_rows)
            csv.writer(text, lineterminator="\n").writerows(rows)
            return text.getvalue()
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:  # XML errors are SyntaxErrors
        raise ValueError(f"{path.name} is not a valid Excel workbook: {error}") from error


def _iterate_displayed_values(rows: Iterable[Iterable[ReadOnlyCell]]) -> Iterator[tuple[object, ...]]:
    """Yield the cells' values. Below a header with "%", a cell that stores 0.05 and displays 5% gives 5."""
    percent_columns = set()
    for row in rows:
        values = []
        for index, cell in enumerate(row):
            value = cell.value
            if isinstance(value, str) and "%" in value:
                percent_columns.add(index)
            elif index in percent_columns and isinstance(value, int | float) and cell.number_format.endswith("%"):
                value *= 100
            values.append(value)
        yield tuple(values)


def _iterate_rows(path: Path, rows: Iterable[tuple[object, ...]], max_rows: int) -> Iterator[tuple[object, ...]]:
    """Yield a worksheet's rows, within the limits on rows and on cells, which include the empty ones."""
    cell_count = 0
    for row_count, row in enumerate(rows, 1):
        cell_count += len(row)
        _check_row_count(path, row_count, max_rows)
        if cell_count > MAX_UNPACKED_BYTES // 10:
            raise ValueError(f"{path.name} has more cells than the limit of {MAX_UNPACKED_BYTES // 10:,}")
        yield row


def _select_sheet(path: Path, rows_by_sheet: dict[str, Iterator[tuple[object, ...]]], options: ReadOptions) -> str:
    """Return the name of the requested worksheet, or else of the only one with a table of numbers."""
    parameter = options.sheet_parameter
    if options.sheet is not None:
        if options.sheet not in rows_by_sheet:
            raise ValueError(f"{parameter} must be one of {list(rows_by_sheet)} in {path.name}, got {options.sheet!r}")
        return options.sheet
    names = [name for name, rows in rows_by_sheet.items() if any(map(_has_several_numbers, rows))]
    if len(names) > 1:
        raise ValueError(f"{path.name} has data on the sheets {names}; select one, as in {parameter}={names[0]!r}")
    return names[0] if names else next(iter(rows_by_sheet))


def _has_several_numbers(row: tuple[object, ...]) -> bool:
    """Return whether at least two cells are numbers, times, or text that starts with a digit."""
    return sum(str(cell).lstrip("-")[:1].isdigit() for cell in row if cell is not None) >= 2
