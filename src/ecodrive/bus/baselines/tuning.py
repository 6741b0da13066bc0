"""Find the rule-based driver with the lowest energy at a given trip time."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from ecodrive.bus.baselines.drivers import Driver
from ecodrive.bus.baselines.families import FAMILIES
from ecodrive.bus.baselines.frontier import FrontierSearch, TunedDriver, get_frontier_search
from ecodrive.bus.built_in_corridors import resolve_corridors
from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.core.validation import check_float

# The drivers that are tried between two neighbours on a frontier.
INTERPOLATION_COUNT = 5
MAX_EFFORT = 10


def tune_baseline(
    time_s: float,
    corridor: Corridor | None = None,
    bus: Bus | None = None,
    *,
    families: Sequence[str] = tuple(FAMILIES),
    effort: float = 1,
) -> Driver:
    """Return the rule-based driver with the lowest mean energy whose mean trip time is at most ``time_s``.

    The search is deterministic, and uses runs that `evaluate` never draws. Trip times are estimated on other runs than
    those that select the parameters, to about 0.5%. The mean of 100 runs of `evaluate` is less exact than that. Further
    calls for the same corridor and bus reuse the search.

    Args:
        time_s: The longest acceptable mean trip time.
        corridor: The route. The default is ``corridor("both")``.
        bus: The vehicle. The default is ``Bus()``.
        families: Any of ``"krauss"``, ``"idm"``, ``"advisory"``, ``"coasting"`` (without advisory) and
            ``"coasting_advisory"``.
        effort: Multiplies the numbers of runs and of generations, from 0.01 to 10.

    Returns:
        A `Krauss`, `IDM`, `Advisory` or `Coasting` driver. It is faster than ``time_s`` if slower driving would use
            more energy, through the auxiliary load.

    Raises:
        ValueError: If no driver is that fast, or an argument is out of range.
        TypeError: If ``corridor`` or ``bus`` has the wrong type.
    """
    check_float("time_s", time_s, 0)
    check_float("effort", effort, 0.01, MAX_EFFORT)
    if isinstance(families, str) or not families or not set(families) <= set(FAMILIES):
        raise ValueError(f"families must be a list of names among {', '.join(FAMILIES)}, got {families!r}")
    if not isinstance(bus, Bus | None):
        raise TypeError(f"bus must be a Bus, got {bus!r}")
    corridor, *other_corridors = resolve_corridors(corridor)
    if other_corridors:
        raise TypeError(f"corridor must be one Corridor, got {1 + len(other_corridors)}")

    search = get_frontier_search(corridor, bus or Bus(), effort)
    frontiers = {name: frontier for name in families if (frontier := search.get_frontier(name))}
    if not frontiers:
        raise ValueError(f"No driver of families={list(families)} finishes every run on {corridor!r}")
    feasible = {name: frontier for name, frontier in frontiers.items() if frontier[0].time_s <= time_s}
    if not feasible:
        min_time_s = min(frontier[0].time_s for frontier in frontiers.values())
        raise ValueError(
            f"No driver is as fast as time_s={time_s:g} on {corridor!r}. "
            f"The fastest of families={list(families)} needs {min_time_s:.1f} s on average"
        )

    candidates = [tuned for frontier in feasible.values() for tuned in frontier if tuned.time_s <= time_s]
    best_family = min(feasible, key=lambda name: _interpolate_energy_kwh(feasible[name], time_s))
    candidates += _interpolate_drivers(search, best_family, time_s)
    return min(candidates, key=lambda tuned: tuned.energy_kwh).driver


def _interpolate_energy_kwh(frontier: Sequence[TunedDriver], time_s: float) -> float:
    return float(np.interp(time_s, [tuned.time_s for tuned in frontier], [tuned.energy_kwh for tuned in frontier]))


def _interpolate_drivers(search: FrontierSearch, family_name: str, time_s: float) -> list[TunedDriver]:
    """Return the drivers that meet ``time_s``, on the line between the frontier's two drivers around it."""
    frontier = search.get_frontier(family_name)
    feasible_count = sum(tuned.time_s <= time_s for tuned in frontier)
    if feasible_count == len(frontier):
        return []
    faster, slower = frontier[feasible_count - 1 : feasible_count + 1]
    line = np.linspace(faster.coordinates, slower.coordinates, INTERPOLATION_COUNT + 2)[1:-1]
    candidates = search.validate(FAMILIES[family_name], list(line))
    # Trip time rises along the line, so a feasible driver after an infeasible one is a sampling error.
    return list(takewhile(lambda tuned: tuned.time_s <= time_s, candidates))
