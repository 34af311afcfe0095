"""`evaluate --truth`: a network against known edges."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.api.inputs import name_index
from phoenix_cli.errors import InputError
from phoenix_cli.evaluation.network_accuracy import ScoredEdges, compare_with_truth
from phoenix_cli.experiment.headers import named_column
from phoenix_cli.genes.names import Aliases, NameIndex, check_overlap
from phoenix_cli.genes.prior import Edges, match_edges, unmeasured_sources
from phoenix_cli.io.edge_reader import edges_of, read_network
from phoenix_cli.io.gene_reader import holds_p_values, read_gene_list
from phoenix_cli.io.model_file import load_model
from phoenix_cli.io.output import is_safetensors
from phoenix_cli.io.source import is_path
from phoenix_cli.model import Model
from phoenix_cli.options.commands import NetworkScoreOptions
from phoenix_cli.options.declaration import Source, with_keywords
from phoenix_cli.wording import count, examples, log_notes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Network:
    """The network that is judged, and the prior that it holds."""

    genes: Sequence[str]
    unmeasured: Sequence[str]  # sources that are numbered after the genes
    aliases: Aliases
    edges: ScoredEdges
    prior: ScoredEdges | None


@with_keywords(NetworkScoreOptions)
def evaluate_network(network: Source, truth: Source, **keywords: Any) -> pd.DataFrame:
    """Score a model's network, or a table of edges, beside the prior, out-degree and chance.

    Judged are the truth's regulators x all genes, or with `all_pairs` every pair of genes.
    """
    options = NetworkScoreOptions.of(keywords)
    prior, direction = options.prior, options.prior_direction
    truth_table = read_network(truth, "known network")
    columns = options.truth_columns or (options.prior_columns if prior is None else None)

    def known_among(index: NameIndex) -> Edges:
        return edges_of(truth_table, "known network", index, columns, direction, "--truth-columns")

    if is_safetensors(Path(network)) if is_path(network) else isinstance(network, Model):
        if options.genes is not None:
            raise InputError("A model knows its genes. --genes is for a table of edges.")
        found, known = _from_model(load_model(network), known_among, options)
    else:
        table = read_network(network, "network")
        known = known_among(name_index(table.names(), None, options.gene_map))
        theirs, named = name_index(_names(known), None, options.gene_map), options.network_columns
        listed = edges_of(table, "network", theirs, named, option="--network-columns", ranked=True)
        log_notes(listed.notes)
        found = _from_table(listed, known, options)
    index = name_index(found.genes, found.aliases, options.gene_map)
    matched = _matched(known, index, found.unmeasured, "Known network")
    baseline = found.prior
    if prior is not None:
        prior_table = read_network(prior, "prior")
        edges = edges_of(prior_table, "prior", index, options.prior_columns, direction)
        baseline = _matched(edges, index, found.unmeasured, "Prior")
    if baseline is None:
        logger.info("Without --prior, its baselines are empty and every edge counts as new.")
    size, unmeasured = len(found.genes), len(found.unmeasured)
    sources = size + unmeasured if options.all_pairs else len(np.unique(matched.sources))
    pairs = f"{count(sources, 'source')} x {count(size, 'gene')}"
    logger.info("Judging %s among %s.", count(len(matched.sources), "known edge"), pairs)
    return compare_with_truth(found.edges, matched, baseline, size, options.all_pairs, unmeasured)


def _from_model(
    model: Model, known_among: Callable[[NameIndex], Edges], options: NetworkScoreOptions
) -> tuple[_Network, Edges]:
    """Score every candidate edge, probable or not, or only those of the known network's sources."""
    aliases, gene_map = model.preparation.aliases, options.gene_map
    known = known_among(name_index(model.genes, aliases, gene_map))
    named = name_index(model.names, aliases, gene_map).match(known.names("source")).matched()
    judged = options.all_pairs | np.isin(model.regulators, named)
    edges = ScoredEdges.of_model(model, np.flatnonzero(judged))
    prior = ScoredEdges.of_prior(model.prior) if model.prior else None
    return _Network(model.genes, model.unmeasured, aliases, edges, prior), known


