"""What the model keeps of each arm, and what it needs to read activities in new samples."""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.bulk.assembly import BulkFit
from phoenix_cli.bulk.moderated_variances import summarise_replicates
from phoenix_cli.constants import PRIOR_COUNT
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.expression.transform import UNIT
from phoenix_cli.inference.activities import ACTIVATING_LOG_ODDS
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.ode.terms import saturated
from phoenix_cli.profiles import SIGN_SOURCES, ListedEffects, Profiles, Readout, Replicated
from phoenix_cli.tensors.device import on_device
from phoenix_cli.tensors.operations import group_means
from phoenix_cli.tensors.sparse import Sparse


def summarise_samples(dataset: Dataset, fit: BulkFit) -> tuple[Profiles, Readout]:
    problem, posterior = fit.problem, fit.posterior
    grouping, order = problem.samples.grouping, np.argsort(problem.regulator_order)
    activities, groups = UNIT * posterior.activities[order], grouping.groups
    readout = readout_of(fit, activities)
    first = np.unique(groups, return_index=True)[1]
    means, sizes = group_means(activities, groups)
    expression = group_means(fit.assembly.states, groups)[0]
    lone = (sizes == 1).cpu().numpy()
    if lone.any():  # the mean of one sample is that sample's own
        means[:, lone], fitted = _on_fitted_course(dataset, fit, grouping.take(first[lone]))
        expression[:, lone] = fitted
    squares = (activities - means[:, groups]).square().sum(1, keepdim=True)
    scatter = squares / (len(groups) - (~lone).sum())
    # Replicates share their edges, so the chain's own uncertainty does not average out over them.
    uncertainty = group_means(UNIT**2 * posterior.activity_variances[order], groups)[0]
    _share_starts(means, grouping.take(first), fit.dynamics.start_of_arm)
    genes, regulators = _replicated(dataset, fit)
    profiles = Profiles(
        arm=np.where(grouping.shared, -1 - grouping.arm, grouping.arm)[first],
        times=grouping.times[first],
        sizes=sizes.long().cpu().numpy(),
        activities=means.cpu().numpy(),
        errors=(scatter / sizes + uncertainty).sqrt().cpu().numpy(),
        sign_sources=sign_sources(posterior.sign_evidence[order]),
        genes=genes,
        regulators=regulators,
        serves=_served_arms(
            dataset.experiment.serves[problem.sample_order[first]], grouping.take(first)
        ),
        mrna=own_mrna(dataset, expression),
    )
    return profiles, readout


def own_mrna(dataset: Dataset, states: Tensor) -> np.ndarray:
    """Return the regulators' rows of x on the fitted scale; NaN for an unmeasured one."""
    values = dataset.scaling.from_state(states.cpu().numpy())
    padded = np.vstack([values, np.full_like(values[:1], np.nan)])
    return padded[np.minimum(dataset.regulators, len(values))].astype(np.float32)


def _on_fitted_course(dataset: Dataset, fit: BulkFit, samples: Grouping) -> tuple[Tensor, Tensor]:
    """Return the activities and x on the fitted courses of these samples' arms, at their times."""
    device = fit.assembly.states.device
    forecaster = Forecaster(fit.dynamics, samples.arms, dataset.regulators, device)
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


def _replicated(dataset: Dataset, fit: BulkFit) -> tuple[Replicated | None, Replicated | None]:
    """Summarise the genes as measured, and the regulons as each sample alone shows them.

    The fit's own values are drawn towards their arm's course, which hides how replicates differ.
    """
    experiment, problem, scaling = dataset.experiment, fit.problem, dataset.scaling
    grouping = problem.samples.grouping
    if experiment.shares or dataset.values is None or np.bincount(grouping.groups).max() < 2:
        return None, None
    # What is missing or was left out is filled in, so that every group keeps its place.
    values = fit.assembly.states.new_tensor(
        scaling.to_state(dataset.values[:, problem.sample_order])
    )
    states = torch.where(values.isnan() | fit.posterior.last.bad, fit.assembly.states, values)
    labels = np.column_stack([experiment.batch, experiment.replicate])[problem.sample_order]
    expression = states.new_tensor(scaling.from_state(states.cpu().numpy()))
    genes = summarise_replicates(expression, grouping, labels)
    if genes is None:
        return None, None
    scores = _regulon_sums(fit, expression, genes)
    return genes, summarise_replicates(scores, grouping, labels, by_level=False)


