"""Cells on an embedding, with arrows. A table has `x`, `y`, `dx`, `dy`, and `group` or `time`."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from phoenix_cli.report.figures import Labels
from phoenix_cli.report.plots.style import NARROW, label, legend_below, titled
from phoenix_cli.report.selection import GREY, colours_by_name, mean_arrows

CELLS = 20_000  # more would only hide each other


def flow_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    return titled(_cells_with_arrows(table, labels), "Where the model sends the cells", labels)


def shift_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    title = "How the perturbation is predicted to shift the cells"
    return titled(_cells_with_arrows(table, labels), title, labels)


def _cells_with_arrows(table: pd.DataFrame, labels: Labels) -> Figure:
    figure = Figure((NARROW + 0.6, NARROW))
    axes = figure.subplots()
    shown = table.sample(min(len(table), CELLS), random_state=0)
    size = min(14, 16_000 / len(shown))
    dots = axes.scatter(shown["x"], shown["y"], size, linewidths=0, alpha=0.55, rasterized=True)
    if "group" in table:
        groups = shown["group"].astype(str)
        colours = colours_by_name(groups)
        dots.set_color(list(groups.map(colours).fillna(GREY)))
        dot = {name: Line2D([], [], color=colours[name], marker="o", ls="") for name in colours}
        legend_below(figure, {label(name): mark for name, mark in dot.items()})
    elif "time" in table:
        dots.set_array(shown["time"])
        figure.colorbar(dots, shrink=0.6, label=labels.time)
    else:
        dots.set_color(GREY)
    arrows = mean_arrows(table)
    axes.quiver(*arrows.to_numpy().T, angles="xy", scale_units="xy", scale=1, width=0.003)
    name = label(table.attrs.get("embedding", "Embedding"))
    axes.set(xlabel=f"{name} 1", ylabel=f"{name} 2", xticks=[], yticks=[])
    return figure
