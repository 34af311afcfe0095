from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli import load_model, save_model

COLUMNS = [
    "gene", "strength_target", "strength_reference", "log2_fold_change", "p_value", "fdr",
    "rewiring",
]  # fmt: skip
GAINED = ["activity_change", "peak_time", "activity_p_value", "activity_fdr"]
ARMS = ["--target", "stimulated", "--reference", "control"]


@pytest.fixture
def quick_fits(monkeypatch):
    monkeypatch.setattr("phoenix_cli.bulk.fitter.MOST_CHAINS", 1)


def read(path):
    return pd.read_csv(path, sep="\t")


def test_one_model_gives_regulators_genes_and_edges(phoenix, stimulus, stimulus_file, tmp_path):
    outputs = ["--genes", "genes.tsv", "--edges", "edges.tsv", "--plot", "a.svg"]
    table = phoenix("diff-grn", stimulus_file, *ARMS, *outputs).table()
    assert list(table.columns[:11]) == COLUMNS + GAINED
    gated = table.set_index("gene").loc[["G122", "G190"]]
    assert (gated["activity_fdr"] < 0.05).all()
    assert (gated["activity_change"] > 0).all()
    assert "stimulated against control" in (tmp_path / "a.svg").read_text()

    genes = read("genes.tsv")
    assert list(genes.columns) == ["gene", "change", "peak_time", "p_value", "fdr", "drivers"]
    logs = np.log2(read(stimulus / "counts.tsv").set_index("gene") + 1)
    sheet = read(stimulus / "samples.tsv").set_index("sample")
    means = (logs - logs.median()).T.groupby([sheet["condition"], sheet["time"]]).mean()
    changes = (means.loc["stimulated"] - means.loc["control"]).stack()
    called = genes[genes["fdr"] < 0.05]
    measured = changes[list(zip(called["peak_time"], called["gene"], strict=True))]
    assert np.corrcoef(called["change"], measured)[0, 1] > 0.97
    drivers = called.assign(source=called["drivers"].str.split(";").str[0]).dropna()
    true = drivers.merge(read(stimulus / "truth.tsv").rename(columns={"target": "gene"}))
    assert len(true) > 0.8 * len(drivers) > 20

    network = phoenix("extract-grn", stimulus_file).table()
    same = read("edges.tsv").query("difference == 0").merge(network)
    assert len(same) > len(network) / 2
    np.testing.assert_allclose(same["weight_target"], same["weight"], rtol=1e-4)

    sets = phoenix("pathways", "genes.tsv", "--gene-sets", stimulus / "gene_sets.gmt").table()
    assert sets.loc[0, "fdr"] < 0.01
    assert "random" not in sets.loc[0, "pathway"].lower()


def test_swapping_the_conditions_turns_the_changes_round(stimulus_file):
    there, back = (
        phoenix_cli.diff_genes(stimulus_file, *names).set_index("gene").sort_index()
        for names in (("mutant", "stimulated"), ("stimulated", "mutant"))
    )
    np.testing.assert_allclose(there["change"], -back["change"])
    np.testing.assert_allclose(there["p_value"], back["p_value"], rtol=1e-4)
    assert there["drivers"].equals(back["drivers"])


def test_a_condition_can_be_compared_with_its_start(stimulus_file):
    moving, still = (
        phoenix_cli.diff_genes(stimulus_file, name, "start")["fdr"] < 0.05
        for name in ("stimulated", "control")
    )
    assert moving.sum() > 40 > 3 > still.sum()


