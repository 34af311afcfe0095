"""The residuals as a Gaussian process over samples, with variance components and latent factors.

    e_g ~ N(0, sigma_g^2 (I + start + latent factors + v_g sum_k theta_k K_k))

The first three are the base: white noise, the fading memory of a culture's start, and factors that
show in many genes' residuals. The kernels K are the kinds of variation that the design allows, such
as a smooth response to an input or a batch's offset, and v is the gene's variance ratio. theta is
estimated from all genes together. An edge gains only from what these would not as readily produce.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import FASTEST, HORIZON, ITERATIONS, PROTEIN_RATE, RATES
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.ode.delays import culture_kernels, delay_filters
from phoenix_cli.ode.time_basis import TimeBasis
from phoenix_cli.tensors.linear_algebra import Blocks

FREE_LEVEL = 1e3  # the variance of a gene's level, which is as good as unknown


@dataclass(frozen=True)
class SampleKernels:
    """How the samples of one fit relate: through delays, and through shared variation."""

    grouping: Grouping
    rates: Tensor  # ascending; the first stands for genes that never move
    at_rest: Blocks  # rates: filters for cultures that start at rest
    from_start: Blocks  # rates: the part of those filters that goes through the start
    lag: Blocks
    gene_kernels: Blocks  # rates x kinds: covariances of what no regulator explains
    activity_kernels: Blocks  # kinds: covariances of what a regulator's mRNA does not show

    def filters(self, rest: float) -> Blocks:
        """`rest` is the share of a start that its regulators' activities explain."""
        return self.at_rest.map(lambda whole, start: whole - (1 - rest) * start, self.from_start)


def sample_kernels(
    grouping: Grouping,
    sizes: list[int],
    labels: np.ndarray,
    time_basis: TimeBasis,
    device: torch.device,
) -> SampleKernels:
    """Samples are in blocks of these sizes. `labels` is samples x kinds of batch, -1 if none."""
    features, priors = time_basis.of_samples(grouping), time_basis.covariances()
    rates, parts = _rate_grid(grouping), []
    for rows in np.split(np.arange(len(labels)), np.cumsum(sizes)[:-1]):
        smooth = features[rows] @ priors @ features[rows].T
        parts.append(_relate(grouping.take(rows), labels[rows], smooth, rates))
    *filters, genes, activities = zip(*parts, strict=True)
    # Kinds of variation that this design does not have are left out, except for the start's.
    used = [np.any([part.any((-2, -1)) for part in kernels], 0) for kernels in (genes, activities)]
    used[0] = np.append(used[0][0, :-1], True)
    kept = [part[:, used[0]] for part in genes], [part[used[1]] for part in activities]
    tensor = partial(torch.tensor, dtype=torch.float32, device=device)
    matrices = [Blocks([tensor(part) for part in blocks]) for blocks in (*filters, *kept)]
    return SampleKernels(grouping, tensor(rates), *matrices)


def _rate_grid(grouping: Grouping) -> np.ndarray:
    """Span what the sampling can tell apart, from the whole course to its shortest intervals."""
    times, previous = grouping.times, grouping.previous
    distinct = np.unique(times[np.isfinite(times)])
    if not len(distinct):  # steady states are the same at any rate
        return np.ones(1)
    span, later = max(1.0, grouping.span), previous >= 0
    gaps = times[later] - times[previous[later]] if later.any() else np.diff(distinct)
    shortest = max(gaps.min(initial=1), 1 / HORIZON)
    return np.append(1e-2 / span, np.geomspace(1 / min(span, HORIZON), FASTEST / shortest, RATES))


