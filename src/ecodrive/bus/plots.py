"""Plots of the tables of `trace` and `evaluate`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ecodrive.core.plotting import Tables, decorate_axes, escape_label, get_figure_and_axes, label_tables

# These avoid the colours of the signal phases.
CONTROLLER_COLORS = ("tab:blue", "black", "tab:purple", "tab:brown", "tab:cyan", "tab:pink")


def plot_time_space(traces: Tables, ax: Axes | None = None) -> Figure:
    """Plot the time-space diagram, with the signal phases as bars and the stops as dotted lines.

    Args:
        traces: A table from `trace`, or several of the same run by name.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The figure.
    """
    figure, ax = _plot_columns(traces, "time_s", "position_m", ax)
    tables = list(label_tables(traces).values())
    end_time_s = max(table.time_s.iloc[-1] for table in tables)
    for position_m, cycle_s, green_s, red_start_s, offset_s in tables[0].attrs["signals"]:
        cycle_starts_s = np.arange(offset_s % cycle_s - cycle_s, end_time_s, cycle_s)
        positions_m = np.full(len(cycle_starts_s), position_m)
        phases = {"tab:green": (0, green_s), "gold": (green_s, red_start_s), "tab:red": (red_start_s, cycle_s)}
        for color, (start_s, end_s) in phases.items():
            ax.hlines(positions_m, cycle_starts_s + start_s, cycle_starts_s + end_s, color, linewidth=3, zorder=1)
    ax.hlines(tables[0].attrs["stops_m"], 0, end_time_s, colors="0.6", linestyles="dotted", linewidth=1)
    ax.set_xlim(0, end_time_s)
    decorate_axes(ax, "Time (s)", "Position (m)")
    return figure


def plot_speed(traces: Tables, ax: Axes | None = None) -> Figure:
    """Plot the speed against the position.

    Args:
        traces: A table from `trace`, or several by name.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The figure.
    """
    figure, ax = _plot_columns(traces, "position_m", "speed_mps", ax)
    decorate_axes(ax, "Position (m)", "Speed (m/s)")
    return figure


def plot_energy(traces: Tables, ax: Axes | None = None) -> Figure:
    """Plot the cumulative energy against the position.

    Args:
        traces: A table from `trace`, or several by name.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The figure.
    """
    figure, ax = _plot_columns(traces, "position_m", "energy_kwh", ax)
    decorate_axes(ax, "Position (m)", "Energy so far (kWh)")
    return figure


def plot_trade_off(results: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Plot each controller's mean energy against its mean trip time, with standard errors.

    Args:
        results: A table from `evaluate`.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The figure.
    """
    figure, ax = get_figure_and_axes(ax, (6, 4.5))
    for name, runs in results.groupby("controller", sort=False):
        ax.errorbar(
            runs.time_s.mean(skipna=False),
            runs.energy_kwh.mean(skipna=False),
            xerr=runs.time_s.sem(),
            yerr=runs.energy_kwh.sem(),
            fmt="o",
            capsize=3,
            label=escape_label(name),
        )
    decorate_axes(ax, "Trip time (s)", "Energy (kWh)")
    return figure


def _plot_columns(traces: Tables, x_column: str, y_column: str, ax: Axes | None) -> tuple[Figure, Axes]:
    figure, ax = get_figure_and_axes(ax)
    ax.set_prop_cycle(color=CONTROLLER_COLORS)
    for label, table in label_tables(traces).items():
        ax.plot(table[x_column], table[y_column], label=label)
    return figure, ax
