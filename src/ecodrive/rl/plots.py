"""Learning curves."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ecodrive.core.plotting import Tables, decorate_axes, get_figure_and_axes, label_tables


def plot_learning(histories: Tables, column: str = "step_reward", ax: Axes | None = None) -> Figure:
    """Plot a column of what `train` returned against the env steps.

    Args:
        histories: The result of one run, or a mapping from names to results.
        column: The column to plot.
        ax: The axes to draw on. By default a new figure is made.
    """
    figure, ax = get_figure_and_axes(ax)
    for label, history in label_tables(histories).items():
        ax.plot(history.dropna(subset=column).set_index("step")[column], marker=".", label=label)
    decorate_axes(ax, "Env steps", column.replace("_", " ").capitalize())
    return figure
