"""`prior`: scan a genome for motifs, join networks, or both. Only a scan loads torch."""

import logging
import re
from pathlib import Path
from typing import Any

import pandas as pd

from phoenix_cli.api.inputs import gene_pairs
from phoenix_cli.errors import InputError
from phoenix_cli.genes.joining import JoinedNetworks
from phoenix_cli.genome.annotation import Annotation
from phoenix_cli.genome.motifs import assign_factors
from phoenix_cli.genome.promoters import choose_promoters
from phoenix_cli.genome.regions import gather_regions
from phoenix_cli.genome.sites import motif_edges
from phoenix_cli.io.annotation_reader import read_annotation
from phoenix_cli.io.edge_reader import edges_of, read_network
from phoenix_cli.io.genome_reader import open_genome, read_peaks
from phoenix_cli.io.motif_reader import read_motifs
from phoenix_cli.io.source import is_path
from phoenix_cli.options.declaration import Source, with_keywords
from phoenix_cli.options.prior import BuildPriorOptions
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.tensors.device import choose_device
from phoenix_cli.wording import count, examples, log_notes

logger = logging.getLogger(__name__)


@with_keywords(BuildPriorOptions)
def prior(*, progress: Progress = no_progress, **keywords: Any) -> pd.DataFrame:
    """Return a graded prior that `fit` takes as it is, with each source's evidence."""
    options = BuildPriorOptions.of(keywords)
    pairs, annotation, names = gene_pairs(options.gene_map), None, {}
    if options.annotation is not None:
        annotation = read_annotation(options.annotation, progress)
        names = dict(zip(annotation.ids, annotation.names, strict=True))
        logger.info("%s", annotation.describe())
    joined = JoinedNetworks(names, pairs)
    for place, source in enumerate(options.network):  # first, since a scan takes longer to fail
        wanted = options.network_columns[place] if options.network_columns else "auto"
        table, columns = read_network(source, "network"), None if wanted == "auto" else wanted
        edges = edges_of(table, "network", joined.index(), columns, option="--network-columns")
        log_notes(joined.add_network(_stem(source), edges))
    if annotation is not None and options.genome is not None:
        joined.add_motifs(_scan(options, annotation, pairs, progress))
    result = joined.table()
    sources, targets = (count(result[side].nunique(), side) for side in ("source", "target"))
    logger.info("Prior: %s from %s to %s", count(len(result), "edge"), sources, targets)
    return result


def _scan(
    options: BuildPriorOptions,
    annotation: Annotation,
    pairs: list[tuple[str, str]],
    progress: Progress,
) -> pd.DataFrame:
    from phoenix_cli.genome.affinity import gene_affinities, margin_for

    device, library = choose_device(options.device), read_motifs(options.motifs)
    factors = assign_factors(library, annotation, pairs, options.keep_unmatched)
    if not factors.ids:
        raise InputError(
            f"None of the {count(len(library.motifs), 'motif')} "
            f"({examples(motif.name for motif in library.motifs)}) is named after a gene. "
            f"{annotation.label} has {examples(annotation.names)}. Add the database's table of "
            "names to --motifs, pair the names with --gene-map, or pass --keep-unmatched."
        )
    promoters = choose_promoters(
        annotation, options.promoters, options.upstream, options.downstream
    )
    peaks = [read_peaks(source) for source in options.peaks]
    decay = promoters.peak_distance() if options.peak_distance is None else options.peak_distance
    log_notes([*factors.notes, promoters.describe()])
    with open_genome(options.genome, progress) as genome:
        margin = margin_for(factors.motifs)
        regions = gather_regions(genome, annotation, promoters.windows, peaks, decay, margin)
    affinities = gene_affinities(regions, factors.motifs, factors.shares, device, progress)
    bases = regions.weights @ regions.lengths
    return motif_edges(affinities, bases, promoters.operons, options.density, factors, annotation)


def _stem(source: Source) -> str:
    stem = Path(Path(source).name.removesuffix(".gz")).stem if is_path(source) else ""
    return re.sub(r"[\W_]+", "_", stem).strip("_").lower() or "network"
