"""AnnData, in memory or as an h5ad file whose matrix is read in parts."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.expression.matrix import Expression
from phoenix_cli.genes.names import column_key
from phoenix_cli.io.delivered_cells import RNA, as_anndata, check_shape, is_hdf5, is_tenx
from phoenix_cli.io.gene_reader import NAME_KEYS
from phoenix_cli.io.source import is_path, label_of, opened
from phoenix_cli.options.declaration import Source
from phoenix_cli.wording import examples, tally


@dataclass(frozen=True)
class _Parts:
    """Each is read when it is called."""

    matrices: Mapping[str, Callable[[], Any]]  # a matrix and its table of genes
    obs: Callable[[], pd.DataFrame]
    obsm: Callable[[], dict[str, Any]]


def is_anndata(source: Source, role: str) -> bool:
    """Whether `open_anndata` reads it."""
    if not is_path(source):
        return type(source).__name__ in ("AnnData", "MuData")
    return is_tenx(source) or is_hdf5(source, role)


@contextmanager
def open_anndata(
    source: Source, role: str, layer: str | None, velocity_layer: str | None
) -> Iterator[Expression]:
    label, source = label_of(source, role), as_anndata(source, role)
    if not is_path(source):
        expression = _with_velocities(label, _parts_of_object(source), layer, velocity_layer)
        yield replace(expression, checksum=_digest(expression))
        return
    import h5py
    import hdf5plugin  # noqa: F401  (it registers zstd and the other filters that anndata offers)

    # Through a Python file, HDF5 takes no lock, so a notebook may keep the file open meanwhile.
    with opened(source, role) as stream:
        checksum = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        try:
            with h5py.File(stream, "r") as file:
                parts = _parts_of_file(file, source, label)
                expression = _with_velocities(label, parts, layer, velocity_layer)
                yield replace(expression, checksum=checksum)
        except OSError as error:
            raise InputError(
                f"{label} is a damaged h5ad file, or is still being written ({error})."
            ) from error


def _parts_of_file(file: Any, path: Source, label: str) -> _Parts:
    import anndata
    import h5py

    if "obs" not in file or "var" not in file:
        raise InputError(
            f"{label} is HDF5 but not AnnData, MuData or 10x: it holds {examples(file, 8)}. "
            "Convert it to h5ad, with each cell's time or pseudotime in obs."
        )

    def read(name: str) -> Any:
        with warnings.catch_warnings(action="ignore"):  # remarks on anndata's earlier versions
            return anndata.io.read_elem(file[name]) if name in file else {}

    def matrix(name: str, var: str) -> tuple[Any, pd.DataFrame]:
        with warnings.catch_warnings(action="ignore"):
            stored = file[name]
            if not isinstance(stored, h5py.Dataset):
                stored = anndata.io.sparse_dataset(stored)
        _check_size(label, stored)  # before the genes are read
        return stored, _frame(read(var))

    if isinstance(file["obs"], h5py.Dataset):  # before anndata 0.7; only this reader decodes it
        with warnings.catch_warnings(action="ignore"):
            return _parts_of_object(anndata.read_h5ad(path))
    paths = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in file.get("layers", ())}
    matrices = {
        name: partial(matrix, path, "raw/var" if path == "raw/X" else "var")
        for name, path in paths.items()
        if path in file
    }
    return _Parts(matrices, lambda: _frame(read("obs")), lambda: dict(read("obsm")))


def _frame(element: Any) -> pd.DataFrame:
    """SeuratDisk leaves a table unmarked, so that anndata returns its columns."""
    frame = pd.DataFrame(element)
    unnamed = isinstance(element, dict) and "_index" in frame
    return frame.set_index("_index") if unnamed else frame


def _parts_of_object(data: Any) -> _Parts:
    held = {"X": (data.X, data.var)}
    held["raw"] = (data.raw.X, data.raw.var) if data.raw else (None, None)
    held |= {name: (data.layers[name], data.var) for name in data.layers if name is not None}
    matrices = {name: partial(tuple, pair) for name, pair in held.items() if pair[0] is not None}
    return _Parts(matrices, lambda: data.obs, lambda: dict(data.obsm))


def _digest(expression: Expression) -> str:
    digest = hashlib.sha256(expression.annotations.to_csv().encode())
    digest.update("\t".join(expression.genes).encode())
    for *_, block in expression.blocks():
        for part in [block] if isinstance(block, np.ndarray) else [block.data, block.indices]:
            digest.update(part.tobytes())
    return digest.hexdigest()


def _with_velocities(
    label: str, parts: _Parts, layer: str | None, velocity_layer: str | None
) -> Expression:
    expression = _expression(label, parts, layer or "X", "--layer")[0]
    if velocity_layer is None:
        return expression
    velocities, var = _expression(label, parts, velocity_layer, "--velocity-layer")
    notes = expression.notes
    if marks := [name for name in (f"{velocity_layer}_genes", "velocity_genes") if name in var]:
        trusted = var[marks[0]].astype(str).str.lower().isin(["true", "1", "1.0"]).to_numpy()
        if not trusted.any():
            raise InputError(
                f"{label} trusts no gene's velocity in {marks[0]}. Remove that column."
            )
        notes = notes + tally(f"Velocities left out, as not among {marks[0]}", var.index[~trusted])
        velocities = velocities.of_genes(trusted)
    return replace(expression, velocities=velocities, notes=notes)


def _check_size(label: str, matrix: Any) -> None:
    if 0 in matrix.shape:
        raise InputError(f"{label} has no cells or no genes.")
    check_shape(label, genes=matrix.shape[1], cells=matrix.shape[0])


def _expression(
    label: str, parts: _Parts, layer: str, option: str
) -> tuple[Expression, pd.DataFrame]:
    """The gene expression features of a matrix, and their rows of `var`."""
    held = list(parts.matrices)
    if layer not in held:
        raise InputError(
            f"{label} has no matrix '{layer}'. It holds {examples(held, 20)}: choose with {option}."
        )
    matrix, var = parts.matrices[layer]()
    _check_size(label, matrix)
    obs = parts.obs()
    genes, samples = (frame.index.astype(str).to_numpy(dtype=object) for frame in (var, obs))
    other_names = [
        (gene, name)
        for column in var.columns
        if column_key(str(column)) in NAME_KEYS
        for gene, name in zip(genes, var[column], strict=True)
        if isinstance(name, str)
    ]
    note = f"Read the matrix {layer}"
    if others := [name for name in held if name != layer]:
        note += f"; --layer picks another ({examples(others, 20)})"
    annotations = obs.reset_index(drop=True).rename(columns=str)
    is_gene = _is_rna(var)
    notes = [note, *tally("Features that are not gene expression, left out", genes[~is_gene])]
    whole = Expression(
        label, genes, samples, matrix, "", annotations, other_names, notes, True, parts.obsm
    )
    return whole.of_genes(is_gene), var[is_gene]


def _is_rna(var: pd.DataFrame) -> np.ndarray:
    """Antibodies, guides and peaks share 10x's matrix with the genes."""
    for name in var:
        if column_key(str(name)) in ("featuretypes", "featuretype", "modality"):
            marks = var[name].astype(str).str.lower().isin(RNA).to_numpy()
            if marks.any():
                return marks
    return np.ones(len(var), dtype=bool)
