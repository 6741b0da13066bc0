"""The results in the route report, as HTML."""

from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.reporting.elements import render_paragraph, render_strong, render_table
from ecodrive.bus.reporting.figures import render_saving_figure
from ecodrive.bus.reporting.findings import Findings
from ecodrive.bus.reporting.measurements import get_segment_boundaries_m
from ecodrive.bus.reporting.savings import EQUAL_TIME_TOLERANCE_PCT, MAX_LOG_ERROR_PCT, Saving

METRIC_TITLES = {
    "energy_kwh": "Energy (kWh)",
    "time_s": "Trip time (s)",
    "peak_acceleration_mps2": "Peak acceleration (m/s²)",
    "peak_braking_mps2": "Peak braking (m/s²)",
    "peak_jerk_mps3": "Peak jerk (m/s³)",
    "rms_jerk_mps3": "RMS jerk (m/s³)",
    "harsh_driving_s": "Time beyond ±1.5 m/s² (s)",
    "halts": "Halts, with those at stops",
    "midblock_stops": "Mid-block stops",
    "extra_dwell_s": "Extra dwell (s)",
    "violations": "Violations",
}


class Tariff(NamedTuple):
    """What converts a saving per trip into money per year."""

    trips_per_year: float
    price_per_kwh: float
    currency: str


def render_headline(findings: Findings, tariff: Tariff) -> str:
    """Return the savings against the drivers, and the yearly saving or the reasons against one."""
    tuned_html = _render_saving(findings.tuned_saving, "the best tuned rule-based driver")
    if findings.tuned_saving.is_policy_slower:
        tuned_html += render_paragraph("That driver is quicker because no slower one was found to use less energy.")
    yearly_html = _render_yearly_saving(findings, tariff)
    if findings.logged is None:
        note = "No logs were given, so the baseline is the best tuned driver. Nothing is claimed against real drivers."
        return f'<div class="lead">\n{tuned_html}{yearly_html}</div>\n{render_paragraph(note)}'

    fitted_html = _render_saving(findings.logged.saving, "a driver fitted to the logs")
    if findings.is_pace_set:
        note = "The policy's weight of time was set as close to the fitted driver's trip time as its range allows."
    else:
        note = "The pace of this policy cannot be set, so it drives at its own."
    return f'<div class="lead">\n{fitted_html}{yearly_html}</div>\n{tuned_html}{render_paragraph(note)}'


def render_metrics(findings: Findings) -> str:
    """Return the table of each controller's means per trip."""
    means = {title: runs.results[list(METRIC_TITLES)].mean() for title, runs in findings.runs_by_title.items()}
    return render_table(pd.DataFrame(means).rename(index=METRIC_TITLES).reset_index(names="Mean per trip"))


def render_log_check(findings: Findings, bus: Bus) -> str:
    """Return how well the energy model and the fitted driver reproduce the logs."""
    if bus.held_out_error_pct is None:
        calibration = "The bus is not calibrated: its parameters are assumed."
    else:
        calibration = (
            f"On logs left out of its calibration, the bus's energy per log is off by {bus.held_out_error_pct:.1f}% "
            "on average."
        )
    if findings.logged is None:
        return render_paragraph(f"Without logs, the simulation was not checked against real trips. {calibration}")

    trips, saving, errors = findings.logged
    results_by_title = {"Logged drivers": trips, "Fitted driver (simulated)": saving.driver_runs.results}
    table = pd.DataFrame(
        {
            "": title,
            "Trips": len(results),
            "Energy (kWh)": results.energy_kwh.mean(),
            "Trip time (s)": results.time_s.mean(),
        }
        for title, results in results_by_title.items()
    )
    agreement = (
        f"The fitted driver differs from the logged trips by {errors.time_pct:+z.1f}% in time and "
        f"{errors.energy_pct:+z.1f}% in energy. A yearly saving requires both to be within {MAX_LOG_ERROR_PCT:g}%. "
        "These are the trips that it was fitted to. Their energy is adjusted to the assumed load and weather."
    )
    return (
        render_paragraph(agreement)
        + render_table(table)
        + render_paragraph(calibration)
        + render_paragraph(_describe_unpaired_saving(findings.policy_runs.results, trips))
    )


