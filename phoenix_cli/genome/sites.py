"""The probability that a gene has a site for a factor, by the model "zero or one per sequence".

With S the summed affinity over n bases, and rho the prior odds of a site at each base,

    P(site) = rho S / (1 + rho S),      likelihood = (1 + rho S) / (1 + rho n)

One rho for all factors maximises the likelihood. In an operon, a gene has the promoter of the gene
before it with probability c, and else its own: P_g = (1 - c) P(site) + c P_before.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from phoenix_cli.errors import InputError
from phoenix_cli.genome.annotation import Annotation
from phoenix_cli.genome.motifs import Factors
from phoenix_cli.tensors.device import evenly_spaced
from phoenix_cli.wording import examples

SITE_ODDS = 1e-6, 1e-2  # the range of rho
SOME_PAIRS = 10**6  # that stand in for more
FLOOR_SHARE, FLOOR_GENES = 0.01, 10  # that each factor keeps, however weak its motif
NO_SITE = 1e-20  # an affinity that only unknown bases give


def motif_edges(
    affinities: np.ndarray,
    bases: np.ndarray,
    operons: sparse.csr_array | None,
    density: float,
    factors: Factors,
    annotation: Annotation,
) -> pd.DataFrame:
    """`affinities` is genes x factors, and `bases` is n for each gene."""
    if not (affinities > NO_SITE).any():
        raise InputError("Every promoter is masked or unknown. Give an unmasked genome.")
    probabilities = site_probabilities(affinities, bases, operons)
    own = pd.Index(annotation.ids).get_indexer(pd.Index(factors.ids))
    probabilities[own[own >= 0], own >= 0] = 0  # a prior has no self-edges
    sources, targets = likeliest_pairs(probabilities, density)
    motifs = pd.Categorical([examples(ids, 3) for ids in factors.motif_ids()])
    return pd.DataFrame(
        {
            "source": pd.Categorical(factors.ids)[sources],
            "target": pd.Categorical(annotation.ids)[targets],
            "weight": probabilities[targets, sources],
            "affinity": affinities[targets, sources],
            "motif_ids": motifs[sources],
        }
    )


def site_probabilities(
    affinities: np.ndarray, bases: np.ndarray, operons: sparse.csr_array | None
) -> np.ndarray:
    from scipy.optimize import minimize_scalar
    from scipy.sparse.linalg import splu

    some = evenly_spaced(np.flatnonzero(bases), -(-SOME_PAIRS // affinities.shape[1]))
    sums, sizes = affinities[some].astype(np.float64), bases[some, None]

    def deviance(log_odds: float) -> float:
        return np.sum(np.log1p(np.exp(log_odds) * sizes) - np.log1p(np.exp(log_odds) * sums))

    odds = np.exp(minimize_scalar(deviance, bounds=np.log(SITE_ODDS)).x)
    probabilities = affinities + np.float32(1 / odds)
    np.divide(affinities, probabilities, out=probabilities)
    probabilities[affinities < NO_SITE] = 0
    if operons is None:
        return probabilities
    passed_on = splu(sparse.csc_array(sparse.eye_array(len(bases)) - operons))
    own = (1 - operons.sum(1))[:, None] * probabilities
    return passed_on.solve(own).clip(0, 1).astype(np.float32)


def likeliest_pairs(probabilities: np.ndarray, density: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the factors and genes of the best pairs, probable ones, and each factor's best."""
    scanned = probabilities[probabilities.any(1)]
    floor = max(FLOOR_SHARE, min(FLOOR_GENES / len(scanned), 1))
    own = np.array([np.quantile(column, 1 - floor, method="higher") for column in scanned.T])
    overall = np.quantile(scanned, 1 - density, method="higher", overwrite_input=True)
    kept = (probabilities >= np.minimum(own, min(overall, 0.5))) & (probabilities > 0)
    factors, genes = np.nonzero(kept.T)
    return factors, genes
