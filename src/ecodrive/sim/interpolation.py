"""Linear interpolation in evenly spaced tables. Coordinates run from 0 to 1 and are clamped to that range."""

import numpy as np

from ecodrive.core.jit import kernel


@kernel(inline="always")
def find_grid_index(coordinate: float, point_count: int) -> tuple[int, float]:
    """Return the index of the grid interval that contains ``coordinate``, and the fraction of it that lies below."""
    position = min(max(coordinate, 0.0), 1.0) * (point_count - 1)
    # The lower clamp keeps a NaN coordinate inside the table. The fraction is then NaN.
    index = max(min(int(position), point_count - 2), 0)
    return index, position - index


@kernel(inline="always")
def interpolate_1d(table: np.ndarray, coordinate: float) -> float:
    """Interpolate linearly in a table of at least 2 points."""
    index, fraction = find_grid_index(coordinate, len(table))
    return table[index] + fraction * (table[index + 1] - table[index])


@kernel(inline="always")
def interpolate_2d(table: np.ndarray, row_coordinate: float, column_coordinate: float) -> float:
    """Interpolate bilinearly in a table of at least 2 x 2 points."""
    row, row_fraction = find_grid_index(row_coordinate, table.shape[0])
    column, column_fraction = find_grid_index(column_coordinate, table.shape[1])
    in_row = table[row, column] + column_fraction * (table[row, column + 1] - table[row, column])
    in_next_row = table[row + 1, column] + column_fraction * (table[row + 1, column + 1] - table[row + 1, column])
    return in_row + row_fraction * (in_next_row - in_row)
