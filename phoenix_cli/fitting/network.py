"""From the chain's posterior to each edge's probability, and to the edges that enter the field."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from phoenix_cli.constants import COMPONENTS, LEAST_INCLUSION, SLOTS, SOME_GENES
from phoenix_cli.core.components import principal_components
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.fitting.contrasts import edge_evidence
from phoenix_cli.fitting.equations import Edges
from phoenix_cli.fitting.problem import Posed, informative_genes
from phoenix_cli.inference.posterior import Posterior
from phoenix_cli.scoring.direct_edges import Effects, edge_probabilities, is_clear
from phoenix_cli.scoring.evidence import Evidence
from phoenix_cli.scoring.pairs import looked_up
from phoenix_cli.scoring.regulons import PairFeatures, measure_coexpression


def weigh_edges(dataset: Dataset, posed: Posed, posterior: Posterior, values: Tensor) -> Evidence:
    """`values` are the problem's, cleaned."""
    problem, genes = posed.problem, len(dataset.genes)
    back = torch.from_numpy(np.argsort(posed.genes)).to(values.device)
    pairs = _in_data_order(posterior.pairs.cpu().numpy(), posed)
    order = np.argsort(pairs)
    perturbed, moved = edge_evidence(values, problem.samples.grouping)
    effects = Effects(
        pairs[order],
        posterior.inclusion.cpu().numpy()[:, order],
        posterior.weights.cpu().numpy()[order],
        posterior.weight_variances.cpu().numpy()[order],
        posterior.weight_power,
        perturbed=np.searchsorted(dataset.regulators, perturbed),
        moved=moved[:, back].cpu().numpy(),
    )
    features = None
    if dataset.prior is not None and problem.listing.confidences.nnz:
        own = problem.listing.own_genes.cpu().numpy()
        among = informative_genes(
            values.cpu().numpy(), problem.listing.confidences, own, SOME_GENES
        )
        profiles = torch.nn.functional.normalize(
            values - values.mean(1, keepdim=True), dim=1, eps=1e-3
        )
        loadings, spreads = principal_components(profiles, COMPONENTS)
        coexpression = measure_coexpression(
            loadings[back], spreads, back.new_tensor(posed.genes[among])
        )
        features = PairFeatures(dataset.prior, coexpression, dataset.regulators)
    return edge_probabilities(effects, features, dataset.regulators, genes)


def field_edges(evidence: Evidence, posed: Posed, posterior: Posterior) -> Edges:
    """Keep each gene's likeliest edges. A curated sign stands unless clearly reversed."""
    genes, regulators, listing = len(posed.genes), len(posed.regulators), posed.problem.listing
    chances = expit(evidence.log_odds)
    sources, targets = np.divmod(evidence.pairs[chances > LEAST_INCLUSION], genes)
    sources, targets, chances = (
        np.argsort(posed.regulators)[sources],
        np.argsort(posed.genes)[targets],
        chances[chances > LEAST_INCLUSION],
    )
    order = np.lexsort((sources, -chances, targets))
    sources, targets, chances = sources[order], targets[order], chances[order]
    signs = np.zeros(len(order))
    if listing.signs is not None and len(order):
        clear = is_clear(posterior.weights, posterior.weight_variances)
        held = (posterior.weights * (clear & (posterior.inclusion.mean(0) > 0.5))).cpu().numpy()
        found = looked_up(targets * regulators + sources, posterior.pairs.cpu().numpy(), held)
        signs = listing.signs[targets, sources]
        signs = signs * (found * signs >= 0)
    ranks = np.arange(len(order)) - np.searchsorted(targets, targets)
    width = min(SLOTS, regulators)
    tables = []
    for part, kind in ((sources, np.int64), (chances, np.float32), (signs, np.float32)):
        table = np.zeros((genes, width), kind)
        table[targets[ranks < width], ranks[ranks < width]] = part[ranks < width]
        tables.append(torch.from_numpy(table).to(posterior.pairs.device))
    return Edges(*tables)


def _in_data_order(pairs: np.ndarray, posed: Posed) -> np.ndarray:
    targets, sources = np.divmod(pairs, len(posed.regulators))
    return posed.regulators[sources] * len(posed.genes) + posed.genes[targets]
