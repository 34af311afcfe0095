"""A design by its labels, and the file that says it with nothing left to guess."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment.perturbations import Named
from phoenix_cli.data.experiment.times import STEADY
from phoenix_cli.data.experiment.timing import PSEUDOTIME
from phoenix_cli.data.genes.names import column_key

LABELS = ("trajectory", "replicate", "condition", "perturbation", "batch")
FILE_COLUMNS = ("sample", "time", "time_unit", *LABELS)
FACTOR, INPUTS, START = "factor:", "inputs", "start"


@dataclass(frozen=True)
class Design:
    """`rows` has `sample` (a position in `names`), `time`, `lineage` and the `LABELS`.

    A label is "" where absent. A sample that conditions or lineages share has a row in each.
    """

    label: str
    names: np.ndarray  # of all the expression file's samples
    rows: pd.DataFrame
    inputs: pd.DataFrame  # by sample
    factors: dict[str, dict[str, str]]  # condition -> column -> level
    naming: list[str]  # the columns that make up the conditions' names
    perturbations: dict[str, Named]  # by label
    time_unit: str | None
    pseudotime: bool
    cells: bool
    notes: list[str]
    start: str | None = None  # the name of a control that was sampled only at the start
    untimed_columns: list[str] | None = None  # those of a sheet that gives no times

    def of_samples(self, samples: np.ndarray, notes: list[str]) -> "Design":
        rows = self.rows[self.rows["sample"].isin(samples)]
        return replace(self, rows=rows, notes=self.notes + notes)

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
