"""Read the maps of engines and electric machines from long tables, grids and VECTO files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ecodrive.core.units import J_PER_KWH
from ecodrive.tables.columns import Field, find_named_columns
from ecodrive.tables.layout import is_value
from ecodrive.tables.options import ReadOptions, Source
from ecodrive.tables.sources import RawTable, TextTable, get_source_name, open_source
from ecodrive.tables.table import Table
from ecodrive.tables.units import RAD_PER_S_PER_RPM
from ecodrive.truck.readers.grids import convert_grid, is_grid
from ecodrive.truck.readers.surfaces import Surface, build_surface, snap_to_set_points

MAX_MAP_POINTS = 100_000
MIN_BSFC_G_PER_KWH = 130
MAX_BSFC_G_PER_KWH = 600
MIN_EFFICIENCY = 0.05

_MACHINE = "(engine|eng|motor|generator|shaft)?"
SPEED = Field("rotational speed", (f"{_MACHINE}(speed|n|rpm)|(motor)?drehzahl|转速", ".*rpm"), is_required=True)
TORQUE = Field("torque", (f"{_MACHINE}(torque|trq|tq|m|t)|(dreh)?moment|[扭转]矩", ".*torque|nm"), is_required=True)
ENGINE_FIELDS = {
    "speed": SPEED,
    "torque": TORQUE,
    "fuel": Field(
        "fuel",
        ("fuel(consumption|(mass)?flow)?(rate)?|fc|verbrauch", "bsfc|sfc|be|燃油消耗[率量]|比?油耗", "k?g/(h|s|kwh)"),
        is_required=True,
    ),
}
ELECTRIC_MACHINE_FIELDS = {
    "speed": SPEED,
    "torque": TORQUE,
    "efficiency": Field("fraction", ("(motor|system)?(efficiency|eff)|eta|η|wirkungsgrad|效率",), is_required=True),
    "power": Field("power", ("pel|(electric(al)?|dc|input)power",), is_required=True),
    "loss": Field("power", ("(power|total)?loss(es)?|ploss",), is_required=True),
}
FULL_LOAD_FIELDS = {
    "full_load_speed": SPEED,
    "full_load_torque": Field(
        "torque",
        ("(max|maximum|peak|fullload)torque|torquemax|[mt](max|full|fl|drive)", f"{_MACHINE}torque|[mt]|nm"),
        is_required=True,
    ),
}
VECTO_UNITS = {
    "speed": "rpm",
    "torque": "Nm",
    "fuel": "g/h",
    "power": "kW",
    "full_load_speed": "rpm",
    "full_load_torque": "Nm",
}


@dataclass(frozen=True)
class MapRequest:
    """The arguments of `Engine.read`, and the number of evenly spaced speeds to tabulate."""

    source: Source
    full_load: Source | None
    options: ReadOptions
    rows: str | None
    full_load_sheet: str | None
    speed_count: int


def read_fuel_map(request: MapRequest) -> Surface:
    """Return an engine's fuel flow in g/s."""
    table, full_load_nm = _open_map(request, ENGINE_FIELDS, "fuel", "fuel")
    points = _read_points(table, "fuel")
    # Grids often hold zeros above the full-load curve.
    points = points[(points.speed_rpm > 0) & ((points.value > 0) | (points.torque_nm <= 0))]
    if table.get_unit("fuel", _get_default_unit(table, "fuel")).name == "g/kWh":
        points = points[points.torque_nm > 0]
        points = points.assign(value=points.value * points.speed_rpm * RAD_PER_S_PER_RPM * points.torque_nm / J_PER_KWH)
    surface = build_surface(snap_to_set_points(points), full_load_nm, request.speed_count, table.name)

    full_load_power_w = surface.speeds_rpm * RAD_PER_S_PER_RPM * surface.max_torque_nm
    full_load_fuel_g_per_s = surface.function(surface.speeds_rpm, surface.max_torque_nm)
    min_bsfc_g_per_kwh = (full_load_fuel_g_per_s / full_load_power_w).min() * J_PER_KWH
    if not MIN_BSFC_G_PER_KWH <= min_bsfc_g_per_kwh <= MAX_BSFC_G_PER_KWH:
        raise ValueError(
            f"{table.name}: the best BSFC at full load is {min_bsfc_g_per_kwh:.4g} g/kWh, outside "
            f"{MIN_BSFC_G_PER_KWH} to {MAX_BSFC_G_PER_KWH}; check its units and axes: {table.format_used_columns()}"
        )
    return surface


