"""The native back end: Numba kernels move the bus and the cars of all envs."""

import numpy as np

from ecodrive.bus.backends.base import BusSimulator
from ecodrive.bus.backends.snapshots import EpisodeSnapshot, get_saved_array, pack_snapshots, unpack_snapshots
from ecodrive.bus.control_step import (
    begin_control_step,
    compute_speed_command_mps,
    end_control_step,
    is_step_active,
    move_bus,
    record_tick,
)
from ecodrive.bus.corridor_tables import WARM_UP_S
from ecodrive.bus.physics.car_following import CarFollowingParams
from ecodrive.bus.physics.constants import TICKS_PER_S
from ecodrive.bus.physics.records import SimulationTables
from ecodrive.bus.physics.traffic import move_cars, update_leader
from ecodrive.bus.sensing import update_observation
from ecodrive.bus.state import BusState
from ecodrive.core.jit import kernel
from ecodrive.sim.simulator import RUNNING


class NativeSimulator(BusSimulator):
    """Any number of buses, each with its own traffic."""

    backend_name = "native"

    def reset(self, env_indices: np.ndarray, rng: np.random.Generator) -> None:
        """Start the next scenario in each of these envs."""
        for env_index in env_indices.tolist():
            self._load_scenario(env_index, self._choose_next_scenario(env_index, rng))
        _warm_up_traffic(self.tables, self.state, env_indices)

    def step(self, actions: np.ndarray, status: np.ndarray) -> None:
        """Run one control step in the envs whose ``status`` is RUNNING, and update ``status``."""
        _run_control_steps(self.tables, self.state, actions, status, self.ticks_per_step)

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return copies of all mutable state, with each env's scenario."""
        snapshots = [
            EpisodeSnapshot(
                scenario=scenario,
                state=self.state[env_index],
                last_spat_ticks=self.tables.signals["last_spat_tick"][env_index, : len(scenario.signals)],
                cars=self.tables.cars[env_index, : len(scenario.cars)],
            )
            for env_index, scenario in sorted(self.current_scenarios.items())
        ]
        return pack_snapshots(snapshots, self.corridors) | {
            "episode_counts": self._episode_counts.copy(),
            "trace": self.tables.trace.copy(),
        }

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Restore what `state_dict` returned.

        Raises:
            ValueError: If ``state`` is damaged, or comes from an env with other settings. Nothing is changed then.
        """
        episode_counts = get_saved_array(state, "episode_counts", self._episode_counts.shape, np.int64)
        trace = get_saved_array(state, "trace", self.tables.trace.shape, np.float64)
        snapshots = unpack_snapshots(state, self.corridors, len(self.state), self.tables.cars.shape[1])
        for env_index, snapshot in enumerate(snapshots):
            self._load_scenario(env_index, snapshot.scenario)
            self.state[env_index] = snapshot.state
            self.tables.signals["last_spat_tick"][env_index, : len(snapshot.last_spat_ticks)] = snapshot.last_spat_ticks
            self.tables.cars[env_index, : len(snapshot.cars)] = snapshot.cars
        self._episode_counts[:] = episode_counts
        self.tables.trace[:] = trace

    def attach_krauss_driver(self, params: CarFollowingParams, glosa: bool) -> None:
        """Leave the driving to the actions, since this back end has no driver of its own.

        Raises:
            ValueError: If ``glosa`` is set.
        """
        if glosa:
            raise ValueError('glosa=True needs SUMO\'s GLOSA device; use backend="sumo", or Advisory()')

    def detach_krauss_driver(self) -> None:
        """Do nothing, since the actions always drive."""

    def close(self) -> None:
        """Do nothing, since this back end holds no external resources."""


@kernel
def _warm_up_traffic(tables: SimulationTables, states: np.ndarray, env_indices: np.ndarray) -> None:
    """Simulate the cars up to tick 0, and set the first observation."""
    for env_index in env_indices:
        state: BusState = states[env_index]
        cars = tables.cars[env_index]
        signals = tables.signals[env_index]
        sections = tables.sections[env_index]
        state.tick = -WARM_UP_S * TICKS_PER_S
        while state.tick < 0:
            move_cars(cars, signals, sections, state)
            state.tick += 1
        update_leader(cars, state, tables.bus.service_braking_mps2)
        update_observation(tables, states, env_index)


@kernel
def _run_control_steps(
    tables: SimulationTables, states: np.ndarray, actions: np.ndarray, status: np.ndarray, tick_count: int
) -> None:
    for env_index in range(len(states)):
        if status[env_index] != RUNNING:
            continue
        state: BusState = states[env_index]
        cars = tables.cars[env_index]
        signals = tables.signals[env_index]
        stops = tables.stops[env_index]
        sections = tables.sections[env_index]
        trace = tables.trace[env_index]
        begin_control_step(state, tick_count)
        while is_step_active(state):
            speed_mps = compute_speed_command_mps(tables.bus, signals, stops, sections, state, actions[env_index, 0])
            move_cars(cars, signals, sections, state)
            move_bus(tables.bus, signals, stops, sections, state, speed_mps)
            update_leader(cars, state, tables.bus.service_braking_mps2)
            record_tick(trace, state)
        status[env_index] = end_control_step(tables, states, env_index)
