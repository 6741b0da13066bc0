"""Whole episodes of many rule-based drivers in one compiled loop, with the results that `evaluate` would give.

Cars never react to the bus, so all drivers run each scenario in lockstep, and its traffic is simulated once. Of the
observation, only the part that a driver reads is updated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ecodrive.bus.arrival_prediction import LEG_DTYPE, MAX_LEG_COUNT, RoutePlan, fill_legs
from ecodrive.bus.backends.native import NativeSimulator
from ecodrive.bus.baselines.coasting_kernels import compute_coasting_acceleration_mps2
from ecodrive.bus.baselines.driver_kernels import compute_idm_acceleration_mps2, compute_krauss_acceleration_mps2
from ecodrive.bus.baselines.drivers import Driver, build_driver_records
from ecodrive.bus.baselines.records import (
    ADVISORY_MODEL,
    COASTING_MODEL,
    COASTING_PLAN_DTYPE,
    IDM_MODEL,
    CoastingPlan,
    DriverRecord,
)
from ecodrive.bus.config import Bus
from ecodrive.bus.control_step import begin_control_step, compute_speed_command_mps, is_step_active, move_bus
from ecodrive.bus.physics.constants import TICK_S
from ecodrive.bus.physics.energy import BusParams
from ecodrive.bus.physics.records import SignalRecord
from ecodrive.bus.physics.traffic import move_cars, update_leader
from ecodrive.bus.scenario import Scenario
from ecodrive.bus.sensing import receive_spat, update_sensed_quantities, update_signal_features
from ecodrive.bus.state import BusState
from ecodrive.bus.totals import compute_episode_energy_kwh
from ecodrive.core.jit import kernel


class DriverMeans(NamedTuple):
    """The means over all scenarios, with one entry per driver. An unfinished run makes the energy and time infinite.

    ``acceleration_mps2`` is the mean of the positive accelerations, weighted by the speed that each adds:
    ``sum(a^2) / sum(a)``. ``braking_mps2`` is the same for decelerations.
    """

    energy_kwh: np.ndarray
    time_s: np.ndarray
    acceleration_mps2: np.ndarray
    braking_mps2: np.ndarray


class DriverSimulator:
    """Runs any drivers on fixed scenarios, whose traffic is warmed up once."""

    def __init__(self, scenarios: Sequence[Scenario], bus: Bus) -> None:
        self._bus = bus
        self._simulator = NativeSimulator(len(scenarios), bus, [], scenarios, TICK_S, v2i_loss=True, record=False)
        self._simulator.reset(np.arange(len(scenarios)), np.random.default_rng(0))

    def compute_means(self, drivers: Sequence[Driver]) -> DriverMeans:
        """Run each driver on all scenarios."""
        records = build_driver_records(drivers, self._bus)
        tables = self._simulator.tables
        initial_states = self._simulator.state
        states = np.repeat(initial_states[:, None], len(drivers), axis=1)
        rate_sums = np.zeros((len(drivers), 2, 2))
        for index in range(len(states)):
            _run_episodes(
                tables.bus,
                np.repeat(tables.signals[index : index + 1], len(drivers), axis=0),
                tables.stops[index],
                tables.sections[index],
                tables.cars[index].copy(),
                states[index],
                records,
                rate_sums,
            )
        has_finished = states["arrived"].all(axis=0)
        rates_mps2 = rate_sums[:, :, 1] / np.maximum(rate_sums[:, :, 0], 1e-9)
        return DriverMeans(
            energy_kwh=np.where(has_finished, compute_episode_energy_kwh(states, self._bus).mean(axis=0), np.inf),
            time_s=np.where(has_finished, states["time_s"].mean(axis=0), np.inf),
            acceleration_mps2=rates_mps2[:, 0],
            braking_mps2=rates_mps2[:, 1],
        )


@kernel
def _run_episodes(
    bus: BusParams,
    signals_by_driver: np.ndarray,
    stops: np.ndarray,
    sections: np.ndarray,
    cars: np.ndarray,
    states: np.ndarray,
    drivers: np.ndarray,
    rate_sums: np.ndarray,
) -> None:
    """Advance each driver's state to the end of one scenario.

    ``rate_sums[driver, is_braking]`` accumulates the absolute and the squared acceleration.
    """
    # A record does not keep its array alive, so the array is indexed in each tick.
    traffic_states = states[:1].copy()
    plans = np.zeros(len(drivers), COASTING_PLAN_DTYPE)
    legs = np.empty(MAX_LEG_COUNT, LEG_DTYPE)
    no_dwell_factors = np.empty(0)
    running_count = len(drivers)
    while running_count and traffic_states[0].tick < traffic_states[0].last_tick:
        traffic: BusState = traffic_states[0]
        move_cars(cars, signals_by_driver[0], sections, traffic)
        traffic.tick += 1
        for index in range(len(drivers)):
            state: BusState = states[index]
            if state.arrived:
                continue
            driver: DriverRecord = drivers[index]
            signals = signals_by_driver[index]
            if not is_step_active(state):
                update_sensed_quantities(signals, stops, sections, state)
                if driver.model == ADVISORY_MODEL or driver.advisory:
                    receive_spat(signals, stops, state)
                if driver.model == ADVISORY_MODEL:
                    leg_count = fill_legs(bus, signals, stops, sections, state, legs)
                    route_plan = RoutePlan(legs, leg_count, no_dwell_factors)
                    update_signal_features(signals[int(state.signal_index)], state, route_plan)
                state.action_mps2 = _compute_action_mps2(bus, signals, stops, sections, state, driver, plans[index])
                begin_control_step(state, 1)

            speed_mps = compute_speed_command_mps(bus, signals, stops, sections, state, state.action_mps2)
            acceleration_mps2 = (speed_mps - state.speed_mps) / TICK_S
            rate_sums[index, int(acceleration_mps2 < 0), 0] += abs(acceleration_mps2)
            rate_sums[index, int(acceleration_mps2 < 0), 1] += acceleration_mps2**2
            move_bus(bus, signals, stops, sections, state, speed_mps)
            state.first_car_index = traffic.first_car_index
            state.inserted_car_count = traffic.inserted_car_count
            update_leader(cars, state, bus.service_braking_mps2)
            running_count -= int(state.arrived)


@kernel(inline="always")
def _compute_action_mps2(
    bus: BusParams,
    signals: np.ndarray,
    stops: np.ndarray,
    sections: np.ndarray,
    state: BusState,
    driver: DriverRecord,
    plan: CoastingPlan,
) -> float:
    if driver.model == COASTING_MODEL:
        return compute_coasting_acceleration_mps2(bus, signals, stops, sections, state, driver, plan, TICK_S)
    signal: SignalRecord = signals[int(state.signal_index)]
    if driver.model == IDM_MODEL:
        return compute_idm_acceleration_mps2(bus, signal, state, driver)
    return compute_krauss_acceleration_mps2(bus, signal, stops, sections, state, driver, TICK_S)
