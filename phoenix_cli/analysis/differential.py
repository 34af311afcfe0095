"""What differs between the networks of two conditions."""

import logging

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.analysis.jackknife import compare_members
from phoenix_cli.analysis.statistics import false_discovery_rates
from phoenix_cli.analysis.strength import outgoing_effects
from phoenix_cli.core.device import block_length
from phoenix_cli.core.field import Field
from phoenix_cli.errors import InputError
from phoenix_cli.model import Model

# In a fold change, a strength below this share of the mean strength counts as that much.
FLOOR_SHARE = 0.05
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
    if not np.array_equal(target.regulators, reference.regulators):
        raise InputError(
            f"The models have different candidate regulators ({len(target.regulators):,} and "
            f"{len(reference.regulators):,}). Fit both with the same --prior and --regulators."
        )
    if target.settings.kind != reference.settings.kind:
        raise InputError(
            f"One model is `{target.settings.kind}` and the other `{reference.settings.kind}`, "
            "which alone would make their strengths differ. Fit both with the same --model."
        )


@torch.inference_mode()
def compare_regulators(target: Model, reference: Model, device: torch.device) -> pd.DataFrame:
    """Return one row per regulator: the most significant first, or else the most changed."""
    sources = torch.tensor(target.regulators, device=device)
    fields = [model.field.to(device) for model in (target, reference)]
    blocks = sources.split(block_length(len(target.genes), device))
    sums = np.hstack([_absolute_sums(fields, block) for block in blocks])
    strength, differences = sums[:2], sums[2]
    floored = np.maximum(strength, FLOOR_SHARE * strength.mean() or 1.0)
    changes = np.log2(floored[0] / floored[1])
    reasons = map(_why_untestable, (target, reference), ("target", "reference"), strength)
    if reason := next(filter(None, reasons), None):
        logger.warning("p_value and fdr are empty, because %s", reason)
        p_values = np.full(len(sources), np.nan)
    else:
        p_values = compare_members(target, reference, sources)
    _warn_of_different_terms(target, reference)
    table = pd.DataFrame(
        {
            "gene": [target.genes[position] for position in target.regulators],
            "strength_target": strength[0] / target.scaling.time_unit,
            "strength_reference": strength[1] / target.scaling.time_unit,
            "log2_fold_change": changes,
            "p_value": p_values,
            "fdr": false_discovery_rates(p_values),
            "rewiring": differences / floored.sum(axis=0),
        }
    )
    return table.iloc[np.lexsort((-np.abs(changes), p_values))].reset_index(drop=True)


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


def _absolute_sums(fields: list[Field], sources: Tensor) -> np.ndarray:
    """Return rows of each field's strengths, and of the strengths of their difference."""
    ours, theirs = (outgoing_effects(field, sources) for field in fields)
    return torch.stack([ours, theirs, ours - theirs]).abs_().sum(dim=2).cpu().double().numpy()


def _why_untestable(model: Model, role: str, strength: np.ndarray) -> str | None:
    if not strength.any():
        return f"the {role} model has no regulation to compare."
    if len(model.members) < model.settings.members:
        return (
            f"the {role} model holds {len(model.members)} of its {model.settings.members} "
            "members. Join the parts with `phoenix merge`."
        )
    if len(model.members) < 2:
        return (
            f"the {role} model has no members to show the variation between replicates. With "
            "replicates, fit both conditions with --members N."
        )
    if model.members_leave_out != "replicates":
        return (
            f"the {role} model's members leave out {model.members_leave_out}, which says nothing "
            "about the variation between biological replicates. A test needs replicates."
        )
    return None


@torch.inference_mode()
def changed_edges(target: Model, reference: Model, top: int, device: torch.device) -> pd.DataFrame:
    """Return the `top` edges whose effect differs most, never holding all pairs at once."""
    fields = [model.field.to(device) for model in (target, reference)]
    size = len(target.genes)
    pairs = torch.empty(0, dtype=torch.int64, device=device)  # source * size + target
    weights = torch.empty(2, 0, device=device)
    least = 0.0
    for sources in torch.tensor(target.regulators, device=device).split(block_length(size, device)):
        effects = torch.stack([outgoing_effects(field, sources) for field in fields])
        rows, columns = ((effects[0] - effects[1]).abs_() > least).nonzero(as_tuple=True)
        pairs = torch.cat([pairs, sources[rows] * size + columns])
        weights = torch.cat([weights, effects[:, rows, columns]], dim=1)
        if len(pairs) > 2 * top:
            gaps, best = (weights[0] - weights[1]).abs().topk(top)
            pairs, weights, least = pairs[best], weights[:, best], float(gaps[-1])
    found, values = pairs.cpu().numpy(), weights.cpu().numpy() / target.scaling.time_unit
    order = np.lexsort((found, -np.abs(values[0] - values[1])))[:top]
    names = np.array(target.genes, dtype=object)
    return pd.DataFrame(
        {
            "source": names[found[order] // size],
            "target": names[found[order] % size],
            "weight_target": values[0, order],
            "weight_reference": values[1, order],
            "difference": values[0, order] - values[1, order],
        }
    )
