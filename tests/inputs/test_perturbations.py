"""Perturbations: their labels, their modes, and the questions about them."""

import anndata
import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.api.fit import dataset_for
from phoenix_cli.api.model_inputs import find_perturbations, load_experiment
from phoenix_cli.arms.controls import evident_pairs
from phoenix_cli.arms.names import ArmLayout, arm_labels
from phoenix_cli.arms.of_samples import arms_of_cells
from phoenix_cli.dataset.perturbation_checks import own_changes
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.options.commands import FitOptions
from tests.inputs.small_inputs import (
    assert_same,
    experiment,
    load,
    prior,
    summary,
    table_of,
)

TABLE, FULL = experiment()
BARE = FULL[["sample", "time"]]
ARM, NUMBER, TIME = FULL["arm"], FULL["number"].astype(str), FULL["time"].astype(str)
KO = ARM == "ko"


def read(samples, table=TABLE, **options):
    return table_of(load(table, None, samples, **options))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("G001", "G001:ko"),
        ("g001 : KD", "G001:kd"),
        ("G002:oe + G001", "G001:ko+G002:oe"),
        ("G001_KO", "G001:ko"),
        ("siG001", "G001:kd"),
        ("sgG001_2", "G001:ko"),
        ("G001+ctrl", "G001:ko"),
        ("ctrl+G001", "G001:ko"),
        ("G001g2|G002_sg1", "G001:ko+G002:ko"),
        ("G001_G002", "G001:ko+G002:ko"),
        ("G001 CRISPRa", "G001:oe"),
        ("G001-/-", "G001:ko"),
        ("G001 \u2212/\u2212", "G001:ko"),
        ("G001+/-", "G001:kd"),
        ("G001-/-;G002+/+", "G001:ko"),
        ("G002+/+ G001-/-", "G001:ko"),
        ("G001fl/fl; Lck-Cre", "G001:ko"),
        ("G001^flox/+ Cre+", "G001:kd"),
        ("\u0394g001", "G001:ko"),
        ("\u2206G001", "G001:ko"),
        ("delta-G001", "G001:ko"),
        ("g001\u0394", "G001:ko"),
    ],
)
@pytest.mark.parametrize(
    "control", ["", "WT", "non-targeting_1", "G001+/+", "G001 fl/fl Cre-", "NTg5", "G001_WT"]
)
def test_perturbations(text, expected, control):
    samples = BARE.assign(perturbation=np.where(ARM == "ko", text, control), genotype=ARM)
    found = read(samples)
    assert found["perturbation"].tolist() == list(np.where(ARM == "ko", expected, ""))
    assert set(found["condition"]) == {""}


def test_a_perturbed_gene_is_kept_and_is_a_regulator():
    table = TABLE.copy()
    table.loc["G001"] = 3.0
    samples = BARE.assign(guide=np.where(ARM == "ko", "G001+Zeb1", ""))
    network = prior([("G005", f"G0{number}", 1) for number in range(10, 40)])
    dataset = load(table, network, samples, perturbation_mode="ko", top_genes=10)
    names = dataset.genes + dataset.unmeasured
    assert [names[gene] for gene in dataset.regulators] == ["G001", "G005", "Zeb1"]
    model = dataset
    (typed,) = find_perturbations(["zeb1+G001:oe"], model)
    assert typed == (Perturbation(0, "oe"), Perturbation(len(dataset.genes), "ko"))
    with pytest.raises(InputError, match="not measured: Zeb1"):
        dataset_for(
            table, FitOptions(model="paper", prior=network, samples=samples, perturbation_mode="ko")
        )


def test_a_perturbation_column_of_drugs_holds_conditions():
    labels = np.where(ARM == "ko", "nutlin", "DMSO")
    assert read(BARE.assign(perturbation=labels))["condition"].tolist() == list(labels)


def test_controls_alone_are_conditions():
    labels = np.where(KO, "G001fl/fl", "WT")
    assert read(BARE.assign(perturbation=labels))["condition"].tolist() == list(labels)


