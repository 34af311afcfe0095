"""The one preparation step: transform, filter and scale over all conditions, then select."""

from dataclasses import dataclass, field, replace

import numpy as np

from phoenix_cli.dataset.alignment import read_cells, size_factors
from phoenix_cli.dataset.covariates import regressed_out
from phoenix_cli.dataset.description import count_series
from phoenix_cli.dataset.gene_selection import GeneRequest, select_genes
from phoenix_cli.dataset.measurements import Measurements, measure
from phoenix_cli.dataset.perturbation_checks import check_names
from phoenix_cli.dataset.record import Dataset, Preparation, Replication
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.design import Design
from phoenix_cli.experiment.pseudobulk import MOST_POOLED_VALUES
from phoenix_cli.experiment.sample_times import no_times
from phoenix_cli.experiment.selection import check_two_times, select_condition
from phoenix_cli.experiment.sheet import Sheet
from phoenix_cli.experiment.table import (
    MOST_BINS,
    Experiment,
    as_end_points,
    contrasts,
    has_one_time,
    typical_interval,
)
from phoenix_cli.expression.block_sums import cell_moments
from phoenix_cli.expression.matrix import Expression
from phoenix_cli.expression.scales import remarks_on_scale
from phoenix_cli.expression.size_factors import choose_reference, totals_reference
from phoenix_cli.expression.transform import LOGGED, Transform, choose_transform, scaling_of
from phoenix_cli.expression.variable_genes import GENES_OF_CELLS, Variation
from phoenix_cli.genes.names import NameIndex
from phoenix_cli.genes.prior import Edges, match_edges, unmeasured_sources
from phoenix_cli.options.input_files import InputOptions


@dataclass(frozen=True)
class FitInputs:
    """All that was read for a fit."""

    expression: Expression
    index: NameIndex  # of the expression's distinct genes
    sheet: Sheet | None = None
    edges: Edges | None = None
    request: GeneRequest = field(default_factory=GeneRequest)
    checksums: dict[str, str] = field(default_factory=dict)
    bin_any_cells: bool = False  # also where --bins does not ask for it