def _relate(
    grouping: Grouping, labels: np.ndarray, smooth: np.ndarray, rates: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return one block of each matrix in `SampleKernels`. `smooth` are the time basis's kernels."""
    filters, kept = delay_filters(grouping, np.append(rates, PROTEIN_RATE))
    lag, filters, kept = filters[-1], filters[:-1], kept[:-1]
    roots, followed = grouping.roots, grouping.followed
    times = np.nan_to_num(grouping.times, posinf=0)
    apart = np.abs(times[:, None] - times)
    culture, series = _same(roots), _same(grouping.series)
    kinds = {arm.perturbations: number for number, arm in enumerate(grouping.arms)}
    perturbation = np.array([kinds[arm.perturbations] for arm in grouping.arms])[grouping.arm]
    perturbation[~grouping.perturbed] = -1
    common = [*smooth, _same(perturbation), _same(grouping.groups)]
    lasting = [*common, culture * followed, *(_same(column) for column in labels.T)]
    gene_kernels = []
    for rate, start in zip(rates, kept, strict=True):
        fading = series * followed * np.exp(-rate * apart)
        gene_kernels.append([*lasting, fading, (culture + 1) * np.outer(start, start)])
    activity_kernels = [*culture_kernels(grouping), *common]
    from_start = kept[:, :, None] * filters[:, roots]
    return filters, from_start, lag, np.array(gene_kernels), np.array(activity_kernels)


def _same(labels: np.ndarray) -> np.ndarray:
    return (labels[:, None] == labels) & (labels >= 0)


@dataclass(frozen=True)
class Basis:
    """For each rate, axes along which the base has variance 1, and residuals are independent."""

    axes: Blocks  # rates x samples x axes
    turn: Blocks  # from samples on which the base is white to the axes
    to_samples: Blocks  # undoes `axes`, once transposed
    variances: Tensor  # rates x axes: those of K
    log_volumes: Tensor  # per rate, half the log determinant of the base
    filters: Blocks  # rates x samples x samples: from a gene's production to its values
    responses: Blocks  # rates x samples x axes: from its production to its values along the axes
    starts: Blocks  # rates x samples x samples: from its values to what they keep of a free start

    def precisions(self, rates: Tensor | int, variance_ratios: Tensor) -> Tensor:
        return (self.variances[rates] * variance_ratios[:, None]).add_(1).reciprocal_()


def by_rate(rows: Tensor, rates: Tensor, matrices: Blocks) -> Tensor:
    """Multiply each gene's rows by the matrix for its rate."""
    result = torch.empty_like(rows)
    for rate in range(len(matrices.parts[0])):
        genes = (rates == rate).nonzero()[:, 0]
        result.index_copy_(0, genes, rows.index_select(0, genes) @ matrices[rate])
    return result


class ResidualProcess:
    """The estimates of theta (`weights`, of which the last is the start's) and the factors."""

    def __init__(self, samples: SampleKernels) -> None:
        self.samples, kernels = samples, samples.gene_kernels
        self.weights = kernels.parts[0].new_ones(kernels.parts[0].shape[1])
        self.in_base = torch.zeros_like(self.weights)
        self.in_base[-1] = 1
        self.latent_factors = kernels.map(lambda part: torch.zeros_like(part[0, 0]).double())
        self.factor_count = 0
        self.rest = 0.5

    def basis(self) -> Basis:
        roots = self._base().map(_root_of_sum, self.latent_factors)
        whiten = roots.map(_inverse_triangle)
        scaled = self.samples.gene_kernels.mixed(self.weights * (1 - self.in_base))
        variances, turn = scaled.map(lambda part, by: by @ part @ by.mT, whiten).eigen()
        axes, filters = whiten.T.map(torch.matmul, turn), self.samples.filters(self.rest).T
        volumes = [part.diagonal(dim1=1, dim2=2).log().sum(1) for part in roots.parts]
        return Basis(
            axes=axes,
            turn=turn,
            to_samples=roots.map(torch.matmul, turn),
            variances=variances,
            log_volumes=torch.stack(volumes).sum(0),
            filters=filters,
            responses=filters.map(torch.matmul, axes),
            starts=self.samples.from_start.T.map(lambda part: (1 - self.rest) * part),
        )

    def learn(
        self, basis: Basis, residuals: Tensor, rates: Tensor, variance_ratios: Tensor
    ) -> Tensor:
        """Raise the residuals' likelihood along the basis. Return variance ratios around 1."""
        along = self.samples.gene_kernels.diagonal_in(basis.axes.map(lambda part: part[:, None]))
        kinds = torch.stack([self.in_base, 1 - self.in_base])[:, None, None]
        factors = torch.stack([torch.ones_like(variance_ratios), variance_ratios])
        shape = torch.stack([torch.ones_like(basis.variances), basis.variances])
        fixed = (shape - ((kinds * self.weights) @ along)[:, :, 0]).clamp(min=0)
        fixed[0].clamp_(min=1e-4)
        squares = residuals.square()
        has_rate = rates == torch.arange(len(along), device=rates.device)[:, None]
        of_rate = has_rate * factors[:, None]
        for _ in range(ITERATIONS):
            base, scaled = (fixed + ((kinds * self.weights) @ along)[:, :, 0])[:, rates]
            precisions = base.addcmul_(scaled, variance_ratios[:, None]).reciprocal_()
            found = squares * precisions
            found.div_(found.mean(1, keepdim=True) + 1e-6).mul_(precisions)
            seen, expected = (
                torch.einsum("pra,rka,pk->k", of_rate @ each, along, kinds[:, 0, 0]) + 1e-3
                for each in (found, precisions)
            )
            self.weights = (self.weights * (seen / expected).clamp(1 / 3, 3)).clamp(1e-3, 1e3)
        typical = variance_ratios.log().mean().exp()
        self.weights = torch.where(self.in_base > 0, self.weights, self.weights * typical)
        return variance_ratios / typical

    def find_latent_factors(
        self, basis: Basis, residuals: Tensor, rates: Tensor, variance_ratios: Tensor
    ) -> None:
        """Keep the directions in which the genes vary more than a random matrix's would."""
        usual = int(torch.bincount(rates).argmax())
        standard = residuals * basis.precisions(rates, variance_ratios).sqrt()
        white = by_rate(standard, rates, basis.turn.T)
        # As if every gene had the usual rate and variance ratio.
        colour = (1 + variance_ratios.log().mean().exp() * basis.variances[usual]).sqrt()
        alike = (white @ basis.turn[usual] * colour) @ basis.to_samples[usual].T
        designed = self.samples.gene_kernels[usual].mixed(self.weights * (1 - self.in_base))
        roots = designed.map(_root_of_sum, self._base()[usual])
        scores = alike @ roots.map(_inverse_triangle).T
        scores /= scores.square().mean(1, keepdim=True).sqrt() + 1e-6
        parts, self.factor_count = [], 0
        for block, root in zip(roots.split(scores), roots.parts, strict=True):
            genes, count = block.shape
            sizes, directions = torch.linalg.eigh(block.T @ block / genes)
            floor = sizes.quantile(0.5) if genes > 2 * count else sizes.mean()
            sizes = sizes / floor.clamp(min=1e-6)
            clear = sizes > (1 + (count / genes) ** 0.5) ** 2  # Marchenko and Pastur's edge
            directions = (root @ directions).double()
            parts.append((directions * clear * (sizes.clamp(max=1e3) - 1)) @ directions.T)
            self.factor_count += int(clear.sum())
        self.latent_factors = Blocks(parts)

    def _base(self) -> Blocks:
        def add_noise_and_level(part: Tensor) -> Tensor:
            count = part.shape[-1]
            return part + torch.eye(count, device=part.device) + FREE_LEVEL / count

        return self.samples.gene_kernels.mixed(self.weights * self.in_base).map(add_noise_and_level)


def _root_of_sum(first: Tensor, second: Tensor) -> Tensor:
    """In very smooth data the white noise is less than single precision's rounding of the rest."""
    return torch.linalg.cholesky(first.double() + second.double()).float()


def _inverse_triangle(lower: Tensor) -> Tensor:
    identity = torch.eye(lower.shape[-1], device=lower.device)
    return torch.linalg.solve_triangular(lower, identity, upper=False)
