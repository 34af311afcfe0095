from dataclasses import replace
from pathlib import Path

import networkx
import pandas as pd
import pytest

import phoenix_cli


@pytest.fixture(scope="module")
def best(model):
    return phoenix_cli.extract_grn(model, top=20)


def test_a_top_slice_is_the_head_of_all_pairs_and_says_its_size(phoenix, model_file, model):
    everything = phoenix("extract-grn", model_file, "--all").table()
    result = phoenix("extract-grn", model_file, "--top", 20, "--plot", "network.png")
    assert list(everything.columns[:5]) == ["source", "target", "weight", "score", "in_prior"]
    assert len(everything) == len(model.regulators) * 29
    assert f"top 20 of {len(everything)}" in result.err
    pd.testing.assert_frame_equal(result.table(), everything.head(20))
    assert Path("network.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "separator", "columns", "value"),
    [
        ("decoupler", ",", ["source", "target", "weight"], "weight"),
        ("beeline", "\t", ["Gene1", "Gene2", "EdgeWeight"], "score"),
        ("pyscenic", ",", ["TF", "target", "importance"], "score"),
    ],
)
def test_other_tools_get_their_columns(phoenix, model_file, best, name, separator, columns, value):
    phoenix("extract-grn", model_file, "--top", 20, "--format", name, "-o", "edges.csv")
    expected = best[["source", "target", value]].set_axis(columns, axis=1)
    pd.testing.assert_frame_equal(
        pd.read_csv("edges.csv", sep=separator), expected, check_dtype=False
    )


def test_sif_gives_signs_as_words(phoenix, model_file, best):
    phoenix("extract-grn", model_file, "--top", 20, "-o", "edges.sif")
    words = ["activates" if weight > 0 else "represses" for weight in best.weight]
    rows = [tuple(line.split("\t")) for line in Path("edges.sif").read_text().splitlines()]
    assert rows == list(zip(best.source, words, best.target, strict=True))


def test_graphml_keeps_names_as_text(phoenix, model, best):
    renamed = {gene: f'<{gene} & "é">' for gene in model.genes}
    phoenix_cli.save_model(replace(model, genes=tuple(renamed.values())), "model")
    assert phoenix("extract-grn", "model", "--top", 20, "-o", "edges.graphml").status == 0
    graph = networkx.read_graphml("edges.graphml")
    assert (graph.is_directed(), len(graph.edges)) == (True, 20)
    for edge in best.itertuples():
        found = graph.edges[renamed[edge.source], renamed[edge.target]]
        assert (found["weight"], found["in_prior"]) == (pytest.approx(edge.weight), edge.in_prior)


def test_other_names_of_genes_follow_their_ids(model):
    aliases = {gene: [gene.lower()] for gene in model.genes}
    named = replace(model, preparation=replace(model.preparation, aliases=aliases))
    table = phoenix_cli.extract_grn(named)
    assert list(table.target_name) == list(table.target.str.lower())


@pytest.mark.parametrize(
    "options",
    [["--top", 0], ["--top", 5, "--all"], ["--format", "xls"], ["--format=sif", "-o", "a.parquet"]],
)
def test_bad_options_are_refused(phoenix, model_file, options):
    result = phoenix("extract-grn", model_file, *options)
    assert (result.status, result.out, list(Path().iterdir())) == (2, "", [])
