from dataclasses import replace

import numpy as np
import pytest
import torch

from phoenix_cli import load_model
from phoenix_cli.activities.readout import ActivityReader
from phoenix_cli.arms.names import arm_labels
from phoenix_cli.comparison.contributions import Contributions
from phoenix_cli.comparison.two_arms import ArmComparison, evident_comparisons
from phoenix_cli.ode.terms import saturated
from phoenix_cli.profiles import SIGN_SOURCES
from phoenix_cli.report.summary import describe_drivers


@pytest.fixture(scope="module")
def fitted(stimulus_file):
    return load_model(stimulus_file)


def test_the_reader_gives_the_posterior_mean_and_ignores_missing_values(fitted):
    field, readout = fitted.dynamics.field, fitted.readout
    states = np.random.default_rng(0).normal(0.5, 0.2, (len(fitted.genes), 2)).astype(np.float32)
    states[np.setdiff1d(np.arange(0, len(states), 3), field.activity.genes), 1] = np.nan
    found = ActivityReader(field, readout, torch.device("cpu"))(torch.tensor(states)).numpy()

    slopes, edges = np.zeros((len(states), len(found))), field.edge_slopes
    slopes[edges.columns, edges.rows] = edges.values
    weights = field.activity.mrna + field.activity.lagged
    for column, state in zip(found.T, states.T, strict=True):
        mean = weights * saturated(state[field.activity.genes]) + readout.hidden_means
        precise = slopes.T / readout.gene_variances * ~np.isnan(state)
        pull = precise @ np.nan_to_num(state - readout.gene_levels - slopes @ mean)
        precision = precise @ slopes + np.diag(1 / readout.hidden_variances)
        listed = readout.regulons
        weak, present = np.zeros((len(listed.genes), len(found))), ~np.isnan(state[listed.genes])
        weak[listed.slopes.rows, listed.slopes.columns] = listed.slopes.values
        centred = weak[present] - weak[present].mean(0)
        pull += (
            centred.T
            @ (state[listed.genes] - listed.levels - weak @ mean)[present]
            / listed.variance
        )
        precision += centred.T @ centred / listed.variance
        np.testing.assert_allclose(column, mean + np.linalg.solve(precision, pull), atol=2e-3)


def test_the_stimulus_switches_on_its_regulators_early_and_the_mutant_lacks_one(fitted):
    labels = arm_labels(fitted)
    found = {
        tuple(labels[n] for n in each.arms): each.drivers() for each in evident_comparisons(fitted)
    }
    called = found["stimulated", "control"].query("called").set_index("gene")
    assert called.loc["G122", "activity_change"] > 0
    assert 0 < called.loc["G122", "onset"] <= 2
    assert (called["onset"] > 0).all()
    first = found["mutant", "stimulated"].iloc[0]
    assert first[["gene", "evidence", "called"]].tolist() == ["G122", "perturbed", True]
    assert first["activity_change"] < 0
    assert describe_drivers(fitted)[0].startswith("stimulated against control. Drivers: ")


def test_the_sentences_mark_loose_signs_and_missing_tests(fitted):
    loose = np.full_like(fitted.profiles.sign_sources, SIGN_SOURCES.index("none"))
    profiles = replace(fitted.profiles, sign_sources=loose, regulators=None)
    sentence, *_, footnote = describe_drivers(replace(fitted, profiles=profiles))
    assert sentence.startswith("stimulated against control, without replicates to test it.")
    assert "G122* switched on by" in sentence and footnote.startswith("*")


def test_a_regulator_whose_slopes_differ_between_two_arms_is_called_rewired(fitted):
    """Both arms get the stimulated activities, and means that follow the edges but for one's."""
    profiles, labels = fitted.profiles, arm_labels(fitted)
    arms = labels.index("stimulated"), labels.index("control")
    groups = [profiles.groups_of(arm) for arm in arms]
    activities = profiles.activities.copy()
    activities[:, groups[1]] = activities[:, groups[0]]
    model = replace(fitted, profiles=replace(profiles, activities=activities))
    edges, regulator = Contributions(model), fitted.regulator_names.index("G122")
    means = np.random.default_rng(0).normal(8, 0.05, profiles.genes.means.shape)
    for arm, own, factor in zip(arms, groups, (-1, 1), strict=True):
        slopes = edges.slopes * np.where(edges.sources == regulator, factor, 1)
        np.add.at(means, np.ix_(edges.targets, own), slopes[:, None] * edges.delayed(arm, own))
    genes = replace(profiles.genes, means=means)
    comparison = ArmComparison(replace(model, profiles=replace(model.profiles, genes=genes)), *arms)

    table = comparison.regulators().set_index("gene")
    assert table["p_value"].idxmin() == table["rewiring"].idxmax() == "G122"
    assert table.loc["G122", "fdr"] < 1e-3
    changed = comparison.edges(40).query("source == 'G122' and fdr < 0.05")
    assert len(changed) >= 5
    assert (changed["weight_target"] * changed["weight_reference"] < 0).mean() > 0.8


def test_a_deleted_regulator_is_not_said_to_induce_or_repress(fitted):
    (words,) = [each for each in describe_drivers(fitted) if each.startswith("mutant")]
    assert "after the fall of G122" in words
    assert "by G122" not in words
