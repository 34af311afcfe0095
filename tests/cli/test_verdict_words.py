import logging
from dataclasses import replace

import pytest

from phoenix_cli.report.answers import caveat, fit_metrics, verdict_answers
from phoenix_cli.report.summary import log_summary
from phoenix_cli.validation.verdict import Validation

GOOD = Validation(
    1.0, 3.0, 4.0, 2.0, True, "the replicates", 12, time_mean_mse=1.5, regulation_supported=True,
    beats_simple_baselines=True, prior_p_value=0.001,
)  # fmt: skip
MATCHES = {"beats_baselines": False, "time_mean_mse": 0.95}
PERTURBED = {"perturbation_r": 0.4, "others_mean_r": 0.1}


@pytest.mark.parametrize(
    ("changes", "answers", "words", "warnings"),
    [
        ({}, "yes yes untested", "33% below the best", 0),
        (MATCHES, "yes yes untested", "matches the other replicates' mean", 0),
        (MATCHES | {"time_mean_mse": 0.5}, "no yes untested", "100% above", 1),
        (MATCHES | {"beats_simple_baselines": False}, "no yes untested", "than chance", 1),
        ({"regulation_supported": False}, "yes no untested", "another arm", 1),
        (PERTURBED | {"perturbations_supported": True}, "yes yes yes", "r = 0.40", 0),
        (PERTURBED | {"perturbations_supported": False}, "yes yes no", "more perturbed", 1),
    ],
)
def test_only_a_failure_is_a_warning_and_it_says_what_would_help(
    model, caplog, changes, answers, words, warnings
):
    judged = replace(model, validation=replace(GOOD, **changes))
    found = verdict_answers(judged)
    assert [each.answer for each in found] == answers.split()
    for each in found:
        assert (each.answer == "yes") == (each.would_help is None)
        assert (each.answer == "yes") == (caveat(judged, each.about) is None)
    with caplog.at_level(logging.INFO):
        log_summary(judged)
    assert words in caplog.text
    asked = [record for record in caplog.records if "?" in record.getMessage()]
    assert sum(record.levelname == "WARNING" for record in asked) == warnings


def test_knock_outs_take_the_caveat_of_an_unsupported_wiring(model):
    judged = replace(model, validation=replace(GOOD, regulation_supported=False))
    assert caveat(judged, "perturbations") == caveat(judged, "network")


def test_with_nothing_held_out_the_metrics_keep_their_keys(model):
    untested = replace(model, validation=None, folds=0, members=[], prior_p_value=None)
    assert {each.answer for each in verdict_answers(untested)} == {"untested"}
    scores = fit_metrics(untested)["validation"]
    assert list(scores) == list(fit_metrics(model)["validation"])
    assert scores["beats_baselines"] is scores["regulation_supported"] is False
    assert scores["mse"] is scores["perturbations_supported"] is None


@pytest.mark.parametrize(("agreement", "warned"), [(0.4, True), (0.9, False)])
def test_the_summary_says_when_the_chains_disagree(model, caplog, agreement, warned):
    assert 0 < model.evidence.agreement <= 1
    with caplog.at_level(logging.INFO):
        log_summary(replace(model, evidence=replace(model.evidence, agreement=agreement)))
    assert ("chains agree on only 40%" in caplog.text) == warned
    assert "The network explains" in caplog.text
