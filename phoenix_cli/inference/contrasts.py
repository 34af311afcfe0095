"""What moved when a regulator was perturbed, measured against unperturbed samples of its time.

    likelihood ratio for an edge = (1 + z^2 / nu)^((nu + 1) / 2),     nu = PRIOR_COUNT

Up to a constant, that is a flat density over Student's t. z is a change in standard errors.
"""

from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import FEWEST_PERTURBATIONS, MANY_PERTURBED, PRIOR_COUNT
from phoenix_cli.experiment.arms import Grouping, number_rows
from phoenix_cli.tensors.operations import group_means, median

QUARTILE = NormalDist().inv_cdf(3 / 4)


def source_offsets(values: Tensor, grouping: Grouping) -> Tensor:
    """Return rows x sources: what each batch and donor adds, as replicates of one group show it."""
    sources, groups = grouping.sources, grouping.groups
    design = values.new_tensor(np.arange(sources.max() + 1)[:, None] == sources)
    design -= group_means(design, groups)[0][:, groups]
    gram = design @ design.T
    gram.diagonal().add_(1)
    return torch.linalg.solve(gram, design @ values.T).T


def without_sources(values: Tensor, grouping: Grouping) -> Tensor:
    return values - source_offsets(values, grouping)[:, grouping.sources]


def changes_from_control(values: Tensor, grouping: Grouping) -> tuple[Tensor, np.ndarray]:
    """Return each sample minus its reference, and whether it has one.

    Among many perturbations and few controls, the median of them all is the steadier reference.
    Without any control, that of a few will do.
    """
    peers, plain = number_rows(grouping.treatments, grouping.times), ~grouping.perturbed
    differences, compared = torch.zeros_like(values), np.zeros(len(peers), bool)
    for number in np.unique(peers[~plain]):
        members = peers == number
        controls = members & plain
        needed = MANY_PERTURBED if plain.any() else FEWEST_PERTURBATIONS
        if controls.sum() < 2 and len(set(grouping.arm[members])) >= needed:
            reference = median(values[:, members], 1)[:, None]
        elif controls.any():
            reference = values[:, controls].mean(1, keepdim=True)
        else:
            continue
        differences[:, members], compared[members] = values[:, members] - reference, True
    return differences, compared


def noise_deviations(values: Tensor, grouping: Grouping) -> Tensor:
    """Return each gene's standard deviation between samples that should be alike."""
    differences, compared = changes_from_control(values, grouping)
    means, sizes = group_means(values, grouping.groups)
    degrees_of_freedom = len(compared) - len(sizes)
    many = len(set(grouping.arm[compared])) >= MANY_PERTURBED
    if many or (degrees_of_freedom <= PRIOR_COUNT and compared.any()):
        variances = (median(differences[:, compared].abs(), 1) / QUARTILE).square()
    elif degrees_of_freedom:
        variances = (values - means[:, grouping.groups]).square().sum(1) / degrees_of_freedom
    else:
        variances = values.var(1, correction=0)
    pooled = PRIOR_COUNT / (PRIOR_COUNT + max(degrees_of_freedom, compared.sum()))
    return (variances.lerp(variances.median(), pooled) + 1e-6).sqrt()[:, None]


def edge_evidence(values: Tensor, grouping: Grouping) -> tuple[np.ndarray, Tensor]:
    """Return the regulators that were perturbed alone, and the genes' log likelihood ratios.

    Other genes' changes follow Student's t, and a direct target's may be of any size. They are in
    the median gene's deviations, since a target moves far, and not just surely as a quiet gene may.
    The ratio averages 1 over all perturbations, so a knock-down that moved nothing says little.
    """
    differences, compared = changes_from_control(values, grouping)
    made = [arm.perturbations for arm in grouping.arms]
    alone = np.array([each[0].regulator if len(each) == 1 else -1 for each in made])
    regulator = np.where(compared, alone[grouping.arm], -1)
    used = regulator >= 0
    if not used.any():
        return np.empty(0, np.int64), values.new_empty(0, len(values))
    _, first, groups = np.unique(grouping.groups[used], return_index=True, return_inverse=True)
    deviation = noise_deviations(values, grouping).median()
    means, sizes = group_means(differences[:, np.flatnonzero(used)] / deviation, groups)
    positions, owners = np.unique(regulator[used][first], return_inverse=True)
    squares = group_means(means.square() * sizes, owners)[0].T
    ratios = (PRIOR_COUNT + 1) / 2 * (squares / PRIOR_COUNT).log1p()
    return positions, ratios - (ratios.logsumexp((0, 1)) - np.log(ratios.numel()))
