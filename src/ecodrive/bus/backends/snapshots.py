"""Running episodes to and from the plain arrays of a state dict.

Each field of a record becomes the array ``<table>_<field>``. The rows of all envs are concatenated.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ecodrive.bus.corridors import Corridor
from ecodrive.bus.physics.records import CAR_DTYPE, SIGNAL_DTYPE, STOP_DTYPE
from ecodrive.bus.scenario import Scenario
from ecodrive.bus.state import BUS_STATE_DTYPE
from ecodrive.bus.validation import check_bus_state, check_cars, check_scenario
from ecodrive.core.validation import check_int
from ecodrive.sim.records import make_record_dtype


class EpisodeSnapshot(NamedTuple):
    """The scenario of one env's episode, and everything that has changed since its start."""

    scenario: Scenario
    state: np.void
    last_spat_ticks: np.ndarray
    cars: np.ndarray


class _ScenarioHeader:
    """The scalars of a `Scenario`."""

    corridor_index: int
    seed: int
    passengers: float
    auxiliary_kw: float
    car_count: int


_HEADER_DTYPE = make_record_dtype(_ScenarioHeader)
_SPAT_DTYPE = np.dtype([("last_tick", np.int64)])


def pack_snapshots(snapshots: Sequence[EpisodeSnapshot], corridors: Sequence[Corridor]) -> dict[str, np.ndarray]:
    """Return the episodes of all envs as new, unstructured arrays."""
    corridor_indices = {corridor: index for index, corridor in enumerate(corridors)}
    scenarios = [snapshot.scenario for snapshot in snapshots]
    headers = np.zeros(len(scenarios), _HEADER_DTYPE)
    headers["corridor_index"] = [corridor_indices[scenario.corridor] for scenario in scenarios]
    headers["seed"] = [scenario.seed for scenario in scenarios]
    headers["passengers"] = [scenario.passengers for scenario in scenarios]
    headers["auxiliary_kw"] = [scenario.auxiliary_kw for scenario in scenarios]
    headers["car_count"] = [len(scenario.cars) for scenario in scenarios]
    tables = {
        "scenario": headers,
        "signal": _concatenate([scenario.signals for scenario in scenarios], SIGNAL_DTYPE),
        "stop": _concatenate([scenario.stops for scenario in scenarios], STOP_DTYPE),
        "initial_car": _concatenate([scenario.cars for scenario in scenarios], CAR_DTYPE),
        "car": _concatenate([snapshot.cars for snapshot in snapshots], CAR_DTYPE),
        "spat": _concatenate([snapshot.last_spat_ticks.astype(_SPAT_DTYPE) for snapshot in snapshots], _SPAT_DTYPE),
        "bus": np.array([snapshot.state for snapshot in snapshots], BUS_STATE_DTYPE),
    }
    return {
        f"{name}_{field}": table[field].copy() for name, table in tables.items() for field in table.dtype.names or ()
    }


def unpack_snapshots(
    arrays: Mapping[str, np.ndarray], corridors: Sequence[Corridor], num_envs: int, max_car_count: int
) -> list[EpisodeSnapshot]:
    """Return the episodes that `pack_snapshots` packed.

    Raises:
        ValueError: If an array is missing or has the wrong shape, or a value is one that the kernels cannot handle.
    """
    headers = _unpack_table(arrays, "scenario", _HEADER_DTYPE, num_envs)
    for header in headers:
        check_int("The saved scenario_corridor_index", header["corridor_index"].item(), 0, len(corridors) - 1)
        check_int("The saved scenario_car_count", header["car_count"].item(), 1, max_car_count)
    env_corridors = [corridors[index] for index in headers["corridor_index"]]
    signal_counts = [len(corridor.signals) + 1 for corridor in env_corridors]
    stop_counts = [len(corridor.stops_m) + 1 for corridor in env_corridors]
    car_counts = headers["car_count"].tolist()

    states = _unpack_table(arrays, "bus", BUS_STATE_DTYPE, num_envs)
    signals = _unpack_env_tables(arrays, "signal", SIGNAL_DTYPE, signal_counts)
    spat = _unpack_env_tables(arrays, "spat", _SPAT_DTYPE, signal_counts)
    stops = _unpack_env_tables(arrays, "stop", STOP_DTYPE, stop_counts)
    initial_cars = _unpack_env_tables(arrays, "initial_car", CAR_DTYPE, car_counts)
    cars = _unpack_env_tables(arrays, "car", CAR_DTYPE, car_counts)

    snapshots = []
    for env_index, header in enumerate(headers):
        scenario = Scenario(
            corridor=env_corridors[env_index],
            seed=header["seed"].item(),
            passengers=header["passengers"].item(),
            auxiliary_kw=header["auxiliary_kw"].item(),
            signals=signals[env_index],
            stops=stops[env_index],
            cars=initial_cars[env_index],
        )
        check_scenario(f"Env {env_index}'s saved scenario", scenario)
        check_cars(f"Env {env_index}'s saved cars", cars[env_index], scenario.corridor)
        check_bus_state(f"Env {env_index}'s saved state", states[env_index], scenario)
        snapshots.append(EpisodeSnapshot(scenario, states[env_index], spat[env_index]["last_tick"], cars[env_index]))
    return snapshots


def get_saved_array(
    arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    """Return ``arrays[name]``, or raise ValueError if it is missing or has another shape or dtype."""
    if name not in arrays:
        raise ValueError(f"The saved state has no array {name!r}")
    array = np.asarray(arrays[name])
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(
            f"The saved {name} must have shape {shape} and dtype {np.dtype(dtype)} to fit this env, "
            f"got {array.shape} and {array.dtype}"
        )
    return array


def _concatenate(tables: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    # Before the first reset there are no tables.
    return np.concatenate([np.zeros(0, dtype), *tables])


def _unpack_table(arrays: Mapping[str, np.ndarray], name: str, dtype: np.dtype, row_count: int) -> np.ndarray:
    table = np.zeros(row_count, dtype)
    for field in dtype.names or ():
        table[field] = get_saved_array(arrays, f"{name}_{field}", (row_count,), dtype[field])
    return table


def _unpack_env_tables(
    arrays: Mapping[str, np.ndarray], name: str, dtype: np.dtype, row_counts: Sequence[int]
) -> list[np.ndarray]:
    return np.split(_unpack_table(arrays, name, dtype, sum(row_counts)), np.cumsum(row_counts)[:-1])