def prepare(inputs: FitInputs, options: InputOptions) -> Dataset:
    expression = regressed_out(inputs.expression, inputs.sheet, options)
    index, edges = inputs.index, inputs.edges
    sources = unmeasured_sources(edges, index) if edges else []
    outside = [] if inputs.request.measured_only else sources
    prior, prior_notes = match_edges(edges, index, "Prior", outside) if edges else (None, [])
    known = NameIndex([*index.genes, *outside], index.aliases)
    measured = measure(expression, inputs.sheet, options, known, bin_any_cells=inputs.bin_any_cells)
    if measured.pooled and has_one_time(measured.experiment.times):  # a lone pool cannot vary
        _check_end_points(measured, measured.experiment, None, selected=False)
    if not measured.design.vouched:
        check_names(measured.design, {*index.genes, *sources})
    transform, factors, notes = _transform(measured, expression, index, options.size_factors)
    notes += remarks_on_scale(measured.preview.values, transform.scale) * (options.scale is None)

    values = None if measured.values is None else transform.apply(measured.values, factors)
    detected = None if measured.of_cells is None else measured.of_cells.detected
    if values is None:
        variation = Variation.of_cells(expression, measured.samples, factors, transform, detected)
    else:
        variation = Variation.of_values(values, transform, detected)
    known = NameIndex(measured.regulators, index.aliases)
    perturbed = np.zeros(len(known.genes), dtype=bool)
    perturbed[[each.regulator for some in measured.experiment.perturbations for each in some]] = (
        True
    )
    top = options.top_genes
    if measured.pooled:
        top = top or max(GENES_OF_CELLS, MOST_POOLED_VALUES // len(factors))
    choice = select_genes(expression.label, known, variation, prior, perturbed, inputs.request, top)
    genes = tuple(index.genes[gene] for gene in choice.genes)

    whole = measured.experiment.with_regulators(choice.positions)
    _check_not_start(measured.design, options.condition)
    experiment, rows, condition = select_condition(measured.design.label, whole, options.condition)
    if has_one_time(experiment.times):
        _check_end_points(measured, experiment, condition, selected=options.condition is not None)
        experiment = as_end_points(experiment)
    interval, cells = typical_interval(whole, cells=values is None), None
    if values is None:
        cells = read_cells(expression, measured.samples, choice.genes, transform, factors)
        scaling = scaling_of((block for _, block in cells.blocks()), interval)
        cells = cells if options.condition is None else cells.take(rows)
        missing = np.isnan(cells.matrix.data).sum()
    else:
        scaling = scaling_of([values[choice.genes]], interval)
        values = values[np.ix_(choice.genes, rows)]
        missing = np.isnan(values).sum()
    notes += [f"Missing values, which are left out of the loss: {missing:,}"] * bool(missing)

    design = count_series(experiment, genes + choice.unmeasured, cells=cells is not None)
    preparation = Preparation(
        replication=_replication(experiment, cells=cells is not None),
        condition=condition,
        notes=measured.design.notes + notes + prior_notes + choice.notes,
        checksums=inputs.checksums,
        transform=transform,
        dropped=choice.dropped,
        aliases={gene: list(others) for gene, others in index.aliases.items()},
        design=design,
        conditions=sorted(
            {each.name for each in whole.conditions}.union(whole.lineage_names) - {""}
        ),
        time_unit=experiment.time_unit,
        prior_unsigned=choice.prior is not None and not choice.prior.signs.any(),
        prior_inferred=edges is not None and edges.inferred,
        layer=options.layer,
        bins=0
        if measured.members is None or measured.pooled
        else min(options.bins or MOST_BINS, max(len(series.times) for series in design)),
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
    return Dataset(
        genes=genes,
        unmeasured=choice.unmeasured,
        experiment=experiment,
        values=values,
        cells=cells,
        size_factors=factors[rows],
        scaling=scaling,
        prior=choice.prior,
        regulators=choice.regulators,
        preparation=preparation,
        design=measured.design,
        sampling=_sampling(measured, expression, transform, choice.genes, rows),
    )


def _sampling(
    measured: Measurements,
    expression: Expression,
    transform: Transform,
    genes: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray | None:
    if not measured.pooled or measured.summed:
        return None
    variances = cell_moments(expression, measured.samples, np.ones(1), transform)[1]
    return np.outer(variances[genes], 1 / measured.members.getnnz(axis=1)[rows]).astype(np.float32)


def _check_not_start(design: Design, condition: str | None) -> None:
    if design.start and design.start.casefold() == (condition or "").strip().casefold():
        raise InputError(
            f"{design.label} has {design.start} only at the start, which belongs to every "
            "condition. Name another with --condition, or leave the option out."
        )


def _check_end_points(
    measured: Measurements, experiment: Experiment, condition: str | None, *, selected: bool
) -> None:
    label, one_arm = measured.design.label, not experiment.arm.any()
    if measured.design.cells and not measured.pooled:
        check_two_times(label, experiment, condition, "Single cells need two or more.")
    if one_arm and selected:
        raise InputError(
            f"{label} has one time point and one arm for {condition}, so there is nothing to "
            "compare. Leave out --condition: one model holds all conditions."
        )
    if one_arm and (columns := measured.design.untimed_columns) is not None:
        raise no_times(
            label, columns, "End points need arms: name their column with --condition-column."
        )
    if one_arm:
        why = "With one arm there is nothing to compare: name the arms with --condition-column."
        check_two_times(label, experiment, condition, why)


def _transform(
    measured: Measurements, expression: Expression, index: NameIndex, levelled: bool
) -> tuple[Transform, np.ndarray, list[str]]:
    """The transform, each sample's size factor, and notes."""
    preview, values, notes = measured.preview, measured.values, []
    transform, counts = choose_transform(preview.scale, preview.values), preview.scale == "counts"
    if preview.scale not in LOGGED:
        return transform, np.ones(len(measured.experiment.samples)), []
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
        alike = contrasts(measured.experiment)
        reference, why = choose_reference(index.genes, values, alike, counts=counts)
    factors = measured.per_sample(size_factors(expression, index, measured.samples, reference))
    found = f"Size factors run from {factors.min():.3g} to {factors.max():.3g}"
    notes.append(found if reference else f"No size factors: {why}")
    return replace(transform, reference=reference), factors, notes


def _replication(experiment: Experiment, *, cells: bool) -> Replication:
    if cells or experiment.shares:
        return "cells"
    return "trajectories" if (experiment.trajectory >= 0).any() else "unpaired"
