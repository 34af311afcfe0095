"""The one preparation step: transform, filter and scale over all conditions, then take one."""

from dataclasses import dataclass, field

import numpy as np

from phoenix_cli.data.dataset import Dataset, Preparation
from phoenix_cli.data.experiment import series
from phoenix_cli.data.experiment.sheet import Sheet
from phoenix_cli.data.genes.edges import Edges, match_edges, restrict
from phoenix_cli.data.genes.lookup import check_overlap, find_genes
from phoenix_cli.data.genes.names import NameIndex, add_aliases
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.data.measurements import Measurements, measure
from phoenix_cli.data.options import InputOptions, Scale
from phoenix_cli.data.values import depth
from phoenix_cli.data.values.expression import Expression
from phoenix_cli.data.values.filtering import check_genes_left, filter_genes
from phoenix_cli.data.values.scaling import Scaling
from phoenix_cli.data.values.transform import LOGGED, Transform, choose_transform, recognise_scale
from phoenix_cli.data.wording import count, tally
from phoenix_cli.errors import InputError


@dataclass(frozen=True)
class Inputs:
    """All that was read for a fit."""

    expression: Expression
    sheet: Sheet | None = None
    edges: Edges | None = None
    regulators: list[str] | None = None  # the names given, unless that is "all"
    all_regulators: bool = False
    regulators_from_file: bool = False
    keep_genes: list[str] = field(default_factory=list)
    gene_map: list[tuple[str, str]] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)


def prepare(inputs: Inputs, options: InputOptions) -> Dataset:
    expression = inputs.expression
    some_values = expression.some_values()
    if not some_values.size:
        raise InputError(f"{expression.label} holds no values: its cells are blank.")
    scale = options.scale or recognise_scale(some_values)
    measured = measure(expression, inputs.sheet, options, scale)
    genes = measured.genes
    aliases = add_aliases(genes, None, expression.other_names + inputs.gene_map)
    index = NameIndex(genes, aliases)

    transform, values, notes = _transformed(measured, scale, some_values, expression.label)
    design = series.form_series(measured.design, values, measured.names, measured.condition)
    prior, prior_notes = match_edges(inputs.edges, index, "Prior") if inputs.edges else (None, [])
    named, regulators, regulator_notes = _named_genes(inputs, index, prior)
    dropped, variances = filter_genes(
        measured, values, transform, named, regulators, options.top_genes
    )
    kept = ~np.any([np.zeros(len(genes), dtype=bool), *dropped.values()], axis=0)
    check_genes_left(expression.label, kept, variances)
    if inputs.all_regulators or not regulators.any():
        regulators = kept
    if not regulators[kept].any():
        raise InputError("No candidate regulator is expressed. Name others with --regulators.")

    names = np.array(genes, dtype=object)
    notes = design.notes + notes
    notes += [
        n for why, mask in dropped.items() for n in tally(f"Genes dropped as {why}", names[mask])
    ]
    notes += tally("Constant genes, which are forecast as constant", names[kept & (variances == 0)])
    values = values if kept.all() else values[kept]
    if missing := int(np.isnan(values).sum()):
        notes.append(f"Missing values, which are left out of the loss: {missing:,}")
    if prior is not None:
        prior, lost = _among_kept(prior, kept, regulators, expression.label)
        notes += prior_notes + lost

    rows = design.rows[design.rows["condition"] == measured.condition]
    course = series.build_course(
        rows, list(names[kept]), values, measured.names, shares=measured.shares
    )
    preparation = Preparation(
        replication=course.replication,
        condition=measured.condition or None,
        notes=notes + regulator_notes,
        checksums=inputs.checksums,
        transform=transform,
        dropped={why: list(names[mask]) for why, mask in dropped.items() if mask.any()},
        aliases=aliases,
        design=series.summarise(rows),
        conditions=sorted(filter(None, design.rows["condition"].unique())),
        time_unit=design.time_unit,
        prior_unsigned=prior is not None and not prior.signs.any(),
        layer=options.layer,
        bins=measured.bins,
    )
    scaling = _scaling(values, variances[kept], series.typical_interval(design.rows))
    return Dataset(course, scaling, prior, np.flatnonzero(regulators[kept]), preparation)


def _transformed(
    measured: Measurements, scale: Scale, some_values: np.ndarray, label: str
) -> tuple[Transform, np.ndarray, list[str]]:
    values = measured.values
    if scale not in LOGGED:
        return choose_transform(scale, some_values, None), values, []
    notes = []
    if negative := int(np.sum(values < 0)):
        if scale == "counts":
            raise InputError(
                f"{label} has {count(negative, 'negative value')}, so it does not hold counts. "
                "Choose another --scale or, in an h5ad file, another --layer."
            )
        notes.append(f"Negative values taken as 0: {negative:,}")
    reference, factors = None, np.ones(values.shape[1])
    places = measured.places()
    chosen = depth.choose_reference(measured.genes, values, places)
    if chosen is None:
        notes.append(f"No size factors: fewer than {depth.FEWEST_GENES} genes are well expressed")
    else:
        found = chosen[0].size_factors(values[chosen[1]], places)
        if scale == "counts" or chosen[0].tells_apart(found):
            reference, factors = chosen[0], found
            notes.append(f"Size factors run from {factors.min():.3g} to {factors.max():.3g}")
        else:
            notes.append("No size factors: the samples do not differ in overall level")
    transform = choose_transform(scale, some_values, reference)
    return transform, transform.apply(values, factors), notes


def _named_genes(
    inputs: Inputs, index: NameIndex, prior: Prior | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Masks of the genes that the user named and of the regulators, and notes."""
    named, regulators = np.zeros((2, len(index.genes)), dtype=bool)
    named[find_genes(inputs.keep_genes, index, "the expression data", {})] = True
    if inputs.regulators is None:
        if prior is not None:
            regulators[prior.sources] = True
        return named, regulators, []
    # A typed name that is not found is a slip, but a file is often a catalogue of all factors.
    if not inputs.regulators_from_file:
        regulators[find_genes(inputs.regulators, index, "the expression data", {})] = True
        return named | regulators, regulators, []
    match = index.match(inputs.regulators)
    regulators[match.matched()] = True
    check_overlap("The list of regulators", inputs.regulators, regulators.sum(), index.genes)
    absent = np.array(inputs.regulators)[~match.found()]
    notes = match.notes("Regulators") + tally("Regulators that were not measured", absent)
    return named, regulators, notes


def _among_kept(
    prior: Prior, kept: np.ndarray, regulators: np.ndarray, label: str
) -> tuple[Prior, list[str]]:
    left = restrict(prior, kept)
    if not left.sources.size:
        raise InputError(
            f"{label} has no prior edge left once its unexpressed or quiet genes are dropped. "
            "Raise --top-genes, or name genes with --keep-genes."
        )
    counts = {
        "edges left out as a gene was dropped": len(prior.sources) - len(left.sources),
        "edges from genes that are not candidate regulators": np.sum(
            ~regulators[kept][left.sources]
        ),
    }
    return left, [f"Prior: {what}: {number:,}" for what, number in counts.items() if number]


def _scaling(values: np.ndarray, variances: np.ndarray, time_unit: float) -> Scaling:
    """Constant genes are kept out of the spread, so that adding one changes nothing else."""
    return Scaling(
        means=np.asarray(np.nanmean(values, axis=1, dtype=np.float64), dtype=np.float32),
        spread=4 * float(np.sqrt(variances[variances > 0].mean())),
        lowest=np.nanmin(values, axis=1),
        highest=np.nanmax(values, axis=1),
        time_unit=time_unit,
    )
