"""The report in Chromium, used as its readers use it."""

import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli import build_report, extract_grn
from phoenix_cli.io.tables import read_table
from phoenix_cli.report import gathering
from phoenix_cli.report.selection import DOWN, PALETTE, UP

MARKUP = '</script><img src=x onerror="window.ran=1"><b>$\\a${{7*7}}%{x}&lt;~#+'
RENAMED = {
    "G122": "G122" + MARKUP,  # the first driver
    "G001": "STAP1",
    "G002": "IL2",
    "G003": "Myc",
    "G004": "SEPT2",
    "G005": "=1+1",
    "G006": "2310009E13",
    "G007": "TGFB1",
}
DRIVER, ARMS = RENAMED["G122"], {"target": "stimulated", "reference": "control"}
FIRST, SECOND = "stimulated against control", f"mutant{MARKUP} against stimulated"
FILL = re.compile(r"([\d.]+ [\d.]+ [\d.]+) rg")  # how a PDF sets a colour
GENES = "#comparison .table:has-text('Genes, the clearest')"


@pytest.fixture(scope="module")
def awkward(fitted):
    genes = tuple(RENAMED.get(gene, gene) for gene in fitted.genes)
    conditions = tuple(name.replace("mutant", "mutant" + MARKUP) for name in fitted.conditions)
    preparation = replace(
        fitted.preparation,
        notes=[MARKUP],
        dropped={"not expressed": ["TAP1"]},
        aliases={"G009": ["Sym1", "Other1"]},
    )
    return replace(fitted, genes=genes, conditions=conditions, preparation=preparation)


@pytest.fixture(scope="module")
def text(awkward, dataset):
    pairs = zip(dataset.experiment.conditions, awkward.conditions, strict=True)
    experiment = replace(
        dataset.experiment,
        conditions=tuple(replace(each, name=name) for each, name in pairs),
        samples=tuple(name + MARKUP for name in dataset.experiment.samples),
    )
    return build_report(awkward, replace(dataset, genes=awkward.genes, experiment=experiment))


def card_of(page, name):
    """Wait until this gene's card is open, or none is."""
    page.wait_for_function(
        """name => name ? card.open && document.getElementById("card-name").firstChild.data === name
                        : !card.open && !location.hash.includes("gene=")""",
        arg=name,
    )


def look_up(page, typed):
    page.fill("#search", typed)
    page.press("#search", "Enter")


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_names_stay_text_and_a_card_holds_a_genes_data(opened, text, awkward, dataset):
    page = opened(text)
    assert page.locator("#gene-panels .chart").count() == 8
    lines = page.locator("#gene-panels .js-line")
    assert lines.count() == 8 * 3
    page.locator("#gene-panels > .legend button").first.click()
    assert lines.count() == 8 * 2

    page.locator("#activity-map a", has_text="G122</script>").click()
    card_of(page, DRIVER)
    assert page.locator("#card .chart").first.locator(".point").count() == dataset.values.shape[1]
    edges = extract_grn(awkward).query("source == @DRIVER")
    targets = page.locator("#card .target .gene")
    assert targets.all_text_contents() == edges["target"].replace("G009", "Sym1").tolist()
    target = edges["target"].iloc[0]
    targets.first.click()
    card_of(page, target)
    assert DRIVER in page.locator("#card .source .gene").all_text_contents()
    expected = phoenix_cli.diff_genes(awkward, **ARMS).set_index("gene").loc[target]
    name, change, _, fdr = page.locator("#card tbody tr").first.locator("td").all_inner_texts()[:4]
    assert name == FIRST
    assert float(change) == pytest.approx(expected["change"], rel=0.05)
    assert float(fdr) == pytest.approx(expected["fdr"], rel=0.5, abs=0)
    page.click("#close")
    card_of(page, None)
    page.locator("#rings a", has_text="G122</script>").click()
    card_of(page, DRIVER)
    assert page.evaluate("window.ran") is None
    assert page.locator("img").count() == 0


