from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from phoenix_cli.genome import affinity
from phoenix_cli.genome.motifs import Motif
from phoenix_cli.genome.regions import Genome, gather_regions
from phoenix_cli.genome.sites import likeliest_pairs, site_probabilities
from phoenix_cli.progress import no_progress
from tests.genome.small_genomes import annotation_of, gtf, random_bases, reverse

SPANS = [(0, 70), (50, 181), (300, 333), (380, 400)]


def affinities(folder, bases, spans, motifs):
    annotation = annotation_of(folder, gtf((f"g{n}", *span, "+") for n, span in enumerate(spans)))
    windows = pd.DataFrame(spans, columns=["start", "end"])
    windows = windows.assign(gene=windows.index, chromosome="1", share=1.0)
    genome, margin = Genome("", [("1", bases)]), affinity.margin_for(motifs)
    regions = gather_regions(genome, annotation, windows, [], 0, margin)
    shares = sparse.eye_array(len(motifs), format="csr")
    return affinity.gene_affinities(regions, motifs, shares, torch.device("cpu"), no_progress)


def random_motifs(seed, widths):
    generator = np.random.default_rng(seed)
    return [Motif("", "", 0.01 + 0.96 * generator.dirichlet([0.3] * 4, size)) for size in widths]


def slow_affinities(bases, spans, motifs):
    def word(start, end):
        return "".join(bases[p] if 0 <= p < len(bases) else "N" for p in range(start, end)).upper()

    counts = Counter(map("".join, product("ACGT", repeat=3)))
    for position in {p for span in spans for p in range(*span)}:
        counts.update([word(position - 2, position + 1), reverse(word(position - 2, position + 1))])

    def background(three):
        choices = ("ACGT" if base == "N" else base for base in three[:2])
        before = list(map("".join, product(*choices)))
        total = sum(counts[two + base] for two in before for base in "ACGT")
        return sum(counts[two + three[2]] for two in before) / total

    sums = np.zeros((len(spans), len(motifs)))
    for (row, span), (column, motif) in product(enumerate(spans), enumerate(motifs)):
        width = len(motif.probabilities)
        for first in range(span[0] - width // 2, span[1] - width // 2):
            if "N" in (site := word(first, first + width)):
                continue
            null = np.prod(
                [
                    (background(word(p - 2, p + 1)) * background(reverse(word(p, p + 3)))) ** 0.5
                    for p in range(first, first + width)
                ]
            )
            for strand in (site, reverse(site)):
                picked = motif.probabilities[range(width), list(map("ACGT".index, strand))]
                sums[row, column] += picked.prod() / null / 2
    return sums


@pytest.mark.parametrize("seed", range(3))
def test_affinities_match_a_slow_loop_over_both_strands(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(affinity, "MOTIFS_AT_ONCE", 3)
    monkeypatch.setattr(affinity, "block_length", lambda *_: 2)
    bases = random_bases(400, seed, at100="NNN", at140="aaaaaaaaaacgcgcg", at310="N")
    motifs = random_motifs(seed, [1, 4, 7, 12, 25])
    expected = slow_affinities(bases, SPANS, motifs)
    np.testing.assert_allclose(affinities(tmp_path, bases, SPANS, motifs), expected, 2e-4, 1e-25)


def test_the_other_strand_of_a_genome_has_the_same_affinities(tmp_path):
    bases, motifs = "NN" + random_bases(3996) + "NN", random_motifs(0, [5, 9])
    forward = affinities(tmp_path, bases, [(0, 1000), (1000, 4000)], motifs)
    backward = affinities(tmp_path, reverse(bases), [(3000, 4000), (0, 3000)], motifs)
    np.testing.assert_allclose(forward, backward, rtol=1e-4)


def test_a_very_long_motif_does_not_overflow(tmp_path):
    bases = random_bases(400)
    motif = Motif("", "", 0.001 + 0.996 * np.eye(4)[list(map("ACGT".index, bases[100:300]))])
    found = affinities(tmp_path, bases, [(150, 250), (250, 400)], [motif])[:, 0]
    assert 1e25 < found[0] < np.inf and found[1] < 1e-20


def test_site_probabilities_are_calibrated_where_the_model_holds():
    """A log likelihood ratio is normal around -s^2/2 without a site, and around s^2/2 with one."""
    generator, bases = np.random.default_rng(0), np.full(5000, 500.0)
    has_site = generator.random((5000, 4)) < 0.2
    ratios = np.exp(generator.normal(np.where(has_site, 2, -2), 2))
    found = site_probabilities((ratios * 500).astype(np.float32), bases, None)
    np.testing.assert_allclose(found, 0.2 * ratios / (0.2 * ratios + 0.8), atol=0.02)


def test_a_factor_with_a_weak_motif_keeps_its_best_genes():
    probabilities = np.random.default_rng(0).random((2000, 3)) * [0.4, 0.4, 1e-6]
    probabilities[:300, 0] = 0.6
    factors, genes = likeliest_pairs(probabilities, 0.01)
    assert set(genes[factors == 0]) == set(range(300))
    assert set(genes[factors == 2]) == set(np.argsort(probabilities[:, 2])[-20:])
