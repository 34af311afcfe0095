"""Given the activities and the probable edges, fit each gene's rate and its response to them."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.device import gene_blocks
from phoenix_cli.core.sparse import Sparse
from phoenix_cli.core.terms.direct import Direct
from phoenix_cli.fitting.problem import UNIT
from phoenix_cli.inference.blocks import Blocks
from phoenix_cli.inference.chain import Chain
from phoenix_cli.inference.noise import Basis
from phoenix_cli.inference.regression import monomials, regress
from phoenix_cli.inference.samples import Samples
from phoenix_cli.inference.targets import rows_of

MOST_EDGES = 8
MOST_BENDING = {2: 6, 3: 4}  # by degree, the edges of a gene that enter its products
BEND_VARIANCES = {2: 0.06, 3: 0.01}
LEAST_BENDING_CHANCE = 0.25  # products are most of a solve's cost, and unlikely ones add nothing
LARGEST_FACTOR = 0.8  # of the scaled activities in products, which must stay above -1


class Edges(NamedTuple):
    """Genes x MOST_EDGES or fewer, likeliest first."""

    sources: Tensor
    chances: Tensor  # 0 for no edge
    signs: Tensor  # a sign that is to stand, or 0


@dataclass(frozen=True)
class Equations:
    """In the problem's order of genes and regulators."""

    basis: Basis
    nearest: Tensor  # per gene, the nearest of the basis's rates
    between: Tensor  # how many steps its own lies from that
    rates: Tensor
    centres: np.ndarray  # per regulator: products are of (activity - centre) / unit
    units: np.ndarray
    terms: list[tuple[np.ndarray, np.ndarray, np.ndarray]]  # genes, their factors, coefficients

    def filtered(self, production: Tensor, values: Tensor) -> Tensor:
        """Return what genes with this production, and these values at a free start, would show."""
        result = torch.empty_like(values)
        for rate in range(len(self.basis.variances)):
            genes = (self.nearest == rate).nonzero()[:, 0]
            result[genes] = self.through(production[genes], genes, rate, self.basis.filters)
            result[genes] += self.through(values[genes], genes, rate, self.basis.starts)
        return result

    def through(self, rows: Tensor, genes: Tensor, rate: int, filters: Blocks) -> Tensor:
        """Filter the rows of genes that share their nearest rate."""
        others = min(rate + 1, len(self.basis.variances) - 1), max(rate - 1, 0)
        faster, slower = (rows @ filters[each] for each in others)
        step = self.between[genes].view(-1, *[1] * (rows.ndim - 1))
        return (rows @ filters[rate]).lerp_(torch.where(step > 0, faster, slower), step.abs())


def fit_equations(chain: Chain, activities: Tensor, values: Tensor, edges: Edges) -> Equations:
    basis, targets = chain.basis, chain.targets
    targets.values, targets.candidates, targets.chances = values, edges.sources, edges.chances
    targets.held = torch.full_like(
        targets.held[:, : edges.sources.shape[1]], edges.sources.shape[1]
    )
    targets.bends = torch.zeros_like(values)
    targets.choose_rates(basis, (activities @ basis.responses).flatten(0, 1))
    rates, between = _between_rates(targets.rate_evidence, targets.rates, chain.problem.samples)
    centres, units = activities.mean(1), activities.std(1, correction=0) + 1e-3
    standard = (activities - centres[:, None]) / units[:, None]
    equations = Equations(
        basis, targets.rates, between, rates, centres.cpu().numpy(), units.cpu().numpy(), []
    )

    counts = (edges.chances > 0).sum(1)
    for rate, count in torch.stack([targets.rates, counts], 1)[counts > 0].unique(dim=0).tolist():
        products = [
            monomials(min(count, most), degree, counts.device)
            for degree, most in MOST_BENDING.items()
        ]
        alike = ((targets.rates == rate) & (counts == count)).nonzero()[:, 0]
        for genes in gene_blocks(alike, (count + sum(map(len, products))) * values.shape[1]):
            sources, chances, signs = (part[genes, :count] for part in edges)
            own = rows_of(standard, sources)
            parts = [rows_of(activities, sources), *(own[:, each].prod(2) for each in products)]
            features = (
                equations.through(torch.cat(parts, 1), genes, rate, basis.filters)
                @ basis.axes[rate]
            )
            # The noise model knows the start's memory at the nearest rate only.
            memory = (
                equations.through(values[genes], genes, rate, basis.starts)
                - values[genes] @ basis.starts[rate]
            )
            data = (values[genes] - memory) @ basis.axes[rate], targets.precisions[genes]
            noise, scales = (
                targets.variances[genes, None].rsqrt(),
                chances * (3 * targets.weight_variances[genes, None]).sqrt(),  # the slab has 3 s^2
            )
            # An edge bends in proportion to its effect.
            sizes = (
                regress(features[:, :count], *data, scales * noise).coefficients.abs()
                * units[sources]
                * chances
                * (chances > LEAST_BENDING_CHANCE)
            )
            bends = [
                sizes[:, each].prod(2) ** (1 / degree) * BEND_VARIANCES[degree] ** 0.5
                for degree, each in zip(MOST_BENDING, products, strict=True)
            ]
            found = regress(features, *data, torch.cat([scales, *bends], 1) * noise).coefficients
            factors = [sources[:, :, None], *(sources[:, each] for each in products)]
            split = _with_signs(found, signs, scales, products).split(
                [each.shape[1] for each in factors], 1
            )
            for each, part in zip(factors, split, strict=True):
                owners, members, coefficients = (
                    genes[:, None].expand_as(part).flatten(),
                    each.flatten(0, 1),
                    part.flatten(),
                )
                equations.terms.append(
                    (owners.cpu().numpy(), members.cpu().numpy(), coefficients.cpu().numpy())
                )
    return equations


