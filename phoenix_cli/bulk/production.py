"""Each gene's production rate: a ridge regression on its probable edges and their interactions.

    x_g = F(r_g) (sum_j w_gj a_j + sum_jk u_gjk a_j a_k) + e_g

A weight's prior deviation is in proportion to its edge's probability, and its posterior is
truncated at a curated sign. The activities are the posterior means.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import SLAB_VARIANCE
from phoenix_cli.expression.transform import UNIT
from phoenix_cli.inference.problem import Problem
from phoenix_cli.inference.sampler import Chain
from phoenix_cli.ode.terms import Direct
from phoenix_cli.tensors.device import gene_blocks
from phoenix_cli.tensors.linear_algebra import batched_ridge, pairs_among
from phoenix_cli.tensors.operations import rows_of
from phoenix_cli.tensors.sparse import Sparse

LARGEST_FACTOR = 0.8  # of the scaled activities in products, which must stay above -1


class FieldEdges(NamedTuple):
    """Genes x SLOTS or fewer, likeliest first."""

    sources: Tensor
    probabilities: Tensor  # 0 for no edge
    signs: Tensor  # a sign that is to stand, or 0


class Terms(NamedTuple):
    """Terms of one degree, in the problem's order of genes and regulators."""

    genes: np.ndarray
    factors: np.ndarray  # terms x one regulator, or two for an interaction
    coefficients: np.ndarray


def fit_production(
    chain: Chain, activities: Tensor, values: Tensor, edges: FieldEdges
) -> tuple[Direct, np.ndarray]:
    """Return the field's term, and each gene's constant beside it, in the data set's order.

    The chain's genes take on these edges, and the rates that suit them.
    """
    basis, targets, slots = chain.basis, chain.targets, edges.sources.shape[1]
    targets.values = values
    targets.candidates, targets.inclusion = edges.sources, edges.probabilities
    targets.held = torch.full_like(targets.held[:, :slots], slots)
    targets.interactions = torch.zeros_like(values)
    targets.choose_rates(basis, (activities @ basis.responses).flatten(0, 1))
    centres, units = activities.mean(1), activities.std(1, correction=0) + 1e-3
    standard = (activities - centres[:, None]) / units[:, None]

    terms: list[Terms] = []
    counts = (edges.probabilities > 0).sum(1)
    for rate, count in torch.stack([targets.rates, counts], 1)[counts > 0].unique(dim=0).tolist():
        pairs = pairs_among(count, counts.device)
        alike = ((targets.rates == rate) & (counts == count)).nonzero()[:, 0]
        for genes in gene_blocks(alike, (count + len(pairs)) * values.shape[1]):
            sources, probabilities, signs = (part[genes, :count] for part in edges)
            parts = rows_of(activities, sources), rows_of(standard, sources)[:, pairs].prod(2)
            features = torch.cat(parts, 1) @ basis.responses[rate]
            data = targets.responses[genes], targets.precisions[genes]
            noise = targets.variances[genes, None].rsqrt()
            # The moment prior's mean square is 3 s^2.
            scales = probabilities * (3 * targets.weight_variances[genes, None]).sqrt()
            # An edge interacts in proportion to its effect. Products are most of a solve's cost.
            sizes = batched_ridge(features[:, :count], *data, scales * noise).coefficients.abs()
            sizes *= units[sources] * probabilities * (probabilities > 0.5)
            interactions = (SLAB_VARIANCE * sizes[:, pairs].prod(2)).sqrt()
            all_scales = torch.cat([scales, interactions], 1)
            found = batched_ridge(features, *data, all_scales * noise).coefficients
            information = (features[:, :count].square() * data[1][:, None]).sum(2) * noise**2
            signed = _with_signs(found, signs, (information + scales**-2).rsqrt(), pairs)
            for each, part in zip((sources[:, :, None], sources[:, pairs]), signed, strict=True):
                term = genes[:, None].expand_as(part).flatten(), each.flatten(0, 1), part.flatten()
                terms.append(Terms(*(tensor.cpu().numpy() for tensor in term)))
    arrays = (tensor.cpu().numpy() for tensor in (activities, centres, units))
    return _direct_term(chain.problem, terms, *arrays)


def _with_signs(
    found: Tensor, signs: Tensor, errors: Tensor, pairs: Tensor
) -> tuple[Tensor, Tensor]:
    """Truncate a weight's posterior at a sign that stands. If opposed, it has no interaction."""
    weights, interactions = found.tensor_split([signs.shape[1]], 1)
    along = weights * signs / errors
    shifts = (2 / np.pi) ** 0.5 / torch.special.erfcx(-along.double() / 2**0.5)
    return weights + (signs * errors * shifts).float(), interactions * (along >= 0)[:, pairs].all(2)


def _direct_term(
    problem: Problem,
    terms: list[Terms],
    activities: np.ndarray,
    centres: np.ndarray,
    units: np.ndarray,
) -> tuple[Direct, np.ndarray]:
    """Write the quadratics as the field's products; return them and their constants.

    Interactions are of (activity - centre) / unit. That is linear in 1 + the scaled activity, so
    each product of two multiplies out into the term's columns.
    """
    genes, regulators = problem.gene_order, problem.regulator_order
    count, lowest, highest = len(regulators), activities.min(1), activities.max(1)
    scale = LARGEST_FACTOR / np.maximum(np.maximum(highest, -lowest), 1e-3)
    slope = 1 / (scale * units)
    intercept = -slope - centres / units
    constants = np.zeros(len(genes))
    entries, products = [np.zeros((3, 0), np.int64)], [np.zeros((3, 0), np.int64)]
    for owners, factors, coefficients in terms:
        places = regulators[factors]
        if factors.shape[1] == 1:
            entries.append(np.stack([owners, places[:, 0], coefficients]))
            continue
        slopes, intercepts = slope[factors], intercept[factors]
        singles = UNIT * coefficients[:, None] * slopes * intercepts[:, ::-1]
        constant = UNIT * coefficients * intercepts.prod(1) + singles.sum(1)
        np.add.at(constants, genes[owners], constant)
        entries += [np.stack([owners, count + places[:, n], singles[:, n]]) for n in (0, 1)]
        codes = np.sort(places, axis=1) @ [count, 1]
        products.append(np.stack([owners, codes, UNIT * coefficients * slopes.prod(1)]))
    quadratic = np.hstack(products)
    quadratic = quadratic[:, quadratic[2] != 0]
    codes, columns = np.unique(quadratic[1].astype(np.int64), return_inverse=True)
    members = np.concatenate(np.divmod(codes, count))
    rows = np.tile(np.arange(len(codes)), 2)
    powers = Sparse.of(rows, members, np.ones(len(members)), len(codes))
    quadratic[1] = 2 * count + columns
    owners, places, weights = np.hstack([*entries, quadratic])
    gains = Sparse.of(genes[owners.astype(np.int64)], places.astype(np.int64), weights, len(genes))
    bounds = np.stack([UNIT * lowest, UNIT * highest, scale / UNIT]).astype(np.float32)
    return Direct(gains, powers, *bounds.take(np.argsort(regulators), 1)), constants
