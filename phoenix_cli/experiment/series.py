"""Which samples follow which: trajectories, replicates, and lineages with their common trunk."""

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.design import Design
from phoenix_cli.experiment.labels import joined, one_spelling, places_of, varies_within
from phoenix_cli.experiment.table import MOST_BINS, has_one_time
from phoenix_cli.wording import count, examples, tally

ARM = ["condition", "perturbation"]


def one_spelling_unless_two(trajectories: pd.Series, places: pd.Series) -> pd.Series:
    """r1 and R1 are one trajectory, unless that would put two samples at one place."""
    merged = one_spelling(trajectories)
    same = places_of(places, merged).max() == places_of(places, trajectories).max()
    return merged if same else trajectories


def complete_series(design: Design, rows: pd.DataFrame) -> pd.DataFrame:
    """Settle what a sheet leaves unsaid about its trajectories and replicates."""
    followed = rows[rows["trajectory"] != ""]
    if followed.empty:
        # Arms with one sample at each time are one series each.
        replicated = rows.duplicated([*ARM, "time"]).any() or rows["sample"].duplicated().any()
        numbers = "series " + (places_of(rows[ARM]) + 1).astype(str)
        loose = replicated or design.cells or design.pseudotime or has_one_time(rows["time"])
        return rows if loose else rows.assign(trajectory=numbers)
    own = followed[~followed["sample"].duplicated(keep=False)]
    arms = places_of(own[ARM])
    # One label on all of an arm's replicates names the arm, and no culture.
    one_each = own["trajectory"].groupby(arms).nunique().max() == 1
    if not design.cells and one_each and own.duplicated([*ARM, "time"], keep=False).mean() > 0.5:
        return rows.assign(trajectory="")
    if (rows["replicate"] == "").all() and varies_within(arms, own["trajectory"]):
        return rows.assign(replicate=rows["trajectory"])
    return rows


def one_place_each(design: Design, rows: pd.DataFrame) -> pd.DataFrame:
    """Make a sample that is listed several times one sample, or refuse it."""
    rows = rows.drop_duplicates()
    repeated = rows["sample"].duplicated(keep=False)
    if not repeated.any():
        return rows

    def several(column: str, *within: str) -> pd.Series:
        found = rows[repeated].groupby(["sample", *within])[column].transform("nunique") > 1
        return found.reindex(rows.index, fill_value=False)

    if (twice := several("time", "lineage")).any():
        raise InputError(
            f"{design.label} gives more than one time to {examples(design.names_in(rows[twice]))}. "
            "A sample has one row, or one for each trajectory or condition that shares it."
        )
    shared, arms = several("condition") | several("perturbation"), places_of(rows[ARM])
    late = shared & (rows["time"] > arms.map(rows["time"][~shared].groupby(arms).min()))
    if late.any():
        raise InputError(
            f"{design.label} puts {examples(design.names_in(rows[late]))} in several arms after "
            "these have parted. Only samples taken before then can be shared."
        )
    # Trajectories of different arms that share their start are one culture, split between them.
    split = rows[several("trajectory") & ~several("trajectory", *ARM) & (rows["trajectory"] != "")]
    first_name = split.groupby("sample")["trajectory"].transform("min")
    names_now = rows["trajectory"].map(first_name.groupby(split["trajectory"]).min())
    rows = rows.assign(trajectory=names_now.where(names_now.notna(), rows["trajectory"]))
    labels = ("trajectory", "replicate", "perturbation", "batch")
    agreed = {name: rows[name].mask(several(name), "") for name in labels}
    return rows.assign(**agreed).drop_duplicates()


def check_no_switch(label: str, rows: pd.DataFrame) -> None:
    """Refuse a culture that changes its arm on the way, which would be cut in two."""
    own = rows[~rows["sample"].duplicated(keep=False) & (rows["trajectory"] != "")]
    own = own[(own["time"] > rows["time"].min()) & np.isfinite(own["time"])]
    found = own.assign(arm=places_of(own[ARM])).groupby("trajectory")
    switches = (found["arm"].nunique() > 1) & (found["time"].nunique() == found.size())
    if switches.any():
        raise InputError(
            f"{label} changes the condition or perturbation of the trajectory {switches.idxmax()} "
            "on the way. Write a treatment that starts or stops as a column of numbers, name it "
            "with --input, and give each trajectory one condition."
        )


def complete_lineages(design: Design, rows: pd.DataFrame) -> pd.DataFrame:
    """Each cell in each of its lineages. Trajectories that share cells are lineages too."""
    if (rows["lineage"] == "").all():
        if not varies_within(rows["trajectory"], rows["sample"]):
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
