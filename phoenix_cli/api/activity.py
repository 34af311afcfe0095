"""`activity`: how active each regulator is, by condition and time or in given samples."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.activities.table import (
    SampleReader,
    activity_table,
    long_table,
    refuse_member,
    sign_names,
)
from phoenix_cli.arms.choice import find_arm
from phoenix_cli.arms.names import arm_labels
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import group_samples
from phoenix_cli.io.model_file import ModelSource, load_model
from phoenix_cli.model import Model
from phoenix_cli.options.commands import ActivityOptions
from phoenix_cli.options.declaration import Source, with_keywords
from phoenix_cli.options.input_files import MatrixOptions
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.report.answers import warn_if_unsupported
from phoenix_cli.result_columns import with_gene_names, with_steady_named
from phoenix_cli.tensors.device import choose_device
from phoenix_cli.wording import tally

logger = logging.getLogger(__name__)


@with_keywords(ActivityOptions)
def activity(
    model: ModelSource,
    expression: Source | None = None,
    samples: Source | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Return each regulator's activity by condition and time, or in each sample of `expression`.

    With `samples`, a sheet, each series is read with its past; otherwise each sample on its own.
    """
    options = ActivityOptions.of(keywords, expression=expression, samples=samples)
    return pd.concat(activity_tables(load_model(model), options), ignore_index=True)


def activity_tables(
    model: Model, options: ActivityOptions, progress: Progress = no_progress
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `activity`, for a few megabytes of samples at a time."""
    if options.expression is not None:
        tables = _by_sample(model, options, progress)
    elif set(options.given()) - {"condition", "device"}:
        raise InputError("--samples and the options for reading files need --expression.")
    else:
        tables = iter([_by_arm(model, options.condition)])
    for number, table in enumerate(tables):
        if not number:
            _warn_of_limits(model)
        yield with_gene_names(table, model, "regulator")


def _by_arm(model: Model, condition: str | None) -> pd.DataFrame:
    refuse_member(model)
    if model.profiles is None:
        raise InputError(
            "This model keeps no activities by condition and time: in it, a regulator's activity "
            "is its mRNA. Give --expression for that, or fit again with the default model."
        )
    labels = arm_labels(model)
    table = with_steady_named(activity_table(model, labels), "time")
    if condition is None:
        return table
    return table[table["condition"] == labels[find_arm(model, condition)]].reset_index(drop=True)


def _by_sample(
    model: Model, options: ActivityOptions, progress: Progress
) -> Iterator[pd.DataFrame]:
    from phoenix_cli.api.model_inputs import load_cells, load_experiment

    reader = SampleReader(model, choose_device(options.device))
    blocks: Iterable[tuple[slice, np.ndarray]]
    if set(options.given()) <= {"expression", "device", *vars(MatrixOptions())}:
        read = load_cells(options.expression, model, options)
        names, blocks = read.samples, reader.blocks(read.cells)
    else:
        data = load_experiment(options.expression, options.samples, model, options)
        names = data.experiment.samples
        if data.cells is not None:
            blocks = reader.blocks(data.cells)
        else:
            assert data.values is not None
            grouping = group_samples(data.experiment, model.scaling.time_unit)
            blocks = [(slice(len(names)), reader(data.values, grouping))]
    for rows, activities in blocks:
        progress("Reading activities", rows.stop, len(names))
        yield long_table(model, {"sample": np.array(names[rows], object)}, activity=activities)


def _warn_of_limits(model: Model) -> None:
    if not model.has_activities:
        logger.warning("In this model a regulator's activity is its own mRNA, saturated.")
        return
    warn_if_unsupported(model, "network")
    loose = np.array(model.regulator_names)[sign_names(model) == "none"]
    for note in tally("Activities whose sign nothing fixes (sign_from is none)", loose):
        logger.warning("%s", note)
