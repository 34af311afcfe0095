"""Does the prior's wiring matter? Compare its regulons with those of shuffled priors."""

import numpy as np

from phoenix_cli.scoring.regulons import Coexpression, PairFeatures

SHUFFLES = 40
MOST_GENES = 3000  # whose neighbours are looked at
NEAREST = 8


def prior_p_value(features: PairFeatures, coexpression: Coexpression, order: np.ndarray) -> float:
    """Count how often co-expressed genes share a regulator, rare regulators counting for more.

    A shuffle swaps genes that have about as many listed regulators, so every degree is kept. The
    count is a sum over many pairs, and its distribution under shuffling is close to normal. `order`
    lists the genes in an order that follows from their values.
    """
    from scipy import sparse
    from scipy.special import stdtr

    weights = 1 / np.sqrt(np.maximum(features.out_degrees, 1))
    regulators = sparse.csr_array(features.listed.T * np.sqrt(weights))
    degrees = np.diff(regulators.indptr)
    asked = order[(coexpression.closeness[order, 0] > 0) & (degrees[order] > 0)]
    asked = asked[:: -(-len(asked) // MOST_GENES) or 1]
    neighbours = coexpression.neighbours[asked, :NEAREST]
    strata = np.round(4 * np.log1p(degrees[order]))
    places, generator = order[np.argsort(strata, kind="stable")], np.random.default_rng(0)

    def shared(swapped: np.ndarray) -> float:
        starts = np.arange(len(asked) + 1) * neighbours.shape[1]
        near = sparse.csr_array(
            (np.ones(neighbours.size, np.float32), swapped[neighbours.ravel()], starts),
            shape=(len(asked), len(order)),
        )
        return float((near @ regulators).multiply(regulators[swapped[asked]]).sum())

    counts = []
    for _ in range(SHUFFLES):
        swapped = np.empty_like(order)
        swapped[places] = order[np.lexsort((generator.random(len(order)), strata))]
        counts.append(shared(swapped) ** 0.5)
    spread = np.std(counts, ddof=1) * (1 + 1 / SHUFFLES) ** 0.5
    if spread < 1e-9:
        return 1.0
    return float(
        stdtr(SHUFFLES - 1, (np.mean(counts) - shared(np.arange(len(order))) ** 0.5) / spread)
    )
