"""A design by its labels, and the file that says it with nothing left to guess."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment.headers import choose_column
from phoenix_cli.data.experiment.perturbations import Named
from phoenix_cli.data.experiment.times import STEADY
from phoenix_cli.data.experiment.timing import PSEUDOTIME
from phoenix_cli.data.genes.names import column_key
from phoenix_cli.data.wording import tally

LABELS = ("trajectory", "replicate", "condition", "perturbation", "batch")
FILE_COLUMNS = ("sample", "time", "time_unit", *LABELS)
FACTOR, INPUTS, START = "factor:", "inputs", "start"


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

    def leave_out(self, why: str, marks: pd.Series) -> None:
        lost = self.names[self.rows["sample"][marks].unique()]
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
            table[INPUTS] = ";".join(self.inputs.columns)
        if self.start:
            table[START] = self.start
        return table.reset_index(drop=True)


def is_design_file(table: pd.DataFrame) -> bool:
    """Whether a sheet has all of the file's columns, after that of the samples' names."""
    return set(map(column_key, FILE_COLUMNS[1:])) <= set(map(column_key, table.columns))


def places_of(*columns: pd.Series | pd.DataFrame) -> pd.Series:
    """A number for each distinct row of these columns."""
    frame = pd.concat([pd.DataFrame(each) for each in columns], axis="columns", ignore_index=True)
    return frame.groupby(list(frame.columns), sort=False, dropna=False).ngroup()
