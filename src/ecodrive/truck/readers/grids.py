"""Convert a speed-by-torque grid into a long table of points."""

import re

import numpy as np
import pandas as pd

from ecodrive.tables.layout import is_value
from ecodrive.tables.numeric import parse_numbers
from ecodrive.tables.sources import FrameTable, TextTable
from ecodrive.tables.units import find_unit

CELL_UNIT_PATTERN = r"(?i)\s*(%|rpm|nm)$"  # as in "1000 rpm" and "92%"


def is_grid(table: TextTable) -> bool:
    """Return whether the first data row is an axis, and not a point of a long table."""
    if table.is_vecto:
        return False
    first_row = table.layout.data_rows[0]
    filled_columns = sorted({index for row in table.layout.data_rows for index, cell in enumerate(row) if cell})
    corner = first_row[filled_columns[0]]
    has_corner = not is_value(corner) and all(map(is_value, filter(None, first_row[filled_columns[0] + 1 :])))
    name_count = sum(any(map(str.isalpha, column_name)) for column_name in table.layout.header)
    if len(filled_columns) > 3:
        return name_count < 3 or (has_corner and _is_monotonic_axis(first_row[filled_columns[1] :]))
    return len(filled_columns) == 3 and has_corner and name_count < 3


def _is_monotonic_axis(cells: list[str]) -> bool:
    values = pd.to_numeric(pd.Series(cells), errors="coerce").dropna()
    return len(values) >= 3 and (values.is_monotonic_increasing or values.is_monotonic_decreasing)


def convert_grid(table: TextTable, rows: str | None, value_name: str, value_dimension: str) -> FrameTable:
    """Return the filled cells as the columns speed, torque and ``value_name``, with the units that the grid states.

    Args:
        table: A grid, whose first row and first column are its axes.
        rows: The quantity in the first column, or None to take it from the corner cell.
        value_name: The quantity in the cells.
        value_dimension: Its dimension.

    Raises:
        ValueError: If the direction is unknown, or a filled cell lacks its speed or torque.
    """
    _check_axis_not_in_header(table)
    cells = table.load_all_cells().dropna(axis=1, how="all")
    corner = "" if pd.isna(cells.iloc[0, 0]) else str(cells.iloc[0, 0])
    rows = rows or _get_row_quantity(corner, table.name)

    cell_units = set()

    def parse_cells(raw_cells: pd.Series) -> np.ndarray:
        if not pd.api.types.is_numeric_dtype(raw_cells):
            texts = raw_cells.astype(str)
            units = texts.str.extract(CELL_UNIT_PATTERN)[0]
            cell_units.update(units.dropna())
            number_texts = texts.str.replace(CELL_UNIT_PATTERN, "", regex=True)
            raw_cells = raw_cells.mask(units.notna().to_numpy(), number_texts.array)
        return parse_numbers(raw_cells, table.decimal, table.separator, table.name)

    row_axis = parse_cells(cells.iloc[1:, 0])
    column_axis = parse_cells(_flatten_cells(cells.iloc[:1, 1:]))
    values = parse_cells(_flatten_cells(cells.iloc[1:, 1:])).reshape(len(row_axis), len(column_axis))
    row_values, column_values = np.meshgrid(row_axis, column_axis, indexing="ij")
    is_filled = ~np.isnan(values)
    if (np.isnan(row_values + column_values) & is_filled).any():
        raise ValueError(f"{table.name} has values in a row or column whose speed or torque is missing")

    title_cells = [cell for row in table.layout.preamble for cell in row]
    labels = " ".join([corner, *cell_units, *title_cells]).replace("\\", " ")
    labels = re.sub(r"(?i)(rpm|nm|speed|torque)\s*/\s*(?=rpm|nm|speed|torque)", r"\1 ", labels)
    speeds, torques = (row_values, column_values) if rows == "speed" else (column_values, row_values)
    points = {
        _add_unit("speed", "rotational speed", labels): speeds[is_filled],
        _add_unit("torque", "torque", labels): torques[is_filled],
        _add_unit(value_name, value_dimension, labels): values[is_filled],
    }
    return FrameTable(pd.DataFrame(points), table.name)


def _check_axis_not_in_header(table: TextTable) -> None:
    """Raise ValueError if a word among the column axis' values has made that row the table's header."""
    first_cell = next(filter(None, table.layout.data_rows[0]))
    axis_cells = list(filter(None, table.layout.header[1:]))
    words = [cell for cell in axis_cells if not is_value(cell)]
    if is_value(first_cell) and 0 < len(words) <= len(axis_cells) / 2:
        raise ValueError(f"{table.name}: {words[0]!r} in the grid's first row is not a speed or a torque")


def _flatten_cells(cells: pd.DataFrame) -> pd.Series:
    """Return the cells row by row, each indexed by its row number."""
    return pd.Series(cells.to_numpy().ravel(), cells.index.repeat(cells.shape[1]))


def _get_row_quantity(corner: str, source_name: str) -> str:
    """Return the quantity that the corner cell names first."""
    speed = re.search("speed|rpm|/min", corner.lower())
    torque = re.search("torque|nm", corner.lower())
    if not (speed and torque):
        raise ValueError(
            f"{source_name} is a grid whose corner cell does not name its axes; "
            "pass rows='speed' or rows='torque' for what its first column holds"
        )
    return "speed" if speed.start() < torque.start() else "torque"


def _add_unit(column_name: str, dimension: str, labels: str) -> str:
    unit = find_unit(labels, dimension)
    return f"{column_name} {unit.name}" if unit else column_name
