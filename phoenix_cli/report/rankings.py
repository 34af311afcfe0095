"""Bar charts of ranked genes, pathways and measures."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from phoenix_cli.report.style import (
    BLUE,
    GREY,
    INK,
    PAGE_WIDTH,
    label,
    legend_below,
    panels,
    ranking,
    readable,
)

ROWS = 20
FDR_LEVEL = 0.05
_ACRONYMS = ("ap", "auroc", "mse", "r2")


def influence_figure(table: pd.DataFrame) -> Figure:
    top = table.head(ROWS)
    figure, axes = ranking(readable(top))
    whiskers = {"ecolor": INK, "elinewidth": 0.8}
    axes.barh(
        range(len(top)), top["influence"], xerr=top["standard_error"], color=BLUE, error_kw=whiskers
    )
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel("Influence, with its standard error")
    axes.set_title(f"The {len(top)} most influential of {len(table):,} genes")
    return figure


def strength_figure(table: pd.DataFrame) -> Figure:
    top = table.head(ROWS)
    figure, axes = ranking(readable(top), PAGE_WIDTH)
    axes.barh(range(len(top)), top["strength"], color=BLUE)
    axes.set_xlabel("Strength: the sum of absolute outgoing effects, per unit of time")
    return figure


def pathways_figure(table: pd.DataFrame) -> Figure:
    top = table.head(ROWS)
    figure, axes = ranking(top["pathway"], PAGE_WIDTH)
    _tested_bars(figure, axes, top["z"], top["fdr"])
    axes.set_xlabel("z against random sets of the same size")
    axes.set_title(f"The leading {len(top)} of {len(table):,} gene sets")
    return figure


def differential_figure(table: pd.DataFrame) -> Figure:
    top = table.head(ROWS).sort_values("log2_fold_change", ascending=False, kind="stable")
    figure, axes = ranking(readable(top))
    _tested_bars(figure, axes, top["log2_fold_change"], top["fdr"])
    axes.set_xlabel("log2 fold change in strength, target over reference")
    axes.set_title(f"The leading {len(top)} of {len(table):,} regulators")
    return figure


def _tested_bars(figure: Figure, axes: Axes, values: pd.Series, rates: pd.Series) -> None:
    colours = [BLUE if rate < FDR_LEVEL else GREY for rate in rates]
    bars = axes.barh(range(len(values)), values, color=colours)
    axes.axvline(0, color=INK, linewidth=0.6)
    if rates.isna().all():
        legend_below(figure, {"Not tested": Patch(color=GREY)})
        return
    texts = ["" if np.isnan(rate) else f"FDR {rate:.2g}" for rate in rates]
    axes.bar_label(bars, texts, padding=2, fontsize=6.5)
    axes.use_sticky_edges = False
    axes.margins(x=0.25)
    entries = {f"FDR below {FDR_LEVEL}": BLUE, "Not significant": GREY}
    legend_below(figure, {text: Patch(color=colour) for text, colour in entries.items()})


def evaluation_figure(table: pd.DataFrame) -> Figure:
    """Draw one panel per `measure`. The first numeric column is ours, the others are baselines."""
    values = table.set_index("measure").select_dtypes("number").dropna(how="all")
    figure, grid = panels(len(values), height=0.6 + 0.2 * values.shape[1])
    for axes, (measure, row) in zip(grid, values.iterrows(), strict=True):
        row = row.dropna()
        colours = [BLUE if method == values.columns[0] else GREY for method in row.index]
        bars = axes.barh([_words(method) for method in row.index], row, color=colours)
        axes.bar_label(bars, fmt="%.3g", padding=2, fontsize=7)
        axes.set_title(textwrap.fill(_words(measure), 28), loc="left")
        axes.set_ylim(values.shape[1] - 0.5, -0.5)
        axes.margins(x=0.35)
        axes.set_xticks([])
        axes.tick_params(axis="y", length=0)
        axes.spines["bottom"].set_visible(False)
    return figure


def _words(column: object) -> str:
    words = [word.upper() if word in _ACRONYMS else word for word in label(column, 56).split("_")]
    text = " ".join(words)
    return text[:1].upper() + text[1:]
