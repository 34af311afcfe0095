"""What a fit achieved: in words for people, and as JSON for pipelines."""

import logging
from dataclasses import asdict, fields
from typing import Any

from phoenix_cli.model import Model, Validation
from phoenix_cli.scoring.evidence import CHANCE_GAIN
from phoenix_cli.version import __version__

logger = logging.getLogger(__name__)

SCHEMA_VERSION = 1
PROGRAMMES_ONLY = (
    "Programmes that many genes share forecast these data as well as direct edges do. So weights, "
    "influence and knock-outs show which genes track those programmes, not which cause them."
)


def fit_metrics(model: Model) -> dict[str, Any]:
    """Return what `fit --metrics` writes."""
    unknown = dict.fromkeys(field.name for field in fields(Validation)) | {"beats_baselines": False}
    return {
        "schema_version": SCHEMA_VERSION,
        "phoenix_version": __version__,
        "validation": asdict(model.validation) if model.validation else unknown,
        "data": {
            "condition": model.preparation.condition,
            "replication": model.preparation.replication,
            "scale": model.preparation.transform.scale,
            "genes": len(model.genes),
            "regulators": len(model.regulators),
            "prior_edges": len(model.prior.sources) if model.prior else 0,
            "notes": model.preparation.notes,
            "checksums": model.preparation.checksums,
        },
        "settings": asdict(model.settings),
        "chosen": model.chosen,
    }


def log_verdict(model: Model) -> None:
    """Set the held-out error beside the baselines'. A failure is a warning, so it always shows."""
    scores = model.validation
    if scores is None:
        logger.warning(
            "There were too few samples to hold any out, so nothing shows that the model beats "
            "the baselines. Treat its forecasts and its new edges as untested."
        )
        return
    logger.info("Mean squared error of one-interval forecasts, holding out %s:", scores.held_out)
    for name, error in (
        ("the model", scores.mse),
        ("no change", scores.no_change_mse),
        ("each gene's mean", scores.gene_mean_mse),
        ("decay to the mean", scores.decay_mse),
    ):
        logger.info("  %-18s %.4g", name, error)
    best = min(scores.no_change_mse, scores.gene_mean_mse, scores.decay_mse)
    if scores.beats_baselines:
        gain = 100 * (1 - scores.mse / best)
        logger.info(
            "The model beats all three baselines; its error is %.0f%% below the best.", gain
        )
        if _rests_on_programmes(model):
            logger.warning(PROGRAMMES_ONLY)
    else:
        logger.warning(
            "The model does not beat the baselines%s (held-out error %.4g against %.4g). "
            "These data do not show that it learned regulation: do not rely on its forecasts, "
            "or on edges that only its dynamics support.",
            " by more than chance could explain" if scores.mse < best else "",
            scores.mse,
            best,
        )


def warn_if_unproven(model: Model, consequence: str) -> None:
    """Repeat a poor verdict in a later command, whose user may not have seen the fit's."""
    if model.field.hidden is None and model.field.direct is None:
        problem = "This model has no regulation, since held-out data supported none"
    elif model.validation is None:
        problem = "This model was not tested on held-out data"
    elif not model.validation.beats_baselines:
        problem = "This model did not beat the baselines on held-out data"
    else:
        if _rests_on_programmes(model):
            logger.warning(PROGRAMMES_ONLY)
        return
    logger.warning("%s, so %s.", problem, consequence)


def _rests_on_programmes(model: Model) -> bool:
    return model.field.hidden is not None and model.chosen.get("edge_gain", 1.0) <= CHANCE_GAIN
