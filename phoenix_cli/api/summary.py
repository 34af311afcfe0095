"""What `fit` and `merge` print when they are done."""

import logging

from phoenix_cli.analysis.activity_changes import describe_drivers
from phoenix_cli.analysis.network import has_probabilities, probable_pairs
from phoenix_cli.api.extract_grn import describe_network
from phoenix_cli.api.metrics import OTHER_FACTORS, held_out_errors, scores_cells, verdict_answers
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)

FIRM_AGREEMENT = 0.7  # between halves of the chains; two whole fits agree more


def log_summary(model: Model) -> None:
    _log_errors(model)
    _log_verdict(model)
    if model.complete and has_probabilities(model):
        logger.info("%s", describe_network(model))
        _log_posterior(model)
    for sentence in describe_drivers(model) if model.complete else ():
        logger.info("%s", sentence)
    if model.complete and scores_cells(model) and model.prior is not None:
        logger.info("%s", OTHER_FACTORS)


def _log_posterior(model: Model) -> None:
    if (share := model.chosen.get("network_share")) is not None:
        logger.info("%s", f"The network explains {share:.0%} of the fitted response.")
    agreement = None if model.evidence is None else model.evidence.agreement
    if agreement is not None and agreement < FIRM_AGREEMENT and len(probable_pairs(model)):
        logger.warning(
            "%s",
            f"The sampler's chains agree on only {agreement:.0%} of the probable edges, so another "
            "--seed would list others. Rely on those with the highest probability and stability.",
        )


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
    if not model.complete:
        logger.info("This is one part of an ensemble. `phoenix merge` gives the verdict.")
        return
    for each in verdict_answers(model):
        untestable = each.about == "perturbations" or (
            each.about == "forecasts" and model.preparation.end_points
        )
        usual = each.answer == "yes" or (untestable and each.answer == "untested")
        advice = f" What would help: {each.would_help}." if each.would_help else ""
        logger.log(
            logging.INFO if usual else logging.WARNING,
            "%s",
            f"{each.question} {each.answer.capitalize()}. {each.words}{advice}",
        )
