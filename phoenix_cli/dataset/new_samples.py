"""Samples that are brought to a fitted model, put on its genes, its scale and its clock."""

import logging
from dataclasses import replace

import numpy as np

from phoenix_cli.dataset import alignment
from phoenix_cli.dataset.alignment import AlignedData, AnnotatedCells, Fitted
from phoenix_cli.dataset.covariates import regressed_out
from phoenix_cli.dataset.measurements import Measurements, measure, notes_on_genes
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.headers import named_columns
from phoenix_cli.experiment.sample_times import no_times
from phoenix_cli.experiment.selection import check_two_times, has_part, select_condition
from phoenix_cli.experiment.sheet import Sheet
from phoenix_cli.experiment.table import Condition, Experiment, as_end_points, typical_interval
from phoenix_cli.experiment.times import SECONDS, named_unit
from phoenix_cli.expression.matrix import Expression, Preview, distinct_names
from phoenix_cli.expression.scales import LARGEST_LOG, recognise_scale
from phoenix_cli.expression.size_factors import FEWEST_GENES, DepthReference
from phoenix_cli.expression.transform import LOGGED
from phoenix_cli.genes.names import NameIndex, mismatch_hint
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import count, examples, log_notes

logger = logging.getLogger(__name__)

UNLIKE_INTERVALS = 10  # bare times whose steps differ this much from the model's: another unit?


class NewSamples:
    """An open expression file. `genes` has the position in `index` of each of the model's."""

    def __init__(
        self,
        expression: Expression,
        index: NameIndex,
        sheet: Sheet | None,
        model: Fitted,
        options: SheetOptions,
    ) -> None:
        self.expression, self.sheet, self.model, self.options = expression, sheet, model, options
        self.index, self.genes, notes = _model_genes(expression.label, index, model)
        header = list((expression.annotations if sheet is None else sheet.table).columns)
        self.as_fitted = _as_in_the_fit(options, model, header)
        if self.as_fitted.regress_out:
            self.expression = regressed_out(expression, sheet, self.as_fitted)
        elif model.preparation.regressed_out:
            logger.warning(
                "The fit regressed out %s. That is not among these cells' columns, so it stays in.",
                model.preparation.regressed_out,
            )
        self.reference, more = _usable_reference(self.index, model)
        log_notes(notes + more)

    def cells(self) -> AnnotatedCells:
        """Read all cells or samples, sparse, with the size factors that a fit gives."""
        transform, read = self.model.preparation.transform, self.expression
        samples = np.arange(len(read.samples))
        self._check_scale(read.preview(samples, self.options.scale or transform.scale))
        log_notes(notes_on_genes(read, transform.scale))
        factors = alignment.size_factors(read, self.index, samples, self.reference)
        cells = alignment.read_cells(read, samples, self.genes, transform, factors)
        obs = read.annotations.reindex(samples)
        return AnnotatedCells(tuple(distinct_names(read.samples)), cells, obs, read.obsm())

    def experiment(self) -> AlignedData:
        """Read them with their design. Its conditions are its own, and need not be the model's."""
        read, preparation = self.expression, self.model.preparation
        measured = measure(
            read,
            self.sheet,
            self.as_fitted,
            alignment.regulator_index(self.model),
            pool_any_cells=preparation.pooled,
            input_units=preparation.input_units,
        )
        self._check_scale(measured.preview)
        log_notes(measured.design.notes)
        experiment, rows = self._wanted_part(measured)
        factors = alignment.size_factors(read, self.index, measured.samples, self.reference)
        factors, transform = measured.per_sample(factors)[rows], preparation.transform
        values = cells = None
        if measured.values is None:
            samples = measured.samples[rows]
            cells = alignment.read_cells(read, samples, self.genes, transform, factors)
        else:
            values = transform.apply(measured.values[np.ix_(self.genes, rows)], factors)
        experiment = self._in_model_time(measured.design.label, experiment, cells=values is None)
        unmeasured = tuple(measured.regulators.genes[len(self.genes) :])
        return AlignedData(experiment, values, cells, factors, unmeasured)

    def _wanted_part(self, measured: Measurements) -> tuple[Experiment, np.ndarray]:
        """What --condition names, and its rows. A model of one condition takes that by default."""
        label, preparation = measured.design.label, self.model.preparation
        whole, wanted = measured.experiment, self.options.condition
        if wanted is None and has_part(whole, preparation.condition):
            wanted = preparation.condition
        if wanted is not None and not whole.conditions[0].name and not whole.lineage_names:
            # A sheet with no conditions holds the one that the user names.
            fitted = {name.casefold(): name for name in preparation.conditions}
            if name := fitted.get(wanted.strip().casefold()):
                whole = replace(whole, conditions=(Condition(name, {}),))
        experiment, rows, part = select_condition(label, whole, wanted)
        if preparation.end_points:
            experiment = as_end_points(experiment)
            if np.isfinite(experiment.times).any():
                raise InputError(
                    f"{label} has several times, but the model was fitted on end points, and "
                    "knows nothing of time. Give the samples of one time."
                )
        elif (columns := measured.design.untimed_columns) is not None:
            raise no_times(label, columns, "The model was fitted on times.")
        check_two_times(label, experiment, part, "Dynamics need two or more.")
        return experiment, rows

    def _in_model_time(self, label: str, experiment: Experiment, *, cells: bool) -> Experiment:
        """--time-unit is the unit of whichever side has bare numbers."""
        fitted, theirs = self.model.preparation.time_unit, experiment.time_unit
        ours = fitted or (theirs and named_unit(self.options.time_unit))
        if theirs and not ours:
            raise InputError(
                f"{label} has times in {theirs}, but the model was fitted on times without a unit. "
                "Say which unit those were in with --time-unit, such as --time-unit h."
            )
        if ours and not theirs:
            step, usual = typical_interval(experiment, cells=cells), self.model.scaling.time_unit
            timed = len(np.unique(experiment.times[np.isfinite(experiment.times)])) > 1
            if timed and abs(np.log(step / usual)) > np.log(UNLIKE_INTERVALS):
                raise InputError(
                    f"{label} has times without a unit, about {step:g} apart, and the model's were "
                    f"about {usual:g} {ours} apart. Name the unit with --time-unit."
                )
            logger.info("Times without a unit are taken in the model's unit, %s", ours)
        ratio = SECONDS[theirs] / SECONDS[ours] if theirs and ours else 1
        return replace(experiment, times=experiment.times * ratio, time_unit=fitted)

    def _check_scale(self, preview: Preview) -> None:
        """Refuse log values for a model of linear ones, and the reverse, unless --scale vouches."""
        transform, scaling = self.model.preparation.transform, self.model.scaling
        expression, stated = self.expression, self.options.scale
        values = expression.merged(preview.values.T, add=False)[self.genes]
        if np.isnan(values).all():
            raise InputError(f"{expression.label} holds no values for the model's genes.")
        top, found = np.nanmax(values), stated or recognise_scale(preview.values)
        if transform.scale == "counts" and np.nanmin(values) < 0:
            wrong = True
        elif stated:
            wrong = (stated in LOGGED) != (transform.scale in LOGGED)
        elif transform.scale in LOGGED:
            far_below = transform.invert(scaling.highest).max() > 10 * top
            fractional = (values % 1 > 0).any()
            logged_cells = found == "log" and transform.scale == "counts"
            wrong = found not in LOGGED and fractional and (far_below or logged_cells)
        else:
            if_logged = np.abs(np.log2(np.maximum(values, 0) + 1) - scaling.means[:, None])
            as_read = np.abs(values - scaling.means[:, None])
            large = top > max(LARGEST_LOG, 3 * scaling.highest.max()) or found == "counts"
            suspect = transform.scale == "log" and large
            wrong = suspect and 2 * np.nanmean(if_logged) < np.nanmean(as_read)
        if wrong:
            raise InputError(
                f"{expression.label} seems to be on another scale ({found}) than the data that the "
                f"model was fitted on ({transform.scale}). Give values on that scale, as they were "
                f"before any transform by phoenix. If they are, pass --scale {transform.scale}."
            )


