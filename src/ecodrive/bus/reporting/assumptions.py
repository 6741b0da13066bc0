"""The assumptions of the route report, as HTML."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass

import numpy as np
import pandas as pd

from ecodrive.bus.config import Bus
from ecodrive.bus.corridors import Corridor, Signal
from ecodrive.bus.reporting.elements import render_details, render_table
from ecodrive.bus.reporting.findings import Findings
from ecodrive.core.controller import Controller, get_controller_spec
from ecodrive.sim.features import Feature

KMH_PER_MPS = 3.6


def render_assumptions(findings: Findings, corridor: Corridor, bus: Bus, features: Sequence[str | Feature]) -> str:
    """Return a summary of what the simulation assumes, and the full tables of the bus, the signals and the stops."""
    assumptions = _describe_route(corridor) | _describe_bus(bus, corridor) | _describe_controllers(findings, features)
    html = _render_mapping(assumptions, "Subject", "Assumption")
    bus_parameters = {name: f"{value:,.5g}" for name, value in asdict(bus).items() if value is not None}
    html += render_details("All parameters of the bus", _render_mapping(bus_parameters, "Parameter", "Value"))
    if corridor.signals:
        html += render_details("All signals", render_table(pd.DataFrame(map(_describe_signal, corridor.signals))))
    if corridor.stops_m:
        html += render_details("All stops", render_table(_build_stop_table(corridor)))
    return html


def _describe_route(corridor: Corridor) -> dict[str, str]:
    limits_kmh = KMH_PER_MPS * corridor.limit_at(np.array([0, *(start_m for start_m, _ in corridor.speed_limits)]))
    grades_pct = 100 * corridor.grade_at(np.array([0, *(start_m for start_m, _ in corridor.grades)]))
    return {
        "Route": f"{corridor.length_m:,.0f} m, without pedestrians. Turns appear only as speed limits",
        "Speed limits": f"{_format_range(limits_kmh, '.0f')} km/h",
        "Grades": f"{_format_range(grades_pct, '.1f')}%",
        "Stops": (
            f"{len(corridor.stops_m)}, all served on every trip. Dwell times are log-normal, with a standard deviation "
            f"of {corridor.dwell_spread:.2f} in their logarithm"
        ),
        "Signals": _summarise_signals(corridor.signals),
        "Traffic": f"{corridor.traffic_per_h:g} cars an hour in each lane, at all times of day",
        "Load": f"{_format_range(np.array(corridor.passengers), 'd')} passengers, drawn again at each stop",
        "Weather": f"{corridor.temperature_c:g} °C all year",
    }


def _summarise_signals(signals: Sequence[Signal]) -> str:
    if not signals:
        return "None"
    text = f"{len(signals)} with fixed timing and no bus priority."
    if estimated_count := sum(signal.estimated for signal in signals):
        text += f" The positions and timings of {estimated_count} are estimated from logged halts, and not measured."
    if random_offset_count := sum(signal.offset_s is None for signal in signals):
        text += f" The offsets of {random_offset_count} are random in each run."
    v2i_count = sum(signal.v2i for signal in signals)
    return f"{text} {v2i_count} are assumed to send their timing to the bus (SPaT), with distance-dependent loss"


def _describe_signal(signal: Signal) -> dict[str, str]:
    spat_text = f"Within ±{signal.timing_error_s:g} s" if signal.timing_error_s else "Exact"
    return {
        "Position (m)": f"{signal.position_m:,.0f}",
        "Cycle (s)": f"{signal.cycle_s:g}",
        "Green (s)": f"{signal.green_s:g}",
        "Yellow (s)": f"{signal.yellow_s:g}",
        "Offset (s)": "Random" if signal.offset_s is None else f"{signal.offset_s:g}",
        "SPaT": spat_text if signal.v2i else "None",
        "Timing": "Estimated" if signal.estimated else "Given",
    }


def _build_stop_table(corridor: Corridor) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Stop": corridor.stop_names or range(1, len(corridor.stops_m) + 1),
            "Position (m)": [f"{position_m:,.0f}" for position_m in corridor.stops_m],
            "Median dwell (s)": np.asarray(corridor.dwell_s, float),
        }
    )


def _describe_bus(bus: Bus, corridor: Corridor) -> dict[str, str]:
    return {
        "Bus": f"{bus.mass_kg:,.0f} kg empty, {bus.max_power_kw:.0f} kW, {bus.drive_efficiency:.0%} efficient",
        "Regeneration": f"{bus.regen_efficiency:.0%} efficient, up to {bus.max_regen_kw:.0f} kW",
        "Auxiliaries": f"{bus.auxiliary_kw_at(corridor.temperature_c):.1f} kW on average",
        "Comfort limits": (
            f"Acceleration up to {bus.max_acceleration_mps2:.2f} m/s² and braking up to "
            f"{bus.service_braking_mps2:.2f} m/s², for the policy and the drivers. The safety layer brakes harder only "
            "for a late yellow or a car"
        ),
        "Energy": "At the battery, without charging losses",
    }


def _describe_controllers(findings: Findings, features: Sequence[str | Feature]) -> dict[str, str]:
    policy = findings.policy_runs.controller
    descriptions = {title: _describe_controller(runs.controller) for title, runs in findings.runs_by_title.items()}
    descriptions["Policy"] += ". It is followed exactly, on every trip"
    spec = get_controller_spec(policy)
    feature_names = spec.features if spec else [getattr(feature, "name", feature) for feature in features]
    if feature_names:
        descriptions["The policy's inputs"] = ", ".join(map(str, feature_names))
    return descriptions


def _describe_controller(controller: Controller) -> str:
    """Return the class name, with the fields of a dataclass or the fixed features of a policy."""
    parameters = vars(controller) if is_dataclass(controller) else getattr(controller, "fixed_features", {})
    texts = [
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in parameters.items()
        if isinstance(value, int | float)
    ]
    name = type(controller).__name__
    return f"{name}({', '.join(texts)})" if texts else name


def _format_range(values: np.ndarray, format_spec: str) -> str:
    low, high = format(values.min(), format_spec), format(values.max(), format_spec)
    return low if low == high else f"{low} to {high}"


def _render_mapping(mapping: Mapping[str, str], key_title: str, value_title: str) -> str:
    return render_table(pd.DataFrame(mapping.items(), columns=[key_title, value_title]))
