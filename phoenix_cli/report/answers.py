"""What a fit achieved: in words for people, and as JSON for pipelines."""

import logging
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

from phoenix_cli.constants import FEWEST_PERTURBATIONS
from phoenix_cli.experiment.arms import interior_doses
from phoenix_cli.model import Model
from phoenix_cli.validation.verdict import Validation
from phoenix_cli.version import __version__

logger = logging.getLogger(__name__)

About = Literal["forecasts", "network", "perturbations"]
Reply = Literal["yes", "no", "untested"]
_Outcome = tuple[Reply, str, str | None]  # the last three fields of an `Answer`

SCHEMA_VERSION = 1
OTHER_FACTORS = (
    "To screen factors that the prior lacks, name them in `perturb --groups COLUMN --genes FILE`. "
    "To give them edges too, fit with --regulators FILE."
)
BY_REGULONS = (
    "each gene, held out, is predicted from the rest of its regulons better than with shuffled ones"
)
BY_STARTS = "a held-out culture's start, passed along the edges, tells how it will differ"
BY_CELLS = "cells of one state vary along the fitted edges in each fold of held-out libraries"
MATCHING = 1.1  # an error up to this many times the replicates' mean's matches it

_CAVEATS: dict[tuple[About, Reply], str] = {
    ("forecasts", "no"): "This model did not beat the baselines: do not rely on its forecasts.",
    ("forecasts", "untested"): "This model's forecasts were not tested on held-out data.",
    ("network", "no"): "The data do not support this model's wiring: do not rely on its edges.",
    ("network", "untested"): "This model's wiring was not tested: its edges are hypotheses.",
    ("perturbations", "no"): "This model did not predict held-out perturbations.",
    ("perturbations", "untested"): "Not tested on measured perturbations: these are hypotheses.",
}


@dataclass(frozen=True)
class Answer:
    about: About
    question: str
    answer: Reply
    words: str  # what was found, and what follows from it
    would_help: str | None


def verdict_answers(model: Model) -> list[Answer]:
    """Return the verdict's three questions, each answered from held-out samples."""
    unseen = "Does it predict a perturbation that it has not seen?"
    return [
        Answer("forecasts", "Does it forecast?", *_forecasts(model)),
        Answer("network", "Does the wiring matter?", *_network(model)),
        Answer("perturbations", unseen, *_perturbations(model)),
    ]


def verdict_replies(model: Model) -> dict[About, Reply]:
    return {each.about: each.answer for each in verdict_answers(model)}


def caveat(model: Model, about: About) -> str | None:
    """Return a short warning if this kind of result is not to be relied on."""
    replies = verdict_replies(model)
    if about == "perturbations" and replies[about] == "untested" and replies["network"] == "no":
        about = "network"  # a perturbation travels along the wiring
    # Edges' signs and knock-outs turn over with an activity, and forecasts do not.
    old = outdated(model) if about != "forecasts" else None
    return " ".join(filter(None, (old, _CAVEATS.get((about, replies[about]))))) or None


def outdated(model: Model) -> str | None:
    """Return a warning if release 0.2.0 fitted these activities. It stored no mRNA beside them."""
    if model.profiles is None or model.profiles.mrna is not None:
        return None
    return "Release 0.2.0 fitted this model, and its activities may be reversed: fit it again."


def warn_if_unsupported(model: Model, about: About) -> None:
    """Repeat a poor verdict in a later command, whose user may not have seen the fit's."""
    if sentence := caveat(model, about):
        logger.warning("%s", sentence)


def fit_metrics(model: Model) -> dict[str, Any]:
    """Return what `fit --metrics` writes."""
    unknown = dict.fromkeys(field.name for field in fields(Validation)) | {
        "beats_baselines": False,
        "regulation_supported": bool(model.regulation_supported),
        "prior_p_value": model.prior_p_value,
    }
    return {
        "schema_version": SCHEMA_VERSION,
        "phoenix_version": __version__,
        "validation": (asdict(model.validation) if model.validation else unknown)
        | {"measure": "energy_distance" if scores_cells(model) else "mse"},
        "verdict": [asdict(answer) for answer in verdict_answers(model)],
        "data": {
            "condition": model.preparation.condition,
            "conditions": [name for name in model.conditions if name],
            "control": model.preparation.control,
            "end_points": model.preparation.end_points,
            "replication": model.preparation.replication,
            "scale": model.preparation.transform.scale,
            "genes": len(model.genes),
            "regulators": len(model.regulators),
            "unmeasured_regulators": len(model.unmeasured),
            "prior_edges": len(model.prior.sources) if model.prior else 0,
            "source_worth": model.preparation.source_worth,
            "notes": model.preparation.notes,
            "checksums": model.preparation.checksums,
        },
        "settings": asdict(model.settings),
        "chosen": model.chosen,
        "chain_agreement": model.evidence and model.evidence.agreement,
    }