@pytest.mark.usefixtures("quick_fits")
def test_without_replicates_there_are_changes_and_no_p_values(stimulus, stimulus_file, caplog):
    sheet = read(stimulus / "samples.tsv").query("batch == 'r1' and condition != 'mutant'")
    counts = read(stimulus / "counts.tsv").set_index("gene")[sheet["sample"]]
    sheet = sheet[["sample", "condition"]].assign(time=sheet["time"] + 0.1)
    model = phoenix_cli.fit(counts, stimulus / "prior.tsv", sheet)
    assert model.profiles.genes is None  # a mean of one would be that sample's values
    times = phoenix_cli.activity(model)["time"].unique()
    assert times == pytest.approx(sheet["time"].unique(), rel=1e-12)
    arms = {"target": "stimulated", "reference": "control"}
    table, genes = phoenix_cli.diff_grn(model, **arms), phoenix_cli.diff_genes(model, **arms)
    assert table[["p_value", "activity_p_value", "activity_fdr"]].isna().all(axis=None)
    assert genes[["p_value", "fdr"]].isna().all(axis=None)
    assert "p-values are empty" in caplog.text
    both = genes.merge(phoenix_cli.diff_genes(stimulus_file, **arms).head(50), on="gene")
    assert both["change_x"].corr(both["change_y"]) > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "control, mutant, stimulated"),
        (["--target", "mutant"], "--reference NAME"),
        (["--target", "stimulted", "--reference", "control"], "Did you mean stimulated"),
        (["--target", "control", "--reference", "Control"], "both control"),
        (["MODEL", *ARMS], "two models and neither"),
        (["MODEL", "--genes", "genes.tsv"], "--target and --reference"),
    ],
)
def test_bad_requests_write_nothing(phoenix, stimulus_file, tmp_path, options, message):
    options = [stimulus_file if option == "MODEL" else option for option in options]
    result = phoenix("diff-grn", stimulus_file, *options, "-o", "out.tsv")
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert message in result.err


@pytest.mark.parametrize("name", ["format1_full", "format1_paper"])
def test_of_two_models_twice_the_rates_are_twice_the_strengths(phoenix, root, name):
    path = root / "tests" / "io" / "stored_models" / f"{name}.safetensors"
    model = load_model(path)
    field = replace(model.dynamics.field, rate=2 * model.dynamics.field.rate)
    save_model(replace(model, dynamics=replace(model.dynamics, field=field)), "fast.safetensors")
    options = ["--edges", "edges.tsv", "--plot", "a.svg", "--device", "cpu"]
    table = phoenix("diff-grn", "fast.safetensors", path, *options).table()
    assert list(table.columns[:7]) == COLUMNS
    np.testing.assert_allclose(table["strength_target"], 2 * table["strength_reference"], rtol=1e-6)
    assert table["log2_fold_change"].max() == pytest.approx(1)
    both = read("edges.tsv").merge(phoenix("extract-grn", path, "--all").table())
    assert len(both) > 20
    np.testing.assert_allclose(both["difference"], both["weight"], rtol=1e-3, atol=1e-7)
    by_keyword = phoenix_cli.diff_grn(target="fast.safetensors", reference=path)
    assert list(by_keyword["gene"]) == list(table["gene"])
    assert "two such models" in phoenix("diff-grn", path, *ARMS).err


def test_two_seeds_of_one_condition_do_not_differ(stimulus):
    inputs = [stimulus / f"{name}.tsv" for name in ("counts", "prior", "samples")]
    table = phoenix_cli.diff_grn(
        *(phoenix_cli.fit(*inputs, condition="stimulated", seed=seed) for seed in (0, 1))
    )
    assert table["fdr"].min() > 0.2
    assert table["log2_fold_change"].abs().median() < 0.3


def test_models_scaled_apart_are_refused(phoenix, stimulus_file):
    model = load_model(stimulus_file)
    save_model(replace(model, scaling=replace(model.scaling, spread=9.0)), "other.safetensors")
    result = phoenix("diff-grn", "other.safetensors", stimulus_file)
    assert result.status == 2
    assert "--condition" in result.err


def test_python_lists_the_edges_that_the_command_writes(phoenix, stimulus_file):
    arms = "--target", "mutant", "--reference", "stimulated"
    assert (
        phoenix("diff-grn", stimulus_file, *arms, "--edges", "e.tsv", "--top-edges", 5).status == 0
    )
    found = phoenix_cli.diff_edges(stimulus_file, target="mutant", reference="stimulated", top=5)
    assert len(found) == 5
    pd.testing.assert_frame_equal(found, pd.read_csv("e.tsv", sep="\t"), check_dtype=False)
