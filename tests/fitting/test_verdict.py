import numpy as np
import pytest

from phoenix_cli.ode.propagation import FIRST_WEIGHTS
from phoenix_cli.validation.intervals import uncalibrated
from phoenix_cli.validation.stacking import MEASURED, ROWS, HeldOutPerturbation, stacked_weights
from phoenix_cli.validation.verdict import BASELINES, FoldScores, Gain, judge

KO, KD, OE = range(3)


def unseen(seed, weights, count=12, mode=KO, noise=1.0, baselines=()):
    """The measured change is this mix of the parts, and these baselines know all of that."""
    rows = np.random.default_rng(seed).normal(size=(count, len(ROWS), 2000))
    signal = np.array(weights) @ rows[:, : len(weights)]
    rows[:, MEASURED] = signal + noise * rows[:, MEASURED]
    for name in baselines:
        rows[:, ROWS.index(name)] = signal
    return tuple(HeldOutPerturbation(np.cov(each)[None], (0,), mode) for each in rows)


def verdict(gain, perturbations=(), cultures=30):
    gains, errors = (gain,) * len(BASELINES), np.ones((2, 10))
    return judge(
        [FoldScores(30, cultures, 300, 1.0, gains, gain, perturbations, *errors)], None, 1, ""
    )


def test_each_part_gets_the_weight_that_came_true():
    weights = 0.6, 0.0, 0.9, 0.3, 0.0
    np.testing.assert_allclose(
        stacked_weights(unseen(0, weights), [(0, KO)])[0], weights, atol=0.05
    )


def test_knock_downs_count_once_and_teach_the_other_modes():
    own, other = stacked_weights(unseen(0, (0.3, 0, 0.6), mode=KD), [(0, KD), (1, OE)])
    np.testing.assert_allclose(own[[0, 2]], [0.3, 0.6], atol=0.05)
    assert own[0] < other[0] < 1 and 0 < other[2] < own[2]


def test_the_edges_stand_alone_where_nothing_else_helps():
    assert tuple(stacked_weights(unseen(0, (1.0,)), [(0, KO)])[0]) == FIRST_WEIGHTS


@pytest.mark.parametrize(
    ("gain", "expected"),
    [(Gain(1, 0.01, 2), True), (Gain(1, 1, 2), False), (Gain(0.01, 1e-9, 2), False)],
)
def test_a_claim_needs_a_gain_that_is_both_sure_and_worth_having(gain, expected):
    answers = verdict(gain)
    assert answers.beats_baselines is expected and answers.regulation_supported is expected


@pytest.mark.parametrize(("sizes", "expected"), [((1, 1.1, 0.9), True), ((3, 0.1, 0.2), False)])
def test_the_wiring_of_cells_must_show_in_every_fold(sizes, expected):
    gains, errors = (Gain(1, 1, 2),) * len(BASELINES), np.ones((2, 10))
    folds = [FoldScores(9, 9, 9, 1.0, gains, Gain(size, 0, 0), (), *errors) for size in sizes]
    assert judge(folds, None, 1, "").regulation_supported is expected


def test_one_large_perturbation_does_not_set_the_weights_alone():
    (small,) = unseen(0, (0.1, 0, 0.5), count=1, noise=0.01)
    assert stacked_weights([small, *unseen(1, (0.9, 0, 0.5), 2, noise=0.5)], [(0, KO)])[0, 0] > 0.55


def test_many_samples_of_two_cultures_count_as_two():
    gain = Gain(1, 0.04, 2)
    assert verdict(gain).beats_baselines and not verdict(gain, cultures=2).beats_baselines


def test_perturbations_are_supported_only_where_enough_were_predicted():
    gain = Gain(0, 1, 1)
    assert verdict(gain, unseen(0, (1,))).perturbations_supported
    assert verdict(gain, unseen(0, (1,), count=2)).perturbations_supported is None
    by_chance = [verdict(gain, unseen(seed, (0,))).perturbations_supported for seed in range(20)]
    assert sum(by_chance) <= 1


@pytest.mark.parametrize("baseline", ROWS[MEASURED + 1 :])
def test_a_prediction_that_a_baseline_matches_is_not_supported(baseline):
    assert not verdict(Gain(0, 1, 1), unseen(0, (1,), baselines=[baseline])).perturbations_supported


def test_intervals_hold_95_percent_of_new_samples():
    generator = np.random.default_rng(0)
    deviations = generator.lognormal(0, 0.3, (3000, 1))
    held_out, new = deviations * generator.normal(size=(2, 3000, 40))
    counts = np.full(3000, 40.0)
    intervals = uncalibrated(np.full(3000, 9.0)).calibrated((held_out**2).sum(1), counts, [])
    squares = intervals.of_forecasts(np.zeros((1, 3000, 1)), 0.0)
    assert np.mean(new**2 < squares) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("missed", [0.5, 3.0])
def test_intervals_of_a_change_take_the_width_that_held_out_perturbations_show(missed):
    held_out = unseen(0, (1,), count=30, noise=(missed**2 + 0.01) ** 0.5)
    counts = np.full(2000, 400.0)
    intervals = uncalibrated(np.full(2000, 0.25)).calibrated(0.01 * counts, counts, held_out)
    half_width = np.sqrt(intervals.noise + intervals.scales[KO] * intervals.residuals)
    np.testing.assert_allclose(half_width, 1.96 * (missed**2 + 0.01) ** 0.5, rtol=0.05)
