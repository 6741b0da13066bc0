"""Search a family of drivers for its frontier of mean trip time and energy.

Differential evolution minimises ``energy + time_kw * time`` on the search runs, for several weights. Selection biases
the winners' means on those runs, so they are measured again on independent validation runs.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution

from ecodrive.bus.baselines.drivers import Coasting, Driver
from ecodrive.bus.baselines.episodes import DriverSimulator
from ecodrive.bus.baselines.families import FAMILIES, Family, build_driver, compute_start_coordinates
from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.scenario import Scenario

# Evaluation has another spawn key, so no seed of `evaluate` gives these runs.
TUNING_SPAWN_KEY = 2_024
SEARCH_STREAM, VALIDATION_STREAM, TRIP_TIME_STREAM, FITTING_STREAM = range(4)
# The distance that each driver covers in each stream, at an effort of 1. Longer routes need fewer runs.
STREAM_DISTANCES_M = (75e3, 300e3, 1_500e3, 400e3)
MIN_RUN_COUNT = 4
MAX_RUN_COUNT = 1_500

# The drivers from which the search starts, as arguments of `compute_start_coordinates`.
START_SLOWNESSES = (0, 0.06, 0.14, 0.24, 0.36, 0.5, 0.7, 1)
TIME_WEIGHTS_KW = (500, 100, 40, 5)
# The probes for an unusual corridor vary the best starting driver for this weight.
PROBE_TIME_KW = 100
POPULATION_SIZE = 8
GENERATION_COUNT = 2
# The first population is spread by this much around the best coordinates so far.
START_SPREAD = 0.12
# The search may leave the unit cube by this much, so that it can end exactly on a bound.
BOUND_MARGIN = 0.3


class TunedDriver(NamedTuple):
    """A driver, with its coordinates in its family and its estimated mean trip time and energy."""

    driver: Driver
    coordinates: np.ndarray
    time_s: float
    energy_kwh: float


class FrontierSearch:
    """Tunes drivers for one corridor and bus, and keeps each family's frontier.

    Args:
        corridor: The route.
        bus: The vehicle.
        effort: Multiplies the numbers of runs and of generations.
    """

    def __init__(self, corridor: Corridor, bus: Bus, effort: float) -> None:
        self._bus = bus
        self._generation_count = round(GENERATION_COUNT * effort)
        self._search_runs = build_tuning_simulator(corridor, bus, SEARCH_STREAM, effort)
        self._validation_runs = build_tuning_simulator(corridor, bus, VALIDATION_STREAM, effort)
        self._frontiers: dict[str, list[TunedDriver]] = {}

        # Most of the sampling error of a mean trip time is common to all drivers. One driver on many more runs
        # measures it, as a control variate.
        reference = [Coasting(advisory=False)]
        (precise_s,) = build_tuning_simulator(corridor, bus, TRIP_TIME_STREAM, effort).compute_means(reference).time_s
        (validation_s,) = self._validation_runs.compute_means(reference).time_s
        self._time_correction_s = precise_s - validation_s if max(precise_s, validation_s) < np.inf else 0.0

    def get_frontier(self, family_name: str) -> list[TunedDriver]:
        """Return the family's efficient drivers, from the fastest to the most economical. The first call searches."""
        if family_name not in self._frontiers:
            family = FAMILIES[family_name]
            self._frontiers[family_name] = select_efficient_drivers(self.validate(family, self._search_family(family)))
        return self._frontiers[family_name]

    def validate(self, family: Family, candidates: Sequence[np.ndarray]) -> list[TunedDriver]:
        """Measure the drivers at these coordinates on the validation runs."""
        measured = self._measure(self._validation_runs, family, candidates)
        return [tuned._replace(time_s=tuned.time_s + self._time_correction_s) for tuned in measured]

    def _measure(self, runs: DriverSimulator, family: Family, candidates: Sequence[np.ndarray]) -> list[TunedDriver]:
        if not candidates:
            return []
        drivers = [build_driver(family, coordinates, self._bus) for coordinates in candidates]
        means = runs.compute_means(drivers)
        rows = zip(drivers, candidates, means.time_s.tolist(), means.energy_kwh.tolist(), strict=True)
        return [TunedDriver(driver, row.clip(0, 1), time_s, energy_kwh) for driver, row, time_s, energy_kwh in rows]

    def _search_family(self, family: Family) -> list[np.ndarray]:
        """Return the coordinates of the starting drivers, and of the best driver for each weight of time."""
        starts = [compute_start_coordinates(family, slowness) for slowness in START_SLOWNESSES]
        start_drivers = self._measure(self._search_runs, family, starts)
        probes = _list_probes(_select_lowest_cost(start_drivers, PROBE_TIME_KW).coordinates)
        archive = {tuned.driver: tuned for tuned in start_drivers + self._measure(self._search_runs, family, probes)}
        rng = np.random.default_rng(0)
        for time_kw in TIME_WEIGHTS_KW:
            self._evolve(family, time_kw, archive, rng)
        winners = [_select_lowest_cost(list(archive.values()), time_kw) for time_kw in TIME_WEIGHTS_KW]
        return list({tuned.driver: tuned.coordinates for tuned in start_drivers + winners}.values())

    def _evolve(
        self, family: Family, time_kw: float, archive: dict[Driver, TunedDriver], rng: np.random.Generator
    ) -> None:
        """Minimise the cost from the best driver of ``archive`` on, and add every driver that is tried to it."""

        def compute_costs_kwh(columns: np.ndarray) -> np.ndarray:
            drivers = [build_driver(family, coordinates, self._bus) for coordinates in columns.T]
            untried = {driver: row for driver, row in zip(drivers, columns.T, strict=True) if driver not in archive}
            for tuned in self._measure(self._search_runs, family, list(untried.values())):
                archive[tuned.driver] = tuned
            return np.array([_compute_cost_kwh(archive[driver], time_kw) for driver in drivers])

        start = _select_lowest_cost(list(archive.values()), time_kw).coordinates
        population = start + START_SPREAD * rng.standard_normal((POPULATION_SIZE, len(start)))
        differential_evolution(
            compute_costs_kwh,
            bounds=[(-BOUND_MARGIN, 1 + BOUND_MARGIN)] * len(start),
            init=population,
            x0=start,
            maxiter=self._generation_count,
            tol=0,
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=rng,
        )


