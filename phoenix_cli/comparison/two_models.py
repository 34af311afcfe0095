"""What differs between the networks of two models: a moderated t test, with jackknife variances.

variance of an edge = (n - 1) * its variance over a model's n fold models
"""

import logging

import numpy as np
import pandas as pd
from scipy.special import stdtr

from phoenix_cli.activities.table import sign_names
from phoenix_cli.comparison.rewiring import edge_difference_table, fisher_p_values, strength_table
from phoenix_cli.constants import PRIOR_COUNT
from phoenix_cli.edges.pairs import union
from phoenix_cli.edges.ranking import ranked_edges
from phoenix_cli.errors import InputError
from phoenix_cli.model import Model
from phoenix_cli.network import default_top
from phoenix_cli.ode.field import Field

logger = logging.getLogger(__name__)

FIT_ALIKE = (
    "Put both conditions in one expression table, with a `condition` column in the sample sheet, "
    "and run `phoenix fit --condition NAME` for each with otherwise the same options."
)

VALUES_AT_ONCE = 2**21  # effects of regulators on genes


def check_comparable(target: Model, reference: Model) -> None:
    if target.genes != reference.genes:
        unshared = sorted(set(target.genes) ^ set(reference.genes))
        raise InputError(
            f"The models have different genes: {len(target.genes):,} and {len(reference.genes):,}, "
            f"of which {len(unshared):,} are in only one ({', '.join(unshared[:3])}). {FIT_ALIKE}"
        )
    ours, theirs = (
        np.append(model.scaling.means / model.scaling.spread, np.log(model.scaling.spread))
        for model in (target, reference)
    )
    if not np.allclose(ours, theirs, atol=1e-4):
        raise InputError(
            "The models were scaled on different data, so their effects are taken at different "
            f"expression levels and cannot be compared. {FIT_ALIKE}"
        )
    if not np.isclose(target.scaling.time_unit, reference.scaling.time_unit):
        raise InputError(f"The models have different time scales. {FIT_ALIKE}")
    if target.regulator_names != reference.regulator_names:
        raise InputError(
            f"The models have different candidate regulators ({len(target.regulators):,} and "
            f"{len(reference.regulators):,}). Fit both with the same --prior and --regulators."
        )
    kinds = [(model.settings.kind, model.has_activities) for model in (target, reference)]
    if kinds[0] != kinds[1]:
        raise InputError(
            "The models are of different kinds, which alone would make their strengths differ. "
            "Fit both with the same --model and release."
        )


def compare_regulators(target: Model, reference: Model) -> pd.DataFrame:
    """Return one row per regulator: the most significant first, or else the most changed."""
    pairs = (_paired_effects(target, reference, block) for block in _source_blocks(target, 2))
    sums = np.hstack([np.abs([a, b, a - b]).sum(2, dtype=float) for a, b in pairs])
    reasons = map(_why_untestable, (target, reference), ("target", "reference"), sums)
    if reason := next(filter(None, reasons), None):
        logger.warning("p_value and fdr are empty, because %s", reason)
        p_values = np.full(len(target.regulators), np.nan)
    else:
        p_values = _jackknife_p_values(target, reference)
    table = strength_table(target, sums, p_values)
    order = np.lexsort((-table["log2_fold_change"].abs(), p_values))
    return table.iloc[order].reset_index(drop=True)


def _why_untestable(model: Model, role: str, strength: np.ndarray) -> str | None:
    if not strength.any():
        return f"the {role} model has no regulation to compare."
    if len(model.members) < model.folds:
        return (
            f"the {role} model holds {len(model.members)} of its {model.folds} "
            "members. Join the parts with `phoenix merge`."
        )
    if len(model.members) < 2:
        return (
            f"the {role} model has no members to show the variation between replicates. With "
            "replicates, fit all conditions together and give --target and --reference."
        )
    if model.members_leave_out != "replicates":
        return (
            f"the {role} model's members leave out {model.members_leave_out}, which says nothing "
            "about the variation between biological replicates. A test needs replicates."
        )
    return None


