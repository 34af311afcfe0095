"""Summarise replicates for later tests: their means, and moderated variances between them.

What varies between replicates is split as in a split-plot analysis of variance: a batch's offset,
the level, trend and bend of a whole culture, and what is left to the single sample.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.constants import NOTABLE_SHARE
from phoenix_cli.design.arms import Grouping
from phoenix_cli.dynamics.profiles import Replicated, culture_shape
from phoenix_cli.fitting.contrasts import group_means
from phoenix_cli.fitting.moderation import excess_ratios, moderated

CULTURE_SHAPES = 3
MOST_TREND_KNOTS, MEANS_PER_KNOT = 40, 1000
NEGLIGIBLE = 1e-3  # a singular value of a design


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
    freedom = len(groups) - len(set(groups)) - len(batch_axes) - sum(map(len, culture_axes))
    if freedom < 1:
        return None
    removal = torch.linalg.pinv(centred(batches), atol=NEGLIGIBLE, rtol=0) @ batches
    values = values - centred(values) @ removal
    means, sizes = group_means(values, groups)
    residuals = centred(values)
    trend = _trend(means * by_level, residuals, groups)
    usual = values.new_tensor(np.interp(means.cpu().numpy(), *trend))
    residuals /= usual.sqrt()[:, groups]

    squares = [(residuals @ axes.T).square().sum(1) for axes in culture_axes]
    own, own_freedom = moderated(residuals.square().sum(1) - sum(squares), freedom)
    sources, lengths, noise = [(own, own_freedom)], _lengths(grouping), own * usual.mean(1)
    for number, (axes, found) in enumerate(zip(culture_axes, squares, strict=True)):
        excess, known = excess_ratios(found / own, len(axes), noise)
        sources.append(
            (own * excess / (lengths[lengths > number + 1].mean() if known else 1), known)
        )
    excess, known = excess_ratios(batch_squares / noise, len(batch_axes), noise)
    per_batch = len(batch_axes) / centred(batches).square().sum().clamp(min=NEGLIGIBLE)
    variances, freedoms = zip(*sources, (noise * excess * per_batch, known), strict=True)
    return Replicated(
        means=means.masked_fill(sizes < 2, torch.nan).cpu().numpy(),
        trend=trend,
        variances=torch.stack(variances).cpu().numpy(),
        freedoms=np.array(freedoms, float),
        batches=group_means(batches - centred(batches) @ removal, groups)[0].cpu().numpy(),
    )


def _like_cultures(residuals: Tensor, batch_axes: Tensor, culture_axes: Tensor) -> bool:
    """Whether batches differ no more than their cultures do. They then only cost freedom."""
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
    used = sizes > 1
    points = (
        torch.stack([means, squares * sizes / (sizes - 1)])[:, :, used].flatten(1).cpu().numpy()
    )
    knots = int(np.clip(points.shape[1] // MEANS_PER_KNOT, 1, MOST_TREND_KNOTS))
    edges = np.unique(np.quantile(points[0], np.arange(1, knots) / knots))
    levels, variances = (
        pd.DataFrame(points.T).groupby(edges.searchsorted(points[0])).mean().T.values
    )
    # Replicates that are all zero agree perfectly, and are not that precise.
    floor = 0.25 * np.median(variances) * (levels <= levels[variances.argmax()])
    return np.stack([levels, np.maximum(variances, floor + 1e-3 * variances.mean() + 1e-12)])
