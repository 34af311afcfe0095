"""The one preparation step: transform, filter and scale over all conditions, then select."""

from dataclasses import dataclass, replace

import numpy as np

from phoenix_cli.dataset.alignment import read_cells, size_factors
from phoenix_cli.dataset.covariates import regressed_out
from phoenix_cli.dataset.description import count_series
from phoenix_cli.dataset.gene_selection import GeneRequest, GeneSelection, select_genes
from phoenix_cli.dataset.measurements import Measurements, measure
from phoenix_cli.dataset.perturbation_checks import check_names
from phoenix_cli.dataset.record import Dataset, Preparation, Replication
from phoenix_cli.errors import InputError
from phoenix_cli.experiment import table
from phoenix_cli.experiment.sample_times import no_times
from phoenix_cli.experiment.selection import check_two_times, select_condition
from phoenix_cli.experiment.sheet import Sheet
from phoenix_cli.experiment.table import Experiment
from phoenix_cli.expression.block_sums import cell_moments
from phoenix_cli.expression.matrix import Expression
from phoenix_cli.expression.scales import remarks_on_scale
from phoenix_cli.expression.size_factors import choose_reference, totals_reference
from phoenix_cli.expression.transform import LOGGED, Transform, choose_transform, scaling_of
from phoenix_cli.expression.variable_genes import Variation
from phoenix_cli.genes.names import NameIndex
from phoenix_cli.genes.prior import EVIDENCE, Edges, Prior, match_edges, unmeasured_sources
from phoenix_cli.options.input_files import InputOptions


@dataclass(frozen=True)
class FitInputs:
    """All that was read for a fit."""

    expression: Expression
    index: NameIndex  # of the expression's distinct genes
    sheet: Sheet | None
    edges: Edges | None
    request: GeneRequest
    options: InputOptions
    checksums: dict[str, str]
    bin_any_cells: bool  # also where --bins does not ask for it


def prepare(inputs: FitInputs) -> Dataset:
    measured, prior, prior_notes = _measured_with_prior(inputs)
    options, expression, samples = inputs.options, measured.expression, measured.samples
    transform, factors, notes = _transform(measured, inputs.index, options.size_factors)
    if options.scale is None:
        notes += remarks_on_scale(measured.preview.values, transform.scale)

    detected = None if measured.of_cells is None else measured.of_cells.detected
    values = cells = None
    if measured.values is None:
        variation = Variation.of_cells(expression, samples, factors, transform, detected)
    else:
        values = transform.apply(measured.values, factors)
        variation = Variation.of_values(values, transform, detected)
    choice = select_genes(measured, variation, prior, inputs.request)

    whole = measured.experiment.with_regulators(choice.positions)
    experiment, rows, condition = _fitted_part(measured, whole, options.condition)
    interval = table.typical_interval(whole, cells=values is None)
    if values is None:
        cells = read_cells(expression, samples, choice.genes, transform, factors)
        scaling = scaling_of((block for _, block in cells.blocks()), interval)
        cells = cells if options.condition is None else cells.take(rows)
        missing = np.isnan(cells.matrix.data).sum()
    else:
        scaling = scaling_of([values[choice.genes]], interval)
        values = values[np.ix_(choice.genes, rows)]
        missing = np.isnan(values).sum()
    if missing:
        notes.append(f"Missing values, which are left out of the loss: {missing:,}")

    notes = measured.design.notes + notes + prior_notes + choice.notes
    record = _record(inputs, measured, choice, experiment)
    return Dataset(
        genes=choice.names,
        unmeasured=choice.unmeasured,
        experiment=experiment,
        values=values,
        cells=cells,
        size_factors=factors[rows],
        scaling=scaling,
        prior=choice.prior,
        regulators=choice.regulators,
        preparation=replace(record, condition=condition, transform=transform, notes=notes),
        design=measured.design,
        sampling=_sampling_variances(measured, transform, choice.genes, rows),
    )


def _measured_with_prior(inputs: FitInputs) -> tuple[Measurements, Prior | None, list[str]]:
    """The prior comes first, since its unmeasured sources may be perturbed too."""
    index, edges, options = inputs.index, inputs.edges, inputs.options
    expression = regressed_out(inputs.expression, inputs.sheet, options)
    sources = unmeasured_sources(edges, index) if edges else []
    outside = [] if inputs.request.measured_only else sources
    prior, notes = match_edges(edges, index, "Prior", outside) if edges else (None, [])
    known = NameIndex([*index.genes, *outside], index.aliases)
    measured = measure(expression, inputs.sheet, options, known, bin_any_cells=inputs.bin_any_cells)
    if measured.pooled and table.has_one_time(measured.experiment.times):  # a lone pool cannot vary
        _check_end_points(measured, measured.experiment, None, selected=False)
    if not measured.design.vouched:
        check_names(measured.design, {*index.genes, *sources})
    return measured, prior, notes


