"""Genes and transcripts from GTF or GFF3, a block of lines at a time."""

import io
import logging
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.errors import InputError, check_limit
from phoenix_cli.genome.annotation import Annotation
from phoenix_cli.io.source import BYTES_AT_ONCE, label_of, streamed
from phoenix_cli.options.declaration import Source
from phoenix_cli.progress import Progress
from phoenix_cli.wording import examples, tally

logger = logging.getLogger(__name__)

_COLUMNS = {"chromosome": 0, "type": 2, "start": 3, "end": 4, "strand": 6, "attributes": 8}
_PARTS = pa.array(["exon", "cds"])
_GENES, _TRANSCRIPTS = r"(.*_)?(pseudo)?gene$", r".*(rna|transcript|segment)$"
# The attributes that may hold each fact, the best first.
_FACTS = {
    "gene_id": ["gene_id"],
    "locus_tag": ["locus_tag"],
    "name": ["gene_name", "gene", "Name"],
    "biotype": ["gene_biotype", "gene_type", "biotype"],
    "synonyms": ["gene_synonym", "Alias"],
}


def read_annotation(source: Source, progress: Progress) -> Annotation:
    label, is_gtf = label_of(source, "annotation"), None
    blocks: list[pd.DataFrame] = []
    with streamed(source, "annotation", progress) as (stream, report):
        text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
        while block := text.read(BYTES_AT_ONCE) + text.readline(BYTES_AT_ONCE):
            features, _, sequences = block.partition("\n##FASTA")
            rows = _rows(features, label)
            if not len(rows) and not blocks:
                break
            if is_gtf is None:
                is_gtf = pc.any(pc.match_substring_regex(rows["attributes"], r"gene_id\s")).as_py()
            blocks.append(_features(rows, is_gtf))
            report()
            if sequences:
                break
    if not blocks:
        start = examples(map(repr, block[:200].splitlines()), 2)
        raise _wrong_kind(label, f"it begins {start}" if block else "it is empty")
    return _annotation(label, pd.concat(blocks, ignore_index=True), bool(is_gtf))


def _wrong_kind(label: str, why: str) -> InputError:
    return InputError(
        f"{label} is not a whole GTF or GFF3 file: {why}. Each row has nine columns with tabs "
        "between them, of which the last names the gene."
    )


def _rows(text: str, label: str) -> pa.Table:
    """Comments, titles and blank rows are passed over."""
    lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text]), "\n").flatten())
    cells = pc.split_pattern(
        lines.filter(pc.invert(pc.starts_with(lines, "#"))), "\t", max_splits=8
    )
    widths = pc.list_value_length(cells).to_numpy()
    if len(short := cells.filter((widths > 2) & (widths < 8))):
        raise _wrong_kind(label, f"a row has only {examples(short[0].as_py(), 8)}")
    cells = cells.filter(widths == 9)
    rows = {
        name: pc.utf8_trim(pc.list_element(cells, place), ' "') for name, place in _COLUMNS.items()
    }
    rows["type"] = pc.ascii_lower(rows["type"])
    try:
        rows |= {name: pc.cast(rows[name], pa.int64()) for name in ("start", "end")}
    except pa.ArrowInvalid as error:
        raise _wrong_kind(label, f"columns 4 and 5 are not positions ({error})") from error
    return pa.table(rows)


def _features(rows: pa.Table, is_gtf: bool) -> pd.DataFrame:
    """Return a row for each feature. A transcript's exons become one, which counts them."""

    def attribute(rows: pa.Table, *keys: str) -> pa.ChunkedArray:
        value = r'\s+["\\]*(?P<value>[^"\\;]+)' if is_gtf else r"=(?P<value>[^;]+)"
        found = pa.chunked_array([pa.nulls(len(rows), pa.string())])
        for key in keys:
            if found.null_count:
                matches = pc.extract_regex(rows["attributes"], rf"(?:^|;\s*){key}{value}")
                found = pc.coalesce(found, pc.struct_field(matches, "value"))
        return found

    wanted = pc.match_substring_regex(rows["type"], f"^({_GENES}|{_TRANSCRIPTS}|region$)")
    parts = rows.filter(pc.is_in(rows["type"], _PARTS))
    own, parent = ("transcript_id", "gene_id") if is_gtf else ("ID", "Parent")
    owners = {"owner": attribute(parts, own if is_gtf else parent, parent if is_gtf else own)}
    parts = pa.table(dict(zip(parts.column_names, parts.columns, strict=True)) | owners)
    sums = {"start": "min", "end": "max", "attributes": "first", "owner": "count"}
    keys = ["chromosome", "type", "strand", "owner"]
    parts = parts.group_by(keys, use_threads=False).aggregate(list(sums.items()))
    parts = parts.rename_columns([*keys, "start", "end", "attributes", "pieces"])
    rows = pa.concat_tables([rows.filter(wanted), parts], promote_options="default")
    facts = {"own": [own], "parent": [parent], **_FACTS}
    frame = rows.drop_columns(["attributes", "owner"]).to_pandas()
    frame = frame.assign(
        **{name: attribute(rows, *keys).to_pandas() for name, keys in facts.items()}
    )
    regions = frame["type"] == "region"
    frame.loc[regions, "synonyms"] = rows["attributes"].filter(regions.to_numpy()).to_pylist()
    return frame


