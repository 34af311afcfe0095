"""What `fit` and `merge` print when they are done."""

import logging

from phoenix_cli.analysis.activity_changes import activity_changes, describe_changes
from phoenix_cli.analysis.network import has_probabilities
from phoenix_cli.api.arms import arm_labels
from phoenix_cli.api.extract_grn import describe_network
from phoenix_cli.api.metrics import reference_of, scores_cells, verdict_answers
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)


def log_summary(model: Model) -> None:
    _log_errors(model)
    _log_verdict(model)
    if model.complete and has_probabilities(model):
        logger.info("%s", describe_network(model))
    # Activities are read along the edges, so they are findings only where the wiring matters.
    if model.complete and model.regulation_supported:
        changes = activity_changes(model, arm_labels(model))
        for sentence in describe_changes(changes, model.preparation.time_unit):
            logger.info("%s", sentence)


def _log_errors(model: Model) -> None:
    if (scores := model.validation) is None:
        return
    cells = scores_cells(model)
    measure = "Energy distance" if cells else "Mean squared error"
    logger.info("%s of one-interval forecasts, holding out %s:", measure, scores.held_out)
    for name, error in (
        ("the model", scores.mse),
        ("no change", scores.no_change_mse),
        ("all cells mixed" if cells else "each gene's mean", scores.gene_mean_mse),
        ("decay to the mean", scores.decay_mse),
        (reference_of(model), scores.time_mean_mse),
    ):
        if error is not None:
            logger.info("  %-10.4g %s", error, name)


def _log_verdict(model: Model) -> None:
    """A failure is a warning, so that it always shows. Few experiments can test perturbations."""
    if not model.complete:
        logger.info("This is one part of an ensemble. `phoenix merge` gives the verdict.")
        return
    for each in verdict_answers(model):
        usual = each.answer == "yes" or (each.about, each.answer) == ("perturbations", "untested")
        advice = f" What would help: {each.would_help}." if each.would_help else ""
        logger.log(
            logging.INFO if usual else logging.WARNING,
            "%s",
            f"{each.question} {each.answer.capitalize()}. {each.words}{advice}",
        )
