"""The cells that an arm's forecast should resemble at each time."""

import numpy as np

from phoenix_cli.fitting.cells.atlas import Atlas
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import Flow, earliest_cells

DRAWN_CELLS = 1000


def populations_of(
    sample: Sample, atlas: Atlas, flow: Flow, generator: np.random.Generator, arm: int
) -> list[np.ndarray]:
    """Return them for each time: those that were sampled then, or else none.

    Along a pseudotime each branch has its share of the cells throughout, and stays at its tip.
    """
    own, first, later = sample.arm == arm, earliest_cells(sample, arm), np.unique(sample.times)[1:]
    if not sample.dataset.preparation.pseudotime:
        return [first, *(np.flatnonzero(own & (sample.times == time)) for time in later)]
    shares, ages = atlas.shares.cpu().numpy(), flow.ages.cpu().numpy()
    root, sizes = int(shares[:, first].sum(1).argmax()), shares[:, own].sum(1, dtype=np.float64)
    branches, populations = _branches(flow, root, sizes), [first]
    for time in later:
        occupied = np.zeros(len(sizes))
        for way, share in branches:
            occupied[way[np.abs(ages[way] - time).argmin()]] += share
        odds = (occupied / sizes) @ shares[:, own]
        populations.append(generator.choice(np.flatnonzero(own), DRAWN_CELLS, p=odds / odds.sum()))
    return populations


def _branches(flow: Flow, root: int, sizes: np.ndarray) -> list[tuple[list[int], float]]:
    """Return the way to each tip, and its share: at a fork, as the cells beyond it divide."""
    ways = [flow.paths.way(goal, root)[::-1] for goal in range(len(sizes))]
    beyond = np.zeros(len(sizes))
    for way, size in zip(ways, sizes, strict=True):
        beyond[way] += size
    passed = {metacell for way in ways for metacell in way[:-1]}
    return [
        (way, float(np.prod(beyond[way[1:]] / (beyond - sizes + 1e-12)[way[:-1]])))
        for way in ways
        if way[-1] not in passed
    ]
