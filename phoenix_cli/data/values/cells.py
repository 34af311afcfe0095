"""Single cells: recognise them, and average them in bins along time.

Neighbouring cells differ by noise and not by a step in time, so they are never transitions.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment.design import Design
from phoenix_cli.data.values.expression import Expression, dense
from phoenix_cli.data.wording import count

MOST_BINS = 30
FEWEST_IN_BIN = 5
LONG_SERIES = 50
TOO_LONG_TO_BE_BULK = 5000
SERIES = ["condition", "trajectory"]


@dataclass(frozen=True)
class Binned:
    """Each column is the mean of some cells; `design` has a row and a `cells` count for each."""

    values: np.ndarray  # genes x columns
    names: np.ndarray
    design: Design
    detected: np.ndarray  # per gene, the cells in which it is not 0
    shares: bool  # the columns of a bin are shares of its cells, and not donors
    bins: int


def why_cells(expression: Expression, design: Design, some_values: np.ndarray) -> str | None:
    """The evidence that the samples are single cells, or None."""
    rows = design.rows
    sparse = np.mean(some_values == 0) > 0.3
    ties = rows.groupby([*SERIES, "time"]).size()
    tied, series = ties.median(), rows.groupby(SERIES)["time"].nunique()
    if design.pseudotime and len(rows) >= 20 and (sparse or expression.from_anndata or tied > 1):
        return "they are ordered by pseudotime"
    followed = rows["trajectory"].nunique() > 1
    if tied >= (20 if sparse or followed or expression.from_anndata else 200):
        return f"about {tied:.0f} share each time"
    # A designed experiment repeats its times, across trajectories or in equal numbers.
    distinct = rows.drop_duplicates("sample")
    designed = distinct["time"].nunique() <= 0.6 * len(distinct) and np.mean(ties == tied) > 0.8
    if series.max() < LONG_SERIES or designed:
        return None
    longest = rows.groupby(SERIES).get_group(series.idxmax()).sort_values("time")
    if sparse or len(longest) > TOO_LONG_TO_BE_BULK:
        return f"one series has {count(len(longest), 'sample')}" + ", with many zeros" * int(sparse)
    values = np.nan_to_num(expression.values(longest["sample"].unique()))
    # Along a real path the squared distance grows with the lag; between cells it is all noise.
    near, far = (np.mean((values[:, lag:] - values[:, :-lag]) ** 2) for lag in (1, 2))
    if near > 0.85 * far:
        return f"in a series of {len(longest):,}, neighbours differ by noise alone"
    return None


def with_donors(design: Design) -> Design:
    """Cells follow their donor where no trajectory is named."""
    if design.donors is None or (design.rows["trajectory"] != "").any():
        return design
    return design.with_rows(design.rows.assign(trajectory=design.donors[design.rows["sample"]]), [])


def bin_cells(expression: Expression, design: Design, bins: int | None) -> Binned:
    """Bin each series on its own, so that no donors or branches are averaged."""
    rows, notes = design.rows.copy(), []
    followed = rows.groupby(SERIES)["time"].nunique() > 1
    shares = not (followed.groupby("condition").sum() > 1).all()
    if shares and rows["trajectory"].nunique() > rows["condition"].nunique():
        notes.append("The donors' cells were pooled, as too few donors span more than one time")
    if not shares and rows.duplicated(["sample", "condition"]).any():
        notes.append(
            "The trajectories share cells, as lineages share a trunk. They are fitted as separate "
            "series of one system; --condition NAME fits one alone"
        )
    if shares:
        rows = rows.assign(trajectory="").drop_duplicates(["sample", "condition"])
    fingerprints, detected = _survey(expression, rows["sample"].unique())
    rows["fingerprint"] = fingerprints[rows["sample"]]
    rows = rows.sort_values([*SERIES, "time", "fingerprint"], ignore_index=True)
    rows["bin"] = rows.groupby(SERIES)["time"].transform(lambda t: assign_bins(t.to_numpy(), bins))
    in_bin = rows.groupby([*SERIES, "bin"])["time"]
    sizes = in_bin.size()
    rows["share"] = in_bin.cumcount() % (5 if sizes.median() >= 50 else 3) if shares else 0
    rows["time"] = in_bin.transform("mean").where(in_bin.transform("nunique") > 1, rows["time"])

    groups = rows.groupby([*SERIES, "bin", "share"])
    columns = groups["time"].agg(time="first", cells="size").reset_index()
    columns = columns.assign(sample=np.arange(len(columns)), replicate="")
    names = [
        " ".join(filter(None, [condition, trajectory, f"bin {number + 1:.0f}"]))
        + f" share {share + 1}" * shares
        for condition, trajectory, number, share in columns[[*SERIES, "bin", "share"]].to_numpy()
    ]
    notes.append(
        f"{count(rows['sample'].nunique(), 'cell')} were averaged in {count(len(sizes), 'bin')}, "
        f"with {sizes.min():,} to {sizes.max():,} cells per bin"
    )
    values = _means(expression, rows["sample"].to_numpy(), groups.ngroup().to_numpy())
    binned = replace(design, rows=columns, notes=design.notes + notes)
    most = int(sizes.groupby(SERIES).size().max())
    return Binned(values, np.array(names, dtype=object), binned, detected, shares, most)


def assign_bins(times: np.ndarray, wanted: int | None) -> np.ndarray:
    """A bin for each of these sorted times. Equal times share one."""
    distinct, index, counts = np.unique(times, return_inverse=True, return_counts=True)
    bins = wanted or int(np.clip(round(0.8 * np.sqrt(len(times))), 2, MOST_BINS))
    if len(distinct) <= bins:
        slots = np.arange(len(distinct))
    else:
        # Half by rank and half by time: crowded stretches get more bins, sparse ones still some.
        rank = (np.cumsum(counts) - counts / 2) / len(times)
        position = (rank + (distinct - distinct[0]) / np.ptp(distinct)) / 2
        slots = np.minimum(np.round(position * bins, 5).astype(np.int64), bins - 1)
    fewest = min(FEWEST_IN_BIN, len(times) // bins)
    merged, current, held = [], 0, 0
    for cells in np.bincount(slots, counts):
        merged.append(current)
        held += cells
        if held and held >= fewest:
            current, held = current + 1, 0
    return np.minimum(merged, max(current - 1, 0))[slots][index]


def _survey(expression: Expression, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each cell that depends only on its values, and each gene's count of cells."""
    weights = np.array([zlib.crc32(gene.encode()) for gene in expression.genes], dtype=np.float64)
    is_used = np.zeros(len(expression.samples), dtype=np.float32)
    is_used[used] = 1
    sums, detected = np.zeros(len(is_used)), np.zeros(len(weights))
    for cells, genes, block in expression.blocks():
        known = _split_missing(block)[0]
        sums[cells] += known @ weights[genes]
        detected[genes] += (known != 0).T @ is_used[cells]
    # Hashed, so that the shares are not graded by depth; rounded, to hide the order of summing.
    return pd.util.hash_array(sums.astype(np.float32)), detected


def _means(expression: Expression, cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    from scipy.sparse import csc_matrix

    shape = (groups.max() + 1, len(expression.samples))
    membership = csc_matrix((np.ones(len(cells)), (groups, cells)), shape=shape)
    sums = np.zeros((shape[0], len(expression.genes)))
    counts = np.bincount(groups)[:, None] + np.zeros_like(sums)
    for part, genes, block in expression.blocks():
        known, missing = _split_missing(block)
        # In the block's own layout, so that scipy converts the small matrix and not the large.
        members = membership[:, part].asformat(getattr(known, "format", "csr"))
        sums[:, genes] += dense(members @ known)
        if missing is not None:
            counts[:, genes] -= members @ missing
    return (sums / np.where(counts > 0, counts, np.nan)).T.astype(np.float32)


def _split_missing(block: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The block with 0 for each missing value, and where those are, if it has any."""
    if not np.isnan(block if isinstance(block, np.ndarray) else block.data).any():
        return block, None
    return np.nan_to_num(dense(block)), np.isnan(dense(block))
