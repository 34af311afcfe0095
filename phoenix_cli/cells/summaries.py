"""What the model keeps of each arm's cells: activities over time, and how donors differ."""

import numpy as np

from phoenix_cli.activities.readout import ActivityReader
from phoenix_cli.bulk.moderated_variances import summarise_replicates
from phoenix_cli.bulk.summaries import own_mrna
from phoenix_cli.cells.field_assembly import CellFit, activities_at
from phoenix_cli.cells.libraries import binned
from phoenix_cli.experiment.arms import number_rows
from phoenix_cli.profiles import SIGN_SOURCES, Profiles, Readout
from phoenix_cli.tensors.device import on_device
from phoenix_cli.tensors.operations import group_means

FEWEST_CELLS = 5  # of a group whose mean is kept
EDGE_ERROR = 0.1  # of an activity's standard deviation: what no number of cells averages out


def summarise_cells(fit: CellFit) -> tuple[Profiles, Readout]:
    sample, scaling = fit.atlas.sample, fit.atlas.sample.dataset.scaling
    field, readout = fit.dynamics.field, _readout(fit)
    assert field.activity is not None
    grouping, reader = sample.libraries.grouping, ActivityReader(field, readout, sample.device)
    activities, times = reader(sample.values), sample.times
    if not sample.libraries.timed:
        times = binned((fit.flow.ages @ fit.atlas.shares).cpu().numpy().astype(float))
    arms = grouping.arm_or_shared[sample.library]
    groups = number_rows(arms, times)
    first = np.unique(groups, return_index=True)[1]
    means, sizes = group_means(activities, groups)
    scatter = (activities - means[:, groups]).square().mean(1, keepdim=True)
    errors = (scatter / sizes + (EDGE_ERROR * means.std(1, keepdim=True, correction=0)) ** 2).sqrt()
    genes = regulators = None
    large = (sizes >= FEWEST_CELLS).cpu().numpy()
    replicated = len(sizes) == grouping.groups.max() + 1 < len(grouping.groups)
    if sample.libraries.timed and large.all() and replicated:
        # Each library is one replicate, however many cells it has.
        pooled, labels = sample.tensor(sample.libraries.states), sample.libraries.labels
        values = sample.tensor(scaling.from_state(pooled.cpu().numpy()))
        genes = summarise_replicates(values, grouping, labels)
        read = scaling.spread * reader(pooled)
        regulators = summarise_replicates(read, grouping, labels, by_level=False)
    populations = group_means(sample.values, groups)[0][:, large]
    own = field.activity.genes == sample.dataset.regulators
    profiles = Profiles(
        arm=arms[first][large],
        times=times[first][large],
        sizes=(np.bincount(grouping.groups) if genes else np.ones(len(large), np.int64))[large],
        activities=means.cpu().numpy()[:, large],
        errors=errors.cpu().numpy()[:, large],
        sign_sources=np.where(own, SIGN_SOURCES.index("mrna"), SIGN_SOURCES.index("none")),
        genes=genes,
        populations=scaling.from_state(populations.cpu().numpy()).astype(np.float32),
        regulators=regulators,
        mrna=own_mrna(sample.dataset, populations),
    )
    return profiles, readout


def _readout(fit: CellFit) -> Readout:
    """A cell's own count of a regulator is mostly noise, so its targets get much of the say."""
    atlas, sample, means = fit.atlas, fit.atlas.sample, fit.atlas.metacells.means
    field = on_device(fit.dynamics.field, sample.device)
    assert field.direct is not None
    noise = (sample.values - means @ atlas.shares).square_().mean(1)
    activities = activities_at(field.activity, atlas.states)
    left = means - field.direct.value(activities)
    levels = left @ atlas.weights
    variances = noise + (left - levels[:, None]).square() @ atlas.weights
    variances = variances + 0.1 * variances.median() + 1e-8
    hidden = activities @ atlas.shares - activities_at(field.activity, sample.values)
    parts = levels, variances, hidden.mean(1), hidden.var(1) + 1e-8
    return Readout(*(part.cpu().numpy() for part in parts))
