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

from phoenix_cli.report.figures import Labels
from phoenix_cli.wording import count

PAGE_WIDTH = 7.0  # inches: a journal's two columns
NARROW = 4.8
MODE_NAMES = {"ko": "knock-out", "kd": "knock-down", "oe": "over-expression"}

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
_LINE = 0.14  # inches
# The letters that fit in an inch, and the look, of a title, the conditions and a failed verdict.
_HEADS: list[tuple[int, dict[str, Any]]] = [
    (11, {"size": 9, "weight": "bold"}),
    (15, {}),
    (15, {"color": "#8a3200", "bbox": {"facecolor": "#fdebdd", "edgecolor": "none", "pad": 3}}),
]

Builder = Callable[[pd.DataFrame, Labels], Figure]


def render(build: Builder, table: pd.DataFrame, labels: Labels, format: str) -> bytes:
    """Build a figure in our style, whatever the user's matplotlibrc says, and encode it."""
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # drawn as a box
        build(table, labels).savefig(buffer, format=format, metadata=_NO_DATES.get(format))
    return buffer.getvalue()


def titled(figure: Figure, title: str, labels: Labels) -> Figure:
    """Make room above the panels for the title, the conditions and any failed verdict."""
    width, body = figure.get_size_inches()
    blocks = [
        (textwrap.wrap(label(text, 600), int(width * letters)), style)
        for text, (letters, style) in zip((title, labels.about, labels.caveat), _HEADS, strict=True)
        if text
    ]
    heights = [_LINE * len(lines) + 0.06 + 0.1 * ("bbox" in style) for lines, style in blocks]
    top = total = body + sum(heights) + 0.06
    figure.set_size_inches(width, total)
    figure.set_layout_engine("constrained", rect=(0, 0, 1, body / total))
    for (lines, style), height in zip(blocks, heights, strict=True):
        middle = (top - 0.06 - height / 2) / total
        figure.text(0.12 / width, middle, "\n".join(lines), va="center", **style)
        top -= height
    return figure


def leading(shown: int, total: int, noun: str) -> str:
    """Such as ": the first 20 of 300 genes", or nothing if all are shown."""
    return f": the first {shown} of {count(total, noun)}" if total > shown else ""


def nothing(title: str, reason: str, labels: Labels) -> Figure:
    """A figure that says why it is empty."""
    figure = Figure((NARROW, 1.0))
    figure.text(0.5, 0.25, textwrap.fill(reason, 70), ha="center", va="center")
    return titled(figure, title, labels)


def label(name: object, width: int = 24) -> str:
    """Fit a user's name into a figure. Control characters would make an SVG invalid."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= width else text[: width - 1] + "…"


def readable(table: pd.DataFrame, column: str = "gene") -> pd.Series:
    """Return each row's `gene_name` where it has one, and otherwise its `gene`; or the like."""
    names = table[column].astype(str)
    others = table.get(f"{column}_name", names).astype(object).fillna("")
    return others.where(others != "", names)


def times_of(table: pd.DataFrame) -> pd.Series:
    """The `time` column as numbers, with infinity for a steady state."""
    return pd.to_numeric(table["time"], errors="coerce").fillna(float("inf"))


def ranking(names: Iterable[object], width: float = NARROW) -> tuple[Figure, Axes]:
    """Return axes with one labelled row per name, the first on top, at y = 0, 1, ..."""
    labels = [label(name, int(width * 9)) for name in names]
    figure = Figure((width, 1.0 + 0.17 * max(len(labels), 4)))
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return figure, axes


def panels(count: int, height: float = 1.7) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels, in rows of three."""
    columns = min(3, count)
    rows = -(-count // columns)
    figure = Figure((max(PAGE_WIDTH * columns / 3, NARROW), rows * height + 0.6))
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def legend_below(figure: Figure, entries: dict[str, Any]) -> None:
    """Put a legend of text -> artist under the figure."""
    texts = [textwrap.fill(text, 40) for text in entries]
    columns = 2 if figure.get_figwidth() < PAGE_WIDTH else 4
    figure.legend(list(entries.values()), texts, loc="outside lower center", ncols=columns)
