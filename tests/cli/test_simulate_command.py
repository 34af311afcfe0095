from hashlib import sha256
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import phoenix_cli


def read(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_a_written_system_reproduces_its_trajectories(phoenix, data):
    system = ["--network", data / "truth.tsv", "--rules", data / "rules.tsv"]
    assert phoenix("simulate", "-o", "a/b", *system, "--initial", data / "starts.tsv").status == 0
    found, expected = read("a/b/expression.tsv"), read(data / "test_expression.tsv")
    pd.testing.assert_frame_equal(found, expected, atol=1e-4, check_dtype=False)
    assert Path("a/b/samples.tsv").read_text() == (data / "test_samples.tsv").read_text()


def test_the_seed_decides_the_bytes_and_the_design_leaves_the_system_alone(phoenix):
    for folder, options in {"a": [], "b": [], "c": ["--seed", 1], "d": ["--noise", 1]}.items():
        phoenix("simulate", "-o", folder, "--genes", 12, "--trajectories", 3, *options)
    values = [Path(folder, "expression.tsv").read_bytes() for folder in "abc"]
    assert values[0] == values[1] != values[2]
    assert Path("a/rules.tsv").read_bytes() == Path("d/rules.tsv").read_bytes()
    assert read("a/expression.tsv").shape == (12, 15)


def test_a_bare_network_gets_rules_that_follow_its_signs(phoenix):
    Path("edges.csv").write_text("source,target,weight\nNA,up,1\nNA,down,-1\n")
    assert phoenix("simulate", "-o", ".", "--network", "edges.csv", "--times", "0,9").status == 0
    regulator, down, up = read("expression.tsv").filter(like="_t9").to_numpy()
    assert np.corrcoef(regulator, up)[0, 1] > 0.95
    assert np.corrcoef(regulator, down)[0, 1] < -0.95


def test_a_seed_gives_the_data_that_it_gave_in_release_0_1_0(phoenix):
    options = ["--trajectories", 4, "--noise", 0.05, "--prior-noise", 0.3, "--seed", 7]
    phoenix("simulate", "-o", ".", "--genes", 20, *options)
    texts = [Path(f"{name}.tsv").read_bytes() for name in ("truth", "rules", "prior", "samples")]
    assert sha256(b"".join(texts)).hexdigest()[:16] == "5a76676dfeaacd3b"
    assert list(read("expression.tsv").iloc[-1, -3:]) == pytest.approx(
        [0.41725, 0.56351, 0.46666], abs=2e-5
    )


def test_a_drivers_mrna_goes_against_its_activity(phoenix):
    options = ["--design", "drivers", "--genes", 1000, "--drivers", 2]
    assert phoenix("simulate", "-o", ".", *options).status == 0
    drivers = read("test_drivers.tsv").query("role == 'driver'")["activity_change"]
    counts = read("expression.tsv")
    logs = np.log2(counts / counts.median()).loc[drivers.index]
    changes = logs.filter(like="treated").mean(axis=1) - logs.filter(like="control").mean(axis=1)
    assert list(np.sign(drivers)) == [1, -1] == list(-np.sign(changes))
    assert phoenix("simulate", "-o", "timed", *options, "--times", "0,1").status == 2


def test_an_earlier_simulation_is_replaced_with_all_its_truths(phoenix):
    assert phoenix("simulate", "-o", ".", "--design", "laboratory", "--genes", 40).status == 0
    Path("test_inputs.tsv").write_text("mine")
    assert phoenix("simulate", "-o", ".", "--genes", 4).status == 0
    assert len(read("expression.tsv")) == 4
    assert [path.read_text() for path in Path().glob("test_*")] == ["mine"]


@pytest.mark.parametrize("name", ["expression.tsv", "rules.tsv"])
@pytest.mark.parametrize("earlier", [True, False])
def test_a_file_that_is_not_as_simulated_stops_all_writing(phoenix, name, earlier):
    if earlier:
        phoenix("simulate", "-o", ".", "--genes", 3)
    with Path(name).open("a") as file:
        file.write("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = phoenix("simulate", "-o", ".", "--genes", 4)
    assert (result.status, name in result.err) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_without_checksums_only_the_same_simulation_can_be_repeated(phoenix):
    phoenix("simulate", "-o", ".", "--genes", 3)
    Path(".simulated.sha256").unlink()
    statuses = [phoenix("simulate", "-o", ".", "--genes", genes).status for genes in (4, 3, 4)]
    assert statuses == [2, 0, 0]


def test_an_input_is_never_replaced(phoenix):
    phoenix("simulate", "-o", ".", "--genes", 3)
    assert "also an input" in phoenix("simulate", "-o", ".", "--network", "truth.tsv").err


def test_a_laboratory_is_written_as_python_returns_it(phoenix):
    options = ["--genes", 60, "--regulators", 10, "--replicates", 2, "--mutants", 1]
    phoenix("simulate", "-o", ".", "--design", "laboratory", "--times", "0,1,4,8", *options)
    data = phoenix_cli.simulate(
        design="laboratory", genes=60, regulators=10, replicates=2, mutants=1, times=[0, 1, 4, 8]
    )
    assert data.expression.shape == (60, 4 * 2 * 4 + 2 * 3)
    for name in ("expression", "test_activity", "test_knockouts", "test_inputs"):
        pd.testing.assert_frame_equal(read(f"{name}.tsv"), getattr(data, name), atol=1e-3)
    columns = "time trajectory condition batch dose_a dose_b perturbation"
    assert list(read("samples.tsv")) == columns.split()
    assert set(read("prior.tsv").weight) == {1}


def test_two_arms_can_have_a_perfect_prior(phoenix):
    prior = ["--prior-noise", 0, "--prior-coverage", 1, "--signed-prior"]
    phoenix("simulate", "-o", ".", "--design", "two-arms", "--genes", 40, *prior)
    assert Path("prior.tsv").read_text() == Path("truth.tsv").read_text()
    assert set(read("samples.tsv").condition) == {"control", "stimulated"}


def test_a_screen_is_written_with_its_guides_and_the_knock_outs_that_it_lacks(phoenix):
    options = "--design", "screen", "--genes", 60, "--regulators", 6, "--cells", 300
    assert phoenix("simulate", "-o", ".", *options, "--mutants", 4).status == 0
    obs, unseen = anndata.read_h5ad("cells.h5ad").obs, read("test_knockouts.tsv").columns
    assert obs.nunique().to_dict() == {"target": 5, "guide": 15, "replicate": 3}
    assert len(unseen) == 4 and not obs.target.isin(unseen).any()
    assert "too few genes" in phoenix("simulate", "-o", "x", *options, "--mutants", 99).err


def test_branching_cells_are_written_with_their_labels_and_truths(phoenix):

    options = ["--genes", 30, "--cells", 90, "--fates", 2, "--donors", 2, "--mutants", 1]
    phoenix("simulate", "-o", ".", "--design", "branching", "--velocity-noise", 0, *options)
    cells, velocity = anndata.read_h5ad("cells.h5ad"), read("test_velocity.tsv.gz")
    assert list(cells.obs) == ["day", "cell_type", "donor", "perturbation"]
    np.testing.assert_allclose(cells.to_df("velocity").loc[velocity.columns].T, velocity, atol=1e-3)
    assert set(anndata.read_h5ad("test_cells.h5ad").obs.day) == {4}
    assert read("test_fates.tsv").fate_a.min() < -0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--times", "2,1"], "rising order"),
        (["--times", "0,1h"], "without units"),
        (["--times", "0,1e9"], "spans more than"),
        (["--noise", "nan"], "0 or more"),
        (["--prior-noise", 10], "from 0 to 1"),
        (["--genes", 10**7], "limit"),
        (["--trajectories", 10**9], "limit"),
        (["--rules", "rules.tsv"], "needs the --network"),
        (["--genes", 5, "--network", "edges.tsv"], "Choose one"),
        (["--genes", 1], "2 or more"),
        (["--design", "lab"], "Choose from"),
        (["--replicates", 3], "is for --design two-arms or laboratory"),
        (["--design", "two-arms", "--noise", 0], "is for --design random-starts"),
        (["--design", "two-arms", "--kinetics", "linear"], "Choose from"),
        (["--design", "two-arms", "--times", "-1,2"], "from 0 on"),
        (["--design", "two-arms", "--regulators", 500], "twice as many"),
        (["--design", "two-arms", "--replicates", 10**8], "limit"),
        (["--design", "laboratory", "--mutants", 41], "only 40 regulators"),
        (["--design", "branching", "--fates", 9], "2 to 6"),
        (["--design", "branching", "--growth", 9], "0 to 1"),
        (["--design", "branching", "--cells", 2], "one for each time"),
        (["--design", "branching", "--cells", 10**8], "limit"),
    ],
)
def test_a_bad_design_is_refused_and_writes_nothing(phoenix, options, message):
    result = phoenix("simulate", "-o", "out", *options)
    assert (result.status, Path("out").exists()) == (2, False)
    assert message in result.err
