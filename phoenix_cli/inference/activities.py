"""The sampler's step for the regulators: a Gaussian-process posterior of their activities.

    a_j = c_j * mRNA_j + l_j * lagged mRNA_j + its shift where it was perturbed + z_j
    z_j ~ N(0, hidden_j * K),     K a mixture of the design's kernels

The likelihood is a composite of the edges that the chain holds and the regulon's mean, which stands
in for the listed edges that it does not. With one contrast few are held, and this is close to a
ridge regression on the signed prior. As the data settle the edges, it becomes a sparse regression.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli import constants
from phoenix_cli.inference.edges import EdgeSampler
from phoenix_cli.inference.gaussian_process import Basis
from phoenix_cli.inference.problem import Problem, saturated_mrna
from phoenix_cli.inference.regulon_means import RegulonLikelihood
from phoenix_cli.tensors.device import gene_blocks
from phoenix_cli.tensors.linear_algebra import Blocks
from phoenix_cli.tensors.operations import weighted_rows

MRNA_SHARES = 1 - constants.LAGGED_SHARE, constants.LAGGED_SHARE  # the prior means of c and l
ACTIVATING_LOG_ODDS = math.log(constants.ACTIVATING_SHARE / (1 - constants.ACTIVATING_SHARE))


class ActivitySampler:
    """`values` is the last draw, and `expected` its conditional mean: regulators x samples."""

    def __init__(self, problem: Problem) -> None:
        samples, perturbed, regulons = problem.samples, problem.perturbed, problem.regulons
        self.samples, self.perturbed, self.regulons = samples, perturbed, regulons
        self.measured = measured = problem.listing.own_genes >= 0
        mrna = problem.values[problem.listing.own_genes]
        self.mrna = mrna * measured[:, None]
        # A regulator is its mRNA where no listed target can say otherwise, or where the experiment
        # itself changed that gene.
        by_regulon = regulons.listed & ~perturbed.any(2).any(1)
        self.mrna_weights = (torch.where(by_regulon, regulons.mrna_weight, 1.0) * measured)[:, None]
        self.read_mrna(mrna, 0.5)
        now = self.features[:, :, 0]
        low, high = now.amin(1).clamp(max=-0.5), now.amax(1).clamp(min=0.5)
        # A knock-out goes about one deviation further than nature does.
        shifts = torch.stack([low - 1, low / 2, high / 2], 1)
        self.means = torch.cat([mrna.new_tensor(MRNA_SHARES).expand(len(mrna), 2), shifts], 1)
        self.variances = torch.ones_like(self.means)
        self.variances[:, :2] = constants.MRNA_VARIANCE
        self.coefficients = self.means
        self.values = self.expected = self._prior_mean() + regulons.hidden
        self._ridge_variances = regulons.hidden.var(1, correction=0)
        unseen = ~measured * self._unseen_variance()
        self.hidden = constants.MRNA_VARIANCE + self._ridge_variances + unseen
        kinds = len(samples.activity_kernels.parts[0])
        self.kernel_weights = mrna.new_full((kinds,), 1 / kinds)
        self.mrna_evidence = self.regulon_evidence = mrna.new_zeros(len(mrna))
        self._axes = self._inverse = samples.lag.map(lambda part: torch.eye(len(part)).to(part))
        self._axis_variances = torch.zeros_like(self.values)

        # An unsigned regulon can average to nothing. It needs a guess, or its edges fail.
        guesses = _first_guesses(problem)
        lacking = (constants.UNSIGNED_VARIANCE - self.values.var(1, correction=0)).clamp(min=0)
        lacking *= regulons.unsigned
        agreement = (guesses * self.values).sum(1, keepdim=True)
        guesses = torch.where(agreement < 0, -guesses, guesses)
        self.values = self.expected = self.values + lacking.sqrt()[:, None] * guesses
        self.hidden = self.hidden + lacking * measured

    def read_mrna(self, mrna: Tensor, rest: float) -> None:
        now = saturated_mrna(mrna) * self.mrna_weights
        own = torch.stack([now, rest * now @ self.samples.lag.T], 2)
        self.features = torch.cat([own * (1 - self.perturbed[:, :, :1]), self.perturbed], 2)

    def stacked(self, basis: Basis) -> Tensor:
        return (self.values @ basis.responses).flatten(0, 1)

    def moments(self) -> Tensor:
        """Return the posterior means and mean squares, less the level that no gene shows."""
        squared_axes = self._axes.map(lambda axes: (axes - axes.mean(0)).square())
        variances = self._axis_variances @ squared_axes.T
        return torch.stack([self.expected, self.expected.square() + variances])

    def draw(
        self,
        basis: Basis,
        stacked: Tensor,
        targets: EdgeSampler,
        acting: Tensor,
        generator: torch.Generator,
        learn: bool,
    ) -> None:
        """Move towards the mean given the edges, and add its uncertainty.

        `acting` is the share of each listed regulon that acts. The steps use the exact gradient.
        Their size, and the uncertainty, take the precision to be diagonal in one eigenbasis.
        """
        edges = HeldEdges(targets, basis, torch.where(self.regulons.listed, acting, 1.0))
        # The edges that are not held carry this share of the information in the regulon's mean.
        rest_of_regulon = (1 - acting).square()
        delay = targets.usual_delay(basis)
        regulon = self.regulons.likelihood(self.expected, delay, rest_of_regulon)
        self.regulon_evidence = regulon.orientation
        if learn:
            self._diagonalise(basis, edges.information, regulon)
        # The squares of the map from the activities' axes to the genes', at each rate.
        overlaps = basis.responses.map(lambda part, axes: (part.mT @ axes).square(), self._axes)
        seen = (edges.information @ overlaps).sum(0)
        seen += regulon.strength * regulon.precision.diagonal_in(self._axes)

        hidden, mean = self.hidden[:, None], self._prior_mean()
        shrunk = 1 / (1 + seen * hidden)
        features = (self.features.mT @ self._inverse.T).mT
        grams = (features * (seen * shrunk)[:, :, None]).mT @ features
        covariance = torch.linalg.inv(grams + self.variances.reciprocal().diag_embed())
        for step in range(2):
            stacked = self.stacked(basis) if step else stacked
            gradient = edges.gradient(stacked) + regulon.gradient(self.values)
            data = gradient @ self._axes + seen * ((self.values - mean) @ self._inverse.T)
            change = covariance @ ((data * shrunk)[:, None] @ features).mT
            explained = (features @ change)[:, :, 0]
            rest = (data - seen * explained) * shrunk
            conditional_mean = mean + (explained + hidden * rest) @ self._axes.T
            self.values = self.values.lerp(conditional_mean, constants.DAMPING)
        self.expected, self.coefficients = self.values, self.means + change[:, :, 0]

        through = (features * shrunk[:, :, None]) @ torch.linalg.cholesky_ex(covariance)[0]
        by_coefficients = through.square().sum(2)
        self._axis_variances = hidden * shrunk + by_coefficients
        noise = torch.randn(seen.shape, generator=generator).to(seen.device)
        self.values = self.expected + (self._axis_variances.sqrt() * noise) @ self._axes.T
        expected_squares = (seen * shrunk - seen.square() * by_coefficients).clamp(min=0)
        self.mrna_evidence = self._mrna_evidence(features)
        self._learn_hidden(rest, expected_squares, learn)
        # Or a response to one arm among many would be taken for no variance at all.
        self.hidden = self.hidden.maximum(self._ridge_variances * rest_of_regulon)
        self._learn_mrna_shares(covariance, change[:, :, 0])

    def flip(self, which: Tensor) -> None:
        signs = torch.where(which[:, None], -1.0, 1.0)
        self.values, self.expected = signs * self.values, signs * self.expected

    def _prior_mean(self) -> Tensor:
        return (self.features @ self.means[:, :, None])[:, :, 0]

    def _unseen_variance(self) -> Tensor:
        """Return what an unmeasured regulator hides that the others' mRNAs show."""
        shown = (self.features[:, :, :2] @ self.means[0, :2]).var(1, correction=0)
        return (shown.sum() / self.measured.sum()).nan_to_num(1.0).clamp(max=1.0)

    def _diagonalise(self, basis: Basis, information: Tensor, regulon: RegulonLikelihood) -> None:
        """Find axes on which the prior is white and a typical regulator's data independent."""
        strength, precision = regulon.strength, regulon.precision
        trace = sum(part.trace() for part in precision.parts)
        amounts = information.sum((0, 2))[:, None] + strength * trace + 1e-6
        mix, share = (information / amounts).mean(1), (strength / amounts).mean()
        prior = self.samples.activity_kernels.mixed(self.kernel_weights).map(torch.linalg.cholesky)
        seen = basis.responses.map(
            lambda part, weight, other: ((part * weight) @ part.mT).sum(0) + share * other,
            Blocks(list(basis.responses.split(mix[:, None]))),
            precision,
        )
        _, turn = seen.map(lambda part, root: root.T @ part @ root, prior).eigen()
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
            weights = self.kernel_weights * ((found + 1e-3) / (predicted + 1e-3)).clamp(1 / 3, 3)
            self.kernel_weights = (weights / weights.sum()).clamp(min=1e-3)
        found, predicted = (rest.square() * hidden).sum(1), (expected * hidden).sum(1)
        among = self.measured.float()
        usual = (self.hidden.log() @ among / among.sum().clamp(min=1)).exp()
        usual = usual * (found @ among + 1e-3) / (predicted @ among + 1e-3)
        usual = usual + ~self.measured * self._unseen_variance()
        squares = found * self.hidden + constants.PRIOR_COUNT * usual
        self.hidden = (squares / (predicted + constants.PRIOR_COUNT)).clamp(1e-5, 2.0)

    def _mrna_evidence(self, features: Tensor) -> Tensor:
        """Return the log odds of each activity over its negative, as far as its mRNA sets them."""
        scaled, white = features / self.hidden[:, None, None], self.expected @ self._inverse.T
        precisions = scaled.mT @ features + self.variances.reciprocal().diag_embed()
        shrunk = torch.linalg.solve(precisions, scaled.mT @ white[:, :, None])[:, :, 0]
        return 2 * (self.means * shrunk / self.variances)[:, :2].sum(1)

    def _learn_mrna_shares(self, covariance: Tensor, change: Tensor) -> None:
        """Re-estimate their prior over all regulators. The first one counts as one regulator."""
        # An activity that only its mRNA can orient may be upside down for now, and says nothing.
        oriented = (self.mrna_evidence >= 0) | (self.regulons.unsigned < 0.5)
        counted = (self.measured & oriented)[:, None]
        inverse, change = counted / self.variances[:, :2], change[:, :2] * counted
        unknown = inverse[:, :, None] * covariance[:, :2, :2] * inverse[:, None]
        known = inverse.diag_embed() - unknown
        variances = change.new_full((2,), constants.MRNA_VARIANCE)
        prior_pull = (change.new_tensor(MRNA_SHARES) - self.means[0, :2]) / variances
        precision = known.sum(0) + variances.reciprocal().diag()
        step = torch.linalg.solve(precision, (inverse * change).sum(0) + prior_pull)
        counts = (known.diagonal(dim1=1, dim2=2) * self.variances[:, :2]).clamp(min=0).sum(0) + 1
        self.means, self.variances = self.means.clone(), self.variances.clone()
        self.means[:, :2] = (self.means[0, :2] + step).clamp(min=0)
        self.variances[:, :2] = ((change.square().sum(0) + variances) / counts).clamp(1e-3, 1.0)


