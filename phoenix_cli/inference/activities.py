"""The regulators' side of the chain: draw their activities, given the edges.

An activity is its own mRNA, that mRNA after a lag, a shift where it was perturbed, and a part that
only its targets show. How large that part is, and how much the mRNA counts, is estimated for each
regulator against what the others are like. Where mRNA is the activity, the hidden part vanishes.
"""

import torch
from torch import Tensor

from phoenix_cli.inference.blocks import Blocks
from phoenix_cli.inference.noise import Basis
from phoenix_cli.inference.samples import Samples
from phoenix_cli.inference.targets import Targets, weighted_rows

SATURATION = 4.0  # the field's s(x), in this package's unit
FIRST_MRNA_WEIGHTS = (0.7, 0.3)  # of the mRNA now, and after the lag
FIRST_HIDDEN, UNMEASURED_HIDDEN = 0.1, 0.5  # variances of the hidden part
LEAST_FIRST_VARIANCE = 0.6
POOLING = 2.0
SHIFT_VARIANCE = 0.5
BEYOND_RANGE = 0.5  # how far a perturbation is expected to push an activity past its usual range
DAMPING, STEPS = 0.7, 2


class Activities:
    def __init__(self, samples: Samples, mrna: Tensor, measured: Tensor, perturbed: Tensor) -> None:
        """`perturbed` is regulators x samples x (knocked out, knocked down, over-expressed)."""
        self.samples, self.measured, self.perturbed = samples, measured, perturbed
        self.mrna = mrna * measured[:, None]
        self.read_mrna(mrna, 0.5)
        now = self.features[:, :, 0]
        low, high = now.amin(1).clamp(max=-0.5), now.amax(1).clamp(min=0.5)
        shifts = torch.stack([low - BEYOND_RANGE, low / 2, high / 2], 1)
        self.means = torch.cat(
            [mrna.new_tensor(FIRST_MRNA_WEIGHTS).expand(len(mrna), 2), shifts], 1
        )
        self.variances = mrna.new_tensor([0.1, 0.05, *[SHIFT_VARIANCE] * 3]).repeat(len(mrna), 1)
        self.coefficients = self.means
        self.hidden = torch.where(measured, FIRST_HIDDEN, UNMEASURED_HIDDEN)
        kinds = len(samples.activity_kernels.parts[0])
        self.kernel_weights = mrna.new_full((kinds,), 1 / kinds)
        self.values = self.expected = self._prior_mean()
        self.mrna_evidence = mrna.new_zeros(len(mrna))
        self._axes: Blocks | None = None

    def start_from(self, guesses: Tensor) -> None:
        """A regulator whose mRNA hardly moves needs a guess (variance 1), or its edges fail."""
        lacking = (LEAST_FIRST_VARIANCE - self.values.var(1, correction=0)).clamp(min=0)
        agreement = (guesses * self.values).sum(1, keepdim=True)
        self.values = self.values + lacking.sqrt()[:, None] * torch.where(
            agreement < 0, -guesses, guesses
        )
        self.hidden = self.hidden + lacking * self.measured

    def read_mrna(self, mrna: Tensor, rest: float) -> None:
        now = mrna / (1 + mrna.abs() / SATURATION) * self.measured[:, None]
        own = torch.stack([now, rest * now @ self.samples.lag.T], 2) * (
            1 - self.perturbed[:, :, :1]
        )
        self.features = torch.cat([own, self.perturbed], 2)

    def stacked(self, basis: Basis) -> Tensor:
        return (self.values @ basis.responses).flatten(0, 1)

    def draw(self, basis: Basis, targets: Targets, generator: torch.Generator, learn: bool) -> None:
        """Move towards the mean given the edges, and add its uncertainty.

        The steps use the exact gradient. Their size, and the uncertainty, treat every regulator's
        targets as having the average mix of rates, so that one eigenbasis serves them all.
        """
        rows, rates = targets.stacked_rows(targets.sources), len(basis.variances)
        precisions = targets.precisions / targets.variances[:, None]
        filled = targets.weights != 0
        genes, places, weights = filled.nonzero()[:, 0], rows[filled], targets.weights[filled, None]

        def by_regulator(by_gene: Tensor, factors: Tensor) -> Tensor:
            totals = by_gene.new_zeros(rates * len(self.values), by_gene.shape[1])
            return totals.index_add_(0, places, by_gene[genes].mul_(factors)).unflatten(
                0, (rates, -1)
            )

        information = by_regulator(precisions, weights.square())
        amounts = information.sum((0, 2))[:, None] + 1e-6
        if learn or self._axes is None:
            self._diagonalise(basis, (information / amounts).mean(1))
        assert self._axes is not None
        seen, hidden = amounts * self._sizes, self.hidden[:, None]
        shrunk, mean = 1 / (1 + seen * hidden), self._prior_mean()
        features = (self.features.mT @ self._inverse.T).mT
        grams = (features * (seen * shrunk)[:, :, None]).mT @ features
        covariance = torch.linalg.inv(grams + self.variances.reciprocal().diag_embed())
        for _ in range(STEPS):
            fitted = weighted_rows(self.stacked(basis), rows, targets.weights)
            pulls = by_regulator((targets.responses - fitted).mul_(precisions), weights)
            data = (pulls @ basis.responses.T).sum(0) @ self._axes
            data += seen * ((self.values - mean) @ self._inverse.T)
            change = covariance @ ((data * shrunk)[:, None] @ features).mT
            explained = (features @ change)[:, :, 0]
            rest = (data - seen * explained) * shrunk
            self.values = self.values.lerp(
                mean + (explained + hidden * rest) @ self._axes.T, DAMPING
            )
        self.expected, self.coefficients = self.values, self.means + change[:, :, 0]

        through = (features * shrunk[:, :, None]) @ torch.linalg.cholesky_ex(covariance)[0]
        noise = torch.randn(len(seen), sum(features.shape[1:]), generator=generator).to(seen.device)
        own, shared = noise.split(list(features.shape[1:]), 1)
        drawn = (hidden * shrunk).sqrt() * own + (through @ shared[:, :, None])[:, :, 0]
        self.values = self.values + drawn @ self._axes.T
        expected_squares = (seen * shrunk - seen.square() * through.square().sum(2)).clamp(min=0)
        self._learn_hidden(rest, expected_squares, learn)
        self._learn_mrna_weights(grams, covariance, change[:, :, 0])

    def flip(self, which: Tensor) -> None:
        self.values = torch.where(which[:, None], -self.values, self.values)

    def _prior_mean(self) -> Tensor:
        return (self.features @ self.means[:, :, None])[:, :, 0]

    def _diagonalise(self, basis: Basis, mix: Tensor) -> None:
        """Find axes on which the prior is white and a typical regulator's data independent."""
        prior = self.samples.activity_kernels.mixed(self.kernel_weights).map(torch.linalg.cholesky)
        weights = Blocks(list(basis.responses.split(mix[:, None])))
        seen = basis.responses.map(lambda part, weight: ((part * weight) @ part.mT).sum(0), weights)
        self._sizes, turn = seen.map(lambda part, root: root.T @ part @ root, prior).eigen()
        self._axes = prior.map(torch.matmul, turn)
        self._inverse = self._axes.map(torch.linalg.inv)

    def _learn_hidden(self, rest: Tensor, expected: Tensor, shape_too: bool) -> None:
        """Scale each variance by the ratio of the squares found to those that it predicts."""
        hidden = self.hidden[:, None]
        if shape_too:
            kernels, pulls = self.samples.activity_kernels, (rest * hidden.sqrt()) @ self._inverse
            found = sum(
                (part * (each.T @ each)).sum((1, 2))
                for part, each in zip(kernels.parts, kernels.split(pulls), strict=True)
            )
            predicted = kernels.diagonal_in(self._inverse.T) @ (expected * hidden).sum(0)
            weights = self.kernel_weights * ((found + 1e-3) / (predicted + 1e-3)).clamp(0.2, 5)
            self.kernel_weights = (weights / weights.sum()).clamp(min=1e-3)
        found, predicted = (rest.square() * hidden).sum(1), (expected * hidden).sum(1)
        among = self.measured.float()
        usual = (self.hidden.log() @ among / among.sum().clamp(min=1)).exp()
        usual = usual * (found @ among + 1e-3) / (predicted @ among + 1e-3)
        usual = torch.where(self.measured, usual, UNMEASURED_HIDDEN)
        self.hidden = ((found * self.hidden + POOLING * usual) / (predicted + POOLING)).clamp(
            1e-5, 2.0
        )

    def _learn_mrna_weights(self, grams: Tensor, covariance: Tensor, change: Tensor) -> None:
        # The log odds that the activity rises with its mRNA, and does not fall as much.
        before, after = self.variances[:, :2].sum(1), covariance[:, :2, :2].sum((1, 2))
        mean, information = self.means[:, :2].sum(1), (1 / after - 1 / before).clamp(min=1e-6)
        estimate = (self.coefficients[:, :2].sum(1) / after - mean / before) / information
        self.mrna_evidence = 2 * mean * estimate / (before + 1 / information) * self.measured
        counted = (self.measured & (self.mrna_evidence >= 0))[:, None]
        known = (1 - covariance.diagonal(dim1=1, dim2=2) / self.variances).clamp(min=0)[:, :2]
        known, change = (known * counted).sum(0) + 1, change[:, :2] * counted
        self.means, self.variances = self.means.clone(), self.variances.clone()
        self.means[:, :2] = (self.means[0, :2] + change.sum(0) / known).clamp(min=0)
        self.variances[:, :2] = ((change.square().sum(0) + 0.1) / known).clamp(1e-3, 1.0)
