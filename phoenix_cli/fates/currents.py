"""The paths of cells, as the current through a graph of nearest neighbours.

    laplacian @ potential = starts - ends,     flux = conductance * fall in potential

It enters at the earliest cells and leaves where cells end, so it needs no time in between. That
makes it the net flow of a random walk, which has no cycles.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import cg
from scipy.spatial import cKDTree

LINKS = 15
LEAK = 1e-9  # fixes the level of the potential


def neighbour_graph(points: np.ndarray) -> sparse.csr_array:
    """Symmetric and connected: each island is joined to the rest at its nearest cell."""
    size, count = len(points), min(1 + LINKS, len(points))  # a link to itself carries nothing
    near = cKDTree(points).query(points, range(1, count + 1))[1]
    pairs = [np.stack([np.arange(size).repeat(count), near.ravel()])]
    while True:
        ends = np.hstack(pairs)
        graph = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (size, size))
        islands, island = connected_components(graph, directed=False)
        if islands == 1:
            return sparse.csr_array(graph + graph.T)
        for number in range(1, islands):
            own, others = np.flatnonzero(island == number), np.flatnonzero(island != number)
            gaps, nearest = cKDTree(points[others]).query(points[own])
            pairs.append(np.array([[own[gaps.argmin()]], [others[nearest[gaps.argmin()]]]]))


class Current:
    def __init__(self, graph: sparse.csr_array, starts: np.ndarray, ends: np.ndarray) -> None:
        """`starts` and `ends` have a share for each cell."""
        self.starts, self.ends = starts / starts.sum(), ends / ends.sum()
        grounded = laplacian(graph) + LEAK * sparse.eye_array(len(starts))
        potential = cg(grounded, self.starts - self.ends, rtol=1e-9)[0]
        self.order, links = np.argsort(-potential, kind="stable"), graph.tocoo()
        flux = links.data * (potential[links.row] - potential[links.col]).clip(min=0)
        self.flux = sparse.csr_array((flux, (links.row, links.col)), graph.shape)

    def fates(self, groups: np.ndarray) -> np.ndarray:
        """Return cells x groups: the probability of ending in each. `groups` has the same shape."""
        return _swept(self.flux, self.ends, groups, self.order[::-1], 0 * groups)

    def visits(self, groups: np.ndarray) -> np.ndarray:
        """Return cells x groups: the probability that a path to this cell has been in each."""
        return _swept(sparse.csr_array(self.flux.T), self.starts, groups, self.order, groups)


def _swept(
    flux: sparse.csr_array,
    own: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    least: np.ndarray,
) -> np.ndarray:
    """Give each cell in turn the weighted mean of its own value and its neighbours' results."""
    own, results = own + 1e-12, np.zeros(values.shape)
    for cell in order:
        span = slice(*flux.indptr[cell : cell + 2])
        weights = flux.data[span]
        total = own[cell] * values[cell] + weights @ results[flux.indices[span]]
        results[cell] = np.maximum(total / (own[cell] + weights.sum()), least[cell])
    return results
