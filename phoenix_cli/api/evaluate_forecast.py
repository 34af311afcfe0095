"""`evaluate --expression`: a model against a time course."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from phoenix_cli.analysis.forecast_accuracy import ForecastAccuracy, score_forecasts
from phoenix_cli.api.model_inputs import load_course
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.options import SheetOptions, Source
from phoenix_cli.data.wording import count
from phoenix_cli.fitting.plain import plain_course
from phoenix_cli.io.model_file import load_model
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)


def evaluate_forecast(
    model: Model | Path | str,
    expression: Source,
    samples: Source | None = None,
    *,
    device: str = "auto",
    **options: Any,
) -> ForecastAccuracy:
    """Score forecasts of a time course, beside no change and each gene's training mean.

    `options` are fields of `SheetOptions`. Samples that the model was fitted on flatter it.
    """
    model = load_model(model)
    course = plain_course(
        load_course(expression, samples, model, SheetOptions.of(options)), model.genes
    )
    logger.info(
        "Scoring %s in %s. Errors are of %s.",
        count(len(course.samples), "sample"),
        count(len(np.unique(course.series)), "series", "series"),
        model.preparation.transform.describe(),
    )
    return score_forecasts(model, course, choose_device(device))
