"""Read a battery cell's open-circuit voltage curve."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ecodrive.core.validation import check_float
from ecodrive.tables.columns import Field, format_column_names
from ecodrive.tables.layout import is_value
from ecodrive.tables.options import ReadOptions, Source
from ecodrive.tables.sources import FrameTable, RawTable, TextTable, make_missing_header_error, open_source
from ecodrive.tables.table import Table

FIELDS = {
    "soc": Field("fraction", ("soc|stateofcharge",), is_required=True),
    "dod": Field("fraction", ("dod|depthofdischarge",), is_required=True),
    "voltage": Field(
        "voltage", ("ocv|opencircuitvoltage|[uv]ocv?|开路电压", "(cell)?voltage|[uv]|电压"), is_required=True
    ),
    "temperature": Field("temperature", ("(cell|ambient|chamber)?temp(erature?)?|t|温度",)),
}
MAX_CURVE_ROWS = 1_000_000
SOC_POINT_COUNT = 101
MAX_SOC_GAP = 0.01  # at either end of the curve, over which the nearest voltage is held
MAX_SOC_EXCESS = 0.1  # beyond 0 and 1, where fitted curves often continue
TEMPERATURE_TOLERANCE_K = 2.0
MAX_CELL_VOLTAGE_V = 10.0


def read_cell_curve(
    source: Source,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    *,
    temperature_c: float | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> tuple[float, ...]:
    """Read a cell's open-circuit voltage (OCV) over its state of charge (SOC), for `Battery`.

    Args:
        source: A path or a DataFrame, with the SOC or the depth of discharge (DOD) from 0 to 1.
        columns: Headers that are not recognised, for ``soc``, ``dod``, ``voltage`` and ``temperature``.
        units: Units that the header does not state, as in ``{"soc": "%"}``.
        temperature_c: The curve to use, if the table has several temperatures.
        encoding: The text encoding, if its detection fails.
        decimal: The decimal mark, ``"."`` or ``","``, for ambiguous numbers such as ``3.500``.
        sheet: The worksheet, if a workbook has data on several.

    Returns:
        The voltage in V at 101 evenly spaced SOCs from 0 to 1.

    Raises:
        ValueError: If a column or a unit is unknown, the SOC does not span 0 to 1, or the table has several
            temperatures and ``temperature_c`` selects none.
    """
    options = ReadOptions(columns=columns or {}, units=units or {}, encoding=encoding, decimal=decimal, sheet=sheet)
    options.check_keys(FIELDS)
    table = _open_table(source, options)
    charge_field = "dod" if "dod" in table and ("soc" not in table or "dod" in options.columns) else "soc"
    table.require_fields(charge_field, "voltage")
    fractions = table.read_values(charge_field, "fraction")
    _check_charge_range(table, charge_field, fractions)
    values = {"soc": fractions if charge_field == "soc" else 1 - fractions, "voltage_v": table.read_values("voltage")}
    points = pd.DataFrame(values, table.row_numbers)[_select_temperature(table, temperature_c)]
    voltages_by_soc = table.drop_incomplete_rows(points).groupby("soc").voltage_v
    curve_v = voltages_by_soc.mean()
    _check_curve(table, curve_v)
    spread_v = (voltages_by_soc.max() - voltages_by_soc.min()).max()
    if spread_v > 0:
        warnings.warn(
            f"{table.name}: averaged voltages at equal SOC that differ by up to {spread_v:.3g} V. "
            f"Ignored columns: {format_column_names(table.get_ignored_columns()) or 'none'}",
            stacklevel=2,
        )
    return tuple(np.interp(np.linspace(0, 1, SOC_POINT_COUNT), curve_v.index, curve_v).tolist())


def _open_table(source: Source, options: ReadOptions) -> Table:
    raw_table = _use_numeric_header(open_source(source, options, MAX_CURVE_ROWS))
    if raw_table.has_header:
        return Table(raw_table, FIELDS, options)
    if len(raw_table.header) > 2 and not options.columns.get("voltage"):
        raise make_missing_header_error(raw_table, "soc", "voltage")
    return Table(raw_table, FIELDS, options, ("soc", "voltage"))


def _use_numeric_header(raw_table: RawTable) -> RawTable:
    """Take a first row such as ``SOC, 0 °C, 25 °C`` as the header, although most of its cells are values."""
    if not isinstance(raw_table, TextTable) or raw_table.has_header or is_value(raw_table.layout.data_rows[0][0]):
        return raw_table
    header = raw_table.layout.data_rows[0]
    cells = raw_table.load_all_cells().iloc[1:, : len(header)]
    return FrameTable(cells.set_axis(header, axis=1), raw_table.name, raw_table.decimal)


def _check_charge_range(table: Table, field_name: str, fractions: np.ndarray) -> None:
    """Raise ValueError if the SOC or the DOD extends far beyond 0 to 1, which indicates a wrong unit."""
    if ((fractions < -MAX_SOC_EXCESS) | (fractions > 1 + MAX_SOC_EXCESS)).any():
        raise ValueError(
            f"{table.get_location(field_name)} must run from 0 to 1, got {np.nanmin(fractions):g} to "
            f"{np.nanmax(fractions):g}; for percent, pass units={{{field_name!r}: '%'}}"
        )


def _select_temperature(table: Table, temperature_c: float | None) -> np.ndarray:
    """Return a mask of the rows that belong to the requested temperature, or to the only one."""
    if temperature_c is None and "temperature" not in table:
        return np.ones(len(table.row_numbers), bool)
    temperatures_c = pd.Series(table.read_values("temperature", "C")).ffill()
    available = ", ".join(f"{value:g}" for value in np.unique(temperatures_c.dropna().round())[:20])
    if temperature_c is None:
        if temperatures_c.max() - temperatures_c.min() > 2 * TEMPERATURE_TOLERANCE_K:
            nearest_c = temperatures_c[(temperatures_c - 25).abs().idxmin()]
            raise ValueError(
                f"{table.name} has curves at {available} °C; select one, as in temperature_c={nearest_c:.0f}"
            )
        return np.ones(len(temperatures_c), bool)
    check_float("temperature_c", temperature_c)
    is_selected = (temperatures_c - temperature_c).abs() <= TEMPERATURE_TOLERANCE_K
    if not is_selected.any():
        raise ValueError(f"temperature_c must be one of {available} in {table.name}, got {temperature_c!r}")
    return is_selected.to_numpy()


def _check_curve(table: Table, curve_v: pd.Series) -> None:
    if len(curve_v) < 2:
        raise ValueError(f"{table.name} needs a voltage at two or more SOCs, got {len(curve_v)}")
    min_soc = curve_v.index[0]
    max_soc = curve_v.index[-1]
    if round(max(min_soc, 1 - max_soc), 6) > MAX_SOC_GAP:
        raise ValueError(
            f"{table.name}: the SOC must run from 0 to 1, got {min_soc:g} to {max_soc:g}; add the voltages at its ends"
        )
    if curve_v.iloc[0] > curve_v.iloc[-1]:
        raise ValueError(
            f"{table.name}: the voltage falls from {curve_v.iloc[0]:g} to {curve_v.iloc[-1]:g} as the SOC rises; "
            "if that column is the depth of discharge, name it with columns={'dod': ...}"
        )
    if not curve_v.between(0, MAX_CELL_VOLTAGE_V, inclusive="right").all():
        raise ValueError(
            f"{table.get_location('voltage')} runs from {curve_v.min():g} to {curve_v.max():g} V, which is not one "
            f"cell's voltage; {table.format_unit_advice('voltage')}"
        )
