"""A design by its labels, the file that says it with nothing left to guess, and its numbering."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from phoenix_cli.experiment.headers import choose_column
from phoenix_cli.experiment.table import Condition, Experiment, Named, Perturbation
from phoenix_cli.experiment.time_column import PSEUDOTIME
from phoenix_cli.experiment.times import STEADY
from phoenix_cli.genes.names import column_key
from phoenix_cli.wording import tally

LABELS = ("trajectory", "replicate", "condition", "perturbation", "batch")
FILE_COLUMNS = ("sample", "time", "time_unit", *LABELS)
FACTOR, INPUTS_COLUMN, START_COLUMN = "factor:", "inputs", "start"


@dataclass
class Design:
    """`rows` has `sample` (a position in `names`), `time`, `lineage` and, once read, the `LABELS`.

    A label is "" where absent. A sample that conditions or lineages share has a row in each.
    """

    label: str
    names: np.ndarray  # of all the expression file's samples, made distinct
    rows: pd.DataFrame
    table: pd.DataFrame  # the sheet's other columns, while they are being read
    time_unit: str | None
    pseudotime: bool
    exact: bool  # it is a design file, in which nothing is guessed
    untimed_columns: list[str] | None  # those of a sheet that gives no times, so that all are inf
    notes: list[str]
    inputs: pd.DataFrame = field(default_factory=pd.DataFrame)  # by sample, once read
    input_units: dict[str, str] = field(default_factory=dict)  # of those that have one
    factors: dict[str, dict[str, str]] = field(default_factory=dict)  # condition, column: level
    naming: list[str] = field(default_factory=list)  # the columns that name the conditions
    perturbations: dict[str, Named] = field(default_factory=dict)  # by label
    vouched: bool = False  # the user stands by the perturbations' labels
    cells: bool = False
    start: str | None = None  # the name of a control that was sampled only at the start

    def column(self, wanted: str | None, option: str, *usual: str) -> str | None:
        return choose_column(self.label, list(self.table.columns), wanted, option, usual)

    def labels(self, name: str | None) -> pd.Series:
        return pd.Series("", self.table.index, object) if name is None else self.table[name]

    def names_in(self, rows: pd.DataFrame) -> np.ndarray:
        return self.names[rows["sample"].unique()]

    def leave_out(self, why: str, marks: pd.Series) -> None:
        lost = self.names_in(self.rows[marks])
        self.notes += tally(f"{'Cells' if self.cells else 'Samples'} {why}, left out", lost)
        self.rows, self.table = self.rows[~marks].copy(), self.table[~marks].copy()
        self.inputs = self.inputs[~marks]

    def frame(self) -> pd.DataFrame:
        """What `fit --design` writes. A library that serves all conditions has a blank one."""
        rows = self.rows.sort_values("sample", kind="stable")
        served = rows.groupby("sample")["condition"].transform("nunique")
        to_all = served == max(2, rows["condition"].nunique())
        rows = rows.assign(condition=rows["condition"].mask(to_all, "")).drop_duplicates()
        times = rows["time"].astype(str).str.removesuffix(".0").replace({"inf": STEADY, "nan": ""})
        table = rows.assign(
            sample=self.names[rows["sample"]],
            time=times,
            time_unit=PSEUDOTIME if self.pseudotime else self.time_unit or "",
        )[[*FILE_COLUMNS, *["lineage"] * self.cells]]
        levels = pd.DataFrame.from_dict(self.factors, orient="index")
        if list(levels.columns) != ["condition"]:
            for name in levels:
                table[f"{FACTOR}{name}"] = rows["condition"].map(levels[name]).fillna("")
        for name in self.inputs:
            table[name] = self.inputs[name][rows["sample"]].to_numpy()
        for name, unit in self.input_units.items():
            table[f"{name}_unit"] = unit
        if self.inputs.shape[1]:
            table[INPUTS_COLUMN] = ";".join(self.inputs.columns)
        if self.start:
            table[START_COLUMN] = self.start
        return table.reset_index(drop=True)


def is_design_file(table: pd.DataFrame) -> bool:
    """Whether a sheet has all of the file's columns, after that of the samples' names."""
    return set(map(column_key, FILE_COLUMNS[1:])) <= set(map(column_key, table.columns))


def arrange(
    design: Design, ranks: pd.Series, positions: Mapping[str, int]
) -> tuple[Experiment, np.ndarray]:
    """The experiment, and each of its samples' position in the expression file.

    No label and no file's order can change the numbers. `ranks` orders the samples by content, and
    `positions` numbers the perturbed regulators.
    """
    rows = design.rows.assign(rank=ranks[design.rows["sample"]].to_numpy())
    spans = rows.groupby("trajectory")["time"].transform("nunique") > 1
    rows["trajectory"] = rows["trajectory"].where(spans, "")
    samples = rows.groupby("rank").first()
    keys = pd.util.hash_array(rows["rank"].to_numpy()) >> 24  # small enough to add up exactly

    def numbered(column: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The labels in the order of their members' content, and each row's number or -1."""
        sums = pd.Series(keys).groupby(rows[column].to_numpy()).sum().drop("", errors="ignore")
        names = sums.sort_values(kind="stable").index
        return tuple(names), names.get_indexer(pd.Index(rows[column]))

    def one_each(column: str) -> tuple[tuple[str, ...], np.ndarray]:
        names, numbers = numbered(column)
        return names, pd.Series(numbers).groupby(rows["rank"].to_numpy()).first().to_numpy()

    def several_each(column: str) -> tuple[tuple[str, ...], np.ndarray]:
        names, numbers = numbered(column)
        marks = np.zeros((len(samples), len(names)), dtype=bool)
        marks[rows["rank"][numbers >= 0], numbers[numbers >= 0]] = True
        return names, marks

    conditions, serves = several_each("condition")
    labels, perturbation = one_each("perturbation")
    named = (design.perturbations[label] for label in labels)
    sets = (tuple(sorted(Perturbation(positions[n], mode) for n, mode in each)) for each in named)
    experiment = Experiment(
        tuple(design.names[samples["sample"]]),
        rows.groupby("rank")["time"].mean().to_numpy(),
        design.time_unit,
        design.pseudotime,
        tuple(Condition(name, design.factors.get(name, {})) for name in conditions or [""]),
        serves if conditions else np.ones((len(samples), 1), dtype=bool),
        ((), *sets),
        perturbation + 1,
        tuple(design.inputs.columns),
        design.inputs.loc[samples["sample"]].to_numpy(np.float64),
        *one_each("trajectory"),
        *one_each("replicate"),
        *one_each("batch"),
        *several_each("lineage"),
    )
    order = experiment.order()
    return experiment.take(order), samples["sample"].to_numpy()[order]
