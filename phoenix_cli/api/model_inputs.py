"""What the user brings to a fitted model, put in that model's terms."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from phoenix_cli.api.inputs import clues_from, index_of, read_sheet, tell
from phoenix_cli.data import aligning
from phoenix_cli.data.aligning import AnnotatedCells, Course, Fitted, States
from phoenix_cli.data.covariates import regressed_out
from phoenix_cli.data.experiment import Condition, Experiment, Mode, Perturbation
from phoenix_cli.data.experiment.end_points import as_end_points, no_times
from phoenix_cli.data.experiment.headers import named_columns
from phoenix_cli.data.experiment.perturbations import parse_perturbation
from phoenix_cli.data.experiment.selecting import check_two_times, has_part, select
from phoenix_cli.data.experiment.sheet import Sheet
from phoenix_cli.data.experiment.spacing import typical_interval
from phoenix_cli.data.experiment.times import SECONDS, named_unit, parse_times
from phoenix_cli.data.genes import lookup
from phoenix_cli.data.genes.names import NameIndex, add_aliases
from phoenix_cli.data.measurements import measure, notes_on_genes
from phoenix_cli.data.options import GeneList, MatrixOptions, SheetOptions, Source
from phoenix_cli.data.values.depth import DepthReference
from phoenix_cli.data.values.expression import Expression, distinct_names
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError
from phoenix_cli.io.anndata_reader import is_anndata
from phoenix_cli.io.expression_reader import ROLE, open_expression
from phoenix_cli.io.gene_reader import holds_p_values, read_gene_list, read_gene_map, read_scores
from phoenix_cli.io.orientation import Clues
from phoenix_cli.io.source import label_of

logger = logging.getLogger(__name__)
DEFAULTS = SheetOptions()
UNLIKE_INTERVALS = (
    10  # bare times whose steps differ this much from the model's may be another unit
)


@dataclass(frozen=True)
class Opened:
    expression: Expression
    index: NameIndex
    genes: np.ndarray  # each of the model's genes' position in `index`
    reference: DepthReference | None


def load_cells(source: Source, model: Fitted, options: MatrixOptions = DEFAULTS) -> AnnotatedCells:
    """Read all of a file's cells or samples, sparse, with the size factors that a fit gives."""
    with opened_for(source, None, model, SheetOptions(**vars(options))) as file:
        return cells_of(file, model, options)


def cells_of(file: Opened, model: Fitted, options: MatrixOptions) -> AnnotatedCells:
    transform, read = model.preparation.transform, file.expression
    samples = np.arange(len(read.samples))
    glance = read.glance(samples, options.scale or transform.scale)
    aligning.check_scale(read, glance, file.genes, model, options.scale)
    tell(notes_on_genes(read, transform.scale))
    factors = aligning.size_factors(read, file.index, samples, file.reference)
    cells = aligning.read_cells(read, samples, file.genes, transform, factors)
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


def load_course(
    expression: Source,
    samples: Source | None,
    model: Fitted,
    options: SheetOptions = DEFAULTS,
    unmeasured: Sequence[str] = (),
) -> Course:
    """Read an experiment to test a model on. `unmeasured` are the model's such regulators.

    Its conditions are its own, to be found among the model's by name. A model of one condition
    takes that condition by default.
    """
    sheet, preparation = read_sheet(samples), model.preparation
    transform, known = preparation.transform, _regulators(model, unmeasured)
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
        aligning.check_scale(read, measured.glance, file.genes, model, options.scale)
        tell(measured.design.notes)
        whole, wanted = measured.experiment, options.condition
        if wanted is None and has_part(whole, preparation.condition):
            wanted = preparation.condition
        if wanted is not None and not whole.conditions[0].name and not whole.lineage_names:
            # A sheet with no conditions holds the one that the user names.
            fitted = {name.casefold(): name for name in preparation.conditions}
            if name := fitted.get(wanted.strip().casefold()):
                whole = replace(whole, conditions=(Condition(name, {}),))
        experiment, rows, part = select(measured.design.label, whole, wanted)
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
        factors = aligning.size_factors(read, file.index, measured.samples, file.reference)
        factors, values, cells = measured.per_sample(factors)[rows], None, None
        if measured.values is None:
            cells = aligning.read_cells(
                read, measured.samples[rows], file.genes, transform, factors
            )
        else:
            values = transform.apply(measured.values[np.ix_(file.genes, rows)], factors)
    experiment = _in_model_time(
        measured.design.label, experiment, model, options, cells=bool(cells)
    )
    return Course(
        experiment, values, cells, factors, tuple(measured.regulators[len(model.genes) :])
    )


