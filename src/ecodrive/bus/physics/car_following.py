"""Braking distances and safe speeds in discrete time, as in SUMO's Krauss model."""

from typing import NamedTuple

import numpy as np

from ecodrive.bus.physics.constants import CAR_BRAKING_MPS2, STOP_LINE_MARGIN_M, TICK_S
from ecodrive.core.jit import kernel


class CarFollowingParams(NamedTuple):
    """The parameters of a rule-based driver, as floats. ``sigma`` is the Krauss model's driver imperfection."""

    acceleration_mps2: float
    braking_mps2: float
    headway_s: float
    min_gap_m: float
    speed_factor: float
    sigma: float


@kernel(inline="always")
def compute_braking_distance_m(speed_mps: float, braking_mps2: float) -> float:
    """Return the distance that is covered while braking to a standstill."""
    speed_step_mps = braking_mps2 * TICK_S
    tick_count = np.floor(speed_mps / speed_step_mps)
    return TICK_S * tick_count * (speed_mps - speed_step_mps * (tick_count + 1) / 2)


@kernel(inline="always")
def compute_stopping_speed_mps(distance_m: float, braking_mps2: float, reaction_s: float = TICK_S) -> float:
    """Return the highest speed that can be held for ``reaction_s`` and then braked to zero within ``distance_m``."""
    distance_m -= 1e-3
    if distance_m <= 0:
        return 0.0
    speed_step_mps = braking_mps2 * TICK_S
    reaction_ticks = reaction_s / TICK_S - 0.5
    discriminant = reaction_ticks * reaction_ticks + 2 * distance_m / (speed_step_mps * TICK_S)
    tick_count = np.floor(np.sqrt(discriminant) - reaction_ticks)
    remainder_m = distance_m - speed_step_mps * tick_count * (reaction_s + TICK_S * (tick_count - 1) / 2)
    return tick_count * speed_step_mps + remainder_m / (tick_count * TICK_S + reaction_s)


@kernel(inline="always")
def compute_following_speed_mps(
    net_gap_m: float, leader_speed_mps: float, braking_mps2: float, headway_s: float
) -> float:
    """Return the Krauss safe speed behind a car. ``net_gap_m`` is the gap minus the standstill gap."""
    leader_braking_m = compute_braking_distance_m(leader_speed_mps, max(braking_mps2, CAR_BRAKING_MPS2))
    return compute_stopping_speed_mps(net_gap_m + leader_braking_m, braking_mps2, headway_s)


@kernel(inline="always")
def compute_limit_approach_speed_mps(distance_m: float, limit_mps: float, braking_mps2: float) -> float:
    """Return the highest speed from which the speed limit ``distance_m`` ahead can still be met."""
    speed_step_mps = braking_mps2 * TICK_S
    discriminant = speed_step_mps * speed_step_mps + limit_mps**2 + 2 * braking_mps2 * distance_m
    return max(limit_mps, np.sqrt(discriminant) - speed_step_mps)


@kernel(inline="always")
def compute_stop_line_speed_mps(distance_m: float, speed_mps: float, braking_mps2: float) -> float:
    """Return the next speed for stopping before a stop line, or infinity if stopping is no longer feasible."""
    min_speed_mps = max(speed_mps - braking_mps2 * TICK_S, 0.0)
    if min_speed_mps > compute_stopping_speed_mps(distance_m, braking_mps2) + 1e-9:
        return np.inf
    return max(compute_stopping_speed_mps(distance_m - STOP_LINE_MARGIN_M, braking_mps2), min_speed_mps)


@kernel(inline="always")
def apply_driver_imperfection(speed_mps: float, acceleration_mps2: float, sigma: float, uniform_sample: float) -> float:
    """Return ``speed_mps`` minus the Krauss model's random deceleration."""
    return max(speed_mps - TICK_S * sigma * min(speed_mps, acceleration_mps2) * uniform_sample, 0.0)


@kernel(inline="always")
def compute_lookahead_m(speed_mps: float, braking_mps2: float) -> float:
    """Return the distance beyond which no fixed obstacle can constrain the next tick."""
    return (speed_mps + 1) * (speed_mps + 1) / (2 * braking_mps2) + 3
