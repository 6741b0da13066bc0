"""Run the policy and the drivers that the route report compares, at one trip time."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple, TypeGuard, cast

import pandas as pd

from ecodrive.bus.baselines.drivers import Driver
from ecodrive.bus.baselines.tuning import tune_baseline
from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.logs.driver_fitting import fit_driver
from ecodrive.bus.logs.logged_trips import measure_logged_trips
from ecodrive.bus.pacing import ConditionedPolicy, find_closest_pace
from ecodrive.bus.reporting.measurements import SimulatedRuns, simulate_runs
from ecodrive.bus.reporting.savings import (
    EQUAL_TIME_TOLERANCE_PCT,
    LogErrors,
    Saving,
    compute_log_errors,
    compute_saving,
    list_extrapolation_obstacles,
)
from ecodrive.bus.scenario import Scenario
from ecodrive.core.controller import Controller
from ecodrive.sim.features import Feature

MAX_TUNING_ATTEMPTS = 4
# If no driver meets a trip time, it is multiplied by these in turn.
TIME_RELAXATION_FACTORS = (1, 1.0025, 1.005, 1.01, 1.02, 1.04, 1.08, 1.16, 1.32)
LAST_TIME_RELAXATION_FACTOR = 10


class LogFindings(NamedTuple):
    """What the report finds only with logs.

    Attributes:
        trips: The ``time_s`` and ``energy_kwh`` of each logged trip.
        saving: The saving against the fitted driver.
        errors: The fitted driver's errors against ``trips``.
    """

    trips: pd.DataFrame
    saving: Saving
    errors: LogErrors


class Findings(NamedTuple):
    """All figures of the route report.

    Attributes:
        policy_runs: The runs of the policy, at the logged pace if `is_pace_set`.
        is_pace_set: Whether the policy's weight of time was chosen for the logged pace.
        tuned_saving: The saving against the best tuned driver.
        logged: The comparison with the logs, if there are any.
    """

    policy_runs: SimulatedRuns
    is_pace_set: bool
    tuned_saving: Saving
    logged: LogFindings | None

    @property
    def savings(self) -> dict[str, Saving]:
        """The savings against the ``"fitted"`` and the ``"tuned"`` driver. The first is the headline."""
        fitted = {"fitted": self.logged.saving} if self.logged else {}
        return fitted | {"tuned": self.tuned_saving}

    @property
    def headline(self) -> Saving:
        """The saving against the fitted driver or, without logs, against the tuned one."""
        return self.logged.saving if self.logged else self.tuned_saving

    @property
    def extrapolation_obstacles(self) -> list[str]:
        """The reasons against a yearly saving, as sentences."""
        return list_extrapolation_obstacles(self.logged.saving, self.logged.errors) if self.logged else []

    @property
    def runs_by_title(self) -> dict[str, SimulatedRuns]:
        """The runs of the policy and of each driver, by the name that the page shows."""
        drivers = {f"{name.capitalize()} driver": saving.driver_runs for name, saving in self.savings.items()}
        return {"Policy": self.policy_runs} | drivers


def collect_findings(
    policy: Controller,
    scenarios: Sequence[Scenario],
    bus: Bus,
    logs: pd.DataFrame | None,
    features: Sequence[str | Feature],
) -> Findings:
    """Simulate the policy and the drivers on ``scenarios``.

    Raises:
        ValueError: If one of them does not finish every run, or ``logs`` has too few trips over the corridor.
    """
    corridor = scenarios[0].corridor
    simulate_policy = partial(simulate_runs, scenarios=scenarios, bus=bus, features=features)
    policy_runs = _check_finished("policy", simulate_policy(policy))
    trip_time_s = policy_runs.mean_time_s
    is_pace_set = False
    logged = None
    if logs is not None:
        trips = measure_logged_trips(logs, corridor, bus)
        fitted_runs = _check_finished("fitted driver", simulate_runs(fit_driver(logs, corridor, bus), scenarios, bus))
        if _is_time_conditioned(policy):
            pace = find_closest_pace(policy, fitted_runs.mean_time_s, lambda paced: simulate_policy(paced).mean_time_s)
            policy_runs = _check_finished("policy", simulate_policy(pace.policy))
            is_pace_set = True
        trip_time_s = max(policy_runs.mean_time_s, fitted_runs.mean_time_s)
        logged = LogFindings(trips, compute_saving(policy_runs, fitted_runs), compute_log_errors(fitted_runs, trips))

    tuned_runs = _check_finished("tuned driver", _simulate_tuned_driver(trip_time_s, scenarios, bus))
    return Findings(policy_runs, is_pace_set, compute_saving(policy_runs, tuned_runs), logged)


def _is_time_conditioned(policy: Controller) -> TypeGuard[ConditionedPolicy]:
    try:
        cast(ConditionedPolicy, policy).fix_features(time_kw=0)
    except AttributeError, TypeError, ValueError:
        return False
    return True


def _simulate_tuned_driver(time_s: float, scenarios: Sequence[Scenario], bus: Bus) -> SimulatedRuns:
    """Return the runs of the tuned driver whose mean trip time on ``scenarios`` is nearest to ``time_s``.

    `tune_baseline` estimates trip times on its own runs, so each attempt corrects the request by the remaining error.
    """
    simulate_driver = cache(partial(simulate_runs, scenarios=scenarios, bus=bus))
    attempts = []
    requested_time_s = time_s
    for _ in range(MAX_TUNING_ATTEMPTS):
        runs = simulate_driver(_tune_nearest_baseline(requested_time_s, scenarios[0].corridor, bus))
        attempts.append(runs)
        error_s = runs.mean_time_s - time_s
        if not runs.results.finished.all() or 100 * abs(error_s) / time_s < EQUAL_TIME_TOLERANCE_PCT / 2:
            break
        requested_time_s = max(requested_time_s - error_s, time_s / 2)
    return min(attempts, key=lambda runs: abs(runs.mean_time_s - time_s))


def _tune_nearest_baseline(time_s: float, corridor: Corridor, bus: Bus) -> Driver:
    """Return the result of `tune_baseline`, or about the fastest driver if none is as fast as ``time_s``."""
    for factor in TIME_RELAXATION_FACTORS:
        with suppress(ValueError):
            return tune_baseline(factor * time_s, corridor, bus)
    return tune_baseline(LAST_TIME_RELAXATION_FACTOR * time_s, corridor, bus)


def _check_finished(name: str, runs: SimulatedRuns) -> SimulatedRuns:
    unfinished_count = (~runs.results.finished).sum()
    if unfinished_count:
        raise ValueError(
            f"The {name} did not finish {unfinished_count} of {len(runs.results)} runs, so there is no saving to report"
        )
    return runs