def load_gene_changes(
    source: Source, model: Fitted, options: MatrixOptions = DEFAULTS
) -> tuple[str, np.ndarray]:
    """Read a table of genes and their changes: its name, and a value or NaN per model gene."""
    label = label_of(source, "table of changes")
    scores = read_scores(source, None, _regulators(model, ()))
    if holds_p_values(scores.values, scores.column):
        raise InputError(f"{label} holds p-values. Give each gene's change, with its sign.")
    tell([*scores.notes, f"The changes are read from the column {scores.column}"])
    aliases = add_aliases(scores.genes, scores.aliases, _gene_pairs(options))
    return label, _on_model_genes(label, NameIndex(scores.genes, aliases), scores.values, model)


def load_change_matrix(
    source: Source, model: Fitted, options: MatrixOptions = DEFAULTS
) -> tuple[list[str], np.ndarray]:
    """Read genes x perturbations: the columns' names, and the model's genes, NaN where absent."""
    # Both axes hold genes' names, so nothing could tell which is which.
    options = replace(options, genes_in=options.genes_in or "rows")
    with open_expression(source, options, Clues([], model.genes)) as read:
        values = read.merged(read.values(np.arange(len(read.samples))), add=False)
        index = index_of(read, _gene_pairs(options))
        return list(read.samples), _on_model_genes(read.label, index, values, model)


def find_genes(genes: GeneList, model: Fitted, unmeasured: Sequence[str] = ()) -> np.ndarray:
    """The positions in the model of genes that the user names, in the order given."""
    wanted = read_gene_list(genes, "list of genes")
    return lookup.find_genes(
        wanted, _regulators(model, unmeasured), "the model", model.preparation.dropped
    )


def find_perturbations(
    texts: Sequence[str], model: Fitted, unmeasured: Sequence[str] = (), mode: Mode = "ko"
) -> list[tuple[Perturbation, ...]]:
    """Read each `A+B` or `MYC:oe`. `mode` is for the names that give none."""
    known = _regulators(model, unmeasured)
    named = [parse_perturbation(text, known, mode) for text in texts]
    names = list(dict.fromkeys(name for each in named for name, _ in each))
    found = lookup.find_genes(names, known, "the model", model.preparation.dropped)
    places = dict(zip(names, found.tolist(), strict=True))
    return [tuple(sorted(Perturbation(places[name], how) for name, how in each)) for each in named]


def model_times(times: str | Iterable[float | str], model: Fitted) -> list[float]:
    """Read `30min,2h`, `steady` or bare numbers, in the model's unit, and say which that is."""
    unit = model.preparation.time_unit
    found = parse_times(times, unit)
    if unit:
        shown = examples((f"{time:g}" for time in found if np.isfinite(time)), 8)
        logger.info("Times are in the model's unit, %s: %s", unit, shown)
    return found


def _gene_pairs(options: MatrixOptions) -> list[tuple[str, str]]:
    return [] if options.gene_map is None else read_gene_map(options.gene_map)[0]


def _on_model_genes(label: str, index: NameIndex, values: np.ndarray, model: Fitted) -> np.ndarray:
    """`values` have a row for each gene of `index`, which need not have all of the model's."""
    known = [
        (gene, other) for gene, others in model.preparation.aliases.items() for other in others
    ]
    index = NameIndex(index.genes, add_aliases(index.genes, index.aliases, known))
    rows = index.match(model.genes, any_case=True).positions
    lookup.check_overlap(label, index.genes, int((rows >= 0).sum()), model.genes)
    if unused := len(index.genes) - len(set(rows[rows >= 0])):
        logger.info("Genes that the model does not have, left out: %s", f"{unused:,}")
    found = values[rows].astype(np.float32)
    found[rows < 0] = np.nan
    return found


def _regulators(model: Fitted, unmeasured: Sequence[str]) -> NameIndex:
    return NameIndex([*model.genes, *unmeasured], model.preparation.aliases)


@contextmanager
def opened_for(
    source: Source, sheet: Sheet | None, model: Fitted, options: SheetOptions
) -> Iterator[Opened]:
    """An h5ad file is read from the layer that the model was fitted on."""
    if options.layer is None and is_anndata(source, ROLE):
        options = replace(options, layer=model.preparation.layer)
    pairs = _gene_pairs(options)
    clues = clues_from(
        sheet, model.genes, replace(options, inputs=options.inputs or model.preparation.inputs)
    )
    with open_expression(source, options, clues, options.velocity_layer) as read:
        index, genes, notes = aligning.model_genes(read.label, index_of(read, pairs), model)
        if scores := _regressed_columns(model, sheet, read):
            scale = model.preparation.transform.scale
            read = regressed_out(read, sheet, replace(options, regress_out=scores, scale=scale))
        elif model.preparation.regressed_out:
            logger.warning(
                "The fit regressed out %s. That is not among these cells' columns, so it stays in.",
                model.preparation.regressed_out,
            )
        reference, more = aligning.usable_reference(index, model)
        tell(notes + more)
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
