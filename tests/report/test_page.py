import shutil
from dataclasses import replace

import pytest

from phoenix_cli import build_report
from phoenix_cli.api.inputs import load_dataset

MARKUP = '</script><img src=x onerror="window.ran=1">$\\a${{7*7}}'


@pytest.fixture(scope="module")
def dataset(data):
    return load_dataset(data / "expression.tsv", data / "prior.tsv", data / "samples.tsv")


@pytest.fixture(scope="module")
def marked_up_page(model, dataset):
    """The report of a fit in which every name that a user chose holds markup."""
    genes = tuple(gene + MARKUP for gene in model.genes)
    preparation = replace(
        model.preparation, condition=MARKUP, notes=[MARKUP], dropped={"not expressed": [MARKUP]}
    )
    return build_report(
        replace(model, genes=genes, preparation=preparation),
        replace(dataset, genes=genes, preparation=preparation),
    )


def test_the_verdict_leads_and_names_are_escaped(marked_up_page):
    assert marked_up_page.index("The model beats the baselines") < marked_up_page.index("<figure>")
    assert "<img src=x" not in marked_up_page
    assert "{{7*7}}" in marked_up_page


def test_a_failed_or_unchecked_fit_says_so(model, dataset):
    failed = replace(model.validation, mse=9.0, beats_baselines=False)
    page = build_report(replace(model, validation=failed, curve=[]), dataset)
    assert "does not beat the baselines" in page
    assert "does as well or better" in page
    page = build_report(replace(model, validation=None, prior=None, evidence=None), dataset)
    assert "could not be checked" in page
    assert "No prior was given" in page


def test_the_page_works_offline_in_a_browser(marked_up_page, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    path = tmp_path / "report.html"
    path.write_text(marked_up_page, encoding="utf-8")
    requests, errors = [], []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
        assert page.evaluate("window.ran") is None

        rows = page.locator("#edges tbody tr:not([hidden])")
        everything = rows.all_inner_texts()
        gene = rows.first.locator("td").nth(1).inner_text()
        assert gene.endswith(MARKUP)
        page.fill("#search", gene.removesuffix(MARKUP).lower())
        assert rows.all_inner_texts() == [row for row in everything if gene in row] != everything
        page.fill("#search", "")
        page.check("#only-new")
        assert rows.all_inner_texts() == [row for row in everything if "\tno\t" in row]
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert errors == []
