"""Does `diff-grn` name the known driver of real experiments? decoupler's ULM runs beside it.

Run from the repository's root: python -m benchmarks.drivers DATA_FOLDER [--only PART ...]
"""

import logging
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats

import phoenix_cli as phoenix
from benchmarks.commands import command_line, inputs_in, print_header, print_row
from benchmarks.public import arguments_of

LEVEL = 0.05
FEWEST_TARGETS = 5  # of a regulon that ULM scores, as in decoupler
RESPONDERS = ["FKBP5", "TSC22D3", "PER1"]
SPLIT_TRIALS = 20
TARGETS = {
    "Driver is first": ">= 0.75",
    "In the top 10": ">= 0.90",
    "MRR": ">= 0.80",
    "Reversed": "<= 1",
    "Reversed with a call": "0",
    "Driver is called": ">= 0.80",
    "Median calls": "<= 25",
}


def table_in(path: Path, **options) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", keep_default_na=False, **options)


def prior_in(data: Path, shuffled: bool = False) -> pd.DataFrame:
    prior = table_in(data / "human" / "collectri.tsv")
    targets = np.random.default_rng(0).permutation(prior["target"]) if shuffled else prior["target"]
    return prior.assign(target=targets)


@cache
def fitted(data: Path, name: str, seed: int, shuffled: bool = False) -> phoenix.Model:
    return phoenix.fit(
        **inputs_in(data / "drivers" / name), prior=prior_in(data, shuffled), seed=seed
    )


def answers(data: Path) -> Iterator[tuple[str, pd.Series]]:
    for folder in sorted((data / "drivers").iterdir()):
        for _, answer in table_in(folder / "answer.tsv").iterrows():
            yield folder.name, answer


def two_sides(folder: Path, answer: pd.Series) -> list[pd.DataFrame]:
    """Return the log2 values of the target's later samples, and of the reference's."""
    values, sheet = (
        table_in(inputs_in(folder)[role], index_col=0) for role in ("expression", "samples")
    )
    if values.min(axis=None) >= 0:
        logs = np.log(values[(values > 0).all(axis=1)])
        values = np.log2(values / np.exp(logs.sub(logs.mean(axis=1), axis=0).median()) + 1)
    first = sheet.get("time", pd.Series("", sheet.index)).astype(str).isin(["0", "0h"])
    ours = sheet["condition"] == answer["target"]
    theirs = (
        ours & first
        if answer["reference"] == "start"
        else sheet["condition"] == answer["reference"]
    )
    return [values[sheet.index[side]] for side in (ours & ~first, theirs)]


def ulm(statistics: pd.Series, prior: pd.DataFrame) -> pd.DataFrame:
    """The univariate linear model: t for the slope of the statistics on each regulon's weights."""
    statistics = statistics.groupby(statistics.index.str.upper()).first().fillna(0)
    prior = prior[prior["target"].isin(statistics.index)].drop_duplicates(["source", "target"])
    standard, genes = stats.zscore(statistics.to_numpy()), len(statistics)
    products = prior["weight"] * standard[statistics.index.get_indexer(prior["target"])]
    sums = prior.assign(product=products, square=prior["weight"] ** 2, size=1)
    sums = sums.groupby("source")[["weight", "product", "square", "size"]].sum()
    sums = sums[sums["size"] >= FEWEST_TARGETS]
    r = sums["product"] / np.sqrt(genes * sums["square"] - sums["weight"] ** 2)
    t = (r * np.sqrt((genes - 2) / (1 - r**2))).sort_values(key=abs, ascending=False)
    rates = stats.false_discovery_control(2 * stats.t.sf(t.abs(), genes - 2))
    return pd.DataFrame({"gene": t.index, "activity_change": t.to_numpy(), "activity_fdr": rates})


def tables_of(data: Path, name: str, answer: pd.Series, seed: int, shuffled: bool = False) -> dict:
    arms, prior = answer[["target", "reference"]].to_dict(), prior_in(data, shuffled)
    ours, theirs = two_sides(data / "drivers" / name, answer)
    changes = ours.mean(axis=1) - theirs.mean(axis=1)
    errors = (ours.sem(axis=1) ** 2 + theirs.sem(axis=1) ** 2) ** 0.5
    return {
        "phoenix": phoenix.diff_grn(fitted(data, name, seed, shuffled), **arms),
        "ULM on changes": ulm(changes, prior),
        "ULM on t": ulm(changes / (errors**2 + errors.median() ** 2) ** 0.5, prior),
    }


def scored(table: pd.DataFrame, answer: pd.Series) -> dict[str, float]:
    right = table["gene"].str.upper().isin(answer["regulators"].split(","))
    along = table["activity_change"] * (1 if answer["direction"] == "up" else -1) > 0
    called, places = table["activity_fdr"] < LEVEL, np.flatnonzero(right[along])
    rank = places[0] + 1 if len(places) else np.inf
    return {
        "rank": rank,
        "Driver is first": rank == 1,
        "In the top 10": rank <= 10,
        "MRR": 1 / rank,
        "Reversed": np.isinf(rank),
        "Reversed with a call": np.isinf(rank) and (right & called).any(),
        "Driver is called": (right & along & called).any(),
        "Median calls": called.sum(),
    }


