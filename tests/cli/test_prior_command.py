import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats

import phoenix_cli
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.constants import WORTH_DEVIATION
from phoenix_cli.inference.source_worth import USUAL_WORTH, estimate_worths, leading_edges
from tests.genome.small_genomes import jaspar, written

FILES = {"genome": "genome.fa.gz", "annotation": "genes.gtf", "motifs": "motifs.jaspar"}


@pytest.fixture(scope="module")
def files(root):
    return {role: root / "test_data/genome" / name for role, name in FILES.items()}


@pytest.fixture(scope="module")
def scanned(files):
    return phoenix_cli.prior(**files)


def words(files):
    return [word for role, path in files.items() for word in (f"--{role}", path)]


def pairs(table, source="source", target="target"):
    return set(zip(table[source], table[target], strict=True))


def test_planted_sites_are_found_under_the_annotation_s_ids(phoenix, files, stimulus):
    result = phoenix("prior", *words(files))
    table, truth = result.table(), pairs(pd.read_csv(stimulus / "truth.tsv", sep="\t"))
    assert list(table)[:5] == ["source", "target", "weight", "source_name", "target_name"]
    assert table["source"].str.startswith("SIM").all() and "Promoters: compact" in result.err
    found = pairs(table, "source_name", "target_name")
    assert len(found & truth) > 0.8 * len(truth) and len(found & truth) > 0.55 * len(found)


def test_fit_takes_it_for_data_with_names_or_with_ids(scanned, stimulus):
    counts = pd.read_csv(stimulus / "counts.tsv", sep="\t", index_col=0)
    by_name, by_id = (
        load_dataset(each, scanned, stimulus / "samples.tsv")
        for each in (counts, counts.rename(index=lambda name: f"SIM{name[1:]}"))
    )
    np.testing.assert_array_equal(by_name.prior.weights, by_id.prior.weights)
    assert by_id.preparation.readable_names["SIM122"] == "G122"
    assert not by_name.preparation.readable_names and len(set(by_name.prior.weights)) > 100


def test_several_motif_files_may_follow_one_option_and_the_unmatched_are_named(phoenix, files):
    Path("more").write_text(jaspar("g001") + jaspar("Nobody"))
    result = phoenix("prior", *words(files), "more")
    assert "G001" in set(result.table()["source_name"]) and "1 (Nobody)" in result.err


def genome_text(files):
    return gzip.decompress(files["genome"].read_bytes()).decode()


