"""New samples, put on the genes and the scale that a model was fitted on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phoenix_cli.data.dataset import Preparation
from phoenix_cli.data.genes.lookup import mismatch_hint
from phoenix_cli.data.genes.names import Aliases, NameIndex, add_aliases
from phoenix_cli.data.values.depth import Places
from phoenix_cli.data.values.transform import LOGGED, Transform, recognise_scale
from phoenix_cli.data.wording import count, examples
from phoenix_cli.errors import InputError


@dataclass(frozen=True)
class States:
    samples: tuple[str, ...]
    values: np.ndarray  # the model's genes x samples, transformed, float32, no NaN
    size_factors: np.ndarray  # per sample, for `Transform.invert`


def align(
    label: str,
    index: NameIndex,
    values: np.ndarray,
    genes: Sequence[str],
    preparation: Preparation,
    places: Places | None,
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The transformed values of the model's genes, the size factors, and notes."""
    rows, notes = _rows_of(genes, index, preparation.aliases)
    if absent := [gene for gene, row in zip(genes, rows, strict=True) if row < 0]:
        hint = mismatch_hint(index.genes, genes) if 2 * len(absent) > len(genes) else ""
        raise InputError(
            f"{label} lacks {len(absent):,} of the model's {count(len(genes), 'gene')} "
            f"({examples(absent)}); it has {examples(index.genes)}. "
            + (hint or "Add a row for each, with NA where the value is unknown.")
        )
    if unused := len(index.genes) - len(set(rows)):
        notes.append(f"Genes that the model does not have, left out: {unused:,}")
    transform, factors = preparation.transform, np.ones(values.shape[1])
    notes += _check_scale(label, values[rows], transform)
    if transform.reference is not None:
        steady = _rows_of(transform.reference.genes, index, preparation.aliases)[0]
        factors = transform.reference.size_factors(
            np.where(steady[:, None] >= 0, values[steady], np.nan), places
        )
    return transform.apply(values[rows], factors), factors, notes


def distinct_names(samples: np.ndarray) -> tuple[str, ...]:
    """Number the repeats of a name, so that each start's rows can be told apart."""
    seen: Counter[str] = Counter()
    names = []
    for name in samples:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(names)


def _rows_of(
    genes: Sequence[str], index: NameIndex, aliases: Aliases
) -> tuple[np.ndarray, list[str]]:
    match = index.match(genes, any_case=True)
    if (match.positions < 0).any():
        pairs = [(gene, other) for gene in genes for other in aliases.get(gene, ())]
        index = NameIndex(index.genes, add_aliases(index.genes, index.aliases, pairs))
        match = index.match(genes, any_case=True)
    return match.positions, match.notes("The model's genes")


def _check_scale(label: str, values: np.ndarray, transform: Transform) -> list[str]:
    known = values[~np.isnan(values)]
    if not known.size:
        raise InputError(f"{label} holds no values: its cells are blank.")
    if transform.scale == "counts" and known.min() < 0:
        raise InputError(
            f"{label} has negative values, but the model was fitted on counts. Give counts: they "
            "are normalised and logged as the training data was."
        )
    found = recognise_scale(known)
    if (found in LOGGED) == (transform.scale in LOGGED):
        return []
    return [
        f"{label} seems to be on another scale ({found}) than the training data "
        f"({transform.scale}). It is read on the training data's scale"
    ]
