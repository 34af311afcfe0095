"""Among regulators with nearly the same trajectory, which one leads? Order MCMC.

    p(order) is proportional to the product over regulators of the summed odds of allowed sources

Each would explain the others, and a loop of them would explain them all with nothing. So they are
put in an order, and an edge between two that are alike must follow it. Orders are drawn by how
well every regulator is then explained by up to two others, and by the prior's edges.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from phoenix_cli.inference.spike_and_slab import SlabPrior

ALIKE = 0.8  # the correlation of two trajectories
ORDERS, SWEEPS, MOST_MOVES = 16, 6, 150
ALL = slice(None)


class Precedence:
    """Rows are the measured regulators, and columns their candidate sources."""

    def __init__(
        self, grams: Tensor, prior: SlabPrior, regulators: Tensor, sources: Tensor, trends: Tensor
    ) -> None:
        unit = normalize(trends, dim=1)
        alike = (unit[regulators] @ unit.T).gather(1, sources).abs() > ALIKE
        self.alike = (alike & (sources != regulators[:, None])).cpu().numpy()
        self.regulators, self.sources = regulators.cpu().numpy(), sources.cpu().numpy()
        self.count = len(trends)
        self.odds = _odds_of_pairs(grams.double(), prior).cpu().numpy()

    def draw(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges that one order forbids, and each row's probability of no leader."""
        ranks = generator.random((ORDERS, self.count))
        rows = np.flatnonzero(self.alike.any(1))
        movable = np.union1d(self.regulators[rows], self.sources[self.alike])
        current = self._likelihoods(self._forbidden(ranks))
        moves = min(MOST_MOVES, SWEEPS * len(movable))
        for moved in np.resize(generator.permutation(movable), moves):
            touched = (self.regulators == moved) | (self.alike & (self.sources == moved)).any(1)
            proposed = ranks.copy()
            proposed[:, moved] = generator.random(ORDERS)
            found = self._likelihoods(self._forbidden(proposed, touched), touched)
            taken = np.log(generator.random(ORDERS)) < (found - current[:, touched]).sum(1)
            ranks[taken], current[np.ix_(taken, touched)] = proposed[taken], found[taken]
        alone = self._likelihoods(self.alike[None])
        # Walkers that are stuck in a poor order count for little.
        weights = np.exp((current.sum(1) - current.sum(1).max()) / (len(rows) + 1) ** 0.5)
        weights /= weights.sum()
        chosen = generator.choice(ORDERS, p=weights)
        return self._forbidden(ranks)[chosen], weights @ np.exp(alone - current)

    def _forbidden(self, ranks: np.ndarray, rows: np.ndarray | slice = ALL) -> np.ndarray:
        later = ranks[:, self.sources[rows]] > ranks[:, self.regulators[rows], None]
        return later & self.alike[rows]

    def _likelihoods(self, forbidden: np.ndarray, rows: np.ndarray | slice = ALL) -> np.ndarray:
        """Return orders x regulators, as logs."""
        allowed = np.append(~forbidden, np.ones((*forbidden.shape[:2], 1)), 2).transpose(1, 0, 2)
        return np.log((allowed @ self.odds[rows] * allowed).sum(2)).T


def _odds_of_pairs(grams: Tensor, slab_prior: SlabPrior) -> Tensor:
    """Return the posterior odds of every pair of sources, the last of which stands for none."""
    matches, log_odds = pad(grams[:, -1, :-1], (0, 1)), pad(slab_prior.log_odds.double(), (0, 1))
    products = pad(grams[:, :-1, :-1], (0, 1, 0, 1))
    ridge = slab_prior.ridge.double()
    norms = products.diagonal(dim1=1, dim2=2).clamp(min=0) + ridge
    determinants = norms[:, :, None] * norms[:, None] - products**2
    determinants = determinants.maximum(ridge[:, :, None] ** 2)
    first, second = matches[:, :, None], matches[:, None]
    half = first * (first * norms[:, None] - second * products)
    explained = (half + half.mT) / determinants
    logs = log_odds[:, :, None] + log_odds[:, None] + (explained - determinants.log()) / 2
    # Every pair appears twice, except that of none with none.
    logs.diagonal(dim1=1, dim2=2)[:, :-1] = -torch.inf
    logs[:, -1, -1] += np.log(2)
    return (logs - logs.amax((1, 2), keepdim=True)).clamp(min=-600).exp()
