"""The SUMO back end: SUMO moves the vehicles, and the native kernels compute features, rewards and energy."""

import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from ecodrive.bus.backends.base import BusSimulator
from ecodrive.bus.backends.sumo.additionals import write_additionals
from ecodrive.bus.backends.sumo.commands import (
    SPEED_MODE_NO_CHECKS,
    apply_tick,
    compute_action_command_mps,
    compute_driver_command,
)
from ecodrive.bus.backends.sumo.network import build_network, format_options
from ecodrive.bus.backends.sumo.routes import BUS_ID, SumoDriver, write_routes
from ecodrive.bus.backends.sumo.xml_files import Attributes
from ecodrive.bus.config import Bus
from ecodrive.bus.control_step import begin_control_step, end_control_step, record_tick
from ecodrive.bus.corridor_tables import WARM_UP_S
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.physics.car_following import CarFollowingParams
from ecodrive.bus.physics.constants import MIN_GAP_M, TICK_S
from ecodrive.bus.scenario import Scenario
from ecodrive.bus.sensing import SENSOR_RANGE_M, update_observation
from ecodrive.bus.state import NO_LEADER_GAP_M
from ecodrive.core.extras import import_extra
from ecodrive.sim.simulator import RUNNING

# TraCI's bit set for setLaneChangeMode.
LANE_CHANGE_MODE_NONE = 0