def _from_table(listed: Edges, known: Edges, options: NetworkScoreOptions) -> _Network:
    table = listed.table.assign(score=_scores(listed, options.score_column))
    table = table.sort_values("score", ascending=False, kind="stable")
    repeated = table.duplicated(["source", "target"])
    if repeated.any():
        logger.info("Repeated pairs, which keep their best score: %d", repeated.sum())
        table = table[~repeated]
    aliases = {
        gene: [name]
        for end in ("source", "target")
        if f"{end}_name" in table
        for gene, name in table[[end, f"{end}_name"]].drop_duplicates().dropna().to_numpy(str)
    }
    regulators, regulated = set(listed.names("source")), set(listed.names("target"))
    complete = len(table) >= len(regulators) * len(regulated) - len(regulators & regulated)
    names = sorted(regulated if complete and len(regulators) > 1 else regulators | regulated)
    if options.genes is not None:
        names = read_gene_list(options.genes, "list of genes")
    elif not complete:
        names += _absent_genes(known, name_index(names, aliases, options.gene_map))
    # A source that is neither a gene nor anything's target is a regulator that was not measured.
    outside = set(unmeasured_sources(listed, name_index(names, aliases, options.gene_map)))
    unmeasured = sorted(outside - regulated)
    index = name_index([*names, *unmeasured], aliases, options.gene_map)
    sources, targets = (
        index.match(listed.names(end)).positions[table[end].cat.codes.to_numpy()]
        for end in ("source", "target")
    )
    measured = (sources >= 0) & (targets >= 0)
    if not measured.any():
        raise InputError(f"{listed.label} has no edge between two of --genes. Check their names.")
    if not measured.all():
        logger.info("Edges left out as a gene is not in --genes: %d", np.sum(~measured))
    signs = table["sign"].to_numpy() * (table["sign"] < 0).any()
    edges = ScoredEdges(sources, targets, table["score"].to_numpy(), signs)[measured]
    in_prior = table["in_prior"].to_numpy()[measured] == 1 if "in_prior" in table else None
    if in_prior is None or not in_prior.any():
        return _Network(names, unmeasured, aliases, edges, None)
    if not complete:
        logger.info(
            "`in_prior` marks only the prior's listed edges. --prior gives the whole prior."
        )
    ones = np.ones(in_prior.sum())
    prior = replace(edges[in_prior], scores=ones, signs=0 * ones)
    return _Network(names, unmeasured, aliases, edges, prior)


def _scores(listed: Edges, wanted: str | None) -> np.ndarray:
    """From the column that is named, else one known to hold scores, else the weights' sizes."""
    table = listed.table
    name = "score" if "score" in table else "weight"
    if wanted is not None:
        name = named_column(listed.label, list(table.columns[2:]), wanted, "--score-column")
    if not pd.api.types.is_numeric_dtype(table[name]) or table[name].isna().any():
        raise InputError(f"{listed.label} has text or a blank among its scores. Give numbers.")
    scores = table[name].to_numpy(float)
    if holds_p_values(scores, name) or "rank" in name:
        logger.info("The smallest values of '%s' are taken as the best.", name)
        scores = 1 / pd.Series(scores).rank().to_numpy()
    scores = np.abs(scores) if name == "weight" else scores
    if np.ptp(scores) == 0 and len(scores) > 1:
        numbers = table.iloc[:, 4:].select_dtypes("number")
        if others := list(numbers.columns[numbers.nunique() > 1]):
            raise InputError(
                f"{listed.label} has no column that is known to rank its edges. Choose from "
                f"{examples(others, 12)} with --score-column."
            )
        logger.warning("All rows of the network tie, so it is scored as one unranked set of edges.")
    return scores


def _names(edges: Edges) -> list[str]:
    return sorted({*edges.names("source"), *edges.names("target")})


def _absent_genes(known: Edges, index: NameIndex) -> list[str]:
    """Count the truth's other genes as measured: to leave them out would flatter a top slice."""
    names = _names(known)
    absent = np.array(names)[~index.match(names).found()].tolist()
    if len(absent) == len(names):
        check_overlap(known.label, names, 0, index.genes)
    logger.warning(
        "The table does not list every pair, so the measured genes are taken to be its own and "
        "%s of the truth. For exact figures give --genes, the model, or `extract-grn --all`.",
        count(len(absent), "more gene"),
    )
    return absent


def _matched(edges: Edges, index: NameIndex, unmeasured: Sequence[str], what: str) -> ScoredEdges:
    """Of the sources that are no genes, only the network's `unmeasured` ones are kept."""
    outside, genes = unmeasured_sources(edges, index), len(index.genes)
    places = NameIndex(unmeasured).match(outside).positions
    kept = [name for name, place in zip(outside, places, strict=True) if place >= 0]
    matched, notes = match_edges(edges, index, what, kept)
    log_notes(notes)
    positions = np.append(np.arange(genes), genes + places[places >= 0])
    return replace(ScoredEdges.of_prior(matched), sources=positions[matched.sources])
