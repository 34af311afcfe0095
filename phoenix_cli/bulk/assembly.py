"""Turn the posterior into a field, and fit what its regulation leaves unexplained.

The production rates come first (`production`), then the smooth responses to what they leave
(`responses`), training through the solver (`training`), and the shrinkage of a given start.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.bulk.latent_factors import with_propagation
from phoenix_cli.bulk.probable_edges import field_edges, weigh_edges
from phoenix_cli.bulk.production import fit_production
from phoenix_cli.bulk.responses import ResponseFit
from phoenix_cli.bulk.start_shrinkage import first_shrinkage, refined_shrinkage, window_starts
from phoenix_cli.bulk.training import refined
from phoenix_cli.constants import KNOCK_DOWN_REMAINS, PRIOR_COUNT, SATURATION
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.expression.transform import CENTRE, UNIT
from phoenix_cli.inference.contrasts import noise_deviations
from phoenix_cli.inference.gaussian_process import by_rate
from phoenix_cli.inference.sampler import Posterior
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.forecaster import Forecaster, forecast_samples
from phoenix_cli.ode.terms import Activity, saturated
from phoenix_cli.ode.time_basis import TimeBasis
from phoenix_cli.tensors.device import on_device
from phoenix_cli.tensors.operations import median

COUPLINGS = (1.0, 0.5, 0.0)  # factors on the mRNAs' hold on the activities
SEARCH_SLACK = 20.0  # the solver's error is still far below the errors that are compared


class BulkFit:
    """Tensors are in the data set's order of genes and regulators, and in the field's units."""

    def __init__(
        self,
        dataset: Dataset,
        posterior: Posterior,
        time_basis: TimeBasis,
        generator: np.random.Generator,
    ) -> None:
        self.dataset, self.posterior, self.time_basis = dataset, posterior, time_basis
        self.chain = chain = posterior.chain
        self.problem = problem = chain.problem
        self.grouping = problem.samples.grouping
        # These take rows from the problem's order to the data set's.
        self.genes = np.argsort(problem.gene_order)
        self.regulators = np.argsort(problem.regulator_order)

        values = chain.best_values()
        self.evidence = weigh_edges(dataset, posterior, values)
        edges = field_edges(self.evidence, posterior)
        self.edge_counts = (edges.probabilities > 0).sum(1)
        self.direct, self.constants = fit_production(chain, posterior.activities, values, edges)
        # A gene that is too slow to move and has no regulator stays put, at a steady state too.
        still = (chain.targets.rates == 0) & (len(problem.samples.rates) > 1)
        moves = ~still | (self.edge_counts > 0)
        self.rates = (problem.samples.rates[chain.targets.rates] * moves)[self.genes]
        self.states, self.deviations = self._states(values)

        self.activities = UNIT * posterior.activities[self.regulators]
        self.perturbed = problem.perturbed[self.regulators]
        self.own_genes = np.where(dataset.regulators < len(dataset.genes), dataset.regulators, 0)
        weights = posterior.coefficients[:, :2] * values.new_tensor([1, chain.noise.rest])
        self.mrna_weights = (weights * chain.activities.mrna_weights)[self.regulators].T
        floor, ceiling, remains = (part[self.regulators] for part in _limits(dataset, posterior))
        self.limits = UNIT * floor, UNIT * ceiling, remains
        self._responses: ResponseFit | None = None
        self.dynamics = self._dynamics(generator)

    @cached_property
    def unexplained(self) -> Tensor:
        """Return the variance of each gene that its edges leave."""
        return self._residuals(self.activities).var(1, correction=0)

    def network_share(self) -> float:
        """Return how much of the fitted response passes along the edges, and not beside them."""
        field = on_device(self.dynamics.field, self.states.device)
        assert field.direct is not None and self._responses is not None
        production = field.direct.value(self.activities.contiguous()) + field.baseline[:, None]
        production = field.saturation.value(production) if field.saturation else production
        production -= production.mean(1, keepdim=True)
        features = self._responses.features
        beside = field.responses[:, : features.shape[1]] @ (features - features.mean(0)).T
        along = self._filtered(production, 0 * production)
        whole = along + beside
        return float(((along * whole).sum() / (whole.square().sum() + 1e-30)).clamp(0, 1))

    def _states(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return x, and its noise. A perturbed gene's own mRNA is forecast as it was measured."""
        problem, values = self.problem, values.clone()
        own, is_own = problem.listing.own_genes, problem.perturbed.any(2) & ~self.chain.bad
        values[own[own >= 0]] = torch.where(is_own, problem.values[own], values[own])[own >= 0]
        deviations = UNIT * noise_deviations(values, self.grouping)[self.genes]
        return CENTRE + UNIT * values[self.genes], deviations

    def _dynamics(self, generator: np.random.Generator) -> Dynamics:
        """Genes that merely move together can form loops of edges, which run away when the field is
        solved freely. The mRNAs' hold on the activities is loosened for as long as that helps.
        """
        best = self._forecaster(COUPLINGS[0])
        errors = self._errors(best)
        for coupling in COUPLINGS[1:]:
            looser = self._forecaster(coupling)
            looser_errors = self._errors(looser)
            if looser_errors.square().sum() >= errors.square().sum():
                break
            best, errors = looser, looser_errors
        best = best.like(refined(best, self.states, self.activities, self.grouping, generator))
        if self.grouping.followed.any():
            errors = self._errors(best)
        return replace(
            with_propagation(best.dynamics, self.states, self.activities, self.grouping),
            shrinkage=refined_shrinkage(best, self.states, errors, self.grouping),
            ranges=self._ranges(),
        )

    def _ranges(self) -> np.ndarray:
        scaling, zero = self.dataset.scaling, self.dataset.preparation.transform.zero
        least = scaling.to_state(np.full((len(self.states), 1), -1e6 if zero is None else zero))
        seen = torch.stack(self.states.aminmax(dim=1)).cpu().numpy()
        return np.vstack([least.T, seen]).astype(np.float32)

    def _filtered(self, production: Tensor, values: Tensor) -> Tensor:
        """Return what genes with this production, and these values at a free start, would show."""
        basis, rates, order = self.chain.basis, self.chain.targets.rates, self.problem.gene_order
        kept = by_rate(values[order], rates, basis.starts)
        return kept.add_(by_rate(production[order], rates, basis.filters))[self.genes]

    def _residuals(self, activities: Tensor) -> Tensor:
        production = on_device(self.direct, activities.device).value(activities)
        production += production.new_tensor(self.constants)[:, None]
        centred = self.states - CENTRE
        return centred - self._filtered(production, centred)

    def _forecaster(self, coupling: float) -> Forecaster:
        grouping = self.grouping
        activity, implied = self._activity(coupling)
        residuals = self._residuals(implied)
        shape = self._filtered(torch.ones_like(residuals), torch.zeros_like(residuals))
        baselines = (residuals * shape).sum(1) / (shape.square().sum(1) + 0.01)
        residuals -= baselines[:, None] * shape
        # The prior on trajectories hardly depends on the coupling, and is learned once.
        if self._responses is None:
            self._responses = ResponseFit(grouping, self.time_basis, residuals, self.deviations)
        weights, levels = self._responses(residuals)
        unexplained = residuals - levels[:, None] - weights @ self._responses.features.T
        baseline = ((CENTRE + baselines + levels).cpu().numpy() + self.constants).astype(np.float32)
        rates, responses = self.rates.cpu().numpy(), weights.cpu().numpy()
        starts, start_of_arm = _starts(self.states - self.chain.noise.rest * unexplained, grouping)
        noise = UNIT**2 * self.chain.targets.variances[self.genes]
        dynamics = Dynamics(
            Field(rates, baseline, responses, activity, self.direct),
            self.time_basis,
            self._responses.shifts,
            starts=starts.cpu().numpy(),
            start_of_arm=start_of_arm,
            shrinkage=first_shrinkage(self.states, unexplained, noise, grouping),
        )
        regulators = self.dataset.regulators
        return Forecaster(dynamics, grouping.arms, regulators, implied.device, SEARCH_SLACK)

    def _errors(self, forecaster: Forecaster) -> Tensor:
        """Forecast the training samples from each window's start or their arm's; 0 for the rest."""
        grouping, origins = self.grouping, window_starts(self.grouping)
        later = np.flatnonzero((origins >= 0) | ~grouping.followed)
        origins, arms = origins[later], grouping.arms_of(later)
        waits = grouping.times[later] - np.where(origins >= 0, grouping.times[origins], 0)
        forecasts = forecast_samples(forecaster, self.states, arms, origins, waits)
        errors = torch.zeros_like(self.states)
        errors[:, later] = self.states[:, later] - forecasts
        return errors

    def _activity(self, coupling: float) -> tuple[Activity, Tensor]:
        """Return the term, and what it makes of each sample's measured mRNAs."""
        mrna, lagged = coupling * self.mrna_weights
        now = saturated(self.states[self.own_genes])
        own = mrna[:, None] * now + lagged[:, None] * (now @ self.problem.samples.lag.T)
        hidden = self.activities - own
        # Where the regulator itself is perturbed, the clamp sets its activity.
        hidden = torch.where(self.perturbed.any(2), median(hidden, 1)[:, None], hidden)
        deviations = noise_deviations(hidden, self.grouping)
        responses = ResponseFit(self.grouping, self.time_basis, hidden, deviations)
        weights, levels = responses(hidden)
        implied = own + levels[:, None] + weights @ responses.features.T
        floor, ceiling, remains = (part[:, None] for part in self.limits)
        clamped = floor, floor + remains * (implied - floor), ceiling
        for mode, value in enumerate(clamped):
            implied = torch.where(self.perturbed[:, :, mode] > 0, value, implied)
        parts = mrna, lagged, levels, weights, *self.limits
        return Activity(self.own_genes, *(part.cpu().numpy() for part in parts)), implied


