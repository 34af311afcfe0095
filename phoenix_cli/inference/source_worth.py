"""What each source of a joined prior is worth on the data, by type-II maximum likelihood.

    weight_gj = sum over sources s of worth_s * evidence_gjs
    y = level + (weight * sign) @ b + e,     b_j ~ N(0, sigma^2),     e_g ~ N(0, sigma^2)

This is `regulon_regression`, with its penalty taken into the worths. With G the Gram matrix of the
centred listing L, and m = L'y, the deviance is

    genes * log(y'y - m'(G + I)^-1 m) + log det(G + I)

y is the genes' leading components, which count as many times as they are effectively independent.
A worth is an edge's mean effect, so it follows the share of a source's edges that act.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy import linalg, sparse

from phoenix_cli.constants import LEAST_WORTH, SOME_SAMPLES, TESTED_COMPONENTS, WORTH_DEVIATION
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.genes.prior import Prior, comparable
from phoenix_cli.inference.regulon_regression import UNKNOWN_SIGN
from phoenix_cli.tensors.device import evenly_spaced
from phoenix_cli.tensors.linear_algebra import principal_components

USUAL_WORTH = 0.1  # a ridge penalty of 100
SOME_CELLS = 8 * SOME_SAMPLES


def with_source_worth(dataset: Dataset, device: torch.device) -> Dataset:
    """Replace a joined prior's weights, and record each source's worth beside the best."""
    prior, preparation = dataset.prior, dataset.preparation
    if prior is None or prior.evidence is None:
        return dataset
    evidence, used = comparable(prior.evidence), np.isin(prior.sources, dataset.regulators)
    worths = np.sign(evidence[used].max(0, initial=0), dtype=np.float64)
    if worths.sum() > 1:
        genes, rows = np.unique(prior.targets[used], return_inverse=True)
        places = rows, np.unique(prior.sources[used], return_inverse=True)[1]
        signs = np.where(prior.signs == 0, UNKNOWN_SIGN, prior.signs)[used]
        listings = [sparse.csr_array((each[used] * signs, places)) for each in evidence.T]
        for listing in listings:
            listing.eliminate_zeros()
        worths *= estimate_worths(listings, _components(dataset, genes, device))
        worths /= worths.max()
    weights = (evidence @ worths).astype(np.float32).clip(min=np.finfo(np.float32).tiny)
    # Even at a low weight, weak and worthless edges would blur a regulon's size and co-expression.
    useful = evidence[:, worths >= LEAST_WORTH]
    kept = leading_edges(useful, prior.sources) if useful.shape[1] > 1 else useful.any(1)
    kept |= ~np.isin(prior.sources, prior.sources[kept])  # unless they are all that it has
    found = dict(zip(preparation.source_worth, worths.round(3).tolist(), strict=True))
    return replace(
        dataset,
        prior=Prior(prior.sources[kept], prior.targets[kept], weights[kept], prior.signs[kept]),
        preparation=replace(preparation, source_worth=found),
    )


def leading_edges(evidence: np.ndarray, regulators: np.ndarray) -> np.ndarray:
    """Mark a regulator's best edges in each column: as many as its evidence adds up to, and ties.

    Otherwise a graded source's many weak edges outnumber the whole of a curated one.
    """
    regulons = pd.DataFrame(evidence).groupby(regulators)
    leading = regulons.rank("min", ascending=False) <= np.ceil(regulons.transform("sum"))
    return (leading.to_numpy(bool) & (evidence > 0)).any(1)


def _components(dataset: Dataset, genes: np.ndarray, device: torch.device) -> np.ndarray:
    values = dataset.values
    if values is None:
        assert dataset.cells is not None
        values = dataset.cells.values(
            evenly_spaced(np.arange(len(dataset.size_factors)), SOME_CELLS)
        )
    profiles = torch.tensor(values[genes], dtype=torch.float32, device=device)
    centred = (profiles - profiles.nanmean(1, keepdim=True)).nan_to_num()
    loadings, deviations = principal_components(centred, TESTED_COMPONENTS)
    return (loadings * deviations).cpu().numpy().astype(np.float64)


def estimate_worths(listings: list[sparse.csr_array], values: np.ndarray) -> np.ndarray:
    """Each listing is genes x regulators, and `values` is genes x components."""
    from scipy.optimize import minimize

    values, genes = values - values.mean(0), len(values)
    squares = np.square(values).sum(0) + 1e-30
    total, repeats = squares.sum(), squares.sum() ** 2 / np.square(squares).sum()
    matches = np.array([listing.T @ values for listing in listings])
    sums = [listing.sum(0) for listing in listings]
    pairs = [(s, t) for s in range(len(listings)) for t in range(s + 1)]
    grams = {
        (s, t): (listings[s].T @ listings[t]).toarray() - np.outer(sums[s], sums[t]) / genes
        for s, t in pairs
    }

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the deviance and its gradient, under a normal prior on the logs."""
        worths, half = USUAL_WORTH * np.exp(logs), np.eye(len(sums[0])) / 2
        for s, t in pairs:
            half += worths[s] * worths[t] / (1 + (s == t)) * grams[s, t]
        factor, match = linalg.cho_factor(half + half.T), np.tensordot(worths, matches, 1)
        inverse = linalg.cho_solve(factor, np.eye(len(half)))
        effects = inverse @ match
        left = max(total - np.sum(match * effects), 1e-9 * total)
        deviance = (genes - 1) * np.log(left) + 2 * np.log(factor[0].diagonal()).sum()
        by_gram = inverse + (genes - 1) / left * effects @ effects.T
        gradient = -2 * (genes - 1) / left * np.tensordot(matches, effects, 2)
        for s, t in pairs:
            change = 2 / (1 + (s == t)) * np.sum(by_gram * grams[s, t])
            gradient[s] += change * worths[t]
            gradient[t] += change * worths[s]
        pull = logs / WORTH_DEVIATION**2
        return repeats * deviance + logs @ pull, repeats * gradient * worths + 2 * pull

    bounds = [(-4 * WORTH_DEVIATION, 4 * WORTH_DEVIATION)] * len(listings)
    return USUAL_WORTH * np.exp(minimize(loss, np.zeros(len(listings)), jac=True, bounds=bounds).x)
