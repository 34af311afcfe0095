import base64
import gzip
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli import InputError, build_report, extract_grn, perturb, predict
from phoenix_cli.report import page as rendering
from phoenix_cli.report import payload
from phoenix_cli.report.packing import NO_VALUE, STEADY, packed, quantised

ARMS = {"target": "stimulated", "reference": "control"}


def decoded(text):
    return json.loads(gzip.decompress(base64.b64decode(text)))


def unpacked(page):
    """The page's data, read as its script reads it."""
    return decoded(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])


def restored(matrix):
    codes = np.array([list(base64.b64decode(row)) for row in matrix["rows"]])
    low, reach = (np.array(matrix[key])[:, None] for key in ("low", "range"))
    return np.where(codes == NO_VALUE, np.nan, low + codes * reach / (NO_VALUE - 1))


def summary(page):
    text = page[page.index('<ul id="summary">') : page.index('<p class="replies">')]
    return " ".join(re.sub("<[^>]*>", "", text).split())


def words(page):
    return " ".join(page[page.index("<main>") : page.index("</main>")].split())


@pytest.fixture(scope="module")
def page(fitted, dataset):
    return build_report(fitted, dataset)


def test_a_byte_keeps_a_value_to_half_a_step_of_its_row():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(20, 30)) * generator.lognormal(0, 3, (20, 1))
    values[0], values[1], values[2, 5] = 7, np.nan, np.nan
    back = restored(quantised(np.arange(20), values))
    assert (np.isnan(back) == np.isnan(values)).all()
    steps = np.nan_to_num(np.fmax.reduce(values, 1) - np.fmin.reduce(values, 1)) / 254
    assert (np.nan_to_num(np.abs(back - values)) <= 0.501 * steps[:, None]).all()


def test_packing_keeps_close_times_apart_and_tells_steady_states_from_gaps():
    table = pd.DataFrame({"time": [2020.25, 2020.5, np.inf], "fdr": [1.23456e-200, np.nan, 1.0]})
    assert decoded(packed(table)) == {
        "time": [2020.25, 2020.5, STEADY],
        "fdr": [1.235e-200, None, 1],
    }


def test_the_page_holds_the_samples_and_the_forecasts_of_predict(page, fitted, dataset):
    data = unpacked(page)
    values, count = restored(data["expression"]), len(data["points"]["name"])
    assert data["points"]["name"] == list(dataset.experiment.samples)
    np.testing.assert_allclose(values[:, :count], dataset.values, atol=0.03)

    names = [track["name"] for track in data["tracks"]]
    assert names == ["control", "stimulated", "mutant"]
    assert [names[n] for n in data["points"]["track"]] == [
        sample.split("_")[0] for sample in data["points"]["name"]
    ]
    (column,) = pd.DataFrame(data["fit"]).query("track == 2 and time == 8").index
    counts = predict(fitted, times=[8], condition="mutant")["value"]
    np.testing.assert_allclose(values[:, count + column], np.log2(counts + 1), atol=0.05)


def test_the_edges_and_knock_outs_are_those_of_their_commands(page, fitted):
    data = unpacked(page)
    names, edges = np.array(data["names"]), extract_grn(fitted)
    for end in ("source", "target"):
        assert names[data["edges"][end]].tolist() == edges[end].tolist()
    np.testing.assert_allclose(data["edges"]["score"], edges["probability"], rtol=1e-3)

    assert "in stimulated" in data["knockouts"]["about"]
    row = data["knockouts"]["rows"][0]
    table = perturb(fitted, [names[row["regulator"]]], condition="stimulated").set_index("gene")
    assert row["clear"] == pytest.approx(len(table), abs=1)
    np.testing.assert_allclose(
        row["change"][:3], table["change"][names[row["genes"][:3]]], atol=0.02
    )


def test_a_comparison_holds_the_whole_tables_of_diff_grn(page, fitted):
    data = unpacked(page)
    first, names = data["comparisons"][0], np.array(data["names"])
    assert first["name"] == "stimulated against control"
    for part, expected in {
        "genes": phoenix_cli.diff_genes(fitted, **ARMS)[["gene", "change", "fdr"]],
        "regulators": phoenix_cli.diff_grn(fitted, **ARMS)[["gene", "activity_change", "share"]],
    }.items():
        found = pd.DataFrame(first[part]).assign(gene=names[first[part]["gene"]])[expected.columns]
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3)
    peaks = np.abs(first["courses"]["activity"]).max(1)
    drawn = first["regulators"]["activity_change"][: len(peaks)]
    np.testing.assert_allclose(peaks, np.abs(drawn), rtol=1e-3)


def test_the_summary_names_the_drivers_and_each_arm_is_put_in_words(page):
    assert summary(page).startswith("stimulated against control: G122 switched on by time 0.5 (")
    arms = dict(zip(*unpacked(page)["arms"].values(), strict=True))
    times = "3 samples at each of 6 times from time 0 to time 8"
    assert arms["control"] == f"{times}, with no gene perturbed, given no dose"
    assert arms["mutant"] == f"{times}, with G122 knocked out, given dose at 10"


def test_without_replicates_the_largest_changes_come_first(branching_file):
    page = build_report(branching_file)
    data = unpacked(page)
    genes = data["comparisons"][0]["genes"]
    assert (np.diff(np.abs(genes["change"])) <= 0).all()
    assert f"the largest changes are of {data['names'][genes['gene'][0]]}," in summary(page)


