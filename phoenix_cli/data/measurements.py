"""From expression and its design to a matrix in canonical order, still on the user's scale."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment import conditions
from phoenix_cli.data.experiment.design import Design, read_design
from phoenix_cli.data.experiment.series import content_order
from phoenix_cli.data.experiment.sheet import Sheet
from phoenix_cli.data.genes.names import date_like
from phoenix_cli.data.options import InputOptions, Scale
from phoenix_cli.data.values import cells
from phoenix_cli.data.values.depth import Places
from phoenix_cli.data.values.expression import Expression, distinct_genes
from phoenix_cli.data.values.transform import LOGGED
from phoenix_cli.data.wording import tally

FAILED_DEPTH = 0.01


@dataclass(frozen=True)
class Measurements:
    """All conditions. The design's `sample` is a column of `values`."""

    genes: list[str]  # distinct and sorted
    names: np.ndarray
    values: np.ndarray  # genes x samples, or x bins of cells
    design: Design
    condition: str
    detected: np.ndarray | None = None  # per gene, the cells that express it; None for bulk
    shares: bool = False
    bins: int = 0

    def places(self) -> Places | None:
        """Where bulk samples lie in their series. A shared sample counts for one of them."""
        if self.detected is not None:
            return None
        rows = self.design.rows
        groups = rows.groupby(["condition", "trajectory"])
        first = rows["time"] == groups["time"].transform("min")
        series = groups.ngroup().groupby(rows["sample"]).min()
        return Places(series.to_numpy(), first.groupby(rows["sample"]).all().to_numpy())


def measure(
    expression: Expression,
    sheet: Sheet | None,
    options: InputOptions,
    scale: Scale,
    usual_condition: str | None = None,
) -> Measurements:
    """`usual_condition` is taken if the options name none and the data has it."""
    design = read_design(expression, sheet, options)
    if options.condition is None and usual_condition in set(design.rows["condition"]):
        options = replace(options, condition=usual_condition)
    design = conditions.without_time_labels(design)
    design = replace(design, notes=expression.notes + design.notes)
    if options.bins is None:
        reason = cells.why_cells(expression, design, expression.some_values())
    else:
        reason = "--bins says so" if options.bins else None
    if reason:
        note = f"The samples are taken as single cells, because {reason}; --bins 0 overrides this"
        return _of_cells(expression, design.with_rows(design.rows, [note]), options, scale)

    design = conditions.share_start(design, expression.samples)
    condition = conditions.choose_condition(design, options.condition)
    used = design.rows["sample"].unique()
    genes, values, notes = merged_genes(expression, expression.values(used), scale)
    failed = _failed(values, scale)
    notes += tally("Samples left out as empty or nearly so", expression.samples[used[failed]])
    order = content_order(values)
    order = order[~failed[order]]
    rows = design.rows.assign(sample=pd.Index(used[order]).get_indexer(design.rows["sample"]))
    design = design.with_rows(rows[rows["sample"] >= 0], notes)
    conditions.choose_condition(design, condition or None)  # its samples may all have failed
    return Measurements(genes, expression.samples[used[order]], values[:, order], design, condition)


def merged_genes(
    expression: Expression, values: np.ndarray, scale: Scale
) -> tuple[list[str], np.ndarray, list[str]]:
    """The distinct genes in order, their values, and notes on their names."""
    genes, values = distinct_genes(expression.genes, values, add=scale in LOGGED)
    repeated = set(expression.genes[pd.Index(expression.genes).duplicated()])
    rule = "summed" if scale in LOGGED else "averaged"
    notes = tally(f"Genes on several rows, which were {rule}", repeated)
    return genes, values, notes + date_like(genes)


def _of_cells(
    expression: Expression, design: Design, options: InputOptions, scale: Scale
) -> Measurements:
    design = conditions.trajectories_as_conditions(design, options.condition)
    design = conditions.share_trunk(cells.with_donors(design), expression.samples)
    condition = conditions.choose_condition(design, options.condition)
    binned = cells.bin_cells(expression, design, options.bins)
    genes, values, notes = merged_genes(expression, binned.values, scale)
    detected = distinct_genes(expression.genes, binned.detected[:, None], add=True)[1][:, 0]
    design = binned.design.with_rows(binned.design.rows, notes)
    return Measurements(
        genes, binned.names, values, design, condition, detected, binned.shares, binned.bins
    )


def _failed(values: np.ndarray, scale: Scale) -> np.ndarray:
    """Samples with no value at all, and libraries with under 1% of the usual depth."""
    blank = np.isnan(values).all(axis=0)
    if scale not in LOGGED or blank.all():
        return blank
    totals = np.asarray(np.nansum(values, axis=0, dtype=np.float64))
    return blank | (totals < FAILED_DEPTH * np.median(totals[~blank]))
