"""Cells as 10x Genomics and muon deliver them, as AnnData in memory."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from phoenix_cli.errors import InputError, PhoenixError, check_limit
from phoenix_cli.io.source import is_path, label_of, opened
from phoenix_cli.options.declaration import Source
from phoenix_cli.wording import examples

RNA = ("rna", "gex", "gene expression", "gene_expression")  # as a modality or a type of feature


def is_hdf5(path: Source, role: str) -> bool:
    if not Path(path).is_file():  # a pipe can be read only once
        return False
    with opened(path, role) as stream:
        return stream.read(4) in (b"\x89HDF", b"MuDa")


def is_tenx(path: Source) -> bool:
    return Path(path).is_dir() or str(path).endswith((".mtx", ".mtx.gz"))


def as_anndata(source: Source, role: str) -> Source:
    """An h5ad file, an AnnData object and a table come back as they are."""
    label = label_of(source, role)
    if type(source).__name__ == "MuData":
        return _rna(label, source.mod, lambda modality: modality.copy(), source.obs)
    if not is_path(source) or not (is_tenx(source) or is_hdf5(source, role)):
        return source
    try:
        with warnings.catch_warnings(action="ignore"):  # of repeated names, which are merged later
            return _tenx_folder(label, Path(source)) if is_tenx(source) else _hdf5(label, source)
    except (OSError, EOFError, KeyError, ValueError) as error:
        raise InputError(
            f"{label} is a damaged h5ad, MuData or 10x file, or is still being written ({error})."
        ) from error


def _hdf5(label: str, path: Source) -> Source:
    """Read MuData or 10x, and leave any other file to the reader of h5ad."""
    import h5py
    import hdf5plugin  # noqa: F401  (it registers zstd and the other filters that anndata offers)
    from anndata.io import read_elem

    with Path(path).open("rb") as stream, h5py.File(stream, "r") as file:
        if "mod" in file:
            return _rna(label, file["mod"], _modality, read_elem(file["obs"]))
        groups = [name for name in file if f"{name}/barcodes" in file and f"{name}/shape" in file]
        shapes = [file[name]["shape"][:] for name in groups]
    if not shapes:
        return path
    check_shape(label, *shapes[0])
    return _scanpy(label).read_10x_h5(path, gex_only=False)


def _modality(group: Any) -> Any:
    from anndata import AnnData
    from anndata.io import read_elem

    return AnnData(**{name: read_elem(group[name]) for name in group})


def _rna(label: str, modalities: Mapping[str, Any], read: Callable[[Any], Any], obs: Any) -> Any:
    """The RNA, with the columns that describe the cells of all modalities."""
    names = [name for name in modalities if name.lower() in RNA or len(modalities) == 1]
    if len(names) != 1:
        raise InputError(
            f"{label} is MuData with the modalities {examples(modalities, 12)}. Call the one of "
            "gene expression `rna`, or save it as h5ad."
        )
    data = read(modalities[names[0]])
    prefixes = tuple(f"{name}:" for name in modalities)
    shared = [name for name in obs if name not in data.obs and not name.startswith(prefixes)]
    rows = obs[shared] if obs.index.equals(data.obs_names) else obs[shared].reindex(data.obs_names)
    data.obs[shared] = rows
    return data


def _tenx_folder(label: str, path: Path) -> Any:
    from scipy.io import mminfo

    found = sorted(path.glob("*matrix.mtx*")) if path.is_dir() else [path]
    if len(found) != 1:
        raise InputError(
            f"{label} is a folder with {len(found)} files called matrix.mtx. Name a table, an h5ad "
            "file, or the folder or matrix of one 10x run, such as filtered_feature_bc_matrix."
        )
    check_shape(label, *mminfo(found[0])[:2])
    folder, prefix = found[0].parent, found[0].name.partition("matrix.mtx")[0]
    if not any(folder.glob("*barcodes.tsv*")):
        raise InputError(
            f"{label} is a Matrix Market matrix, which names no genes and no cells. Give the 10x "
            "folder that also holds features.tsv.gz and barcodes.tsv.gz."
        )
    try:
        data = _scanpy(label).read_10x_mtx(folder, make_unique=False, gex_only=False, prefix=prefix)
    except FileNotFoundError as error:
        raise InputError(
            f"{label} is no whole 10x matrix, which has matrix.mtx.gz, features.tsv.gz and "
            f"barcodes.tsv.gz, all gzipped ({error})."
        ) from error
    # scanpy takes a symbol such as NA for a blank.
    data.var_names = data.var_names.where(data.var_names.notna(), data.var["gene_ids"])
    return data


def check_shape(label: str, genes: int, cells: int) -> None:
    check_limit(label, cells, "samples or cells")
    check_limit(label, genes, "genes")


def _scanpy(label: str) -> Any:
    try:
        import scanpy
    except ImportError:
        raise PhoenixError(f"{label} is from 10x, which scanpy reads: pip install scanpy") from None
    return scanpy