@pytest.mark.parametrize(
    ("role", "change", "message"),
    [
        ("genome", lambda text: text.replace(">chr", ">NC_"), "names its chromosomes NC_1"),
        ("genome", lambda text: text[:-5000], "runs past the sequence"),
        ("genome", lambda text: text + text, "two sequences"),
        ("genome", lambda text: gzip.compress(text.encode())[:-999], "damaged gzip"),
        ("genome", lambda text: text.translate(str.maketrans("ACGT", "MKLV")), "not DNA"),
        ("genome", lambda text: text.translate(str.maketrans("ACGT", "NNNN")), "masked"),
        ("genome", lambda _: "", "not DNA"),
        ("annotation", lambda text: text, "not a whole GTF"),
        ("annotation", lambda _: "1\t10\t90\tgene\t0\t+\n", "not a whole GTF"),
        ("motifs", lambda text: text, "neither a whole DNA motif"),
        ("motifs", lambda _: jaspar("Nobody"), "--keep-unmatched"),
        ("peaks", lambda text: text, "not a list of peaks"),
        ("peaks", lambda _: "I\t10\t90\n", "names its chromosomes I"),
        ("peaks", lambda _: "1\t900000\t900100\n", "runs past the sequence"),
        ("network", lambda _: "A\tB\nA\tC\n", "of the annotation"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(phoenix, files, tmp_path, role, change, message):
    wrong = written(tmp_path, **{role: change(genome_text(files))})
    result = phoenix("prior", *words(files | wrong), "-o", "prior.tsv")
    assert result.status == 2 and message in result.err and not Path("prior.tsv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "or --network"),
        ("--genome a", "Add --annotation and --motifs"),
        ("--network a --peaks b", "--peaks belongs to a scan"),
        ("--network a b", "Put --network before each"),
        ("--network a --network b --network-columns 1,2", "once for each"),
    ],
)
def test_options_that_do_not_go_together_are_refused(phoenix, arguments, message):
    result = phoenix("prior", *arguments.split())
    assert result.status == 2 and message in result.err


def test_peaks_on_other_sequences_are_named(phoenix, files, tmp_path):
    peaks = written(tmp_path, peaks="1\t10\t90\n2\t10\t90\nchrUn_1\t10\t90\n")
    result = phoenix("prior", *words(files | peaks))
    assert "Peaks: 2 peaks" in result.err and "left out: 1 (chrUn_1)" in result.err


def test_a_genome_that_lacks_some_sequences_gives_a_warning(phoenix, files, tmp_path):
    one = written(tmp_path, genome=genome_text(files).partition(">chr2")[0])
    result = phoenix("prior", *words(files | one))
    assert len(result.table()) and "Warning: Sequences that the genome lacks" in result.err


def test_joined_networks_keep_their_signs_and_their_own_columns(phoenix, tmp_path):
    curated = "source,target,mor\nFOS,AAA,1\nFOS,BBB,-1\nFOS,CCC,1\n"
    chip = "tf\ttarget\tscore\nFos\tBbb\t40\nFos\tDdd\t40\n"
    other = "FOS\tCCC\t-1\n"
    named = written(tmp_path, **{"curated.csv": curated, "ChIP targets.tsv": chip, "other": other})
    result = phoenix("prior", *(f"--network={path}" for path in named.values()))
    table = result.table().set_index("target")
    assert table["sign"].to_dict() == {"AAA": 1, "BBB": -1, "CCC": 0, "Ddd": 0}
    assert table.loc["BBB", ["weight", "evidence_curated", "evidence_chip_targets"]].tolist() == [
        *(-2, -1, 40)
    ]
    Path("joined.tsv").write_text(result.out)
    again = phoenix("prior", "--network", "joined.tsv").table().set_index("target")
    assert again[["weight", "sign"]].equals(table[["weight", "sign"]])


def test_an_earlier_fit_joins_by_its_probabilities_and_stays_marked(stimulus_file, stimulus, files):
    network = phoenix_cli.extract_grn(stimulus_file, top=400)
    table = phoenix_cli.prior(**files, network=network)
    assert table["evidence_network_inferred"].abs().sum() == pytest.approx(
        network["probability"].sum()
    )
    dataset = load_dataset(stimulus / "counts.tsv", table, stimulus / "samples.tsv")
    assert dataset.preparation.prior_inferred


def test_fit_learns_what_each_source_is_worth(phoenix, stimulus, files):
    true = pd.read_csv(stimulus / "truth.tsv", sep="\t")
    junk = true.assign(target=np.random.default_rng(0).permutation(true["target"]))
    junk.to_csv("junk.tsv", sep="\t", index=False)
    phoenix("prior", "--network=junk.tsv", f"--network={stimulus / 'prior.tsv'}", "-o", "p.tsv")
    inputs = stimulus / "counts.tsv", "--samples", stimulus / "samples.tsv", "--prior", "p.tsv"
    result = phoenix("fit", *inputs, "--members", 2)
    worths = phoenix_cli.fit_metrics(phoenix_cli.load_model("counts.safetensors"))["data"]
    assert worths["source_worth"]["prior"] == 1 and worths["source_worth"]["junk"] < 0.3
    assert "is worth on these data: junk" in result.err


def test_a_plain_list_is_kept_whole_and_a_graded_one_as_far_as_it_adds_up():
    regulators = np.array([7, 7, 7, 7, 7, 2, 2, 2, 4, 4])
    graded = [0.9, 0.1, 0.6, 0.2, 0.1, 0.3, 0.3, 0.3, 0.01, 0.02]
    plain = [0, 1, 0, 0, 0, 0, 0, 0, 0, 0]
    kept = leading_edges(np.column_stack([graded, plain]), regulators)
    assert kept.tolist() == [1, 1, 1, 0, 0, 1, 1, 1, 0, 1]


def test_the_worths_maximise_the_dense_marginal_likelihood():
    generator = np.random.default_rng(0)
    listings = (generator.random((3, 80, 6)) < 0.2) * 1.0
    values = np.tensordot([1, 0.4, 0], listings, 1) @ generator.normal(size=(6, 1))
    values += generator.normal(0, 0.5, values.shape)
    centring = np.linalg.svd(np.eye(80) - 1 / 80)[0][:, :79].T

    def loss(logs):
        listing = centring @ np.tensordot(USUAL_WORTH * np.exp(logs[:3]), listings, 1)
        covariance = np.exp(logs[3]) * (listing @ listing.T + np.eye(79))
        likelihood = stats.multivariate_normal.logpdf(centring @ values[:, 0], cov=covariance)
        return -likelihood - stats.norm.logpdf(logs[:3], scale=WORTH_DEVIATION).sum()

    expected = USUAL_WORTH * np.exp(optimize.minimize(loss, np.zeros(4)).x[:3])
    found = estimate_worths(list(map(sparse.csr_array, listings)), values)
    np.testing.assert_allclose(found, expected, rtol=0.01)
    assert found[0] > found[1] > found[2]


def test_cells_learn_the_worths_too(branching):
    prior = pd.read_csv(branching / "prior.tsv", sep="\t")
    junk = prior.assign(target=np.random.default_rng(0).permutation(prior["target"]))
    model = phoenix_cli.fit(branching / "cells.h5ad", phoenix_cli.prior(network=[prior, junk]))
    first, second = model.preparation.source_worth.values()
    assert first == 1 and second < 0.5
