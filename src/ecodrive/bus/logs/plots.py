"""Plots of an `Analysis`, after Figures 2 to 4 of the bus paper."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ecodrive.bus.logs.analysis import Analysis
from ecodrive.core.plotting import decorate_axes, get_figure_and_axes
from ecodrive.core.units import STANDSTILL_SPEED_MPS


def plot_standing_power(analysis: Analysis, ax: Axes | None = None) -> Figure:
    """Plot the histogram of the power at a standstill, with the outliers that the auxiliary power omits.

    Args:
        analysis: The result of `analyse`.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The figure.
    """
    figure, ax = get_figure_and_axes(ax)
    rows = analysis.rows[(analysis.rows.speed_mps <= STANDSTILL_SPEED_MPS) & analysis.rows.in_service]
    samples_kw = [rows.power_kw[~rows.outlier], rows.power_kw[rows.outlier]]
    ax.hist(samples_kw, bins=80, stacked=True, log=True, label=["Kept", "Outliers"])
    ax.axvline(analysis.auxiliary_kw, color="black", label=f"Auxiliary power, {analysis.auxiliary_kw:.1f} kW")
    decorate_axes(ax, "Power (kW)", "Rows")
    return figure


def plot_power_distribution(analysis: Analysis, ax: Axes | None = None) -> Figure:
    """Plot the histograms of the power while moving and while standing.

    Args:
        analysis: The result of `analyse`.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The figure.
    """
    figure, ax = get_figure_and_axes(ax)
    rows = analysis.rows[analysis.rows.in_service]
    is_moving = rows.speed_mps > STANDSTILL_SPEED_MPS
    samples_kw = [rows.power_kw[is_moving], rows.power_kw[~is_moving]]
    ax.hist(samples_kw, bins=100, histtype="step", log=True, label=["Moving", "Standing"])
    decorate_axes(ax, "Power (kW)", "Rows")
    return figure


def plot_segment_profile(analysis: Analysis, ax: Axes | None = None) -> Figure:
    """Plot the mean power, its standard deviation and the halt count, from a stop to an intersection.

    Args:
        analysis: The result of `analyse`.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The figure.
    """
    figure, ax = get_figure_and_axes(ax)
    profile = analysis.profile
    halt_axes = ax.twinx()
    halt_axes.bar(profile.share, profile.halts, width=0.9 / len(profile), color="0.8")
    halt_axes.set(ylabel="Halts (grey)", zorder=ax.zorder - 1)
    ax.patch.set_visible(False)

    mean_kw = profile.mean_power_kw
    ax.fill_between(profile.share, mean_kw - profile.std_power_kw, mean_kw + profile.std_power_kw, alpha=0.2)
    ax.plot(profile.share, mean_kw, label=f"Pearson r = {analysis.pearson_r:.2f}, p = {analysis.p_value:.2g}")
    decorate_axes(ax, "Normalised distance", "Power (kW)")
    return figure
