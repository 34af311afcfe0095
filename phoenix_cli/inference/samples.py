"""How the samples of one fit relate to each other: through memory, and through shared variation."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import FASTEST, HORIZON, PROTEIN_RATE, RATES
from phoenix_cli.design.arms import Grouping, number_rows
from phoenix_cli.design.course import Course
from phoenix_cli.design.history import culture_kernels, memory
from phoenix_cli.inference.blocks import Blocks


@dataclass(frozen=True)
class Samples:
    grouping: Grouping
    rates: Tensor  # ascending; the first stands for genes that never move
    at_rest: Blocks  # rates: filters for cultures that start at rest
    from_start: Blocks  # rates: the part of those filters that goes through the start
    lag: Blocks
    gene_kernels: Blocks  # rates x kinds: covariances of what no regulator explains
    activity_kernels: Blocks  # kinds: covariances of what a regulator's mRNA does not show

    def filters(self, rest: float) -> Blocks:
        """`rest` is the share of a start that its regulators' activities explain."""
        return self.at_rest.map(lambda whole, start: whole - (1 - rest) * start, self.from_start)


def choose_rates(grouping: Grouping) -> np.ndarray:
    """Span what the sampling can tell apart, from the whole course to its shortest intervals."""
    times = np.unique(grouping.times[np.isfinite(grouping.times)])
    if not len(times):  # steady states are the same at any rate
        return np.ones(1)
    span = max(1.0, times.max(initial=0))
    later = grouping.previous >= 0
    gaps = (
        grouping.times[later] - grouping.times[grouping.previous[later]]
        if later.any()
        else np.diff(times)
    )
    shortest = max(gaps.min(initial=1), 1 / HORIZON)
    return np.append(1e-2 / span, np.geomspace(1 / min(span, HORIZON), FASTEST / shortest, RATES))


def relate_samples(
    grouping: Grouping,
    sizes: list[int],
    labels: np.ndarray,
    course: Course,
    rates: np.ndarray,
    device: torch.device,
) -> Samples:
    """Samples are in blocks of these sizes. `labels` is samples x kinds of batch, -1 if none."""
    features, priors = course.of_samples(grouping), course.covariances()
    parts = [
        _relate(
            grouping.take(rows), labels[rows], features[rows] @ priors @ features[rows].T, rates
        )
        for rows in np.split(np.arange(len(labels)), np.cumsum(sizes)[:-1])
    ]
    *filters, genes, activities = zip(*parts, strict=True)
    # Kinds of variation that this design does not have are left out, except for the start's.
    used = [np.any([part.any((-2, -1)) for part in kernels], 0) for kernels in (genes, activities)]
    used[0] = np.append(used[0][0, :-1], True)
    kept = [part[:, used[0]] for part in genes], [part[used[1]] for part in activities]
    tensors = [
        Blocks([torch.tensor(part, dtype=torch.float32, device=device) for part in blocks])
        for blocks in (*filters, *kept)
    ]
    return Samples(grouping, torch.tensor(rates, dtype=torch.float32, device=device), *tensors)


def _relate(
    grouping: Grouping, labels: np.ndarray, courses: np.ndarray, rates: np.ndarray
) -> tuple[np.ndarray, ...]:
    filters, kept = memory(grouping, np.append(rates, PROTEIN_RATE))
    (*_, lag), filters, kept = filters, filters[:-1], kept[:-1]
    roots, followed = grouping.roots, grouping.followed
    times = np.nan_to_num(grouping.times, posinf=0)
    apart = np.abs(times[:, None] - times)
    culture, series = _same(roots), _same(grouping.series)
    kinds = {
        perturbations: n for n, perturbations in enumerate(a.perturbations for a in grouping.arms)
    }
    perturbation = np.array([kinds[arm.perturbations] for arm in grouping.arms])[grouping.arm]
    common = [
        *courses,
        _same(np.where(grouping.perturbed, perturbation, -1)),
        _same(number_rows(grouping.groups)),
    ]
    lasting = [*common, culture * followed, *(_same(column) for column in labels.T)]
    gene_kernels = [
        [
            *lasting,
            series * followed * np.exp(-rate * apart),
            (culture + 1) * np.outer(start, start),
        ]
        for rate, start in zip(rates, kept, strict=True)
    ]
    activity_kernels = [*culture_kernels(grouping), *common]
    from_start = kept[:, :, None] * filters[:, roots]
    return filters, from_start, lag, np.array(gene_kernels), np.array(activity_kernels)


def _same(labels: np.ndarray) -> np.ndarray:
    return (labels[:, None] == labels) & (labels >= 0)
