"""Put the edges and the flow into one field, which training then refines."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.constants import KNOCK_DOWN_REMAINS
from phoenix_cli.core.arrays import on_device
from phoenix_cli.core.field import Field
from phoenix_cli.core.sparse import Sparse
from phoenix_cli.core.terms.activity import Activity, saturated
from phoenix_cli.core.terms.direct import Direct
from phoenix_cli.fitting.cells.atlas import Atlas
from phoenix_cli.fitting.cells.regions import draw_landscape
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import Flow
from phoenix_cli.fitting.cells.wiring import Wiring

LIKE_ITS_ACTIVITY = 0.5  # a regulator's mRNA stands for it from this correlation on
LEAST_EFFECT = 0.02  # of a gene's spread, for an edge in the field
BEYOND_RANGE = 0.25  # of an activity's range, where nothing says what none or much of it is
SCALE = 0.5  # of the bounded activities, which keeps them above -1 as `Direct` needs


def assemble(sample: Sample, atlas: Atlas, flow: Flow, wiring: Wiring, features: int) -> Field:
    """Return a field of tensors. The landscape makes up what the edges leave of each velocity."""
    states = atlas.metacells.states
    reporters, slopes = _reporters(sample, wiring)
    activity = _activity(sample, states, reporters, slopes.sign(), features)
    activities = activity.mrna[:, None] * saturated(states[reporters])
    shares = _shares(wiring, reporters[wiring.regulators], slopes[wiring.regulators])
    gains = shares * atlas.spreads(states)[:, None] / atlas.spreads(activities)[wiring.regulators]
    targets, sources = np.nonzero((shares.abs() > LEAST_EFFECT).cpu().numpy())
    columns, none = len(reporters) + wiring.regulators[sources], np.empty(0, np.int64)
    edges = Sparse.of(targets, columns, gains[targets, sources].cpu().numpy() / SCALE, len(states))
    direct = Direct(
        gains=on_device(edges, sample.device),
        powers=on_device(Sparse.of(none, none, none, 0), sample.device),
        # A slope that was seen over a small range says little about a knock-out far below it.
        lowest=activity.floor.maximum(activities.amin(1).lerp(activities.amax(1), -BEYOND_RANGE)),
        highest=activity.ceiling,
        scale=torch.full_like(activity.floor, SCALE),
    )
    left = states + flow.velocities / flow.rate - direct.value(activities)
    baseline = left.mean(1)
    return Field(
        rate=torch.full_like(baseline, flow.rate),
        baseline=baseline,
        responses=baseline.new_zeros(len(states), features),
        activity=activity,
        direct=direct,
        landscape=draw_landscape(
            atlas, flow, wiring, left - baseline[:, None], activities, features
        ),
    )


def _shares(wiring: Wiring, reporters: Tensor, slopes: Tensor) -> Tensor:
    """Return how much of its target's spread each edge makes, as genes x the chains' regulators."""
    courses = wiring.courses
    sizes = courses.values.norm(dim=1) + (courses.sampling * courses.values.shape[1]) ** 0.5
    shares = wiring.weights * slopes.abs() * (sizes / courses.units)[reporters] / sizes[:, None]
    shares[reporters, torch.arange(len(reporters))] = 0
    # The weights are means over orders. In no one order does a follower drive its leader.
    leads = torch.zeros_like(sizes).scatter_reduce_(0, reporters, wiring.leading, "amax")
    return shares * (1 - leads[:, None] * (1 - wiring.leading))


def _reporters(sample: Sample, wiring: Wiring) -> tuple[Tensor, Tensor]:
    """Return the gene that stands for each regulator, and the activity's slope on its course.

    That is its own, unless it is unmeasured or its targets say otherwise. Then it is the target
    that follows it best.
    """
    positions, courses = (
        torch.from_numpy(sample.dataset.regulators).to(sample.device),
        wiring.courses,
    )
    measured, chosen = positions < len(sample.means), wiring.regulators
    genes, slopes, columns = positions * measured, measured.float(), torch.arange(len(chosen))
    likeness = normalize(courses.values, dim=1) @ normalize(wiring.activities, dim=1).T
    ratios = wiring.activities.norm(dim=1) / (courses.values.norm(dim=1)[:, None] + 1e-9)
    quality, best = (likeness.abs() * (wiring.weights.abs() * ratios).clamp(max=1)).max(0)
    own = likeness[genes[chosen], columns] * measured[chosen]
    replaced = (own < LIKE_ITS_ACTIVITY) & (quality > LIKE_ITS_ACTIVITY * measured[chosen])
    slope = (likeness * ratios)[best, columns] * courses.units[best]
    genes[chosen] = best.where(replaced, genes[chosen])
    slopes[chosen] = slope.where(replaced, slopes[chosen])
    return genes, slopes


def _activity(
    sample: Sample, states: Tensor, genes: Tensor, signs: Tensor, features: int
) -> Activity:
    dataset = sample.dataset
    lowest, highest = torch.aminmax(signs[:, None] * saturated(states[genes]), dim=1)
    margin = BEYOND_RANGE * (highest - lowest)
    floor = lowest - margin
    if (zero := sample.cells.transform.zero) is not None:
        nothing = dataset.scaling.to_state(np.full((len(states), 1), zero))[:, 0]
        own = genes == torch.from_numpy(dataset.regulators).to(sample.device)
        floor = saturated(sample.tensor(nothing)[genes]).minimum(lowest).where(own, floor)
    return Activity(
        genes=genes,
        mrna=signs,
        lagged=0 * signs,
        level=0 * signs,
        responses=signs.new_zeros(len(genes), features),
        floor=floor,
        ceiling=highest + margin,
        remains=torch.full_like(signs, KNOCK_DOWN_REMAINS),
    )
