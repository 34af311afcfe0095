"""Whether samples that share a label resemble each other: a two-way analysis of variance.

F = (label's mean square) / (residual mean square), each summed over the most variable genes.
"""

import numpy as np
import pandas as pd

from phoenix_cli.data.values.expression import Glance
from phoenix_cli.data.values.transform import choose_transform

GENES = 500
CLEAR_RATIO = 3


def resemble(glance: Glance, labels: pd.Series, places: pd.Series) -> bool:
    """Labels are compared within `places`. Both have the samples' positions as their index."""
    totals = np.maximum(np.nansum(glance.values, axis=1), 1e-30)
    depths = totals / totals.mean() if glance.scale == "counts" else 1.0
    logs = pd.DataFrame(
        choose_transform(glance.scale, glance.values).apply(glance.values.T, depths)
    )
    logs = logs.loc[logs.var(axis=1).nlargest(GENES).index].T.set_axis(glance.samples)
    marks = pd.get_dummies(labels, dtype=float).reindex(glance.samples).dropna()
    values, design = (
        (each - each.groupby(places).transform("mean")).loc[marks.index].fillna(0).to_numpy(float)
        for each in (logs, marks)
    )
    effects, _, used, _ = np.linalg.lstsq(design, values, rcond=1e-9)
    freedom = len(marks) - places[marks.index].nunique() - used
    explained = np.sum((design @ effects) ** 2)
    return bool(explained * freedom > CLEAR_RATIO * used * (np.sum(values**2) - explained) > 0)
