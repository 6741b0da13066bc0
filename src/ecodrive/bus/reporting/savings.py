"""The saving against a driver at equal trip time, and the conditions for extrapolating it to a year."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ecodrive.bus.evaluation.comparison import compare
from ecodrive.bus.reporting.measurements import SimulatedRuns

# Mean trip times within this percentage count as equal.
EQUAL_TIME_TOLERANCE_PCT = 0.5
# The fitted driver must be this close to the logged means of time and energy.
MAX_LOG_ERROR_PCT = 5.0


class Saving(NamedTuple):
    """The policy's saving against one driver.

    Attributes:
        driver_runs: The driver's runs.
        interval_pct: The saving, and the low and high ends of its 95% confidence interval.
        time_change_pct: The policy's mean trip time relative to the driver's.
        waiting_s: How much earlier the policy arrives on average, or 0.
        waiting_kwh: The mean auxiliary energy of that wait, which is deducted from the saving.
    """

    driver_runs: SimulatedRuns
    interval_pct: np.ndarray
    time_change_pct: float
    waiting_s: float
    waiting_kwh: float

    @property
    def interval_kwh(self) -> np.ndarray:
        """``interval_pct`` as energy per trip."""
        return self.interval_pct / 100 * abs(self.driver_runs.results.energy_kwh.mean())

    @property
    def is_policy_slower(self) -> bool:
        """Whether the policy's mean trip time exceeds the driver's by more than the tolerance."""
        return self.time_change_pct > EQUAL_TIME_TOLERANCE_PCT


class LogErrors(NamedTuple):
    """The fitted driver's simulated means relative to the logged ones."""

    time_pct: float
    energy_pct: float


def compute_saving(policy_runs: SimulatedRuns, driver_runs: SimulatedRuns) -> Saving:
    """Compare paired runs. A policy that arrives earlier pays the auxiliary load until the driver's mean trip time."""
    waiting_s = max(driver_runs.mean_time_s - policy_runs.mean_time_s, 0.0)
    results = policy_runs.results
    waiting_kwh = results.auxiliary_kwh / results.time_s * waiting_s
    policy_results = results.assign(controller="policy", energy_kwh=results.energy_kwh + waiting_kwh)
    driver_results = driver_runs.results.assign(controller="driver")
    changes = compare(pd.concat([policy_results, driver_results]), "driver", ["energy_kwh"]).iloc[0]
    # A saving is a negative change, so the interval's ends swap. Downhill, the driver's energy may be negative.
    changes_pct = changes[["change_pct", "change_high_pct", "change_low_pct"]].to_numpy(float)
    interval_pct = -np.sign(driver_results.energy_kwh.mean()) * changes_pct
    time_change_pct = 100 * (policy_runs.mean_time_s / driver_runs.mean_time_s - 1)
    return Saving(driver_runs, interval_pct, time_change_pct, waiting_s, float(waiting_kwh.mean()))


def compute_log_errors(fitted_runs: SimulatedRuns, logged_results: pd.DataFrame) -> LogErrors:
    """Return the errors of the fitted driver's mean trip time and energy."""
    return LogErrors(
        time_pct=100 * (fitted_runs.mean_time_s / logged_results.time_s.mean() - 1),
        energy_pct=100 * (fitted_runs.results.energy_kwh.mean() / logged_results.energy_kwh.mean() - 1),
    )


def list_extrapolation_obstacles(fitted_saving: Saving, errors: LogErrors) -> list[str]:
    """Return one sentence for each reason why the saving against the fitted driver gives no yearly saving."""
    reasons = [
        f"The simulation misses the logged {quantity} by {error_pct:+.1f}%, and the limit is {MAX_LOG_ERROR_PCT:g}%."
        for quantity, error_pct in (("trip time", errors.time_pct), ("energy", errors.energy_pct))
        if not abs(error_pct) <= MAX_LOG_ERROR_PCT
    ]
    if fitted_saving.is_policy_slower:
        reasons.append(
            f"The policy cannot keep the logged pace: it takes {fitted_saving.time_change_pct:.1f}% longer than the "
            "fitted driver, and slower driving saves energy by itself."
        )
    return reasons
