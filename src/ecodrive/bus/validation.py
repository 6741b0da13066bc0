"""Checks of the scenarios and saved states that reach the kernels, which index their tables without bounds checks."""

import numpy as np

from ecodrive.bus.corridor_tables import get_corridor_tables
from ecodrive.bus.corridors import MAX_PASSENGERS, Corridor
from ecodrive.bus.physics.records import CAR_DTYPE, SENTINEL_DEPARTURE_TICK, SIGNAL_DTYPE, STOP_DTYPE
from ecodrive.bus.scenario import SEED_COUNT, Scenario
from ecodrive.core.validation import check_float, check_int

# No vehicle reaches these. Within them, no lookahead extends to a table's sentinel row.
MAX_SPEED_MPS = 50.0
MAX_OVERRUN_M = 10_000.0

_CORRIDOR_SIGNAL_FIELDS = (
    "position_m",
    "free_flow_time_s",
    "cycle_ticks",
    "green_ticks",
    "red_start_ticks",
    "last_spat_tick",
    "has_v2i",
    "max_timing_error_ticks",
)
_CORRIDOR_STOP_FIELDS = ("position_m", "free_flow_time_s", "median_dwell_s")


def check_scenario(name: str, scenario: object) -> None:
    """Raise TypeError or ValueError unless ``scenario`` is a `Scenario` whose tables match its corridor."""
    if not (isinstance(scenario, Scenario) and isinstance(scenario.corridor, Corridor)):
        raise TypeError(f"{name} must be a Scenario on a Corridor, as Scenario.draw returns, got {scenario!r}")
    check_int(f"{name}.seed", scenario.seed, 0, SEED_COUNT - 1)
    check_float(f"{name}.passengers", scenario.passengers, 0, MAX_PASSENGERS)
    check_float(f"{name}.auxiliary_kw", scenario.auxiliary_kw, 0)
    _check_table_type(f"{name}.signals", scenario.signals, SIGNAL_DTYPE)
    _check_table_type(f"{name}.stops", scenario.stops, STOP_DTYPE)
    _check_table_type(f"{name}.cars", scenario.cars, CAR_DTYPE)

    tables = get_corridor_tables(scenario.corridor)
    _check_matches_corridor(f"{name}.signals", scenario.signals, tables.signals, _CORRIDOR_SIGNAL_FIELDS)
    _check_matches_corridor(f"{name}.stops", scenario.stops, tables.stops, _CORRIDOR_STOP_FIELDS)
    error_ticks = scenario.signals["timing_error_ticks"]
    max_error_ticks = scenario.signals["max_timing_error_ticks"]
    if ((error_ticks < -max_error_ticks) | (error_ticks > max_error_ticks)).any():
        raise ValueError(f"{name}.signals['timing_error_ticks'] must lie within ±{max_error_ticks}, got {error_ticks}")
    _check_values(f"{name}.stops['dwell_s']", scenario.stops["dwell_s"], 0, np.inf)
    _check_values(f"{name}.stops['passengers']", scenario.stops["passengers"], 0, MAX_PASSENGERS)
    check_cars(f"{name}.cars", scenario.cars, scenario.corridor)


def check_cars(name: str, cars: np.ndarray, corridor: Corridor) -> None:
    """Raise ValueError unless ``cars`` is sorted, ends with the sentinel, and lies on ``corridor``."""
    departure_ticks = cars["departure_tick"]
    if departure_ticks[-1] != SENTINEL_DEPARTURE_TICK:
        raise ValueError(
            f"{name} must end with the sentinel row, whose departure_tick is {SENTINEL_DEPARTURE_TICK}, "
            f"got {departure_ticks[-1]}"
        )
    if (departure_ticks[1:] < departure_ticks[:-1]).any():
        raise ValueError(f"{name} must be sorted by departure_tick, got {departure_ticks}")
    tables = get_corridor_tables(corridor)
    _check_values(f"{name}['position_m']", cars["position_m"], 0, corridor.length_m + MAX_OVERRUN_M)
    _check_values(f"{name}['speed_mps']", cars["speed_mps"], 0, MAX_SPEED_MPS)
    _check_values(f"{name}['signal_index']", cars["signal_index"], 0, len(tables.signals) - 1)
    _check_values(f"{name}['section_index']", cars["section_index"], 0, len(tables.sections) - 2)


def check_bus_state(name: str, state: np.void, scenario: Scenario) -> None:
    """Raise ValueError unless the `BusState` record ``state`` is finite, and its indices fit ``scenario``."""
    tables = get_corridor_tables(scenario.corridor)
    length_m = scenario.corridor.length_m
    max_signal_index = len(tables.signals) - 1
    max_stop_index = len(tables.stops) - 1
    car_count = len(scenario.cars) - 1
    last_tick = tables.last_tick
    bounds = {
        "length_m": (length_m, length_m),
        "last_tick": (last_tick, last_tick),
        "seed": (scenario.seed, scenario.seed),
        "tick": (0, last_tick),
        "position_m": (0, length_m + MAX_OVERRUN_M),
        "speed_mps": (0, MAX_SPEED_MPS),
        "section_index": (0, len(tables.sections) - 2),
        "signal_index": (0, max_signal_index),
        "spat_horizon_index": (0, max_signal_index),
        "stop_index": (0, max_stop_index),
        "reference_stop_index": (0, max_stop_index),
        "inserted_car_count": (0, car_count),
        "first_car_index": (0, state["inserted_car_count"]),
        "merged_car_count": (0, state["inserted_car_count"]),
    }
    for field, value in zip(state.dtype.names or (), state.item(), strict=True):
        low, high = bounds.get(field, (-np.inf, np.inf))
        check_float(f"{name}[{field!r}]", value, low, high)
        if field.endswith(("tick", "_index", "_count")) and not value.is_integer():
            raise ValueError(f"{name}[{field!r}] must be a whole number, got {value}")


def _check_table_type(name: str, table: object, dtype: np.dtype) -> None:
    if not (isinstance(table, np.ndarray) and table.dtype == dtype and table.ndim == 1 and len(table)):
        raise ValueError(f"{name} must be a non-empty 1-D array of dtype {dtype}, got {table!r}")


def _check_matches_corridor(name: str, table: np.ndarray, expected: np.ndarray, fields: tuple[str, ...]) -> None:
    for field in fields:
        if not np.array_equal(table[field], expected[field]):
            raise ValueError(
                f"{name}[{field!r}] must be {expected[field]} to match the scenario's corridor, got {table[field]}. "
                "Change the Corridor, and draw the scenario again"
            )


def _check_values(name: str, values: np.ndarray, low: float, high: float) -> None:
    is_valid = np.isfinite(values) & (values >= low) & (values <= high)
    if not is_valid.all():
        row = int(np.argmin(is_valid))
        check_float(f"{name}[{row}]", values[row].item(), low, high)
