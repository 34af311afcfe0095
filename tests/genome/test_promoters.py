import logging

import numpy as np
import pytest

import phoenix_cli
from phoenix_cli.genome.promoters import choose_promoters
from tests.genome.small_genomes import (
    SITE,
    annotation_of,
    gtf,
    jaspar,
    random_bases,
    reverse,
    scan,
    written,
)

SPREAD = [(f"g{n}", 10_000 * n, 10_000 * n + 2000, "+-"[n % 2]) for n in range(1, 9)]


def windows(folder, genes, kind=None, upstream=None, downstream=None):
    annotation = annotation_of(folder, gtf(genes))
    promoters = choose_promoters(annotation, kind, upstream, downstream)
    rows = promoters.windows.itertuples()
    return promoters.kind, sorted((annotation.ids[row.gene], row.start, row.end) for row in rows)


def test_a_compact_promoter_stops_at_the_neighbour_on_either_strand(tmp_path):
    genes = [("a", 2000, 3000, "+"), ("b", 3400, 4000, "-"), ("c", 4300, 5000, "+")]
    genes += [("d", 5020, 6000, "+"), ("e", 6100, 7000, "-")]
    expected = [(1000, 2000), (4000, 4300), (4000, 4300), (4920, 5020), (7000, 8000)]
    kind, found = windows(tmp_path, genes)
    assert kind == "compact" and [row[1:] for row in found] == expected


def test_a_large_genome_has_a_window_round_each_start_and_options_override_it(tmp_path):
    genes = [*SPREAD, ("g2", 21_000, 22_000, "+")]
    kind, found = windows(tmp_path, genes)
    assert kind == "window"
    assert found[:3] == [("g1", 11_750, 13_000), ("g2", 19_000, 20_250), ("g2", 20_000, 21_250)]
    assert windows(tmp_path, genes, "compact", 300, 5)[1][0] == ("g1", 11_995, 12_300)


def test_a_site_is_passed_along_its_operon_and_no_further(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    genes = [
        (f"o{n}_{m}", 2000 * n + 500 + 505 * m, 2000 * n + 1000 + 505 * m, "++--"[n % 4])
        for n in range(24)
        for m in range(3)
    ]
    bases = random_bases(49_000, at400=SITE, at6100=reverse(SITE))
    weights = scan(tmp_path, bases, genes)["weight"]
    assert "Promoters: operons" in caplog.text
    assert set(weights.index[weights > 0.5]) == {f"o{n}_{m}" for n in (0, 2) for m in range(3)}
    assert weights["o0_0"] > weights["o0_1"] > weights["o0_2"] and weights["o2_2"] > weights["o2_0"]


def test_peaks_weight_sites_and_bring_in_distant_ones_by_their_distance(tmp_path):
    planted = dict.fromkeys(("at19500", "at39500", "at56994", "at74994", "at44000"), SITE)
    bases = random_bases(90_000, **planted)
    for position in (19_500, 39_500, 56_994, 74_994):  # the same flanks, so the same background
        bases = bases[: position - 2] + f"AA{SITE}AA" + bases[position + 14 :]
    peaks = "".join(f"chr1\t{at - 50}\t{at + 50}\n" for at in (19_506, 57_000, 75_000))
    found = scan(tmp_path, bases, SPREAD, peaks, peak_distance=2000)["affinity"]
    expected = [0.25, np.exp(-2000 / 2000), np.exp(-4000 / 2000), np.exp(-2000 / 2000)]
    np.testing.assert_allclose(found[["g4", "g6", "g8", "g7"]] / found["g2"], expected, rtol=0.01)
    assert scan(tmp_path, bases, SPREAD, peaks)["weight"]["g8"] > 0.5
    assert scan(tmp_path, bases, SPREAD, peaks, peak_distance=0)["weight"]["g8"] < 0.01


def test_lower_case_counts_and_unknown_bases_do_not(tmp_path):
    bases = random_bases(
        90_000, at19500=SITE, at39500=SITE[:5] + "R" + SITE[6:], at58500="N" * 2000
    )
    weights = scan(tmp_path, bases, SPREAD)["weight"]
    assert weights["g2"] > 0.9 and weights["g4"] < 0.01 and "g6" not in weights
    assert scan(tmp_path, bases.lower(), SPREAD)["weight"].equals(weights)


@pytest.mark.parametrize("circular", [True, False])
def test_a_promoter_crosses_the_origin_of_a_circle(tmp_path, circular):
    rows = [f"c\t.\tregion\t1\t9000\t.\t+\t.\tID=c;Is_circular={str(circular).lower()}"]
    rows += ["c\t.\tgene\t51\t900\t.\t+\t.\tID=first", "c\t.\tgene\t5000\t6000\t.\t+\t.\tID=TF"]
    files = {"genome": ">c\n" + random_bases(9000, at8950=SITE), "annotation": "\n".join(rows)}
    table = phoenix_cli.prior(**written(tmp_path, **files, motifs=jaspar("TF")))
    assert (table["weight"].max() > 0.9) == circular
