"""Read bus logs into one table with a fixed schema."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from ecodrive.bus import channels
from ecodrive.bus.readers.log_channels import ChannelReader
from ecodrive.bus.readers.log_files import LogSource, find_log_sources
from ecodrive.bus.readers.log_formats import FIELDS
from ecodrive.bus.readers.log_report import ReadingReport
from ecodrive.bus.readers.recordings import split_recordings
from ecodrive.core.units import STANDSTILL_SPEED_MPS
from ecodrive.core.validation import check_float
from ecodrive.tables.columns import format_column_names
from ecodrive.tables.files import convert_memory_error
from ecodrive.tables.odometer import compare_with_odometer
from ecodrive.tables.options import ReadOptions, Source
from ecodrive.tables.sources import open_source
from ecodrive.tables.table import Table

MAX_LOG_ROWS = 30_000_000
MAX_LOG_DISTANCE_M = 50_000_000.0
MAX_SAMPLE_INTERVAL_S = 3_600.0
MAX_ACCELERATION_MPS2 = 5.0
MAX_CONFLICT_FRACTION = 0.1  # of rows whose speed contradicts the previous row's


def read_logs(
    sources: Source | Iterable[Source],
    *,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    dayfirst: bool | None = None,
    discharge_positive: bool = True,
    current_offset_a: float | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read ZTBus, GB/T 32960, the bus paper's log format (its Table 2), or any table of time, speed and power.

    Voltage and current may replace power. Each file, each vehicle in it and each restart of its time is one ``log``.
    `reading_report` lists the columns that were used and ignored, and the rows that were dropped.

    Args:
        sources: A file, a directory, a glob pattern, a DataFrame, or a list of these.
        columns: Headers that are not recognised, as in ``{"speed": "v_veh"}``. An empty string ignores a column.
        units: Units that the header does not state, as in ``{"speed": "km/h"}``.
        dayfirst: Whether the day precedes the month in ambiguous dates such as 03/04/2024.
        discharge_positive: False if the log shows driving as negative power or current.
        current_offset_a: An offset to subtract from the current, such as GB/T 32960's 1,000 A.
        time_format: A `strptime` format for times that are not recognised, as in ``"%m%d%H%M%S"``.
        encoding: The text encoding, if its detection fails.
        decimal: The decimal mark, ``"."`` or ``","``, for ambiguous numbers such as ``8.500``.
        sheet: The worksheet, if a workbook has data on several.

    Returns:
        One row per sample, with the columns ``log``, ``time_s``, ``speed_mps``, ``power_kw``, ``grade``,
        ``altitude_m``, ``latitude``, ``longitude``, ``temperature_c``, ``passengers``, ``door_open``, ``stop_name``,
        ``route``, ``step_s``, ``in_service``, ``distance_m`` and ``acceleration_mps2``.

    Raises:
        FileNotFoundError: If a path or pattern matches no file.
        ValueError: If a log is invalid or ambiguous. The message names the argument that resolves it.
    """
    options = ReadOptions(
        columns=columns or {},
        units=units or {},
        dayfirst=dayfirst,
        time_format=time_format,
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
    )
    options.check_keys(FIELDS)
    if current_offset_a is not None:
        check_float("current_offset_a", current_offset_a)

    logs: dict[str, pd.DataFrame] = {}
    report = ReadingReport()
    for log_source in find_log_sources(sources):
        with convert_memory_error(log_source.name):
            table = _open_table(log_source, options, report)
            if table is None:
                continue
            rows = ChannelReader(table, log_source.name, report).read_channels(current_offset_a)
            if not discharge_positive:
                rows["power_kw"] *= -1
            for name, recording in _split_logs(table, rows, log_source.name, report):
                while name in logs:
                    name += "+"
                logs[name] = _build_log(table, recording, name, report)
                _check_power_sign(logs[name], name, discharge_positive)
        report.add(log_source.name, f"columns used: {table.format_used_columns()}", len(rows))
        if ignored_columns := table.get_ignored_columns():
            report.add(log_source.name, f"columns ignored: {format_column_names(ignored_columns)}", len(rows))
    with convert_memory_error("The set of logs"):
        return _concatenate_logs(logs, report)


def _open_table(log_source: LogSource, options: ReadOptions, report: ReadingReport) -> Table | None:
    """Return the table, or None for an optional file that is not a log."""
    try:
        raw_table = open_source(log_source.source, options, MAX_LOG_ROWS)
        if not (raw_table.has_header or options.columns):
            raise ValueError(f"{raw_table.name} has no header row; add one, such as time_s,speed_kmh,power_kw")
        table = Table(raw_table, FIELDS, options)
        table.require_fields("speed")
    except ValueError as error:
        if not log_source.is_optional:
            raise
        report.add(log_source.name, f"skipped: {error}", 0)
        return None
    return table


