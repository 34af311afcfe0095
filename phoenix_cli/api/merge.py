"""`merge`: join the members or the shards of a screen that separate jobs wrote."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from phoenix_cli.ensemble import merge_members
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import fingerprint, load_model
from phoenix_cli.io.output import is_safetensors
from phoenix_cli.io.tables import read_frame
from phoenix_cli.model import Model
from phoenix_cli.shards import merge_shards

Part = Model | pd.DataFrame | Path | str


def merge(parts: Sequence[Part]) -> Model | pd.DataFrame:
    """Return what one process would have made: a model from members, or a table from shards."""
    if not parts:
        raise InputError("There is nothing to merge.")
    models: list[tuple[str, Model]] = []
    shards: list[tuple[str, pd.DataFrame]] = []
    for number, part in enumerate(parts, start=1):
        name = str(part) if isinstance(part, Path | str) else f"part {number}"
        if isinstance(part, pd.DataFrame):
            shards.append((name, part))
        elif isinstance(part, Model) or is_safetensors(Path(part)):
            models.append((name, load_model(part)))
        else:
            shards.append((name, read_frame(part, "shard")))
    if models and shards:
        raise InputError(
            f"{models[0][0]} is a model, but {shards[0][0]} is not. Merge members and "
            "shards separately."
        )
    if shards:
        return merge_shards(shards)
    _check_same_origin(models)
    return merge_members(models)


def _check_same_origin(models: list[tuple[str, Model]]) -> None:
    (first_name, first), *others = models
    expected = _origin(first)
    for name, model in others:
        for aspect, found in _origin(model).items():
            if found != expected[aspect]:
                raise InputError(
                    f"{name} and {first_name} were fitted with different {aspect}. Give every job "
                    "the same inputs and options, and change only the I of --member I/N."
                )


def _origin(model: Model) -> dict[str, str]:
    # Notes may name files, and each job may have its own path to them.
    preparation = replace(model.preparation, notes=[])
    return {
        "conditions": str(preparation.condition),
        "settings (model, prior weight, number of members or seed)": fingerprint(model.settings),
        "inputs": fingerprint((preparation, model.genes, model.regulators, model.prior)),
    }
