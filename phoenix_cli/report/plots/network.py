"""A drawing of the leading regulators and their best edges."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from phoenix_cli.report.figures import Labels
from phoenix_cli.report.plots import style
from phoenix_cli.report.selection import DOWN, GREY, INK, NO_EDGES, UP, on_rings, probable
from phoenix_cli.wording import count

_KINDS = {
    1: ("Activates", UP, "-|>,head_length=4,head_width=2"),
    -1: ("Represses", DOWN, "|-|,widthA=0,widthB=2.5"),
    0: ("Sign not known", GREY, "-"),
}


def network_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    """Draw the leading regulators and their best targets. The edges come best first."""
    edges = probable(table)
    if edges.empty:
        return style.nothing("No probable edges", NO_EDGES, labels)
    regulators, chosen, places = on_rings(edges)
    names = {
        gene: name
        for end in ("source", "target")
        for gene, name in zip(chosen[end], style.readable(chosen, end), strict=True)
    }
    figure = Figure((style.PAGE_WIDTH, 5.6))
    axes = figure.subplots()
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal")
    axes.set_axis_off()
    boxes = {}
    for gene, place in places.items():
        name = names.get(gene, gene)
        if gene in regulators:
            box = {"boxstyle": "round,pad=0.35", "facecolor": "#f2f2f2", "edgecolor": INK}
            short = style.label(name, 12)
            text = axes.text(*place, short, ha="center", va="center", bbox=box, zorder=4)
            boxes[gene] = text.get_bbox_patch()
        else:
            _draw_target(axes, name, place)
    figure.draw_without_rendering()  # gives the boxes their sizes, where the arrows end
    largest = chosen["weight"].abs().max() or 1.0
    entries = {}
    rows = chosen[["source", "target", "weight", "in_prior"]].to_numpy()
    for source, target, weight, in_prior in rows:
        meaning, colour, head = _KINDS[int(np.sign(weight))]
        entries[meaning] = Line2D([], [], color=colour)
        if dashed := not in_prior and chosen["in_prior"].any():
            entries["Not in the prior"] = Line2D([], [], color=INK, linestyle=(0, (3, 1.5)))
        arrow = FancyArrowPatch(
            places[source],
            places[target],
            arrowstyle=head,
            connectionstyle="arc3,rad=0.12",
            patchB=boxes.get(target),
            shrinkB=4,
            color=colour,
            linewidth=0.5 + 1.5 * abs(weight) / largest,
            linestyle=(0, (3, 1.5)) if dashed else "-",
        )
        axes.add_patch(arrow)
    style.legend_below(figure, dict(sorted(entries.items())))
    title = f"{count(len(regulators), 'leading regulator')}, with the best targets of each"
    return style.titled(figure, title, labels)


def _draw_target(axes: Axes, name: str, place: tuple[float, float]) -> None:
    across, up = place
    axes.plot(across, up, "o", color=INK, markersize=3)
    axes.text(
        1.04 * across,
        1.04 * up,
        style.label(name, 16),
        fontsize=7,
        rotation=np.degrees(np.arctan2(up, across)) + (180 if across < 0 else 0),
        rotation_mode="anchor",
        ha="right" if across < 0 else "left",
        va="center",
    )