def render_segments(findings: Findings, corridor: Corridor) -> str:
    """Return the plot and the table of the headline saving between consecutive stops."""
    driver_cumulative_kwh = findings.headline.driver_runs.cumulative_kwh
    saved_cumulative_kwh = driver_cumulative_kwh - findings.policy_runs.cumulative_kwh

    boundaries_m = get_segment_boundaries_m(corridor)
    stop_names = dict(zip(corridor.stops_m, corridor.stop_names, strict=False))
    labels = [stop_names.get(position_m, f"{position_m:,.0f} m") for position_m in boundaries_m]
    table = pd.DataFrame(
        {
            "From": labels[:-1],
            "To": labels[1:],
            "Length (m)": np.diff(boundaries_m).round().astype(int),
            f"{'Fitted' if findings.logged else 'Tuned'} driver (kWh)": np.diff(driver_cumulative_kwh),
            "Saved (kWh)": np.diff(saved_cumulative_kwh),
        }
    )
    html = render_saving_figure(corridor, saved_cumulative_kwh) + render_table(table)
    if findings.headline.waiting_s:
        html += render_paragraph(
            f"Of the {saved_cumulative_kwh[-1]:.2f} kWh saved on the way, the policy's wait at the end of the route "
            f"uses {findings.headline.waiting_kwh:.2f} kWh."
        )
    return html


def _render_saving(saving: Saving, driver_text: str) -> str:
    timing = " at equal trip time."
    if saving.is_policy_slower:
        timing = f", and takes {saving.time_change_pct:.1f}% longer."
    elif saving.time_change_pct < -EQUAL_TIME_TOLERANCE_PCT:
        timing += (
            f" It arrives {saving.waiting_s:,.0f} s earlier, and the {saving.waiting_kwh:.2f} kWh of auxiliary load "
            "for that wait are deducted."
        )
    if saving.interval_pct[0] < 0:
        timing += " The saving is negative: the policy uses more energy than this driver."
    saving_html = render_strong(_format_interval(saving.interval_pct, "z.1f", "%"))
    return f"<p>Against {driver_text}, the policy saves {saving_html}{escape(timing)}</p>\n"


def _render_yearly_saving(findings: Findings, tariff: Tariff) -> str:
    if reasons := findings.extrapolation_obstacles:
        return f"<p>{render_strong('No yearly saving is given.')} {escape(' '.join(reasons))}</p>\n"
    yearly_kwh = findings.headline.interval_kwh * tariff.trips_per_year
    currency_suffix = f" {tariff.currency}".rstrip()
    energy_html = render_strong(_format_interval(yearly_kwh, "z,.0f", " kWh"))
    money_html = render_strong(_format_interval(yearly_kwh * tariff.price_per_kwh, "z,.0f", currency_suffix))
    basis = f"{tariff.trips_per_year:,.0f} trips a year at {tariff.price_per_kwh:g}{currency_suffix} per kWh"
    return f"<p>That is {energy_html} a year, worth {money_html}, for {escape(basis)}.</p>\n"


def _describe_unpaired_saving(policy_results: pd.DataFrame, trips: pd.DataFrame) -> str:
    """Return the direct comparison with the logged trips, with Welch's confidence interval."""
    interval_kwh = stats.ttest_ind(trips.energy_kwh, policy_results.energy_kwh, equal_var=False).confidence_interval()
    saving_pct = 100 * np.array([np.mean(interval_kwh), *interval_kwh]) / abs(trips.energy_kwh.mean())
    time_change_pct = 100 * (policy_results.time_s.mean() / trips.time_s.mean() - 1)
    return (
        f"Directly against the logged trips, the simulated policy saves {_format_interval(saving_pct, 'z.1f', '%')}"
        f", and its trip time differs by {time_change_pct:+z.1f}%. These trips are not paired, and the figure includes "
        "the simulation's error, so no other figure rests on it."
    )


def _format_interval(values: np.ndarray, format_spec: str, unit: str) -> str:
    """Return the text of ``(estimate, low, high)``."""
    estimate, low, high = (format(value, format_spec) for value in values)
    return f"{estimate}{unit} (95% interval {low} to {high})"
