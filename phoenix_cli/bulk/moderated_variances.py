"""Moderated variances between replicates, for later tests: Smyth's empirical Bayes, as in limma.

    variance_g = (sum of squares_g + d_0 s_0^2) / (d + d_0)

What varies is split as in a split-plot analysis of variance: a batch's offset, the level, trend and
curvature of a whole culture, and what is left to the single sample. The prior's scale s_0 and
degrees of freedom d_0 are averaged over a grid by the F likelihood of the sums of squares, which
with a d of two or three is far more precise than matching moments.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.constants import NOTABLE_SHARE
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.profiles import Replicated, culture_shape
from phoenix_cli.tensors.device import evenly_spaced
from phoenix_cli.tensors.operations import group_means

CULTURE_SHAPES = 3
MOST_TREND_KNOTS, MEANS_PER_KNOT = 40, 1000
NEGLIGIBLE = 1e-3  # a singular value of a design
PRIOR_DEGREES_OF_FREEDOM = (1.5, 2, 3, 4, 6, 8, 12, 18, 28, 50)
MOST_ROWS = 1000  # to estimate the prior from
SCALES = 48


def summarise_replicates(
    values: Tensor, grouping: Grouping, labels: np.ndarray, by_level: bool = True
) -> Replicated | None:
    """Return None without replicates. `labels` is samples x kinds of batch, -1 for none.

    `by_level` lets the variance depend on the mean, as that of a log count does.
    """
    groups = grouping.groups

    def centred(rows: Tensor) -> Tensor:
        return rows - group_means(rows, groups)[0][:, groups]

    batches = values.new_tensor(_batches(grouping, labels))
    cultures = [centred(values.new_tensor(design)) for design in _cultures(grouping)]
    batch_axes, *culture_axes = _new_axes([centred(batches), *cultures])
    batch_squares = (centred(values) @ batch_axes.T).square().sum(1)
    if _like_cultures(centred(values), batch_axes, culture_axes[0]):
        batches, batch_axes, culture_axes = batches[:0], batch_axes[:0], _new_axes(cultures)
    fitted = len(set(groups)) + len(batch_axes) + sum(map(len, culture_axes))
    degrees_of_freedom = len(groups) - fitted
    if degrees_of_freedom < 1:
        return None
    removal = torch.linalg.pinv(centred(batches), atol=NEGLIGIBLE, rtol=0) @ batches
    values = values - centred(values) @ removal
    means, sizes = group_means(values, groups)
    residuals = centred(values)
    trend = _trend(means * by_level, residuals, groups)
    usual = values.new_tensor(np.interp(means.cpu().numpy(), *trend))
    residuals /= usual.sqrt()[:, groups]

    squares = [(residuals @ axes.T).square().sum(1) for axes in culture_axes]
    own, own_dof = moderated_variances(residuals.square().sum(1) - sum(squares), degrees_of_freedom)
    sources, lengths, noise = [(own, own_dof)], _lengths(grouping), own * usual.mean(1)
    for number, (axes, found) in enumerate(zip(culture_axes, squares, strict=True)):
        excess, known = _excess_ratios(found / own, len(axes), noise)
        length = lengths[lengths > number + 1].mean() if known else 1
        sources.append((own * excess / length, known))
    excess, known = _excess_ratios(batch_squares / noise, len(batch_axes), noise)
    per_batch = len(batch_axes) / centred(batches).square().sum().clamp(min=NEGLIGIBLE)
    variances, dofs = zip(*sources, (noise * excess * per_batch, known), strict=True)
    return Replicated(
        means=means.masked_fill(sizes < 2, torch.nan).cpu().numpy(),
        trend=trend,
        variances=torch.stack(variances).cpu().numpy(),
        degrees_of_freedom=np.array(dofs, float),
        batches=group_means(batches - centred(batches) @ removal, groups)[0].cpu().numpy(),
    )


def _like_cultures(residuals: Tensor, batch_axes: Tensor, culture_axes: Tensor) -> bool:
    """Whether batches differ no more than their cultures do, and only cost degrees of freedom."""
    if not (len(batch_axes) and len(culture_axes)):
        return False
    across, within = ((residuals @ axes.T).square().mean(1) for axes in (batch_axes, culture_axes))
    # A half, if batches add nothing.
    shares = across / (across + within + 1e-30)
    return bool(shares.mean() < NOTABLE_SHARE)


def _batches(grouping: Grouping, labels: np.ndarray) -> np.ndarray:
    """Return batches x samples. A start that several arms share is one, and a lone culture none."""
    columns = np.column_stack([labels, grouping.roots]).T
    rows = []
    for column in columns:
        spans = pd.Series(grouping.series).groupby(column).nunique()
        rows.append(spans.index[(spans > 1) & (spans.index >= 0)].to_numpy()[:, None] == column)
    return np.unique(np.vstack(rows), axis=0)


def _lengths(grouping: Grouping) -> np.ndarray:
    return np.bincount(grouping.series)[grouping.series]


def _cultures(grouping: Grouping) -> list[np.ndarray]:
    """Return cultures x samples for each shape. A culture keeps a sample's worth for its noise."""
    series, lengths = grouping.series, _lengths(grouping)
    ranks = pd.Series(grouping.times).groupby(series).rank().to_numpy() - 1
    return [
        (np.unique(series[lengths > number + 1])[:, None] == series)
        * culture_shape(number, ranks, lengths)
        for number in range(CULTURE_SHAPES)
    ]


