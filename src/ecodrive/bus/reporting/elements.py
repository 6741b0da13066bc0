"""HTML elements whose text is always escaped."""

import base64
import io
from html import escape

import pandas as pd
from matplotlib.figure import Figure

FIGURE_DPI = 130


def render_paragraph(text: str) -> str:
    """Return ``text`` as a paragraph."""
    return f"<p>{escape(text)}</p>\n"


def render_strong(text: str) -> str:
    """Return ``text`` in bold."""
    return f"<strong>{escape(text)}</strong>"


def render_table(table: pd.DataFrame) -> str:
    """Return ``table`` without its index. Floats have two decimals."""
    with pd.option_context("display.max_colwidth", None):
        return table.to_html(index=False, border=0, escape=True, float_format="{:z,.2f}".format) + "\n"


def render_details(summary: str, content_html: str) -> str:
    """Return a collapsed section."""
    return f"<details><summary>{escape(summary)}</summary>\n{content_html}</details>\n"


def render_figure(figure: Figure, description: str) -> str:
    """Return ``figure`` as an embedded PNG, with ``description`` as its alternative text."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=FIGURE_DPI)
    return (
        f'<img src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}" alt="{escape(description)}">\n'
    )
