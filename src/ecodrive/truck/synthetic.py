"""Synthetic trips, so that training and tuning never use a test cycle."""

from functools import cache

import numpy as np

from ecodrive.core.validation import check_int
from ecodrive.truck.cycles import Cycle
from ecodrive.truck.readers.limits import MAX_DURATION_S

_TRAINING_CYCLE_COUNT = 48
# Of a highway, a rural and an urban micro-trip.
_ROAD_TYPE_PROBABILITIES = (0.6, 0.15, 0.25)
_SLOWDOWN_PROBABILITY = 0.07
_FINAL_DECELERATION_MPS2 = 0.7

# The probabilities of a route's properties.
_CRUISE_CONTROL_PROBABILITY = 0.5
_SHUTTLE_PROBABILITY = 0.4
_ROUND_TRIP_PROBABILITY = 0.7
_LEVEL_PROBABILITY = 0.2
_ZONE_PROBABILITY = 0.3
_CHARGER_PROBABILITY = 0.25
_MAX_ROUTE_GRADE = 0.07
_MIN_ROUTE_DURATION_S = 600


def synthetic_cycle(seed: int, duration_s: int = 7_200) -> Cycle:
    """Generate a random trip of highway, rural and urban driving. Half of all seeds give a hilly one.

    Args:
        seed: Determines the trip. The env trains on the even seeds below 48 by default.
        duration_s: The trip's duration, from 120 s to a week.

    Returns:
        A cycle that starts and ends at rest.

    Raises:
        ValueError: If ``duration_s`` is out of range.
    """
    check_int("duration_s", duration_s, 120, MAX_DURATION_S)
    rng = np.random.default_rng(seed)
    speeds_mps = _generate_traffic_speeds(rng, duration_s)
    is_hilly = rng.random() < 0.5
    grades = _generate_grades(rng, speeds_mps, (0.003, 0.018), (1.5, 10)) if is_hilly else np.zeros_like(speeds_mps)
    return Cycle(speeds_mps, grades, f"synthetic {seed}")