def test_a_page_that_is_too_large_keeps_its_first_comparisons_whole(fitted, dataset, monkeypatch):
    monkeypatch.setattr(payload, "COMPARED_ROWS", 700)
    monkeypatch.setattr(payload, "CUT_ROWS", 60)
    full = build_report(fitted, dataset)
    assert all(each["whole"] for each in unpacked(full)["comparisons"])
    monkeypatch.setattr(rendering, "LARGEST_PAGE", len(full.encode()))
    smaller = build_report(fitted, dataset)
    *whole, cut = unpacked(smaller)["comparisons"]
    assert len(smaller) < len(full)
    assert [len(each["genes"]["gene"]) for each in whole] == [200, 200]
    assert (cut["whole"], len(cut["genes"]["gene"])) == (False, 15)


def test_findings_and_verdicts_lead_and_methods_and_checks_end(page):
    text = words(page)
    parts = ["stimulated against control", "Does it forecast?", "<h2", "Gibbs", "Size factors"]
    assert sorted(parts, key=text.index) == parts


def test_the_command_draws_the_genes_asked_for_and_needs_no_expression(
    phoenix, stimulus_file, tmp_path
):
    assert phoenix("report", stimulus_file, "--genes", "g190,G141", "-o", "page.html").status == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    data = unpacked(page)
    assert [data["names"][gene] for gene in data["featured"]] == ["G190", "G141"]
    assert set(data["points"]["name"]) == {"Mean"}
    assert "Dots are means of replicates" in page


def test_files_give_the_page_that_the_fits_dataset_gives(page, stimulus_file, stimulus):
    files = {"expression": stimulus / "counts.tsv", "samples": stimulus / "samples.tsv"}
    assert words(build_report(stimulus_file, **files)) == words(page)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"genes": "G190,nothing"}, "nothing"),
        ({"genes": [f"G{number:03}" for number in range(1, 80)]}, "at most 60"),
        ({"samples": "samples.tsv"}, "--expression"),
        ({"dataset": "counts.tsv"}, "expression="),
    ],
)
def test_bad_requests_are_refused(fitted, arguments, message):
    with pytest.raises(InputError, match=message):
        build_report(fitted, **arguments)


def test_a_fit_that_supports_nothing_offers_no_findings_on_regulators(fitted):
    failed = replace(
        fitted.validation,
        beats_baselines=False,
        beats_simple_baselines=False,
        regulation_supported=False,
    )
    page = build_report(replace(fitted, validation=failed))
    data, text = unpacked(page), words(page)
    assert "support no claim about the wiring" in text
    assert "No edge has a probability" in text
    assert "switched" not in summary(page)
    assert "did not support the network" in text
    assert (data["network"], data["knockouts"]) == (None, None)


def test_a_page_without_room_keeps_the_regulators_and_the_genes_asked_for(
    fitted, dataset, monkeypatch
):
    monkeypatch.setattr(payload, "EXPRESSION_VALUES", 5_000)
    quietest = int(dataset.values.var(axis=1).argmin())
    matrix = unpacked(build_report(fitted, dataset, genes=[fitted.genes[quietest]]))["expression"]
    assert restored(matrix).size <= 5_000
    measured = fitted.regulators[fitted.regulators < len(fitted.genes)]
    assert {quietest, *measured} <= set(matrix["genes"])


def test_cultures_from_different_starts_are_each_forecast(model_file, data):
    files = {"expression": data / "expression.tsv", "samples": data / "samples.tsv"}
    packed = unpacked(build_report(model_file, **files))
    points, fit = (pd.DataFrame(packed[part]) for part in ("points", "fit"))
    values = restored(packed["expression"])
    pairs = points.reset_index().merge(fit.reset_index(), on=["track", "time"])
    assert len(pairs) == 6 * 5
    errors = values[:, pairs["index_x"]] - values[:, len(points) + pairs["index_y"]]
    assert errors.var() < values[:, : len(points)].var(axis=1).mean() / 4


@pytest.mark.parametrize("kind", ["full", "paper"])
def test_a_model_of_format_1_is_reported_as_what_it_is(root, kind):
    model, bulk = (
        root / f"tests/io/stored_models/format1_{kind}.safetensors",
        root / "test_data/bulk",
    )
    assert "phoenix 0.1.0" in words(build_report(model))
    page = build_report(model, expression=bulk / "counts.tsv", samples=bulk / "samples.tsv")
    assert "Gibbs" not in words(page)
    assert np.isfinite(restored(unpacked(page)["expression"])).all()


def test_cells_get_their_flow_on_the_files_embedding_and_their_fates(branching_file, branching):
    page = build_report(branching_file, expression=branching / "cells.h5ad")
    data = unpacked(page)
    assert data["flow"]["embedding"] == "t-SNE"
    assert {group["name"] for group in data["flow"]["groups"]} == set(data["fates"]["groups"])
    assert sum(data["fates"]["shares"]) == pytest.approx(1, abs=0.01)
    table = pd.DataFrame(data["fates"]["table"])
    assert table["change"].abs().is_monotonic_decreasing
    worst = table.loc[table["change"].idxmin()]
    sentence = f"{worst['group']}, [^.]* without {data['names'][worst['regulator']]} "
    assert re.search(sentence, summary(page))


def test_a_model_of_cells_alone_gives_each_times_mean_and_no_single_branch(branching_file):
    data = unpacked(build_report(branching_file))
    assert (len(data["points"]["time"]), len(data["fit"]["time"])) == (6, 0)