def test_search_opens_the_gene_that_was_meant_and_no_other(opened, text):
    page = opened(text)
    for typed, name in {"IL-2": "IL2", "c-myc": "Myc", "TGF-β1": "TGFB1", "other1": "Sym1"}.items():
        look_up(page, typed)
        card_of(page, name)
        page.keyboard.press("Escape")
        card_of(page, None)
    look_up(page, "TAP1")
    card_of(page, "TAP1")
    assert "dropped before the fit: not expressed" in page.inner_text("#card-body")
    page.click("#close")
    card_of(page, None)
    look_up(page, "TAP")
    assert "gene=" not in page.url
    assert page.locator("#matches a").all_inner_texts() == ["TAP1 was not fitted", "STAP1"]
    page.fill("#search", "TGBF1")
    assert re.fullmatch(r"No gene is called TGBF1\..*TGFB1\s*", page.inner_text("#matches"), re.S)


def test_addresses_reopen_a_gene_and_a_comparison_and_back_returns(opened, text):
    page = opened(text)
    page.select_option("#choice", SECOND)
    comparison = page.url[page.url.index("#") :]
    page.locator("#summary a.gene").first.click()
    card_of(page, DRIVER)
    gene = page.url[page.url.index("#") :]
    target = page.locator("#card .target .gene").first
    name = target.inner_text()
    target.click()
    card_of(page, name)
    page.go_back()
    card_of(page, DRIVER)
    page.go_back()
    card_of(page, None)
    assert page.input_value("#choice") == SECOND
    page.go_back()
    page.wait_for_function("name => choice.value === name", arg=FIRST)

    again = opened(text, f"{comparison}&{gene[1:]}")
    card_of(again, DRIVER)
    assert again.input_value("#choice") == SECOND
    assert f"with {DRIVER} knocked out" in again.inner_text("#comparison .arms")


def test_a_table_sorts_filters_copies_and_downloads_whole(opened, text, awkward, tmp_path):
    page = opened(text)
    table, expected = page.locator(GENES), phoenix_cli.diff_genes(awkward, **ARMS)
    differing = expected[expected["fdr"] < 0.05]
    shown = table.locator("tbody td:first-child")
    assert shown.all_inner_texts() == differing["gene"].replace("G009", "Sym1").tolist()

    name, content = downloaded(page, table.get_by_text("CSV"))
    assert name == "Genes_stimulated_against_control.csv"
    saved = pd.read_csv(io.BytesIO(content), encoding="utf-8-sig", dtype={"Gene ID": str})
    guarded = {each: f"'{each}" for each in ("SEPT2", "=1+1", "2310009E13")}
    assert saved["Gene ID"].tolist() == expected["gene"].replace(guarded).tolist()
    np.testing.assert_allclose(saved["log2 fold change"], expected["change"], rtol=1e-3)
    np.testing.assert_allclose(saved["FDR"], expected["fdr"], rtol=1e-3)
    (tmp_path / name).write_bytes(content)
    assert set(guarded) <= set(read_table(tmp_path / name, "The table").text(1))

    table.get_by_role("button", name="Sort by log2 fold change").click()
    assert shown.first.inner_text() == differing.sort_values("change")["gene"].iloc[0]
    copied = table.evaluate(
        """table => {
            getSelection().selectAllChildren(table.querySelector("tbody"));
            const event = new ClipboardEvent("copy", {clipboardData: new DataTransfer()});
            document.dispatchEvent(event);
            return event.clipboardData.getData("text/plain");
        }"""
    )
    _, *rows = csv.reader(io.StringIO(copied), delimiter="\t")
    assert [float(row[2]) for row in rows] == pytest.approx(sorted(differing["change"]), rel=1e-3)
    assert any("; " in row[-1] for row in rows)

    table.get_by_placeholder("Filter").fill("il-2")
    assert shown.all_inner_texts() == ["IL2"]
    assert page.locator("table").count() == page.locator(".table:has(.tools)").count()