def read_loss_map(request: MapRequest) -> Surface:
    """Return an electric machine's motoring loss in W, from its efficiency, its electric power or its loss."""
    table, full_load_nm = _open_map(request, ELECTRIC_MACHINE_FIELDS, "efficiency", "power")
    value_names = [name for name in ("efficiency", "power", "loss") if name in table]
    value_names.sort(key=lambda name: name not in request.options.columns)
    if not value_names or value_names[0] == "efficiency":
        surface = build_surface(_read_efficiencies(table), full_load_nm, request.speed_count, table.name)

        def compute_loss_w(speed_rpm: np.ndarray, torque_nm: np.ndarray) -> np.ndarray:
            efficiency = np.maximum(surface.function(speed_rpm, torque_nm), MIN_EFFICIENCY)
            return speed_rpm * RAD_PER_S_PER_RPM * torque_nm * (1 / efficiency - 1)

    else:
        points = _read_loss_torques(table, value_names[0])
        surface = build_surface(points, full_load_nm, request.speed_count, table.name)

        def compute_loss_w(speed_rpm: np.ndarray, torque_nm: np.ndarray) -> np.ndarray:
            return speed_rpm * RAD_PER_S_PER_RPM * surface.function(speed_rpm, torque_nm).clip(min=0)

    return surface._replace(function=compute_loss_w)


def _read_efficiencies(table: Table) -> pd.DataFrame:
    points = _read_points(table, "efficiency")
    points = points[(points.torque_nm >= 0) & (points.speed_rpm >= 0)]
    has_power = points.speed_rpm * points.torque_nm > 0
    points = points[~has_power | (points.value != 0)]  # grids often hold zeros above the full-load curve
    efficiencies = points.value[has_power]
    if not (efficiencies.between(0, 1).all() and efficiencies.max() > 0.5):
        raise ValueError(
            f"{table.name}: the efficiencies run from {efficiencies.min():.3g} to {efficiencies.max():.3g}; "
            f"{table.format_unit_advice('efficiency')}"
        )
    return snap_to_set_points(points)


def _read_loss_torques(table: Table, value_name: str) -> pd.DataFrame:
    """Return the points of ``loss / angular speed``, which is linear in torque at a constant efficiency."""
    points = _read_points(table, value_name)
    rotating_points = points[points.speed_rpm > 0]
    speed_rad_per_s = rotating_points.speed_rpm * RAD_PER_S_PER_RPM
    shaft_power_w = speed_rad_per_s * rotating_points.torque_nm
    loss_w = rotating_points.value - shaft_power_w if value_name == "power" else rotating_points.value
    median_efficiency = (shaft_power_w / (shaft_power_w + loss_w))[shaft_power_w > 0].median()
    if not 0.5 < median_efficiency < 0.995:
        raise ValueError(
            f"{table.get_location(value_name)} gives a median motoring efficiency of {median_efficiency:.3g}; "
            f"{table.format_unit_advice(value_name)}"
        )
    rotating_points = snap_to_set_points(rotating_points.assign(value=loss_w / speed_rad_per_s))

    # At standstill the loss torque is undefined, so that of the lowest speed is used.
    stall_points = points[points.speed_rpm == 0]
    is_lowest_speed = rotating_points.speed_rpm == rotating_points.speed_rpm.min()
    lowest_speed_points = rotating_points[is_lowest_speed].sort_values("torque_nm")
    stall_loss_nm = np.interp(stall_points.torque_nm, lowest_speed_points.torque_nm, lowest_speed_points.value)
    return pd.concat([stall_points.assign(value=stall_loss_nm), rotating_points])