class SumoSimulator(BusSimulator):
    """One bus in SUMO. libsumo holds one simulation per process, so only one instance can run at a time."""

    backend_name = "sumo"
    _running_instances: ClassVar[weakref.WeakSet[SumoSimulator]] = weakref.WeakSet()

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
        if num_envs != 1:
            raise ValueError(
                f"num_envs must be 1, since SUMO runs one simulation per process, got {num_envs}. For more, use "
                'gym.make_vec("ecodrive/Bus-v0", n, vectorization_mode="async", backend="sumo")'
            )
        import_extra("libsumo", "sumo")
        super().__init__(num_envs, bus, corridors, scenarios, interval_s, v2i_loss, record)
        self._directory: tempfile.TemporaryDirectory[str] | None = None
        # The driver of the current episode, and of the following ones. With None, the actions drive.
        self._driver: SumoDriver | None = None
        self._next_driver: SumoDriver | None = None

    @property
    def libsumo(self) -> Any:
        """The libsumo module."""
        return import_extra("libsumo", "sumo")

    def reset(self, env_indices: np.ndarray, rng: np.random.Generator) -> None:
        """Start the next scenario.

        Raises:
            RuntimeError: If another SUMO env is running in this process, or the bus cannot be inserted.
        """
        if any(instance is not self for instance in self._running_instances):
            raise RuntimeError("SUMO runs one simulation per process. Call close() on the other SUMO env first")
        self._start_simulation(self._choose_next_scenario(0, rng))

    def step(self, actions: np.ndarray, status: np.ndarray) -> None:
        """Run one control step if ``status`` is RUNNING, and update ``status``."""
        if status[0] != RUNNING:
            return
        self._check_running()
        libsumo = self.libsumo
        vehicle = libsumo.vehicle
        requested_mps2 = actions.item()
        driver = self._driver
        previous_mass_kg = self.state["mass_kg"][0]

        begin_control_step(self.state[0], self.ticks_per_step)
        has_next_tick = True
        while has_next_tick:
            if driver is None:
                vehicle.setSpeed(BUS_ID, compute_action_command_mps(self.tables, self.state, requested_mps2))
            else:
                command = compute_driver_command(self.tables, self.state, driver.params)
                vehicle.setSpeed(BUS_ID, command.speed_mps)
                vehicle.setSpeedMode(BUS_ID, command.speed_mode)
                vehicle.setAccel(BUS_ID, command.acceleration_mps2)
            libsumo.simulation.step()
            speed_mps = vehicle.getSpeed(BUS_ID)
            gap_m, leader_speed_mps = self._read_leader(vehicle)
            has_next_tick = apply_tick(self.tables, self.state, speed_mps, gap_m, leader_speed_mps, driver is not None)
        if self.state["mass_kg"][0] != previous_mass_kg:
            vehicle.setMass(BUS_ID, self.state["mass_kg"][0])
        status[0] = end_control_step(self.tables, self.state, 0)

    def state_dict(self) -> None:
        """Return None, since SUMO's state is not saved."""

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        """Raise ValueError, since SUMO's state cannot be restored."""
        raise ValueError('An env with backend="sumo" cannot load a saved state')

    def attach_krauss_driver(self, params: CarFollowingParams, glosa: bool) -> None:
        """Restart the current episode with SUMO's Krauss model in place of the actions."""
        self._check_running()
        braking_mps2 = min(params.braking_mps2, float(self.vehicle.service_braking_mps2))
        self._next_driver = SumoDriver(params._replace(braking_mps2=braking_mps2), glosa)
        self._start_simulation(self.current_scenarios[0])

    def detach_krauss_driver(self) -> None:
        """Let the actions drive again, from the next episode on."""
        self._next_driver = None

    def close(self) -> None:
        """End the simulation, and delete its input files."""
        if self in self._running_instances:
            self.libsumo.close()
            self._running_instances.discard(self)
        if self._directory is not None:
            self._directory.cleanup()
            self._directory = None

    def __getstate__(self) -> dict[str, Any]:
        if self in self._running_instances:
            raise TypeError(
                'A running env with backend="sumo" cannot be copied or pickled, since its state is inside SUMO. '
                "Copy it before the first reset, or after close()"
            )
        return vars(self) | {"_directory": None}

    def _check_running(self) -> None:
        if self not in self._running_instances:
            raise gym.error.ResetNeeded("SUMO is not running for this env; call reset first")

    def _start_simulation(self, scenario: Scenario) -> None:
        self._driver = self._next_driver
        self._load_scenario(0, scenario)
        options: Attributes = self._write_input_files(scenario) | {
            "step-length": TICK_S,
            "seed": scenario.seed,
            "time-to-teleport": -1,
            "xml-validation": "never",
            "collision.action": "warn",
            "collision.mingap-factor": 0,
            "duration-log.disable": "true",
            "no-step-log": "true",
            "no-warnings": "true",
        }
        libsumo = self.libsumo
        libsumo.start(["sumo", *format_options(options)])
        self._running_instances.add(self)
        libsumo.simulationStep(WARM_UP_S + TICK_S)
        self._wait_for_bus_insertion()
        libsumo.vehicle.setLaneChangeMode(BUS_ID, LANE_CHANGE_MODE_NONE)
        libsumo.vehicle.setSpeedMode(BUS_ID, SPEED_MODE_NO_CHECKS)

        state = self.state[0]
        state["time_s"] = state["tick"] * TICK_S
        state["gap_m"], state["true_leader_speed_mps"] = self._read_leader(libsumo.vehicle)
        update_observation(self.tables, self.state, 0)

    def _write_input_files(self, scenario: Scenario) -> Attributes:
        """Return the options that name the files."""
        if self._directory is None:
            self._directory = tempfile.TemporaryDirectory(prefix="ecodrive-")
        directory = Path(self._directory.name)
        network_path = directory / "corridor.net.xml"
        network_path.write_bytes(build_network(scenario.corridor))
        return {
            "net-file": network_path,
            "route-files": write_routes(scenario, self.vehicle, self._driver, directory / "run.rou.xml"),
            "additional-files": write_additionals(scenario, directory / "run.add.xml"),
        }

    def _wait_for_bus_insertion(self) -> None:
        """Step SUMO while a queue blocks the start. The wait counts as trip time."""
        libsumo = self.libsumo
        state = self.state[0]
        while BUS_ID not in libsumo.vehicle.getIDList():
            if state["tick"] + 1 >= state["last_tick"]:
                raise RuntimeError("SUMO could not insert the bus within the time limit; lower traffic_per_h")
            libsumo.simulationStep()
            state["tick"] += 1
            state["gap_m"] = 0.0
            record_tick(self.tables.trace[0], state)

    def _read_leader(self, vehicle: Any) -> tuple[float, float]:
        """Return the bumper-to-bumper gap and the leader's speed, from libsumo's ``vehicle`` domain."""
        leader_id, net_gap_m = vehicle.getLeader(BUS_ID, SENSOR_RANGE_M) or ("", 0.0)
        if not leader_id:
            return NO_LEADER_GAP_M, 0.0
        min_gap_m = self._driver.params.min_gap_m if self._driver else MIN_GAP_M
        return net_gap_m + min_gap_m, vehicle.getSpeed(leader_id)
