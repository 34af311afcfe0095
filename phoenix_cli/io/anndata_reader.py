"""AnnData, in memory or as an h5ad file whose matrix is read in parts."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.data.genes.names import column_key
from phoenix_cli.data.limits import check_limit
from phoenix_cli.data.options import Source
from phoenix_cli.data.values.expression import GENE_COLUMNS, SYMBOL_COLUMNS, Expression
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError
from phoenix_cli.io.source import is_path, label_of, opened

NAME_COLUMNS = {column_key(name) for name in (*GENE_COLUMNS, *SYMBOL_COLUMNS)}


def is_anndata(source: Source, role: str) -> bool:
    if not is_path(source):
        return type(source).__name__ == "AnnData"
    if not Path(source).is_file():  # a pipe can be read only once
        return False
    with opened(source, role) as stream:
        return stream.read(4) == b"\x89HDF"


@contextmanager
def open_anndata(source: Source, role: str, layer: str | None) -> Iterator[Expression]:
    label = label_of(source, role)
    if not is_path(source):
        yield _from_object(source, label, layer or "X")
        return
    import h5py

    try:
        with h5py.File(source, "r") as file:
            expression = _from_file(file, label, layer or "X")
            with opened(source, role) as stream:
                checksum = hashlib.file_digest(stream, "sha256").hexdigest()
            yield replace(expression, checksum=checksum)
    except OSError as error:
        raise InputError(f"{label} is a damaged h5ad file ({error}). Copy it again.") from error


def _from_file(file: Any, label: str, layer: str) -> Expression:
    import h5py
    from anndata.io import read_elem, sparse_dataset

    if "obs" not in file or "var" not in file:
        raise InputError(
            f"{label} is an HDF5 file but not AnnData: it holds {examples(file, 8)}. Convert it to "
            "h5ad, with each cell's time or pseudotime in obs."
        )
    paths = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in file.get("layers", ())}
    held = [name for name, path in paths.items() if path in file]
    layer = _choose_layer(label, layer, held)
    stored = file[paths[layer]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # anndata's remarks on files from its earlier versions
        matrix = stored if isinstance(stored, h5py.Dataset) else sparse_dataset(stored)
        _check_size(label, matrix)
        obs = pd.DataFrame(read_elem(file["obs"]))
        var = pd.DataFrame(read_elem(file["raw/var" if paths[layer] == "raw/X" else "var"]))
    return _expression(label, matrix, obs, var, layer, held)


def _from_object(data: Any, label: str, layer: str) -> Expression:
    matrices = {"X": data.X, "raw": None if data.raw is None else data.raw.X}
    held = [name for name, matrix in matrices.items() if matrix is not None]
    held += [name for name in data.layers if name is not None]
    layer = _choose_layer(label, layer, held)
    matrix = matrices[layer] if layer in matrices else data.layers[layer]
    _check_size(label, matrix)
    var = data.raw.var if layer == "raw" else data.var
    expression = _expression(label, matrix, data.obs, var, layer, held)
    digest = hashlib.sha256(expression.annotations.to_csv().encode())
    digest.update("\t".join(expression.genes).encode())
    for *_, block in expression.blocks():
        parts = [block] if isinstance(block, np.ndarray) else [block.data, block.indices]
        for part in parts:
            digest.update(part.tobytes())
    return replace(expression, checksum=digest.hexdigest())


def _choose_layer(label: str, layer: str, held: list[str]) -> str:
    if layer not in held:
        raise InputError(
            f"{label} has no matrix '{layer}'. It holds {examples(held, 20)}: choose with --layer."
        )
    return layer


def _check_size(label: str, matrix: Any) -> None:
    if 0 in matrix.shape:
        raise InputError(f"{label} has no cells or no genes.")
    check_limit(label, matrix.shape[0], "samples or cells")
    check_limit(label, matrix.shape[1], "genes")


def _expression(
    label: str, matrix: Any, obs: pd.DataFrame, var: pd.DataFrame, layer: str, held: list[str]
) -> Expression:
    genes, samples = (frame.index.astype(str).to_numpy(dtype=object) for frame in (var, obs))
    other_names = [
        (gene, name)
        for column in var.columns
        if column_key(str(column)) in NAME_COLUMNS
        for gene, name in zip(genes, var[column], strict=True)
        if isinstance(name, str)
    ]
    note = f"Read the matrix {layer}"
    if others := [name for name in held if name != layer]:
        note += f"; --layer picks another ({examples(others, 20)})"
    annotations = obs.reset_index(drop=True).rename(columns=str)
    return Expression(label, genes, samples, matrix, "", annotations, other_names, [note], True)
