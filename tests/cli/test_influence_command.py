from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from benchmarks.brute_force import brute_force_influence
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.model import Settings
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.terms import Hidden
from tests.models.cascade import RATES, cascade_model


def test_the_paper_s_model_keeps_the_paper_s_formula(phoenix, tmp_path):
    generator, model = np.random.default_rng(0), cascade_model()
    hidden = Hidden(
        *np.float32(generator.normal(0, 0.4, (2, 3, 5))),
        np.float32(generator.normal(0, 0.4, (5, 6))),
    )
    field = Field(
        np.float32(RATES), np.full(5, 0.5, np.float32), np.zeros((5, 0), np.float32), hidden=hidden
    )
    model = replace(
        model,
        unmeasured=(),
        regulators=np.arange(5),
        arms=(Arm(0),),
        dynamics=Dynamics(field, starts=model.dynamics.starts, start_of_arm=(0,)),
        settings=Settings("paper"),
        prior=None,
        folds=0,
        members=[],
    )
    phoenix_cli.save_model(model, "paper")
    table = phoenix("influence", "paper", "--plot", "plot.svg").table()
    assert list(table.columns) == ["gene", "influence", "standard_error"]
    assert table["influence"].is_monotonic_decreasing
    expected = brute_force_influence(model, model.regulators, starts=4000)[table["gene"]]
    assert (np.abs(table["influence"] - expected.to_numpy()) < 4 * table["standard_error"]).all()
    assert (table["standard_error"] < 0.1 * table["influence"]).all()
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_one_job_s_part_is_scored_by_knockouts(model):
    part = replace(model, members=model.members[1:2], profiles=None, readout=None)
    with_readout = replace(part, readout=model.readout)
    pd.testing.assert_frame_equal(phoenix_cli.influence(part), phoenix_cli.influence(with_readout))


def test_one_job_s_part_gives_no_mrna_in_place_of_activities(model, data):
    part = replace(model, members=model.members[1:2], profiles=None, readout=None)
    for expression in (None, data / "expression.tsv"):
        with pytest.raises(phoenix_cli.InputError, match="phoenix merge"):
            phoenix_cli.activity(part, expression=expression)


def test_genes_times_and_states_are_obeyed(phoenix, model, model_file, data):
    named = ",".join(model.genes[gene] for gene in model.regulators[:3])
    plain, early, observed = (
        phoenix("influence", model_file, "--genes", named, *more).table().set_index("gene")
        for more in ([], ["--times", "0,0.001"], ["--states", data / "expression.tsv"])
    )
    assert set(plain.index) == set(named.split(","))
    assert early["influence"].sum() < plain["influence"].sum() / 10
    assert 0.3 < observed["influence"].sum() / plain["influence"].sum() < 3
    assert not observed.equals(plain)
    everything = phoenix("influence", model_file, "--genes", "all", "--starts", "2").table()
    assert sorted(everything["gene"]) == sorted(model.genes)


@pytest.fixture
def shard(phoenix, model_file, tmp_path):
    def write(part, name, *more):
        options = ["--times", "1", "--shard", part, "-o", tmp_path / name, *more]
        assert phoenix("influence", model_file, *options).status == 0
        return tmp_path / name

    return write


def test_merged_shards_equal_one_process(phoenix, model_file, shard):
    parts = [shard("3/3", "c.parquet"), shard("1/3", "a.tsv"), shard("2/3", "b.csv.gz")]
    whole = phoenix("influence", model_file, "--times", "1").table()
    pd.testing.assert_frame_equal(phoenix("merge", *parts).table(), whole, rtol=1e-3, atol=1e-6)


def test_merge_refuses_missing_repeated_foreign_and_cut_shards(phoenix, shard, tmp_path):
    first, second = shard("1/2", "a.tsv"), shard("2/2", "b.tsv")
    cut, plain = tmp_path / "cut.tsv", tmp_path / "plain.tsv"
    cut.write_text("".join(second.read_text().splitlines(keepends=True)[:-1]))
    plain.write_text("gene\tinfluence\na\t1\n")
    for parts, message in [
        ([first], "missing: 2/2"),
        ([first, second, shard("2/2", "again.tsv")], "both hold shard 2/2"),
        ([first, shard("2/2", "seed.tsv", "--seed", "1")], "different runs"),
        ([first, shard("2/3", "third.tsv")], "different runs"),
        ([first, cut], "cut short"),
        ([first, plain], "not a shard"),
    ]:
        result = phoenix("merge", *parts)
        assert (result.status, result.out) == (2, "")
        assert message in result.err


@pytest.mark.parametrize(
    ("option", "value"),
    [("--times", "-1,2"), ("--times", "0"), ("--shard", "1/999"), ("--starts", "1")],
)
def test_bad_values_are_refused_by_name(phoenix, model_file, option, value):
    result = phoenix("influence", model_file, f"{option}={value}")
    assert result.status == 2
    assert option in result.err
