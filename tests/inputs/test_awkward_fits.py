"""Awkward but valid data, taken through the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.api.inputs import load_edges
from phoenix_cli.errors import InputError
from tests.inputs.small_inputs import experiment, expression, prior, sheet


def test_three_genes_and_four_times_run_through_every_command(phoenix):
    Path("tiny.csv").write_text("gene,0,1,2,4\nNA,.1,.4,.6,.7\n007,.9,.6,.5,.45\nC,.2,.2,.3,.5\n")
    Path("edges.csv").write_text("NA,007\nNA,C\n")
    Path("sets.gmt").write_text("pair\t\tNA\tC\nother\t\t007\tC\n")
    model = "tiny.safetensors"
    for command in (
        "fit tiny.csv --report report.html",
        f"influence {model} -o scores.tsv",
        "pathways scores.tsv --gene-sets sets.gmt --min-size 2",
        f"diff-grn {model} {model}",
        f"evaluate {model} --truth edges.csv",
        f"evaluate {model} --expression tiny.csv",
    ):
        result = phoenix(*command.split())
        assert result.status == 0, result.err
    assert set(phoenix("extract-grn", model, "--all").table()["target"]) == {"NA", "007", "C"}
    forecast = phoenix("predict", model, "--initial", "tiny.csv", "--times", "1").table()
    assert len(forecast) == 12
    assert np.isfinite(forecast["value"]).all()


@pytest.fixture(scope="module")
def gappy():
    """Decay towards 5 on two grids, with a failed sample, a blank cell and two flat genes."""
    samples = pd.concat([sheet(["r1", "r2", "r3"]), sheet(["r4"], [0, 3, 5])])
    starts = expression(["r1", "r2", "r3", "r4"])[samples["trajectory"]]
    table = 5 + (starts - 5) * np.exp(-samples["time"].to_numpy() / 3)
    table = table.set_axis(list(samples["sample"]), axis=1).drop(columns="r2_1h")
    table.loc["ZERO"], table.loc["FLAT"], table.loc["MYC", "r1_2h"] = 0, 3.25, np.nan
    return table, samples, phoenix_cli.fit(table, prior(), samples, device="cpu")


def test_gaps_leave_forecasts_finite_and_constant_genes_constant(gappy):
    table, _, model = gappy
    forecast = phoenix_cli.predict(model, table, times=[1, 50]).set_index("gene")["value"]
    assert np.isfinite(forecast).all()
    np.testing.assert_allclose(forecast["ZERO"], 0, atol=1e-5)
    np.testing.assert_allclose(forecast["FLAT"], 3.25, atol=1e-5)


def test_another_time_unit_gives_the_same_network_with_rescaled_rates(gappy):
    table, samples, model = gappy
    minutes = phoenix_cli.fit(
        table, prior(), samples.assign(time=60 * samples["time"]), device="cpu"
    )
    first, second = (phoenix_cli.extract_grn(each, all_pairs=True) for each in (model, minutes))
    pd.testing.assert_frame_equal(
        first.assign(weight=first["weight"] / 60), second, check_dtype=False
    )


def test_pure_noise_does_not_beat_the_baselines(phoenix):
    expression(sheet([f"r{number}" for number in range(12)])["sample"]).to_csv("noise.csv")
    assert phoenix("fit", "noise.csv", "--metrics", "metrics.json").status == 0
    assert json.loads(Path("metrics.json").read_text())["validation"]["beats_baselines"] is False


def test_a_design_that_the_paper_s_model_cannot_take_is_refused_and_not_flattened():
    table, samples = experiment()
    with pytest.raises(InputError, match="knows no conditions"):
        phoenix_cli.fit(table, None, samples.drop(columns="number"), model="paper")


def test_no_output_takes_the_place_of_other_work(phoenix):
    Path("e.csv").write_text("gene,wt_0h,wt_1h,ko_0h,ko_1h\nA,.1,.4,.1,.7\nB,.9,.6,.9,.4\n")
    for condition in ("wt", "ko", "wt"):
        assert phoenix("fit", "e.csv", "--condition", condition).status == 0
    models = {path.name: phoenix_cli.load_model(path) for path in Path().glob("*.safetensors")}
    found = {name: model.preparation.condition for name, model in models.items()}
    assert found == {"e.safetensors": "wt", "e.ko.safetensors": "ko"}

    Path("mine.tsv").write_text("gene\tscore\nA\t1\n")
    Path("e.ko.safetensors").rename("model")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "no model" in phoenix("fit", "e.csv", "--condition", "wt", "-o", "mine.tsv").err
    assert "no model" in phoenix("merge", "model", "-o", "mine.tsv").err
    assert "replace a model" in phoenix("extract-grn", "e.safetensors", "-o", "model").err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_that_look_like_formulas_are_text_in_a_csv_and_come_back(phoenix):
    genes = ["=1+1", "'=2", "-2+3", "@A"]
    expression(genes=genes).to_csv("e.tsv", sep="\t")
    phoenix("fit", "e.tsv")
    for part in "12":
        phoenix("influence", "e.safetensors", "--shard", f"{part}/2", "-o", f"{part}.csv")
    assert set(phoenix("merge", "1.csv", "2.csv").table()["gene"]) == set(genes)
    phoenix("extract-grn", "e.safetensors", "--format", "beeline", "--all", "-o", "edges.csv")
    assert all(line[0] == "'" for line in Path("edges.csv").read_text().splitlines()[1:])
    assert load_edges("edges.csv").names("source") == sorted(genes)


def test_times_to_forecast_may_have_units(phoenix):
    expression().to_csv("e.csv")
    phoenix("fit", "e.csv")
    result = phoenix("predict", "e.safetensors", "--initial", "e.csv", "--times", "30min,4")
    assert set(result.table()["time"]) == {0.5, 4}
    assert "the model's unit, h: 0.5, 4" in result.err


def test_a_design_of_steady_states_alone_is_fitted():
    table, samples = experiment(arms=("WT", "G001", "G002"), times=(2,))
    samples = samples[["sample"]].assign(time="steady", perturbation=samples["arm"])
    model = phoenix_cli.fit(table, None, samples, device="cpu")
    assert len(model.arms) == 3 and len(model.members) == 3