def scores_cells(model: Model) -> bool:
    """No cell is seen twice, so there the errors are distances between clouds of cells."""
    return model.preparation.replication == "cells" and not model.preparation.bins


def reference_of(model: Model) -> str:
    """Name the baseline that knows each time's usual value."""
    if scores_cells(model):
        by_time = model.members_leave_out == "times"
        return "a mix of the neighbouring times' cells" if by_time else "the other donors' cells"
    if model.preparation.end_points and _has_doses(model):
        return "the mean of the neighbouring doses"
    if model.preparation.end_points:
        return "the other replicates' mean"
    if model.members_leave_out == "times":
        return "a straight line between the neighbouring times"
    others = "cells'" if model.members_leave_out == "cells" else "replicates'"
    return f"the other {others} mean at each time"


def held_out_errors(model: Model) -> tuple[str, list[tuple[str, float]]]:
    """Return what was forecast, and the error of the model and then of each baseline."""
    scores, cells = model.validation, scores_cells(model)
    if scores is None or scores.mse is None:
        return "", []
    timed = not model.preparation.end_points
    errors = {
        "the model": scores.mse,
        "no change": scores.no_change_mse if timed else None,
        "all cells mixed" if cells else "each gene's mean": scores.gene_mean_mse,
        "decay to the mean": scores.decay_mse if timed else None,
        reference_of(model): scores.time_mean_mse,
    }
    found = [(name, error) for name, error in errors.items() if error is not None]
    return "one-interval forecasts" if timed else "predicted end points", found


def _has_doses(model: Model) -> bool:
    return bool(interior_doses(model.arms, model.dynamics.time_basis.own_effect))


def _not_held_out(model: Model) -> _Outcome:
    if not model.complete:
        words = "This is one part of an ensemble, and the verdict needs all of them."
        return "untested", words, "`phoenix merge` on all the parts"
    if scores_cells(model):
        words = (
            "There was no library or time to hold out, and cells of one library are no replicates."
        )
        return "untested", words, "cells from a second donor, or from more times"
    times = "" if model.preparation.end_points else ", or more time points"
    return "untested", "There were too few samples to hold any out.", f"a second replicate{times}"


def _forecasts(model: Model) -> _Outcome:
    scores, reference = model.validation, reference_of(model)
    if model.preparation.end_points and model.complete:
        return _end_points(model)
    if model.preparation.pseudotime and model.complete:
        words = (
            "The order was made from this expression, so it cannot test itself or its own "
            "direction: reversed, it would fit as well. The direction rests on the root."
        )
        return "untested", words, "samples from known times"
    if scores is None or scores.mse is None:
        return _not_held_out(model)
    simple = min(x or 0.0 for x in (scores.no_change_mse, scores.gene_mean_mse, scores.decay_mse))
    if scores.beats_baselines:
        gain = 1 - scores.mse / min(simple, scores.time_mean_mse or simple)
        words = f"It beats every baseline: its error is {gain:.0%} below the best one's."
        return "yes", words, None
    more = "more replicates, or more time points where expression changes fastest"
    if not scores.beats_simple_baselines or scores.time_mean_mse is None:
        by_chance = " by more than chance could explain" if scores.mse < simple else ""
        words = (
            f"It does not beat the baselines{by_chance} (error {scores.mse:.4g} against "
            f"{simple:.4g}). Do not rely on its forecasts."
        )
        return "no", words, more
    if scores.mse <= MATCHING * scores.time_mean_mse:
        by_time = model.members_leave_out == "times"
        best = "hard to beat" if by_time else "close to the best possible forecast"
        return "yes", f"It matches {reference}, which is {best}. That is a good result.", None
    words = (
        f"It follows the trend, but its error is {scores.mse / scores.time_mean_mse - 1:.0%} above "
        f"that of {reference}. For the times that were measured, trust the data over the model."
    )
    return "no", words, more


