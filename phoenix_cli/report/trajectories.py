"""Figures of values over time: forecasts, fitted trajectories and training curves."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from phoenix_cli.report.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PAGE_WIDTH,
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
    """Draw the errors by step, with a mark wherever the `stage` changes."""
    figure = Figure((PAGE_WIDTH, 2.8))
    axes = figure.subplots()
    entries = {}
    held_out = curve.dropna(subset="held_out_mse")
    runs = (curve["stage"] != curve["stage"].shift()).cumsum()
    for _, points in curve.groupby(runs):
        first = points.iloc[0]
        (entries["Training"],) = axes.plot(points["step"], points["training_mse"], ".-", color=BLUE)
        axes.axvline(first["step"], color=GREY, linewidth=0.5)
        axes.annotate(
            first["stage"],
            (first["step"], 0),
            xycoords=axes.get_xaxis_transform(),
            xytext=(2, 3),
            textcoords="offset points",
            rotation=90,
            va="bottom",
            fontsize=7,
            color=INK,
        )
    (entries["Held out"],) = axes.plot(
        held_out["step"], held_out["held_out_mse"], "o", color=ORANGE
    )
    axes.set(xlabel="Step", ylabel="Mean squared error", ylim=(0, 1.05 * axes.get_ylim()[1]))
    legend_below(figure, entries)
    return figure
