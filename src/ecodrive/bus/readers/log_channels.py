"""Read the channels of one log table, in the units of `read_logs`."""

import numpy as np
import pandas as pd

from ecodrive.bus.readers import log_formats
from ecodrive.bus.readers.log_report import ReadingReport
from ecodrive.tables.odometer import read_odometer_m
from ecodrive.tables.table import Table
from ecodrive.tables.timestamps import read_time_s

MAX_INVALID_FRACTION = 0.02  # more implausible values indicate a wrong unit, and not sensor faults
MAX_INVALID_COUNT = 5
OFFSET_TOLERANCE_A = 300


class ChannelReader:
    """Reads a table's channels. A missing channel and an implausible value give NaN.

    Args:
        table: A table with `log_formats.FIELDS`.
        log_name: The name under which to report.
        report: Receives the counts of invalid values.
    """

    def __init__(self, table: Table, log_name: str, report: ReadingReport) -> None:
        table.require_fields("speed")
        self.table = table
        self.log_name = log_name
        self.report = report
        self._default_units = log_formats.get_default_units(table)

    def read_channels(self, current_offset_a: float | None) -> pd.DataFrame:
        """Return all channels, indexed by row number.

        Raises:
            ValueError: If a required channel is missing, or many values of a channel are implausible.
        """
        latitude = self._read_values("latitude")
        longitude = self._read_values("longitude")
        has_no_fix = (latitude == 0) & (longitude == 0)
        channels = {
            "time_s": read_time_s(self.table),
            "speed_mps": self._read_values("speed"),
            "power_kw": self._read_power_w(current_offset_a) / 1e3,
            "grade": self._read_values("grade"),
            "altitude_m": self._read_values("altitude"),
            "latitude": np.where(has_no_fix, np.nan, latitude),
            "longitude": np.where(has_no_fix, np.nan, longitude),
            "temperature_c": self._read_values("temperature"),
            "passengers": self._read_values("passengers"),
            "door_open": self._read_door_open(),
            "stop_name": self._read_texts("stop_name"),
            "route": self._read_texts("route"),
            "is_charging": self._read_is_charging(),
            "odometer_m": read_odometer_m(self.table),
        }
        return pd.DataFrame(channels, self.table.row_numbers)

    def _make_empty_channel(self) -> np.ndarray:
        return np.full(len(self.table.row_numbers), np.nan)

    def _read_values(self, field_name: str, offset: float = 0.0) -> np.ndarray:
        if field_name not in self.table:
            return self._make_empty_channel()
        values = self.table.read_values(field_name, self._default_units.get(field_name)) - offset
        low, high = log_formats.VALID_RANGES[field_name]
        is_out_of_range = (values < low) | (values > high)
        if not is_out_of_range.any():
            return values
        numbers = self.table.read_numbers(field_name)
        is_implausible = is_out_of_range & ~np.isin(numbers.round(1), (0, *log_formats.INVALID_MARKERS))
        if is_implausible.sum() > max(MAX_INVALID_FRACTION * len(values), MAX_INVALID_COUNT):
            index = is_implausible.argmax()
            raise ValueError(
                f"{self.table.get_location(field_name)}, row {self.table.row_numbers[index]}: {numbers[index]:g} and "
                f"{is_implausible.sum() - 1:,} other values are implausible; "
                f"{self.table.format_unit_advice(field_name)}"
            )
        self.report.note_rows(self.log_name, f"invalid {field_name} left empty", is_out_of_range)
        return np.where(is_out_of_range, np.nan, values)

    def _read_power_w(self, current_offset_a: float | None) -> np.ndarray:
        """Return the power column, or else voltage times current. A column that the user names takes precedence."""
        table = self.table
        requested_fields = {field_name for field_name, column_name in table.options.columns.items() if column_name}
        if "power" in table and ("power" in requested_fields or "current" not in requested_fields):
            return self._read_values("power")
        if "voltage" not in table and "current" not in table:
            table.require_fields("power")
        table.require_fields("voltage", "current")
        if current_offset_a is None:
            self._check_current_offset()
        return self._read_values("voltage") * self._read_values("current", current_offset_a or 0.0)

    def _check_current_offset(self) -> None:
        """Raise ValueError if the median current is near an offset of GB/T 32960, which no bus sustains."""
        current_a = self.table.read_values("current", self._default_units.get("current"))
        is_valid = ~np.isin(self.table.read_numbers("current").round(1), (0, *log_formats.INVALID_MARKERS))
        median_a = pd.Series(current_a[is_valid]).median()
        for edition, offset_a in log_formats.CURRENT_OFFSETS_A.items():
            if abs(median_a - offset_a) < OFFSET_TOLERANCE_A:
                raise ValueError(
                    f"{self.table.get_location('current')} has a median of {median_a:,.0f} A, so it still includes "
                    f"the offset of {offset_a:,} A of GB/T 32960-{edition}; pass current_offset_a={offset_a}"
                )

    def _read_texts(self, field_name: str) -> pd.Series:
        if field_name not in self.table:
            return pd.Series(self._make_empty_channel(), self.table.row_numbers, dtype=object)
        return self.table.read_texts(field_name)

    def _read_is_charging(self) -> np.ndarray:
        codes, words = pd.factorize(self._read_texts("charging"))
        return np.append([word.lower() in log_formats.CHARGING_WORDS for word in words], False).astype(bool)[codes]

    def _read_door_open(self) -> np.ndarray:
        """Return 1 for open and 0 for closed. Another number, such as a count of open doors, is kept."""
        codes, words = pd.factorize(self._read_texts("door"))
        states = dict.fromkeys(log_formats.DOOR_OPEN_WORDS, 1) | dict.fromkeys(log_formats.DOOR_CLOSED_WORDS, 0)
        candidates = [states.get(word.lower(), word.replace(",", ".")) for word in words]
        values = pd.to_numeric(pd.Series(candidates, dtype=object), errors="coerce").to_numpy(float)
        if np.isnan(values).any():
            code = np.isnan(values).argmax()
            raise ValueError(
                f"{self.table.get_location('door')}, row {self.table.row_numbers[(codes == code).argmax()]}: "
                f"{words[code]!r} is neither open nor closed; use 1 and 0, or {self.table.format_unit_advice('door')}"
            )
        return np.append(values, np.nan)[codes]
