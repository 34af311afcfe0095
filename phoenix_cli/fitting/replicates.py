"""Summarise replicates for later tests: their means, and moderated variances between them."""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.design.arms import Grouping
from phoenix_cli.dynamics.profiles import Replicated
from phoenix_cli.fitting.contrasts import group_means

ROWS_PER_KIND = 500  # variances are moderated among rows of a similar level
MOST_PRIOR_FREEDOM = 50.0


def summarise_replicates(
    values: Tensor, levels: Tensor, grouping: Grouping, labels: np.ndarray
) -> Replicated | None:
    """`labels` is samples x kinds of batch. What a batch or a donor adds in every arm is taken out."""
    groups, roots = grouping.groups, grouping.roots
    if len(set(groups)) == len(groups):
        return None

    def centred(rows: Tensor) -> Tensor:
        return rows - group_means(rows, groups)[0][:, groups]

    def indicators(numbers: np.ndarray) -> Tensor:
        return values.new_tensor(np.unique(numbers[numbers >= 0])[:, None] == numbers)

    in_several = np.bincount(roots, grouping.arm != grouping.arm[roots], len(roots))[roots] > 0
    batches = torch.cat(
        [indicators(column) for column in (*labels.T, np.where(in_several, roots, -1))]
    )
    values = values - centred(values) @ _inverse(centred(batches)) @ batches
    batch_axes = _axes(centred(batches))
    lengths = np.bincount(grouping.series)[grouping.series]
    cultures = centred(indicators(np.where(lengths > 1, grouping.series, -1)))
    culture_axes = _axes(cultures - cultures @ batch_axes.T @ batch_axes)
    between_freedom = len(culture_axes)
    within_freedom = len(groups) - len(set(groups)) - len(batch_axes) - between_freedom
    if within_freedom < 1:
        return None
    across = (centred(values) @ culture_axes.T).square().sum(1)
    within, within_freedom = _moderated(
        (centred(values).square().sum(1) - across).clamp(min=0), within_freedom, levels
    )
    between = torch.zeros_like(within)
    if between_freedom:
        # Moderated as a ratio, since a noisy row is noisy in both.
        ratios, between_freedom = _moderated(across / within, between_freedom, levels)
        between = within * (ratios - 1).clamp(min=0) / float(lengths[lengths > 1].mean())
    means, sizes = group_means(values, groups)
    parts = means.masked_fill(sizes < 2, torch.nan), within, between
    return Replicated(
        *(part.cpu().numpy() for part in parts), float(within_freedom), float(between_freedom)
    )


def _axes(rows: Tensor) -> Tensor:
    _, sizes, axes = torch.linalg.svd(rows, full_matrices=False)
    return axes[sizes > 1e-3]


def _inverse(rows: Tensor) -> Tensor:
    return torch.linalg.pinv(rows, atol=1e-3, rtol=0)


def _moderated(squares: Tensor, freedom: float, levels: Tensor) -> tuple[Tensor, float]:
    """Smyth's empirical Bayes variances, with their prior matched to the moments of the logs."""
    half = squares.new_tensor(freedom / 2)
    floor = 1e-4 * squares.median() + 1e-12
    logs = (squares.clamp(min=floor) / freedom).log() - half.digamma() + half.log()
    kinds = -(-len(squares) // ROWS_PER_KIND)
    kind = (levels.argsort(stable=True).argsort() * kinds // len(squares)).cpu().numpy()
    centres = group_means(logs[None], kind)[0][0, kind]
    excess = float((logs - centres).square().sum() / max(len(logs) - kinds, 1) - half.polygamma(1))
    grid = torch.logspace(-1, np.log10(MOST_PRIOR_FREEDOM / 2), 200).to(half)
    prior = grid[(grid.polygamma(1) - excess).abs().argmin()].clamp(max=len(squares) / 2)
    usual = (centres + prior.digamma() - prior.log()).exp()
    return (squares + 2 * prior * usual) / (freedom + 2 * prior), freedom + 2 * float(prior)
