"""What all plots share."""

from collections.abc import Mapping

import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

type Tables = pd.DataFrame | Mapping[str, pd.DataFrame]

_ZERO_WIDTH_SPACE = "\u200b"


def get_figure_and_axes(ax: Axes | None, size_inches: tuple[float, float] = (8, 3.8)) -> tuple[Figure, Axes]:
    """Return ``ax`` with its figure, or a new figure with one axes if ``ax`` is None."""
    if ax is None:
        ax = plt.subplots(figsize=size_inches, layout="constrained")[1]
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure, ax


def label_tables(tables: Tables) -> dict[str, pd.DataFrame]:
    """Return one table, or several by name, as a mapping from legend labels to tables."""
    if isinstance(tables, pd.DataFrame):
        return {"": tables}
    return {escape_label(name): table for name, table in tables.items()}


def escape_label(name: object) -> str:
    """Return a label that matplotlib shows literally. It reads ``$`` as math, and hides labels that start with _."""
    label = str(name).replace("$", r"\$")
    return _ZERO_WIDTH_SPACE + label if label.startswith("_") else label


def decorate_axes(ax: Axes, x_label: str, y_label: str) -> None:
    """Add axis labels, a grid and, if anything is labelled, a legend."""
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.grid(alpha=0.25)
    if ax.get_legend_handles_labels()[1]:
        ax.legend(fontsize="small")
