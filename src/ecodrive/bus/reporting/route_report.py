"""Assemble and write the route report."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd

from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor
from ecodrive.bus.evaluation.results import MAX_RUN_COUNT
from ecodrive.bus.evaluation.rollouts import draw_paired_scenarios, resolve_bus
from ecodrive.bus.reporting import sections
from ecodrive.bus.reporting.assumptions import render_assumptions
from ecodrive.bus.reporting.figures import render_run_figures
from ecodrive.bus.reporting.findings import Findings, collect_findings
from ecodrive.bus.reporting.template import PAGE_TEMPLATE
from ecodrive.core.controller import Controller
from ecodrive.core.serialization import PathLike
from ecodrive.core.validation import check_float, check_int
from ecodrive.sim.features import Feature


def report(
    path: PathLike,
    policy: Controller,
    corridor: Corridor,
    *,
    trips_per_year: float,
    price_per_kwh: float,
    currency: str = "",
    bus: Bus | None = None,
    logs: pd.DataFrame | None = None,
    runs: int = 100,
    seed: int = 0,
    features: Sequence[str | Feature] = (),
) -> pd.DataFrame:
    """Write what a policy saves on a route, against simulated drivers with the same mean trip time.

    With ``logs``, the headline is the saving against `fit_driver` at the logged pace, and the saving against
    `tune_baseline` stands beside it. There is no yearly saving if the fitted driver misses the logged time or energy by
    over 5%, or if the policy cannot keep its pace. Without ``logs``, the headline is against `tune_baseline`.

    Args:
        path: The HTML file to write.
        policy: A policy or a baseline. With ``logs``, a time-conditioned policy is set to the logged pace.
        corridor: The route.
        trips_per_year: The whole fleet's trips over this corridor.
        price_per_kwh: The price of energy, in ``currency``.
        currency: The label of amounts of money.
        bus: The vehicle, ideally from `calibrate`, whose error the report then states. The default is the one that
            the policy was trained on, or else ``Bus()``.
        logs: A table from `read_logs`, with trips between the corridor's ``ends``.
        runs: The number of paired runs, at least 2.
        seed: The seed of those runs.
        features: As in `evaluate`.

    Returns:
        The savings, with one row per driver. The first row is the headline.

    Raises:
        ValueError: If the policy does not finish every run, or ``logs`` has fewer than two trips over the corridor.
    """
    check_float("trips_per_year", trips_per_year, 0)
    check_float("price_per_kwh", price_per_kwh, 0)
    check_int("runs", runs, 2, MAX_RUN_COUNT)
    bus = resolve_bus(bus, [policy])
    scenarios = draw_paired_scenarios(corridor, bus, range(runs), seed)
    corridor = scenarios[0].corridor
    findings = collect_findings(policy, scenarios, bus, logs, features)

    page = PAGE_TEMPLATE.substitute(
        name=escape(str(corridor.name)),
        runs=runs,
        seed=seed,
        headline=sections.render_headline(findings, sections.Tariff(trips_per_year, price_per_kwh, currency)),
        metrics=sections.render_metrics(findings),
        log_check=sections.render_log_check(findings, bus),
        run_figures=render_run_figures(findings, corridor),
        segments=sections.render_segments(findings, corridor),
        assumptions=render_assumptions(findings, corridor, bus, features),
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(page, "utf-8")
    return _build_summary(findings, trips_per_year)


def _build_summary(findings: Findings, trips_per_year: float) -> pd.DataFrame:
    rows = []
    for name, saving in findings.savings.items():
        saving_pct, low_pct, high_pct = saving.interval_pct
        has_yearly_saving = saving is findings.headline and not findings.extrapolation_obstacles
        errors = findings.logged.errors if findings.logged and name == "fitted" else None
        rows.append(
            {
                "driver": name,
                "energy_kwh": saving.driver_runs.results.energy_kwh.mean(),
                "time_s": saving.driver_runs.mean_time_s,
                "saving_pct": saving_pct,
                "saving_low_pct": low_pct,
                "saving_high_pct": high_pct,
                "time_change_pct": saving.time_change_pct,
                "yearly_kwh": saving.interval_kwh[0] * trips_per_year if has_yearly_saving else np.nan,
                "time_error_pct": errors.time_pct if errors else np.nan,
                "energy_error_pct": errors.energy_pct if errors else np.nan,
            }
        )
    return pd.DataFrame(rows)
