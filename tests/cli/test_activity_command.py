import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.expression import sparse_cells as cells


@pytest.fixture(scope="module")
def truth(stimulus):
    return pd.read_csv(stimulus / "test_activity.tsv", sep="\t", index_col=0).clip(-3, 3)


@pytest.fixture(scope="module")
def counts(stimulus):
    return pd.read_csv(stimulus / "counts.tsv", sep="\t", index_col=0)


def wide(table, *columns):
    return table.pivot(index="regulator", columns=list(columns), values="activity")


def test_by_condition_and_time_it_follows_the_truth(
    phoenix, stimulus, stimulus_file, truth, tmp_path
):
    table = phoenix("activity", stimulus_file, "--plot", "heat.svg").table()
    assert list(table.columns) == [
        "regulator",
        "condition",
        "time",
        "activity",
        "se",
        "sign_from",
        "mrna",
    ]
    sheet = pd.read_csv(stimulus / "samples.tsv", sep="\t", index_col=0)
    means = truth.T.groupby([sheet["condition"], sheet["time"]]).mean().T
    found = wide(table, "condition", "time")
    assert set(found.columns) == set(means.columns)
    assert found.corrwith(means, axis=1).mean() > 0.8
    assert (table["se"] > 0).all()
    assert (found["control", 0] == found["stimulated", 0]).all()
    assert "G122" in (tmp_path / "heat.svg").read_text()
    one = phoenix("activity", stimulus_file, "--condition", "Mutant").table()
    assert set(one["condition"]) == {"mutant"}


@pytest.mark.parametrize("with_sheet", [True, False])
def test_by_sample_it_follows_the_truth(phoenix, stimulus, stimulus_file, truth, with_sheet):
    sheet = ["--samples", stimulus / "samples.tsv"] * with_sheet
    given = ["--expression", stimulus / "counts.tsv", *sheet, "--plot", "heat.svg"]
    table = phoenix("activity", stimulus_file, *given).table()
    assert list(table.columns[:3]) == ["regulator", "sample", "activity"]
    r = wide(table, "sample").corrwith(truth, axis=1)
    assert r.mean() > 0.8
    assert r[table.loc[table["sign_from"] != "none", "regulator"]].min() > 0


def test_a_sample_is_read_alike_whatever_comes_with_it(stimulus_file, counts, monkeypatch):
    together = wide(phoenix_cli.activity(stimulus_file, counts), "sample")
    monkeypatch.setattr(cells, "DENSE_VALUES", 2 * len(counts))
    some = wide(phoenix_cli.activity(stimulus_file, counts.iloc[::-1, 3:10]), "sample")
    np.testing.assert_allclose(some, together[some.columns], atol=0.02)


def test_cells_get_activities_by_time_and_one_by_one(phoenix, branching, branching_file):
    assert phoenix("activity", branching_file).table()["time"].nunique() > 2
    table = phoenix("activity", branching_file, "--expression", branching / "cells.h5ad").table()
    assert table["sample"].nunique() > 100
    assert np.isfinite(table["activity"]).all()


@pytest.mark.parametrize("name", ["format1_full", "format1_paper"])
def test_a_model_without_activities_gives_its_mrna_or_says_why_not(phoenix, root, name):
    folder = root / "tests" / "io" / "stored_models"
    refused = phoenix("activity", folder / f"{name}.safetensors")
    assert (refused.status, refused.out) == (2, "")
    assert "--expression" in refused.err
    result = phoenix(
        "activity", folder / f"{name}.safetensors", "--expression", folder / "start.tsv"
    )
    assert "its own mRNA" in result.err
    assert np.isfinite(result.table()["activity"]).all()


def test_a_sheet_without_expression_is_refused(phoenix, stimulus, stimulus_file):
    result = phoenix("activity", stimulus_file, "--samples", stimulus / "samples.tsv")
    assert (result.status, result.out) == (2, "")


@pytest.mark.parametrize("command", ["activity", "diff-grn --target mutant --reference control"])
def test_reading_the_model_needs_no_torch(stimulus_file, command):
    script = (
        "import sys; from phoenix_cli.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "assert 'torch' not in sys.modules"
    )
    arguments = [sys.executable, "-c", script, *command.split(), stimulus_file]
    subprocess.run(arguments, check=True, capture_output=True)