def _regulon_sums(fit: BulkFit, expression: Tensor, genes: Replicated) -> Tensor:
    """Add up each regulon's standardised genes by their listed signs, as limma's fry does.

    No fitted edge enters, so the sums vary between replicates as freely as between arms. A
    regulator without listed targets has its own gene.
    """
    problem, values = fit.problem, expression.cpu().numpy()
    regression, own = (
        problem.regulons.regression,
        problem.listing.own_genes.cpu().numpy(),
    )
    noise = genes.variances[:-1].sum(0) * np.interp(values.mean(1), *genes.trend)
    standard = ((values - values.mean(1, keepdims=True)) / noise[:, None] ** 0.5)[
        problem.gene_order
    ]
    listed = standard[regression.genes]
    sums = regression.listing.T @ (listed - listed.sum(0) / max(len(listed), 1))
    degrees = regression.degrees[:, None]
    sums = np.where(
        degrees > 0, sums / degrees.clip(min=1) ** 0.5, standard[own] * (own >= 0)[:, None]
    )
    return expression.new_tensor(sums[np.argsort(problem.regulator_order)])


def sign_sources(evidence: Tensor) -> np.ndarray:
    strongest, source = evidence[:, : len(SIGN_SOURCES) - 1].max(1)
    return source.masked_fill(strongest < ACTIVATING_LOG_ODDS, len(SIGN_SOURCES) - 1).cpu().numpy()


def readout_of(fit: BulkFit, activities: Tensor) -> Readout:
    """`activities` is regulators x samples, in the model's order."""
    field, states, unexplained = fit.dynamics.field, fit.assembly.states, fit.assembly.unexplained
    activity, slopes = on_device(field.activity, states.device), field.edge_slopes
    assert activity is not None
    own, lag = saturated(states[activity.genes]), fit.problem.samples.lag
    hidden = activities - activity.mrna[:, None] * own - activity.lagged[:, None] * (own @ lag.T)
    by_gene = on_device(
        Sparse.of(slopes.columns, slopes.rows, slopes.values, len(states)), states.device
    )
    levels = states.mean(1) - (by_gene @ activities.mean(1, keepdim=True))[:, 0]
    pooled = PRIOR_COUNT / (PRIOR_COUNT + states.shape[1])
    return Readout(
        gene_levels=levels.cpu().numpy(),
        gene_variances=(unexplained.lerp(unexplained.median(), pooled) + 1e-8).cpu().numpy(),
        hidden_means=hidden.mean(1).cpu().numpy(),
        hidden_variances=(hidden.var(1, correction=0) + 1e-8).cpu().numpy(),
        regulons=_listed_effects(fit, activities),
    )


def _listed_effects(fit: BulkFit, activities: Tensor) -> ListedEffects | None:
    """An unsigned regulon is left out: the sign of its mean effect is not known beforehand."""
    problem, regulons = fit.problem, fit.problem.regulons
    regression, acting = regulons.regression, fit.posterior.last.prior_odds.listed.cpu().numpy()
    entries = regression.listing.tocoo()
    open_shares = ((1 - acting) * (1 - regression.unsigned))[entries.col]
    if not open_shares.any():
        return None
    genes, sources = problem.gene_order[regression.genes], problem.regulator_order[entries.col]
    slopes = Sparse.of(entries.row, sources, regulons.mu * entries.data * open_shares, len(genes))
    left = (
        fit.assembly.states[genes] - on_device(slopes, activities.device) @ activities.contiguous()
    )
    variance = float(left.var(1, correction=0).mean()) + 1e-8
    return ListedEffects(genes, slopes, left.mean(1).cpu().numpy(), variance)
