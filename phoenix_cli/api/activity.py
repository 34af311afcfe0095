"""`phoenix activity`: how active each regulator is, by condition and time or in given samples."""

import logging
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.analysis.activities import (
    SampleReader,
    activity_blocks,
    activity_table,
    long_table,
    sign_names,
    with_steady_named,
)
from phoenix_cli.api.arms import arm_labels, find_arm
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.metrics import warn_if_unsupported
from phoenix_cli.data.options import MatrixOptions, SheetOptions, Source
from phoenix_cli.data.wording import tally
from phoenix_cli.design.arms import group_samples
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import load_model
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

logger = logging.getLogger(__name__)


def activity(
    model: Model | Path | str,
    expression: Source | None = None,
    samples: Source | None = None,
    *,
    device: str = "auto",
    **options: Any,
) -> pd.DataFrame:
    """Return each regulator's activity by condition and time, or in each sample of `expression`.

    With `samples`, a sheet, each series is read with its past; otherwise each sample on its own.
    `options` are fields of `SheetOptions`.
    """
    tables = activity_tables(
        load_model(model), expression, samples, SheetOptions.of(options), device
    )
    return pd.concat(tables, ignore_index=True)


def activity_tables(
    model: Model,
    expression: Source | None,
    samples: Source | None,
    options: SheetOptions,
    device: str,
    progress: Progress = no_progress,
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `activity`, for a few megabytes of samples at a time."""
    if expression is None:
        if samples is not None or replace(options, condition=None) != SheetOptions():
            raise InputError("--samples and the options for reading files need --expression.")
        tables = iter([_by_arm(model, options.condition)])
    else:
        tables = _by_sample(model, expression, samples, options, device, progress)
    for number, table in enumerate(tables):
        if not number:
            _warn_of_limits(model)
        yield with_gene_names(table, model, "regulator")


def _by_arm(model: Model, condition: str | None) -> pd.DataFrame:
    if model.profiles is None:
        raise InputError(
            "This model keeps no activities by condition and time: in the paper's model, and in "
            "those of release 0.1.0, a regulator's activity is its mRNA. Give --expression for "
            "that, or fit again with the default model."
        )
    labels = arm_labels(model)
    table = with_steady_named(activity_table(model, labels), "time")
    if condition is None:
        return table
    return table[table["condition"] == labels[find_arm(model, condition)]].reset_index(drop=True)


def _by_sample(
    model: Model,
    expression: Source,
    sheet: Source | None,
    options: SheetOptions,
    device: str,
    progress: Progress,
) -> Iterator[pd.DataFrame]:
    from phoenix_cli.api.model_inputs import load_cells, load_course
    from phoenix_cli.core.device import choose_device

    chosen = choose_device(device)
    reading = {field.name: getattr(options, field.name) for field in fields(MatrixOptions)}
    if sheet is None and options == SheetOptions(**reading):
        read = load_cells(expression, model, MatrixOptions(**reading))
        names, blocks = read.samples, activity_blocks(model, read.cells, chosen)
    else:
        course = load_course(expression, sheet, model, options, model.unmeasured)
        names = course.experiment.samples
        if course.cells is not None:
            blocks = activity_blocks(model, course.cells, chosen)
        else:
            assert course.values is not None
            grouping = group_samples(course.experiment, model.scaling.time_unit)
            blocks = iter(
                [(slice(len(names)), SampleReader(model, chosen)(course.values, grouping))]
            )
    for rows, activities in blocks:
        progress("Reading activities", rows.stop, len(names))
        yield long_table(model, {"sample": np.array(names[rows], object)}, activity=activities)


def _warn_of_limits(model: Model) -> None:
    if model.readout is None:
        logger.warning("In this model a regulator's activity is its own mRNA, saturated.")
        return
    warn_if_unsupported(model, "network")
    loose = np.array(model.regulator_names)[sign_names(model) == "none"]
    for note in tally("Activities whose sign nothing fixes (sign_from is none)", loose):
        logger.warning("%s", note)
