import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from phoenix_cli.evaluation.network_accuracy import ScoredEdges, compare_with_truth

GENES = 25


def edges_of(matrix, signs=None):
    sources, targets = np.nonzero(matrix)
    signs = np.zeros(matrix.shape, int) if signs is None else signs
    return ScoredEdges(
        sources, targets, matrix[sources, targets].astype(float), signs[sources, targets]
    )


@pytest.mark.parametrize("all_pairs", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_measures_match_scikit_learn_on_dense_matrices(seed, all_pairs):
    generator = np.random.default_rng(seed)

    def draw():
        return generator.random((GENES, GENES))

    truth = (draw() < 0.2) & (np.arange(GENES) < 10)[:, None]
    prior = (truth & (draw() < 0.5)) | (draw() < 0.03)
    scores = (truth * 0.4 + draw()).round(1 + seed % 3) * (draw() < 0.7)
    true_signs, signs = (generator.integers(-1, 2, truth.shape) for _ in range(2))
    table = compare_with_truth(
        edges_of(scores, signs), edges_of(truth, true_signs), edges_of(prior), GENES, all_pairs
    ).set_index("measure")

    judged = ~np.eye(GENES, dtype=bool)
    sources = all_pairs | (truth & judged).any(axis=1)
    judged &= sources[:, None]
    out_degree = np.repeat((prior & judged).sum(axis=1)[:, None], GENES, axis=1)
    rankings = {"network": scores, "prior": prior, "out_degree": out_degree, "chance": 0 * scores}
    for name, ranking in rankings.items():
        found, new = table[name], judged & ~prior
        assert found.ap == pytest.approx(average_precision_score(truth[judged], ranking[judged]))
        assert found.auroc == pytest.approx(roc_auc_score(truth[judged], ranking[judged]))
        assert found.new_edge_ap == pytest.approx(average_precision_score(truth[new], ranking[new]))

    def rates(cut_off):
        return (scores[judged & truth] >= cut_off).mean(), (
            scores[judged & ~truth] < cut_off
        ).mean()

    best = max(np.unique(scores)[::-1], key=lambda cut_off: sum(rates(cut_off)))
    degrees = [(matrix & judged).sum(axis=1)[sources] for matrix in (scores >= best, truth)]
    agreement = (signs * true_signs)[judged & truth & (scores > 0)]
    found = table.network
    assert (found.true_positive_rate, found.true_negative_rate) == pytest.approx(rates(best))
    assert found.out_degree_correlation == pytest.approx(np.corrcoef(*degrees)[0, 1])
    assert found.sign_accuracy == pytest.approx((agreement[agreement != 0] > 0).mean())


def test_unlisted_pairs_rank_below_negative_scores_even_past_two_billion_pairs():
    genes = 60_000
    edge = ScoredEdges(np.array([genes - 1]), np.array([0]), np.array([-2.0]), np.array([0]))
    table = compare_with_truth(edge, edge, None, genes, all_pairs=True).set_index("measure")
    assert (table.network.ap, table.network.auroc) == (1, 1)
    assert table.chance.ap == pytest.approx(1 / (genes * (genes - 1)))
    assert table.prior.isna().all()
