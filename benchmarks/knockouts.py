"""Score predicted knock-outs, unseen doses, `--toward` and influence, all with default settings.

Run from the repository's root: python -m benchmarks.knockouts DATA_FOLDER [--only PART ...]
"""

import argparse
import logging
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu, spearmanr

import phoenix_cli as phoenix
from phoenix_cli.simulation.cultures import run_cultures
from phoenix_cli.simulation.organism import Regimen, random_organism
from phoenix_cli.simulation.promoters import KINETICS
from phoenix_cli.simulation.response import respond

Rows = Iterator[tuple[str, str, str]]  # measure, value, target

DOSES = ("dose_a", "dose_b")
STIMULUS = {"dose_a": 10}
MOVED = np.log2(1.7)
TRIALS = 20


def table_in(folder: Path, name: str, **options) -> pd.DataFrame:
    path = next(folder.glob(f"{name}.tsv*"))
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values=["", "NA"], **options)


@cache
def fitted(folder: Path, seed: int = 0) -> phoenix.Model:
    prior = next(
        (path for path in (folder / "prior.tsv", folder / "motif.tsv") if path.exists()), None
    )
    inputs = DOSES if DOSES[0] in table_in(folder, "samples") else ()
    expression = next(folder.glob("expression.tsv*"))
    return phoenix.fit(expression, prior, folder / "samples.tsv", inputs=inputs, seed=seed)


def changes_of(model: phoenix.Model, names, **options) -> pd.DataFrame:
    """Return genes x knock-outs."""
    table = phoenix.perturb(model, list(names), all=True, **options)
    wide = table.pivot(index="gene", columns="regulator", values="change")
    return wide[table["regulator"].unique()].set_axis(list(names), axis=1)


def mean_r(model: phoenix.Model, measured: pd.DataFrame, **options) -> pd.Series:
    """A knock-out that the model cannot predict counts 0."""
    table = phoenix.evaluate_knockouts(model, measured, **options).per_knockout
    return table[table["measure"] == "r"].sum(numeric_only=True) / measured.shape[1]


def laboratory(data: Path) -> Rows:
    for name, condition, target in [("laboratory", "A10", 0.78), ("laboratory_small", "A10", 0.5)]:
        measured = table_in(data / name, "test_knockouts", index_col=0)
        r = mean_r(fitted(data / name), measured, condition=condition, times=8)
        yield (
            f"{name}: knock-out r (the prior's: {r['prior']:.2f})",
            f"{r['model']:.3f}",
            f">= {target}",
        )

    model, true = (
        fitted(data / "laboratory"),
        table_in(data / "laboratory", "test_inputs", index_col=0),
    )
    errors = []
    for column in true:
        *doses, time = column.split(",")
        table = phoenix.predict(model, times=["0", time.partition("=")[2]], inputs=doses)
        before, after = np.log2(
            table.pivot(index="time", columns="gene", values="value") + 1
        ).to_numpy()
        errors.append(true[column].sub(pd.Series(after - before, model.genes), fill_value=0))
    share = np.square(errors).sum() / np.square(true.to_numpy()).sum()
    yield (
        "laboratory: unseen doses, squared error as a share of the change",
        f"{share:.3f}",
        "<= 0.10",
    )


def dream4(data: Path) -> Rows:
    errors = []
    for folder in sorted(data.glob("dream4_*_knockouts")):
        true = table_in(folder, "test_knockouts", index_col=0)
        predicted = changes_of(fitted(folder), true.columns, times="steady")
        errors.append(np.square(predicted - true).mean(axis=None))
        yield f"{folder.name}: MSE of the double knock-outs", f"{errors[-1]:.4f}", ""
    yield "dream4: their mean", f"{np.mean(errors):.4f}", "<= 0.0065"


def yeast(data: Path) -> Rows:
    """Average over the deletions of regulators that move five genes or more."""
    model, true = fitted(data / "yeast"), table_in(data / "yeast", "test_knockouts", index_col=0)
    true = true.loc[
        true.index.intersection(model.genes), true.columns.intersection(model.regulator_names)
    ]
    predicted, motifs = (
        changes_of(model, true.columns),
        table_in(data / "yeast", "motif", header=None),
    )
    areas = []
    for name in true:
        moved = true[name].drop(name, errors="ignore").dropna().abs() >= MOVED
        listed = moved.index.isin(motifs.loc[motifs[0] == name, 1]).astype(float)
        if moved.sum() >= 5:
            rankings = predicted.loc[moved.index, name].abs().to_numpy(), listed
            pairs = moved.sum() * (~moved).sum()
            areas.append([mannwhitneyu(x[moved], x[~moved]).statistic / pairs for x in rankings])
    ours, prior = np.mean(areas, axis=0)
    yield f"yeast: AUROC of {len(areas)} deletions (the prior's: {prior:.2f})", f"{ours:.3f}", ""


def fitted_without(folder: Path, prior: str, names) -> phoenix.Model:
    """Leave out these factors' own libraries, of any mode or pair."""
    expression, samples = table_in(folder, "expression", index_col=0), table_in(folder, "samples")
    sheet = samples[~samples["perturbation"].fillna("").str.contains(rf"\b(?:{'|'.join(names)})\b")]
    return phoenix.fit(expression[sheet["sample"]], folder / prior, sheet)


