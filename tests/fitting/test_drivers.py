"""Treated against control, where the driver's mRNA falls and its responders' rise."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

import phoenix_cli
from phoenix_cli.comparison.two_arms import evident_comparisons
from phoenix_cli.report.summary import describe_drivers

ARMS = {"target": "treated", "reference": "control"}


@cache
def made(seed=0, drivers=1):
    return phoenix_cli.simulate(design="drivers", genes=2600, drivers=drivers, seed=seed)


def fit(data, **changes):
    inputs = {name: getattr(data, name) for name in ("expression", "prior", "samples")}
    return phoenix_cli.fit(**inputs | changes, device="cpu")


@cache
def fitted(seed=0, drivers=1):
    return fit(made(seed, drivers))


def with_role(data, role):
    return data.test_drivers.query("role == @role")["regulator"].tolist()


def calls(table):
    return set(table["gene"][table["activity_fdr"] < 0.05])


@pytest.fixture(autouse=True)
def one_chain(monkeypatch):
    monkeypatch.setattr("phoenix_cli.bulk.fitter.MOST_CHAINS", 1)


@pytest.mark.parametrize(("seed", "drivers"), [(0, 1), (1, 2)])
def test_the_drivers_come_first_and_few_others_are_called(seed, drivers):
    data, table = made(seed, drivers), phoenix_cli.diff_grn(fitted(seed, drivers), **ARMS)
    assert len(table) >= 200
    first = table.head(drivers).merge(data.test_drivers, left_on="gene", right_on="regulator")
    assert first["role"].tolist() == ["driver"] * drivers
    assert (first["activity_change_x"] * first["activity_change_y"] > 0).all()
    assert (first["activity_change_x"] * first["mrna_change"] < 0).all()
    assert (first["activity_fdr"] < 0.01).all() and (first["evidence"] == "targets").all()
    assert (first["share"] > table["share"][drivers:].max()).all()
    assert len(calls(table) - {*with_role(data, "driver"), *with_role(data, "relay")}) <= 1
    called = table[table["activity_fdr"] < 0.05]
    assert (called["activity_change"].abs() > called["activity_se"]).all()


def test_induced_regulators_name_their_driver():
    data, table = made(), phoenix_cli.diff_grn(fitted(), **ARMS)
    (driver,), induced = with_role(data, "driver"), table[table["induced_by"] != ""]
    listed = set(data.prior["target"][data.prior["source"] == driver]) & set(
        data.test_drivers["regulator"]
    )
    assert len(listed) >= 6 and listed <= set(induced["gene"][induced["induced_by"] == driver])
    true = set(zip(data.truth["source"], data.truth["target"], strict=True))
    assert (
        np.mean([pair in true for pair in zip(induced["induced_by"], induced["gene"], strict=True)])
        > 0.8
    )


def test_two_drivers_that_list_each_other_do_not_induce_each_other():
    data = made(1, 2)
    pair = with_role(data, "driver")
    directions = np.sign(data.test_drivers.set_index("regulator")["activity_change"][pair])
    mutual = pd.DataFrame({"source": pair, "target": pair[::-1], "weight": directions.to_numpy()})
    expression = data.expression.copy()
    expression.loc[pair, data.samples.query("condition == 'treated'")["sample"]] *= 16
    model = fit(data, expression=expression, prior=pd.concat([data.prior, mutual]))
    table = phoenix_cli.diff_grn(model, **ARMS)
    assert table["induced_by"][:2].tolist() == ["", table["gene"][0]]


def test_the_field_has_the_driver_too():
    data, model = made(), fitted()
    (driver,) = with_role(data, "driver")
    edges = phoenix_cli.extract_grn(model).query(f"source == {driver!r}")
    true = edges.merge(data.truth, on=["source", "target"])
    assert len(true) >= max(10, 0.8 * len(edges))
    assert (true["weight_x"] * true["weight_y"] > 0).all()

    rises = phoenix_cli.diff_genes(model, **ARMS).set_index("gene")["change"][true["target"]]
    knockout = phoenix_cli.perturb(model, [driver], condition="treated", all=True)
    assert (-knockout.set_index("gene")["change"][rises.index] / rises).median() > 0.5


def test_activities_of_arms_and_of_new_samples_follow_the_targets():
    data, model = made(), fitted()
    (driver,) = with_role(data, "driver")
    by_arm = phoenix_cli.activity(model).query(f"regulator == {driver!r}").set_index("condition")
    change = (
        by_arm.loc["treated", ["activity", "mrna"]] - by_arm.loc["control", ["activity", "mrna"]]
    )
    assert change["activity"] > 0 > change["mrna"]
    read = phoenix_cli.activity(model, data.expression).query(f"regulator == {driver!r}")
    treated = read["sample"].str.startswith("treated")
    assert read["activity"][treated].min() > read["activity"][~treated].max()


def test_an_unsigned_prior_still_says_who_acts():
    data = made()
    first = phoenix_cli.diff_grn(fit(data, prior=data.prior[["source", "target"]]), **ARMS).iloc[0]
    assert [first["gene"]] == with_role(data, "driver")
    assert first["activity_change"] > 0 and first["sign_from"] == "none"


def test_reversing_the_priors_signs_reverses_the_driver():
    data = made()
    model = fit(data, prior=data.prior.assign(weight=-data.prior["weight"]))
    first = phoenix_cli.diff_grn(model, **ARMS).iloc[0]
    assert [first["gene"]] == with_role(data, "driver") and first["activity_change"] < 0


def test_a_shuffled_prior_names_nobody():
    data = made()
    targets = np.random.default_rng(0).permutation(data.prior["target"])
    model = fit(data, prior=data.prior.assign(target=targets))
    assert not calls(phoenix_cli.diff_grn(model, **ARMS))
    assert describe_drivers(model) == [
        "treated against control. No regulator stands out as a driver."
    ]


def test_a_regulon_that_varies_between_replicates_is_not_called():
    """Treated samples fall on both sides, and one side has more of them by chance."""
    data = phoenix_cli.simulate(design="drivers", genes=2600, seed=0)
    labels = ["control", "control", "treated", "control", "treated", "treated"]
    sheet = data.samples[["sample"]].assign(condition=labels)
    assert not calls(phoenix_cli.diff_grn(fit(data, samples=sheet), **ARMS))


def test_the_summary_and_the_plot_use_names_and_not_accessions(phoenix, tmp_path):
    data = made()
    (driver,) = with_role(data, "driver")
    ids = "ENSG000000" + data.expression.index.str[1:]
    data.expression.set_axis(ids).to_csv("counts.tsv", sep="\t")
    pd.DataFrame({"id": ids, "name": data.expression.index}).to_csv(
        "map.tsv", sep="\t", index=False
    )
    for name in ("samples", "prior"):
        getattr(data, name).to_csv(f"{name}.tsv", sep="\t", index=False)
    inputs = "counts.tsv --samples samples.tsv --prior prior.tsv --gene-map map.tsv -o model"
    last = phoenix("fit", *inputs.split()).err.splitlines()[-1]
    assert last.startswith(f"treated against control. Drivers: {driver} switched on (")
    assert "against its mRNA" in last and "ENSG" not in last
    arms = "--target treated --reference control --plot plot.svg"
    table = phoenix("diff-grn", "model", *arms.split()).table()
    assert table.loc[0, "gene"].startswith("ENSG") and table.loc[0, "gene_name"] == driver
    assert driver in table["induced_by_name"].tolist()
    plot = (tmp_path / "plot.svg").read_text()
    assert f"{driver} (" in plot and "ENSG" not in plot


def test_where_most_genes_move_those_that_differ_from_the_replicates_come_first():
    model = fit(phoenix_cli.simulate(design="two-arms", genes=400, seed=1))
    arms = next(each for each in evident_comparisons(model) if not each.contrast.from_start)
    rates = false_discovery_control(arms.contrast.p_values(arms.profiles.regulators))
    differs = pd.Series(rates < 0.05, model.regulator_names)[arms.drivers()["gene"]]
    assert differs.any() and not differs.all()
    assert differs.is_monotonic_decreasing
