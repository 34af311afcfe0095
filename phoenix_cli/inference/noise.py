"""The covariance between samples of all that the edges do not explain.

For a gene it is variance * (base + spread * K). The base is white noise, the fading memory of a
culture's start, and programmes that show in many genes' residuals. K mixes the kinds of variation
that the design allows, such as a smooth response to an input or a batch's offset. All weights are
estimated from all genes together. An edge gains only from what these would not as readily produce.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from phoenix_cli.constants import ITERATIONS
from phoenix_cli.inference.blocks import Blocks
from phoenix_cli.inference.samples import Samples

FREE_LEVEL = 1e3  # the variance of a gene's level, which is as good as unknown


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

    def precisions(self, rates: Tensor, spreads: Tensor) -> Tensor:
        return (self.variances[rates] * spreads[:, None]).add_(1).reciprocal_()


def by_rate(rows: Tensor, rates: Tensor, matrices: Blocks) -> Tensor:
    """Multiply each gene's rows by the matrix for its rate."""
    result = torch.empty_like(rows)
    for rate in range(len(matrices.parts[0])):
        genes = (rates == rate).nonzero()[:, 0]
        result[genes] = rows[genes] @ matrices[rate]
    return result


class Noise:
    def __init__(self, samples: Samples) -> None:
        self.samples, kernels = samples, samples.gene_kernels
        self.weights = kernels.parts[0].new_ones(kernels.parts[0].shape[1])
        self.in_base = torch.zeros_like(self.weights)
        self.in_base[-1] = 1
        self.programmes = kernels.map(lambda part: torch.zeros_like(part[0, 0]).double())
        self.programme_count = 0
        self.rest = 0.5

    def basis(self) -> Basis:
        roots = self._base().map(_root_of_sum, self.programmes)
        whiten = roots.map(_inverse_triangle)
        scaled = self.samples.gene_kernels.mixed(self.weights * (1 - self.in_base))
        variances, turn = scaled.map(lambda part, by: by @ part @ by.mT, whiten).eigen()
        axes, filters = whiten.T.map(torch.matmul, turn), self.samples.filters(self.rest).T
        return Basis(
            axes=axes,
            turn=turn,
            to_samples=roots.map(torch.matmul, turn),
            variances=variances,
            log_volumes=torch.stack(
                [part.diagonal(dim1=1, dim2=2).log().sum(1) for part in roots.parts]
            ).sum(0),
            filters=filters,
            responses=filters.map(torch.matmul, axes),
            starts=self.samples.from_start.T.map(lambda part: (1 - self.rest) * part),
        )

    def learn(self, basis: Basis, residuals: Tensor, rates: Tensor, spreads: Tensor) -> Tensor:
        """Raise the likelihood of residuals along the basis; return spreads that average 1."""
        along = self.samples.gene_kernels.diagonal_in(basis.axes.map(lambda part: part[:, None]))
        kinds = torch.stack([self.in_base, 1 - self.in_base])[:, None, None]
        factors = torch.stack([torch.ones_like(spreads), spreads])
        shape = torch.stack([torch.ones_like(basis.variances), basis.variances])
        fixed = (shape - ((kinds * self.weights) @ along)[:, :, 0]).clamp(min=0)
        fixed[0].clamp_(min=1e-4)
        squares = residuals.square()
        of_rate = (rates == torch.arange(len(along), device=rates.device)[:, None]) * factors[
            :, None
        ]
        for _ in range(ITERATIONS):
            base, scaled = (fixed + ((kinds * self.weights) @ along)[:, :, 0])[:, rates]
            precisions = base.addcmul_(scaled, spreads[:, None]).reciprocal_()
            found = squares * precisions
            found.div_(found.mean(1, keepdim=True) + 1e-6).mul_(precisions)
            seen, expected = (
                torch.einsum("pra,rka,pk->k", of_rate @ each, along, kinds[:, 0, 0]) + 1e-3
                for each in (found, precisions)
            )
            self.weights = (self.weights * (seen / expected).clamp(1 / 3, 3)).clamp(1e-3, 1e3)
        typical = spreads.log().mean().exp()
        self.weights = torch.where(self.in_base > 0, self.weights, self.weights * typical)
        return spreads / typical

    def find_programmes(
        self, basis: Basis, residuals: Tensor, rates: Tensor, spreads: Tensor
    ) -> None:
        """Keep the directions in which the genes vary more than a random matrix's would."""
        usual = int(torch.bincount(rates).argmax())
        white = by_rate(residuals * basis.precisions(rates, spreads).sqrt(), rates, basis.turn.T)
        # As if every gene had the usual rate and spread.
        colour = (1 + spreads.log().mean().exp() * basis.variances[usual]).sqrt()
        alike = (white @ basis.turn[usual] * colour) @ basis.to_samples[usual].T
        designed = self.samples.gene_kernels[usual].mixed(self.weights * (1 - self.in_base))
        roots = designed.map(_root_of_sum, self._base()[usual])
        scores = alike @ roots.map(_inverse_triangle).T
        scores /= scores.square().mean(1, keepdim=True).sqrt() + 1e-6
        parts, self.programme_count = [], 0
        for block, root in zip(roots.split(scores), roots.parts, strict=True):
            genes, count = block.shape
            sizes, directions = torch.linalg.eigh(block.T @ block / genes)
            floor = sizes.quantile(0.5) if genes > 2 * count else sizes.mean()
            sizes = sizes / floor.clamp(min=1e-6)
            clear = sizes > (1 + (count / genes) ** 0.5) ** 2  # Marchenko and Pastur's edge
            directions = (root @ directions).double()
            parts.append((directions * clear * (sizes.clamp(max=1e3) - 1)) @ directions.T)
            self.programme_count += int(clear.sum())
        self.programmes = Blocks(parts)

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
