import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.io.network_writer import NETWORK_FORMATS


@pytest.fixture(scope="module")
def best(model):
    return phoenix_cli.extract_grn(model, top=20)


def test_a_top_slice_is_the_head_of_all_pairs_and_says_its_size(phoenix, model_file, model):
    everything = phoenix("extract-grn", model_file, "--all").table()
    result = phoenix("extract-grn", model_file, "--top", 20, "--plot", "network.png")
    assert list(everything.columns[:5]) == ["source", "target", "weight", "score", "in_prior"]
    assert len(everything) == len(model.regulators) * 29
    assert f"top 20 of {len(everything)}" in result.err
    pd.testing.assert_frame_equal(result.table(), everything.head(20), check_dtype=False)
    assert Path("network.png").read_bytes().startswith(b"\x89PNG")


def test_the_default_is_every_probable_edge_of_measured_and_unmeasured_regulators(stimulus_file):
    model = phoenix_cli.load_model(stimulus_file)
    everything = phoenix_cli.extract_grn(model, all_pairs=True)
    default = phoenix_cli.extract_grn(model)
    pd.testing.assert_frame_equal(default, everything[everything.probability >= 0.5])
    np.testing.assert_allclose(default.score, -np.log1p(-default.probability), rtol=0.01)
    assert set(model.unmeasured) <= set(default.source)
    assert len(everything) == len(model.regulators) * 199 + len(model.unmeasured)


def test_decoupler_gets_the_curated_sign_of_an_edge_that_the_dynamics_do_not_use(
    stimulus_file, stimulus
):
    model = phoenix_cli.load_model(stimulus_file)
    field = model.dynamics.field
    idle = replace(field, rate=field.rate * (np.arange(len(field.rate)) % 2).astype(np.float32))
    model = replace(model, dynamics=replace(model.dynamics, field=idle))
    plain, signed = (phoenix_cli.extract_grn(model, format=name) for name in NETWORK_FORMATS[:2])
    used, prior = plain.weight != 0, pd.read_csv(stimulus / "prior.tsv", sep="\t")
    assert (signed.weight[used] == plain.weight[used]).all()
    found = signed[~used].merge(prior, on=["source", "target"], suffixes=("", "_prior"))
    assert len(found) > 20
    small = plain.weight[used].abs().quantile(0.25)
    np.testing.assert_allclose(found.weight, small * found.weight_prior, rtol=1e-5)


@pytest.mark.parametrize("name", NETWORK_FORMATS)
def test_an_unsupported_network_is_empty_in_every_format_and_says_why(phoenix, model, name):
    verdict = replace(model.validation, regulation_supported=False)
    phoenix_cli.save_model(replace(model, validation=verdict), "model")
    result = phoenix("extract-grn", "model", "--format", name, "--quiet")
    assert (result.status, "do not show that the wiring matters" in result.err) == (0, True)
    if name == "graphml":
        assert not networkx.parse_graphml(result.out).edges
    else:
        assert len(result.out.splitlines()) == (name != "sif")
    assert phoenix_cli.extract_grn("model", format=name).empty


def test_it_needs_no_torch(model_file):
    script = (
        "import sys; from phoenix_cli.cli.main import main; "
        "sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules or 'scipy' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "extract-grn", model_file]
    assert subprocess.check_output(command).startswith(b"source\ttarget")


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
