"""h5ad files, written a block of cells at a time."""

import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.io.output import open_output

# anndata's own chunks are tiny, and its offsets would overflow in a large layer.
CSR_STORAGE = {"chunks": (2**16,), "maxshape": (None,)}
CSR_TYPES = {"data": np.float32, "indices": np.int32, "indptr": np.int64}


def check_h5ad_output(path: Path) -> None:
    if path.suffix.lower() != ".h5ad" or (path.exists() and not path.is_file()):
        raise InputError(f"The output is {path}. Name a file that ends in .h5ad.")


def write_forecast(
    path: Path, blocks: Iterable[Mapping[str, np.ndarray]], var: pd.DataFrame, obs: pd.DataFrame
) -> None:
    """Each block has the next rows of "X" and of the layers, by name."""
    from anndata import AnnData

    with open_h5ad(path, AnnData(obs=obs.set_axis(obs.index.astype(str)), var=var)) as file:
        done = 0
        for block in blocks:
            for name, values in block.items():
                key = name if name == "X" else f"layers/{name}"
                _write_dense(file, key, values, done, (len(obs), len(var)))
            done += len(values)


@contextmanager
def open_h5ad(path: Path, contents: Any) -> Iterator[Any]:
    """Yield an h5py file that begins as `contents`: an AnnData object, or an h5ad file to copy."""
    import anndata
    import h5py
    import hdf5plugin  # noqa: F401  (it registers the filters that a copied file may use)

    check_h5ad_output(path)
    with open_output(path) as output, warnings.catch_warnings(action="ignore"):
        if not isinstance(contents, anndata.AnnData):
            with h5py.File(contents, "r", locking=False) as given:
                outdated = "encoding-type" not in given.attrs
            contents = anndata.read_h5ad(contents) if outdated else contents
        if isinstance(contents, anndata.AnnData):
            with anndata.settings.override(allow_write_nullable_strings=True):
                contents.write_h5ad(output.name, convert_strings_to_categoricals=False)
        else:
            with Path(contents).open("rb") as source:
                shutil.copyfileobj(source, output, 2**22)
            output.flush()
        with h5py.File(output.name, "r+", locking=False) as file:
            yield file


def put(file: Any, key: str, element: Any) -> None:
    """Write or replace one element, such as obsm/X_pca or a column of obs."""
    import anndata

    parent, _, name = key.rpartition("/")
    if parent and parent not in file:
        anndata.io.write_elem(file, parent, {})
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.io.write_elem(file[parent or "/"], name, element)
    if parent == "obs" and name not in (columns := list(file[parent].attrs["column-order"])):
        file[parent].attrs["column-order"] = [*columns, name]


def write_rows(file: Any, key: str, blocks: Iterable[Any], shape: tuple[int, int]) -> None:
    """Write a matrix from consecutive blocks of its rows, all dense or all CSR."""
    import anndata

    done = 0
    for block in blocks:
        if isinstance(block, np.ndarray):
            _write_dense(file, key, block, done, shape)
        elif done:
            anndata.io.sparse_dataset(file[key]).append(block)
        else:
            put(file, key, block)
            for name, kind in CSR_TYPES.items():
                del file[key][name]
                file[key].create_dataset(name, data=getattr(block, name), dtype=kind, **CSR_STORAGE)
        done += block.shape[0]


def _write_dense(file: Any, key: str, rows: np.ndarray, start: int, shape: tuple[int, int]) -> None:
    """The first rows create the matrix, with the attributes that anndata gives to an empty one."""
    if not start:
        put(file, key, np.empty((0, 0), np.float32))
        attributes = dict(file[key].attrs)
        del file[key]
        file.create_dataset(key, shape, np.float32).attrs.update(attributes)
    file[key][start : start + len(rows)] = rows