def test_alleles_that_name_conditions_find_their_control():
    labels = np.where(KO, "G001-/-", "G001+/+")
    model = phoenix_cli.fit(TABLE, None, BARE.assign(genotype=labels), regulators="G000,G001")
    ((arm, control),) = [pair for pair in evident_pairs(model) if pair[1] is not None]
    assert [arm_labels(model)[each] for each in (arm, control)] == ["G001-/-", "G001+/+"]
    arms = arms_of_cells(model, pd.DataFrame({"genotype": labels}), None, None)
    assert [model.conditions[each.condition] for each in arms] == list(labels)


LABEL = np.where(KO, "G001", "control")


@pytest.mark.parametrize(
    ("columns", "options", "mode"),
    [
        ({"knockdown": LABEL}, {}, "kd"),
        ({"siRNA target": LABEL}, {}, "kd"),
        ({"Overexpressed gene": LABEL}, {}, "oe"),
        ({"target_gene": LABEL}, {}, "ko"),
        ({"perturbation": LABEL, "perturbation_type": "CRISPRa"}, {}, "oe"),
        ({"perturbation": LABEL, "method": np.where(KO, "CRISPRi", "")}, {}, "kd"),
        ({"perturbation": LABEL, "genotype": "ORF"}, {}, "ko"),
        ({"perturbation": np.where(KO, "G001:kd", ""), "perturbation_type": "CRISPR"}, {}, "kd"),
        ({"knockdown": LABEL}, {"perturbation_mode": "oe"}, "oe"),
    ],
)
def test_the_mode_comes_from_the_label_the_name_or_a_column_beside(columns, options, mode):
    dataset = load(TABLE, None, BARE.assign(**columns), **options)
    assert table_of(dataset)["perturbation"].tolist() == list(np.where(KO, f"G001:{mode}", ""))
    assert f"Perturbations: 1 (G001:{mode})" in summary(dataset)
    assert_same(load(TABLE, None, dataset.design.frame()), dataset)
    course = load_experiment(TABLE, BARE.assign(**columns), dataset)
    assert course.experiment.perturbations == dataset.experiment.perturbations


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"perturbation": "G001:up"}, "unknown mode"),
        ({"perturbation": "G001+G001:oe"}, "two modes"),
        ({"perturbation": np.where(KO, "G001", "AAVS1")}, "of AAVS1, but no such gene"),
        ({"perturbation": np.where(KO, "G0001:kd", "")}, "of G0001, but.*--perturbation-mode"),
        ({"perturbation": LABEL, "perturbation_type": "cytokine"}, "cytokine in the column"),
    ],
)
def test_labels_that_are_a_question(columns, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, None, BARE.assign(**columns))


def test_a_source_of_the_prior_and_a_screens_targets_need_not_be_measured():
    network = prior([("Hidden", gene, 1) for gene in TABLE.index])
    assert load(TABLE, network, BARE.assign(perturbation=np.where(KO, "Hidden", ""))).unmeasured
    screen = ["control", "Hidden", *TABLE.index[:6]]
    dataset = load(TABLE, None, BARE.assign(target=np.repeat(screen, 3)))
    assert "Perturbed genes that were not measured: 1 (Hidden)" in summary(dataset)
    with pytest.raises(InputError, match="of Hidden, Other, but"):
        load(TABLE, None, BARE.assign(target=np.repeat(["Other", *screen[1:]], 3)))


def with_own_mrna(labels, folds):
    """Counts in which each named gene changes by its fold after the start."""
    means = pd.DataFrame(1000.0, TABLE.index, TABLE.columns)
    for gene, fold in folds.items():
        means.loc[gene, (labels == gene) & (FULL["time"] > 0).to_numpy()] *= fold
    return means.map(np.random.default_rng(0).poisson)