def _new_axes(designs: list[Tensor]) -> list[Tensor]:
    """Return for each design orthonormal rows that span what it adds to those before it."""
    found: list[Tensor] = []
    for design in designs:
        for earlier in found:
            design = design - design @ earlier.T @ earlier
        _, sizes, axes = torch.linalg.svd(design, full_matrices=False)
        found.append(axes[sizes > NEGLIGIBLE])
    return found


def _trend(means: Tensor, residuals: Tensor, groups: np.ndarray) -> np.ndarray:
    """Return the mean variance of replicates in equally filled ranges of their mean, as in voom."""
    squares, sizes = group_means(residuals.square(), groups)
    pairs = torch.stack([means, squares * sizes / (sizes - 1)])
    points = pairs[:, :, sizes > 1].flatten(1).cpu().numpy()
    knots = int(np.clip(points.shape[1] // MEANS_PER_KNOT, 1, MOST_TREND_KNOTS))
    edges = np.unique(np.quantile(points[0], np.arange(1, knots) / knots))
    ranges = pd.DataFrame(points.T).groupby(edges.searchsorted(points[0]))
    levels, variances = ranges.mean().T.values
    # Replicates that are all zero agree perfectly, and are not that precise.
    floor = 0.25 * np.median(variances) * (levels <= levels[variances.argmax()])
    return np.stack([levels, np.maximum(variances, floor + 1e-3 * variances.mean() + 1e-12)])


def moderated_variances(squares: Tensor, degrees_of_freedom: int) -> tuple[Tensor, float]:
    """Return each row's variance, and the degrees of freedom that it has with the prior's."""
    usual = squares[squares > 0].median().nan_to_num(1e-12) / degrees_of_freedom
    scales = usual * torch.logspace(-0.5, 0.7, SCALES).to(squares)
    return _averaged(squares, degrees_of_freedom, scales[:, None].expand(-1, len(squares)))


def _excess_ratios(squares: Tensor, degrees_of_freedom: int, noise: Tensor) -> tuple[Tensor, float]:
    """Return each variance's excess over the 1 that noise gives it, and its degrees of freedom.

    The usual excess may be a multiple of each row's `noise`, or the same amount in every row.
    """
    if not degrees_of_freedom:
        return torch.zeros_like(squares), 0.0
    relative = torch.stack([(noise / noise.median()) ** -power for power in (0, 0.5, 1)])
    typical = (squares.median() / degrees_of_freedom).clamp(min=1)
    sizes = typical * torch.logspace(-2, 0.7, SCALES).to(squares)
    scales = 1 + (sizes[:, None, None] * relative).flatten(0, 1)
    ratios, total = _averaged(squares, degrees_of_freedom, scales)
    return (ratios - 1).clamp(min=0), total


def _averaged(squares: Tensor, degrees_of_freedom: int, scales: Tensor) -> tuple[Tensor, float]:
    """Moderate by the posterior mean over the grid of priors. `scales` is candidates x rows."""
    squares = squares.clamp(min=0)
    # Spread evenly over the sizes, so that the order of the rows cannot matter.
    some = evenly_spaced(squares.argsort(stable=True), MOST_ROWS)
    priors = squares.new_tensor(PRIOR_DEGREES_OF_FREEDOM)[:, None]
    known, joint = priors[:, :, None] * scales[:, some], (priors + degrees_of_freedom) / 2
    likelihoods = (
        joint.lgamma()
        - (priors / 2).lgamma()
        - known.log().mean(2) * degrees_of_freedom / 2
        - (squares[some] / known).log1p().mean(2) * joint
    )
    weights = (len(some) * likelihoods).flatten().softmax(0).view_as(likelihoods)
    prior, scale = 1 / float(weights.sum(1) @ priors[:, 0].reciprocal()), weights.sum(0) @ scales
    return (squares + prior * scale) / (degrees_of_freedom + prior), degrees_of_freedom + prior