def _end_points(model: Model) -> _Outcome:
    scores = model.validation
    if not _has_doses(model):
        words = "The samples are end points: there is no later time, or dose, to hold out."
        return "untested", words, "a time course, or a series of doses"
    if scores is None or scores.mse is None or scores.time_mean_mse is None:
        return _not_held_out(model)
    ratio = scores.mse / max(scores.time_mean_mse, 1e-30)
    found = (
        f"Holding out {scores.held_out}, its error is {abs(ratio - 1):.0%} "
        f"{'above' if ratio > 1 else 'below'} that of {reference_of(model)}"
    )
    if scores.beats_baselines:
        return "yes", f"{found}. That tests new doses, and no other time.", None
    if scores.beats_simple_baselines and ratio <= MATCHING:
        words = f"{found}, so it matches that. This tests new doses, and no other time."
        return "yes", words, None
    if not scores.beats_simple_baselines:
        found += ", and not clearly below that of each gene's mean"
    words = f"{found}. Do not rely on it for doses that were not measured."
    return "no", words, "more replicates, or more doses"


def _network(model: Model) -> _Outcome:
    scores = model.validation
    if model.regulation_supported is None:
        if scores is None or scores_cells(model):
            return _not_held_out(model)
        words = "The release that fitted this model had no such test."
        return "untested", words, "fitting it again"
    if model.regulation_supported:
        reasons = []
        if not outdated(model) and Validation.passes(model.prior_p_value):
            reasons.append(BY_REGULONS)
        if scores is not None and Validation.passes(scores.wiring_p_value):
            reasons.append(BY_CELLS if scores_cells(model) else BY_STARTS)
        words = f"{', and '.join(reasons) or 'shuffled wiring fits worse'}. {_on_names(model)}"
        if model.preparation.prior_inferred:
            words += " If the prior was inferred from these samples, that proves nothing."
        return "yes", words[0].upper() + words[1:], None
    prior = "a prior network" if model.prior is None else "a prior made for this cell type"
    arm = "another arm, such as a dose or a mutant; " if len(model.arms) < 3 else ""
    words = (
        "Nothing shows that these edges explain the data better than shuffled ones. Do not report "
        "edges, activities or knock-outs as findings."
    )
    return "no", words, f"{prior}; {arm}more replicates"


def _on_names(model: Model) -> str:
    """Regulons move together just as well under the wrong names."""
    if model.prior is None or "mrna_z" not in model.chosen:
        return "Probable edges are worth following up."
    mrna = "tends to follow" if model.mrna_predicts_targets else "does not clearly follow"
    return (
        "That supports the regulons, but their names rest on the prior. The regulators' own mRNA "
        f"{mrna} their targets."
    )


def _perturbations(model: Model) -> _Outcome:
    scores = model.validation
    enough = len({arm.perturbations for arm in model.arms} - {()}) >= FEWEST_PERTURBATIONS
    if not model.complete or (enough and scores is None):
        return _not_held_out(model)
    if scores is None or scores.perturbations_supported is None:
        if enough:
            words = "The perturbations could not be held out and set against a control."
            return "untested", words, "unperturbed samples at the same times"
        wanted = f"{FEWEST_PERTURBATIONS} or more knock-outs, knock-downs or over-expressions"
        words = "Too few perturbations were measured to hold any out."
        return "untested", f"{words} Predicted knock-outs are hypotheses.", wanted
    prior = f" and {scores.prior_r:.2f} for the prior alone" if scores.prior_r else ""
    found = (
        "Its predictions correlate with whole held-out perturbations at r = "
        f"{scores.perturbation_r:.2f}, against {scores.others_mean_r:.2f} for the mean effect "
        f"of the others{prior}."
    )
    if scores.perturbations_supported:
        return "yes", f"{found} Use them to choose experiments.", None
    words = f"{found} That is no clear gain: do not rely on predicted knock-outs."
    return "no", words, "more perturbed regulators, or a prior that lists their targets"
