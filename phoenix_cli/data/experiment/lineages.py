"""Lineages of cells, and the trunk that they share."""

import numpy as np
import pandas as pd

from phoenix_cli.data.binning import MOST_BINS
from phoenix_cli.data.experiment.design import Design
from phoenix_cli.data.experiment.labels import joined
from phoenix_cli.data.wording import count, examples, tally


def completed(design: Design, rows: pd.DataFrame) -> pd.DataFrame:
    """Each cell in each of its lineages. Trajectories that share cells are lineages too."""
    if (rows["lineage"] == "").all():
        if not (rows.groupby("sample")["trajectory"].nunique() > 1).any():
            return rows
        design.notes += ["The trajectories share cells, so they are lineages with a common trunk"]
        return rows.assign(lineage=rows["trajectory"], trajectory="")
    rows, notes = _with_trunk(rows, design.pseudotime)
    lost = design.names[rows["sample"][rows["lineage"] == ""]]
    design.notes += notes + tally("Cells without a lineage, left out", lost)
    return rows[rows["lineage"] != ""]


def fork(rows: pd.DataFrame, labels: pd.Series, pseudotime: bool) -> bool:
    """Whether the labels share a stretch of time, as lineages do. Arms share only their start."""
    if not rows["sample"].duplicated().any():
        rows = _with_trunk(rows.assign(lineage=labels), pseudotime)[0]
    return rows["time"][rows["sample"].duplicated()].nunique() > 1


def as_trajectories(rows: pd.DataFrame) -> pd.DataFrame:
    """For bulk samples that have a pseudotime for each lineage."""
    if (rows["lineage"] == "").all():
        return rows
    times = rows.groupby("sample")["time"].transform("mean")
    return rows.assign(trajectory=joined(rows[["lineage", "trajectory"]]), lineage="", time=times)


def _with_trunk(rows: pd.DataFrame, pseudotime: bool) -> tuple[pd.DataFrame, list[str]]:
    """Give each lineage that starts late the cells that come before every such branch.

    A label that ends where the others begin is then the trunk, and no lineage of its own.
    """
    by_label = rows.groupby("lineage")["time"]
    if by_label.ngroups < 2 or not np.isfinite(rows["time"]).all():
        return rows, []
    starts, ends = by_label.quantile(0.02), by_label.quantile(0.95)
    root = str(starts.idxmin())
    late = starts.index[starts > by_label.get_group(root).quantile(0.1)].drop("", errors="ignore")
    only_trunk = late.size and ends[root] <= by_label.quantile(0.25)[late].min()
    named = starts.index.difference(["", root])
    continuous = pseudotime or rows["time"].nunique() > MOST_BINS
    if not (late.size == named.size > 0 and (continuous or only_trunk)):
        return rows, []
    trunk = rows[rows["lineage"] == root]
    shared = trunk if only_trunk else trunk[trunk["time"] < by_label.min()[late].min()]
    own = rows.drop(trunk.index) if only_trunk else rows
    note = f"{count(len(shared), 'cell')} of the trunk ({root or 'blank'}) start {examples(late)}"
    branches = [shared.assign(lineage=name) for name in late]
    return pd.concat([own, *branches], ignore_index=True), [note]
