"""`phoenix diff-grn`: compare the networks of two conditions."""

from pathlib import Path

import pandas as pd

from phoenix_cli.analysis.differential import changed_edges, check_comparable, compare_regulators
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.metrics import warn_if_unproven
from phoenix_cli.core.device import choose_device
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import load_model
from phoenix_cli.model import Model


def diff_grn(
    target: Model | Path | str, reference: Model | Path | str, *, device: str = "auto"
) -> pd.DataFrame:
    """Return each regulator's two strengths, their fold change and, with members, a test."""
    target, reference = _load_pair(target, reference)
    for role, model in (("target", target), ("reference", reference)):
        warn_if_unproven(model, f"the {role}'s strengths may be noise")
    return with_gene_names(compare_regulators(target, reference, choose_device(device)), target)


def diff_edges(
    target: Model | Path | str,
    reference: Model | Path | str,
    *,
    top: int = 10_000,
    device: str = "auto",
) -> pd.DataFrame:
    """Return the `top` edges whose effect differs most between the models."""
    if top < 1:
        raise InputError(f"--top-edges is {top}. Give 1 or more.")
    return changed_edges(*_load_pair(target, reference), top, choose_device(device))


def _load_pair(target: Model | Path | str, reference: Model | Path | str) -> tuple[Model, Model]:
    pair = load_model(target), load_model(reference)
    check_comparable(*pair)
    return pair
