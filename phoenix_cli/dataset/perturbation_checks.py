"""Questions about perturbations that the data does not bear out."""

import logging
from collections import defaultdict
from collections.abc import Container

import numpy as np
import pandas as pd

from phoenix_cli.dataset.description import describe_dataset
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.design import Design
from phoenix_cli.experiment.labels import places_of
from phoenix_cli.experiment.perturbations import FEWEST_IN_SCREEN
from phoenix_cli.experiment.pseudobulk import assign_bins
from phoenix_cli.experiment.table import MOST_BINS, Perturbation
from phoenix_cli.expression.transform import LOGGED, Transform
from phoenix_cli.wording import examples, log_notes

logger = logging.getLogger(__name__)

ODD_FOLD, PLAIN_FOLD = 3, 6  # changes against the mode that earn a warning, and an error
PSEUDOCOUNTS = 5  # per group, so that a few reads are no contradiction


def check_names(design: Design, known: Container[str]) -> None:
    """An unknown name may be a control or a slip, except in a screen that has its control."""
    used = set(design.rows["perturbation"])
    names = {name for label in used - {""} for name, _ in design.perturbations[label]}
    unknown = sorted(name for name in names if name not in known)
    if unknown and ("" not in used or len(names) - len(unknown) < FEWEST_IN_SCREEN):
        raise InputError(
            f"{design.label} has perturbations of {examples(unknown, 12)}, but no such gene is "
            "measured or in the prior. Correct a slip, and call a control `control`. For genes "
            "that were not measured, give --perturbation-mode ko, kd or oe. If the labels are "
            "conditions, give --perturbation-column none."
        )


def check_own_mrna(dataset: Dataset) -> None:
    """Question losses whose mRNA rose, and gains whose mRNA fell.

    Feedback can raise a broken gene's mRNA, so a lone moderate rise among true losses is no error.
    """
    changes = own_changes(dataset).dropna()
    against = changes.where(~changes.index.str.endswith(":oe"), -changes)
    odd = changes[against > np.log2(ODD_FOLD)]
    if odd.empty:
        return
    found = [f"{name} has {2**change:.2g} times the usual mRNA" for name, change in odd.items()]
    if 2 * len(odd) >= len(changes) or against.max() > np.log2(PLAIN_FOLD):
        log_notes(describe_dataset(dataset))
        raise InputError(
            f"{dataset.design.label} has perturbations that their own gene contradicts: "
            f"{examples(found)}. Write the mode in the label (GENE:ko, GENE:kd or GENE:oe), or "
            "give it with --perturbation-mode, which also vouches for the labels."
        )
    logger.warning("Check the mode of these perturbations: %s.", examples(found, 12))


def own_changes(dataset: Dataset) -> pd.Series:
    """The log2 change of each measured `GENE:mode` from its controls, else its time's others."""
    experiment, times = dataset.experiment, np.nan_to_num(dataset.experiment.times, posinf=np.inf)
    sets: dict[Perturbation, list[int]] = defaultdict(list)
    for number, some in enumerate(experiment.perturbations):
        for each in some:
            if each.regulator < len(dataset.genes):
                sets[each].append(number)
    if not sets:
        return pd.Series([], pd.Index([], dtype=str), float)
    if dataset.cells is not None and len(np.unique(times)) > MOST_BINS:
        times = assign_bins(times, None)
    later = (times > times.min()) | (times.min() == times.max())
    places = places_of(pd.DataFrame(np.c_[times, experiment.condition, experiment.inputs]))
    moments, transform = np.unique(times, return_inverse=True)[1], dataset.preparation.transform
    genes = sorted({each.regulator for each in sets})
    columns = None if dataset.cells is None else dataset.cells.matrix[:, genes].tocsc()
    changes = {}
    for each, numbers in sets.items():
        if columns is not None:
            column = columns[:, [genes.index(each.regulator)]]
            values = column.toarray()[:, 0] / dataset.size_factors
        elif dataset.values is not None:
            values = transform.invert(dataset.values[each.regulator])
        known, own = later & ~np.isnan(values), np.isin(experiment.perturbation, numbers)
        rows = np.flatnonzero(known & own)
        usual = _means(values, known & (experiment.perturbation == 0), places.to_numpy(), rows)
        if np.isnan(usual).all():
            usual = _means(values, known & ~own, moments, rows)
        pairs = np.c_[values[rows], usual][~np.isnan(usual)]
        changes[f"{dataset.genes[each.regulator]}:{each.mode}"] = _log_ratio(pairs, transform)
    return pd.Series(changes).sort_index()


def _means(
    values: np.ndarray, used: np.ndarray, places: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """At each row's place, the mean of the `used` values, or NaN."""
    sums, sizes = (np.bincount(places[used], w, places.max() + 1) for w in (values[used], None))
    return (sums / np.where(sizes, sizes, np.nan))[places[rows]]


def _log_ratio(pairs: np.ndarray, transform: Transform) -> float:
    if not len(pairs):
        return np.nan
    means = pairs.mean(axis=0)
    if transform.scale in LOGGED:
        logs = np.log2(np.maximum(means, 0) + PSEUDOCOUNTS * transform.pseudocount / len(pairs))
    else:
        logs = transform.apply(means)
    return float(logs[0] - logs[1])