def _split_logs(
    table: Table, rows: pd.DataFrame, source_name: str, report: ReadingReport
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the time-sorted rows of each recording of each vehicle."""
    rows_by_name = {source_name: rows}
    if "vehicle" in table:
        vehicles = table.read_texts("vehicle").ffill().bfill().fillna(source_name)
        rows_by_vehicle = {str(vehicle): group for vehicle, group in rows.groupby(vehicles.to_numpy(), sort=False)}
        if table.get_column_name("vehicle") == "log":  # a saved result of read_logs keeps its names
            rows_by_name = rows_by_vehicle
        elif len(rows_by_vehicle) > 1:
            rows_by_name = {f"{source_name} {vehicle}": group for vehicle, group in rows_by_vehicle.items()}
    for name, vehicle_rows in rows_by_name.items():
        timed_rows = _drop_rows(vehicle_rows, vehicle_rows.time_s.isna(), "no time", name, report)
        for number, recording in enumerate(split_recordings(timed_rows, name, report), 1):
            yield name if number == 1 else f"{name} ({number})", recording


def _drop_rows(rows: pd.DataFrame, mask: pd.Series, reason: str, name: str, report: ReadingReport) -> pd.DataFrame:
    report.note_rows(name, f"dropped: {reason}", mask)
    return rows[~mask] if mask.any() else rows


def _build_log(table: Table, rows: pd.DataFrame, name: str, report: ReadingReport) -> pd.DataFrame:
    """Drop a recording's unusable rows, check it, and add the derived channels."""
    # Many buses also set the charging flag during regenerative braking.
    is_parked_charging = rows.is_charging & ~(rows.speed_mps > STANDSTILL_SPEED_MPS)
    rows = _drop_rows(rows, is_parked_charging, "parked and charging", name, report)
    rows = _drop_rows(rows, rows.speed_mps.isna() | rows.power_kw.isna(), "no speed or no power", name, report)
    _check_single_vehicle(rows, name)
    rows = _drop_rows(rows, rows.time_s.diff() == 0, "repeated time", name, report)

    step_s = channels.compute_time_steps_s(rows.time_s.to_numpy())
    _check_extent(table, rows.speed_mps.to_numpy(), step_s, name)
    if note := compare_with_odometer(table, rows.odometer_m.to_numpy(), rows.speed_mps.to_numpy(), step_s[:-1]):
        report.add(name, f"kept: {note}", len(rows))
    report.note_rows(name, "kept: before a gap, across which nothing is counted", step_s[:-1] == 0)

    log = rows.drop(columns=["is_charging", "odometer_m"]).reset_index(drop=True)
    log["step_s"] = step_s
    log["in_service"] = channels.find_in_service_rows(log)
    report.note_rows(name, "kept: at the depot or parked, so in_service is False", ~log.in_service)
    return channels.derive_channels(log)


def _check_single_vehicle(rows: pd.DataFrame, name: str) -> None:
    """Raise ValueError if the speed often contradicts the previous row's, as it does in interleaved logs."""
    steps_s = np.diff(rows.time_s)
    speed_changes_mps = np.abs(np.diff(rows.speed_mps))
    max_changes_mps = np.where(steps_s == 0, 0, MAX_ACCELERATION_MPS2 * np.maximum(steps_s, 1))
    conflict_count = np.count_nonzero(speed_changes_mps > max_changes_mps)
    if conflict_count > max(MAX_CONFLICT_FRACTION * len(rows), 4):
        raise ValueError(
            f"{name}: in {conflict_count:,} of {len(rows):,} rows the speed changes faster than a bus can. "
            "If the table holds several buses or days, name that column with columns={'vehicle': ...}; "
            "if many rows share a time, save the times with their seconds and fractions"
        )


def _check_extent(table: Table, speed_mps: np.ndarray, step_s: np.ndarray, name: str) -> None:
    interval_s = np.median(step_s[:-1]) if len(step_s) > 1 else 0
    if interval_s > MAX_SAMPLE_INTERVAL_S:
        raise ValueError(
            f"{name} has a row every {interval_s:,.0f} s, more than the limit of {MAX_SAMPLE_INTERVAL_S:,.0f} s; "
            f"check the time's unit among {table.format_used_columns()}"
        )
    distance_m = np.abs(speed_mps) @ step_s
    if distance_m > MAX_LOG_DISTANCE_M:
        raise ValueError(
            f"{name} covers {distance_m / 1e3:,.0f} km, more than the limit of {MAX_LOG_DISTANCE_M / 1e3:,.0f} km"
        )


def _check_power_sign(log: pd.DataFrame, name: str, discharge_positive: bool) -> None:
    moving_power_kw = log.power_kw[log.speed_mps > 2]
    if len(moving_power_kw) > 30 and moving_power_kw.mean() < 0 and log.power_kw.cov(log.acceleration_mps2) <= 0:
        raise ValueError(
            f"{name}: driving seems to charge the battery; pass discharge_positive={not discharge_positive}"
        )


def _concatenate_logs(logs: dict[str, pd.DataFrame], report: ReadingReport) -> pd.DataFrame:
    row_counts = [len(log) for log in logs.values()]
    if not any(row_counts):
        entries = "; ".join(f"{description} ({row_count} rows)" for _, description, row_count in report.entries[:10])
        raise ValueError(f"No usable row is left: {entries}")
    result = pd.concat(logs.values(), ignore_index=True)
    result.insert(0, "log", np.repeat(np.array(list(logs), object), row_counts))
    report.attach_to(result)
    return result
