"""Synthetic corridors with difficult conditions, for training and testing a controller's robustness."""

from dataclasses import replace

import numpy as np

from ecodrive.bus.built_in_corridors import draw_positions_m, random_corridor
from ecodrive.bus.corridors import Corridor

CHANGE_PROBABILITY = 0.35
# Separates these draws from those of the random corridor with the same seed.
SPAWN_KEY = 1


def extreme_corridor(seed: int, length_m: float | None = None) -> Corridor:
    """Draw a synthetic corridor with difficult conditions.

    It is `random_corridor` with each of these changes at a probability of 35%: up to 1,000 cars an hour; greens of 8
    to 25 s in cycles of 70 to 150 s; speed limits from 3 to 36 m/s; signals without V2I; timing errors of up to 8 s;
    grades of up to 12%; dwell times of 3 to 60 s with up to 120 passengers; and stops that are close to each other or
    to a stop line.

    Args:
        seed: Decides the whole corridor.
        length_m: The length. By default it is drawn between 1.2 and 2.8 km.

    Returns:
        The corridor.

    Raises:
        ValueError: If ``length_m`` is not between 200 m and 200 km.
    """
    corridor = replace(random_corridor(seed, length_m), name=f"extreme synthetic {seed}")
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(SPAWN_KEY,)))
    changes = (
        _raise_traffic,
        _shorten_greens,
        _vary_speed_limits,
        _remove_v2i,
        _add_timing_errors,
        _steepen_grades,
        _vary_boarding,
        _crowd_stops,
    )
    for apply_change in changes:
        if rng.random() < CHANGE_PROBABILITY:
            corridor = apply_change(corridor, rng)
    return corridor


def _raise_traffic(corridor: Corridor, rng: np.random.Generator) -> Corridor:
    return replace(corridor, traffic_per_h=round(rng.uniform(250, 1_000)))


def _shorten_greens(corridor: Corridor, rng: np.random.Generator) -> Corridor:
    signals = [
        replace(signal, cycle_s=round(rng.uniform(70, 150)), green_s=round(rng.uniform(8, 25)))
        for signal in corridor.signals
    ]
    return replace(corridor, signals=signals)


def _vary_speed_limits(corridor: Corridor, rng: np.random.Generator) -> Corridor:
    starts_m = draw_positions_m(rng, corridor.length_m, mean_spacing_m=rng.uniform(200, 3_000), min_spacing_m=30)
    limits_mps = np.round(3 + 33 * rng.beta(1.2, 1.6, len(starts_m) + 1), 1).tolist()
    speed_limits = list(zip(starts_m, limits_mps[1:], strict=True))
    return replace(corridor, speed_limit_mps=limits_mps[0], speed_limits=speed_limits)


def _remove_v2i(corridor: Corridor, rng: np.random.Generator) -> Corridor:
    v2i_probability = rng.choice([0, 0.5])
    signals = [replace(signal, v2i=bool(rng.random() < v2i_probability)) for signal in corridor.signals]
    return replace(corridor, signals=signals)


def _add_timing_errors(corridor: Corridor, rng: np.random.Generator) -> Corridor:
    timing_error_s = round(rng.uniform(1, 8), 1)
    return replace(corridor, signals=[replace(signal, timing_error_s=timing_error_s) for signal in corridor.signals])


def _steepen_grades(corridor: Corridor, rng: np.random.Generator) -> Corridor:
    max_grade = rng.uniform(0.03, 0.12)
    starts_m = [0.0, *draw_positions_m(rng, corridor.length_m, mean_spacing_m=300, min_spacing_m=30)]
    return replace(corridor, grades=[(start_m, round(rng.uniform(-max_grade, max_grade), 4)) for start_m in starts_m])


def _vary_boarding(corridor: Corridor, rng: np.random.Generator) -> Corridor:
    return replace(
        corridor,
        dwell_s=round(rng.uniform(3, 60)),
        dwell_spread=round(rng.uniform(0, 0.8), 2),
        passengers=(0, int(rng.integers(0, 121))),
    )


def _crowd_stops(corridor: Corridor, rng: np.random.Generator) -> Corridor:
    """Draw closer stops, and put one within 30 m of every second stop line on average."""
    stops_m = draw_positions_m(rng, corridor.length_m, mean_spacing_m=rng.uniform(150, 500), min_spacing_m=20)
    for signal in corridor.signals:
        if rng.random() < 0.5:
            stop_m = signal.position_m + round(rng.uniform(-30, 30))
            stops_m = [*(other_m for other_m in stops_m if abs(other_m - stop_m) >= 20), stop_m]
    return replace(corridor, stops_m=sorted(stops_m))
