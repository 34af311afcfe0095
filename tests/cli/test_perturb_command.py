from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from tests.models.cascade import cascade_model


@pytest.fixture
def perturb(phoenix):
    phoenix_cli.save_model(cascade_model(), "model")
    return lambda *options: phoenix("perturb", "model", "--condition", "treated", *options)


def test_unseen_knock_outs_of_a_fitted_experiment_are_predicted(phoenix, stimulus, stimulus_file):
    true = pd.read_csv(stimulus / "test_knockouts.tsv", sep="\t", index_col=0)
    table = phoenix("perturb", stimulus_file, "--input", "dose=10", "--all").table()
    table = table[table["regulator"].isin(true.columns) & (table["regulator"] != table["gene"])]
    true = true.stack().reindex(pd.MultiIndex.from_frame(table[["gene", "regulator"]])).to_numpy()
    assert np.corrcoef(table["change"], true)[0, 1] > 0.5
    assert 0.85 <= ((table["lower"] <= true) & (true <= table["upper"])).mean() < 0.995


def test_the_output_goes_straight_into_pathways(phoenix, stimulus, stimulus_file):
    hub = phoenix("influence", stimulus_file).table()["gene"][0]
    options = ["--input", "dose=10", "--genes", hub, "--all", "-o", "changes.tsv"]
    assert phoenix("perturb", stimulus_file, *options).status == 0
    found = phoenix("pathways", "changes.tsv", "--gene-sets", stimulus / "gene_sets.gmt")
    assert len(found.table())


@pytest.mark.parametrize("options", [[], ["--toward", "control"]])
def test_an_untested_result_says_so_and_so_does_its_plot(perturb, options):
    assert "hypotheses" in perturb(*options, "--plot", "figure.svg").err
    assert "hypotheses" in Path("figure.svg").read_text()


@pytest.mark.parametrize(
    "options",
    [[], ["--all", "--times", "1,steady"], ["--toward", "dose=2"], ["--times", "0"]],
    ids=["movers", "all", "toward", "no rows"],
)
def test_merged_shards_equal_one_process(phoenix, perturb, options):
    names = ["a.tsv", "b.csv.gz", "c.parquet"]
    for number, name in enumerate(names, 1):
        assert perturb(*options, "--shard", f"{number}/3", "-o", name).status == 0
    merged = phoenix("merge", *names[::-1]).table()
    pd.testing.assert_frame_equal(merged, perturb(*options).table(), atol=2e-3)
    perturb(*options, "--mode", "oe", "--shard", "1/3", "-o", "other.tsv")
    assert "different runs" in phoenix("merge", "other.tsv", *names[1:]).err


def test_a_signature_is_read_in_any_layout_and_its_other_genes_are_free(perturb):
    Path("goal.csv").write_text("Symbol;logFC\nc;-2.5\nd;0\n")
    best = perturb("--toward", "goal.csv").table().iloc[0]
    assert (best["regulator"], best["mode"]) in {("A", "oe"), ("B", "ko")}
    assert best["progress"] > 0


def test_cells_fates_are_wired_in(phoenix, branching, branching_file):
    names = phoenix_cli.load_model(branching_file).regulator_names[:2]
    options = [branching_file, "--genes", ",".join(names), "--initial", branching / "cells.h5ad"]
    shares = phoenix("perturb", *options, "--groups", "cell_type").table()
    assert list(shares)[:4] == ["regulator", "group", "share", "change"]
    totals = shares.groupby("regulator")["share"].sum()
    assert totals.to_dict() == pytest.approx(dict.fromkeys(names, 1), abs=0.01)
    goal = shares.loc[shares["change"].idxmax()]
    ranked = phoenix("perturb", *options, "--toward", f"cell_type={goal['group']}", "--mode", "ko")
    assert ranked.table()["regulator"][0] == goal["regulator"]


def test_cells_are_evaluated_as_the_means_of_each_time(branching, branching_file):
    found = phoenix_cli.evaluate_forecast(branching_file, branching / "cells.h5ad").overall
    errors = found.set_index("measure").loc["whole_mse"]
    assert errors["model"] < errors["no_change"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--genes", "E"], "no regulator in this model"),
        (["--genes", "AA"], "Did you mean A"),
        (["--genes", "control"], "names no gene"),
        (["--all", "--toward", "control"], "Give one"),
        (["--toward", "treated"], "no change"),
        (["--toward", "contrl"], "Did you mean control"),
        (["--toward", "control", "--times", "1,2"], "one time"),
        (["--groups", "type"], "--initial"),
        (["--shard", "1/4"], "at most 3"),
    ],
)
def test_bad_options_are_refused(perturb, options, message):
    result = perturb(*options, "-o", "out.tsv")
    assert (result.status, Path("out.tsv").exists()) == (2, False)
    assert message in result.err
