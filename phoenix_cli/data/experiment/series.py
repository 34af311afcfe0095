"""Trajectories and replicates: which samples follow which."""

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment.design import Design, places_of
from phoenix_cli.data.experiment.end_points import has_one_time
from phoenix_cli.data.experiment.labels import one_spelling
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError

ARM = ["condition", "perturbation"]


def one_spelling_unless_two(trajectories: pd.Series, places: pd.Series) -> pd.Series:
    """r1 and R1 are one trajectory, unless that would put two samples at one place."""
    merged = one_spelling(trajectories)
    same = places_of(places, merged).max() == places_of(places, trajectories).max()
    return merged if same else trajectories


def completed(design: Design, rows: pd.DataFrame) -> pd.DataFrame:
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
    if (rows["replicate"] == "").all() and arms.groupby(own["trajectory"]).nunique().max() > 1:
        return rows.assign(replicate=rows["trajectory"])
    return rows


def one_place_each(design: Design, rows: pd.DataFrame) -> pd.DataFrame:
    """Make a sample that is listed several times one sample, or refuse it."""
    label, names, rows = design.label, design.names, rows.drop_duplicates()
    repeated = rows["sample"].duplicated(keep=False)

    def several(column: str, *within: str) -> pd.Series:
        found = rows[repeated].groupby(["sample", *within])[column].transform("nunique") > 1
        return found.reindex(rows.index, fill_value=False)

    def which(mask: pd.Series) -> str:
        return examples(names[rows["sample"][mask].unique()])

    if not repeated.any():
        return rows
    if (twice := several("time", "lineage")).any():
        raise InputError(
            f"{label} gives more than one time to {which(twice)}. A sample has one row, or one "
            "for each trajectory or condition that shares it."
        )
    shared, arms = several("condition") | several("perturbation"), places_of(rows[ARM])
    late = shared & (rows["time"] > arms.map(rows["time"][~shared].groupby(arms).min()))
    if late.any():
        raise InputError(
            f"{label} puts {which(late)} in several arms after these have parted. Only samples "
            "taken before then can be shared."
        )
    # Trajectories of different arms that share their start are one culture, split between them.
    split = rows[several("trajectory") & ~several("trajectory", *ARM) & (rows["trajectory"] != "")]
    common = (
        split.groupby("sample")["trajectory"].transform("min").groupby(split["trajectory"]).min()
    )
    names_now = rows["trajectory"].map(common)
    rows = rows.assign(trajectory=names_now.where(names_now.notna(), rows["trajectory"]))
    labels = ("trajectory", "replicate", "perturbation", "batch")
    return rows.assign(
        **{name: rows[name].mask(several(name), "") for name in labels}
    ).drop_duplicates()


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
