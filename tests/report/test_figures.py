import os
import subprocess
import sys
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from phoenix_cli.report.figures import FIGURE_FORMATS, FigureKind, Labels, draw

NAMES = ["$\\frac{a$", "<b>&amp;", "_first", "bell\x07", "遺伝子", "x" * 300]
VALUES = np.array([3.0, -2.0, 1.5, 1.0, -0.5, 0.0])
RATES = [0.001, 0.04, 0.2, 0.9, 1.0, np.nan]
FORECAST = pd.MultiIndex.from_product(
    [NAMES[:2], [1.0, 2.0], NAMES[:2]], names=["sample", "time", "gene"]
).to_frame(index=False)
COURSES = pd.MultiIndex.from_product(
    [NAMES, NAMES[:2], [0.0, 2.0, np.inf]], names=["regulator", "condition", "time"]
).to_frame(index=False)
CELLS = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=["x", "y", "dx", "dy"])
BOUNDS = {"lower": VALUES - 1, "upper": VALUES + 1}
TABLES = {
    "activity": COURSES.assign(activity=np.sin(np.arange(len(COURSES))), se=0.1),
    "changes": pd.DataFrame(
        {"regulator": NAMES[:2] * 3, "time": 8.0, "gene": NAMES, "change": VALUES, **BOUNDS}
    ),
    "toward": pd.DataFrame({"regulator": NAMES, "mode": "ko", "progress": VALUES, **BOUNDS}),
    "groups": pd.DataFrame(
        {"regulator": NAMES[:2] * 3, "group": np.repeat(NAMES[:3], 2), "change": VALUES / 10}
    ).assign(share=0.4),
    "flow": CELLS.assign(group=NAMES * 50),
    "shift": CELLS.assign(group=NAMES[:2] * 150),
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


@pytest.mark.parametrize("kind", get_args(FigureKind))
def test_a_figure_shows_names_as_text_its_conditions_and_a_failed_verdict(kind):
    labels = Labels(about="mutant against wild type", caveat="It failed.")
    shown = texts(draw(kind, TABLES[kind], ".svg", labels))
    assert all(any(name in text for text in shown) for name in NAMES[:2])
    assert {labels.about, labels.caveat} <= set(shown)


def test_axes_carry_the_units():
    labels = Labels(time_unit="min", given="Counts", change="log2 fold change")
    assert {"Time (min)", "Counts"} <= set(
        texts(draw("forecast", TABLES["forecast"], ".svg", labels))
    )
    shown = " ".join(texts(draw("changes", TABLES["changes"], ".svg", labels)))
    assert "at 8 min" in shown
    assert "log2 fold change" in shown


def test_only_probable_edges_are_drawn_and_an_empty_network_says_why():
    edges = TABLES["network"].assign(probability=[0.9, 0.1, 0.1, 0.1, 0.1, 0.1])
    assert NAMES[2] not in texts(draw("network", edges, ".svg"))
    for table in (edges.assign(probability=0.2), edges.iloc[:0]):
        assert "No edge has a probability" in " ".join(texts(draw("network", table, ".svg")))


@pytest.mark.parametrize(
    ("suffix", "signature"), list(zip(FIGURE_FORMATS, [b"\x89PNG", b"<?xml", b"%PDF"], strict=True))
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


def test_a_forecast_of_counts_shows_the_largest_fold_changes_not_the_most_abundant_genes():
    ends = {f"abundant{number}": (9000, 9500) for number in range(9)} | {"induced": (5, 8000)}
    rows = [("start", time, gene, ends[gene][time]) for gene in ends for time in (0, 1)]
    table = pd.DataFrame(rows, columns=["sample", "time", "gene", "value"])
    table.loc[table["gene"] != "induced", "value"] *= 100
    shown = texts(draw("forecast", table, ".svg", Labels(logged=True)))
    assert {"induced", "10", "100", "1,000"} <= set(shown)
