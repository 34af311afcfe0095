"""What the user brings to a fitted model, put in that model's terms."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from phoenix_cli.api.inputs import clues_from, gene_pairs, index_of, read_sheet
from phoenix_cli.dataset.alignment import (
    AlignedData,
    AnnotatedCells,
    Fitted,
    States,
    check_scale,
    model_genes,
    read_cells,
    size_factors,
    usable_reference,
)
from phoenix_cli.dataset.covariates import regressed_out
from phoenix_cli.dataset.measurements import measure, notes_on_genes
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.headers import named_columns
from phoenix_cli.experiment.perturbations import parse_perturbation
from phoenix_cli.experiment.sample_times import no_times
from phoenix_cli.experiment.selection import check_two_times, has_part, select_condition
from phoenix_cli.experiment.sheet import Sheet
from phoenix_cli.experiment.table import (
    Condition,
    Experiment,
    Perturbation,
    as_end_points,
    typical_interval,
)
from phoenix_cli.experiment.times import SECONDS, STEADY, named_unit, parse_times
from phoenix_cli.expression.matrix import Expression, distinct_names
from phoenix_cli.expression.size_factors import DepthReference
from phoenix_cli.genes.names import NameIndex, add_aliases, check_overlap, find_genes
from phoenix_cli.io.anndata_reader import is_anndata
from phoenix_cli.io.expression_reader import ROLE, Clues, open_expression
from phoenix_cli.io.gene_reader import holds_p_values, read_gene_list, read_scores
from phoenix_cli.io.source import label_of
from phoenix_cli.model import Model
from phoenix_cli.options.commands import Times
from phoenix_cli.options.declaration import GeneList, Source
from phoenix_cli.options.input_files import MatrixOptions, Mode, SheetOptions
from phoenix_cli.wording import examples, log_notes, nearest_names

logger = logging.getLogger(__name__)

DEFAULTS = SheetOptions()
UNLIKE_INTERVALS = 10  # bare times whose steps differ this much from the model's: another unit?


@dataclass(frozen=True)
class Opened:
    expression: Expression
    index: NameIndex
    genes: np.ndarray  # each of the model's genes' position in `index`
    reference: DepthReference | None


def load_cells(source: Source, model: Fitted, options: MatrixOptions = DEFAULTS) -> AnnotatedCells:
    """Read all of a file's cells or samples, sparse, with the size factors that a fit gives."""
    with opened_for(source, None, model, options) as file:
        return cells_of(file, model, options)


def cells_of(file: Opened, model: Fitted, options: MatrixOptions) -> AnnotatedCells:
    transform, read = model.preparation.transform, file.expression
    samples = np.arange(len(read.samples))
    preview = read.preview(samples, options.scale or transform.scale)
    check_scale(read, preview, file.genes, model, options.scale)
    log_notes(notes_on_genes(read, transform.scale))
    factors = size_factors(read, file.index, samples, file.reference)
    cells = read_cells(read, samples, file.genes, transform, factors)
    obs = read.annotations.reindex(samples)
    return AnnotatedCells(tuple(distinct_names(read.samples)), cells, obs, read.obsm())


def load_starts(source: Source, model: Fitted, options: MatrixOptions = DEFAULTS) -> AnnotatedCells:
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


def states_of(read: AnnotatedCells, rows: np.ndarray, model: Fitted) -> States:
    """A missing value becomes the gene's mean in training."""
    values = read.cells.values(rows)
    values = np.where(np.isnan(values), model.scaling.means[:, None], values)
    return States(tuple(read.samples[row] for row in rows), values, read.cells.size_factors[rows])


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
        rows = np.argsort(read.samples)[
            np.sort(np.random.default_rng(seed).permutation(rows)[:most])
        ]
    return states_of(read, rows, model)


