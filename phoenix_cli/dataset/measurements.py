"""From expression and its sheet to an experiment in canonical order, still on the user's scale."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.experiment.design import Design, arrange
from phoenix_cli.experiment.pseudobulk import bin_cells, is_screen, pool_cells
from phoenix_cli.experiment.sample_times import list_samples
from phoenix_cli.experiment.sheet import Sheet
from phoenix_cli.experiment.sheet_reading import read_design
from phoenix_cli.experiment.table import MOST_BINS, Experiment, has_one_time
from phoenix_cli.expression import block_sums
from phoenix_cli.expression.matrix import Expression, Preview
from phoenix_cli.expression.size_factors import FEWEST_GENES
from phoenix_cli.expression.transform import LOGGED
from phoenix_cli.genes.names import NameIndex, date_like
from phoenix_cli.options.input_files import Scale, SheetOptions
from phoenix_cli.wording import count, tally

FAILED_DEPTH = 0.01


@dataclass(frozen=True)
class Measurements:
    """All conditions, and all of the expression file's distinct genes."""

    expression: Expression
    design: Design
    experiment: Experiment
    regulators: NameIndex  # what a perturbation's position counts through
    preview: Preview
    samples: np.ndarray  # the positions in the file of the experiment's samples, or of the cells
    values: np.ndarray | None  # genes x samples or bins; None for cells
    of_cells: block_sums.Survey | None = None
    members: Any = None  # sparse, bins or pools x `samples`
    pooled: bool = False
    ordered: bool = False  # the times are a pseudotime, by their name or as each cell has its own

    @property
    def summed(self) -> bool:
        """A pool of counts keeps its total, which says how precise it is. Others are means."""
        return self.pooled and self.preview.scale == "counts"

    def per_sample(self, factors: np.ndarray) -> np.ndarray:
        """The size factors of the `values`, from those of the `samples`."""
        if self.members is None:
            return factors
        return self.members @ factors / (1 if self.summed else self.members.getnnz(axis=1))


def measure(
    expression: Expression,
    sheet: Sheet | None,
    options: SheetOptions,
    known: NameIndex,
    *,
    bin_any_cells: bool = False,
    pool_any_cells: bool = False,
    input_units: Mapping[str, str] | None = None,
) -> Measurements:
    """`known` holds the regulators that may be perturbed. Doses are put in any `input_units`."""
    design = list_samples(expression, sheet, options)
    preview = expression.preview(np.unique(design.rows["sample"]), options.scale)
    read_design(design, expression, preview, known, options, input_units or {})
    used = np.unique(design.rows["sample"])
    values = found = None
    if design.cells:
        found = block_sums.survey(expression, used)
        sums = found.signatures[used]
        failed = _shallow(found.totals[used], expression, preview.scale)
        if failed.any():
            found = block_sums.survey(expression, used[~failed])
    else:
        values = expression.merged(expression.values(used), add=preview.scale in LOGGED)
        weights = block_sums.gene_weights(expression.distinct_genes)
        sums = block_sums.signatures(np.nan_to_num(values.T), weights)
        totals = np.asarray(np.nansum(values, axis=0, dtype=np.float64))
        failed = np.isnan(values).all(axis=0) | _shallow(totals, expression, preview.scale)
    notes = tally("Samples left out as empty or nearly so", design.names[used[failed]])
    design.rows = design.rows[design.rows["sample"].isin(used[~failed])]
    design.notes = notes_on_genes(expression, preview.scale) + design.notes + notes

    perturbed = {name for named in design.perturbations.values() for name, _ in named}
    regulators = NameIndex([*known.genes, *sorted(perturbed - set(known.genes))], known.aliases)
    ranks = pd.Series(block_sums.content_ranks(sums[~failed]), used[~failed])
    positions = {name: position for position, name in enumerate(regulators.genes)}
    experiment, samples = arrange(design, ranks, positions)
    if values is not None:
        values = values[:, np.searchsorted(used, samples)]
    ordered = design.pseudotime or (design.cells and len(np.unique(experiment.times)) > MOST_BINS)
    measured = Measurements(
        expression, design, experiment, regulators, preview, samples, values, found, ordered=ordered
    )
    if _needs_pooling(measured, options) or (pool_any_cells and design.cells):
        return _pooled(measured)
    if options.bins or (bin_any_cells and design.cells):
        return _grouped(measured, *bin_cells(experiment, options.bins), "averaged")
    return measured


def notes_on_genes(expression: Expression, scale: Scale) -> list[str]:
    repeated = set(expression.genes[pd.Index(expression.genes).duplicated()])
    rule = "summed" if scale in LOGGED else "averaged"
    notes = tally(f"Genes on several rows, which were {rule}", repeated)
    return expression.notes + notes + date_like(expression.distinct_genes)


def _shallow(totals: np.ndarray, expression: Expression, scale: Scale) -> np.ndarray:
    """Libraries with under 1% of the usual depth. A few genes may well be that low."""
    judged = scale in LOGGED and len(expression.genes) >= FEWEST_GENES
    return (totals < FAILED_DEPTH * np.median(totals)) & judged


def _needs_pooling(cells: Measurements, options: SheetOptions) -> bool:
    """Cells of one time are end points, and a screen's arms have too few cells to be followed."""
    experiment = cells.experiment
    if not cells.design.cells or options.velocity_layer:
        return False
    if options.bins == 1 or has_one_time(experiment.times):
        return True
    asked = options.order_from or options.time_column
    return is_screen(experiment) and not options.bins and not (asked and cells.ordered)


def _pooled(cells: Measurements) -> Measurements:
    experiment, how = cells.experiment, "pooled by arm, time and library"
    if cells.ordered:
        untimed = np.full(len(experiment.times), np.inf)
        experiment = replace(experiment, times=untimed, pseudotime=False, time_unit=None)
        how = "pooled by arm and library, whatever their order (--time-column follows it),"
    pools, members = pool_cells(cells.design.label, experiment)
    return _grouped(replace(cells, pooled=True, ordered=False), pools, members, how)


def _grouped(cells: Measurements, groups: Experiment, members: Any, how: str) -> Measurements:
    """Replace the cells by their bins or pools."""
    from scipy import sparse

    expression, sizes = cells.expression, members.getnnz(axis=1)
    shape, columns = (len(sizes), len(expression.samples)), cells.samples[members.indices]
    in_file = sparse.csr_matrix((members.data, columns, members.indptr), shape)
    means = block_sums.pooled_means(expression, in_file)
    if cells.summed:
        means *= sizes
    note = f"{count(len(cells.samples), 'cell')} were {how} in {count(len(sizes), 'group')}"
    note += f" of {sizes.min():,} to {sizes.max():,}"
    if groups.shares:
        note += ": shares of each bin, which are no biological replicates"
    design = replace(cells.design, notes=[*cells.design.notes, note])
    values = expression.merged(means, add=cells.preview.scale in LOGGED)
    return replace(cells, design=design, experiment=groups, values=values, members=members)
