"""One look for every figure, and the way from a figure to bytes that repeat."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, YELLOW = PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#e69f00",
)
GREY = "#a0a0a0"
INK = "#333333"
PAGE_WIDTH = 7.0  # inches: a journal's two columns

_STYLE = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # journals ask for editable text
    "svg.fonttype": "none",
    "svg.hashsalt": "phoenix",
    "text.parse_math": False,  # a name with a $ in it is no formula
}
_NO_DATES: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(build: Callable[[], Figure], format: str) -> bytes:
    """Build a figure in our style, whatever the user's matplotlibrc says, and encode it."""
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # drawn as a box
        build().savefig(buffer, format=format, metadata=_NO_DATES.get(format))
    return buffer.getvalue()


def label(name: object, width: int = 24) -> str:
    """Fit a user's name into a figure. Control characters would make an SVG invalid."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= width else text[: width - 1] + "…"


def readable(table: pd.DataFrame) -> pd.Series:
    """Return each row's `gene_name` where it has one, and otherwise its `gene`."""
    genes = table["gene"].astype(str)
    return (
        table["gene_name"].where(table["gene_name"] != "", genes) if "gene_name" in table else genes
    )


def ranking(names: Iterable[object], width: float = 4.5) -> tuple[Figure, Axes]:
    """Return axes with one labelled row per name, the first on top, at y = 0, 1, ..."""
    labels = [label(name, int(width * 9)) for name in names]
    figure = Figure((width, 1.0 + 0.17 * max(len(labels), 4)))
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return figure, axes


def panels(count: int, columns: int = 3, height: float = 1.7) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels, in rows."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((max(PAGE_WIDTH * min(columns, 3) / 3, 4.0), rows * height + 0.6))
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def legend_below(figure: Figure, entries: dict[str, Any]) -> None:
    """Put a legend of text -> artist under the figure."""
    texts = [textwrap.fill(text, 40) for text in entries]
    columns = 2 if figure.get_figwidth() < PAGE_WIDTH else 4
    figure.legend(list(entries.values()), texts, loc="outside lower center", ncols=columns)