def load_experiment(
    expression: Source,
    samples: Source | None,
    model: Fitted,
    options: SheetOptions = DEFAULTS,
) -> AlignedData:
    """Read an experiment to test a model on.

    Its conditions are its own, to be found among the model's by name. A model of one condition
    takes that condition by default.
    """
    sheet, preparation = read_sheet(samples), model.preparation
    transform, known = preparation.transform, _regulators(model)
    with opened_for(expression, sheet, model, options) as file:
        read, reading = file.expression, _as_in_the_fit(options, model, sheet, file.expression)
        measured = measure(
            read,
            sheet,
            reading,
            known,
            pool_any_cells=preparation.pooled,
            input_units=preparation.input_units,
        )
        check_scale(read, measured.preview, file.genes, model, options.scale)
        log_notes(measured.design.notes)
        whole, wanted = measured.experiment, options.condition
        if wanted is None and has_part(whole, preparation.condition):
            wanted = preparation.condition
        if wanted is not None and not whole.conditions[0].name and not whole.lineage_names:
            # A sheet with no conditions holds the one that the user names.
            fitted = {name.casefold(): name for name in preparation.conditions}
            if name := fitted.get(wanted.strip().casefold()):
                whole = replace(whole, conditions=(Condition(name, {}),))
        experiment, rows, part = select_condition(measured.design.label, whole, wanted)
        if preparation.end_points:
            experiment = as_end_points(experiment)
            if np.isfinite(experiment.times).any():
                raise InputError(
                    f"{measured.design.label} has several times, but the model was fitted on end "
                    "points, and knows nothing of time. Give the samples of one time."
                )
        elif (columns := measured.design.untimed_columns) is not None:
            raise no_times(measured.design.label, columns, "The model was fitted on times.")
        check_two_times(measured.design.label, experiment, part, "Dynamics need two or more.")
        factors = size_factors(read, file.index, measured.samples, file.reference)
        factors, values, cells = measured.per_sample(factors)[rows], None, None
        if measured.values is None:
            cells = read_cells(read, measured.samples[rows], file.genes, transform, factors)
        else:
            values = transform.apply(measured.values[np.ix_(file.genes, rows)], factors)
    experiment = _in_model_time(
        measured.design.label, experiment, model, options, cells=bool(cells)
    )
    return AlignedData(
        experiment, values, cells, factors, tuple(measured.regulators[len(model.genes) :])
    )


def load_gene_changes(
    source: Source, model: Fitted, options: MatrixOptions = DEFAULTS
) -> tuple[str, np.ndarray]:
    """Read a table of genes and their changes: its name, and a value or NaN per model gene."""
    label = label_of(source, "table of changes")
    scores = read_scores(source, None, NameIndex(model.genes, model.preparation.aliases))
    if holds_p_values(scores.values, scores.column):
        raise InputError(f"{label} holds p-values. Give each gene's change, with its sign.")
    log_notes([*scores.notes, f"The changes are read from the column {scores.column}"])
    aliases = add_aliases(scores.genes, scores.aliases, gene_pairs(options.gene_map))
    return label, _on_model_genes(label, NameIndex(scores.genes, aliases), scores.values, model)


def load_change_matrix(
    source: Source, model: Fitted, options: MatrixOptions = DEFAULTS
) -> tuple[list[str], np.ndarray]:
    """Read genes x perturbations: the columns' names, and the model's genes, NaN where absent."""
    # Both axes hold genes' names, so nothing could tell which is which.
    options = replace(options, genes_in=options.genes_in or "rows")
    with open_expression(source, options, Clues([], model.genes)) as read:
        values = read.merged(read.values(np.arange(len(read.samples))), add=False)
        index = index_of(read, gene_pairs(options.gene_map))
        return list(read.samples), _on_model_genes(read.label, index, values, model)


def find_model_genes(genes: GeneList, model: Fitted) -> np.ndarray:
    """The positions in the model of genes that the user names, in the order given."""
    wanted = read_gene_list(genes, "list of genes")
    return find_genes(wanted, _regulators(model), "the model", model.preparation.dropped)


def find_perturbations(
    texts: Sequence[str], model: Fitted, mode: Mode = "ko"
) -> list[tuple[Perturbation, ...]]:
    """Read each `A+B` or `MYC:oe`. `mode` is for the names that give none."""
    known = _regulators(model)
    named = [parse_perturbation(text, known, mode) for text in texts]
    names = list(dict.fromkeys(name for each in named for name, _ in each))
    found = find_genes(names, known, "the model", model.preparation.dropped)
    places = dict(zip(names, found.tolist(), strict=True))
    return [tuple(sorted(Perturbation(places[name], how) for name, how in each)) for each in named]


def _on_model_genes(label: str, index: NameIndex, values: np.ndarray, model: Fitted) -> np.ndarray:
    """`values` have a row for each gene of `index`, which need not have all of the model's."""
    rows = index.with_aliases(model.preparation.aliases).match(model.genes, any_case=True).positions
    check_overlap(label, index.genes, int((rows >= 0).sum()), model.genes)
    if unused := len(index.genes) - len(set(rows[rows >= 0])):
        logger.info("Genes that the model does not have, left out: %s", f"{unused:,}")
    found = values[rows].astype(np.float32)
    found[rows < 0] = np.nan
    return found


