"""Tell single cells from bulk samples."""

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment.design import places_of
from phoenix_cli.data.experiment.end_points import has_one_time
from phoenix_cli.data.values.expression import Expression
from phoenix_cli.data.wording import count

LONG_SERIES = 50
MOSTLY_ZEROS = 0.7
TOO_MANY_TO_BE_BULK = 5000


def why_cells(
    expression: Expression,
    rows: pd.DataFrame,
    series: pd.Series,
    zeros: float,
    pseudotime: bool,
    ordered: bool,
) -> str | None:
    """The evidence that the samples are single cells, or None. `series` numbers each row's.

    Samples that were `ordered` here are not judged by their neighbours, which that order chose.
    """
    sparse = zeros > 0.3
    ties = places_of(series, rows["time"]).value_counts()
    tied, lengths = ties.median(), rows["time"].groupby(series).nunique()
    if pseudotime and len(rows) >= 20 and (sparse or expression.from_anndata or tied > 1):
        return "they are ordered by pseudotime"
    # A cohort has dozens of end points in an arm, and bulk tables of all genes are half zeros.
    likely = (
        zeros > MOSTLY_ZEROS
        if has_one_time(rows["time"])
        else sparse or rows["trajectory"].nunique() > 1
    )
    if tied >= (20 if likely or expression.from_anndata else 200):
        return f"about {tied:.0f} share each time"
    if zeros > 0.6 and len(rows) > 20 * LONG_SERIES:
        return f"there are {len(rows):,}, and most values are 0"
    # A designed experiment repeats its times, across trajectories or in equal numbers.
    distinct = rows.drop_duplicates("sample")
    designed = distinct["time"].nunique() <= 0.6 * len(distinct) and np.mean(ties == tied) > 0.8
    if lengths.max() < LONG_SERIES or designed:
        return None
    longest = rows[series == lengths.idxmax()].sort_values("time")
    if sparse or len(longest) > TOO_MANY_TO_BE_BULK:
        return f"one series has {count(len(longest), 'sample')}" + ", with many zeros" * int(sparse)
    if ordered:
        return None
    values = np.nan_to_num(expression.values(longest["sample"].unique()))
    # Along a real path the squared distance grows with the lag; between cells it is all noise.
    near, far = (np.mean((values[:, lag:] - values[:, :-lag]) ** 2) for lag in (1, 2))
    if near > 0.85 * far:
        return f"in a series of {len(longest):,}, neighbours differ by noise alone"
    return None