@lru_cache(maxsize=8)
def get_frontier_search(corridor: Corridor, bus: Bus, effort: float) -> FrontierSearch:
    """Return the search for these arguments, with the frontiers that earlier calls have found."""
    return FrontierSearch(corridor, bus, effort)


def build_tuning_simulator(corridor: Corridor, bus: Bus, stream: int, effort: float = 1) -> DriverSimulator:
    """Return a simulator of the runs of ``stream``, which no other stream and no evaluation has."""
    run_count = int(np.clip(effort * STREAM_DISTANCES_M[stream] / corridor.length_m, MIN_RUN_COUNT, MAX_RUN_COUNT))
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(TUNING_SPAWN_KEY, stream)))
    return DriverSimulator([Scenario.draw(corridor, bus, rng) for _ in range(run_count)], bus)


def select_efficient_drivers(candidates: Sequence[TunedDriver]) -> list[TunedDriver]:
    """Return the candidates that finish and that no faster one undercuts in energy, the fastest first."""
    efficient: list[TunedDriver] = []
    for tuned in sorted(candidates, key=lambda tuned: (tuned.time_s, tuned.energy_kwh)):
        if tuned.energy_kwh < (efficient[-1].energy_kwh if efficient else np.inf):
            efficient.append(tuned)
    return efficient


def _list_probes(coordinates: np.ndarray) -> list[np.ndarray]:
    """Return copies of ``coordinates`` in which one attribute at a time is near the farther of its bounds."""
    far_coordinates = np.where(coordinates > 0.5, 0.1, 0.9)
    return list(np.where(np.eye(len(coordinates), dtype=bool), far_coordinates, coordinates))


def _compute_cost_kwh(tuned: TunedDriver, time_kw: float) -> float:
    return tuned.energy_kwh + time_kw * tuned.time_s / 3600 if tuned.time_s < np.inf else np.inf


def _select_lowest_cost(candidates: Sequence[TunedDriver], time_kw: float) -> TunedDriver:
    return min(candidates, key=lambda tuned: _compute_cost_kwh(tuned, time_kw))