def th17(data: Path) -> Rows:
    folder, scores = data / "th17", []
    true = table_in(folder, "test_knockouts", index_col=0)
    for name in true.columns.intersection(table_in(folder, "expression", index_col=0).index):
        model = fitted_without(folder, "prior.tsv", [name])
        scores.append(mean_r(model, true[[name]], condition="Th17", times=48)["model"])
        yield f"th17: knock-out r of {name}", f"{scores[-1]:.3f}", ""
    yield "th17: their mean", f"{np.mean(scores):.3f}", ">= 0.50"


def ecoli(data: Path) -> Rows:
    """Two fits, each without every other factor."""
    folder, tables = data / "ecoli", []
    true = table_in(folder, "test_knockouts", index_col=0)
    conditions = table_in(folder, "test_conditions", index_col=0)["condition"]
    for names in (true.columns[::2], true.columns[1::2]):
        model = fitted_without(folder, "truth.tsv", names)
        for name in names:
            table = phoenix.perturb(model, [name], condition=conditions[name], all=True)
            table = table.join(true[name].rename("true").drop(name), on="gene", how="inner")
            tables.append(table)
    scores = [np.nan_to_num(table["change"].corr(table["true"])) for table in tables]
    yield "ecoli: knock-out r", f"{np.mean(scores):.3f}", ">= 0.35"
    table = pd.concat(tables)
    inside, large = table["true"].between(table["lower"], table["upper"]), table["true"].abs() > 1
    yield "ecoli: changes within their interval", f"{inside.mean():.0%}", ">= 85%"
    yield "ecoli: the same above twofold", f"{inside[large].mean():.0%}", ">= 40%"
    yield "ecoli: median half-width", f"{(table['upper'] - table['change']).median():.2f}", ""


def mutant_trial(seed: int):
    """A stimulated wild type, its control, and a mutant whose sheet does not say what it lacks."""
    generator = np.random.default_rng(seed)
    organism = random_organism(generator, 800, kinetics=list(KINETICS)[seed % len(KINETICS)])
    driver = str(generator.choice(organism.regulators))
    arms = {
        "control": Regimen(),
        "wild_type": Regimen(STIMULUS),
        "mutant": Regimen(STIMULUS, driver),
    }
    data = run_cultures(organism, arms, generator)
    sheet = data.samples.drop(columns=["dose_a", "perturbation"])
    return phoenix.fit(data.expression, data.prior, sheet), driver


def toward(_: Path) -> Rows:
    found = 0
    for seed in range(TRIALS):
        model, driver = mutant_trial(seed)
        ranked = phoenix.perturb(model, condition="wild_type", toward="mutant")
        found += driver in ranked["regulator"][:3].tolist()
    yield "--toward: a mutant's driver is in the top 3", f"{found} of {TRIALS}", ">= 80%"


def true_influence(organism, doses) -> pd.Series:
    """The same score, from the system itself."""
    names, times, total = list(organism.regulators), list(12 * np.arange(1, 6) / 5), 0
    for each in doses:
        arms = {name: Regimen(each, name, acute=True) for name in ["", *names]}
        levels = respond(organism, arms, times).expression
        total += pd.Series(
            {
                n: (levels[n] - levels[""]).abs().drop(n, errors="ignore").mean(axis=None)
                for n in names
            }
        )
    return total


def influence(data: Path) -> Rows:
    designs = {
        "laboratory": ([{}, STIMULUS, {"dose_a": 1}, {"dose_b": 10}], DOSES),
        "two-arms": ([{}, STIMULUS], ()),
    }
    for design, (doses, inputs) in designs.items():
        agreements = []
        for seed, kinetics in enumerate(KINETICS):
            made = phoenix.simulate(design=design, kinetics=kinetics, seed=seed)
            model = phoenix.fit(made.expression, made.prior, made.samples, inputs=inputs)
            agreements.append(_agreement(true_influence(made.organism, doses), _scores(model)))
        shown = ", ".join(f"{each:.2f}" for each in agreements)
        yield f"Influence against the true system's, {design}", shown, ">= 0.7"

    folder = data / "yeast"
    first, second = (_scores(fitted(folder, seed)) for seed in (0, 1))
    yield "yeast: influence between two seeds", f"{_agreement(first, second):.3f}", ">= 0.95"
    prior = table_in(folder, "motif", header=None, names=["source", "target", "weight"])
    factors = prior["source"].unique()
    renamed = dict(zip(factors, np.random.default_rng(0).permutation(factors), strict=True))
    prior = prior.assign(source=prior["source"].map(renamed))
    shuffled = _scores(phoenix.fit(folder / "expression.tsv", prior, folder / "samples.tsv"))
    yield (
        "yeast: influence with the prior's factors shuffled",
        f"{_agreement(first, shuffled):.3f}",
        "lower",
    )


def _scores(model: phoenix.Model) -> pd.Series:
    return phoenix.influence(model).set_index("gene")["influence"]


def _agreement(first: pd.Series, second: pd.Series) -> float:
    return spearmanr(first, second.reindex(first.index, fill_value=0)).statistic


def main() -> None:
    every = laboratory, dream4, yeast, th17, ecoli, toward, influence
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    logging.getLogger("phoenix_cli").setLevel(logging.ERROR)
    print("| Measure | Value | Target |\n|---|---|---|")
    for name in arguments.only:
        for row in parts[name](arguments.data):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
