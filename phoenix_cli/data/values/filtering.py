"""Which genes a fit leaves out, and why."""

import numpy as np

from phoenix_cli.data.measurements import Measurements
from phoenix_cli.data.values.transform import LOGGED, Transform
from phoenix_cli.data.wording import count
from phoenix_cli.errors import InputError

FEWEST_COUNTS = 5
FEWEST_CELLS = 3


def filter_genes(
    measured: Measurements,
    values: np.ndarray,
    transform: Transform,
    named: np.ndarray,
    regulators: np.ndarray,
    top_genes: int | None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A mask of genes for each reason to drop them, and every gene's variance."""
    blank = np.isnan(values).all(axis=1)
    highest, lowest = np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)
    variances = np.where(highest > lowest, values.var(axis=1, dtype=np.float64), 0)
    gaps = np.isnan(variances)
    variances[gaps] = np.nanvar(values[gaps], axis=1, dtype=np.float64)
    dropped = {"having no values": blank}
    free = ~blank & ~named
    if measured.detected is not None:
        why = f"unexpressed (detected in fewer than {FEWEST_CELLS} cells)"
        dropped[why] = free & (measured.detected < FEWEST_CELLS)
    elif transform.scale in LOGGED:
        least = FEWEST_COUNTS if transform.scale == "counts" else transform.pseudocount
        why = f"unexpressed (below {least:g} in every sample)"
        dropped[why] = free & (highest < np.log2(least + transform.pseudocount))
    if top_genes is not None:
        left = np.flatnonzero(~np.any(list(dropped.values()), axis=0))
        quiet = np.zeros(len(values), dtype=bool)
        quiet[left[np.argsort(-variances[left], kind="stable")[top_genes:]]] = True
        why = f"not among the {top_genes:,} most variable (--top-genes)"
        dropped[why] = quiet & ~named & ~regulators
    return dropped, variances


def check_genes_left(label: str, kept: np.ndarray, variances: np.ndarray) -> None:
    if kept.sum() < 2:
        raise InputError(
            f"{label} has {count(int(kept.sum()), 'usable gene')} of {len(kept):,}, and a network "
            "needs two. The table must have a row for each gene and a column for each sample, or "
            "the reverse; check --genes-in and --scale."
        )
    if not variances[kept].any():
        raise InputError(f"{label} has no gene that changes between samples.")