def _starts(values: Tensor, grouping: Grouping) -> tuple[Tensor, tuple[int, ...]]:
    """An arm starts where its first samples are, or else where the most similar arms' are."""
    first = grouping.times == grouping.times.min()
    plain = first & ~grouping.perturbed
    kinds = np.array([arm.treatment(grouping.own_effect)[0] for arm in grouping.arms])
    chosen = []
    for number, arm in enumerate(grouping.arms):
        alike = plain & ((kinds[grouping.arm] == kinds[number]) | grouping.shared)
        own = first & (grouping.arm == number) & bool(arm.perturbations) & (grouping.times == 0)
        chosen.append(next(each for each in (own, alike, plain, first) if each.any()))
    distinct, start_of_arm = np.unique(chosen, axis=0, return_inverse=True)
    starts = values @ values.new_tensor(distinct.T / distinct.sum(1))
    return starts, tuple(start_of_arm.ravel().tolist())


def _limits(dataset: Dataset, posterior: Posterior) -> tuple[Tensor, Tensor, Tensor]:
    """Return the activities' floors and ceilings, and the shares that a knock-down leaves."""
    activities, perturbed = posterior.activities, posterior.chain.problem.perturbed
    free = ~perturbed.any(2) | perturbed.any(2).all(1, keepdim=True)
    lowest = activities.where(free, torch.inf).amin(1)
    highest = activities.where(free, -torch.inf).amax(1)
    counts = perturbed.sum(1)
    seen = (activities[:, None] @ perturbed)[:, 0] / counts.clamp(min=1)
    is_seen = counts > 0
    # Until measured knock-outs say otherwise, they go one deviation past the range.
    depths = (lowest - seen[:, 0]).clamp(min=0) * is_seen[:, 0]
    depth = (depths.sum() + PRIOR_COUNT) / (is_seen[:, 0].sum() + PRIOR_COUNT)
    unseen_floor = lowest - torch.minimum(depth, _room_below(dataset, posterior))
    floor = torch.where(is_seen[:, 0], seen[:, 0], unseen_floor)
    ceiling = torch.where(is_seen[:, 2], seen[:, 2], highest + depth)
    usual = (activities * free).sum(1) / free.sum(1)
    remains = (1 + posterior.coefficients[:, 3] / (usual - floor).clamp(min=1e-3)).clamp(0, 1)
    return floor, ceiling, torch.where(is_seen[:, 1], remains, KNOCK_DOWN_REMAINS)


def _room_below(dataset: Dataset, posterior: Posterior) -> Tensor:
    """Where mRNA is the activity and was seen near zero, a knock-out takes it little further."""
    zero, scaling = dataset.preparation.transform.zero, dataset.scaling
    problem = posterior.chain.problem
    own = problem.listing.own_genes
    if zero is None:
        return torch.full_like(posterior.activities[:, 0], torch.inf)
    genes = problem.gene_order[own.cpu().numpy()]
    ends = np.stack([scaling.lowest[genes], np.full(len(genes), zero)])
    ends = (ends - scaling.means[genes]) / (UNIT * scaling.spread)
    lowest, none = posterior.activities.new_tensor(ends / (1 + np.abs(ends) / SATURATION))
    weights = posterior.coefficients[:, :2] * posterior.chain.activities.mrna_weights
    room = weights.sum(1).abs() * (lowest - none).clamp(min=0)
    return torch.where(own >= 0, room, torch.inf)
