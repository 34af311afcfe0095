"""A drawing of the leading regulators and their best edges."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from phoenix_cli.report.style import BLUE, GREY, INK, ORANGE, PAGE_WIDTH, label, legend_below

REGULATORS = 8
TARGETS_EACH = 7
_KINDS = {
    1: ("Activates", BLUE, "-|>,head_length=4,head_width=2"),
    -1: ("Represses", ORANGE, "|-|,widthA=0,widthB=2.5"),
    0: ("No effect in the model", GREY, "-"),
}


def network_figure(edges: pd.DataFrame) -> Figure:
    """Draw the sources whose edges score most in all. `edges` come best first."""
    totals = edges.groupby("source", observed=True)["score"].sum()
    return subnetwork_figure(edges, list(totals.nlargest(REGULATORS).index), {})


def subnetwork_figure(edges: pd.DataFrame, regulators: list[str], names: dict[str, str]) -> Figure:
    """Draw these regulators on an inner ring, and their best targets on an outer one.

    `names` replace the IDs that they hold.
    """
    chosen = edges[edges["source"].isin(regulators)]
    chosen = chosen.groupby("source", observed=True).head(TARGETS_EACH)
    places = _layout(chosen, regulators)
    figure = Figure((PAGE_WIDTH, 5.6))
    axes = figure.subplots()
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal")
    axes.set_axis_off()
    boxes = {}
    for gene, place in places.items():
        name = names.get(gene, gene)
        if gene in regulators:
            box = {"boxstyle": "round,pad=0.35", "facecolor": "#f2f2f2", "edgecolor": INK}
            text = axes.text(*place, label(name, 12), ha="center", va="center", bbox=box, zorder=4)
            boxes[gene] = text.get_bbox_patch()
        else:
            _draw_target(axes, name, place)
    figure.draw_without_rendering()  # gives the boxes their sizes, where the arrows end
    largest = chosen["weight"].abs().max() or 1.0
    entries = {}
    for source, target, weight, in_prior in chosen[
        ["source", "target", "weight", "in_prior"]
    ].values:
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
    legend_below(figure, dict(sorted(entries.items())))
    return figure


def _layout(edges: pd.DataFrame, regulators: list[str]) -> dict[str, tuple[float, float]]:
    """Space the targets evenly, each as near as that allows to the mean of its regulators."""
    inner = 0.5 * np.exp(2j * np.pi * np.arange(len(regulators)) / len(regulators))
    points = dict(zip(regulators, inner, strict=True))
    outward = edges[~edges["target"].isin(regulators)]
    toward = pd.Series([points[source] for source in outward["source"]], dtype=complex)
    pulls = toward.groupby(outward["target"].to_numpy(object)).sum()
    if len(pulls):
        wanted = np.angle(pulls.to_numpy())
        order = np.argsort(wanted, kind="stable")
        ring = np.exp(2j * np.pi * np.arange(len(order)) / len(order))
        turn = np.angle((np.exp(1j * wanted[order]) / ring).sum())
        points.update(zip(pulls.index[order], ring * np.exp(1j * turn), strict=True))
    return {gene: (point.real, point.imag) for gene, point in points.items()}


def _draw_target(axes: Axes, name: str, place: tuple[float, float]) -> None:
    across, up = place
    axes.plot(across, up, "o", color=INK, markersize=3)
    axes.text(
        1.04 * across,
        1.04 * up,
        label(name, 16),
        fontsize=7,
        rotation=np.degrees(np.arctan2(up, across)) + (180 if across < 0 else 0),
        rotation_mode="anchor",
        ha="right" if across < 0 else "left",
        va="center",
    )
