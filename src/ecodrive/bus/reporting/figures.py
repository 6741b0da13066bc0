"""The figures of the route report, as HTML."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ecodrive.bus.corridors import Corridor
from ecodrive.bus.plots import plot_speed, plot_time_space
from ecodrive.bus.reporting.elements import render_figure, render_paragraph
from ecodrive.bus.reporting.findings import Findings
from ecodrive.bus.reporting.measurements import get_segment_boundaries_m
from ecodrive.core.plotting import decorate_axes

FIGURE_WIDTH_INCHES = 8
# The speed plot ends here, since single approaches are illegible on a longer axis.
MAX_SPEED_PLOT_LENGTH_M = 2_500


def render_run_figures(findings: Findings, corridor: Corridor) -> str:
    """Return the time-space diagram and the speed plot of run 0."""
    traces = {title: runs.first_trace for title, runs in findings.runs_by_title.items()}
    time_space_figure, time_space_ax = _create_axes(height_inches=5)
    plot_time_space(traces, time_space_ax)
    speed_figure, speed_ax = _create_axes(height_inches=3.2)
    plot_speed({title: trace[trace.position_m <= MAX_SPEED_PLOT_LENGTH_M] for title, trace in traces.items()}, speed_ax)
    for ax in (time_space_ax, speed_ax):
        ax.legend(fontsize="small", ncols=len(traces), loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)

    caption = "All meet the same signals, dwell times and cars. Bars are signal phases, and dotted lines are stops."
    if corridor.length_m > MAX_SPEED_PLOT_LENGTH_M:
        caption += f" The speed plot shows the first {MAX_SPEED_PLOT_LENGTH_M:,} m."
    return (
        render_paragraph(caption)
        + render_figure(time_space_figure, "Time-space diagram of the first run")
        + render_figure(speed_figure, "Speed along the route in the first run")
    )


def render_saving_figure(corridor: Corridor, saved_cumulative_kwh: np.ndarray) -> str:
    """Return the plot of the cumulative saving along the route."""
    figure, ax = _create_axes(height_inches=3)
    ax.plot(get_segment_boundaries_m(corridor) / 1e3, saved_cumulative_kwh, marker="o")
    decorate_axes(ax, "Position (km), with a mark at each stop", "Saved so far (kWh)")
    return render_figure(figure, "Energy saved so far, along the route")


def _create_axes(height_inches: float) -> tuple[Figure, Axes]:
    # A figure that pyplot does not manage is neither shown in a notebook nor kept in memory.
    figure = Figure((FIGURE_WIDTH_INCHES, height_inches), layout="constrained")
    return figure, figure.add_subplot()
