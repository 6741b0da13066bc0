"""Read a table of fixed-time traffic signals."""

import math
from collections.abc import Mapping

import pandas as pd

from ecodrive.bus.corridors import Signal
from ecodrive.tables.columns import Field
from ecodrive.tables.options import ReadOptions, Source
from ecodrive.tables.sources import RawTable, TextTable, open_source
from ecodrive.tables.table import Table

FIELDS = {
    "position": Field("length", ("(signal|stopline)?position|distance|chainage",), is_required=True),
    "cycle": Field("time", ("cycle(time|length)?",), is_required=True),
    "green": Field("time", ("green(time|duration)?",), is_required=True),
    "yellow": Field("time", ("(yellow|amber)(time|duration)?",), keyword_pattern="yellow|amber"),
    "offset": Field("time", ("offset",), keyword_pattern="offset"),
}
OPTIONAL_ARGUMENTS = ("yellow_s", "offset_s")
MAX_SIGNAL_ROWS = 100_000
UTDF_MARKERS = {"[network]", "[timeplans]", "[phases]", "recordname", "utdfversion"}


def read_signals(
    source: Source,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> list[Signal]:
    """Read fixed-time signals, one per row.

    Args:
        source: A table of ``position`` along the route, ``cycle``, ``green``, and optionally ``yellow`` and
            ``offset``. Timings are in seconds unless the header states a unit. An empty offset is drawn per run.
        columns: Headers that are not recognised, by those keys.
        units: Units that the header does not state, as in ``{"position": "m"}``.
        encoding: The text encoding, if its detection fails.
        decimal: The decimal mark, ``"."`` or ``","``, for ambiguous numbers such as ``2.400``.
        sheet: The worksheet, if a workbook has data on several.

    Returns:
        The signals, in the table's order.

    Raises:
        ValueError: If a column or a unit is unknown, or a row is not a valid `Signal`.
    """
    options = ReadOptions(columns=columns or {}, units=units or {}, encoding=encoding, decimal=decimal, sheet=sheet)
    options.check_keys(FIELDS)
    raw_table = open_source(source, options, MAX_SIGNAL_ROWS)
    _check_not_utdf(raw_table)
    table = Table(raw_table, FIELDS, options, () if raw_table.has_header else tuple(FIELDS))
    table.require_fields("position", "cycle", "green")
    values = {"position_m": table.read_values("position")}
    values |= {f"{name}_s": table.read_values(name, "s") for name in FIELDS if name != "position" and name in table}

    signals = []
    for row_number, row in pd.DataFrame(values, table.row_numbers).iterrows():
        arguments = {str(name): value for name, value in row.items() if not math.isnan(value)}
        missing_names = [name for name in values if name not in arguments and name not in OPTIONAL_ARGUMENTS]
        if missing_names:
            raise ValueError(f"{table.name}, row {row_number}: {missing_names[0]} is empty")
        try:
            signals.append(Signal(**arguments))
        except ValueError as error:
            raise ValueError(f"{table.name}, row {row_number}: {error}") from error
    return signals


def _check_not_utdf(raw_table: RawTable) -> None:
    rows = [raw_table.header]
    if isinstance(raw_table, TextTable):
        rows += raw_table.layout.preamble + raw_table.layout.data_rows
    if any(cell.lower() in UTDF_MARKERS for row in rows for cell in row[:1]):
        raise ValueError(
            f"{raw_table.name} is a Synchro UTDF export, which does not say which phases a route uses. Make a table "
            "with one row per signal on the route, and the columns position_m, cycle_s, green_s, yellow_s and offset_s"
        )
