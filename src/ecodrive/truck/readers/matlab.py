"""Load a drive cycle from a MATLAB MAT-file of version 7 or older, including ADVISOR's."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecodrive.tables.columns import Field
from ecodrive.tables.files import MAX_UNPACKED_BYTES
from ecodrive.tables.options import ReadOptions
from ecodrive.tables.sources import FrameTable
from ecodrive.tables.units import find_unit
from ecodrive.truck.readers.limits import MAX_CYCLE_ROWS

ADVISOR_SPEED_VARIABLES = ("cyc_mph", "cyc_kph")
ADVISOR_GRADE_VARIABLE = "cyc_grade"
MAX_MATRIX_COLUMNS = 100
# A version 5 file has a 128-byte header, followed by elements with an 8-byte tag of type and size.
HEADER_BYTES = 128
TAG_BYTES = 8
COMPRESSED_ELEMENT_TYPE = 15


class MatCycle(NamedTuple):
    """A MAT-file as a table.

    Attributes:
        raw_table: The numeric variables that are as long as the speed.
        options: The user's options, with columns assigned to their fields.
        other_variables: The names of the remaining numeric variables.
    """

    raw_table: FrameTable
    options: ReadOptions
    other_variables: list[str]


def load_mat_cycle(path: Path, fields: Mapping[str, Field], options: ReadOptions) -> MatCycle:
    """Load the variables of a drive cycle.

    A vector is one column. The columns of a matrix ``m`` are named ``m column 1``, ``m column 2`` and so on, and
    a matrix that is chosen as the speed holds the time and then the speed.

    Raises:
        ValueError: If the file is invalid or too large, or the speed variable is not evident.
    """
    arrays = _load_arrays(path)
    columns = dict(options.columns)
    speed_name = columns.get("speed") or _find_speed_variable(path, arrays, fields["speed"])
    speed_variable = speed_name.partition(" column ")[0]
    if speed_variable not in arrays:
        raise ValueError(
            f"columns['speed'] must be a variable of {path.name}, got {speed_name!r}; {_format_variables(arrays)}"
        )
    row_count, column_count = arrays[speed_variable].shape
    if row_count > MAX_CYCLE_ROWS:
        raise ValueError(f"{path.name} has {row_count:,} rows, more than the limit of {MAX_CYCLE_ROWS:,}")

    frame = _tabulate_arrays(arrays, row_count)
    columns["speed"] = speed_name
    if column_count > 1:
        columns.setdefault("time", "" if columns.get("distance") else f"{speed_variable} column 1")
        if speed_name == speed_variable:
            columns["speed"] = f"{speed_variable} column 2"
    for field_name, field in fields.items():
        matches = _match_variables(field, list(frame.columns))
        if len(matches) == 1:
            columns.setdefault(field_name, matches[0])
    if not {"time", "distance"} & columns.keys():
        _check_no_unnamed_time(path, frame, columns)
        columns["time"] = ""

    has_advisor_grade = speed_variable in ADVISOR_SPEED_VARIABLES and ADVISOR_GRADE_VARIABLE in arrays
    if has_advisor_grade and options.columns.get("grade", ADVISOR_GRADE_VARIABLE) == ADVISOR_GRADE_VARIABLE:
        frame = frame.drop(columns=frame.filter(like=ADVISOR_GRADE_VARIABLE).columns)
        frame[ADVISOR_GRADE_VARIABLE] = _sample_advisor_grade(path, arrays, speed_variable)
        columns["grade"] = ADVISOR_GRADE_VARIABLE
    other_variables = [name for name, array in arrays.items() if len(array) != row_count and name not in frame]
    return MatCycle(FrameTable(frame, path.name), replace(options, columns=columns), other_variables)


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the numeric variables and struct fields as matrices, with the samples along the rows."""
    from scipy import io  # deferred, since it is slow to import

    _check_unpacked_size(path)
    try:
        with path.open("rb") as file:
            variables = io.loadmat(file, simplify_cells=True)
    except (
        ValueError,
        TypeError,
        OSError,
        IndexError,
        NotImplementedError,
        zlib.error,
        io.matlab.MatReadError,
    ) as error:
        raise ValueError(f"{path.name} is not a valid MAT-file of version 7 or older (save -v7): {error}") from error
    return dict(_iterate_arrays(variables))


def _iterate_arrays(variables: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if name.startswith("__"):
            continue
        if isinstance(value, dict):
            yield from _iterate_arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | int | float):
            array = np.atleast_2d(value)
            if array.dtype.kind not in "biuf" or array.ndim > 2 or array.size == 0:
                continue
            if len(array) == 1 or array.shape[1] > max(len(array), 3):
                array = array.T
            if array.shape[1] <= MAX_MATRIX_COLUMNS:
                yield f"{prefix}{name}", array.astype(array.dtype.newbyteorder("="), copy=False)