def _open_map(
    request: MapRequest, fields: Mapping[str, Field], grid_value_name: str, vecto_value_name: str
) -> tuple[Table, pd.Series | None]:
    """Return the map as a long table, and the full-load torque by speed if there is a curve."""
    request.options.check_keys([*fields, *FULL_LOAD_FIELDS])
    if request.rows not in (None, "speed", "torque"):
        raise ValueError(f"rows must be 'speed' or 'torque', got {request.rows!r}")
    raw_table = _open_as_long_table(request, grid_value_name, str(fields[grid_value_name].dimension))
    map_columns = dict(request.options.columns)
    full_load_nm = None
    if request.full_load is not None:
        curve_options = replace(request.options, sheet=request.full_load_sheet, sheet_parameter="full_load_sheet")
        raw_curve = open_source(request.full_load, curve_options, MAX_MAP_POINTS)
        full_load_nm = _read_full_load_nm(raw_curve, curve_options)
        for key in ("speed", "torque"):
            if _has_column(raw_curve, map_columns.get(key)) and not _has_column(raw_table, map_columns.get(key)):
                del map_columns[key]

    column_order: tuple[str, ...] = ()
    if raw_table.is_vecto:  # VECTO uses the column order if it does not recognise the header
        column_order = ("speed", "torque", vecto_value_name)
    elif not raw_table.has_header:
        column_order = ("speed", "torque", grid_value_name)
    return Table(raw_table, fields, replace(request.options, columns=map_columns), column_order), full_load_nm


def _open_as_long_table(request: MapRequest, value_name: str, value_dimension: str) -> RawTable:
    source = request.source
    raw_table = open_source(source, request.options, MAX_MAP_POINTS)
    if request.options.columns.get(value_name):
        return raw_table
    if isinstance(source, pd.DataFrame) and sum(is_value(str(label)) for label in source.columns) >= 2:
        text = source.to_csv(index=is_value(str(source.columns[0])), lineterminator="\n")
        raw_table = TextTable(text.encode(), get_source_name(source), request.options.decimal)
    if not isinstance(raw_table, TextTable) or not is_grid(raw_table):
        return raw_table
    if raw_table.line_count * raw_table.layout.column_count > MAX_MAP_POINTS:
        raise ValueError(f"{raw_table.name} is a grid with more cells than the limit of {MAX_MAP_POINTS:,}")
    return convert_grid(raw_table, request.rows, value_name, value_dimension)


def _has_column(raw_table: RawTable, column_name: str | None) -> bool:
    return bool(column_name and find_named_columns(raw_table.header, column_name))


def _get_default_unit(table: Table, field_name: str) -> str | None:
    if field_name == "efficiency":
        return "fraction"
    return VECTO_UNITS.get(field_name) if table.raw_table.is_vecto else None


def _read_columns(table: Table, field_names: Mapping[str, str]) -> pd.DataFrame:
    """Return the complete rows. ``field_names`` has the field for each column of the result."""
    table.require_fields(*field_names.values())
    columns = {
        column: table.read_values(field_name, _get_default_unit(table, field_name))
        for column, field_name in field_names.items()
    }
    return table.drop_incomplete_rows(pd.DataFrame(columns, table.row_numbers))


def _read_points(table: Table, value_name: str) -> pd.DataFrame:
    points = _read_columns(table, {"speed_rpm": "speed", "torque_nm": "torque", "value": value_name}).drop_duplicates()
    if len(points) < 3:
        raise ValueError(f"{table.name} needs at least 3 points with a speed, a torque and a value, got {len(points)}")
    is_conflict = points.duplicated(["speed_rpm", "torque_nm"])
    if is_conflict.any():
        point = points[is_conflict].iloc[0]
        raise ValueError(
            f"{table.name}, row {is_conflict.idxmax()}: {point.speed_rpm:g} rpm and {point.torque_nm:g} Nm "
            "already have another value; keep one map in the file"
        )
    return points


def _read_full_load_nm(raw_table: RawTable, options: ReadOptions) -> pd.Series:
    """Return the maximum torque, indexed by speed in rpm. The map's ``columns`` and ``units`` apply where they fit."""
    columns = dict(options.columns)
    for key in ("speed", "torque"):
        if _has_column(raw_table, columns.get(key)):
            columns.setdefault(f"full_load_{key}", columns[key])
    options = replace(options, columns=columns)
    column_order = tuple(FULL_LOAD_FIELDS) if raw_table.is_vecto or not raw_table.has_header else ()
    table = Table(raw_table, FULL_LOAD_FIELDS, options, column_order)
    table.require_fields(*FULL_LOAD_FIELDS)

    curve = {}
    for key in ("speed", "torque"):
        field_name = f"full_load_{key}"
        curve[key] = table.read_values(field_name, _get_default_unit(table, field_name) or options.units.get(key))
    points = table.drop_incomplete_rows(pd.DataFrame(curve, table.row_numbers))
    full_load_nm = points.groupby("speed").torque.max()
    if len(full_load_nm) < 2 or not (full_load_nm > 0).any():
        raise ValueError(f"{table.name} needs a positive full-load torque and at least two speeds")
    return full_load_nm
