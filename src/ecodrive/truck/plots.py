"""Plots of the tables that `trace` returns."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ecodrive.core.plotting import Tables, decorate_axes, get_figure_and_axes, label_tables
from ecodrive.truck.components import Engine
from ecodrive.truck.config import Truck
from ecodrive.truck.vehicle_selection import select_engine

# As multiples of the minimum BSFC.
_BSFC_CONTOUR_LEVELS = np.array([1.005, 1.015, 1.03, 1.06, 1.1, 1.2, 1.4])


def plot_soc(traces: Tables, ax: Axes | None = None) -> Figure:
    """Plot the SOC over time, with the first trace's speed in the background.

    Args:
        traces: One trace, or several by name.
        ax: The axes to draw in. None creates a figure.

    Returns:
        The figure that holds the axes.
    """
    figure, ax = get_figure_and_axes(ax)
    tables = _label_traces(traces)
    first_table = next(iter(tables.values()))
    speed_ax = ax.twinx()
    speed_ax.fill_between(first_table.time_s / 60, first_table.speed_mps * 3.6, color="0.9", linewidth=0)
    speed_ax.set(ylabel="Speed (km/h, grey)", ylim=(0, None), zorder=ax.zorder - 1)
    ax.patch.set_visible(False)
    for label, table in tables.items():
        ax.plot(table.time_s / 60, 100 * table.soc, label=label)
    decorate_axes(ax, "Time (min)", "SOC (%)")
    return figure


def plot_engine(trace: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Plot the engine's speed and torque over time.

    Args:
        trace: One trace.
        ax: The axes to draw in. None creates a figure.

    Returns:
        The figure that holds the axes.
    """
    figure, ax = get_figure_and_axes(ax)
    ax.plot(trace.time_s / 60, trace.engine_rpm, linewidth=0.8, label="Speed")
    ax.plot(trace.time_s / 60, trace.engine_nm, linewidth=0.8, label="Torque")
    if _has_exact_preview(trace):
        ax.set_title("With exact preview", fontsize="medium")
    decorate_axes(ax, "Time (min)", "Engine speed (rpm) and torque (Nm)")
    return figure


def plot_operating_points(traces: Tables, truck: Truck | None = None, ax: Axes | None = None) -> Figure:
    """Plot the engine's operating point in each second on its map of brake-specific fuel consumption (BSFC).

    Args:
        traces: One trace, or several by name.
        truck: The vehicle whose map is drawn. The default is the one in the traces' ``attrs``, or else ``Truck()``.
        ax: The axes to draw in. None creates a figure.

    Returns:
        The figure that holds the axes.

    Raises:
        ValueError: If ``truck`` is None and the traces come from different engines.
    """
    tables = _label_traces(traces)
    engine = select_engine(truck, tables.values())
    figure, ax = get_figure_and_axes(ax, (7, 5))
    _draw_bsfc_map(ax, engine)
    for label, table in tables.items():
        running_rows = table[table.engine_on > 0]
        ax.scatter(running_rows.engine_rpm, running_rows.engine_nm, s=10, alpha=0.5, label=label)
    ax.set_title("BSFC (g/kWh)", fontsize="medium")
    decorate_axes(ax, "Engine speed (rpm)", "Torque (Nm)")
    return figure


def _label_traces(traces: Tables) -> dict[str, pd.DataFrame]:
    """Return the traces by legend label. A label says so if its controller could know the true future."""
    return {
        f"{label} (exact preview)".lstrip() if _has_exact_preview(table) else label: table
        for label, table in label_tables(traces).items()
    }


def _has_exact_preview(trace: pd.DataFrame) -> bool:
    return "preview" in trace and bool((trace["preview"] == "exact").any())


def _draw_bsfc_map(ax: Axes, engine: Engine) -> None:
    """Draw the BSFC contours and the full-load curve."""
    # The minimum torque is left out, since BSFC is infinite at zero torque.
    torques_nm = np.linspace(engine.min_torque_nm, engine.max_torque_nm, 60, axis=1)[:, 1:]
    speeds_rpm = np.broadcast_to(engine.speeds_rpm[:, None], torques_nm.shape)
    bsfc_g_per_kwh = engine.bsfc_g_per_kwh(speeds_rpm, torques_nm)
    levels = np.round(bsfc_g_per_kwh.min() * _BSFC_CONTOUR_LEVELS)
    contours = ax.contour(speeds_rpm, torques_nm, bsfc_g_per_kwh, levels, colors="0.55", linewidths=0.7)
    ax.clabel(contours, fontsize="small")
    ax.plot(engine.speeds_rpm, engine.max_torque_nm, color="black")
