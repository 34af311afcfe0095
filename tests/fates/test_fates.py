"""Fates of ordered cells: stem cells go to a short branch, or through a bridge to a long one."""

import logging

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr, ttest_ind

import phoenix_cli as phoenix
from phoenix_cli.cells import fitter
from phoenix_cli.errors import InputError
from phoenix_cli.report.answers import fit_metrics, verdict_answers
from phoenix_cli.report.figures import Labels
from phoenix_cli.report.plots.heatmaps import groups_figure
from tests.inputs.small_inputs import load

SIZES = {"stem": 150, "short": 300, "bridge": 150, "long": 200}
FACTORS = {"Stem": "stem", "Short": "short", "Passing": "bridge", "Long": "long"}


def make_cells(seed=0):
    """Each factor has a programme of 12 genes. Flat is expressed everywhere."""
    generator = np.random.default_rng(seed)
    group = np.repeat(list(SIZES), list(SIZES.values()))
    way = generator.random(len(group))
    time = (
        0.2 * (group != "stem")
        + 0.4 * (group == "long")
        + way * np.where(group == "stem", 0.2, 0.4)
    )
    on_long = np.isin(group, ["bridge", "long"])
    levels = {
        "Stem": np.exp(-((time / 0.3) ** 2)),
        "Short": (group == "short") * way,
        "Passing": on_long * np.exp(-(((time - 0.42) / 0.16) ** 2)),
        "Long": on_long * np.clip((time - 0.45) / 0.4, 0, 1),
    }
    means = {"Flat": np.full(len(group), 4.0)} | {f"Hk{n}": 20 + 0 * time for n in range(12)}
    for name, level in levels.items():
        means |= {name + suffix: 0.2 + 8 * level for suffix in ["", *map("_{}".format, range(12))]}
    counts = pd.DataFrame(means).rename(index="cell{}".format)
    obs = pd.DataFrame({"pseudotime": time, "cell_type": group}, counts.index)
    return anndata.AnnData(counts.apply(generator.poisson).astype(np.float32), obs)


PRIOR = pd.DataFrame(
    [(name, f"{name}_{n}") for name in FACTORS for n in range(6)]
    + [(name, f"Hk{n}") for name in ("Flat", "Unmeasured") for n in range(4)],
    columns=["source", "target"],
)


@pytest.fixture(scope="module")
def fit():
    def briefly(cells, **options):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in {
                "MOST_CELL_CHAINS": 2,
                "WHOLE_STEPS": 40,
                "FOLD_STEPS": 5,
            }.items():
                patch.setattr(fitter, name, value)
            return phoenix.fit(cells, PRIOR, **options)

    return briefly


@pytest.fixture(scope="module")
def cells():
    return make_cells()


@pytest.fixture(scope="module")
def model(fit, cells):
    return fit(cells)


def screen(model, cells, **options):
    table = phoenix.perturb(model, initial=cells, groups="cell_type", **options)
    return table.assign(before=table.share - table.change).set_index(["regulator", "group"])


def test_each_group_needs_its_own_factor_most(model, cells):
    table = screen(model, cells)
    assert table.change.unstack().idxmin().to_dict() == {g: name for name, g in FACTORS.items()}
    np.testing.assert_allclose(table.share.groupby("regulator").sum(), 1, atol=1e-4)
    assert (table.lower <= table.change).all() and (table.change <= table.upper).all()


def test_a_passing_factor_is_needed_by_the_branch_behind_it(model, cells):
    table = screen(model, cells).loc["Passing"]
    assert table.mrna_specificity["long"] < 0
    assert table.change["long"] < -0.1 * table.before["long"]
    assert table.change["short"] > 0


