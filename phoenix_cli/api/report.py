"""`report`: one page about a model and its experiment."""

from typing import Any

import pandas as pd

from phoenix_cli.api.model_inputs import find_model_genes, load_experiment
from phoenix_cli.dataset.alignment import AlignedData, AnnotatedCells
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.expression.matrix import distinct_names
from phoenix_cli.fates.velocity import embeddings
from phoenix_cli.io.anndata_reader import is_anndata
from phoenix_cli.io.expression_reader import ROLE, Clues, open_expression
from phoenix_cli.io.model_file import ModelSource, load_model
from phoenix_cli.model import Model
from phoenix_cli.options.commands import ReportOptions
from phoenix_cli.options.declaration import GeneList, with_keywords
from phoenix_cli.report.answers import scores_cells
from phoenix_cli.report.gathering import gather_findings
from phoenix_cli.report.page import render_page
from phoenix_cli.tensors.device import choose_device
from phoenix_cli.wording import count

MOST_REQUESTED = 60


@with_keywords(ReportOptions)
def build_report(
    model: ModelSource, dataset: Dataset | None = None, device: str = "auto", **keywords: Any
) -> str:
    """Return one HTML page, which opens offline, about a model and its experiment.

    The data is the fit's `dataset`, or else `expression` and `samples`. Beside a dataset of cells,
    `expression` adds their groups and embedding. `genes` are drawn on the page itself; all others
    can be searched for.
    """
    model, options = load_model(model), ReportOptions.of(keywords, device=device)
    requested, data = _requested(model, options.genes), _data(model, dataset, options)
    followed = data is not None and data.cells is not None and scores_cells(model)
    cells = _annotated(data, options) if data and followed else None
    findings = gather_findings(model, data, cells, requested, choose_device(options.device))
    return render_page(model, findings)


def _requested(model: Model, genes: GeneList | None) -> list[int]:
    found = [] if genes is None else find_model_genes(genes, model).tolist()
    if len(found := list(dict.fromkeys(found))) > MOST_REQUESTED:
        raise InputError(
            f"--genes names {count(len(found), 'gene')}, and the page draws at most "
            f"{MOST_REQUESTED}. Name fewer: its search finds all the others."
        )
    return found


def _data(model: Model, dataset: Dataset | None, options: ReportOptions) -> AlignedData | None:
    if dataset is not None:
        if not isinstance(dataset, Dataset):
            raise InputError("The second argument is a Dataset. Give a file as expression=.")
        if dataset.genes != model.genes:
            raise InputError("The dataset's genes are not the model's. Give it as expression=.")
        parts = dataset.values, dataset.cells, dataset.size_factors, dataset.unmeasured
        return AlignedData(dataset.experiment, *parts)
    if options.expression is not None:
        return load_experiment(options.expression, options.samples, model, options)
    if options.samples is not None:
        raise InputError("--samples describes the samples of --expression. Give that too.")
    return None


def _annotated(data: AlignedData, options: ReportOptions) -> AnnotatedCells:
    """Add an h5ad file's annotations and embeddings to the cells that were read from it."""
    assert data.cells is not None
    source, names = options.expression, data.experiment.samples
    obs, obsm = pd.DataFrame(index=range(len(names))), {}
    if source is not None and is_anndata(source, ROLE):
        with open_expression(source, options, Clues()) as read:
            rows = pd.Index(distinct_names(read.samples)).get_indexer(pd.Index(names))
            if (rows >= 0).all():
                obs = read.annotations.reindex(rows).reset_index(drop=True)
                whole = AnnotatedCells(names, data.cells, read.annotations, read.obsm())
                obsm = {name: places[rows] for name, places in embeddings(whole).items()}
    # The first such column counts, and these are the times that the fit read.
    obs.insert(0, "time in the fit", data.experiment.times)
    return AnnotatedCells(names, data.cells, obs, obsm)