@pytest.mark.parametrize(
    ("name", "fold"), [("knockout", 8), ("knockdown", 4), ("overexpression", 1 / 8)]
)
@pytest.mark.parametrize("logged", [False, True])
def test_a_mode_that_its_own_mrna_contradicts_is_a_question(name, fold, logged):
    table, samples = with_own_mrna(LABEL, {"G001": fold}), BARE.assign(**{name: LABEL})
    table = np.log2(table) if logged else table
    assert own_changes(load(table, None, samples)).item() == pytest.approx(np.log2(fold), abs=0.1)
    with pytest.raises(InputError, match=r"contradicts: G001:.. has.*--perturbation-mode"):
        dataset_for(table, FitOptions(samples=samples))
    assert dataset_for(table, FitOptions(samples=samples, perturbation_mode="ko"))


def test_a_lone_moderate_rise_among_true_losses_is_only_a_warning(caplog):
    labels = np.repeat(["control"] * 3 + ["G001", "G002", "G003"], 4)
    samples, folds = BARE.assign(perturbation=labels), {"G002": 0.1, "G003": 0.1}
    dataset_for(with_own_mrna(labels, folds | {"G001": 4}), FitOptions(samples=samples))
    assert "Check the mode of these perturbations: G001:ko has 4" in caplog.text
    with pytest.raises(InputError, match="contradicts: G001:ko"):
        dataset_for(with_own_mrna(labels, folds | {"G001": 8}), FitOptions(samples=samples))


def screen(labels, **columns):
    """Cells on four days, 25 of each label a day. Each further column is a value per label."""
    obs = pd.DataFrame({"label": labels, **columns}).loc[np.repeat(range(len(labels)), 100)]
    obs = obs.assign(day=np.resize([0, 1, 2, 4], len(obs))).set_axis(
        [f"c{n:03}" for n in range(len(obs))]
    )
    counts = np.random.default_rng(0).poisson(2, (len(obs), len(TABLE))).astype(np.float32)
    return anndata.AnnData(counts, obs, pd.DataFrame(index=list(TABLE.index)))


def perturbations_of(cells, name):
    cells.obs = cells.obs.rename(columns={"label": name})
    dataset = load(cells)
    assert len(dataset.experiment.conditions) == 1
    return dataset, table_of(dataset)["perturbation"].value_counts().to_dict()


def test_gears_labels():
    labels = ["G001+ctrl", "ctrl+G001", "G001+G002", "ctrl"]
    cells = screen(labels, control=[0, 0, 0, 1], condition_name=[f"K562_{n}_1+1" for n in labels])
    dataset, found = perturbations_of(cells, "condition")
    assert found == {"G001:ko": 200, "G001:ko+G002:ko": 100, "": 100}
    layout = ArmLayout.of(dataset)
    arms = arms_of_cells(layout, cells.obs[::100], None, None)
    assert [len(arm.perturbations) for arm in arms] == [1, 1, 2, 0]


@pytest.mark.parametrize("nothing", [np.nan, "unassigned", "None", "multiplet"])
def test_unassigned_cells_are_no_controls_and_guides_are_no_arms(nothing):
    cells = screen(
        ["G001", "G001", "control", "control", nothing],
        nperts=[1, 1, 1, 1, 0],
        guide_id=["a", "b", "c", "d", None],
    )
    dataset, found = perturbations_of(cells, "perturbation")
    assert found == {"G001:ko": 200, "": 200}
    assert "Cells with no assigned perturbation, left out: 100" in summary(dataset)


def test_a_few_reads_in_cells_are_no_contradiction():
    cells = screen(["G001", "control"])
    cells.X[:, 1] = np.isin(np.arange(200), [1, 2, 3, 5, 6, 7, 101])
    cells.obs = cells.obs.rename(columns={"label": "perturbation"})
    assert dataset_for(cells, FitOptions())
    cells.X[:100, 1] = 1
    with pytest.raises(InputError, match="contradicts"):
        dataset_for(cells, FitOptions())