def _model_genes(
    label: str, index: NameIndex, model: Fitted
) -> tuple[NameIndex, np.ndarray, list[str]]:
    """An index that knows the model's aliases too, each model gene's position in it, and notes."""
    genes, aliases = model.genes, model.preparation.aliases
    match = index.match(genes, any_case=True)
    if (match.positions < 0).any():
        index = index.with_aliases(aliases)
        match = index.match(genes, any_case=True)
    if absent := [gene for gene, row in zip(genes, match.positions, strict=True) if row < 0]:
        hint = mismatch_hint(index.genes, genes) if 2 * len(absent) > len(genes) else ""
        raise InputError(
            f"{label} lacks {len(absent):,} of the model's {count(len(genes), 'gene')} "
            f"({examples(absent)}); it has {examples(index.genes)}. "
            + (hint or "Add a row for each, with NA where the value is unknown.")
        )
    notes = match.notes("The model's genes")
    if unused := len(index.genes) - len(set(match.positions)):
        notes.append(f"Genes that the model does not have, left out: {unused:,}")
    return index, match.positions, notes


def _usable_reference(index: NameIndex, model: Fitted) -> tuple[DepthReference | None, list[str]]:
    """The model's reference or, for a file that has only the modelled genes, their means."""
    transform = model.preparation.transform
    if (reference := transform.reference) is None:
        return None, []
    found = np.sum(index.match(reference.genes, any_case=True).positions >= 0)
    if found >= min(FEWEST_GENES, len(reference.genes)):
        return reference, []
    levels = np.maximum(transform.invert(model.scaling.means).astype(np.float64), 1e-3)
    note = "The genes that levelled the training samples are absent, so the model's genes do it"
    return replace(reference, genes=model.genes, levels=levels), [note]


def _as_in_the_fit(options: SheetOptions, model: Fitted, header: list[str]) -> SheetOptions:
    """A few samples cannot show which columns matter, so the fit's are taken where they exist."""
    preparation = model.preparation
    factors = preparation.factors if set(header).issuperset(preparation.factors) else []
    try:
        covariates = named_columns("", header, preparation.regressed_out or "none", "")
    except InputError:
        covariates = []
    return replace(
        options,
        scale=preparation.transform.scale,
        perturbation_mode=options.perturbation_mode or preparation.perturbation_mode,
        condition_column=options.condition_column or ",".join(factors) or None,
        regress_out=preparation.regressed_out if covariates else None,
    )
