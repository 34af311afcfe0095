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


def summarise_samples(fit: BulkFit) -> tuple[Profiles, Readout]:
    posterior, grouping, activities = fit.posterior, fit.grouping, fit.activities
    groups = grouping.groups
    first = np.unique(groups, return_index=True)[1]
    means, sizes = group_means(activities, groups)
    expression = group_means(fit.states, groups)[0]
    lone = (sizes == 1).cpu().numpy()
    if lone.any():  # the mean of one sample is that sample's own
        means[:, lone], expression[:, lone] = _on_trajectory(fit, grouping.take(first[lone]))
    squares = (activities - means[:, groups]).square().sum(1, keepdim=True)
    scatter = squares / (len(groups) - (~lone).sum())
    # Replicates share their edges, so the chain's own uncertainty does not average out over them.
    uncertainty = group_means(UNIT**2 * posterior.activity_variances[fit.regulators], groups)[0]
    _share_starts(means, grouping.take(first), fit.dynamics.start_of_arm)
    genes, regulators = _replicated(fit)
    profiles = Profiles(
        arm=grouping.arm_or_shared[first],
        times=grouping.times[first],
        sizes=sizes.long().cpu().numpy(),
        activities=means.cpu().numpy(),
        errors=(scatter / sizes + uncertainty).sqrt().cpu().numpy(),
        sign_sources=_sign_sources(posterior.sign_evidence[fit.regulators]),
        genes=genes,
        regulators=regulators,
        serves=_served_arms(fit, first),
        mrna=own_mrna(fit.dataset, expression),
    )
    return profiles, _readout(fit)


def own_mrna(dataset: Dataset, states: Tensor) -> np.ndarray:
    """Return the regulators' rows of x on the fitted scale; NaN for an unmeasured one."""
    values = dataset.scaling.from_state(states.cpu().numpy())
    padded = np.vstack([values, np.full_like(values[:1], np.nan)])
    return padded[np.minimum(dataset.regulators, len(values))].astype(np.float32)


def _on_trajectory(fit: BulkFit, samples: Grouping) -> tuple[Tensor, Tensor]:
    """Return the activities and x on the trajectories of these samples' arms, at their times."""
    forecaster = Forecaster(fit.dynamics, samples.arms, fit.dataset.regulators, fit.states.device)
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


def _served_arms(fit: BulkFit, rows: np.ndarray) -> np.ndarray | None:
    """Return arms x these samples: the arms that each shared one serves."""
    samples = fit.grouping.take(rows)
    if not samples.shared.any():
        return None
    serves = fit.dataset.experiment.serves[fit.problem.sample_order[rows]]
    own = [samples.arms[arm].perturbations for arm in samples.arm]
    alike = np.array([[arm.perturbations == each for each in own] for arm in samples.arms])
    return serves.T[[arm.condition for arm in samples.arms]] & alike & samples.shared


def _replicated(fit: BulkFit) -> tuple[Replicated | None, Replicated | None]:
    """Summarise the genes as measured, and the regulons as each sample alone shows them.

    The fit's own values are drawn towards their arm's trajectory, which hides how replicates vary.
    """
    dataset, grouping, order = fit.dataset, fit.grouping, fit.problem.sample_order
    experiment, scaling = dataset.experiment, dataset.scaling
    if experiment.shares or dataset.values is None or np.bincount(grouping.groups).max() < 2:
        return None, None
    # What is missing or was left out is filled in, so that every group keeps its place.
    values = fit.states.new_tensor(scaling.to_state(dataset.values[:, order]))
    states = torch.where(values.isnan() | fit.chain.bad, fit.states, values)
    labels = np.column_stack([experiment.batch, experiment.replicate])[order]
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
    regression, own = problem.regulons.regression, problem.listing.own_genes.cpu().numpy()
    noise = genes.variances[:-1].sum(0) * np.interp(values.mean(1), *genes.trend)
    standard = (values - values.mean(1, keepdims=True)) / noise[:, None] ** 0.5
    standard = standard[problem.gene_order]
    listed = standard[regression.genes]
    sums = regression.listing.T @ (listed - listed.sum(0) / max(len(listed), 1))
    degrees = regression.degrees[:, None]
    of_own_gene = standard[own] * (own >= 0)[:, None]
    sums = np.where(degrees > 0, sums / degrees.clip(min=1) ** 0.5, of_own_gene)
    return expression.new_tensor(sums[fit.regulators])


def _sign_sources(evidence: Tensor) -> np.ndarray:
    strongest, source = evidence[:, : len(SIGN_SOURCES) - 1].max(1)
    return source.masked_fill(strongest < ACTIVATING_LOG_ODDS, len(SIGN_SOURCES) - 1).cpu().numpy()


def _readout(fit: BulkFit) -> Readout:
    field, states, activities = fit.dynamics.field, fit.states, fit.activities
    activity, slopes = on_device(field.activity, states.device), field.edge_slopes
    assert activity is not None
    own, lag = saturated(states[activity.genes]), fit.problem.samples.lag
    hidden = activities - activity.mrna[:, None] * own - activity.lagged[:, None] * (own @ lag.T)
    by_gene = Sparse.of(slopes.columns, slopes.rows, slopes.values, len(states))
    explained = on_device(by_gene, states.device) @ activities.mean(1, keepdim=True)
    pooled = PRIOR_COUNT / (PRIOR_COUNT + states.shape[1])
    variances = fit.unexplained.lerp(fit.unexplained.median(), pooled)
    return Readout(
        gene_levels=(states.mean(1) - explained[:, 0]).cpu().numpy(),
        gene_variances=(variances + 1e-8).cpu().numpy(),
        hidden_means=hidden.mean(1).cpu().numpy(),
        hidden_variances=(hidden.var(1, correction=0) + 1e-8).cpu().numpy(),
        regulons=_listed_effects(fit),
    )


def _listed_effects(fit: BulkFit) -> ListedEffects | None:
    """An unsigned regulon is left out: the sign of its mean effect is not known beforehand."""
    problem, regulons = fit.problem, fit.problem.regulons
    regression, acting = regulons.regression, fit.chain.prior_odds.listed.cpu().numpy()
    entries = regression.listing.tocoo()
    open_shares = ((1 - acting) * (1 - regression.unsigned))[entries.col]
    if not open_shares.any():
        return None
    genes, sources = problem.gene_order[regression.genes], problem.regulator_order[entries.col]
    slopes = Sparse.of(entries.row, sources, regulons.mu * entries.data * open_shares, len(genes))
    left = fit.states[genes] - on_device(slopes, fit.states.device) @ fit.activities.contiguous()
    variance = float(left.var(1, correction=0).mean()) + 1e-8
    return ListedEffects(genes, slopes, left.mean(1).cpu().numpy(), variance)
