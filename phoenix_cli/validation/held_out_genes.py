"""Does the wiring matter? Predict each gene from the other listed targets of its regulators.

    activity of j without g = sum over h != g of sign_hj * y_h / (n_j + SMALL_REGULON)
    T = sum over listed edges of sign_gj * y_g . (activity of j without g)

y is a gene's place on the leading components. The same is done with |y| and no signs, since an
unsigned prior still says whose targets move. Shuffling genes of about one in-degree keeps every
degree, and gives an exact permutation p-value.
"""

import numpy as np
from scipy import sparse

from phoenix_cli.constants import SMALL_REGULON, TESTED_COMPONENTS
from phoenix_cli.experiment.arms import rows_by

SHUFFLES = 199


def held_out_p_value(
    confidences: sparse.csr_array, signs: sparse.csr_array | None, places: np.ndarray
) -> float:
    """Both matrices are genes x regulators, and `places` is genes x components."""
    genes = np.flatnonzero(confidences.count_nonzero(1))
    listed, places = confidences[genes].sign(), places[genes, :TESTED_COMPONENTS]
    strata = rows_by(np.round(4 * np.log1p(listed.count_nonzero(1))))
    # A square root, or the few genes that move furthest would decide.
    places = places / (np.linalg.norm(places, axis=1, keepdims=True) ** 0.5 + 1e-12)
    signed = listed if signs is None else listed + 2 * signs[genes].minimum(0)
    kinds = [_Regulons(signed, places, strata), _Regulons(listed, np.abs(places), strata)]
    order, generator, statistics = np.arange(len(genes)), np.random.default_rng(0), []
    for _ in range(SHUFFLES + 1):
        statistics.append([each.agreement(order) for each in kinds])
        for rows in strata:
            order[rows] = generator.permutation(rows)
    standard = np.array(statistics) - np.mean(statistics, 0)
    totals = (standard / (standard.std(0) + 1e-9)).sum(1)
    return float(np.mean(totals >= totals[0] - 1e-6))


class _Regulons:
    def __init__(self, listing: sparse.csr_array, values: np.ndarray, strata: list[np.ndarray]):
        self.values = values.astype(np.float32)
        for rows in strata:
            self.values[rows] -= self.values[rows].mean(0)
        self.listing = sparse.csr_array(listing.T, dtype=np.float32)
        self.weights = 1 / (self.listing.count_nonzero(1) + SMALL_REGULON)
        self.own = abs(self.listing).T @ self.weights
        self.squares = np.square(self.values).sum(1)

    def agreement(self, order: np.ndarray) -> float:
        """Return T: each regulon's squared sum, less every gene's product with itself."""
        sums = self.listing @ self.values[order]
        return float(self.weights @ np.square(sums).sum(1) - self.own @ self.squares[order])