def _check_unpacked_size(path: Path) -> None:
    """Add up the sizes that the elements declare, without decompressing more than their tags."""
    byte_count = path.stat().st_size
    with path.open("rb") as file:
        byte_order = {b"IM": "<", b"MI": ">"}.get(file.read(HEADER_BYTES)[-2:])
        while byte_order and byte_count <= MAX_UNPACKED_BYTES and len(tag := file.read(TAG_BYTES)) == TAG_BYTES:
            element_type, element_bytes = struct.unpack(f"{byte_order}II", tag)
            element_end = file.tell() + element_bytes
            if element_type == COMPRESSED_ELEMENT_TYPE:
                try:
                    inner_tag = zlib.decompressobj().decompress(file.read(1024), TAG_BYTES)
                    byte_count += struct.unpack(f"{byte_order}II", inner_tag)[1] - element_bytes
                except (zlib.error, struct.error) as error:
                    raise ValueError(f"{path.name} has a damaged variable: {error}") from error
            elif element_bytes == 0:
                break
            file.seek(element_end)
    if byte_count > MAX_UNPACKED_BYTES:
        raise ValueError(f"{path.name} is larger than the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB unpacked")


def _match_variables(field: Field, names: list[str]) -> list[str]:
    """Match a field to variable names. A struct's field is matched without the name of the struct."""
    leaf_names = {index: name.rpartition(".")[2] for index, name in enumerate(names)}
    return [names[index] for index in field.find_columns(leaf_names)]


def _find_speed_variable(path: Path, arrays: Mapping[str, np.ndarray], speed_field: Field) -> str:
    names = [name for name, array in arrays.items() if len(array) > 1]
    advisor_names = [name for name in ADVISOR_SPEED_VARIABLES if name in names]
    candidates = advisor_names[:1] or _match_variables(speed_field, names) or names
    if len(candidates) != 1:
        raise ValueError(
            f"{path.name}: name the speed variable with columns={{'speed': ...}}; {_format_variables(arrays)}"
        )
    return candidates[0]


def _check_no_unnamed_time(path: Path, frame: pd.DataFrame, columns: Mapping[str, str]) -> None:
    """Raise ValueError if an unassigned variable increases strictly, since assuming 1 Hz could then be wrong."""
    for name in frame.columns:
        if name not in columns.values() and (np.diff(frame[name].astype(float)) > 0).all():
            raise ValueError(
                f"{path.name}: is {name!r} the time? Pass columns={{'time': {name!r}}} if so, "
                "or columns={'time': ''} for one value per second"
            )


def _format_variables(arrays: Mapping[str, np.ndarray]) -> str:
    descriptions = [f"{name!r} ({array.shape[0]} x {array.shape[1]})" for name, array in arrays.items()]
    return f"its numeric variables are: {', '.join(descriptions[:60]) or 'none'}"


def _tabulate_arrays(arrays: Mapping[str, np.ndarray], row_count: int) -> pd.DataFrame:
    """Return the arrays that have ``row_count`` rows as columns."""
    columns = {}
    for name, array in arrays.items():
        if array.shape == (row_count, 1):
            columns[name] = array[:, 0]
        elif len(array) == row_count:
            columns |= {f"{name} column {index + 1}": array[:, index] for index in range(array.shape[1])}
    return pd.DataFrame(columns)


def _sample_advisor_grade(path: Path, arrays: Mapping[str, np.ndarray], speed_variable: str) -> np.ndarray:
    """Return ``cyc_grade`` at each sample. It is one value, or rows of a distance in m and a rise over run."""
    speed_table = arrays[speed_variable].astype(float)
    grade_table = arrays[ADVISOR_GRADE_VARIABLE].astype(float)
    if grade_table.size <= 2:
        return np.full(len(speed_table), grade_table.flat[-1])
    if grade_table.shape[1] != 2 or speed_table.shape[1] < 2 or (np.diff(grade_table[:, 0]) < 0).any():
        raise ValueError(
            f"{path.name}: cyc_grade must be one value, or two columns of increasing distance and grade; "
            "ignore it with columns={'grade': ''}"
        )
    unit = find_unit(speed_variable, "speed")
    speed_mps = np.nan_to_num(speed_table[:, 1]) * (unit.factor if unit else 1)
    steps_m = np.nan_to_num((speed_mps[:-1] + speed_mps[1:]) / 2 * np.diff(speed_table[:, 0]))
    return np.interp(np.append(0, np.cumsum(steps_m)), grade_table[:, 0], grade_table[:, 1])
