"""The simulated runs that the route report compares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.evaluation.results import build_trace_table, compute_run_metrics
from ecodrive.bus.evaluation.rollouts import run_scenarios
from ecodrive.bus.evaluation.violations import MAX_STOP_OVERSHOOT_M
from ecodrive.bus.scenario import Scenario
from ecodrive.core.controller import Controller
from ecodrive.sim.features import Feature


class SimulatedRuns(NamedTuple):
    """One controller's runs.

    Attributes:
        controller: The policy or driver.
        results: The columns of `evaluate`, one row per run.
        cumulative_kwh: The mean energy up to each of `get_segment_boundaries_m`.
        first_trace: The table of `trace` for run 0.
    """

    controller: Controller
    results: pd.DataFrame
    cumulative_kwh: np.ndarray
    first_trace: pd.DataFrame

    @property
    def mean_time_s(self) -> float:
        """The mean trip time, which is infinite if a run is unfinished."""
        return float(self.results.time_s.fillna(np.inf).mean())


def get_segment_boundaries_m(corridor: Corridor) -> np.ndarray:
    """Return the positions of the start, the stops and the finish line."""
    return np.unique([0, *corridor.stops_m, corridor.length_m])


def simulate_runs(
    controller: Controller, scenarios: Sequence[Scenario], bus: Bus, features: Sequence[str | Feature] = ()
) -> SimulatedRuns:
    """Run ``controller`` on ``scenarios`` of one corridor. A dwell counts toward the segment that it ends."""
    inner_boundaries_m = get_segment_boundaries_m(scenarios[0].corridor)[1:-1]
    rows = []
    cumulative_kwh = []
    for rollout in run_scenarios(controller, scenarios, bus=bus, features=features):
        metrics = compute_run_metrics(rollout, bus)
        rows.append({"run": rollout.run_index} | metrics)
        passing_ticks = np.searchsorted(rollout.trace["position_m"], inner_boundaries_m + MAX_STOP_OVERSHOOT_M)
        passing_ticks = passing_ticks.clip(max=len(rollout.trace) - 1)
        cumulative_kwh.append([0, *rollout.trace["energy_kwh"][passing_ticks], metrics["energy_kwh"]])
        if rollout.run_index == 0:
            first_trace = build_trace_table(rollout)
    results = pd.DataFrame(rows).sort_values("run", ignore_index=True)
    return SimulatedRuns(controller, results, np.mean(cumulative_kwh, axis=0), first_trace)
