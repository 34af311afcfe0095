"""What the model keeps of each arm: activities over time, and what later comparisons need."""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.arrays import on_device
from phoenix_cli.core.field import Field
from phoenix_cli.core.sparse import Sparse
from phoenix_cli.core.terms.activity import saturated
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.design.arms import Grouping
from phoenix_cli.dynamics.profiles import SIGN_SOURCES, Profiles, Readout, Rewiring
from phoenix_cli.dynamics.reading import ActivityReader
from phoenix_cli.fitting.contrasts import group_means
from phoenix_cli.fitting.once import Outcome
from phoenix_cli.fitting.problem import UNIT
from phoenix_cli.fitting.replicates import summarise_replicates
from phoenix_cli.inference.blocks import Blocks
from phoenix_cli.inference.noise import by_rate
from phoenix_cli.inference.regression import regress
from phoenix_cli.inference.targets import rows_of

FIRM_SIGN = 1.5  # log odds
MOST_REWIRED_ARMS, FEWEST_SAMPLES = 12, 4


def summarise(dataset: Dataset, outcome: Outcome) -> tuple[Profiles, Readout]:
    posed, posterior, field = outcome.posed, outcome.posterior, outcome.dynamics.field
    grouping, order = posed.problem.samples.grouping, np.argsort(posed.regulators)
    states, activities, groups = outcome.states, UNIT * posterior.activities[order], grouping.groups
    readout = readout_of(field, states, activities, posed.problem.samples.lag, outcome.unexplained)
    means, sizes = group_means(activities, groups)
    scatter = (activities - means[:, groups]).square().sum(1, keepdim=True) / max(
        len(groups) - len(sizes), 1
    )
    # Replicates share their edges, so the chain's own uncertainty does not average out over them.
    variances = (
        scatter / sizes + group_means(UNIT**2 * posterior.activity_variances[order], groups)[0]
    )
    labels = np.column_stack([dataset.experiment.batch, dataset.experiment.replicate])[
        posed.samples
    ]
    real = not dataset.experiment.shares
    read = ActivityReader(field, readout, states.device)(states, grouping) if real else activities
    levels = states.new_tensor(dataset.scaling.means)
    first = np.unique(groups, return_index=True)[1]
    profiles = Profiles(
        arm=np.where(grouping.shared, -1 - grouping.arm, grouping.arm)[first],
        times=grouping.times[first],
        sizes=sizes.long().cpu().numpy(),
        activities=means.cpu().numpy(),
        errors=variances.sqrt().cpu().numpy(),
        sign_sources=sign_sources(posterior.sign_evidence[order]),
        genes=summarise_replicates(states, levels, grouping, labels) if real else None,
        regulators=summarise_replicates(read, 0 * read[:, 0], grouping, labels) if real else None,
        rewiring=_rewiring(outcome, grouping),
    )
    return profiles, readout


def sign_sources(evidence: Tensor) -> np.ndarray:
    strongest, source = evidence[:, : len(SIGN_SOURCES) - 1].max(1)
    return source.masked_fill(strongest < FIRM_SIGN, len(SIGN_SOURCES) - 1).cpu().numpy()


def readout_of(
    field: Field, states: Tensor, activities: Tensor, lag: Blocks, unexplained: Tensor
) -> Readout:
    activity, slopes = on_device(field.activity, states.device), field.edge_slopes
    assert activity is not None
    own = saturated(states[activity.genes])
    hidden = activities - activity.mrna[:, None] * own - activity.lagged[:, None] * (own @ lag.T)
    by_gene = on_device(
        Sparse.of(slopes.columns, slopes.rows, slopes.values, len(states)), states.device
    )
    levels = states.mean(1) - (by_gene @ activities.mean(1, keepdim=True))[:, 0]
    variances = unexplained + 0.1 * unexplained.median() + 1e-8
    parts = levels, variances, hidden.mean(1), hidden.var(1, correction=0) + 1e-8
    return Readout(*(part.cpu().numpy() for part in parts))


def _rewiring(outcome: Outcome, grouping: Grouping) -> Rewiring | None:
    """Take one Newton step on each edge's weight, for each arm's samples alone."""
    sizes = np.bincount(grouping.arm[~grouping.shared], minlength=len(grouping.arms))
    arms = [
        int(arm)
        for arm in np.argsort(-sizes, kind="stable")[:MOST_REWIRED_ARMS]
        if sizes[arm] >= FEWEST_SAMPLES
    ]
    if len(arms) < 2:
        return None
    chain, edges, posed = outcome.posterior.last, outcome.edges, outcome.posed
    targets, basis, activities = chain.targets, chain.basis, outcome.posterior.activities
    genes = (edges.chances > 0.5).any(1).nonzero()[:, 0]
    rows, likely = targets.stacked_rows(edges.sources)[genes], edges.chances[genes] > 0.5
    precisions = targets.precisions[genes]
    responses = by_rate(targets.values[genes], targets.rates[genes], basis.axes)
    features = rows_of((activities @ basis.responses).flatten(0, 1), rows)
    residuals = regress(
        features, responses, precisions, edges.chances[genes] * targets.scales[genes]
    ).residuals
    owners, centred = likely.nonzero()[:, 0], activities - activities.mean(1, keepdim=True)
    changes, variances = [], []
    for arm in arms:
        only = centred * centred.new_tensor((grouping.arm == arm) & ~grouping.shared)
        seen = (only @ basis.responses).flatten(0, 1)[rows[likely]]
        information = (seen.square() * precisions[owners]).sum(1) + 1e-8
        changes.append((seen * (residuals * precisions)[owners]).sum(1) / information)
        variances.append(targets.variances[genes][owners] / information)
    pairs = (
        posed.regulators[edges.sources[genes][likely].cpu().numpy()] * len(posed.genes)
        + posed.genes[genes[owners].cpu().numpy()]
    )
    order = np.argsort(pairs)
    return Rewiring(
        pairs[order],
        tuple(arms),
        *(torch.stack(part).cpu().numpy()[:, order] for part in (changes, variances)),
    )
