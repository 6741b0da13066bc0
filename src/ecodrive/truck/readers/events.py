"""Read engine-off zones, key-off periods and chargers, and map them from a table's rows to a trip's seconds.

Events are a DataFrame with the columns ``engine_off_zone``, ``key_off`` and ``charger_kw``. A row's events hold
until the next row, and an empty cell means none.
"""

import numpy as np
import pandas as pd

from ecodrive.tables.columns import Field
from ecodrive.tables.table import Table
from ecodrive.truck.readers.limits import MAX_CHARGER_KW
from ecodrive.truck.readers.time_series import RepairLog

FIELDS = {
    "engine_off_zone": Field(None, ("engineoffzone|zeroemissions?zone|zez",), is_text=True),
    "key_off": Field(None, ("keyoff",), is_text=True),
    "charger": Field("power", ("charger(power)?",)),
}
TRUE_WORDS = ("1", "true", "yes", "y", "x")
FALSE_WORDS = ("0", "false", "no", "n")


def read_events(table: Table, repairs: RepairLog) -> pd.DataFrame:
    """Return the events of each row, by row number. A row with a charger is also key-off.

    Raises:
        ValueError: If a flag is neither true nor false, or a charger's power is out of range.
    """
    charger_kw = np.nan_to_num(table.read_values("charger")) / 1e3 if "charger" in table else 0.0
    events = pd.DataFrame(
        {"engine_off_zone": _read_flags(table, "engine_off_zone"), "key_off": _read_flags(table, "key_off")},
        table.row_numbers,
    ).assign(charger_kw=charger_kw)
    is_out_of_range = ~events.charger_kw.between(0, MAX_CHARGER_KW)
    repairs.check_rows(is_out_of_range, f"the charger's power is outside 0 to {MAX_CHARGER_KW:,.0f} kW")
    return events.assign(key_off=events.key_off | (events.charger_kw > 0))


def resample_timed_events(
    events: pd.DataFrame, time_s: pd.Series, speed_mps: np.ndarray, repairs: RepairLog
) -> pd.DataFrame:
    """Return the events of each second, given the time of each valid row. Key-off and charging end with any motion."""
    elapsed_s = (time_s - time_s.iloc[0]).round(4)
    row_indices = np.searchsorted(elapsed_s, np.arange(len(speed_mps)), "right") - 1
    events = events.loc[time_s.index].iloc[row_indices].reset_index(drop=True)
    if moving_s := (events.key_off & (speed_mps > 0)).sum():
        repairs.add(f"key-off or charging ignored for {moving_s:,} s in which the vehicle moves")
    is_at_rest = speed_mps + np.append(speed_mps[1:], 0) == 0
    return events.assign(key_off=events.key_off & is_at_rest, charger_kw=events.charger_kw * is_at_rest)


def resample_route_events(points: pd.DataFrame, trip_distance_m: np.ndarray) -> pd.DataFrame:
    """Return the events of each second, given route points with events, ``distance_m`` and ``stop_s``."""
    point_distances_m = points.distance_m.to_numpy()
    is_zone = points.engine_off_zone.to_numpy()
    zone_distances_m = np.append(0, np.cumsum(np.diff(point_distances_m) * is_zone[:-1]))
    trip_zone_distances_m = np.interp(trip_distance_m, point_distances_m, zone_distances_m)
    enters_zone = np.diff(trip_zone_distances_m, append=trip_zone_distances_m[-1]) > 0
    starts_in_zone = is_zone[np.searchsorted(point_distances_m, trip_distance_m, "right") - 1]

    key_off = np.zeros(len(trip_distance_m), bool)
    charger_kw = np.zeros(len(trip_distance_m))
    end_s = 0
    for distance_m, stop_s, power_kw in points.loc[points.key_off, ["distance_m", "stop_s", "charger_kw"]].to_numpy():
        # Several stops at one position follow each other.
        start_s = max(int(np.searchsorted(trip_distance_m, distance_m)), end_s)
        end_s = start_s + int(stop_s)
        key_off[start_s:end_s] = True
        charger_kw[start_s:end_s] = power_kw
    return pd.DataFrame({"engine_off_zone": starts_in_zone | enters_zone, "key_off": key_off, "charger_kw": charger_kw})


def _read_flags(table: Table, field_name: str) -> np.ndarray:
    if field_name not in table:
        return np.zeros(len(table.row_numbers), bool)
    words = table.read_texts(field_name).fillna(FALSE_WORDS[0]).str.lower()
    is_unknown = ~words.isin(TRUE_WORDS + FALSE_WORDS)
    if is_unknown.any():
        raise ValueError(
            f"{table.get_location(field_name)}, row {is_unknown.idxmax()}: {words[is_unknown].iloc[0]!r} is neither "
            f"true nor false; use 1 and 0, or pass columns={{{field_name!r}: ''}} to ignore the column"
        )
    return words.isin(TRUE_WORDS).to_numpy()
