"""The size of the report on `tcell`, and how long Chromium takes to open it.

    python -m benchmarks.report DATA_FOLDER

It needs the `browser` extra, and Chromium on the PATH.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import phoenix_cli as phoenix


def main(data: Path) -> None:
    (expression,) = (data / "tcell").glob("expression.tsv*")
    samples = data / "tcell" / "samples.tsv"
    model = phoenix.fit(expression, prior=data / "human" / "dorothea.tsv", samples=samples)
    began = time.perf_counter()
    text = phoenix.build_report(model, expression=expression, samples=samples)
    print(f"Built in {time.perf_counter() - began:.1f} s: {len(text.encode()) / 1e6:.1f} MB")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        path = Path(folder) / "report.html"
        path.write_text(text, "utf-8")
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("body.ready")
        print(f"Open and searchable after {time.perf_counter() - began:.1f} s")
        page.wait_for_selector("body.drawn")
        print(f"Every chart drawn after {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
