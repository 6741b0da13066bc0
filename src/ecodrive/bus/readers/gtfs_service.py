"""Count how often each GTFS trip runs, from the calendars and frequencies.txt."""

import numpy as np
import pandas as pd

from ecodrive.bus.readers.gtfs_feed import Feed, check_values, parse_numbers, warn_caller

WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
SERVICE_ADDED = 1
SERVICE_REMOVED = 2
SECONDS_PER_DAY = 86_400


def count_departures(feed: Feed, service_ids: pd.Series) -> pd.Series:
    """Count each trip's departures over the feed's whole period: ``service days * departures per day``.

    Each trip counts for one day if all trips share one service, or if none has a service day.

    Args:
        feed: The feed.
        service_ids: The ``service_id`` of each trip, indexed by ``trip_id``.

    Returns:
        The number of departures, indexed by ``trip_id``.
    """
    daily_departures = _count_daily_departures(feed, service_ids.index)
    has_calendar = "calendar.txt" in feed or "calendar_dates.txt" in feed
    has_one_service = service_ids.nunique() == 1 and service_ids.iloc[0] != ""
    if has_one_service or not has_calendar:
        return daily_departures
    day_counts = service_ids.map(_count_service_days(feed, set(service_ids)))
    if day_counts.isna().any():
        warn_caller(
            f"service_id {service_ids[day_counts.isna()].iloc[0]!r} is in neither calendar.txt nor "
            "calendar_dates.txt, so its trips have no service days in the choice of the most common stop pattern"
        )
    if not (day_counts > 0).any():
        return daily_departures
    return daily_departures * day_counts.fillna(0)


def _count_daily_departures(feed: Feed, trip_ids: pd.Index) -> pd.Series:
    """Sum ``ceil((end_time - start_time) / headway_secs)`` for each trip in frequencies.txt. Others depart once."""
    columns = ["trip_id", "start_time", "end_time", "headway_secs"]
    frequencies = feed.read_table("frequencies.txt", columns, ids=set(trip_ids)).drop_duplicates()
    headways_s = parse_numbers("frequencies.txt", frequencies.headway_secs, low=1)
    durations_s = _parse_times_s(frequencies.end_time) - _parse_times_s(frequencies.start_time)
    # Some feeds write an end after midnight as 01:00:00, where GTFS requires 25:00:00.
    durations_s[durations_s < 0] += SECONDS_PER_DAY
    departure_counts = np.ceil(durations_s / headways_s).clip(lower=1)
    return departure_counts.groupby(frequencies.trip_id).sum().reindex(trip_ids, fill_value=1)


def _count_service_days(feed: Feed, service_ids: set[str]) -> pd.Series:
    """Count the days of each service in calendar.txt, after the exceptions in calendar_dates.txt."""
    calendar = _read_calendar(feed, service_ids)
    day_counts = pd.Series(0, calendar.index)
    for weekday in WEEKDAYS:
        weekday_counts = np.busday_count(
            calendar.start_date.to_numpy("datetime64[D]"),
            calendar.end_date.to_numpy("datetime64[D]") + np.timedelta64(1, "D"),
            weekmask=[name == weekday for name in WEEKDAYS],
        )
        day_counts += calendar[weekday] * weekday_counts.clip(min=0)

    exceptions = _read_calendar_dates(feed, service_ids).join(calendar, on="service_id")
    weekday_flags = exceptions[WEEKDAYS].to_numpy()[np.arange(len(exceptions)), exceptions.date.dt.day_of_week]
    is_in_calendar = exceptions.date.between(exceptions.start_date, exceptions.end_date) & (weekday_flags == 1)
    is_added = exceptions.exception_type == SERVICE_ADDED
    day_changes = is_added.astype(int) - is_in_calendar.astype(int)
    return day_counts.add(day_changes.groupby(exceptions.service_id).sum(), fill_value=0)


def _read_calendar(feed: Feed, service_ids: set[str]) -> pd.DataFrame:
    """Read the weekday flags and the date range of each service, indexed by ``service_id``."""
    calendar = feed.read_table("calendar.txt", ["service_id", *WEEKDAYS, "start_date", "end_date"], ids=service_ids)
    calendar = calendar.drop_duplicates()
    check_values("calendar.txt", calendar.service_id, ~calendar.service_id.duplicated(), "unique")
    for weekday in WEEKDAYS:
        calendar[weekday] = parse_numbers("calendar.txt", calendar[weekday], 0, 1)
    for column in ("start_date", "end_date"):
        calendar[column] = _parse_dates("calendar.txt", calendar[column])
    return calendar.set_index("service_id")


def _read_calendar_dates(feed: Feed, service_ids: set[str]) -> pd.DataFrame:
    """Read one exception for each service and date."""
    file_name = "calendar_dates.txt"
    exceptions = feed.read_table(file_name, ["service_id", "date", "exception_type"], ids=service_ids)
    exceptions["date"] = _parse_dates(file_name, exceptions.date)
    exceptions["exception_type"] = parse_numbers(file_name, exceptions.exception_type, SERVICE_ADDED, SERVICE_REMOVED)
    return exceptions.drop_duplicates(["service_id", "date"], keep="last")


def _parse_dates(file_name: str, values: pd.Series) -> pd.Series:
    dates = pd.to_datetime(values, format="%Y%m%d", errors="coerce")
    check_values(file_name, values, dates.notna() & (values.str.len() == 8), "a date in the format YYYYMMDD")
    return dates


def _parse_times_s(values: pd.Series) -> pd.Series:
    """Parse times of frequencies.txt, whose hours can exceed 24."""
    is_valid = values.str.fullmatch(r"[0-9]{1,3}:[0-5][0-9]:[0-5][0-9]")
    check_values("frequencies.txt", values, is_valid, "a time in the format HH:MM:SS")
    return pd.to_timedelta(values).dt.total_seconds()
