from itertools import combinations

import numpy as np
import pytest
from scipy.stats import false_discovery_control

from phoenix_cli.enrichment import score_pathways
from phoenix_cli.p_values import false_discovery_rates


def test_p_values_and_z_match_a_full_enumeration_with_ties():
    scores = np.array([0, 0, 0, 0.1, 0.1, 0.2, 0.3, 0.7, 1.1, 2.0, 9.0, 30.0])
    sets = {"a": [9, 10, 11], "b": [3, 5, 7, 10], "c": [0, 1], "d": [4, 6, 8, 9, 11]}
    table = analyse(scores, sets).set_index("pathway")
    for name, members in sets.items():
        total = scores[members].sum()
        sums = np.array([sum(each) for each in combinations(scores, len(members))])
        assert table.loc[name, "score"] == pytest.approx(total)
        assert table.loc[name, "z"] == pytest.approx((total - sums.mean()) / sums.std())
        assert table.loc[name, "p_value"] == pytest.approx(np.mean(sums > total - 1e-9), rel=0.25)
    assert table.loc["a", "leading_genes"] == "g11;g10;g9"


def test_heavy_tails_stay_calibrated_and_one_planted_set_among_5000_is_found():
    generator = np.random.default_rng(0)
    scores = np.exp(2 * generator.normal(size=4000))
    sets = {
        f"random {number}": generator.choice(4000, generator.integers(5, 200), replace=False)
        for number in range(4999)
    }
    table = analyse(scores, {**sets, "planted": np.argsort(-scores)[:60:2]})
    assert list(table.loc[table["fdr"] < 0.05, "pathway"]) == ["planted"]
    assert table["p_value"].min() > 0
    assert 0.04 < (table["p_value"] < 0.05).mean() < 0.06


def test_the_order_of_genes_does_not_matter():
    scores = np.random.default_rng(1).exponential(size=50)
    forward = analyse(scores, {"set": [1, 5, 9]})
    backward = analyse(scores[::-1], {"set": [48, 44, 40]})
    assert forward.loc[0, "p_value"] == backward.loc[0, "p_value"]


def test_false_discovery_rates_match_scipy_and_skip_missing_tests():
    p_values = np.random.default_rng(2).random(40) ** 3
    rates = false_discovery_rates(np.insert(p_values, 7, np.nan))
    assert np.isnan(rates[7])
    np.testing.assert_allclose(np.delete(rates, 7), false_discovery_control(p_values))


def analyse(scores, sets):
    genes = [f"g{index}" for index in range(len(scores))]
    return score_pathways(genes, scores, {name: np.array(each) for name, each in sets.items()}, 0)
