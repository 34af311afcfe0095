"""What differs between the networks of two models, each fitted to one condition."""

import logging

import numpy as np
import pandas as pd

from phoenix_cli.analysis.jackknife import compare_members
from phoenix_cli.analysis.strength import edge_table, paired_effects, source_blocks, strength_table
from phoenix_cli.errors import InputError
from phoenix_cli.model import Model

_TERMS = ("direct_edges", "hidden_units")
FIT_ALIKE = (
    "Put both conditions in one expression table, with a `condition` column in the sample sheet, "
    "and run `phoenix fit --condition NAME` for each with otherwise the same options."
)

logger = logging.getLogger(__name__)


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
    if (target.readout is None) != (reference.readout is None) and (
        target.settings.kind == reference.settings.kind
    ):
        raise InputError(
            "One model is of release 0.1.0, whose regulators act through their mRNA, and the other "
            "has activities, which alone would make their strengths differ. Fit both again."
        )
    if target.settings.kind != reference.settings.kind:
        raise InputError(
            f"One model is `{target.settings.kind}` and the other `{reference.settings.kind}`, "
            "which alone would make their strengths differ. Fit both with the same --model."
        )


def compare_regulators(target: Model, reference: Model) -> pd.DataFrame:
    """Return one row per regulator: the most significant first, or else the most changed."""
    pairs = (paired_effects(target, reference, block) for block in source_blocks(target, 2))
    sums = np.hstack([np.abs([a, b, a - b]).sum(2, dtype=float) for a, b in pairs])
    reasons = map(_why_untestable, (target, reference), ("target", "reference"), sums)
    if reason := next(filter(None, reasons), None):
        logger.warning("p_value and fdr are empty, because %s", reason)
        p_values = np.full(len(target.regulators), np.nan)
    else:
        p_values = compare_members(target, reference)
    _warn_of_different_terms(target, reference)
    table = strength_table(target, sums, p_values)
    order = np.lexsort((-table["log2_fold_change"].abs(), p_values))
    return table.iloc[order].reset_index(drop=True)


def _warn_of_different_terms(target: Model, reference: Model) -> None:
    ours, theirs = (
        " and ".join(term.replace("_", " ") for term in _TERMS if model.chosen.get(term))
        for model in (target, reference)
    )
    if ours and theirs and ours != theirs:
        logger.warning(
            "Held-out data gave the target model %s, but the reference %s. Hidden units add to "
            "every regulator's strength, so the differences partly reflect that choice.",
            ours,
            theirs,
        )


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
    for sources in source_blocks(target, 2):
        effects = paired_effects(target, reference, sources)
        rows, columns = np.nonzero(np.abs(effects[0] - effects[1]) > least)
        pairs = np.append(pairs, sources[rows] * size + columns)
        weights = np.hstack([weights, effects[:, rows, columns]])
        gaps = np.abs(weights[0] - weights[1])
        best = np.argsort(-gaps, kind="stable")[:top]
        pairs, weights = pairs[best], weights[:, best]
        least = gaps[best[-1]] if len(best) == top else 0.0
    return edge_table(target, *np.divmod(pairs, size), weights)
