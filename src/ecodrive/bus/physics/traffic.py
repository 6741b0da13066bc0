"""Krauss cars that queue at red and discharge at green.

They overtake the bus in another lane, and merge into its lane only where it can follow them with service braking.
They never react to the bus, so every controller meets exactly the same traffic.
"""

import numpy as np

from ecodrive.bus.physics.car_following import (
    apply_driver_imperfection,
    compute_following_speed_mps,
    compute_stop_line_speed_mps,
    compute_stopping_speed_mps,
)
from ecodrive.bus.physics.constants import CAR_BRAKING_MPS2, HEADWAY_S, MIN_GAP_M, TICK_S
from ecodrive.bus.physics.random import FIRST_CAR_STREAM, hash_uniform
from ecodrive.bus.physics.records import CarRecord, SignalRecord
from ecodrive.bus.physics.signals import GREEN, get_signal_phase
from ecodrive.bus.state import NO_LEADER_GAP_M, BusState
from ecodrive.core.jit import kernel

# SUMO's default passenger car.
CAR_LENGTH_M = 5.0
CAR_MIN_GAP_M = 2.5
CAR_ACCELERATION_MPS2 = 2.6
CAR_HEADWAY_S = 1.0
CAR_SIGMA = 0.5

# A car is inserted slowly enough to stop at the first signal with this deceleration.
INSERTION_BRAKING_MPS2 = 3.0
# The road continues this far beyond the finish line.
RUN_OUT_M = 100.0


@kernel(inline="always")
def move_cars(cars: np.ndarray, signals: np.ndarray, sections: np.ndarray, state: BusState) -> None:
    """Insert the cars that are due, and move every car through the tick after ``state.tick``."""
    leader_position_m = NO_LEADER_GAP_M * 100
    leader_speed_mps = 0.0
    index = int(state.first_car_index)
    while cars[index].departure_tick <= state.tick:
        car: CarRecord = cars[index]
        net_gap_m = leader_position_m - CAR_LENGTH_M - CAR_MIN_GAP_M - car.position_m
        if index == state.inserted_car_count:
            if net_gap_m < 0:
                break
            state.inserted_car_count += 1
            car.speed_mps = _compute_insertion_speed_mps(car, sections[0].limit_mps, signals[0].position_m, net_gap_m)
        while sections[car.section_index + 1].position_m <= car.position_m:
            car.section_index += 1
        while signals[car.signal_index].position_m < car.position_m:
            car.signal_index += 1

        limit_mps = sections[car.section_index].limit_mps
        speed_mps = _compute_car_speed_mps(
            car, limit_mps, signals[car.signal_index], state.tick, net_gap_m, leader_speed_mps
        )
        uniform_sample = hash_uniform(state.seed, FIRST_CAR_STREAM + index, state.tick)
        speed_mps = apply_driver_imperfection(speed_mps, CAR_ACCELERATION_MPS2, CAR_SIGMA, uniform_sample)

        # The next car follows this car's state from before the tick.
        leader_position_m = car.position_m
        leader_speed_mps = car.speed_mps
        car.speed_mps = max(speed_mps, car.speed_mps - CAR_BRAKING_MPS2 * TICK_S)
        car.position_m += car.speed_mps * TICK_S
        index += 1

    has_cars = state.first_car_index < state.inserted_car_count
    if has_cars and cars[int(state.first_car_index)].position_m > state.length_m + RUN_OUT_M:
        state.first_car_index += 1


@kernel(inline="always")
def update_leader(cars: np.ndarray, state: BusState, service_braking_mps2: float) -> None:
    """Merge the cars that have overtaken the bus into its lane, and set the gap to the nearest one."""
    while state.merged_car_count < state.inserted_car_count:
        car: CarRecord = cars[int(state.merged_car_count)]
        net_gap_m = car.position_m - CAR_LENGTH_M - state.position_m - MIN_GAP_M
        if net_gap_m < 0:
            break
        if compute_following_speed_mps(net_gap_m, car.speed_mps, service_braking_mps2, HEADWAY_S) < state.speed_mps:
            break
        state.merged_car_count += 1

    state.gap_m = NO_LEADER_GAP_M
    state.true_leader_speed_mps = 0.0
    if state.merged_car_count > state.first_car_index:
        leader: CarRecord = cars[int(state.merged_car_count) - 1]
        state.gap_m = leader.position_m - CAR_LENGTH_M - state.position_m
        state.true_leader_speed_mps = leader.speed_mps


@kernel(inline="always")
def _compute_insertion_speed_mps(car: CarRecord, limit_mps: float, first_signal_m: float, net_gap_m: float) -> float:
    speed_mps = limit_mps if car.position_m == 0 else 0.0
    speed_mps = min(speed_mps, compute_stopping_speed_mps(first_signal_m, INSERTION_BRAKING_MPS2, CAR_HEADWAY_S))
    return min(speed_mps, compute_stopping_speed_mps(net_gap_m, CAR_BRAKING_MPS2, CAR_HEADWAY_S))


@kernel(inline="always")
def _compute_car_speed_mps(
    car: CarRecord, limit_mps: float, signal: SignalRecord, tick: float, net_gap_m: float, leader_speed_mps: float
) -> float:
    """Return the next speed that the speed limit, the leader and the next signal allow."""
    speed_mps = min(car.speed_mps + CAR_ACCELERATION_MPS2 * TICK_S, limit_mps)
    lookahead_m = speed_mps * (CAR_HEADWAY_S + speed_mps / (2 * CAR_BRAKING_MPS2)) + 2
    if net_gap_m < lookahead_m:
        following_speed_mps = compute_following_speed_mps(net_gap_m, leader_speed_mps, CAR_BRAKING_MPS2, CAR_HEADWAY_S)
        speed_mps = min(speed_mps, following_speed_mps)
    line_distance_m = signal.position_m - car.position_m
    if line_distance_m < lookahead_m and get_signal_phase(signal, tick + 1) != GREEN:
        speed_mps = min(speed_mps, compute_stop_line_speed_mps(line_distance_m, car.speed_mps, CAR_BRAKING_MPS2))
    return speed_mps
