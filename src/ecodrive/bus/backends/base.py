"""What the bus's back ends share: the tables, the choice of scenarios and the episode totals."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from ecodrive.bus.config import Bus, build_bus_params, compute_loaded_mass_kg
from ecodrive.bus.corridor_tables import get_corridor_tables
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.physics.car_following import CarFollowingParams
from ecodrive.bus.physics.constants import MAX_ACCELERATION_MPS2, MAX_BRAKING_MPS2, TICKS_PER_S
from ecodrive.bus.physics.records import (
    CAR_DTYPE,
    GAP_COLUMN,
    PASSENGERS_COLUMN,
    SECTION_DTYPE,
    SENTINEL_POSITION_M,
    SIGNAL_DTYPE,
    STOP_DTYPE,
    TRACE_COLUMNS,
    SimulationTables,
)
from ecodrive.bus.rewards import DEFAULT_TIME_KW
from ecodrive.bus.scenario import SEED_COUNT, Scenario
from ecodrive.bus.state import BUS_STATE_DTYPE, INTERNAL_FIELDS, NO_LEADER_GAP_M
from ecodrive.bus.totals import compute_episode_energy_kwh
from ecodrive.bus.validation import check_scenario
from ecodrive.core.copying import WritableAfterUnpickling
from ecodrive.core.validation import check_float, check_int
from ecodrive.sim.vector_env import MAX_NUM_ENVS


class BusSimulator(WritableAfterUnpickling, ABC):
    """The part of the bus's `Simulator` that does not depend on what moves the vehicles.

    Attributes:
        vehicle: The bus.
        corridors: The corridors that episodes may use.
        ticks_per_step: The length of a control step.
        state: One `BusState` record per env.
        tables: The signals, stops, sections, cars and trace of each env.
        current_scenarios: The scenario of each env's episode, by env index.
        time_range_kw: The bounds of the weight of time that each episode draws.
    """

    backend_name: ClassVar[str]
    hidden_fields = INTERNAL_FIELDS

    def __init__(
        self,
        num_envs: int,
        bus: Bus,
        corridors: Sequence[Corridor],
        scenarios: Sequence[Scenario],
        interval_s: float,
        v2i_loss: bool,
        record: bool,
    ) -> None:
        check_int("num_envs", num_envs, 1, MAX_NUM_ENVS)
        check_float("interval_s", interval_s, 0.1, 10)
        self.ticks_per_step = round(interval_s * TICKS_PER_S)
        if abs(self.ticks_per_step - interval_s * TICKS_PER_S) > 1e-6:
            raise ValueError(f"interval_s must be a multiple of 0.1 s, got {interval_s}")
        if not isinstance(scenarios, Sequence):
            raise TypeError(f"scenarios must be a list of Scenario objects, got {scenarios!r}")
        for index, scenario in enumerate(scenarios):
            check_scenario(f"scenarios[{index}]", scenario)

        self.vehicle = bus
        self.interval_s = self.ticks_per_step / TICKS_PER_S
        self.action_space = gym.spaces.Box(-MAX_BRAKING_MPS2, MAX_ACCELERATION_MPS2, (1,))
        self.corridors = list(dict.fromkeys(scenario.corridor for scenario in scenarios) or corridors)
        self.time_range_kw = (DEFAULT_TIME_KW, DEFAULT_TIME_KW)
        self._v2i_loss = bool(v2i_loss)
        self._record = bool(record)
        self._scenario_sequence = [_copy_scenario(scenario) for scenario in scenarios]
        self._episode_counts = np.zeros(num_envs, np.int64)
        self.current_scenarios: dict[int, Scenario] = {}
        self.state = np.zeros(num_envs, BUS_STATE_DTYPE)
        self.tables = self._allocate_tables(num_envs)

    @abstractmethod
    def reset(self, env_indices: np.ndarray, rng: np.random.Generator) -> None:
        """Start the next scenario in each of these envs."""

    @abstractmethod
    def step(self, actions: np.ndarray, status: np.ndarray) -> None:
        """Run one control step in the envs whose ``status`` is RUNNING, and update ``status``."""

    @abstractmethod
    def state_dict(self) -> dict[str, np.ndarray] | None:
        """Return copies of all mutable state, or None if it cannot be saved."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Restore what `state_dict` returned."""

    @abstractmethod
    def attach_krauss_driver(self, params: CarFollowingParams, glosa: bool) -> None:
        """Let the back end's own Krauss model drive in place of the actions, if the back end has one."""

    @abstractmethod
    def detach_krauss_driver(self) -> None:
        """Let the actions drive again, from the next episode on."""

    @abstractmethod
    def close(self) -> None:
        """Release any external resources."""

    def rewind(self) -> None:
        """Restart the scenario sequence."""
        self._episode_counts[:] = 0

    def get_episode_totals(self) -> dict[str, np.ndarray]:
        """Return each env's energy and time. After an arrival they equal the columns of `evaluate`."""
        return {
            "energy_kwh": compute_episode_energy_kwh(self.state, self.vehicle),
            "time_s": self.state["time_s"].copy(),
        }

    def get_config(self) -> dict[str, Any]:
        """Return every setting that decides the episodes or the saved state, apart from the vehicle."""
        return {
            "backend": self.backend_name,
            "corridor": list(self.corridors),
            "scenarios": list(self._scenario_sequence),
            "interval_s": self.interval_s,
            "v2i_loss": self._v2i_loss,
            "record": self._record,
            "time_kw": self.time_range_kw,
        }

    def _allocate_tables(self, num_envs: int) -> SimulationTables:
        """Return tables that have room for every corridor and scenario."""
        corridor_tables = [get_corridor_tables(corridor) for corridor in self.corridors]
        signal_count = max(len(tables.signals) for tables in corridor_tables)
        stop_count = max(len(tables.stops) for tables in corridor_tables)
        section_count = max(len(tables.sections) for tables in corridor_tables)
        car_counts = [tables.max_car_count for tables in corridor_tables]
        car_counts += [len(scenario.cars) for scenario in self._scenario_sequence]
        trace_length = max(tables.last_tick for tables in corridor_tables) + 1 if self._record else 0
        tables = SimulationTables(
            bus=build_bus_params(self.vehicle),
            signals=np.zeros((num_envs, signal_count), SIGNAL_DTYPE),
            stops=np.zeros((num_envs, stop_count), STOP_DTYPE),
            sections=np.zeros((num_envs, section_count), SECTION_DTYPE),
            cars=np.zeros((num_envs, max(car_counts)), CAR_DTYPE),
            trace=np.zeros((num_envs, trace_length, len(TRACE_COLUMNS))),
        )
        # A baseline that acts before the first reset must find a sentinel too.
        for table in (tables.signals, tables.stops, tables.sections):
            table["position_m"] = SENTINEL_POSITION_M
        return tables

    def _choose_next_scenario(self, env_index: int, rng: np.random.Generator) -> Scenario:
        """Return a new draw, or the env's next entry of the sequence: env ``i`` plays ``i``, ``i + num_envs``, ..."""
        sequence_index = env_index + len(self.state) * self._episode_counts[env_index]
        self._episode_counts[env_index] += 1
        if self._scenario_sequence:
            return self._scenario_sequence[sequence_index % len(self._scenario_sequence)]
        corridor = self.corridors[rng.integers(len(self.corridors))]
        return Scenario.draw(corridor, self.vehicle, rng)

    def _load_scenario(self, env_index: int, scenario: Scenario) -> None:
        """Write the tables and the initial state of ``scenario`` into one env."""
        self.current_scenarios[env_index] = scenario
        corridor_tables = get_corridor_tables(scenario.corridor)
        tables = self.tables
        tables.signals[env_index, : len(scenario.signals)] = scenario.signals
        tables.stops[env_index, : len(scenario.stops)] = scenario.stops
        tables.sections[env_index, : len(corridor_tables.sections)] = corridor_tables.sections
        tables.cars[env_index, : len(scenario.cars)] = scenario.cars
        if self._record:
            tables.trace[env_index, 0] = 0
            tables.trace[env_index, 0, GAP_COLUMN] = NO_LEADER_GAP_M
            tables.trace[env_index, 0, PASSENGERS_COLUMN] = scenario.passengers

        self.state[env_index] = 0
        state = self.state[env_index]
        state["length_m"] = scenario.corridor.length_m
        state["free_flow_time_s"] = corridor_tables.free_flow_time_s
        state["finish_speed_mps"] = corridor_tables.finish_speed_mps
        state["last_tick"] = corridor_tables.last_tick
        state["dwell_spread"] = scenario.corridor.dwell_spread
        state["seed"] = scenario.seed
        state["v2i_loss"] = self._v2i_loss
        state["passengers"] = scenario.passengers
        state["mass_kg"] = compute_loaded_mass_kg(self.vehicle, scenario.passengers)
        state["auxiliary_kw"] = scenario.auxiliary_kw
        state["gap_m"] = NO_LEADER_GAP_M
        state["time_kw"] = self._draw_time_kw(scenario)

    def _draw_time_kw(self, scenario: Scenario) -> float:
        """Return a uniformly drawn weight of time. It follows from the scenario's seed, so a replayed run keeps it."""
        min_kw, max_kw = self.time_range_kw
        return min_kw + (max_kw - min_kw) * scenario.seed / SEED_COUNT


def _copy_scenario(scenario: Scenario) -> Scenario:
    """Return a copy with its own tables, so that later edits by the caller cannot bypass `check_scenario`."""
    return replace(scenario, signals=scenario.signals.copy(), stops=scenario.stops.copy(), cars=scenario.cars.copy())
