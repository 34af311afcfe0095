import base64
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from phoenix_cli import InputError, build_report, extract_grn, load_model, perturb, predict
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.options.input_files import InputOptions
from phoenix_cli.report import payload
from phoenix_cli.report.payload import NO_VALUE, quantised

MARKUP = '</script><img src=x onerror="window.ran=1"><b>$\\a${{7*7}}%{x}&lt;'


def unpacked(page):
    """The page's data, read as its script reads it."""

    def array(value):
        if "base64" not in value:
            return value
        return np.frombuffer(base64.b64decode(value["base64"]), value["dtype"])

    text = re.search(r'type="application/json">(.*?)</script>', page)[1]
    return json.loads(text, object_hook=array)


def restored(matrix):
    codes = matrix["bytes"].reshape(len(matrix["genes"]), -1)
    low, high = matrix["low"][:, None], matrix["high"][:, None]
    return np.where(codes == NO_VALUE, np.nan, low + codes * (high - low) / (NO_VALUE - 1))


def words(page):
    return " ".join(page[page.index("<main>") : page.index("</main>")].split())


@pytest.fixture(scope="module")
def fitted(stimulus_file):
    return load_model(stimulus_file)


@pytest.fixture(scope="module")
def dataset(stimulus):
    files = (stimulus / f"{name}.tsv" for name in ("counts", "prior", "samples"))
    return load_dataset(*files, InputOptions(inputs=["dose"]))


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
    (column,) = np.flatnonzero((data["fit"]["track"] == 2) & (data["fit"]["time"] == 8))
    counts = predict(fitted, times=[8], condition="mutant")["value"]
    np.testing.assert_allclose(values[:, count + column], np.log2(counts + 1), atol=0.05)


def test_the_edges_and_knock_outs_are_those_of_their_commands(page, fitted):
    data = unpacked(page)
    names, edges = np.array(data["names"]), extract_grn(fitted)
    for end in ("source", "target"):
        assert names[data["edges"][end]].tolist() == edges[end].tolist()
    np.testing.assert_allclose(data["edges"]["score"], edges["probability"], rtol=1e-6)

    assert "in stimulated" in data["knockouts"]["about"]
    row = data["knockouts"]["rows"][0]
    table = perturb(fitted, [names[row["regulator"]]], condition="stimulated").set_index("gene")
    assert row["clear"] == pytest.approx(len(table), abs=1)
    np.testing.assert_allclose(
        row["change"][:3], table["change"][names[row["genes"][:3]]], atol=0.02
    )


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
    assert "support no claim about regulation" in text
    assert "No edge has a probability" in text
    assert "more active:" not in text
    assert "did not support the network" in text
    assert (data["network"], data["knockouts"]) == (None, None)


def test_a_page_without_room_keeps_the_regulators_and_the_genes_asked_for(
    fitted, dataset, monkeypatch
):
    monkeypatch.setattr(payload, "EXPRESSION_VALUES", 5_000)
    quietest = int(dataset.values.var(axis=1).argmin())
    matrix = unpacked(build_report(fitted, dataset, genes=[fitted.genes[quietest]]))["expression"]
    assert len(matrix["bytes"]) <= 5_000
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
    data = unpacked(build_report(branching_file, expression=branching / "cells.h5ad"))
    assert data["flow"]["embedding"] == "t-SNE"
    assert {group["name"] for group in data["flow"]["groups"]} == set(data["fates"]["groups"])
    assert sum(data["fates"]["shares"]) == pytest.approx(1, abs=0.01)


def test_a_model_of_cells_alone_gives_each_times_mean_and_no_single_branch(branching_file):
    data = unpacked(build_report(branching_file))
    assert (len(data["points"]["time"]), len(data["fit"]["time"])) == (6, 0)


def test_the_page_works_offline_in_a_browser_and_names_stay_text(fitted, dataset, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    genes = tuple(gene + MARKUP for gene in fitted.genes)
    conditions = tuple(name + MARKUP for name in fitted.conditions)
    preparation = replace(
        fitted.preparation,
        notes=[MARKUP],
        dropped={"not expressed": ["silent"]},
        aliases={genes[0]: ["Sym1", "Other1"]},
    )
    model = replace(fitted, genes=genes, conditions=conditions, preparation=preparation)
    renamed = tuple(
        replace(each, name=each.name + MARKUP) for each in dataset.experiment.conditions
    )
    samples = tuple(name + MARKUP for name in dataset.experiment.samples)
    experiment = replace(dataset.experiment, conditions=renamed, samples=samples)
    path = tmp_path / "report.html"
    path.write_text(
        build_report(model, replace(dataset, genes=genes, experiment=experiment)), "utf-8"
    )
    edges = extract_grn(model)
    requests, errors = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(path.as_uri())
        page.wait_for_selector("body.drawn", timeout=120_000)
        assert page.locator("#gene-panels .chart").count() == 8
        assert any(
            text.startswith("G122</script><img")
            for text in page.locator("#activity-map text").all_text_contents()
        )
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        lines = page.locator("#gene-panels .js-line")
        assert lines.count() == 8 * 3
        page.locator("#gene-panels .legend button").first.click()
        playwright.expect(lines).to_have_count(8 * 2, timeout=60_000)

        page.fill("#search", "other1")
        assert page.inner_text("#matches button").startswith("Sym1")
        page.fill("#search", "SILENT")
        assert page.inner_text("#matches") == "silent was not fitted: not expressed"
        page.fill("#search", "g122")
        page.press("#search", "Enter")
        assert page.inner_text("#card-name").startswith("G122" + MARKUP)
        dots = page.locator("#card .chart").first.locator(".point")
        assert dots.count() == len(samples)
        targets = edges["target"][edges["source"] == "G122" + MARKUP].replace(genes[0], "Sym1")
        assert page.locator("#card .target .gene").all_text_contents() == targets.tolist()
        page.locator("#card .target .gene").first.click()
        assert "G122" + MARKUP in page.locator("#card .source .gene").all_text_contents()

        assert page.evaluate("window.ran") is None
        assert page.locator("img").count() == 0
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]
    assert errors == []
