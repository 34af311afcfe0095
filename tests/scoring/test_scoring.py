import numpy as np
import pytest
import torch

from phoenix_cli.core.field import Field, Hidden
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.scoring import ranking
from phoenix_cli.scoring.evidence import Scorer
from phoenix_cli.scoring.regulons import (
    PairFeatures,
    learn_regulons,
    measure_coexpression,
    regulon_log_odds,
)


def prior_of(listed):
    sources, targets = np.nonzero(listed)
    return Prior(
        sources, targets, np.ones(len(sources), np.float32), np.zeros(len(sources), np.int8)
    )


@pytest.fixture(scope="module")
def modules():
    """120 genes in six co-expressed modules, and the edges from each module's first gene."""
    generator, module = np.random.default_rng(0), np.arange(120) % 6
    states = generator.normal(size=(6, 30))[module] + generator.normal(size=(120, 30))
    truth = np.arange(120)[:, None] == module
    np.fill_diagonal(truth, False)
    return torch.tensor(states).float(), truth


def test_a_listed_pair_is_described_as_if_the_prior_lacked_it(modules):
    states, truth = modules
    coexpression, without = measure_coexpression(states), truth.copy()
    without[2, 8] = False
    listed, hidden = (
        [feature[0, 8] for feature in PairFeatures(prior_of(edges), coexpression).of(np.array([2]))]
        for edges in (truth, without)
    )
    torch.testing.assert_close(listed, hidden)


def test_regulons_recover_hidden_edges_but_a_random_prior_earns_no_weight(modules):
    states, truth = modules
    generator, sources = np.random.default_rng(1), np.arange(6)

    def support(listed):
        prior = prior_of(listed)
        regulons = learn_regulons(states, prior, generator)
        return regulon_log_odds(regulons, PairFeatures(prior, regulons.coexpression), sources)[1]

    listed = truth & (generator.random(truth.shape) < 0.5)
    real = support(listed).numpy()
    assert np.median(real[(truth & ~listed)[:6]]) > np.quantile(real[~truth[:6]], 0.97)
    assert support(generator.permuted(listed, axis=1)).std() < 0.2 * real.std()


def scorer_with(inputs, outputs):
    hidden = Hidden(inputs, torch.zeros_like(inputs), torch.cat([outputs, outputs], 1))
    return Scorer(
        Field(torch.ones(len(outputs)), torch.zeros(len(outputs)), hidden, None), None, None
    )


@pytest.mark.parametrize("count", [1, 50, 133, 20 * 29])
def test_ranking_in_pages_and_blocks_equals_one_stable_sort(count, monkeypatch):
    monkeypatch.setattr(ranking, "PAGE_EDGES", 64)
    monkeypatch.setattr(ranking, "BLOCK_PAIRS", 90)
    inputs, outputs = torch.randint(-2, 3, (2, 2, 30), generator=torch.Generator()).float()
    scores, regulators = (inputs.T @ outputs).abs(), np.arange(5, 25)  # whole numbers: many ties
    pairs = [(source, target) for source in regulators for target in range(30) if source != target]
    expected = sorted(pairs, key=lambda pair: -scores[pair])[:count]
    pages = ranking.ranked_edges(scorer_with(inputs, outputs.T), regulators, count)
    assert [divmod(pair, 30) for page in pages for pair in page.pairs] == expected


@pytest.mark.parametrize("genes", [50_000, 200_000])
def test_pairs_beyond_32_bits_keep_their_identity(genes):
    outputs = torch.linspace(0, 1, genes)[:, None].index_fill(0, torch.tensor(genes - 9), 2.0)
    scorer = scorer_with(torch.arange(genes)[None] / genes, outputs)
    (page,) = ranking.ranked_edges(scorer, np.array([3, genes - 1]), 5)
    assert divmod(page.pairs[0], genes) == (genes - 1, genes - 9)
    assert (np.diff(page.scores) <= 0).all()
