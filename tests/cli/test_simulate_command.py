from pathlib import Path

import numpy as np
import pandas as pd
import pytest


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


def test_an_earlier_simulation_is_replaced_but_real_data_is_not(phoenix):
    Path("expression.tsv").write_text("mine")
    assert phoenix("simulate", "-o", ".", "--genes", 3).status == 2
    assert Path("expression.tsv").read_text() == "mine"
    assert [phoenix("simulate", "-o", "a", "--genes", genes).status for genes in (3, 4)] == [0, 0]
    assert len(read("a/expression.tsv")) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--times", "2,1"], "rising order"),
        (["--times", "0,1h"], "without units"),
        (["--times", "0,1e9"], "spans more than"),
        (["--noise", "nan"], "standard deviation"),
        (["--prior-noise", 10], "from 0 to 1"),
        (["--genes", 10**7], "limit"),
        (["--trajectories", 10**9], "limit"),
        (["--rules", "rules.tsv"], "needs the --network"),
        (["--genes", 5, "--network", "edges.tsv"], "Choose one"),
    ],
)
def test_a_bad_design_is_refused_and_writes_nothing(phoenix, options, message):
    result = phoenix("simulate", "-o", "out", *options)
    assert (result.status, Path("out").exists()) == (2, False)
    assert message in result.err
