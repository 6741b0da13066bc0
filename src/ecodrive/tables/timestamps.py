"""Convert a table's time column to seconds: numbers, timestamps, times of day and packed digits."""

import re
import warnings
from datetime import datetime

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ecodrive.tables.layout import is_value
from ecodrive.tables.table import Table

SECONDS_PER_DAY = 86_400
SECONDS_PER_HOUR = 3_600
# Formats of times that are stored as one integer, by the largest number of digits that each has.
PACKED_FORMATS = {6: "%H%M%S", 8: "%d%H%M%S", 10: "%m%d%H%M%S", 12: "%y%m%d%H%M%S"}
_PACKED_TIMESTAMP = r"(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d(\.0)?"
_CLOCK_TIME = r"(\d+ days? )?\d+:\d\d"
_DATE_OR_TIME = r":|\d[-/]\d+[-/]\d|\d\.\d\d?\.\d|\dT\d"
_DATE_DIRECTIVE = r"%[YymdbBj]"


def read_time_s(table: Table, default_unit: str | None = None) -> np.ndarray:
    """Return the ``time`` field in seconds from an arbitrary origin, combined with any ``date`` field.

    Args:
        table: A table with the fields ``time`` and ``date``. Without a time column, the date column is the time.
        default_unit: The unit of a numeric time whose header states none.

    Raises:
        ValueError: If a time is invalid, or its unit, its format or the order of day and month is ambiguous.
    """
    field_name = "date" if "time" not in table and "date" in table else "time"
    cells = table.read_cells(field_name)
    location = table.get_location(field_name)
    if cells.isna().all():
        raise ValueError(f"{location}: the time column is empty")
    if pd.api.types.is_timedelta64_dtype(cells):
        return cells.dt.total_seconds().to_numpy()
    if pd.api.types.is_datetime64_any_dtype(cells):
        return _convert_to_seconds(pd.to_datetime(cells, utc=True))
    if table.options.time_format:
        return _read_with_format(table, field_name, table.options.time_format)

    first_text = str(cells.dropna().iloc[0]).strip()
    if re.fullmatch(_PACKED_TIMESTAMP, first_text):
        return _read_with_format(table, field_name, "%Y%m%d%H%M%S")
    if re.fullmatch(r"\d+:\d\d([.,]\d+)?", first_text):
        return _read_with_format(table, field_name, _infer_minutes_seconds_format(table, field_name, first_text))
    if re.match(_CLOCK_TIME, first_text):
        return _add_days(table, field_name, _parse_clock_times(table.read_texts(field_name), location))
    if field_name == "date" or not is_value(first_text) or re.search(_DATE_OR_TIME, first_text):
        return _parse_timestamps(table.read_texts(field_name), table.options.dayfirst, location)
    _check_not_packed(table.read_numbers(field_name), location)
    return table.read_values(field_name, default_unit)


def _infer_minutes_seconds_format(table: Table, field_name: str, first_text: str) -> str:
    """Return the format of a time such as ``12:30``, if a fraction or the header identifies its last part."""
    if not first_text[-3:].startswith(":") or re.search(r"m:ss?\b", table.get_column_name(field_name).lower()):
        return "%M:%S"
    raise ValueError(
        f"{table.get_location(field_name)}: {first_text!r} is ambiguous; pass time_format='%M:%S' if it is "
        "minutes and seconds, or time_format='%H:%M' if it is hours and minutes"
    )


def _check_not_packed(numbers: np.ndarray, location: str) -> None:
    """Raise ValueError if the numbers end in ``mmss``: read that way, they are valid and more evenly spaced."""
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < 6 or numbers.min() < 10_000 or numbers.max() >= 1e12:
        return
    seconds = numbers % 100
    minutes = numbers // 100 % 100
    if (seconds >= 60).any() or (minutes >= 60).any():
        return
    unpacked_s = numbers // 10_000 * SECONDS_PER_HOUR + minutes * 60 + seconds
    if _count_regular_steps(unpacked_s) > _count_regular_steps(numbers):
        digit_count = len(f"{numbers.max():.0f}")
        time_format = next(value for max_digits, value in PACKED_FORMATS.items() if digit_count <= max_digits)
        raise ValueError(
            f"{location}: values such as {numbers[0]:.0f} are clock times packed into digits, since their last two "
            f"digits never reach 60; pass their format, such as time_format={time_format!r}"
        )


def _count_regular_steps(times: np.ndarray) -> int:
    """Return the number of steps that are at most 1.5 times the lower quartile of the nonzero steps."""
    steps = np.abs(np.diff(times))
    steps = steps[steps > 0]
    return int((steps <= 1.5 * np.quantile(steps, 0.25, method="lower")).sum()) if len(steps) else 0


def _read_with_format(table: Table, field_name: str, time_format: str) -> np.ndarray:
    texts = table.read_texts(field_name)
    location = table.get_location(field_name)
    if time_format in ("%M:%S", "%M:%S.%f"):  # elapsed minutes may exceed 59, which strptime refuses
        return _unwrap(_parse_clock_times("0:" + texts, location), SECONDS_PER_HOUR)

    has_date = re.search(_DATE_DIRECTIVE, time_format) is not None
    if re.fullmatch(r"(%[YymdHMS])+", time_format):
        # A numeric column has lost its leading zeros, and may have fractions of a second.
        parts = texts.str.extract(r"^([^.]*)\.?(.*)$")
        texts = parts[0].str.zfill(len(datetime(2000, 1, 1).strftime(time_format)))
        if parts[1].str.len().max() > 0:
            texts = texts + "." + parts[1].replace("", "0")
            time_format += ".%f"
    elif has_date and field_name == "time" and "date" in table and re.match(_CLOCK_TIME, texts.dropna().iloc[0]):
        texts = table.read_texts("date") + " " + texts
    # The default year, 1900, has no 29 February.
    year, year_format = ("", "") if re.search("%[Yy]", time_format) else ("2000 ", "%Y ")
    try:
        times = pd.to_datetime(year + texts, format=year_format + time_format, errors="coerce", utc=True)
    except (ValueError, re.PatternError) as error:
        raise ValueError(f"time_format must be a strptime format, got {time_format!r}: {error}") from error
    seconds = _convert_to_seconds(times)
    _check_parsed(texts, seconds, location, f"does not match the time format {time_format!r}")
    return seconds if has_date else _add_days(table, field_name, seconds % SECONDS_PER_DAY)


