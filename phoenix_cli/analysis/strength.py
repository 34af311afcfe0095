"""How strongly a regulator acts on the other genes, and the tables that compare that."""

import numpy as np
import pandas as pd

from phoenix_cli.analysis.activities import sign_names
from phoenix_cli.analysis.statistics import false_discovery_rates
from phoenix_cli.core.field import Field
from phoenix_cli.model import Model

# In a fold change, a strength below this share of the mean strength counts as that much.
FLOOR_SHARE = 0.05
VALUES_AT_ONCE = 2**21


def source_blocks(model: Model, fields: int) -> list[np.ndarray]:
    """Split the regulators, so that this many fields' effects never fill regulators x genes."""
    count = len(model.regulators)
    return np.array_split(
        np.arange(count), min(count, 1 + fields * count * len(model.genes) // VALUES_AT_ONCE)
    )


def outgoing_effects(model: Model, field: Field, sources: np.ndarray) -> np.ndarray:
    """Return these regulators' effects on every other gene, sources x genes, in model time."""
    own = model.regulators[sources]
    return field.effects(sources, own) * (own[:, None] != np.arange(len(model.genes)))


def paired_effects(target: Model, reference: Model, sources: np.ndarray) -> np.ndarray:
    """Return both models' outgoing effects, on the scale of the target's activities.

    They are the same way up where nothing fixes a sign.
    """
    ours, theirs = (
        effects_on_scale_of(target, model.dynamics.field, sources) for model in (target, reference)
    )
    loose = (sign_names(target) == "none") | (sign_names(reference) == "none")
    return np.stack([ours, turned_like(theirs, ours, loose[sources])])


def effects_on_scale_of(model: Model, field: Field, sources: np.ndarray) -> np.ndarray:
    """Each fit chooses its activities' scales anew, so their ranges are made the model's."""
    effects, ours, theirs = (
        outgoing_effects(model, field, sources),
        model.dynamics.field.direct,
        field.direct,
    )
    if ours is None or theirs is None:
        return effects
    ranges = [(each.highest - each.lowest)[sources, None] + 1e-6 for each in (ours, theirs)]
    return effects * (ranges[1] / ranges[0])


def turned_like(effects: np.ndarray, others: np.ndarray, loose: np.ndarray | bool) -> np.ndarray:
    """An activity and its effects can both change sign without changing the fit."""
    return np.where((loose & ((effects * others).sum(1) < 0))[:, None], -effects, effects)


def strength_table(model: Model, sums: np.ndarray, p_values: np.ndarray) -> pd.DataFrame:
    """The rows of `sums` add up the target's and the reference's effects, and their gaps."""
    strength = sums[:2]
    floored = np.maximum(strength, FLOOR_SHARE * strength.mean() or 1.0)
    return pd.DataFrame(
        {
            "gene": model.regulator_names,
            "strength_target": strength[0] / model.scaling.time_unit,
            "strength_reference": strength[1] / model.scaling.time_unit,
            "log2_fold_change": np.log2(floored[0] / floored[1]),
            "p_value": p_values,
            "fdr": false_discovery_rates(p_values),
            "rewiring": sums[2] / floored.sum(axis=0),
        }
    )


def edge_table(
    model: Model, sources: np.ndarray, targets: np.ndarray, effects: np.ndarray
) -> pd.DataFrame:
    """`effects` has the target's and the reference's row, in model time."""
    names, weights = np.array(model.names, object), effects / model.scaling.time_unit
    return pd.DataFrame(
        {
            "source": names[model.regulators[sources]],
            "target": names[targets],
            "weight_target": weights[0],
            "weight_reference": weights[1],
            "difference": weights[0] - weights[1],
        }
    )
