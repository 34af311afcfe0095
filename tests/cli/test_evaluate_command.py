from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import phoenix_cli


@pytest.fixture
def evaluate(phoenix):
    return lambda *arguments: phoenix("evaluate", *arguments).table().set_index("measure")


@pytest.mark.parametrize("pairs", [[], ["--all-pairs"]])
def test_a_model_and_its_exported_table_score_alike(phoenix, evaluate, model_file, data, pairs):
    truth = ["--truth", data / "truth.tsv", *pairs]
    from_model = evaluate(model_file, *truth, "--plot", "scores.pdf")
    phoenix("extract-grn", model_file, "--all", "-o", "edges.parquet")
    with_prior = evaluate("edges.parquet", *truth, "--prior", data / "prior.tsv")
    pd.testing.assert_frame_equal(with_prior, from_model)
    from_column = evaluate("edges.parquet", *truth)
    pd.testing.assert_frame_equal(
        from_column.drop("sign_accuracy"), from_model.drop("sign_accuracy")
    )
    assert from_model.network.ap > from_model.prior.ap > from_model.chance.ap
    assert Path("scores.pdf").read_bytes().startswith(b"%PDF")


def test_a_model_is_scored_on_its_whole_ranking_with_unmeasured_sources(
    phoenix, evaluate, stimulus_file, stimulus
):
    truth = pd.read_csv(stimulus / "truth.tsv", sep="\t")
    phoenix("extract-grn", stimulus_file, "--all", "-o", "edges.parquet")
    edges = pd.read_parquet("edges.parquet").merge(truth, "left", ["source", "target"])
    edges = edges[edges.source.isin(truth.source)]
    expected = average_precision_score(edges.weight_y.notna(), edges.score)
    for subject in (stimulus_file, "edges.parquet"):
        found = evaluate(subject, "--truth", stimulus / "truth.tsv")
        assert found.network.ap == pytest.approx(expected)


def test_knock_outs_are_scored_in_the_arm_that_is_named(evaluate, stimulus_file, stimulus):
    known = stimulus / "test_knockouts.tsv"
    options = ["--condition", "stimulated", "--per-knockout", "each.tsv", "--plot", "scores.png"]
    table = evaluate(stimulus_file, "--knockouts", known, *options)
    assert table.model.mse < table.no_change.mse
    each = pd.read_csv("each.tsv", sep="\t")
    assert each.query("measure == 'r'").model.mean() == pytest.approx(table.model.r)


def test_a_short_table_is_charged_for_the_edges_that_it_misses(phoenix, evaluate):
    Path("truth.tsv").write_text("source\ttarget\nA\tB\nA\tC\nA\tD\nA\tUNMEASURED\n")
    Path("found.tsv").write_text("TF\ttarget\timportance\nA\tB\t3\nB\tC\t2\nA\tB\t1\nA\tE\t2\n")
    assert "--genes" in phoenix("evaluate", "found.tsv", "--truth", "truth.tsv").err
    # From A: B is first and right; E is wrong; the rest tie with 4 right among all 5.
    assert evaluate("found.tsv", "--truth", "truth.tsv").network.ap == pytest.approx(1 / 4 + 3 / 5)
    measured = evaluate("found.tsv", "--truth", "truth.tsv", "--genes", "A,B,C,D,E,F,G")
    assert measured.network.ap == pytest.approx(1 / 3 + 2 / 3 * 3 / 6)


def test_forecast_errors_match_those_worked_out_from_predict(evaluate, model, model_file, data):
    values = pd.read_csv(data / "test_expression.tsv", sep="\t", index_col=0)
    values = values.drop(columns="new2_t3")  # one series on another time grid
    values.loc["G03", "new1_t9"] = np.nan
    sheet = pd.read_csv(data / "test_samples.tsv", sep="\t").query("sample != 'new2_t3'")
    values.to_csv("values.csv")
    sheet.to_csv("sheet.csv", index=False)
    options = ["--expression", "values.csv", "--samples", "sheet.csv", "--per-gene", "genes.csv"]
    table = evaluate(model_file, *options)

    series = sheet.groupby("trajectory")[["sample", "time"]]
    later = sheet[sheet.time > 0]
    observed = values[later["sample"]].to_numpy()
    known = ~np.isnan(observed)
    for horizon, origins in {"step": series.shift(), "whole": series.transform("first")}.items():
        origins = origins.loc[later.index]
        forecast = np.column_stack(
            [
                phoenix_cli.predict(model, values[[start]], [wait]).value
                for start, wait in zip(origins["sample"], later.time - origins.time, strict=True)
            ]
        )
        methods = forecast, values[origins["sample"]].to_numpy(), model.scaling.means[:, None]
        errors = [np.nanmean((method - observed) ** 2) for method in methods]
        found = table.loc[f"{horizon}_mse", ["model", "no_change", "gene_mean"]]
        np.testing.assert_allclose(found, errors, rtol=0.01)
        r2 = np.corrcoef(forecast[known], observed[known])[0, 1] ** 2
        assert table.model[f"{horizon}_r2"] == pytest.approx(r2, rel=1e-3)
    per_gene = pd.read_csv("genes.csv").query("measure == 'whole_mse'")
    np.testing.assert_allclose(per_gene.model, np.nanmean((forecast - observed) ** 2, 1), atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [[], ["--truth", "a", "--expression", "b"], ["--truth", "a", "--times", 1], ["--times", 1]],
)
def test_exactly_one_mode_is_needed(phoenix, model_file, options):
    result = phoenix("evaluate", model_file, *options)
    assert (result.status, "Give either" in result.err) == (2, True)
