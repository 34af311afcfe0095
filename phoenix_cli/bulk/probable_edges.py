"""From the chain's posterior to each edge's probability, and to the edges that enter the field."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.bulk.production import FieldEdges
from phoenix_cli.constants import COMPONENTS, LEAST_INCLUSION, SLOTS, SOME_GENES
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.edges.coexpression import PairFeatures, measure_coexpression
from phoenix_cli.edges.latent_class import EffectPosterior, edge_probabilities, is_clear
from phoenix_cli.edges.pairs import looked_up
from phoenix_cli.edges.ranking import Evidence
from phoenix_cli.inference.contrasts import edge_evidence
from phoenix_cli.inference.problem import informative_genes
from phoenix_cli.inference.sampler import Posterior
from phoenix_cli.tensors.linear_algebra import principal_components


def weigh_edges(dataset: Dataset, posterior: Posterior, values: Tensor) -> Evidence:
    """`values` are the problem's, cleaned."""
    problem, genes = posterior.chain.problem, len(dataset.genes)
    listing = problem.listing
    back = torch.from_numpy(np.argsort(problem.gene_order)).to(values.device)
    targets, sources = np.divmod(posterior.pairs.cpu().numpy(), len(problem.regulator_order))
    pairs = problem.regulator_order[sources] * genes + problem.gene_order[targets]
    order = np.argsort(pairs)
    perturbed, moved = edge_evidence(values, problem.samples.grouping)
    effects = EffectPosterior(
        pairs[order],
        posterior.inclusion.cpu().numpy()[:, order],
        posterior.weights.cpu().numpy()[order],
        posterior.weight_variances.cpu().numpy()[order],
        perturbed=np.searchsorted(dataset.regulators, perturbed),
        moved=moved[:, back].cpu().numpy(),
    )
    features = None
    if dataset.prior is not None and listing.confidences.nnz:
        own = listing.own_genes.cpu().numpy()
        among = informative_genes(values.cpu().numpy(), listing.confidences, own, SOME_GENES)
        profiles = normalize(values - values.mean(1, keepdim=True), dim=1, eps=1e-3)
        loadings, deviations = principal_components(profiles, COMPONENTS)
        neighbours = back.new_tensor(problem.gene_order[among])
        coexpression = measure_coexpression(loadings[back], deviations, neighbours)
        features = PairFeatures(
            dataset.prior, coexpression, dataset.regulators, posterior.weight_power
        )
    return edge_probabilities(effects, features, dataset.regulators, genes)


def field_edges(evidence: Evidence, posterior: Posterior) -> FieldEdges:
    """Keep each gene's likeliest edges. A curated sign stands unless clearly reversed."""
    problem = posterior.chain.problem
    genes, regulators = len(problem.gene_order), len(problem.regulator_order)
    probabilities = expit(evidence.log_odds)
    probable = probabilities > LEAST_INCLUSION
    sources, targets = np.divmod(evidence.pairs[probable], genes)
    sources = np.argsort(problem.regulator_order)[sources]
    targets = np.argsort(problem.gene_order)[targets]
    probabilities = probabilities[probable]
    order = np.lexsort((sources, -probabilities, targets))
    sources, targets, probabilities = sources[order], targets[order], probabilities[order]
    signs = np.zeros(len(order))
    if problem.listing.signs is not None and len(order):
        clear = is_clear(posterior.weights, posterior.weight_variances)
        held = (posterior.weights * (clear & (posterior.inclusion.mean(0) > 0.5))).cpu().numpy()
        found = looked_up(targets * regulators + sources, posterior.pairs.cpu().numpy(), held)
        signs = problem.listing.signs[targets, sources]
        signs = signs * (found * signs >= 0)
    ranks = np.arange(len(order)) - np.searchsorted(targets, targets)
    width = min(SLOTS, regulators)
    tables = []
    for part, kind in ((sources, np.int64), (probabilities, np.float32), (signs, np.float32)):
        table = np.zeros((genes, width), kind)
        table[targets[ranks < width], ranks[ranks < width]] = part[ranks < width]
        tables.append(torch.from_numpy(table).to(posterior.pairs.device))
    return FieldEdges(*tables)
