import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from phoenix_cli.report.figures import FORMATS, draw

NAMES = ["$\\frac{a$", "<b>&amp;", "_first", "bell\x07", "遺伝子", "x" * 300]
VALUES = np.array([3.0, -2.0, 1.5, 1.0, -0.5, 0.0])
RATES = [0.001, 0.04, 0.2, 0.9, 1.0, np.nan]
FORECAST = pd.MultiIndex.from_product(
    [NAMES[:2], [1.0, 2.0], NAMES[:2]], names=["sample", "time", "gene"]
).to_frame(index=False)
TABLES = {
    "influence": pd.DataFrame({"gene": NAMES, "influence": abs(VALUES), "standard_error": 0.1}),
    "pathways": pd.DataFrame({"pathway": NAMES, "z": VALUES, "fdr": RATES}),
    "differential": pd.DataFrame({"gene": NAMES, "log2_fold_change": VALUES, "fdr": RATES}),
    "network": pd.DataFrame(
        {
            "source": NAMES[:2] * 3,
            "target": NAMES[1:] + NAMES[:1],
            "weight": VALUES,
            "score": abs(VALUES),
            "in_prior": VALUES > 0,
        }
    ),
    "forecast": FORECAST.assign(value=np.arange(8.0), lower=0, upper=9, unperturbed=1, change=2),
    "evaluation": pd.DataFrame({"measure": NAMES[:2], "model": [1, 2], "prior": [0.5, np.nan]}),
}


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize("kind", TABLES)
def test_names_stay_text(kind):
    assert set(NAMES[:2]) <= set(texts(draw(kind, TABLES[kind], ".svg")))


@pytest.mark.parametrize(
    ("suffix", "signature"), list(zip(FORMATS, [b"\x89PNG", b"<?xml", b"%PDF"], strict=True))
)
def test_each_format_repeats_its_bytes(suffix, signature):
    first = draw("influence", TABLES["influence"], suffix)
    assert first.startswith(signature)
    assert b"Date" not in first
    assert first == draw("influence", TABLES["influence"], suffix)


def test_a_comparison_without_a_test_says_so():
    assert "Not tested" in texts(
        draw("differential", TABLES["differential"].assign(fdr=np.nan), ".svg")
    )


@pytest.mark.parametrize("kind", ["network", "forecast"])
def test_a_single_row_can_be_drawn(kind):
    assert NAMES[0] in texts(
        draw(kind, TABLES[kind].iloc[:1, :5].drop(columns="lower", errors="ignore"), ".svg")
    )


def test_drawing_needs_no_home_and_ignores_the_users_settings(tmp_path):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nfont.size: 30\n")
    script = (
        "import sys, pandas; from phoenix_cli.report.figures import draw;"
        "table = pandas.DataFrame({'gene': ['a'], 'influence': 1, 'standard_error': 0});"
        "sys.stdout.buffer.write(draw('influence', table, '.svg'))"
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith("XDG")}
    environment.update(HOME=os.devnull, MATPLOTLIBRC=str(tmp_path))
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    table = pd.DataFrame({"gene": ["a"], "influence": 1, "standard_error": 0})
    assert (result.stderr, result.stdout) == (b"", draw("influence", table, ".svg"))