def _annotation(label: str, features: pd.DataFrame, is_gtf: bool) -> Annotation:
    regions = features[features["type"] == "region"]
    described = dict(zip(regions["chromosome"], regions["synonyms"], strict=True))
    exons = features.loc[features["type"] == "exon", "pieces"]
    features = features[features["type"] != "region"]
    features = _with_gtf_genes(features) if is_gtf else _with_gff_genes(features)
    usable = features["gene"].notna() & features["strand"].isin(["+", "-"])
    features, unusable = features[usable], features[~usable]
    if features.empty:
        raise _wrong_kind(label, "no row is a gene or a transcript with a strand and an ID")
    places = unusable["chromosome"] + ":" + unusable["start"].astype(str)
    for note in tally("Genes and transcripts without a strand or a gene's ID, left out", places):
        logger.warning("%s", note)
    if (backward := features["start"] > features["end"]).any():
        raise _wrong_kind(label, f"{features['gene'][backward].iloc[0]} ends before it starts")
    is_gene = features["type"].str.match(_GENES)
    genes_first = pd.concat([features[is_gene], features[~is_gene]])
    genes = genes_first.groupby("gene")[["name", "biotype", "synonyms"]].first()
    check_limit(label, len(genes), "genes")

    features = features.assign(
        gene=genes.index.get_indexer(pd.Index(features["gene"])),
        plus=features["strand"] == "+",
        start=features["start"] - 1,
    )
    # A gene's own row stands in for its transcripts only where it has none.
    is_transcript = features["transcript"].notna()
    features = features[is_transcript | ~features["gene"].isin(features["gene"][is_transcript])]
    keys = ["gene", "chromosome", "plus", "transcript"]
    transcripts = features.groupby(keys, dropna=False).agg({"start": "min", "end": "max"})
    ids = [unquote(gene) for gene in genes.index]
    synonyms = zip(ids, genes["synonyms"].fillna(""), strict=True)
    return Annotation(
        label,
        ids,
        [unquote(name) for name in genes["name"].fillna(genes.index.to_series())],
        genes["biotype"].fillna("").to_numpy(str),
        transcripts.reset_index().drop(columns="transcript"),
        spliced=float(np.sum(exons > 1) / len(transcripts)),
        synonyms=[
            (gene, unquote(each)) for gene, some in synonyms for each in some.split(",") if each
        ],
        circular=frozenset(name for name, text in described.items() if "Is_circular=true" in text),
        other_chromosome_names={
            name: found[1]
            for name, text in described.items()
            if (found := re.search(r"Name=([^;]+).*genome=(chromosome|mitochondrion)", text))
        },
    )


def _with_gtf_genes(features: pd.DataFrame) -> pd.DataFrame:
    transcripts = features["own"].mask(features["type"].str.match(_GENES))
    return features.assign(gene=features["parent"], transcript=transcripts)


def _with_gff_genes(features: pd.DataFrame) -> pd.DataFrame:
    """Keep the genes and their transcripts. A transcript or CDS without a parent is a gene too."""
    is_gene, is_transcript = (features["type"].str.match(kind) for kind in (_GENES, _TRANSCRIPTS))
    orphan = features["parent"].isna() & (features["type"] != "exon")
    genes = features[is_gene | orphan]
    bare = genes["own"].str.replace(r"^gene[:-]", "", regex=True)
    bare = bare.mask(bare.str.fullmatch(r"gene\d+", na=True), genes["name"]).fillna(bare)
    genes = genes.assign(gene=genes["gene_id"].fillna(genes["locus_tag"]).fillna(bare))
    by_own = genes.dropna(subset="own").drop_duplicates("own").set_index("own")["gene"]
    is_product = features["parent"].isin(features["own"][is_transcript & ~orphan])  # a mature miRNA
    children = features[is_transcript & ~orphan & ~is_product]
    children = children.assign(name=None, synonyms=None, biotype=None)
    children = children.assign(gene=children["parent"].map(by_own), transcript=children["own"])
    return pd.concat([genes, children])