def ranks(data: Path, seed: int) -> None:
    rows = []
    print_header("Data", "Target", "Driver", "Rank", "Calls", "First three", "ULM's ranks")
    for name, answer in answers(data):
        tables = tables_of(data, name, answer, seed)
        ours, *others = found = [
            scored(each, answer) | {"tool": tool} for tool, each in tables.items()
        ]
        first = tables["phoenix"].head(3)
        signs = np.where(first["activity_change"] > 0, "+", "-")
        print_row(
            f"`{name}`", answer["target"], answer["regulators"], f"{ours['rank']:g}",
            ours["Median calls"], " ".join(first["gene"] + signs),
            "; ".join(f"{each['rank']:g}" for each in others),
        )  # fmt: skip
        rows += found
    by_tool = pd.DataFrame(rows).groupby("tool", sort=False)
    print_header("Measure", *by_tool.size().index, "Target")
    for measure, target in TARGETS.items():
        how = {"Reversed": "sum", "Median": "median"}.get(measure.split()[0], "mean")
        print_row(measure, *by_tool[measure].agg(how).astype(float), target)


def shuffled(data: Path, seed: int) -> None:
    calls = pd.DataFrame(
        {
            tool: (table["activity_fdr"] < LEVEL).sum()
            for tool, table in tables_of(data, *each, seed, True).items()
        }
        for each in answers(data)
    )
    print_header("Measure", *calls, "Target")
    print_row("Mean calls with shuffled targets", *calls.mean(), "<= 1")


def knockouts(data: Path, seed: int) -> None:
    print_header("Share of the rise that an NR3C1 knock-out undoes", *RESPONDERS, "Target")
    for name, reference, time in (("airway_dex", "control", "steady"), ("a549_dex", "start", 12)):
        model = fitted(data, name, seed)
        rises = phoenix.diff_genes(model, "dex", reference).set_index("gene")["change"]
        table = phoenix.perturb(model, ["NR3C1"], condition="dex", times=time, all=True)
        undone = -table.set_index("gene")["change"][RESPONDERS] / rises[RESPONDERS]
        print_row(f"`{name}`", *undone.astype(float), ">= 0.5")


def splits(data: Path, seed: int) -> None:
    """Each trial halves an arm of four or more replicates, and fits it with the other arms."""
    arms, generator, quiet = [], np.random.default_rng(seed), 0
    for folder in sorted((data / "drivers").iterdir()):
        sheet = table_in(folder / "samples.tsv")
        sizes = sheet["condition"].value_counts()
        arms += [(folder, sheet, arm) for arm in sizes.index[sizes >= 4] if "time" not in sheet]
    for trial in range(SPLIT_TRIALS):
        folder, sheet, arm = arms[trial % len(arms)]
        rows, sheet = generator.permutation(sheet.index[sheet["condition"] == arm]), sheet.copy()
        sheet.loc[rows, "condition"] = np.resize(["one", "other"], len(rows))
        model = phoenix.fit(inputs_in(folder)["expression"], prior_in(data), sheet, seed=seed)
        table = phoenix.diff_grn(model, target="one", reference="other")
        quiet += not (table["activity_fdr"] < LEVEL).any()
    print_header("Measure", "phoenix", "Target")
    print_row("Halves of one arm: trials without a call", f"{quiet} of {SPLIT_TRIALS}", ">= 19")


def courses(data: Path, seed: int) -> None:
    print_header("Data", "Regulator", "Activity against the control")
    model = phoenix.fit(**arguments_of(data, "tcell"), seed=seed)
    wide = phoenix.activity(model).pivot(
        index=["regulator", "time"], columns="condition", values="activity"
    )
    for name in ("RELA", "NFKB1"):
        course = (wide["activated"] - wide["control"])[name]
        print_row(
            "`tcell`", name, ", ".join(f"{x:.1f} at {time:g} h" for time, x in course.items())
        )
    files = inputs_in(data / "mcf7_doses")
    model = phoenix.fit(**files, prior=prior_in(data), inputs=["e2", "dex"], seed=seed)
    table = phoenix.activity(model).query(
        "regulator == 'ESR1' and condition.str.contains('dex=0 ')"
    )
    series = (
        table["activity"]
        .set_axis(table["condition"].str.rpartition("=")[2].astype(float))
        .sort_index()
    )
    print_row(
        "`mcf7_doses`",
        "ESR1",
        ", ".join(f"{x - series[0]:.2f} at {dose:g} nM" for dose, x in series.items()),
    )


def main() -> None:
    parts = {part.__name__: part for part in (ranks, knockouts, courses, shuffled, splits)}
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    torch.set_num_threads(int(asked.threads))
    logging.disable(logging.WARNING)
    for name in asked.only:
        parts[name](asked.data, asked.seed)


if __name__ == "__main__":
    main()
