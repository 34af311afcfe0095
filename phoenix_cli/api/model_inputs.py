"""What the user brings to a fitted model, in that model's terms: samples, genes and times."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from phoenix_cli.api.inputs import clues_from, gene_pairs, index_of, read_sheet
from phoenix_cli.dataset import alignment
from phoenix_cli.dataset.alignment import AlignedData, AnnotatedCells, Fitted, States
from phoenix_cli.dataset.new_samples import NewSamples
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.perturbations import parse_perturbation
from phoenix_cli.experiment.sheet import Sheet
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.experiment.times import STEADY, parse_times
from phoenix_cli.genes.names import find_genes
from phoenix_cli.io.anndata_reader import is_anndata
from phoenix_cli.io.expression_reader import ROLE, open_expression
from phoenix_cli.io.gene_reader import read_gene_list
from phoenix_cli.model import Model
from phoenix_cli.options.commands import Times
from phoenix_cli.options.declaration import GeneList, Source
from phoenix_cli.options.input_files import MatrixOptions, Mode, SheetOptions
from phoenix_cli.wording import examples, nearest_names

logger = logging.getLogger(__name__)

DEFAULTS = SheetOptions()


@contextmanager
def opened_for(
    source: Source, sheet: Sheet | None, model: Fitted, options: MatrixOptions
) -> Iterator[NewSamples]:
    """By default an h5ad file's layer and the columns of inputs are those of the fit."""
    if not isinstance(options, SheetOptions):
        options = SheetOptions(**vars(options.part(MatrixOptions)))
    if options.layer is None and is_anndata(source, ROLE):
        options = replace(options, layer=model.preparation.layer)
    options = replace(options, inputs=options.inputs or model.preparation.inputs)
    pairs, clues = gene_pairs(options.gene_map), clues_from(sheet, model.genes, options)
    with open_expression(source, options, clues, options.velocity_layer) as read:
        yield NewSamples(read, index_of(read, pairs), sheet, model, options)


def load_experiment(
    expression: Source, samples: Source | None, model: Fitted, options: SheetOptions = DEFAULTS
) -> AlignedData:
    with opened_for(expression, read_sheet(samples), model, options) as file:
        return file.experiment()


def load_cells(source: Source, model: Fitted, options: MatrixOptions = DEFAULTS) -> AnnotatedCells:
    with opened_for(source, None, model, options) as file:
        return file.cells()


def load_starts(source: Source, model: Fitted, options: MatrixOptions) -> AnnotatedCells:
    """Read samples to start from, and leave them sparse for `states_of`."""
    read = load_cells(source, model, options)
    matrix = read.cells.matrix
    rows = np.searchsorted(matrix.indptr, np.flatnonzero(np.isnan(matrix.data)), side="right") - 1
    if (blank := np.bincount(rows, minlength=len(read.samples)) == len(model.genes)).any():
        names = examples(np.array(read.samples)[blank])
        raise InputError(f"The starts have no values for {names}. Remove such samples.")
    if len(rows):
        logger.warning("Missing values replaced by the gene's mean in training: %d", len(rows))
    return read


def load_states(
    source: Source,
    model: Fitted,
    options: MatrixOptions = DEFAULTS,
    most: int | None = None,
    seed: int = 0,
) -> States:
    """Read all starts or, to average over, `most` of them in a draw that ignores their order."""
    read = load_starts(source, model, options)
    rows = np.arange(len(read.samples))
    if most is not None:
        if len(rows) > most:
            logger.info("Using %s of the %s starts, drawn at random.", most, f"{len(rows):,}")
        drawn = np.random.default_rng(seed).permutation(rows)[:most]
        rows = np.argsort(read.samples)[np.sort(drawn)]
    return alignment.states_of(read, rows, model)


def find_model_genes(genes: GeneList, model: Fitted) -> np.ndarray:
    """The positions in the model of genes that the user names, in the order given."""
    wanted, known = read_gene_list(genes, "list of genes"), alignment.regulator_index(model)
    return find_genes(wanted, known, "the model", model.preparation.dropped)


def find_perturbations(
    texts: Sequence[str], model: Fitted, mode: Mode = "ko"
) -> list[tuple[Perturbation, ...]]:
    """Read each `A+B` or `MYC:oe`. `mode` is for the names that give none."""
    known = alignment.regulator_index(model)
    named = [parse_perturbation(text, known, mode) for text in texts]
    names = list(dict.fromkeys(name for each in named for name, _ in each))
    found = find_genes(names, known, "the model", model.preparation.dropped)
    places = dict(zip(names, found.tolist(), strict=True))
    return [tuple(sorted(Perturbation(places[name], how) for name, how in each)) for each in named]


def read_perturbations(
    model: Model, genes: GeneList, mode: Mode = "ko"
) -> list[tuple[Perturbation, ...]]:
    """Read names such as `A`, `A+B` and `A:oe`, of genes or unmeasured regulators."""
    texts = read_gene_list(genes, "list of genes")
    found = find_perturbations(texts, model, mode)
    if () in found:
        text = texts[found.index(())]
        raise InputError(f"'{text}' names no gene. {nearest_names(text, model.regulator_names)}")
    return list(dict.fromkeys(found))


def read_times(model: Model, times: Times | None) -> np.ndarray:
    """Return ascending times in the user's unit: by default the last in training."""
    if times is None:
        return np.array([model.last_time])
    listed = [times] if isinstance(times, int | float) else times
    if not isinstance(listed, str):
        listed = [STEADY if time == np.inf else time for time in listed]
    if model.preparation.end_points and np.isfinite(parse_times(listed, "h")).any():
        raise InputError(
            "This model was fitted on end points, which say nothing of how fast genes change. "
            "Leave out --times, or give steady: that stands for the time of its samples."
        )
    found = parse_times(listed, unit := model.preparation.time_unit)
    if unit:
        shown = examples((f"{time:g}" for time in found if np.isfinite(time)), 8)
        logger.info("Times are in the model's unit, %s: %s", unit, shown)
    grid = np.unique(found)
    if grid[0] < 0:
        raise InputError(f"--times has {grid[0]:g}, which is negative. Count from the start.")
    return grid
