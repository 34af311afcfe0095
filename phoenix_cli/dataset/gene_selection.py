"""Which genes and regulators a fit models, and why it leaves the others out."""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.dataset.measurements import Measurements
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.pseudobulk import MOST_POOLED_VALUES
from phoenix_cli.expression.variable_genes import GENES_OF_CELLS, Variation
from phoenix_cli.genes.names import NameIndex, check_overlap, find_genes
from phoenix_cli.genes.prior import Prior, renumbered
from phoenix_cli.wording import count, examples, tally

FEWEST_TARGETS = 3  # for an unmeasured regulator, whose activity is read from them


@dataclass(frozen=True)
class GeneRequest:
    """What the user asked for."""

    regulators: list[str] | None  # the names given, unless that is "all"
    all_regulators: bool
    from_file: bool
    keep_genes: list[str]
    top_genes: int | None
    measured_only: bool  # no regulator is kept that is not among the genes


@dataclass(frozen=True)
class GeneSelection:
    genes: np.ndarray  # positions among the file's distinct genes
    names: tuple[str, ...]  # of those genes
    unmeasured: tuple[str, ...]
    positions: np.ndarray  # for each name, its place among the genes and the unmeasured, or -1
    regulators: np.ndarray
    prior: Prior | None
    dropped: dict[str, list[str]]  # reason -> genes
    notes: list[str]


def select_genes(
    measured: Measurements, variation: Variation, prior: Prior | None, request: GeneRequest
) -> GeneSelection:
    """Every mask here is over `measured.regulators`: the file's genes, and then other names."""
    label, index = measured.expression.label, measured.regulators
    names, size = np.array(index.genes, dtype=object), len(variation.means)
    targeted = [each.regulator for some in measured.experiment.perturbations for each in some]
    perturbed = np.isin(np.arange(len(names)), targeted)
    named, regulators, notes = _named_genes(request, index, prior)
    top = request.top_genes
    if measured.pooled:
        top = top or max(GENES_OF_CELLS, MOST_POOLED_VALUES // len(measured.experiment.samples))
    masks = variation.reasons_to_drop((named | perturbed)[:size], regulators[:size], top)
    dropped = {why: list(names[:size][mask]) for why, mask in masks.items() if mask.any()}
    genes = np.flatnonzero(~np.any(list(masks.values()), axis=0))
    _check_genes_left(label, genes, variation)
    kept = np.isin(np.arange(len(names)), genes)

    sources = np.array([], np.int64) if prior is None else prior.sources[kept[prior.targets]]
    unmeasured = np.bincount(sources, minlength=len(names)) >= np.where(named, 1, FEWEST_TARGETS)
    unmeasured[:size] = False  # a gene that was measured and dropped is not expressed
    unmeasured |= perturbed & ~kept
    if request.measured_only and unmeasured.any():
        raise InputError(
            "The paper's model acts on measured genes only, and these are perturbed but not "
            f"measured: {examples(names[unmeasured])}. Use the default model."
        )
    others = np.flatnonzero(unmeasured)
    others = others[np.argsort(names[others])]
    order = np.r_[genes, others]
    positions = np.full(len(names), -1)
    positions[order] = np.arange(len(order))
    silent = np.flatnonzero(variation.silent() & (regulators & kept & ~named & ~perturbed)[:size])
    if len(silent) < regulators[order].sum():
        regulators[silent] = False
        what = "Factors with hardly a read, which are not taken as regulators"
        notes += tally(what, names[silent])
    regulators |= perturbed | request.all_regulators | (not regulators.any())
    candidates = np.flatnonzero(regulators[order])
    if not candidates.size:
        raise InputError("No candidate regulator is expressed. Name others with --regulators.")

    unused = np.flatnonzero(regulators & (positions < 0) & (request.regulators is not None))
    notes += tally("Of --regulators, dropped as unexpressed or without targets", names[unused], 20)
    for why, lost in dropped.items():
        notes += tally(f"Genes dropped as {why}", lost)
    constant = genes[variation.variances[genes] == 0]
    notes += tally("Constant genes, which are forecast as constant", names[constant])
    notes += tally("Perturbed genes that were not measured", names[perturbed & ~kept], 12)
    if prior is not None:
        whole, prior = prior, renumbered(prior, positions, len(genes))
        notes += _edges_lost(label, whole, prior, candidates)
    modelled, outside = tuple(names[genes]), tuple(names[others])
    return GeneSelection(genes, modelled, outside, positions, candidates, prior, dropped, notes)


def _named_genes(
    request: GeneRequest, index: NameIndex, prior: Prior | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Masks of the genes that must be kept and of the candidate regulators, and notes."""
    named, regulators = np.zeros((2, len(index.genes)), dtype=bool)
    named[find_genes(request.keep_genes, index, "the expression data", {})] = True
    if request.regulators is None:
        if prior is not None:
            regulators[prior.sources] = True
        return named, regulators, []
    # A typed name that is not found is a slip, but a file is often a catalogue of all factors.
    if not request.from_file:
        typed = find_genes(request.regulators, index, "the expression data or the prior", {})
        regulators[typed] = True
        return named | regulators, regulators, []
    match = index.match(request.regulators)
    regulators[match.matched()] = True
    check_overlap("The list of regulators", request.regulators, regulators.sum(), index.genes)
    absent = np.array(request.regulators)[~match.found()]
    notes = match.notes("Regulators") + tally("Regulators that were not measured", absent)
    return named, regulators, notes


def _check_genes_left(label: str, genes: np.ndarray, variation: Variation) -> None:
    if len(genes) < 2:
        raise InputError(
            f"{label} has {count(len(genes), 'usable gene')} of {len(variation.means):,}, and a "
            "network needs two. The table must have a row for each gene and a column for each "
            "sample, or the reverse; check --genes-in and --scale."
        )
    if not variation.variances[genes].any():
        raise InputError(f"{label} has no gene that changes between samples.")


def _edges_lost(label: str, whole: Prior, left: Prior, candidates: np.ndarray) -> list[str]:
    """Return notes on the prior's edges that the fit cannot use, unless none is left."""
    if not left.sources.size:
        raise InputError(
            f"{label} has no prior edge left once its unexpressed or quiet genes are dropped. "
            f"An unmeasured source needs {FEWEST_TARGETS} targets. "
            "Raise --top-genes, or name genes with --keep-genes."
        )
    few = f"an unmeasured source has under {FEWEST_TARGETS} targets"
    counts = {
        f"left out as a gene was dropped, or {few}": len(whole.sources) - len(left.sources),
        "from genes that are not candidate regulators": np.sum(~np.isin(left.sources, candidates)),
    }
    return [f"Prior: edges {what}: {number:,}" for what, number in counts.items() if number]
