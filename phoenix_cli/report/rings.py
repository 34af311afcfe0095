"""Lay out a network: its leading regulators on an inner ring, their best targets on an outer."""

import numpy as np
import pandas as pd

from phoenix_cli.report.selection import PROBABLE, hubs

REGULATORS = 8
TARGETS_EACH = 7
NO_EDGES = (
    f"No edge has a probability of {PROBABLE} or more: these data do not say who regulates whom. "
    "A good prior network, more conditions or perturbations would help."
)

Places = dict[str, tuple[float, float]]


def on_rings(edges: pd.DataFrame) -> tuple[list[str], pd.DataFrame, Places]:
    """Return the regulators, the edges to draw, and each gene's place. `edges` come best first."""
    regulators = hubs(edges, REGULATORS)
    theirs = edges[edges["source"].isin(regulators)]
    outward = ~theirs["target"].isin(regulators)
    ranks = outward.groupby(theirs["source"], observed=True).cumsum()
    chosen = theirs[~outward | (ranks <= TARGETS_EACH)]
    return regulators, chosen, _layout(chosen, regulators)


def _layout(edges: pd.DataFrame, regulators: list[str]) -> Places:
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