def test_the_baseline_is_welchs_t(model, cells):
    counts, short = cells.to_df(), cells.obs.cell_type == "short"
    values = np.log1p(counts.Short / counts.sum(axis=1) * counts.sum(axis=1).mean())
    expected = ttest_ind(values[short], values[~short], equal_var=False).statistic
    found = screen(model, cells).mrna_specificity["Short", "short"]
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_regulator_that_cannot_be_placed_is_marked_and_has_a_wide_interval(model, cells):
    table = screen(model, cells)
    assert set(table[~table.measured].index.get_level_values(0)) == {"Unmeasured"}
    assert table.mrna_specificity["Unmeasured"].isna().all()
    for name in ("Unmeasured", "Flat"):
        np.testing.assert_allclose(table.lower[name], -table.before[name], atol=1e-4)
    figure = groups_figure(table.reset_index(), Labels.of(model))
    assert "* Unmeasured" in [label.get_text() for label in figure.axes[0].get_yticklabels()]


def test_a_gene_that_the_prior_lacks_can_be_screened(model, cells):
    assert screen(model, cells, genes=["Long_11"]).change.idxmin() == ("Long_11", "long")


@pytest.mark.parametrize("rows", [[0], [0, 400], slice(100)])
def test_a_few_cells_or_one_group_still_give_shares(model, cells, rows):
    table = screen(model, cells[rows].copy(), genes=["Long"])
    assert table.share.sum() == pytest.approx(1, abs=1e-4) and table.upper.notna().all()


def test_over_expression_draws_cells_to_its_group(model, cells):
    assert screen(model, cells, genes=["Long"], mode="oe").change.idxmax() == ("Long", "long")


@pytest.mark.parametrize("stretch", [1, 0.6])
def test_a_short_branch_keeps_its_cells_however_it_is_stretched(fit, stretch):
    cells = make_cells()
    cells.obs.loc[cells.obs.cell_type == "short", "pseudotime"] *= stretch
    model = fit(cells)
    counted, followed = (screen(model, cells, genes=["Flat"], times=each) for each in (None, 1))
    assert counted.before["Flat", "short"] == pytest.approx(300 / 800, abs=1e-4)
    assert followed.before["Flat", "short"] == pytest.approx(300 / 650, abs=0.15)


def test_cells_end_only_in_the_named_groups_and_a_bypassed_one_is_named(model, cells, caplog):
    with caplog.at_level(logging.WARNING):
        table = screen(model, cells, genes=["Flat"], terminal="Short, long").before["Flat"]
        assert table.to_dict() == pytest.approx(
            {"bridge": 0, "long": 0.4, "short": 0.6, "stem": 0}, abs=1e-4
        )
        assert "Hardly any" not in caplog.text
        screen(model, cells, genes=["Flat"], terminal=["short"])
    assert "Hardly any cells reach or pass bridge, long" in caplog.text
    with pytest.raises(InputError, match=r"lung.*Choose from"):
        screen(model, cells, terminal="lung")


def test_annotate_writes_the_pseudotime_and_each_cells_fates(model, cells, tmp_path):
    phoenix.annotate(model, cells, tmp_path / "out.h5ad", terminal="short,long")
    found = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert spearmanr(found.obs.phoenix_pseudotime, cells.obs.pseudotime).statistic > 0.85
    fates = found.obsm["phoenix_fates"]
    np.testing.assert_allclose(fates.sum(axis=1), 1, 1e-5)
    means = fates["long"].groupby(cells.obs.cell_type).mean()
    assert means["short"] < 0.1 < means["stem"] < 0.7 < means["bridge"] < means["long"]


@pytest.mark.parametrize("direction", [1, -1])
def test_an_order_does_not_vouch_for_its_direction(fit, direction):
    cells = make_cells()
    cells.obs["pseudotime"] = 1 + direction * cells.obs.pseudotime
    model = fit(cells)
    forecasts = verdict_answers(model)[0]
    assert (forecasts.answer, "its own direction" in forecasts.words) == ("untested", True)
    assert fit_metrics(model)["validation"]["beats_baselines"] is False
    assert model.validation.wiring_p_value is None


def test_an_order_starts_in_the_middle_of_its_root(cells):
    unordered = anndata.AnnData(cells.to_df(), cells.obs[["cell_type"]])
    experiment = load(unordered, order_from="cell_type=bridge").experiment
    first = experiment.samples[np.argmin(experiment.times)]
    assert cells.obs.pseudotime[first] == pytest.approx(0.4, abs=0.1)
