"""What the model keeps of each arm: activities over time, and what later comparisons need."""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.values.scaling import UNIT
from phoenix_cli.design.arms import Grouping
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.dynamics.profiles import SIGN_SOURCES, Profiles, Readout, Replicated
from phoenix_cli.fitting.contrasts import group_means
from phoenix_cli.fitting.once import Outcome
from phoenix_cli.fitting.readout import readout_of
from phoenix_cli.fitting.replicates import summarise_replicates
from phoenix_cli.inference.signs import ACTIVATING_LOG_ODDS


def summarise(dataset: Dataset, outcome: Outcome) -> tuple[Profiles, Readout]:
    posed, posterior = outcome.posed, outcome.posterior
    grouping, order = posed.problem.samples.grouping, np.argsort(posed.regulators)
    activities, groups = UNIT * posterior.activities[order], grouping.groups
    readout = readout_of(outcome, activities)
    first = np.unique(groups, return_index=True)[1]
    means, sizes = group_means(activities, groups)
    expression = group_means(outcome.states, groups)[0]
    lone = (sizes == 1).cpu().numpy()
    if lone.any():  # the mean of one sample is that sample's own
        means[:, lone], fitted = _fitted(dataset, outcome, grouping.take(first[lone]))
        expression[:, lone] = fitted
    squares = (activities - means[:, groups]).square().sum(1, keepdim=True)
    scatter = squares / (len(groups) - (~lone).sum())
    # Replicates share their edges, so the chain's own uncertainty does not average out over them.
    uncertainty = group_means(UNIT**2 * posterior.activity_variances[order], groups)[0]
    _share_starts(means, grouping.take(first), outcome.dynamics.start_of_arm)
    genes, regulators = _replicated(dataset, outcome)
    profiles = Profiles(
        arm=np.where(grouping.shared, -1 - grouping.arm, grouping.arm)[first],
        times=grouping.times[first],
        sizes=sizes.long().cpu().numpy(),
        activities=means.cpu().numpy(),
        errors=(scatter / sizes + uncertainty).sqrt().cpu().numpy(),
        sign_sources=sign_sources(posterior.sign_evidence[order]),
        genes=genes,
        regulators=regulators,
        serves=_served_arms(dataset.experiment.serves[posed.samples[first]], grouping.take(first)),
        mrna=own_mrna(dataset, expression),
    )
    return profiles, readout


def own_mrna(dataset: Dataset, states: Tensor) -> np.ndarray:
    """Return the regulators' rows of x on the fitted scale; NaN for an unmeasured one."""
    values = dataset.scaling.from_state(states.cpu().numpy())
    padded = np.vstack([values, np.full_like(values[:1], np.nan)])
    return padded[np.minimum(dataset.regulators, len(values))].astype(np.float32)


def _fitted(dataset: Dataset, outcome: Outcome, samples: Grouping) -> tuple[Tensor, Tensor]:
    """Return the activities and x on the fitted courses of these samples' arms, at their times."""
    device = outcome.states.device
    forecaster = Forecaster(outcome.dynamics, samples.arms, dataset.regulators, device)
    arms, columns = np.unique(samples.arm, return_inverse=True)
    times, steps = np.unique(samples.times, return_inverse=True)
    start = forecaster.fitted([samples.arms[arm] for arm in arms])
    path = forecaster.follow(start, times)
    places = torch.from_numpy(steps), slice(None), torch.from_numpy(columns)
    return path.activities[places].T, path.expression[places].T


def _share_starts(means: Tensor, groups: Grouping, start_of_arm: tuple[int, ...]) -> None:
    """Arms with one start cannot differ at time 0, where the chain puts some of a fast change.

    All get the value of the arm that moves least, which has the least of that.
    """
    starts = np.where(groups.times == 0, np.array(start_of_arm)[groups.arm], -1)

    def movement(group: int) -> float:
        later = (groups.arm == groups.arm[group]) & (groups.times > 0)
        return float((means[:, later] - means[:, [group]]).square().mean().nan_to_num(torch.inf))

    for start in np.unique(starts[starts >= 0]):
        alike = np.flatnonzero(starts == start)
        means[:, alike] = means[:, [min(alike.tolist(), key=movement)]]


def _served_arms(serves: np.ndarray, samples: Grouping) -> np.ndarray | None:
    """Return arms x samples, for the shared ones. `serves` is samples x conditions."""
    if not samples.shared.any():
        return None
    own = [samples.arms[arm].perturbations for arm in samples.arm]
    alike = np.array([[arm.perturbations == each for each in own] for arm in samples.arms])
    return serves.T[[arm.condition for arm in samples.arms]] & alike & samples.shared


def _replicated(dataset: Dataset, outcome: Outcome) -> tuple[Replicated | None, Replicated | None]:
    """Summarise the genes as measured, and the regulons as each sample alone shows them.

    The fit's own values are drawn towards their arm's course, which hides how replicates differ.
    """
    experiment, posed, scaling = dataset.experiment, outcome.posed, dataset.scaling
    grouping = posed.problem.samples.grouping
    if experiment.shares or dataset.values is None or np.bincount(grouping.groups).max() < 2:
        return None, None
    # What is missing or was left out is filled in, so that every group keeps its place.
    values = outcome.states.new_tensor(scaling.to_state(dataset.values[:, posed.samples]))
    states = torch.where(values.isnan() | outcome.posterior.last.bad, outcome.states, values)
    labels = np.column_stack([experiment.batch, experiment.replicate])[posed.samples]
    expression = states.new_tensor(scaling.from_state(states.cpu().numpy()))
    genes = summarise_replicates(expression, grouping, labels)
    if genes is None:
        return None, None
    scores = _regulon_sums(outcome, expression, genes)
    return genes, summarise_replicates(scores, grouping, labels, by_level=False)


def _regulon_sums(outcome: Outcome, expression: Tensor, genes: Replicated) -> Tensor:
    """Add up each regulon's standardised genes by their listed signs, as limma's fry does.

    No fitted edge enters, so the sums vary between replicates as freely as between arms. A
    regulator without listed targets has its own gene.
    """
    posed, values = outcome.posed, expression.cpu().numpy()
    regression, own = (
        posed.problem.regulons.regression,
        posed.problem.listing.own_genes.cpu().numpy(),
    )
    noise = genes.variances[:-1].sum(0) * np.interp(values.mean(1), *genes.trend)
    standard = ((values - values.mean(1, keepdims=True)) / noise[:, None] ** 0.5)[posed.genes]
    listed = standard[regression.genes]
    sums = regression.listing.T @ (listed - listed.sum(0) / max(len(listed), 1))
    degrees = regression.degrees[:, None]
    sums = np.where(
        degrees > 0, sums / degrees.clip(min=1) ** 0.5, standard[own] * (own >= 0)[:, None]
    )
    return expression.new_tensor(sums[np.argsort(posed.regulators)])


def sign_sources(evidence: Tensor) -> np.ndarray:
    strongest, source = evidence[:, : len(SIGN_SOURCES) - 1].max(1)
    return source.masked_fill(strongest < ACTIVATING_LOG_ODDS, len(SIGN_SOURCES) - 1).cpu().numpy()
