"""`evaluate --expression`: a model against an experiment that it has not seen."""

import logging
from typing import Any

from phoenix_cli.api.model_inputs import load_experiment
from phoenix_cli.arms.of_samples import samples_in_model
from phoenix_cli.evaluation.forecast_accuracy import ForecastAccuracy, followed, score_forecasts
from phoenix_cli.io.model_file import ModelSource, load_model
from phoenix_cli.options.commands import ForecastScoreOptions
from phoenix_cli.options.declaration import Source, with_keywords
from phoenix_cli.tensors.device import choose_device
from phoenix_cli.wording import count

logger = logging.getLogger(__name__)


@with_keywords(ForecastScoreOptions)
def evaluate_forecast(
    model: ModelSource, expression: Source, samples: Source | None = None, **keywords: Any
) -> ForecastAccuracy:
    """Score forecasts beside no change, each gene's training mean, and that mean at each time.

    Samples that the model was fitted on flatter it.
    """
    model, options = load_model(model), ForecastScoreOptions.of(keywords)
    data = load_experiment(expression, samples, model, options)
    grouping, values = samples_in_model(model, data)
    logger.info(
        "Scoring %s in %s. Errors are of %s.",
        count(values.shape[1], "sample"),
        count(len(grouping.arms), "arm"),
        model.preparation.transform.describe(),
    )
    return score_forecasts(model, followed(values, grouping), choose_device(options.device))
