"""The random draws of one run, made in advance so that all controllers meet the same conditions."""

from dataclasses import dataclass

import numpy as np

from ecodrive.bus.config import Bus
from ecodrive.bus.corridor_tables import WARM_UP_S, get_corridor_tables
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.physics.constants import TICKS_PER_S
from ecodrive.bus.physics.records import CAR_DTYPE, SENTINEL_DEPARTURE_TICK

SEED_COUNT = 2**31
MIN_CAR_HEADWAY_S = 2
# No car departs within this time of the bus.
BUS_DEPARTURE_CLEARANCE_S = 4
# Separates the random streams of evaluation from those of training.
EVALUATION_SPAWN_KEY = 1547


@dataclass(frozen=True, eq=False)
class Scenario:
    """One run on a corridor. Create one with `Scenario.draw`, and pass a list to the env as ``scenarios=``.

    The tables are NumPy structured arrays whose last row is a sentinel. You may edit the columns named below in the
    other rows. An env checks and copies its scenarios when it is created. A tick is 0.1 s.

    Attributes:
        corridor: The route.
        seed: The seed of SPaT message loss and of driver imperfection.
        passengers: The number of passengers at departure.
        auxiliary_kw: The auxiliary load.
        signals: One row per signal. ``offset_ticks`` is a tick at which a green starts, and ``timing_error_ticks``
            is the error of its SPaT messages.
        stops: One row per stop, with its ``dwell_s`` and the ``passengers`` on board after it.
        cars: One row per car, in order of ``departure_tick``, with its initial ``position_m``. Rows may be added or
            removed. The bus departs at tick 0, and traffic starts at tick -600.
    """

    corridor: Corridor
    seed: int
    passengers: int
    auxiliary_kw: float
    signals: np.ndarray
    stops: np.ndarray
    cars: np.ndarray

    @classmethod
    def draw(cls, corridor: Corridor, bus: Bus, rng: np.random.Generator) -> Scenario:
        """Draw signal offsets and timing errors, dwell times, passengers, the auxiliary load and traffic.

        Args:
            corridor: The route, with the distributions to draw from.
            bus: The vehicle, which decides the distribution of the auxiliary load.
            rng: The source of all randomness.

        Returns:
            A new scenario.
        """
        tables = get_corridor_tables(corridor)
        signals = _draw_signals(corridor, tables.signals, rng)
        stops = _draw_stops(corridor, tables.stops, rng)
        auxiliary_kw = bus.auxiliary_kw_at(corridor.temperature_c) + bus.auxiliary_spread_kw * rng.uniform(-1, 1)
        seed = int(rng.integers(SEED_COUNT))
        return cls(
            corridor=corridor,
            seed=seed,
            # The sentinel row's draw serves as the load at departure.
            passengers=int(stops["passengers"][-1]),
            auxiliary_kw=max(float(auxiliary_kw), 0.0),
            signals=signals,
            stops=stops,
            cars=draw_cars(corridor, rng),
        )


def draw_cars(corridor: Corridor, rng: np.random.Generator) -> np.ndarray:
    """Return one lane's cars with shifted-exponential headways, the foremost first.

    Cars that would have departed before the warm-up start it at rest, at their free-flow positions.
    """
    tables = get_corridor_tables(corridor)
    departures_s = np.zeros(0)
    if corridor.traffic_per_h:
        mean_extra_headway_s = 3600 / corridor.traffic_per_h - MIN_CAR_HEADWAY_S
        headways_s = MIN_CAR_HEADWAY_S + rng.exponential(mean_extra_headway_s, tables.max_car_count - 1)
        departures_s = np.cumsum(headways_s) - tables.free_flow_time_s - WARM_UP_S
        is_clear_of_bus = np.abs(departures_s) > BUS_DEPARTURE_CLEARANCE_S
        departures_s = departures_s[(departures_s < tables.time_limit_s) & is_clear_of_bus]
    cars = np.zeros(len(departures_s) + 1, CAR_DTYPE)
    cars["departure_tick"] = [*np.round(np.maximum(departures_s, -WARM_UP_S) * TICKS_PER_S), SENTINEL_DEPARTURE_TICK]
    cars["position_m"][:-1] = np.maximum(-WARM_UP_S - departures_s, 0) * corridor.length_m / tables.free_flow_time_s
    return cars


def draw_evaluation_scenario(corridor: Corridor, bus: Bus, run_index: int, seed: int) -> Scenario:
    """Return run ``run_index`` of ``seed``, which is the same in every evaluation."""
    seed_sequence = np.random.SeedSequence(seed, spawn_key=(EVALUATION_SPAWN_KEY, run_index))
    return Scenario.draw(corridor, bus, np.random.default_rng(seed_sequence))


def _draw_signals(corridor: Corridor, template: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    signals = template.copy()
    signals["offset_ticks"] = rng.random(len(signals)) * signals["cycle_ticks"]
    departure_s = rng.uniform(0, corridor.departure_window_s) if corridor.departure_window_s else 0.0
    for index, signal in enumerate(corridor.signals):
        if signal.offset_s is not None:
            signals["offset_ticks"][index] = round(signal.offset_s * TICKS_PER_S) - round(departure_s * TICKS_PER_S)
    max_error_ticks = signals["max_timing_error_ticks"]
    if max_error_ticks.any():
        signals["timing_error_ticks"] = rng.integers(-max_error_ticks, max_error_ticks, endpoint=True)
    return signals


def _draw_stops(corridor: Corridor, template: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    stops = template.copy()
    dwell_factors = np.exp(corridor.dwell_spread * rng.standard_normal(len(stops)).clip(-3, 3))
    stops["dwell_s"] = np.ceil(stops["median_dwell_s"] * dwell_factors * TICKS_PER_S) / TICKS_PER_S
    min_passengers, max_passengers = corridor.passengers
    stops["passengers"] = rng.integers(min_passengers, max_passengers + 1, len(stops))
    return stops