def _first_guesses(problem: Problem) -> Tensor:
    """Return the first principal component of each regulator's listed targets, with variance 1."""
    listing, samples = problem.listing, problem.values.shape[1]
    places = listing.confidences[problem.core.cpu().numpy()].nonzero()
    targets, sources = (problem.core.new_tensor(each) for each in places)
    profiles = normalize(problem.values[problem.core], dim=1, eps=1e-3)

    def summed(along: Tensor | None) -> Tensor:
        totals = profiles.new_zeros(len(listing.own_genes), samples)
        for edges in gene_blocks(torch.arange(len(targets), device=targets.device), samples):
            rows = profiles[targets[edges]]
            if along is not None:
                rows *= (rows * along[sources[edges]]).sum(1, keepdim=True)
            totals.index_add_(0, sources[edges], rows)
        return totals

    guesses = mean = summed(None)
    for _ in range(constants.ITERATIONS):
        guesses = normalize(summed(guesses), dim=1)
    return guesses * (guesses * mean).sum(1, keepdim=True).sign() * samples**0.5


class HeldEdges:
    """What the edges that the chain holds say of the activities: a weighted normal likelihood.

    They were chosen for their fit, from many. Counted in full, they would draw an activity to one
    gene, or to any tight cluster of genes, while it kept its regulator's name. With p the share of
    a regulon that acts, a listed edge therefore counts p^(1/2) and an unlisted one p^(3/2), and no
    edge counts for more than a share of its regulator's others.
    """

    def __init__(self, targets: EdgeSampler, basis: Basis, acting: Tensor) -> None:
        """`acting` is p, and 1 for a regulator without listed targets."""
        self.targets, self.basis, self.regulators = targets, basis, len(acting)
        self.precisions = targets.precisions / targets.variances[:, None]
        self.rows, filled = targets.stacked_rows(targets.sources), targets.weights != 0
        self.genes, self.places = filled.nonzero()[:, 0], self.rows[filled]
        sources, weights = targets.sources[filled], targets.weights[filled]
        own = weights.square() * self.precisions.mean(1)[self.genes] + 1e-30
        others = torch.zeros_like(acting).index_add_(0, sources, own)[sources] - own
        trust = (others / own / constants.SMALL_REGULON).clamp(0, 1)
        trust *= acting[sources].sqrt() * torch.where(targets.listed[filled], 1.0, acting[sources])
        self.factors = (trust * weights)[:, None]
        # Rates x regulators x axes.
        self.information = self._by_regulator(self.precisions, self.factors * weights[:, None])

    def gradient(self, stacked: Tensor) -> Tensor:
        """Return it as regulators x samples."""
        residuals = self.targets.responses - weighted_rows(stacked, self.rows, self.targets.weights)
        pulls = self._by_regulator(residuals.mul_(self.precisions), self.factors)
        return (pulls @ self.basis.responses.T).sum(0)

    def _by_regulator(self, by_gene: Tensor, factors: Tensor) -> Tensor:
        rates = len(self.basis.variances)
        totals = by_gene.new_zeros(rates * self.regulators, by_gene.shape[1])
        totals.index_add_(0, self.places, by_gene[self.genes].mul_(factors))
        return totals.unflatten(0, (rates, -1))