def _transform(
    measured: Measurements, index: NameIndex, levelled: bool
) -> tuple[Transform, np.ndarray, list[str]]:
    """The transform, each sample's size factor, and notes."""
    expression, preview, values = measured.expression, measured.preview, measured.values
    transform, counts = choose_transform(preview.scale, preview.values), preview.scale == "counts"
    if preview.scale not in LOGGED:
        return transform, np.ones(len(measured.experiment.samples)), []
    notes = []
    if negative := int(np.sum((preview.values if values is None else values) < 0)):
        if counts:
            raise InputError(
                f"{expression.label} has negative values, so it does not hold counts. "
                "Choose another --scale or, in an h5ad file, another --layer."
            )
        notes.append(f"Negative values taken as 0: {negative:,}")
    if not levelled:
        reference, why = None, "--no-size-factors turns them off"
    elif measured.of_cells is not None:
        means = measured.of_cells.gene_means
        reference, why = totals_reference(index.genes, means, counts=counts)
    else:
        assert values is not None
        alike = table.contrasts(measured.experiment)
        reference, why = choose_reference(index.genes, values, alike, counts=counts)
    factors = measured.per_sample(size_factors(expression, index, measured.samples, reference))
    found = f"Size factors run from {factors.min():.3g} to {factors.max():.3g}"
    notes.append(found if reference else f"No size factors: {why}")
    return replace(transform, reference=reference), factors, notes


def _fitted_part(
    measured: Measurements, whole: Experiment, wanted: str | None
) -> tuple[Experiment, np.ndarray, str | None]:
    """What --condition selects, as end points if it has one time, with its rows and its name."""
    label, start = measured.design.label, measured.design.start
    if start and start.casefold() == (wanted or "").strip().casefold():
        raise InputError(
            f"{label} has {start} only at the start, which belongs to every condition. Name "
            "another with --condition, or leave the option out."
        )
    experiment, rows, condition = select_condition(label, whole, wanted)
    if table.has_one_time(experiment.times):
        _check_end_points(measured, experiment, condition, selected=wanted is not None)
    return table.as_end_points(experiment), rows, condition


def _check_end_points(
    measured: Measurements, experiment: Experiment, condition: str | None, *, selected: bool
) -> None:
    label, columns = measured.design.label, measured.design.untimed_columns
    if measured.design.cells and not measured.pooled:
        check_two_times(label, experiment, condition, "Single cells need two or more.")
    if experiment.arm.any():
        return
    if selected:
        raise InputError(
            f"{label} has one time point and one arm for {condition}, so there is nothing to "
            "compare. Leave out --condition: one model holds all conditions."
        )
    if columns is not None:
        why = "End points need arms: name their column with --condition-column."
        raise no_times(label, columns, why)
    why = "With one arm there is nothing to compare: name the arms with --condition-column."
    check_two_times(label, experiment, condition, why)


def _record(
    inputs: FitInputs, measured: Measurements, choice: GeneSelection, experiment: Experiment
) -> Preparation:
    """How the inputs were read, but for the condition, the transform and the notes."""
    options, whole = inputs.options, measured.experiment
    cells = measured.values is None
    series = count_series(experiment, choice.names + choice.unmeasured, cells=cells)
    conditions = {each.name for each in whole.conditions}.union(whole.lineage_names)
    joined, bins = inputs.edges.evidence if inputs.edges else [], 0
    if measured.members is not None and not measured.pooled:
        bins = min(options.bins or table.MOST_BINS, max(len(each.times) for each in series))
    return Preparation(
        replication=_replication(experiment, cells=cells),
        checksums=inputs.checksums,
        dropped=choice.dropped,
        aliases={gene: list(others) for gene, others in inputs.index.aliases.items()},
        design=series,
        conditions=sorted(conditions - {""}),
        time_unit=experiment.time_unit,
        prior_unsigned=choice.prior is not None and not choice.prior.signs.any(),
        prior_inferred=inputs.edges is not None and inputs.edges.inferred,
        source_worth={name.removeprefix(EVIDENCE): 1.0 for name in joined},
        layer=options.layer,
        bins=bins,
        inputs=list(whole.input_names),
        factors=measured.design.naming,
        control=options.control,
        start=measured.design.start,
        input_units=measured.design.input_units,
        perturbation_mode=options.perturbation_mode,
        pooled=measured.pooled,
        pseudotime=measured.ordered,
        regressed_out=options.regress_out,
    )


def _replication(experiment: Experiment, *, cells: bool) -> Replication:
    if cells or experiment.shares:
        return "cells"
    return "trajectories" if (experiment.trajectory >= 0).any() else "unpaired"


def _sampling_variances(
    measured: Measurements, transform: Transform, genes: np.ndarray, rows: np.ndarray
) -> np.ndarray | None:
    """Of pools that are means: a gene's variance among cells / the pool's number of cells."""
    if not measured.pooled or measured.summed:
        return None
    variances = cell_moments(measured.expression, measured.samples, np.ones(1), transform)[1]
    return np.outer(variances[genes], 1 / measured.members.getnnz(axis=1)[rows]).astype(np.float32)
