"""Put the edges and the flow into one field, which training then refines."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.arrays import on_device
from phoenix_cli.core.field import Field
from phoenix_cli.core.sparse import Sparse
from phoenix_cli.core.terms.activity import Activity, saturated
from phoenix_cli.core.terms.direct import Direct
from phoenix_cli.core.terms.landscape import Landscape
from phoenix_cli.fitting.cells.atlas import Atlas
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import Flow
from phoenix_cli.fitting.cells.wiring import Wiring
from phoenix_cli.fitting.limits import USUAL_REMAINS

LIKE_ITS_ACTIVITY = 0.5  # a regulator's mRNA stands for it from this correlation on
LEAST_EFFECT = 0.02  # of a gene's spread, for an edge in the field
BEYOND_RANGE = 0.25  # of an activity's range, where nothing says what none or much of it is
REGION_WIDTH = 0.7  # over the usual distance between neighbouring metacells
STIFFNESS = 0.05  # how closely a region's goal stays with its own metacell's
FIRST_BIAS = 0.7
PLACE_SAY, LEAST_WIDTH = 0.005, 0.4
FOLLOWERS, BOOST = 1.0, 0.0
SAY_POWER, LEAD_POWER = 2.0, 3.0


def assemble(sample: Sample, atlas: Atlas, flow: Flow, wiring: Wiring, features: int) -> Field:
    """Return a field of tensors. The landscape makes up what the edges leave of each velocity."""
    states, genes = atlas.metacells.states, len(sample.means)
    reporters, slopes = _reporters(sample, wiring)
    activity = _activity(sample, states, reporters, slopes.sign(), features)
    activities = activity.mrna[:, None] * saturated(states[reporters])

    def spread(rows: Tensor) -> Tensor:
        return (
            rows.T.sub(rows @ atlas.sizes / atlas.sizes.sum()).square().T.matmul(atlas.sizes).sqrt()
            + 1e-6
        )

    # An edge explains the same share of its target's spread as it did among the courses.
    courses, chosen = wiring.courses, wiring.regulators
    sizes = courses.values.norm(dim=1) + courses.sampling**0.5 * courses.values.shape[1] ** 0.5
    shares = wiring.weights * (slopes.abs() * sizes[reporters] / courses.units[reporters])[chosen]
    shares /= sizes[:, None]
    shares[reporters[chosen], torch.arange(len(chosen))] = 0
    steering = torch.zeros_like(sizes).index_put_((reporters[chosen],), wiring.leading)
    shares *= 1 - FOLLOWERS * steering[:, None] * (1 - wiring.leading)
    shares *= 1 + BOOST * steering[:, None]
    gains = shares * spread(states)[:, None] / spread(activities)[chosen]
    targets, sources = np.nonzero((shares.abs() > LEAST_EFFECT).cpu().numpy())
    count, none = len(reporters), np.empty(0, np.int64)
    values = gains[targets, sources].cpu().numpy()
    direct = Direct(
        on_device(Sparse.of(targets, chosen[sources] + count, values, genes), sample.device),
        on_device(Sparse.of(none, none, none, 0), sample.device),
        activity.floor,
        activity.ceiling,
        torch.full_like(activity.floor, 0.5),
    )
    direct = replace(direct, gains=replace(direct.gains, values=2 * direct.gains.values))
    left = states + flow.velocities / flow.rate - direct.value(activities)
    baseline = left.mean(1)
    return Field(
        rate=torch.full_like(baseline, flow.rate),
        baseline=baseline,
        responses=baseline.new_zeros(genes, features),
        activity=activity,
        direct=direct,
        landscape=_landscape(atlas, flow, left - baseline[:, None], activities, _say(wiring, activities, spread(activities)), features),
    )


def _reporters(sample: Sample, wiring: Wiring) -> tuple[Tensor, Tensor]:
    """Return the gene that stands for each regulator, and the activity's slope on its course.

    That is its own, unless it is unmeasured or its targets say otherwise. Then it is the target
    that follows it best.
    """
    regulators, courses, chosen = sample.dataset.regulators, wiring.courses, wiring.regulators
    measured = torch.from_numpy(regulators < len(sample.means)).to(sample.device)
    genes, slopes = torch.from_numpy(regulators).to(sample.device) * measured, measured.float()
    normalize = torch.nn.functional.normalize
    likeness = normalize(courses.values, dim=1) @ normalize(wiring.activities, dim=1).T
    columns = torch.arange(len(chosen), device=sample.device)
    effects = (
        wiring.weights.abs()
        * wiring.activities.norm(dim=1)
        / (courses.values.norm(dim=1)[:, None] + 1e-9)
    )
    quality, best = (likeness.abs() * effects.clamp(max=1)).max(0)
    own = likeness[genes[chosen], columns] * measured[chosen]
    replaced = (own < LIKE_ITS_ACTIVITY) & (quality > LIKE_ITS_ACTIVITY * measured[chosen])
    slope = (
        likeness[best, columns]
        * wiring.activities.norm(dim=1)
        * courses.units[best]
        / (courses.values[best].norm(dim=1) + 1e-9)
    )
    genes[chosen], slopes[chosen] = (
        best.where(replaced, genes[chosen]),
        slope.where(replaced, slopes[chosen]),
    )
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
        remains=torch.full_like(signs, USUAL_REMAINS),
    )


def _landscape(
    atlas: Atlas, flow: Flow, goals: Tensor, activities: Tensor, say: Tensor, features: int
) -> Landscape:
    """`say` weighs each activity in the distance between regions."""
    places, axes = atlas.places, len(atlas.projection)
    steering = say[:, None] * (activities - activities.mean(1, keepdim=True))
    scale = places.var(1).sum() / (steering * activities).mean(1).sum().clamp(min=1e-9)
    weight = torch.cat([PLACE_SAY * places, (1 - PLACE_SAY) * scale * steering]).T
    products = weight @ torch.cat([places, activities])
    squares = products.diagonal()[:, None] + products.diagonal() - products - products.T
    gaps = squares.clone().fill_diagonal_(torch.inf).amin(1)
    variance = (REGION_WIDTH**2 * gaps.median()).maximum(LEAST_WIDTH**2 * places.var(1).sum()) + 1e-6
    blur = (squares / (-2 * variance)).softmax(0)
    level = (squares[:, 0] / -2 - products[:, 0]) / variance
    ridge = STIFFNESS * torch.eye(len(blur), device=blur.device)
    sharpened = torch.linalg.solve(blur @ blur.T + ridge, (blur + ridge) @ goals.T).T
    return Landscape(
        projection=atlas.projection,
        region_weight=weight[:, :axes] / variance,
        activity_weight=weight[:, axes:] / variance,
        region_level=level,
        output_weight=torch.cat([sharpened, atlas.lift], 1),
        responses=places.new_zeros(axes, features),
        bias_weight=FIRST_BIAS / atlas.metacells.lasting.mean() * torch.eye(axes, device=places.device),
        growth=0 * level,
        metacells=replace(atlas.metacells, ages=flow.ages),
    )


def _say(wiring: Wiring, activities: Tensor, spreads: Tensor) -> Tensor:
    say = torch.zeros_like(spreads)
    say[wiring.regulators] = wiring.leading**LEAD_POWER * spreads[wiring.regulators] ** SAY_POWER
    return say / (spreads.square() + 1e-3 * spreads.square().max())