def _parse_clock_times(texts: pd.Series, location: str) -> np.ndarray:
    """Return the seconds since midnight of times such as ``25:00:01,5`` and ``1:00:01 PM``."""
    normalized = texts.astype(str).str.replace(",", ".").str.upper()
    is_am = normalized.str.endswith("AM").to_numpy(bool)
    is_pm = normalized.str.endswith("PM").to_numpy(bool)
    normalized = normalized.str.replace(r"\s*[AP]M$", "", regex=True).str.lower()
    seconds = (
        pd.to_timedelta(normalized.where(texts.str.count(":") == 2), errors="coerce").dt.total_seconds().to_numpy()
    )
    half_day_s = SECONDS_PER_DAY / 2
    seconds = np.where(is_am | is_pm, seconds % half_day_s + is_pm * half_day_s, seconds)
    _check_parsed(texts, seconds, location, "is not hours:minutes:seconds; correct it, or pass time_format=")
    return seconds


def _add_days(table: Table, field_name: str, time_of_day_s: np.ndarray) -> np.ndarray:
    """Add the date column to times of day. Without one, a large step back is taken as midnight."""
    if field_name == "date" or "date" not in table:
        return _unwrap(time_of_day_s, SECONDS_PER_DAY)
    dates = table.read_texts("date").ffill()
    date_s = _parse_timestamps(dates, table.options.dayfirst, table.get_location("date"))
    return date_s // SECONDS_PER_DAY * SECONDS_PER_DAY + time_of_day_s


def _unwrap(seconds: np.ndarray, period_s: float) -> np.ndarray:
    wraps = pd.Series(seconds).ffill().diff() < -period_s / 2
    return seconds + period_s * wraps.cumsum().to_numpy()


def _parse_timestamps(texts: pd.Series, dayfirst: bool | None, location: str) -> np.ndarray:
    """Return seconds since 1970. Both orders of day and month are tried, and must give the same intervals."""
    if texts.isna().all():
        raise ValueError(f"{location}: the column is empty")
    first_text = texts.dropna().iloc[0]
    if "年" in first_text:
        texts = texts.str.replace("[年月]", "-", regex=True).str.replace("日", " ").str.strip()
    if first_text[:4].isdigit():
        orders = [False]
    elif dayfirst is not None:
        orders = [dayfirst]
    elif first_text.split()[0].count(".") == 2:
        orders = [True]  # dates with dots have the day first
    else:
        orders = [False, True]

    results = [_parse_with_day_order(texts, order) for order in orders]
    results.sort(key=lambda seconds: np.isnan(seconds).sum())
    seconds = results[0]
    _check_parsed(texts, seconds, location, "is not a valid date and time; correct it, or pass time_format=")
    is_other_order_valid = np.isnan(results[-1]).sum() == np.isnan(seconds).sum()
    order_differences_s = (results[-1] - seconds)[~np.isnan(seconds)]
    if is_other_order_valid and np.ptp(order_differences_s) > 1e-3:
        raise ValueError(
            f"{location}: {first_text!r} may have the day or the month first; pass dayfirst=True or dayfirst=False"
        )
    return seconds


def _parse_with_day_order(texts: pd.Series, dayfirst: bool) -> np.ndarray:
    """Return seconds since 1970, or NaN for the texts that are invalid with this order of day and month."""
    first_text = texts.dropna().iloc[0]
    is_year_first = first_text[:4].isdigit()
    with warnings.catch_warnings(action="ignore"):
        time_format = guess_datetime_format(first_text, dayfirst=dayfirst)
        if time_format and not is_year_first and "%m" in time_format:
            # pandas treats dayfirst as a preference, and swaps the order if the first date requires it.
            is_day_first = time_format.find("%d") < time_format.find("%m")
            if is_day_first != dayfirst:
                return np.full(len(texts), np.nan)
        times = pd.to_datetime(texts, format=time_format or "mixed", dayfirst=dayfirst, errors="coerce", utc=True)
        seconds = _convert_to_seconds(times)

        # Spreadsheets omit a zero fraction, and the time at midnight. Such rows differ from the first in form.
        has_other_form = times.isna() & texts.notna()
        if has_other_form.any() and not is_year_first:
            has_other_form &= texts.str.count("[:.,]") != len(re.findall("[:.,]", first_text))
        if has_other_form.any():
            times = pd.to_datetime(texts[has_other_form], format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)
            seconds[has_other_form.to_numpy()] = _convert_to_seconds(times)
    return seconds


def _convert_to_seconds(times: pd.Series) -> np.ndarray:
    return (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy(float, copy=True)


def _check_parsed(texts: pd.Series, seconds: np.ndarray, location: str, problem: str) -> None:
    is_invalid = texts.notna() & np.isnan(seconds)
    if is_invalid.any():
        row = is_invalid.idxmax()
        raise ValueError(f"{location}, row {row}: {texts[row]!r} {problem}")
