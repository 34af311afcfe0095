"""`report`: gather what the page shows, from the analyses that the other commands run."""

from pathlib import Path
from typing import Any

import pandas as pd

from phoenix_cli.analysis.fits import forecasters, usable_intervals
from phoenix_cli.api.metrics import caveat, reference_of, scores_cells, verdict_answers
from phoenix_cli.api.model_inputs import find_genes, load_course
from phoenix_cli.api.report import cells, regulation
from phoenix_cli.api.report.courses import gather_courses
from phoenix_cli.api.report.samples import Samples
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.aligning import Course
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.options import GeneList, SheetOptions, Source
from phoenix_cli.data.wording import count
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import load_model
from phoenix_cli.model import Model
from phoenix_cli.report.findings import Findings
from phoenix_cli.report.page import render_page

MOST_REQUESTED = 60


def build_report(
    model: Model | Path | str,
    dataset: Dataset | None = None,
    device: str = "auto",
    *,
    expression: Source | None = None,
    samples: Source | None = None,
    genes: GeneList | None = None,
    **options: Any,
) -> str:
    """Return one HTML page, which opens offline, about a model and its experiment.

    The data is the fit's `dataset`, or else `expression` and `samples`, read with `options` (fields
    of `SheetOptions`). Beside a dataset of cells, `expression` adds their groups and embedding.
    `genes` are drawn on the page itself; all others can be searched for.
    """
    model, reading = load_model(model), SheetOptions.of(options)
    requested = _requested(model, genes)
    course = _course(model, dataset, expression, samples, reading)
    measured = None if course is None else Samples.of(model, course)
    intervals = usable_intervals(model)
    spread = intervals is not None and intervals.members_for_change > 0
    fits = forecasters(model, choose_device(device), members=spread)
    answers = verdict_answers(model)
    wired = all(each.answer != "no" for each in answers if each.about == "network")
    courses, edges = gather_courses(model, fits[0], measured), regulation.edges(model)
    hubs = regulation.leading_regulators(model, edges if wired else edges[:0])
    arm = regulation.liveliest_arm(model, courses)
    knockouts = regulation.knockouts(model, fits, arm, measured, hubs)
    flow: pd.DataFrame | None = None
    fates: pd.DataFrame | None = None
    if course is not None and course.cells is not None and scores_cells(model):
        flow, fates = cells.flow_and_fates(model, course, expression, reading, arm, fits[0].device)
    findings = Findings(
        answers=answers,
        caveats={each.about: caveat(model, each.about) for each in answers},
        baseline=reference_of(model),
        cell_errors=scores_cells(model),
        courses=courses,
        edges=edges,
        activities=regulation.activities(model),
        comparisons=regulation.comparisons(model),
        knockouts=knockouts,
        flow=flow,
        fates=fates,
        requested=requested,
    )
    return render_page(model, findings)


def _requested(model: Model, genes: GeneList | None) -> list[int]:
    found = [] if genes is None else find_genes(genes, model, model.unmeasured).tolist()
    if len(found := list(dict.fromkeys(found))) > MOST_REQUESTED:
        raise InputError(
            f"--genes names {count(len(found), 'gene')}, and the page draws at most "
            f"{MOST_REQUESTED}. Name fewer: its search finds all the others."
        )
    return found


def _course(
    model: Model,
    dataset: Dataset | None,
    expression: Source | None,
    samples: Source | None,
    options: SheetOptions,
) -> Course | None:
    if dataset is not None:
        if not isinstance(dataset, Dataset):
            raise InputError("The second argument is a Dataset. Give a file as expression=.")
        if dataset.genes != model.genes:
            raise InputError("The dataset's genes are not the model's. Give it as expression=.")
        parts = dataset.values, dataset.cells, dataset.size_factors, dataset.unmeasured
        return Course(dataset.experiment, *parts)
    if expression is not None:
        return load_course(expression, samples, model, options, model.unmeasured)
    if samples is not None:
        raise InputError("--samples describes the samples of --expression. Give that too.")
    return None
