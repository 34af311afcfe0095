"""What co-expression with a regulator's known targets says about a pair.

A factor's own mRNA is often a poor sign of its activity; its targets are a better one. How much
that is worth is learned without any truth: each prior edge is hidden in turn, and a logistic
regression learns to tell it from the pairs that the prior does not list.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.core.device import block_length
from phoenix_cli.core.parameters import principal_components
from phoenix_cli.data.genes.prior import Prior

COMPONENTS = 32
NEIGHBOURS = 24
SHARPNESS = 15.0  # of the weights that nearer neighbours get
MOST_EXAMPLES = 50_000
LISTED_LOG_ODDS = 1.0
UNLISTED_HANDICAP = 2.0  # a prior misses fewer real edges than it lists
# The regression starts from "edges follow the degrees, and expression says nothing".
DEFAULT_COEFFICIENTS = np.array([0.0, 1.0, 0.0, 0.0, 0.0])


def confidences_of(prior: Prior) -> np.ndarray:
    """Return the prior's weights relative to their median, whatever their unit."""
    return np.clip(prior.weights / np.median(prior.weights), 0.1, 10.0).astype(np.float32)


@dataclass(frozen=True)
class Coexpression:
    """Gene-gene similarity. Sample scores are dropped, so no profile can be rebuilt from it."""

    embedding: np.ndarray  # genes x components, unit rows
    neighbours: np.ndarray  # genes x neighbours, int32, never the gene itself
    closeness: np.ndarray  # genes x neighbours, rows adding up to 1


@dataclass(frozen=True)
class Regulons:
    coexpression: Coexpression
    # For a constant, the log out-degree, the log in-degree, the neighbours' vote and the likeness.
    coefficients: np.ndarray


def measure_coexpression(states: Tensor) -> Coexpression:
    profiles = normalize(states - states.mean(1, keepdim=True), dim=1, eps=1e-4)
    loadings, spreads = principal_components(profiles, COMPONENTS)
    # Half-whitened, so that one dominant programme does not make all genes look alike.
    embedding = normalize(loadings * spreads.sqrt(), dim=1, eps=1e-5)
    count, length = min(NEIGHBOURS, len(states) - 1), block_length(len(states), states.device)
    nearest = []
    for first in range(0, len(states), length):
        likeness = embedding[first : first + length] @ embedding.T
        likeness.diagonal(first).fill_(-torch.inf)
        nearest.append(likeness.topk(count))
    closeness = (SHARPNESS * torch.cat([block.values for block in nearest])).softmax(1)
    closeness *= embedding.norm(dim=1, keepdim=True) > 0.5  # a constant gene is like no other
    neighbours = torch.cat([block.indices for block in nearest]).int()
    return Coexpression(*(part.cpu().numpy() for part in (embedding, neighbours, closeness)))


class PairFeatures:
    """Describes each pair as if the prior did not list that one pair."""

    def __init__(self, prior: Prior, coexpression: Coexpression) -> None:
        genes, count = coexpression.neighbours.shape
        self.embedding = coexpression.embedding
        self.confidences = sparse.csr_array(
            (confidences_of(prior), (prior.sources, prior.targets)), shape=(genes, genes)
        )
        self.listed = self.confidences.sign()
        self.in_degrees = self.listed.sum(0)
        voters = (coexpression.neighbours.ravel(), np.repeat(np.arange(genes), count))
        self.votes = sparse.csr_array(
            (coexpression.closeness.ravel(), voters), shape=(genes, genes)
        )

    def of(self, sources: np.ndarray) -> list[Tensor]:
        """Return the features after the constant, each as sources x genes."""
        rows = self.listed[sources]
        listed, votes = (
            torch.from_numpy(rows.toarray()),
            torch.from_numpy((rows @ self.votes).toarray()),
        )
        embedding = torch.from_numpy(self.embedding)
        out_degrees = (listed.sum(1, keepdim=True) + 0.5) - listed
        in_degrees = (torch.from_numpy(self.in_degrees) + 0.5) - listed
        likeness = (torch.from_numpy(rows @ self.embedding) @ embedding.T).addcmul_(
            listed, embedding.square().sum(1), value=-1
        )
        # Both are 0 for a gene that is no more like the regulon than chance would make it.
        enrichment = votes.mul_(len(embedding) / 2).div_(out_degrees).add_(0.5).log_()
        likeness.div_(out_degrees + 3)
        return [out_degrees.log_(), in_degrees.log_(), enrichment, likeness]


def learn_regulons(states: Tensor, prior: Prior, generator: np.random.Generator) -> Regulons:
    coexpression = measure_coexpression(states)
    features, genes = PairFeatures(prior, coexpression), len(states)
    sources = np.unique(prior.sources)
    edge_share = min(1.0, MOST_EXAMPLES / len(prior.sources))
    other_share = min(1.0, MOST_EXAMPLES / (len(sources) * genes))
    examples, labels = [], []
    for block in np.array_split(
        sources, -(-len(sources) // block_length(genes, torch.device("cpu")))
    ):
        listed = features.listed[block].toarray() > 0
        drawn = generator.random(listed.shape, np.float32) < np.where(
            listed, edge_share, other_share
        )
        drawn[np.arange(len(block)), block] = False
        places = np.flatnonzero(drawn)
        examples.append(np.stack([part.numpy().ravel()[places] for part in features.of(block)], 1))
        labels.append(listed.ravel()[places])
    coefficients = _logistic_regression(np.concatenate(examples), np.concatenate(labels))
    coefficients[0] -= np.log(edge_share / other_share)
    return Regulons(coexpression, coefficients)


def _logistic_regression(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Fit with a normal prior around the defaults. Co-expression may not count against an edge."""
    from scipy.optimize import minimize

    design = np.column_stack([np.ones(len(labels)), features]).astype(np.float64)
    precisions = np.array([0.0, 4.0, 4.0, 4.0, 0.25])

    def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits, offsets = design @ coefficients, coefficients - DEFAULT_COEFFICIENTS
        loss = np.logaddexp(0, logits).sum() - logits[labels].sum() + precisions @ offsets**2 / 2
        return loss, (expit(logits) - labels) @ design + precisions * offsets

    bounds = [(None, None)] + [(0, None)] * 4
    return minimize(objective, DEFAULT_COEFFICIENTS, jac=True, bounds=bounds, tol=1e-12).x


def regulon_log_odds(
    regulons: Regulons, features: PairFeatures, sources: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Return each pair's log-odds from the prior alone, and what co-expression adds to them.

    Degrees explain why an edge is listed, not whether it is real, so only unlisted pairs get them.
    """
    constant, *weights = regulons.coefficients.tolist()
    out_degrees, in_degrees, enrichment, likeness = features.of(sources)
    log_odds = out_degrees.mul_(weights[0]).add_(in_degrees, alpha=weights[1])
    log_odds.add_(constant - UNLISTED_HANDICAP).clamp_(max=-UNLISTED_HANDICAP)
    edges = features.confidences[sources].tocoo()
    log_odds.numpy()[edges.row, edges.col] = LISTED_LOG_ODDS + np.log(edges.data)
    return log_odds, enrichment.mul_(weights[2]).add_(likeness, alpha=weights[3])
