"""Test each edge for a difference between two models, by the jackknife over their members."""

import numpy as np

from phoenix_cli.analysis.network import default_top
from phoenix_cli.analysis.rewiring import by_regulator
from phoenix_cli.analysis.strength import (
    effects_on_scale_of,
    source_blocks,
    turned_like,
)
from phoenix_cli.constants import PRIOR_COUNT
from phoenix_cli.model import Model
from phoenix_cli.scoring.pairs import union
from phoenix_cli.scoring.ranking import ranked_edges


def compare_members(target: Model, reference: Model) -> np.ndarray:
    """Return each regulator's p-value, or NaN if neither model lists an edge of it."""
    from scipy.special import stdtr

    models, genes, count = (target, reference), len(target.genes), len(target.regulators)
    pages = [page for each in models for page in ranked_edges(each.scorer(), default_top(each))]
    listed = [page.pairs[page.scores > 0] for page in pages]
    if not any(map(len, listed)):
        return np.full(count, np.nan)
    sources, targets = np.divmod(union(*listed), genes)
    members = len(target.members) + len(reference.members)
    differences, variances = np.zeros((2, len(sources)))
    for block in source_blocks(target, members):
        edges = np.flatnonzero(np.isin(sources, block))
        places = sources[edges] - block[0], targets[edges]
        whole = effects_on_scale_of(target, target.dynamics.field, block)
        for model, side in zip(models, (1, -1), strict=True):
            # A member chooses its activities' signs anew, unless they are the mRNA.
            own = (
                effects_on_scale_of(target, each.dynamics.field, block) for each in model.members
            )
            effects = [turned_like(each, whole, model.readout is not None)[places] for each in own]
            differences[edges] += side * np.mean(effects, axis=0)
            variances[edges] += (len(effects) - 1) * np.var(effects, axis=0)
    freedom = members - 2 + PRIOR_COUNT
    variances = ((members - 2) * variances + PRIOR_COUNT * np.median(variances)) / freedom
    p_values = 2 * stdtr(freedom, -np.abs(differences) / np.sqrt(variances + 1e-30))
    return by_regulator(p_values, sources, count)
