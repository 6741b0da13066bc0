"""Expand paths, directories and glob patterns into named log sources."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ecodrive.tables.files import get_format_suffix, get_stem
from ecodrive.tables.options import Source

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".parquet")
# Hidden files, Excel's lock files, and the documentation and index that come with data sets such as ZTBus.
IGNORED_NAME_PATTERN = r"\..*|~\$.*|(.*readme|licen[cs]e|metadata)(\.\w+)?"


class LogSource(NamedTuple):
    """A file or a DataFrame to read.

    Attributes:
        name: The name of its log.
        is_optional: Whether it was found by a search and has no table suffix, so that it may be another kind of file.
    """

    name: str
    source: Path | pd.DataFrame
    is_optional: bool


def find_log_sources(sources: Source | Iterable[Source]) -> list[LogSource]:
    """Return each DataFrame and file once, in order.

    Raises:
        FileNotFoundError: If a path or pattern matches no file.
        ValueError: If ``sources`` is empty.
    """
    unique_sources: dict[Path | int, Path | pd.DataFrame] = {}
    explicit_paths = set()
    for source in [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else sources:
        if isinstance(source, pd.DataFrame):
            unique_sources[id(source)] = source
            continue
        explicit_paths.add(Path(source).resolve())
        for path in _find_files(Path(source)):
            unique_sources.setdefault(path.resolve(), path.resolve())
    if not unique_sources:
        raise ValueError(f"sources must name at least one log, got {sources!r}")

    stem_counts = Counter(get_stem(source) for source in unique_sources.values() if isinstance(source, Path))
    log_sources = []
    for number, source in enumerate(unique_sources.values(), 1):
        if isinstance(source, pd.DataFrame):
            log_sources.append(LogSource(f"table {number}", source, is_optional=False))
            continue
        stem = get_stem(source)
        name = f"{source.parent.name}/{stem}" if stem_counts[stem] > 1 else stem
        is_optional = source not in explicit_paths and get_format_suffix(source) not in TABLE_SUFFIXES
        log_sources.append(LogSource(name, source, is_optional))
    return log_sources


def _find_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    matches = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
    files = [
        match for match in matches if match.is_file() and not re.fullmatch(IGNORED_NAME_PATTERN, match.name.lower())
    ]
    if not files:
        raise FileNotFoundError(f"No file matches {path}")
    return sorted(files)
