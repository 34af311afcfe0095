"""Bar charts of ranked genes, regulators, pathways and measures."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from phoenix_cli.p_values import FDR_LEVEL
from phoenix_cli.report.figures import Labels
from phoenix_cli.report.plots import style
from phoenix_cli.report.selection import BLUE, DOWN, GREY, INK, UP

ROWS = 20
PANELS, ROWS_EACH = 6, 12
_ACRONYMS = ("ap", "auroc", "mse", "r2")
_WHISKERS = {"ecolor": INK, "elinewidth": 0.7}


def influence_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    top = table.head(ROWS)
    figure, axes = style.ranking(style.readable(top))
    errors = top["standard_error"]
    axes.barh(range(len(top)), top["influence"], xerr=errors, color=BLUE, error_kw=_WHISKERS)
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel("Influence (mean change in other genes, scaled) ± standard error")
    return style.titled(figure, "Influence" + style.leading(len(top), len(table), "gene"), labels)


def changes_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    """Draw a panel for each of the regulators that move most, at the last time."""
    own = table["gene"].astype(str) == table["regulator"].astype(str)  # its level is set by hand
    if own.all():
        reason = "No gene's predicted change is clearly different from zero. --all lists them all."
        return style.nothing("Predicted effects of perturbations", reason, labels)
    times = style.times_of(table)
    last = table[(times == times[~own].max()) & ~own]
    sizes = last["change"].abs()
    totals = (sizes**2).groupby(last["regulator"], observed=True).sum()
    shown = totals.nlargest(PANELS).index
    rows_each = min(ROWS if len(shown) == 1 else ROWS_EACH, last["regulator"].value_counts().max())
    figure, grid = style.panels(len(shown), height=0.5 + 0.14 * max(rows_each, 4))
    for axes, regulator in zip(grid, shown, strict=True):
        rows = last.loc[sizes[last["regulator"] == regulator].nlargest(rows_each).index]
        rows = rows.sort_values("change", ascending=False)
        _interval_bars(axes, rows, "change")
        genes = [style.label(name, 16) for name in style.readable(rows)]
        axes.set_yticks(range(len(rows)), genes, size=7)
        axes.set_ylim(rows_each - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        mode = style.MODE_NAMES.get(rows["mode"].iloc[0], "") if "mode" in rows else ""
        title = style.label(style.readable(rows, "regulator").iloc[0], 18)
        axes.set_title(f"{title} {mode}".strip())
        if axes is not grid[0]:
            axes.sharex(grid[0])
    grid[0].autoscale(axis="x")
    for axes in grid[-3:]:
        axes.set_xlabel(f"{labels.change}\n(95% interval)")
    title = f"The largest predicted changes at {labels.at(times[~own].max())}"
    if len(totals) > len(shown):
        title += f", for {len(shown)} of {len(totals):,} regulators"
    return style.titled(figure, title, labels)


def toward_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    top = table.head(ROWS)
    pairs = zip(style.readable(top, "regulator"), top["mode"], strict=True)
    names = [f"{style.label(name)} {style.MODE_NAMES.get(mode, mode)}" for name, mode in pairs]
    figure, axes = style.ranking(names)
    _interval_bars(axes, top, "progress")
    axes.set_xlabel("Progress: 0 is none, 1 is all the way (95% interval)")
    title = "Progress" + style.leading(len(top), len(table), "perturbation")
    return style.titled(figure, title, labels)


def _interval_bars(axes: Axes, rows: pd.DataFrame, column: str) -> None:
    values = rows[column].to_numpy(float)
    reach = np.abs(rows[["lower", "upper"]].to_numpy(float).T - values)
    colours = np.where(values > 0, UP, DOWN)
    axes.barh(range(len(rows)), values, xerr=reach, color=colours, alpha=0.8, error_kw=_WHISKERS)
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.locator_params(axis="x", nbins=5)


def pathways_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    top = table.head(ROWS)
    names = top["pathway"].astype(str)
    if "regulator" in top:
        names = names.map(lambda name: style.label(name, 44))
        names += " (" + top["regulator"].astype(str) + ")"
    figure, axes = style.ranking(names, style.PAGE_WIDTH)
    _tested_bars(figure, axes, top["z"], top["fdr"])
    axes.set_xlabel("z against random sets of the same size")
    return style.titled(figure, "Gene sets" + style.leading(len(top), len(table), "test"), labels)


def differential_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    """Draw the drivers in their order or, of two models, the changes in strength."""
    change, rate, words = "activity_change", "activity_fdr", "Change in activity, where largest"
    if change not in table or table[change].isna().all():
        change, rate, words = "log2_fold_change", "fdr", "log2 fold change in strength"
        table = table.assign(size=-table[change].abs()).sort_values([rate, "size"], kind="stable")
    top = table.head(ROWS)
    names = style.readable(top, "regulator" if "regulator" in top else "gene")
    if "share" in top:
        names = names.map(lambda name: style.label(name, 24)) + top["share"].map(" ({:.1%})".format)
    figure, axes = style.ranking(names)
    _tested_bars(figure, axes, top[change], top[rate])
    axes.set_xlabel(f"{words} (target against reference)")
    if "share" in top:
        axes.set_ylabel("Regulator (share of the response)")
    title = "Drivers" if "share" in top else "Differences"
    return style.titled(figure, title + style.leading(len(top), len(table), "regulator"), labels)


def _tested_bars(figure: Figure, axes: Axes, values: pd.Series, rates: pd.Series) -> None:
    colours = np.where(rates < FDR_LEVEL, np.where(values > 0, UP, DOWN), GREY)
    bars = axes.barh(range(len(values)), values.fillna(0), color=colours)
    axes.axvline(0, color=INK, linewidth=0.6)
    if rates.isna().all():
        style.legend_below(figure, {"Not tested": Patch(color=GREY)})
        return
    texts = ["" if np.isnan(rate) else f"FDR {rate:.2g}" for rate in rates]
    axes.bar_label(bars, texts, padding=2, fontsize=6.5)
    axes.use_sticky_edges = False
    axes.margins(x=0.3)
    meanings = {
        UP: f"Higher, FDR below {FDR_LEVEL}",
        DOWN: f"Lower, FDR below {FDR_LEVEL}",
        GREY: "Not significant",
    }
    entries = {text: Patch(color=colour) for colour, text in meanings.items() if colour in colours}
    style.legend_below(figure, entries)


def evaluation_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    """Draw one panel per `measure`. The first numeric column is ours, the others are baselines."""
    values = table.set_index("measure").select_dtypes("number").dropna(how="all")
    figure, grid = style.panels(len(values), height=0.6 + 0.2 * values.shape[1])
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
    return style.titled(figure, "The model (blue) beside its baselines", labels)


def _words(column: object) -> str:
    words = style.label(column, 56).split("_")
    text = " ".join(word.upper() if word in _ACRONYMS else word for word in words)
    return text[:1].upper() + text[1:]
