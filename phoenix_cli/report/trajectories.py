"""Figures of values over time: forecasts, fitted trajectories and training curves."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, MaxNLocator

from phoenix_cli.report.style import (
    BLUE,
    INK,
    ORANGE,
    PALETTE,
    label,
    legend_below,
    panels,
    readable,
)

GENES = 9


def forecast_figure(table: pd.DataFrame) -> Figure:
    """Draw the genes that move most, or that a perturbation changes most, from the first starts."""
    samples = table["sample"].unique()
    shown = table[table["sample"].isin(samples[: len(PALETTE)])]
    perturbed = "change" in shown
    if perturbed:
        movement = shown["change"].abs()
    else:
        movement = shown.groupby(["gene", "sample"], observed=True)["value"].transform("std")
    movement = movement.fillna(shown["value"].abs())  # a single time shows the highest genes
    genes = movement.groupby(shown["gene"], observed=True).mean().nlargest(GENES).index
    figure, grid = panels(len(genes))
    entries = {}
    for axes, gene in zip(grid, genes, strict=True):
        rows = shown[shown["gene"] == gene].sort_values("time")
        for colour, sample in zip(PALETTE, samples, strict=False):
            entries[label(sample)] = _forecast_line(axes, rows[rows["sample"] == sample], colour)
        axes.set_title(label(readable(rows).iloc[0]))
    if perturbed:
        entries["Unperturbed"] = Line2D([], [], color=INK, linestyle=":")
    figure.suptitle(
        f"The genes that change most, from {min(len(samples), len(PALETTE))} of "
        f"{len(samples):,} starts"
    )
    _label_edges(grid, "Time since the start")
    legend_below(figure, entries)
    return figure


def _forecast_line(axes: Axes, rows: pd.DataFrame, colour: str) -> Line2D:
    style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 2.5}
    if "lower" in rows:
        bounds = rows["time"], rows["lower"], rows["upper"]
        axes.fill_between(*bounds, color=colour, alpha=0.15, linewidth=0)
    if "unperturbed" in rows:
        axes.plot(rows["time"], rows["unperturbed"], linestyle=":", fillstyle="none", **style)
    return axes.plot(rows["time"], rows["value"], **style)[0]


def examples_figure(observed: pd.DataFrame, forecast: pd.DataFrame) -> Figure:
    """Draw a panel per `gene`. Both tables also have `grade`, `series`, `time` and `value`."""
    genes = observed.drop_duplicates("gene")
    figure, grid = panels(len(genes))
    for axes, gene, name, grade in zip(
        grid, genes["gene"], readable(genes), genes["grade"], strict=True
    ):
        for colour, series in zip(PALETTE, observed["series"].unique(), strict=False):
            points, line = (
                table[(table["gene"] == gene) & (table["series"] == series)]
                for table in (observed, forecast)
            )
            axes.plot(points["time"], points["value"], "o", color=colour, markersize=3, alpha=0.8)
            axes.plot(line["time"], line["value"], color=colour)
        axes.set_title(f"{grade}: {label(name)}")
    _label_edges(grid, "Time")
    entries = {
        "Observed": Line2D([], [], color=INK, marker="o", markersize=3, linestyle=""),
        "Forecast from the first sample": Line2D([], [], color=INK),
    }
    legend_below(figure, entries)
    return figure


def _label_edges(grid: list[Axes], time_label: str) -> None:
    for axes in grid[::3]:
        axes.set_ylabel("Expression")
    for axes in grid[-3:]:
        axes.set_xlabel(time_label)


def training_figure(curve: pd.DataFrame) -> Figure:
    """Draw the errors by step, one panel per `stage`."""
    stages = list(curve.groupby("stage", sort=False))[:6]
    figure, grid = panels(len(stages), height=1.9)
    entries = {}
    for axes, (stage, points) in zip(grid, stages, strict=True):
        for name, column, colour in (
            ("Training", "training_mse", BLUE),
            ("Held out", "held_out_mse", ORANGE),
        ):
            known = points[points[column].astype(float) > 0]
            if len(known):
                (entries[name],) = axes.plot(
                    known["step"], known[column], ".-", color=colour, markersize=3
                )
        if axes.lines:
            axes.set_yscale("log")
            # The default labels of a log axis are formulas, which our style does not parse.
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(_PlainLogFormatter(minor_thresholds=(2, 0.5)))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set(title=label(stage, 34), xlabel="Step")
    for axes in grid[::3]:
        axes.set_ylabel("Mean squared error")
    legend_below(figure, entries)
    return figure


class _PlainLogFormatter(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"
