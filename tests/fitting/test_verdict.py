import numpy as np
import pytest

from phoenix_cli.verdict import BASELINES, FoldScores, Gain, Unseen, judge, shares_of


def unseen(seed, by_edges, by_spillover, count=8):
    generator = np.random.default_rng(seed)
    edges, spillover, noise, others = generator.normal(size=(4, count, 2000))
    measured = by_edges * edges + by_spillover * spillover + noise
    return tuple(
        Unseen(np.cov(rows), True) for rows in zip(edges, spillover, measured, others, strict=True)
    )


def verdict(gain, perturbations=()):
    gains = (gain,) * len(BASELINES)
    return judge(
        [FoldScores(30, 300, 1.0, gains, gain, perturbations, *np.ones((2, 10)))], None, 1, ""
    )


def test_the_edges_get_the_share_that_came_true_and_the_spillover_the_rest():
    assert shares_of(unseen(0, 0.6, 1.4)) == pytest.approx((0.6, 0.4), abs=0.03)


@pytest.mark.parametrize(
    ("gain", "expected"),
    [(Gain(1, 0.01, 2), True), (Gain(1, 1, 2), False), (Gain(0.01, 1e-9, 2), False)],
)
def test_a_claim_needs_a_gain_that_is_both_sure_and_worth_having(gain, expected):
    answers = verdict(gain)
    assert answers.beats_baselines is expected and answers.regulation_supported is expected


def test_perturbations_are_supported_only_where_enough_were_predicted():
    gain = Gain(0, 1, 1)
    assert verdict(gain, unseen(0, 1, 0)).perturbations_supported
    assert verdict(gain, unseen(0, 1, 0, count=2)).perturbations_supported is None
    by_chance = [verdict(gain, unseen(seed, 0, 0)).perturbations_supported for seed in range(20)]
    assert sum(by_chance) <= 1
