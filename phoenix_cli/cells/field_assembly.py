"""Put the edges and the flow into one field, with a region around each metacell.

    dx/dt = rate * (baseline + edges(activities) + landscape - x)

The landscape makes up what the edges leave of each metacell's velocity, by kernel ridge regression.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.cells.metacells import Atlas
from phoenix_cli.cells.transport import Flow
from phoenix_cli.cells.wiring import Wiring
from phoenix_cli.constants import KNOCK_DOWN_REMAINS
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.landscape import Landscape
from phoenix_cli.ode.terms import Activity, Direct, saturated
from phoenix_cli.tensors.device import on_device
from phoenix_cli.tensors.sparse import Sparse

LIKE_ITS_ACTIVITY = 0.5  # a regulator's mRNA stands for it from this correlation on
LEAST_EFFECT = 0.02  # of a gene's standard deviation, for an edge in the field
BEYOND_RANGE = 0.25  # of an activity's range, where nothing says what none or much of it is
SCALE = 0.5  # of the bounded activities, which keeps them above -1 as `Direct` needs
# A region's width, over the extent of all metacells. Wide ones carry a perturbation on smoothly.
STEERED_WIDTH, PLACED_WIDTH = 0.4, 0.15
LEAST_WIDTH = 0.7  # over the usual distance between neighbouring metacells
USELESS_EDGES = 0.75  # edges that leave this share of the trends unexplained steer nothing
SURENESS = 3.0  # the power on a regulator's probability of leading
STIFFNESS = 0.1  # holds a region's production near its metacell's; without it, knock-outs go astray
PRIMING = 0.4  # of an activity's range: rivals rise together this far before one of them wins
FIRST_BIAS = 0.08  # of a cell's own push, over the extent of all metacells


@dataclass(frozen=True)
class CellFit:
    dynamics: Dynamics
    atlas: Atlas
    flow: Flow
    wiring: Wiring


def activities_at(activity: Activity | None, states: Tensor) -> Tensor:
    """Return regulators x columns. In a field of cells, an activity follows one gene at once."""
    assert activity is not None
    return activity.mrna[:, None] * saturated(states[activity.genes])


def assemble(flow: Flow, wiring: Wiring, features: int) -> Field:
    """Return a field of tensors, with room for responses to this many features."""
    atlas, sample, states = flow.atlas, flow.atlas.sample, flow.atlas.states
    reporters, slopes = _reporters(wiring)
    activity = _activity(atlas, reporters, slopes.sign(), features)
    activities = activities_at(activity, states)
    shares = _shares(wiring, reporters[wiring.regulators], slopes[wiring.regulators])
    gains = shares * atlas.deviations(states)[:, None]
    gains /= atlas.deviations(activities)[wiring.regulators]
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
        landscape=_landscape(flow, wiring, left - baseline[:, None], activities, features),
    )


def _shares(wiring: Wiring, reporters: Tensor, slopes: Tensor) -> Tensor:
    """Return each edge's share of its target's standard deviation, as `wiring.weights`."""
    trends = wiring.trends
    sizes = trends.values.norm(dim=1) + (trends.sampling * trends.values.shape[1]) ** 0.5
    shares = wiring.weights * slopes.abs() * (sizes / trends.units)[reporters] / sizes[:, None]
    shares[reporters, torch.arange(len(reporters))] = 0
    # The weights are means over orders. In no one order does a follower drive its leader.
    leads = torch.zeros_like(sizes).scatter_reduce_(0, reporters, wiring.leading, "amax")
    return shares * (1 - leads[:, None] * (1 - wiring.leading))


def _reporters(wiring: Wiring) -> tuple[Tensor, Tensor]:
    """Return the gene that stands for each regulator, and the activity's slope on its trend.

    That is its own, unless it is unmeasured or its targets say otherwise. Then it is the target
    that follows it best.
    """
    sample, trends = wiring.sample, wiring.trends
    positions = torch.from_numpy(sample.dataset.regulators).to(sample.device)
    measured, chosen = positions < len(sample.means), wiring.regulators
    genes, slopes, columns = positions * measured, measured.float(), torch.arange(len(chosen))
    likeness = normalize(trends.values, dim=1) @ normalize(wiring.activities, dim=1).T
    ratios = wiring.activities.norm(dim=1) / (trends.values.norm(dim=1)[:, None] + 1e-9)
    quality, best = (likeness.abs() * (wiring.weights.abs() * ratios).clamp(max=1)).max(0)
    own = likeness[genes[chosen], columns] * measured[chosen]
    replaced = (own < LIKE_ITS_ACTIVITY) & (quality > LIKE_ITS_ACTIVITY * measured[chosen])
    slope = (likeness * ratios)[best, columns] * trends.units[best]
    genes[chosen] = best.where(replaced, genes[chosen])
    slopes[chosen] = slope.where(replaced, slopes[chosen])
    return genes, slopes


def _activity(atlas: Atlas, genes: Tensor, signs: Tensor, features: int) -> Activity:
    sample, dataset, states = atlas.sample, atlas.sample.dataset, atlas.states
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


def _landscape(
    flow: Flow, wiring: Wiring, production: Tensor, activities: Tensor, features: int
) -> Landscape:
    """Give each region the production rates that make its metacell's velocity.

    `production` and `activities` have a column for each metacell.
    """
    atlas, by_place = flow.atlas, _share_by_place(wiring)
    places, axes = atlas.places, len(atlas.projection)
    extent, say = places.var(1).sum(), torch.zeros_like(activities[:, 0])
    say[wiring.regulators] = wiring.leading**SURENESS
    say *= extent / (say @ activities.var(1)).clamp(min=1e-9)
    points = torch.cat([places, activities])
    metric = torch.cat([places.new_full((axes,), by_place), (1 - by_place) * say])
    centre = points.mean(1, keepdim=True)
    weight = (metric[:, None] * (points - centre)).T
    products = weight @ (points - centre)
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    gaps = squares.clone().fill_diagonal_(float(squares.max())).amin(1)
    width = STEERED_WIDTH + by_place * (PLACED_WIDTH - STEERED_WIDTH)
    variance = (width**2 * extent).maximum(LEAST_WIDTH**2 * gaps.median()) + 1e-6
    # The regions overlap, so their production rates must be sharper than the metacells' own.
    blur = (squares / (-2 * variance)).softmax(0).double()
    ridge = STIFFNESS * torch.eye(len(blur), device=blur.device)
    sharpened = torch.linalg.solve(blur @ blur.T + ridge, (blur + ridge) @ production.double().T).T
    bias = FIRST_BIAS * extent.sqrt() / atlas.metacells.lasting.mean()
    return Landscape(
        projection=atlas.projection,
        region_weight=weight[:, :axes] / variance,
        activity_weight=weight[:, axes:] / variance,
        region_level=-(products.diagonal() / 2 + weight @ centre[:, 0]) / variance,
        priming=activities.amin(1).lerp(activities.amax(1), PRIMING),
        output_weight=torch.cat([sharpened.float(), atlas.lift], 1),
        responses=places.new_zeros(axes, features),
        bias_weight=bias * torch.eye(axes, device=places.device),
        growth=torch.zeros_like(gaps),
        metacells=replace(atlas.metacells, ages=flow.ages),
    )


def _share_by_place(wiring: Wiring) -> float:
    """Regulators choose the region as far as their edges explain the genes, and the axes otherwise.

    The axes read all genes, so through them a regulator's mere number of targets would sway a fate.
    """
    responses = wiring.trends.responses
    residuals = responses - wiring.weights @ wiring.activities
    left = residuals.square().sum() / responses.square().sum()
    return float((left / USELESS_EDGES).pow(4).nan_to_num(1.0).clamp(0.005, 0.95))
