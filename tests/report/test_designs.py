"""Each kind of experiment leads with pictures that suit it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli import build_report, load_model

REGULATORS, EACH = ["RA", "RB", "RC", "RD", "RE", "RF", "RG"], 20


def fit_end_points(arms, **options):
    """`arms` has a row for each arm: the sheet's columns, and each regulator's activity."""
    generator = np.random.default_rng(0)
    sheet = arms.loc[arms.index.repeat(3)].reset_index(drop=True)
    sheet["sample"] = [f"s{number}" for number in sheet.index]
    activities = sheet.reindex(columns=REGULATORS).fillna(0).to_numpy().T
    sources = np.repeat(REGULATORS, EACH)
    prior = pd.DataFrame({"source": sources, "weight": generator.choice([1, -1], len(sources))})
    prior["target"] = [f"{source}t{number}" for number, source in enumerate(sources)]
    effects = prior[["weight"]].to_numpy() * activities.repeat(EACH, 0)
    values = np.vstack([activities, effects, np.zeros((100, len(sheet)))])
    values += generator.uniform(5, 9, (len(values), 1)) + generator.normal(0, 0.15, values.shape)
    genes = [*REGULATORS, *prior["target"], *(f"other{number}" for number in range(100))]
    expression = pd.DataFrame(values, genes, sheet["sample"])
    sheet = sheet.drop(columns=REGULATORS, errors="ignore")
    return phoenix_cli.fit(expression, prior, samples=sheet, members=2, **options)


def headings(page):
    return page.locator("#overview h3").all_inner_texts()


def test_a_dose_series_shows_its_driver_rising_with_the_dose(opened):
    arms = pd.DataFrame({"drug": [0, 1, 10, 100], "RB": [0, 0.7, 1.5, 2.0]})
    page = opened(build_report(fit_end_points(arms, inputs=["drug"])))
    assert page.inner_text("h1") == "Dose series of drug"
    assert page.inner_text("#summary").startswith("drug: RB is switched on, first clearly at 1.")
    assert headings(page) == ["Regulators by dose of drug", "Genes by dose of drug"]
    activity = page.locator("#overview .chart").first.evaluate("chart => chart.data[0].y")
    assert np.corrcoef(activity, arms["RB"])[0, 1] > 0.98


def test_a_screen_shows_what_each_perturbation_does(opened):
    sizes = [-2.0] * 4 + [0.0] * 3
    arms = pd.DataFrame(np.vstack([np.zeros(7), np.diag(sizes)]), columns=REGULATORS)
    model = fit_end_points(arms.assign(knockout=["none", *REGULATORS]), perturbation_mode="ko")
    page = opened(build_report(model))
    assert page.inner_text("h1") == "A screen of 7 perturbations"
    assert headings(page)[0] == "What each perturbation does"
    rows = page.locator("#overview .chart").first.locator(".ytick a")
    assert set(rows.all_text_contents()[:4]) == {f"{name}:ko" for name in REGULATORS[:4]}
    rows.filter(has_text="RC:ko").click()
    page.wait_for_function("() => choice.value === 'RC:ko against control'")
    assert "RC:ko (3 samples, with RC knocked out)" in page.inner_text("#comparison .arms")


def test_a_compendium_says_where_each_regulator_stands_out(opened):
    activities = np.random.default_rng(1).normal(0, 0.4, (14, 7))
    activities[5, 2], activities[9, 4] = 5, -4
    arms = pd.DataFrame(activities, columns=REGULATORS)
    model = fit_end_points(arms.assign(condition=[f"medium{name}" for name in "ABCDEFGHIJKLMN"]))
    page = opened(build_report(model))
    assert page.inner_text("h1") == "A compendium of 14 arms"
    assert "RC, most active in mediumF; RE, least active in mediumJ;" in page.inner_text("#summary")
    assert headings(page) == ["Where each regulator stands out"]


@pytest.mark.parametrize("name", ["format1_paper", "format2_cells"])
def test_older_models_draw_without_a_fault(opened, root, name):
    model = load_model(root / f"tests/io/stored_models/{name}.safetensors")
    page = opened(build_report(model), f"#gene={model.regulator_names[0]}")
    assert page.inner_text("#card-name").startswith(model.regulator_names[0])


def test_without_a_supported_wiring_the_genes_lead_and_no_driver_is_drawn(opened, fitted):
    failed = replace(fitted.validation, regulation_supported=False)
    page = opened(build_report(replace(fitted, validation=failed)))
    assert page.locator("#comparison figure h3").all_inner_texts() == ["The genes"]
    assert "Driver" not in page.locator("#comparison th button").all_inner_texts()