def sign_evidence(
    activities: ActivitySampler, targets: EdgeSampler, acting: Tensor, expected: Tensor
) -> Tensor:
    """Return log odds that each activity is the right way up, regulators x kinds of evidence.

    Turning it over with its weights fits the data just as well. The evidence is its mRNA, the
    prior's signs and its perturbations; and, weakly, that factors activate more often than they
    repress. `acting` is the share of each regulon that the held edges speak for.
    """
    sources, signs = targets.candidates, 0 if targets.signs is None else targets.signs
    votes = expected[0].clamp(max=1) * expected[1].sign()

    def by_regulator(votes: Tensor) -> Tensor:
        return torch.zeros_like(activities.hidden).index_add_(0, sources.flatten(), votes.flatten())

    shape = normalize(activities.expected - activities.expected.mean(1, keepdim=True))
    mrna = normalize(activities.mrna - activities.mrna.mean(1, keepdim=True))
    # An mRNA that shares little of the activity's variance says little, however precise its weight.
    most = constants.CLEAR**2 * (shape * mrna).sum(1).square()
    unsigned = activities.regulons.unsigned
    pushed = activities.perturbed @ votes.new_tensor([-1.0, -1.0, 1.0])
    moved = (activities.expected * pushed).sum(1) / pushed.abs().sum(1).clamp(min=1)
    kinds = [
        activities.mrna_evidence.clamp(-most, most),
        activities.regulon_evidence * (1 - unsigned) + 2 * acting * by_regulator(votes * signs),
        constants.CLEAR**2 * moved.clamp(-1, 1),
        ACTIVATING_LOG_ODDS * by_regulator(votes).tanh() + activities.regulon_evidence * unsigned,
    ]
    return torch.stack(kinds, 1)
