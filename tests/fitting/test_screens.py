"""End points of many perturbations, whose effects spread through a programme."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from benchmarks.systems import screen
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.options.input_files import InputOptions


@cache
def fitted(mode="ko", **design):
    data = screen(0, mode=mode, **design)
    return data, phoenix_cli.fit(data.expression, data.prior, data.samples, device="cpu")


@pytest.mark.parametrize(
    ("measured", "asked"), [("ko", "ko"), ("kd", "ko"), ("ko", "oe"), ("oe", "oe")]
)
def test_an_unseen_perturbation_spreads_as_its_regulator_covaries(measured, asked):
    data, model = fitted(measured)
    table = phoenix_cli.perturb(model, list(data.clean), mode=asked, all=True)
    for name, true in data.clean.items():
        own = table[table["regulator"] == name].set_index("gene")
        indirect = own.index.difference([*data.truth.target[data.truth.source == name], name])
        true = true[indirect] * (-1 if asked == "oe" else 1)
        assert own["change"][indirect].corr(true) > 0.4
        assert ((own["lower"][indirect] < true) & (true < own["upper"][indirect])).mean() > 0.8


def test_unreplicated_perturbations_are_held_out_whole():
    _, model = fitted(replicates=1, controls=1)
    assert model.members_leave_out == "perturbations" and model.validation.mse is None
    assert model.validation.perturbation_r > model.validation.others_mean_r


def test_a_model_without_forecasts_to_test_still_has_a_report():
    page = phoenix_cli.build_report(fitted(replicates=1, controls=1)[1])
    assert "Forecasts were not validated" in page


def test_noise_around_one_control_predicts_no_perturbation():
    _, model = fitted(replicates=1, controls=1, size=0)
    assert model.validation.perturbations_supported is False and not model.regulation_supported


def test_a_no_empties_the_default_network_and_leaves_the_probabilities():
    _, model = fitted()
    refused = replace(model, validation=replace(model.validation, regulation_supported=False))
    assert len(phoenix_cli.extract_grn(model)) and phoenix_cli.extract_grn(refused).empty
    pd.testing.assert_frame_equal(*(phoenix_cli.extract_grn(x, top=50) for x in (model, refused)))


@pytest.mark.parametrize("informative", [True, False])
def test_what_a_graded_weight_is_worth_is_learned(informative):
    data, generator = screen(1), np.random.default_rng(0)
    wrong = data.prior.assign(target=generator.permutation(data.prior.target))
    prior = pd.concat([data.prior.assign(weight=3.0), wrong.assign(weight=1.0)])
    prior = prior.drop_duplicates(["source", "target"])
    if not informative:
        prior["weight"] = generator.permutation(prior["weight"])
    power = phoenix_cli.fit(data.expression, prior, data.samples).chosen["weight_power"]
    assert power > 1.5 if informative else power < 0.5


def test_a_prior_that_was_inferred_from_expression_gets_a_warning(caplog):
    data = screen(0)
    prior = data.prior.set_axis(["TF", "target", "importance"], axis=1).assign(importance=2.0)
    assert phoenix_cli.fit(data.expression, prior, data.samples).preparation.prior_inferred
    assert "by construction" in caplog.text and not fitted()[1].preparation.prior_inferred


def test_the_most_variable_genes_do_not_depend_on_the_labels():
    data = screen(0, genes=600)
    shuffled = data.samples.assign(
        sample=np.random.default_rng(0).permutation(data.samples["sample"])
    )
    first, second = (
        load_dataset(data.expression, data.prior, sheet, InputOptions(top_genes=100)).genes
        for sheet in (data.samples, shuffled)
    )
    assert first == second


def test_the_noise_of_an_interval_is_that_of_held_out_samples():
    _, model = fitted(size=0)
    deviation = np.sqrt(model.intervals.noise.mean()) * model.scaling.spread / 1.96
    assert 0.2 < deviation < 0.25