def synthetic_route(seed: int, duration_s: int = 7_200, *, events: bool = True) -> Cycle:
    """Generate a random route, indexed by distance.

    Half of all seeds drive on cruise control, and the others in traffic. Most are hilly, and some repeat one lap.

    Args:
        seed: Determines the route. The env trains on the odd seeds below 48 by default.
        duration_s: The approximate driving time, from 600 s to 6 days.
        events: Whether the route may have an engine-off zone and a charging stop. About half of all seeds have one.

    Returns:
        A route that starts and ends at rest.

    Raises:
        ValueError: If ``duration_s`` is out of range.
    """
    check_int("duration_s", duration_s, _MIN_ROUTE_DURATION_S, 6 * 86_400)
    # The second word keeps a route independent of the cycle with the same seed.
    rng = np.random.default_rng([seed, 1])
    is_shuttle = rng.random() < _SHUTTLE_PROBABILITY
    lap_count = max(round(duration_s / rng.uniform(500, 2_500)), 1) if is_shuttle else 1
    generate_speeds = (
        _generate_cruise_speeds if rng.random() < _CRUISE_CONTROL_PROBABILITY else _generate_traffic_speeds
    )
    speeds_mps = generate_speeds(rng, duration_s // lap_count)
    route = Cycle(speeds_mps, _generate_terrain(rng, speeds_mps), indexed_by="distance").repeat(lap_count)
    if events:
        route = _add_events(rng, route)
    return route.join(name=f"synthetic route {seed}")


@cache
def get_training_cycles() -> tuple[Cycle, ...]:
    """Return the env's default cycles: synthetic cycles and routes in turn, of 1 to 3 hours each."""
    generators = (synthetic_cycle, synthetic_route)
    return tuple(generators[seed % 2](seed, 3_600 * (1 + seed % 3)) for seed in range(_TRAINING_CYCLE_COUNT))


def _generate_traffic_speeds(rng: np.random.Generator, duration_s: int) -> np.ndarray:
    """Return the speed at each second of highway, rural and urban driving, from rest to rest."""
    waypoint_times_s, waypoint_speeds_mps = _generate_waypoints(rng, duration_s)
    speeds_mps = np.interp(np.arange(duration_s + 1), waypoint_times_s, waypoint_speeds_mps)
    noise_std = rng.uniform(0.002, 0.025)
    speeds_mps *= 1 + noise_std * generate_smooth_noise(rng, len(speeds_mps), rng.uniform(2, 10))
    return _end_at_rest(speeds_mps)


def _generate_cruise_speeds(rng: np.random.Generator, duration_s: int) -> np.ndarray:
    """Return the speed at each second on cruise control, with occasional lower limits and stops, from rest to rest."""
    set_speed_mps = rng.uniform(18, 30)
    mean_cruise_s = np.exp(rng.uniform(np.log(150), np.log(4_000)))
    times_s = [0.0]
    speeds_mps = [0.0]
    while times_s[-1] < duration_s:
        slow_speed_mps = max(set_speed_mps * rng.uniform(-0.3, 0.95), 0.0)
        slow_s = rng.exponential(90 if slow_speed_mps else 20)
        for speed_mps, hold_s in ((set_speed_mps, rng.exponential(mean_cruise_s)), (slow_speed_mps, slow_s)):
            ramp_end_s = times_s[-1] + abs(speed_mps - speeds_mps[-1]) / rng.uniform(0.3, 0.9)
            times_s.extend([ramp_end_s, ramp_end_s + hold_s + 1])
            speeds_mps.extend([speed_mps, speed_mps])
    return _end_at_rest(np.interp(np.arange(duration_s + 1), times_s, speeds_mps))


def _end_at_rest(speeds_mps: np.ndarray) -> np.ndarray:
    remaining_s = np.arange(len(speeds_mps))[::-1]
    return np.clip(np.minimum(speeds_mps, _FINAL_DECELERATION_MPS2 * remaining_s), 0, 36)


def _generate_terrain(rng: np.random.Generator, speeds_mps: np.ndarray) -> np.ndarray:
    """Return the grade at each second, on a road with both short and long hills."""
    if rng.random() < _LEVEL_PROBABILITY:
        return np.zeros_like(speeds_mps)
    grades = _generate_grades(rng, speeds_mps, (0.003, 0.02), (1, 6))
    grades += _generate_grades(rng, speeds_mps, (0, 0.015), (6, 30))
    if rng.random() < _ROUND_TRIP_PROBABILITY:
        grades -= np.average(grades, weights=speeds_mps)
    return np.clip(grades, -_MAX_ROUTE_GRADE, _MAX_ROUTE_GRADE)


def _add_events(rng: np.random.Generator, route: Cycle) -> Cycle:
    """Add an engine-off zone, a charging stop, both or neither. Some zones end the route or end at the charger."""
    length_m = route.distance_m
    zone_length_m = min(rng.uniform(2e3, 25e3), 0.25 * length_m)
    zone_end_m = min(rng.uniform(0.3, 1.2), 1.0) * length_m
    if rng.random() < _ZONE_PROBABILITY:
        route = route.with_engine_off_zone(zone_end_m - zone_length_m, zone_end_m)
    if rng.random() < _CHARGER_PROBABILITY:
        is_at_zone_end = zone_end_m < 0.9 * length_m and rng.random() < 0.5
        position_m = zone_end_m if is_at_zone_end else rng.uniform(0.2, 0.9) * length_m
        route = route.with_charging_stop(position_m, int(rng.uniform(600, 2_700)), rng.uniform(100, 350))
    return route


def _generate_waypoints(rng: np.random.Generator, duration_s: int) -> tuple[list[float], list[float]]:
    """Return the times and speeds of a piecewise linear profile, made of micro-trips that each end in a stop."""
    highway_speed_mps = rng.uniform(21, 31)
    mean_hold_s = np.exp(rng.uniform(np.log(15), np.log(150)))
    highway_duration_s = np.exp(rng.uniform(np.log(300), np.log(3_000)))
    relative_speed_std = rng.uniform(0.02, 0.12)
    times_s = [0.0]
    speeds_mps = [0.0]

    def append_ramp_and_hold(speed_mps: float, hold_s: float) -> None:
        change_mps = abs(speed_mps - speeds_mps[-1])
        acceleration_mps2 = rng.uniform(0.3, 1.2) if change_mps > 6 else rng.uniform(0.08, 0.5)
        ramp_end_s = times_s[-1] + change_mps / acceleration_mps2
        # The offsets keep the times strictly increasing.
        times_s.extend([ramp_end_s + 0.01, ramp_end_s + (hold_s + 0.02)])
        speeds_mps.extend([speed_mps, speed_mps])

    while times_s[-1] < duration_s:
        road_type = rng.choice(3, p=_ROAD_TYPE_PROBABILITIES)
        cruise_speed_mps = (highway_speed_mps, rng.uniform(15, 23), rng.uniform(6, 15))[road_type]
        mean_duration_s = (highway_duration_s, highway_duration_s / 2, 40)[road_type]
        end_s = times_s[-1] + mean_duration_s * rng.uniform(0.4, 1.6)
        while times_s[-1] < end_s:
            slowdown_factor = rng.uniform(0.45, 0.85) if rng.random() < _SLOWDOWN_PROBABILITY else 1.0
            speed_mps = cruise_speed_mps * slowdown_factor * (1 + relative_speed_std * rng.standard_normal())
            append_ramp_and_hold(min(speed_mps, 35), rng.exponential(mean_hold_s))
        append_ramp_and_hold(0.0, rng.exponential(15))
    return times_s, speeds_mps


def _generate_grades(
    rng: np.random.Generator,
    speeds_mps: np.ndarray,
    std_range: tuple[float, float],
    filter_range_hm: tuple[float, float],
) -> np.ndarray:
    """Return the grade at each second, on a road whose grade is smooth noise with a random size and wavelength."""
    distances_hm = np.cumsum(speeds_mps) / 100  # in hectometres, since the road has one sample every 100 m
    grade_std = rng.uniform(*std_range)
    road_grades = grade_std * generate_smooth_noise(rng, int(distances_hm[-1]) + 2, rng.uniform(*filter_range_hm))
    return np.interp(distances_hm, np.arange(len(road_grades)), road_grades)


def generate_smooth_noise(rng: np.random.Generator, sample_count: int, filter_std: float) -> np.ndarray:
    """Return white noise through a Gaussian filter of ``filter_std`` samples, scaled to unit variance."""
    radius = int(3 * filter_std)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / filter_std) ** 2)
    white_noise = rng.standard_normal(sample_count + len(weights) - 1)
    return np.convolve(white_noise, weights / np.linalg.norm(weights), "valid")
