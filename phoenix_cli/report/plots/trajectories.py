"""Forecasts over time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from phoenix_cli.report.figures import Labels
from phoenix_cli.report.plots.style import label, legend_below, panels, readable, times_of, titled
from phoenix_cli.report.selection import INK, PALETTE

GENES = 9
FOLD_RANGE = 100  # a panel that spans more gets a log axis


def forecast_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    """Draw the genes that move most, or that a perturbation changes most, from the first starts."""
    samples = table["sample"].unique()
    shown = table[table["sample"].isin(samples[: len(PALETTE)])]
    times = times_of(shown)
    finite = times[times < float("inf")]
    beyond = 1.3 * finite.max() if finite.any() else 1.0  # where a steady state is drawn
    shown = shown.assign(time=times.clip(upper=beyond))
    perturbed = "unperturbed" in shown
    genes = _movement(shown, labels.logged).nlargest(GENES).index
    figure, grid = panels(len(genes))
    entries: dict[str, Any] = {}
    for axes, gene in zip(grid, genes, strict=True):
        rows = shown[shown["gene"] == gene].sort_values("time")
        for colour, sample in zip(PALETTE, samples, strict=False):
            entries[label(sample)] = _forecast_line(axes, rows[rows["sample"] == sample], colour)
        axes.set_title(label(readable(rows).iloc[0]))
        drawn = rows.filter(["value", "lower", "upper", "unperturbed"]).to_numpy(float)
        if labels.logged and np.nanmax(drawn) > FOLD_RANGE * np.nanmin(drawn) >= 0:
            axes.set_yscale("symlog", linthresh=min(1, np.nanmax(drawn) / 100), linscale=0.3)
            axes.yaxis.set_major_formatter("{x:,g}")  # the usual labels are formulas
            axes.set_ylim(max(np.nanmin(drawn), 0) / 1.5, 1.5 * np.nanmax(drawn))
        if len(finite) < len(times):
            ticks = sorted({finite.min(), finite.max()}) if len(finite) else []
            axes.set_xticks([*ticks, beyond], [*(f"{tick:g}" for tick in ticks), "steady"])
    if perturbed:
        entries["Unperturbed"] = Line2D([], [], color=INK, linestyle=":")
    for axes in grid[::3]:
        axes.set_ylabel(labels.given)
    for axes in grid[-3:]:
        axes.set_xlabel(labels.time)
    if "lower" in shown and shown["lower"].notna().any():
        entries["95% interval"] = Patch(color=INK, alpha=0.15, linewidth=0)
    legend_below(figure, entries)
    moving = perturbed or times.nunique() > 1
    title = f"Forecasts of the genes that {'change most' if moving else 'are highest'}"
    if len(samples) > len(PALETTE):
        title += f", from {len(PALETTE)} of {len(samples):,} starts"
    return titled(figure, title, labels)


def _movement(table: pd.DataFrame, logged: bool) -> pd.Series:
    """Each gene's mean distance from its unperturbed forecast, or else its variation in time."""
    values = table.filter(["value", "unperturbed"]).astype(float)
    if logged:  # or the most abundant genes would always win
        values = values.clip(lower=0).apply(np.log1p)
    if "unperturbed" in table:
        sizes = (values["value"] - values["unperturbed"]).abs()
    else:
        by_start = values["value"].groupby([table["gene"], table["sample"]], observed=True)
        sizes = by_start.transform("std").fillna(table["value"].abs())  # one time: the highest
    return sizes.groupby(table["gene"], observed=True).mean()


def _forecast_line(axes: Axes, rows: pd.DataFrame, colour: str) -> Line2D:
    style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 2.5}
    if "lower" in rows:
        bounds = rows["time"], rows["lower"], rows["upper"]
        axes.fill_between(*bounds, color=colour, alpha=0.15, linewidth=0)
        if len(rows) == 1:
            axes.vlines(*bounds, color=colour, alpha=0.15, linewidth=6)
    if "unperturbed" in rows:
        axes.plot(rows["time"], rows["unperturbed"], linestyle=":", fillstyle="none", **style)
    return axes.plot(rows["time"], rows["value"], **style)[0]
