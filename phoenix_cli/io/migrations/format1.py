"""Format 1, of release 0.1.0: one arm, whose regulators act through their own mRNA.

The numbers here are that release's. They belong to its files, and do not follow today's fit.
"""

import math
from typing import Any

import numpy as np

from phoenix_cli.edges.coexpression import Coexpression, PairFeatures
from phoenix_cli.edges.ranking import BY_DYNAMICS, BY_REGULON
from phoenix_cli.expression.transform import Scaling
from phoenix_cli.genes.prior import Prior
from phoenix_cli.ode.terms import saturated
from phoenix_cli.tensors.sparse import Sparse

Record = dict[str, Any]

LISTED_LOG_ODDS = 1.0
UNLISTED_HANDICAP = 2.0
REGULON_SUPPORT = math.log(5)
KNOCK_DOWN_REMAINS = 0.3
SAME = (
    "genes", "regulators", "members_leave_out", "scaling", "time_span", "prior", "preparation",
    "settings", "chosen", "validation",
)  # fmt: skip


def upgraded(old: Record) -> Record:
    reference = old["preparation"]["transform"]["reference"]
    if reference and "weights" in reference:  # bulk samples had them, and cells none
        reference["by_totals"] = reference.pop("weights") is None
    return {name: old[name] for name in SAME} | {
        "unmeasured": [],
        "conditions": [old["preparation"]["condition"] or ""],
        "arms": [{"condition": 0}],
        "dynamics": _dynamics(old["field"], old),
        "evidence": old["evidence"] and _evidence(old),
        "folds": old["settings"]["members"],
        "members": [
            {
                "number": member["number"],
                "dynamics": _dynamics(member["field"], old),
                "top_edges": _pairs(old, *np.divmod(member["top_edges"], len(old["genes"]))),
            }
            for member in old["members"]
        ],
        "margins": _margins(old) if old["settings"]["members"] else None,
    }


def _pairs(old: Record, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A source now counts among the regulators, and no longer among the genes."""
    return np.searchsorted(old["regulators"], sources) * len(old["genes"]) + targets


def _dynamics(field: Record, old: Record) -> Record:
    direct = field["direct"]
    return {
        "field": {
            "rate": field["rate"],
            "baseline": field["baseline"],
            "responses": np.zeros((len(field["rate"]), 0), np.float32),
            "activity": direct and _activity(old),
            "direct": direct and _direct(direct, old["regulators"]),
            "hidden": field["hidden"],
        }
    }


def _activity(old: Record) -> Record:
    """Each activity is s(x) of the regulator's own gene, and nothing else."""
    scaling, regulators = Scaling(**old["scaling"]), old["regulators"]
    zero, ones = old["preparation"]["transform"]["zero"], np.ones(len(regulators), np.float32)
    lowest = scaling.lowest if zero is None else np.full_like(scaling.lowest, zero)
    ends = saturated(scaling.to_state(np.column_stack([lowest, scaling.highest])))[regulators]
    return {
        "genes": regulators,
        "mrna": ones,
        "lagged": 0 * ones,
        "level": 0 * ones,
        "responses": np.zeros((len(regulators), 0), np.float32),
        "floor": ends[:, 0],
        "ceiling": ends[:, 1],
        "remains": KNOCK_DOWN_REMAINS * ones,
    }


def _direct(direct: Record, regulators: np.ndarray) -> Record:
    """Each regulated gene had one sum and two products, all over the same edges."""
    sizes, (sums, *powers) = np.diff(direct["offsets"]), direct["weights"]
    regulated, sources = np.flatnonzero(sizes), np.searchsorted(regulators, direct["sources"])
    units = np.repeat(np.arange(len(regulated)), sizes[regulated])
    products, ones = 2 * len(regulated), np.ones(len(regulators), np.float32)
    gains = Sparse.of(
        np.concatenate([regulated[units], regulated, regulated]),
        np.append(sources, 2 * len(regulators) + np.arange(products)),
        np.append(sums, direct["gains"][:, regulated]),
        len(sizes),
    )
    rows = np.append(units, units + len(regulated))
    exponents = Sparse.of(rows, np.tile(sources, 2), np.concatenate(powers), products)
    return {
        "gains": vars(gains),
        "powers": vars(exponents),
        "lowest": -ones,
        "highest": ones,
        "scale": ones,
    }


def _evidence(old: Record) -> Record:
    """The log odds were a weighted mean of the dynamics' and the regulons'.

    A gene's candidates and the prior's edges go into the table; a rule gives all other pairs.
    """
    evidence, genes, regulators = old["evidence"], len(old["genes"]), old["regulators"]
    floor, regulons = 0.01 / genes, evidence["regulons"]
    usable = np.isin(evidence["sources"], regulators)
    candidates = _pairs(old, evidence["sources"][usable], np.nonzero(usable)[0])
    pairs = np.unique(candidates)
    if regulons:
        prior = Prior(**old["prior"])
        used = np.isin(prior.sources, regulators)
        listed = _pairs(old, prior.sources[used], prior.targets[used])
        pairs = np.union1d(pairs, listed)
    places = np.searchsorted(pairs, candidates)
    log_odds, support = np.full(len(pairs), math.log(floor)), np.zeros(len(pairs), np.uint8)
    np.add.at(log_odds, places, np.log1p(evidence["dynamics"][usable] / floor))
    support[places[evidence["supported"][usable]]] = BY_DYNAMICS

    share, rule = 0.0, None  # the regulons'
    if regulons:
        share, coefficients = 1 - evidence["dynamics_weight"], regulons["coefficients"].copy()
        coefficients[0] -= UNLISTED_HANDICAP
        described = PairFeatures(prior, Coexpression(**regulons["coexpression"]), regulators)
        features = described.of_pairs(pairs)
        unlisted = coefficients[0] + coefficients[1:3] @ features[:2]
        by_prior = np.minimum(unlisted, -UNLISTED_HANDICAP)
        by_prior[np.searchsorted(pairs, listed)] = LISTED_LOG_ODDS + np.log(described.confidences)
        by_regulon = coefficients[3:] @ features[2:]
        support[by_regulon > REGULON_SUPPORT] |= BY_REGULON
        log_odds = (1 - share) * log_odds + share * (by_prior + by_regulon)
        coefficients[:3] *= share
        rule = {
            "coexpression": regulons["coexpression"],
            "coefficients": coefficients,
            "cap": -UNLISTED_HANDICAP * share,
            "weight": share,
        }
    return {
        "pairs": pairs,
        "log_odds": log_odds.astype(np.float32),
        "support": support,
        "otherwise": (1 - share) * math.log(floor),
        "regulons": rule,
        "calibrated": False,
    }


def _margins(old: Record) -> Record:
    """The fold models' jackknife variance and each gene's held-out error, with t quantiles."""
    from scipy.special import stdtrit

    degrees_of_freedom = old["settings"]["members"] - 1
    intervals = old["validation"]["intervals"] if old["validation"] else degrees_of_freedom
    by_members, by_errors = (stdtrit([degrees_of_freedom, intervals], 0.975) ** 2).tolist()
    genes, members = by_errors * old["gene_errors"], by_members * degrees_of_freedom
    return {"genes": genes, "members": members, "members_for_change": members, "relative": 0.0}