def _regulators(model: Fitted) -> NameIndex:
    return NameIndex([*model.genes, *model.unmeasured], model.preparation.aliases)


@contextmanager
def opened_for(
    source: Source, sheet: Sheet | None, model: Fitted, options: MatrixOptions
) -> Iterator[Opened]:
    """An h5ad file is read from the layer that the model was fitted on."""
    if not isinstance(options, SheetOptions):
        options = SheetOptions(**vars(options.part(MatrixOptions)))
    if options.layer is None and is_anndata(source, ROLE):
        options = replace(options, layer=model.preparation.layer)
    pairs = gene_pairs(options.gene_map)
    clues = clues_from(
        sheet, model.genes, replace(options, inputs=options.inputs or model.preparation.inputs)
    )
    with open_expression(source, options, clues, options.velocity_layer) as read:
        index, genes, notes = model_genes(read.label, index_of(read, pairs), model)
        if scores := _regressed_columns(model, sheet, read):
            scale = model.preparation.transform.scale
            read = regressed_out(read, sheet, replace(options, regress_out=scores, scale=scale))
        elif model.preparation.regressed_out:
            logger.warning(
                "The fit regressed out %s. That is not among these cells' columns, so it stays in.",
                model.preparation.regressed_out,
            )
        reference, more = usable_reference(index, model)
        log_notes(notes + more)
        yield Opened(read, index, genes, reference)


def _regressed_columns(model: Fitted, sheet: Sheet | None, read: Expression) -> str | None:
    """What the fit regressed out, if these samples have those columns too."""
    header, wanted = (
        read.annotations if sheet is None else sheet.table,
        model.preparation.regressed_out,
    )
    try:
        return wanted if named_columns("", list(header.columns), wanted or "none", "") else None
    except InputError:
        return None


def _as_in_the_fit(
    options: SheetOptions, model: Fitted, sheet: Sheet | None, read: Expression
) -> SheetOptions:
    """A few test samples cannot show which columns matter, so the fit's columns are taken."""
    preparation = model.preparation
    header = set(read.annotations if sheet is None else sheet.table)
    factors = preparation.factors if header.issuperset(preparation.factors) else []
    return replace(
        options,
        scale=preparation.transform.scale,
        inputs=options.inputs or preparation.inputs,
        perturbation_mode=options.perturbation_mode or preparation.perturbation_mode,
        condition_column=options.condition_column or ",".join(factors) or None,
        regress_out=_regressed_columns(model, sheet, read),
    )


def _in_model_time(
    label: str, experiment: Experiment, model: Fitted, options: SheetOptions, *, cells: bool
) -> Experiment:
    """--time-unit is the unit of whichever side has bare numbers."""
    ours, theirs = model.preparation.time_unit, experiment.time_unit
    if theirs and not ours and not (ours := named_unit(options.time_unit)):
        raise InputError(
            f"{label} has times in {theirs}, but the model was fitted on times without a unit. "
            "Say which unit those were in with --time-unit, such as --time-unit h."
        )
    if ours and not theirs:
        step = typical_interval(experiment, cells=cells)
        timed = len(np.unique(experiment.times[np.isfinite(experiment.times)])) > 1
        if timed and abs(np.log(step / model.scaling.time_unit)) > np.log(UNLIKE_INTERVALS):
            raise InputError(
                f"{label} has times without a unit, about {step:g} apart, and the model's were "
                f"about {model.scaling.time_unit:g} {ours} apart. Name the unit with --time-unit."
            )
        logger.info("Times without a unit are taken in the model's unit, %s", ours)
    ratio = SECONDS[theirs] / SECONDS[ours] if theirs and ours else 1
    return replace(
        experiment, times=experiment.times * ratio, time_unit=model.preparation.time_unit
    )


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


def read_perturbations(
    model: Model, genes: GeneList, mode: Mode = "ko"
) -> list[tuple[Perturbation, ...]]:
    """Read names such as `A`, `A+B` and `A:oe`, of genes or unmeasured regulators."""
    found, texts = [], read_gene_list(genes, "list of genes")
    for text, perturbations in zip(texts, find_perturbations(texts, model, mode), strict=True):
        if not perturbations:
            raise InputError(
                f"'{text}' names no gene. {nearest_names(text, model.regulator_names)}"
            )
        found.append(perturbations)
    return list(dict.fromkeys(found))