def _between_rates(evidence: Tensor, best: Tensor, samples: Samples) -> tuple[Tensor, Tensor]:
    """Return each gene's rate, and how far it lies towards the next one tried, as -1 to 1.

    A gene's values are about linear in the share exp(-rate * wait) that it keeps, so its sum of
    squares is a parabola in that share.
    """
    tried, times = samples.rates, samples.grouping.times
    if len(tried) == 1:
        return tried[best], 0 * tried[best]
    inner = best.clamp(2, len(tried) - 2)
    wait = tried[inner].reciprocal().clamp(min=float(times[times > 0].min(initial=1.0)))
    around = inner[:, None] + torch.arange(-1, 2, device=best.device)
    slower, here, faster = torch.exp(-tried[around] * wait[:, None]).T
    squares = torch.exp(
        -2
        / len(times)
        * (evidence - evidence.amax(1, keepdim=True)).gather(1, around).clamp(min=-len(times))
    ).T
    left, right = (
        (squares[0] - squares[1]) / (slower - here),
        (squares[1] - squares[2]) / (here - faster),
    )
    kept = (slower + here) / 2 - left * (slower - faster) / (2 * (left - right)).clamp(min=1e-9)
    kept = torch.where(inner == best, kept.clamp(faster, slower), here)
    between = torch.where(
        kept < here, (here - kept) / (here - faster), (here - kept) / (slower - here)
    )
    return torch.where(inner == best, -kept.log() / wait, tried[best]), between


def _with_signs(found: Tensor, signs: Tensor, scales: Tensor, products: list[Tensor]) -> Tensor:
    """Where a weight opposes a sign that stands, make it small and of that sign, with no bend."""
    count = signs.shape[1]
    opposed = found[:, :count] * signs < 0
    kept = [~opposed[:, each].any(2) for each in products]
    return torch.cat(
        [
            torch.where(opposed, 0.1 * scales * signs, found[:, :count]),
            found[:, count:] * torch.cat(kept, 1),
        ],
        1,
    )


def direct_term(
    equations: Equations, activities: np.ndarray, genes: np.ndarray, regulators: np.ndarray
) -> tuple[Direct, np.ndarray]:
    """Write the polynomials as the field's products; return them and their constants.

    `genes` and `regulators` give the data set's order. A standardised activity is linear in 1 + its
    scaled value, so each monomial multiplies out into a sum of that term's products.
    """
    count, lowest, highest = len(regulators), activities.min(1), activities.max(1)
    scale = LARGEST_FACTOR / np.maximum(np.maximum(highest, -lowest), 1e-3)
    slope = 1 / (scale * equations.units)
    intercept = -slope - equations.centres / equations.units
    constants = np.zeros(len(genes))
    rows: list[np.ndarray] = []
    columns: list[np.ndarray] = []
    values: list[np.ndarray] = []
    keys = []
    for owners, factors, coefficients in equations.terms:
        degree = factors.shape[1]
        if degree == 1:
            rows, columns, values = (
                [*rows, owners],
                [*columns, regulators[factors[:, 0]]],
                [*values, coefficients],
            )
            continue
        for size in range(degree + 1):
            for chosen in combinations(range(degree), size):
                is_chosen = np.isin(np.arange(degree), chosen)
                part = (
                    UNIT
                    * coefficients
                    * np.where(is_chosen, slope[factors], intercept[factors]).prod(1)
                )
                if size < 2:
                    np.add.at(constants, genes[owners], part)
                if size == 1:
                    rows, columns, values = (
                        [*rows, owners],
                        [*columns, count + regulators[factors[:, chosen[0]]]],
                        [*values, part],
                    )
                elif size:
                    members = np.sort(regulators[factors[:, is_chosen]] + 1, axis=1)
                    keys.append((owners, members @ (count + 1) ** np.arange(size), part))
    owners, codes, gains = (
        map(np.concatenate, zip(*keys, strict=True)) if keys else np.zeros((3, 0), np.int64)
    )
    codes, units = np.unique(codes[gains != 0], return_inverse=True)
    members = codes[:, None] // (count + 1) ** np.arange(max(MOST_BENDING)) % (count + 1)
    unit, _ = np.nonzero(members)
    powers = Sparse.of(unit, members[members > 0] - 1, np.ones(len(unit)), len(codes))
    entries = (
        [*rows, owners[gains != 0]],
        [*columns, 2 * count + units],
        [*values, gains[gains != 0]],
    )
    owners, places, weights = map(np.concatenate, entries)
    back = np.argsort(regulators)
    bounds = (
        each[back].astype(np.float32) for each in (UNIT * lowest, UNIT * highest, scale / UNIT)
    )
    return Direct(Sparse.of(genes[owners], places, weights, len(genes)), powers, *bounds), constants
