"""Lay out the landscape: a region around each metacell, with the goal that gives its velocity."""

from dataclasses import replace

import torch
from torch import Tensor

from phoenix_cli.core.terms.landscape import Landscape
from phoenix_cli.fitting.cells.atlas import Atlas
from phoenix_cli.fitting.cells.transport import Flow
from phoenix_cli.fitting.cells.wiring import Wiring

# A region's width, over the spread of all metacells. Wide ones carry a perturbation on smoothly.
STEERED_WIDTH, PLACED_WIDTH = 0.4, 0.15
LEAST_WIDTH = 0.7  # over the usual distance between neighbouring metacells
USELESS_EDGES = 0.75  # edges that leave this share of the courses unexplained steer nothing
SURENESS = 3.0  # the power on a regulator's chance of leading
STIFFNESS = 0.1  # holds a region's goal near its metacell's; without it, knock-outs go astray
PRIMING = 0.4  # of an activity's range: rivals rise together this far before one of them wins
FIRST_BIAS = 0.08  # of a cell's own push, over the spread of all metacells


def draw_landscape(
    atlas: Atlas, flow: Flow, wiring: Wiring, goals: Tensor, activities: Tensor, features: int
) -> Landscape:
    """`goals` and `activities` have a column for each metacell."""
    places, axes, by_place = atlas.places, len(atlas.projection), _share_by_place(wiring)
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
    # The regions overlap, so their goals must be sharper than the metacells' own.
    blur = (squares / (-2 * variance)).softmax(0).double()
    ridge = STIFFNESS * torch.eye(len(blur), device=blur.device)
    sharpened = torch.linalg.solve(blur @ blur.T + ridge, (blur + ridge) @ goals.double().T).T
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
    responses = wiring.courses.responses
    left = (
        responses - wiring.weights @ wiring.activities
    ).square().sum() / responses.square().sum()
    return float((left / USELESS_EDGES).pow(4).nan_to_num(1.0).clamp(0.005, 0.95))
