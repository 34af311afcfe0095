"""The tests between arms, on made-up courses whose noise is known."""

import numpy as np
import pytest
import torch
from scipy import stats

from phoenix_cli.bulk.moderated_variances import moderated_variances, summarise_replicates
from phoenix_cli.comparison.contrast import Contrast
from phoenix_cli.experiment.arms import Arm, Grouping
from phoenix_cli.profiles import Profiles

ROWS = 2000


class Design:
    """Arms x replicates x times."""

    def __init__(self, times=6, replicates=3, arms=2, followed=True):
        self.arm, self.replicate, self.time = np.indices((arms, replicates, times)).reshape(3, -1)
        self.culture, places = self.arm * replicates + self.replicate, np.arange(len(self.arm))
        self.grouping = Grouping(
            tuple(map(Arm, range(arms))),
            self.arm,
            self.arm < 0,
            self.time.astype(float),
            self.culture if followed else places,
            np.where(followed & (self.time > 0), places - 1, -1),
            self.replicate,
        )
        self.generator = np.random.default_rng(0)

    def noise(self, size, labels=None):
        labels = np.arange(len(self.arm)) if labels is None else labels
        return size * self.generator.normal(size=(ROWS, labels.max() + 1))[:, labels]

    def compare(self, values, batches=None, target=0, reference=1):
        labels = np.full(len(self.arm), -1) if batches is None else batches
        summary = summarise_replicates(torch.tensor(values).float(), self.grouping, labels[:, None])
        _, first, sizes = np.unique(self.grouping.groups, return_index=True, return_counts=True)
        profiles = Profiles(self.arm[first], self.grouping.times[first], sizes, None, None, None)
        return Contrast.of_arms(profiles, target, reference), summary

    def p_values(self, *arguments, **options):
        contrast, summary = self.compare(*arguments, **options)
        return contrast.p_values(summary)


def assert_calibrated(p_values):
    assert 0.02 < np.mean(p_values < 0.05) < 0.07
    assert np.mean(p_values < 0.001) < 0.003


def test_moderation_finds_the_prior_and_gives_smyths_variances():
    generator = np.random.default_rng(0)
    squares = 3 * 8 / generator.chisquare(8, 5000) * generator.chisquare(4, 5000)
    variances, degrees_of_freedom = moderated_variances(torch.tensor(squares), 4)
    assert degrees_of_freedom == pytest.approx(4 + 8, abs=1.5)
    np.testing.assert_allclose(variances, (squares + 8 * 3) / 12, rtol=0.1)


def test_at_one_time_with_many_replicates_it_is_the_t_test():
    design = Design(times=1, replicates=40, followed=False)
    values = design.noise(1) * design.generator.lognormal(0, 1, (ROWS, 1))
    expected = stats.ttest_ind(*np.split(values, 2, axis=1), axis=1).pvalue
    labels = np.full((80, 1), -1)
    summary = summarise_replicates(torch.tensor(values).float(), design.grouping, labels, False)
    found = design.compare(values)[0].p_values(summary)
    assert np.median(np.abs(np.log(found / expected))) < 0.02


@pytest.mark.parametrize("times", [1, 2, 7])
def test_cultures_that_differ_as_wholes_and_drift_apart_are_no_effect(times):
    design = Design(times)
    drift = design.noise(0.1, design.culture) * design.time
    assert_calibrated(
        design.p_values(design.noise(0.2) + design.noise(0.5, design.culture) + drift)
    )


def test_a_response_shows_through_large_differences_between_cultures():
    design = Design()
    values = design.noise(0.2) + design.noise(2, design.culture)
    values[:50] += (design.arm == 0) * (design.time == 3)
    assert np.median(design.p_values(values)[:50]) < 1e-3


def test_donors_in_both_arms_are_taken_out():
    design = Design()
    values = design.noise(0.2) + design.noise(2, design.replicate)
    values[:50] += 0.5 * (design.arm == 0)
    p_values = design.p_values(values, design.replicate)
    assert np.median(p_values[:50]) < 0.02 < np.median(design.p_values(values)[:50])
    assert_calibrated(p_values[50:])


@pytest.mark.parametrize("followed", [True, False])
def test_donors_of_one_arm_each_are_its_replicates(followed):
    design = Design(followed=followed)
    values = design.noise(0.2) + design.noise(1, design.culture)
    assert_calibrated(design.p_values(values, design.culture))


def test_arms_in_other_batches_are_tested_against_the_batches_variation():
    design = Design(arms=4)
    batches = design.replicate + 3 * (design.arm // 2)
    values = design.noise(0.2) + design.noise(1, batches)
    assert_calibrated(design.p_values(values, batches, target=0, reference=2))


def test_a_batch_for_each_arm_is_noticed():
    design = Design()
    for batches, confounded in (
        (design.arm, True),
        (design.replicate, False),
        (design.time, False),
    ):
        contrast, summary = design.compare(design.noise(0.2), batches)
        assert contrast.in_other_batches(summary) == confounded


def test_against_its_start_an_arm_is_tested_for_any_movement():
    design = Design()
    values = design.noise(0.2) + design.noise(1, design.culture)
    values[:50] += design.time > 2
    p_values = design.p_values(values, reference=None)
    assert np.median(p_values[:50]) < 1e-4
    assert_calibrated(p_values[50:])


def test_variance_that_follows_the_level_is_allowed_for():
    design = Design(arms=4, times=2, followed=False)
    # The compared arms are the noisy ones in half of the genes.
    low = (np.arange(ROWS)[:, None] + design.arm // 2) % 2 == 0
    assert_calibrated(design.p_values(np.where(low, design.noise(1), 10 + design.noise(0.1))))


def test_without_replicates_there_is_no_test():
    design = Design(replicates=1)
    assert design.p_values(design.noise(1)) is None


def test_arms_without_a_common_time_are_compared_along_the_references_course():
    times = np.array([0, 1.0, 5, 9, 0, 2, 6])
    profiles = Profiles(np.repeat([0, 1], [4, 3]), times, np.full(7, 3), None, None, None)
    contrast = Contrast.of_arms(profiles, 0, 1)
    assert contrast.times.tolist() == [1, 5]
    np.testing.assert_allclose(contrast.of(np.array([[0, 9, 9, 9, 0, 4, 8.0]])), [[7, 2]])


def test_a_reference_with_only_the_start_serves_every_later_time():
    profiles = Profiles(
        np.array([0, 0, 0, 1]), np.array([0, 1.0, 5, 0]), np.full(4, 3), None, None, None
    )
    np.testing.assert_allclose(
        Contrast.of_arms(profiles, 0, 1).of(np.array([[1, 4, 6, 2.0]])), [[2, 4]]
    )


def test_a_curved_course_that_both_arms_share_is_no_difference_at_unshared_times():
    design = Design(times=7, followed=False)
    kept = np.flatnonzero((design.time == 0) | ((design.time % 3 == 0) == (design.arm == 1)))
    values = design.noise(0.1) + design.noise(1, 0 * design.arm) * -np.expm1(-design.time)
    values[:50] = design.noise(0.1)[:50] + (design.arm == 0) * (design.time > 0)
    design.arm, design.grouping = design.arm[kept], design.grouping.take(kept)
    p_values = design.p_values(values[:, kept])
    assert np.median(p_values[:50]) < 1e-6
    assert np.mean(p_values[50:] < 0.01) < 0.02
