import shutil

import pytest

from phoenix_cli import load_model
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.options.input_files import InputOptions

# Without these, Chromium calls home as it starts.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="session")
def fitted(stimulus_file):
    return load_model(stimulus_file)


@pytest.fixture(scope="session")
def dataset(stimulus):
    files = (stimulus / f"{name}.tsv" for name in ("counts", "prior", "samples"))
    return load_dataset(*files, InputOptions(inputs=["dose"]))


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a page's text as a file, offline. Any request or error fails the test."""
    contexts, faults, path = [], [], tmp_path / "report.html"

    def requested(request):
        if not request.url.startswith(("data:", "blob:", path.as_uri())):
            faults.append(request.url)

    def open_page(text, address="", **options):
        path.write_text(text, "utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(30_000)
        page.on("request", requested)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(path.as_uri() + address)
        page.wait_for_selector("body.drawn")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