def changed_edges(target: Model, reference: Model, top: int) -> pd.DataFrame:
    """Return the `top` edges whose effect differs most, never holding all pairs at once."""
    size, least = len(target.genes), 0.0
    pairs, weights = np.empty(0, np.int64), np.empty((2, 0), np.float32)
    for sources in _source_blocks(target, 2):
        effects = _paired_effects(target, reference, sources)
        rows, columns = np.nonzero(np.abs(effects[0] - effects[1]) > least)
        pairs = np.append(pairs, sources[rows] * size + columns)
        weights = np.hstack([weights, effects[:, rows, columns]])
        gaps = np.abs(weights[0] - weights[1])
        best = np.argsort(-gaps, kind="stable")[:top]
        pairs, weights = pairs[best], weights[:, best]
        least = gaps[best[-1]] if len(best) == top else 0.0
    return edge_difference_table(target, *np.divmod(pairs, size), weights)


def _source_blocks(model: Model, fields: int) -> list[np.ndarray]:
    """Split the regulators, so that this many fields' effects never fill regulators x genes."""
    count = len(model.regulators)
    blocks = 1 + fields * count * len(model.genes) // VALUES_AT_ONCE
    return np.array_split(np.arange(count), min(count, blocks))


def _paired_effects(target: Model, reference: Model, sources: np.ndarray) -> np.ndarray:
    """Return both models' outgoing effects, on the scale of the target's activities.

    They are the same way up where nothing fixes a sign.
    """
    ours = _effects_on_scale_of(target, target.dynamics.field, sources)
    theirs = _effects_on_scale_of(target, reference.dynamics.field, sources)
    loose = (sign_names(target) == "none") | (sign_names(reference) == "none")
    return np.stack([ours, _turned_like(theirs, ours, loose[sources])])


def _effects_on_scale_of(model: Model, field: Field, sources: np.ndarray) -> np.ndarray:
    """Return these regulators' effects on every other gene, sources x genes, in model time.

    Each fit chooses its activities' scales anew, so their ranges are made the model's.
    """
    own = model.regulators[sources]
    effects = field.effects(sources, own) * (own[:, None] != np.arange(len(model.genes)))
    ours, theirs = model.dynamics.field.direct, field.direct
    if ours is None or theirs is None:
        return effects
    ranges = [(each.highest - each.lowest)[sources, None] + 1e-6 for each in (ours, theirs)]
    return effects * (ranges[1] / ranges[0])


def _turned_like(effects: np.ndarray, others: np.ndarray, loose: np.ndarray | bool) -> np.ndarray:
    """An activity and its effects can both change sign without changing the fit."""
    return np.where((loose & ((effects * others).sum(1) < 0))[:, None], -effects, effects)


def _jackknife_p_values(target: Model, reference: Model) -> np.ndarray:
    """Return each regulator's p-value, or NaN if neither model lists an edge of it."""
    models, genes, count = (target, reference), len(target.genes), len(target.regulators)
    pages = [page for each in models for page in ranked_edges(each.scorer(), default_top(each))]
    listed = [page.pairs[page.scores > 0] for page in pages]
    if not any(map(len, listed)):
        return np.full(count, np.nan)
    sources, targets = np.divmod(union(*listed), genes)
    folds = len(target.members) + len(reference.members)
    differences, variances = np.zeros((2, len(sources)))
    for block in _source_blocks(target, folds):
        edges = np.flatnonzero(np.isin(sources, block))
        places = sources[edges] - block[0], targets[edges]
        whole = _effects_on_scale_of(target, target.dynamics.field, block)
        for model, side in zip(models, (1, -1), strict=True):
            fields = (member.dynamics.field for member in model.members)
            own = (_effects_on_scale_of(target, field, block) for field in fields)
            # A fold model chooses its activities' signs anew, unless they are the mRNA.
            effects = [_turned_like(each, whole, model.has_activities)[places] for each in own]
            differences[edges] += side * np.mean(effects, axis=0)
            variances[edges] += (len(effects) - 1) * np.var(effects, axis=0)
    degrees_of_freedom = folds - 2 + PRIOR_COUNT
    moderated = (folds - 2) * variances + PRIOR_COUNT * np.median(variances)
    errors = np.sqrt(moderated / degrees_of_freedom + 1e-30)
    p_values = 2 * stdtr(degrees_of_freedom, -np.abs(differences) / errors)
    return fisher_p_values(p_values, sources, count)
