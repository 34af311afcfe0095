"""Awkward but valid data, taken through the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from tests.inputs.small_inputs import expression, prior, sheet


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
