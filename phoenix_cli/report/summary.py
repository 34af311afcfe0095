"""What `fit` and `merge` print when they are done: the errors, the verdict and the drivers."""

import logging

import numpy as np
import pandas as pd

from phoenix_cli.arms.names import START, arm_labels, start_label
from phoenix_cli.comparison.two_arms import evident_comparisons
from phoenix_cli.constants import LEAST_WORTH
from phoenix_cli.model import Model
from phoenix_cli.network import describe_network, has_probabilities, probable_pairs
from phoenix_cli.report.answers import OTHER_FACTORS, held_out_errors, scores_cells, verdict_answers
from phoenix_cli.wording import count, log_notes

logger = logging.getLogger(__name__)

FIRM_AGREEMENT = 0.7  # between halves of the chains; two whole fits agree more
CONDITIONS_SHOWN, REGULATORS_SHOWN = 4, 6
EVIDENCE = {"perturbed": "perturbed", "mrna": "by its mRNA alone"}
LOOSE_SIGN = "Nothing fixes this activity's sign: it may be the reverse."


def log_summary(model: Model) -> None:
    if worths := model.preparation.source_worth:
        each = ", ".join(
            f"{name} {worth:.2g}{' (set aside)' * (worth < LEAST_WORTH)}"
            for name, worth in worths.items()
        )
        logger.info("What an edge of each of the prior's sources is worth on these data: %s", each)
    _log_errors(model)
    if not model.complete:
        logger.info("This is one part of an ensemble. `phoenix merge` gives the verdict.")
        return
    _log_verdict(model)
    if has_probabilities(model):
        _log_network(model)
    if logger.isEnabledFor(logging.INFO):
        log_notes(describe_drivers(model))
    if scores_cells(model) and model.prior is not None:
        logger.info("%s", OTHER_FACTORS)


def _log_errors(model: Model) -> None:
    if (scores := model.validation) is None or scores.mse is None:
        return
    measure = "Energy distance" if scores_cells(model) else "Mean squared error"
    what, errors = held_out_errors(model)
    logger.info("%s of %s, holding out %s:", measure, what, scores.held_out)
    for name, error in errors:
        logger.info("  %-10.4g %s", error, name)


def _log_verdict(model: Model) -> None:
    """A failure is a warning, so that it always shows. Few designs can test every question."""
    untestable = {"perturbations": True, "forecasts": model.preparation.end_points}
    for each in verdict_answers(model):
        usual = each.answer == "yes" or (each.answer == "untested" and untestable.get(each.about))
        advice = f" What would help: {each.would_help}." if each.would_help else ""
        text = f"{each.question} {each.answer.capitalize()}. {each.words}{advice}"
        logger.log(logging.INFO if usual else logging.WARNING, "%s", text)


def _log_network(model: Model) -> None:
    logger.info("%s", describe_network(model))
    if (share := model.chosen.get("network_share")) is not None:
        logger.info("%s", f"The network explains {share:.0%} of the fitted response.")
    agreement = None if model.evidence is None else model.evidence.agreement
    if agreement is not None and agreement < FIRM_AGREEMENT and len(probable_pairs(model)):
        logger.warning(
            "%s",
            f"The sampler's chains agree on only {agreement:.0%} of the probable edges, so another "
            "--seed would list others. Rely on those with the highest probability and stability.",
        )


def describe_drivers(model: Model) -> list[str]:
    """Return a sentence for each of the first few comparisons, those with most to say first."""
    labels, found = arm_labels(model), []
    for each in evident_comparisons(model):
        target, reference = each.arms
        drivers, from_start = each.drivers(), each.contrast.from_start
        against = start_label(model) if from_start else labels[reference]
        title = f"{labels[target]} against {'its start' if against == START else against}"
        quiet = not drivers["called"].any()
        order = quiet, bool(model.arms[target].perturbations), from_start, -drivers["share"].sum()
        found.append((order, "Against the start" if labels == ["all"] else title, drivers))
    if not found:
        advice = (
            "No arm is evidently the control, so none is compared here. Name it with --control, "
            "or give --target and --reference to `phoenix diff-grn`."
        )
        return [advice] if model.profiles is not None and len(labels) > 1 else []
    found.sort(key=lambda each: each[0])
    shown, more = found[:CONDITIONS_SHOWN], found[CONDITIONS_SHOWN:]
    sentences = [_sentence(model, title, drivers) for _, title, drivers in shown]
    if further := sum(not order[0] for order, _, _ in more):
        sentences.append(f"There are drivers in {count(further, 'more comparison')}.")
    if any((_named(drivers)["sign_from"] == "none").any() for _, _, drivers in shown):
        sentences.append(f"* {LOOSE_SIGN}")
    return sentences


def _named(drivers: pd.DataFrame) -> pd.DataFrame:
    return drivers[drivers["called"]].head(REGULATORS_SHOWN)


def _sentence(model: Model, title: str, drivers: pd.DataFrame) -> str:
    if drivers["activity_fdr"].isna().all():
        title += ", without replicates to test it"
    rows = _named(drivers)
    if rows.empty:
        return f"{title}. No regulator stands out as a driver."
    names = model.preparation.readable_names
    parts = [
        names.get(row["gene"], row["gene"]) + describe_driver(model, row, drivers)
        for _, row in rows.iterrows()
    ]
    if more := drivers["called"].sum() - len(rows):
        parts.append(f"and {more:,} more")
    return f"{title}. Drivers: {'; '.join(parts)}."


def describe_driver(model: Model, row: pd.Series, drivers: pd.DataFrame) -> str:
    """Return what follows the name of the regulator in this row of `drivers`."""
    cause, unit = row["induced_by"], model.preparation.time_unit
    cause_is_off = (drivers["activity_change"][drivers["gene"] == cause] < 0).any()
    cause = model.preparation.readable_names.get(cause, cause)
    when = f" by {row['onset']:.4g} {unit}" if unit else f" by time {row['onset']:.4g}"
    when = {0: " from the start", np.inf: ""}.get(row["onset"], when)
    link = "induced by" if row["mrna_change"] > 0 else "repressed by"
    share = f"{row['share']:.0%}" if row["share"] >= 0.01 else "under 1%"
    facts = [
        f"{share} of the response",
        EVIDENCE.get(row["evidence"], ""),
        "against its mRNA" if row["against_mrna"] else "",
        f"{'after the fall of' if cause_is_off else link} {cause}" if cause else "",
    ]
    mark = "*" if row["sign_from"] == "none" else ""
    direction = "on" if row["activity_change"] > 0 else "off"
    return f"{mark} switched {direction}{when} ({', '.join(filter(None, facts))})"