def test_a_saved_figure_has_its_title_legend_and_own_name(opened, text):
    page = opened(text, "#gene=IL2")
    name, content = downloaded(page, page.locator("#card figure").first.get_by_text("SVG"))
    assert name == "Expression_of_IL2.svg"
    words = " ".join(ElementTree.fromstring(content).itertext())
    for part in ("Expression of IL2", "Dots are samples", "stimulated", "mutant</script><img"):
        assert part in words
    page.click("#close")
    drivers = page.locator("#comparison figure").first
    _, content = downloaded(page, drivers.get_by_text("SVG"))
    assert b"its own mRNA" in content and FIRST.encode() in content and b"href" not in content
    assert downloaded(page, drivers.get_by_text("PNG"))[1].startswith(b"\x89PNG")
    page.evaluate("() => { window.names = []; Plotly.downloadImage = (_, o) => names.push(o) }")
    page.locator("main figcaption button", has_text="SVG").evaluate_all(
        "l => l.map(b => b.click())"
    )
    names = [each["filename"] for each in page.evaluate("names")]
    assert len(set(names)) == len(names) == page.locator("main .chart").count()


def test_print_keeps_the_card_every_row_and_the_colours(opened, text, awkward):
    pypdf = pytest.importorskip("pypdf")
    page = opened(text)
    page.locator(GENES).get_by_role("checkbox").uncheck()
    look_up(page, "IL2")
    card_of(page, "IL2")
    width = page.locator("#activity-map .main-svg").first.bounding_box()["width"]
    sheets = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    texts = [sheet.extract_text() for sheet in sheets]
    assert texts[0].startswith("IL2") and "Expression" in texts[0]
    appendix = re.search(r"Appendix\. Genes.*?Appendix", "\n".join(texts), re.S)[0]
    assert all(gene in appendix for gene in awkward.genes if gene not in (DRIVER, "G009"))

    (heatmap,) = (n for n, each in enumerate(texts) if "The regulators that vary most" in each)
    assert "Activity, less its mean" in texts[heatmap]  # its scale is not cut off
    painted = sheets[0].get_contents().get_data().decode("latin-1")
    fills = {tuple(round(255 * float(x)) for x in each.split()) for each in FILL.findall(painted)}
    assert {tuple(bytes.fromhex(colour[1:])) for colour in PALETTE[:3]} <= fills
    for each in texts:  # a small chart has its name and its legend on its own sheet
        assert each.count("log2 normalised counts") <= len(re.findall("● ?control", each))

    card_of(page, "IL2")
    assert page.evaluate("card.matches(':modal')") and not page.inner_text("#appendix")
    assert page.locator("#activity-map .main-svg").first.bounding_box()["width"] == width


def test_on_a_phone_a_swipe_scrolls_and_a_link_shows_its_heading(opened, text):
    page = opened(text, viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.locator("nav a", has_text="Activities").click()
    header = page.locator("header").bounding_box()
    assert 0 <= page.locator("#activities").bounding_box()["y"] - header["height"] < 30
    box, before = page.locator("#activity-map .chart").bounding_box(), page.evaluate("scrollY")
    session, y = page.context.new_cdp_session(page), box["y"] + 200
    for kind, rise in [("Start", 0), ("Move", 50), ("Move", 100), ("Move", 150), ("End", None)]:
        points = [] if rise is None else [{"x": 200, "y": y - rise}]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.wait_for_function("before => scrollY > before + 50", arg=before, timeout=10_000)


def test_an_edge_of_unknown_sign_ends_in_neither_arrow_nor_bar(opened, fitted, monkeypatch):
    edges = gathering._edges(fitted)
    edges.loc[::3, "weight"] = 0
    monkeypatch.setattr(gathering, "_edges", lambda model: edges)
    traces = opened(build_report(fitted)).locator("#rings .chart").evaluate("chart => chart.data")
    ends = {
        each["line"]["color"]: "markers" in each["mode"] and each["marker"]["symbol"]
        for each in traces
    }
    assert (ends.pop(UP), ends.pop(DOWN), *ends.values()) == ("arrow", "line-ew", False)


def test_cells_lead_with_fates_whose_names_and_legend_can_be_clicked(
    opened, branching_file, branching
):
    page = opened(build_report(branching_file, expression=branching / "cells.h5ad"))
    flow, fates = page.locator("#overview figure").all()
    cells = flow.locator(".point").count()
    flow.locator(".legend button").first.click()
    assert 0 < flow.locator(".point").count() < cells
    label = fates.locator(".ytick a").first
    name = label.text_content()
    label.click()
    card_of(page, name)
