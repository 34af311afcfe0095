"""Models and checkpoints on disk: a safetensors file of arrays, with the rest as JSON.

The dataclasses under `Model` are the format. Only they are ever built, so a file cannot make code
run. A new field needs a default, which older files then take. To rename, remove or redefine one,
raise FORMAT_VERSION and add a step to `migrations`.
"""

import hashlib
import json
import math
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from phoenix_cli.errors import InputError
from phoenix_cli.io.migrations import MIGRATIONS
from phoenix_cli.io.output import write_bytes
from phoenix_cli.model import Model
from phoenix_cli.version import __version__

FORMAT_VERSION = 3
_METADATA_KEY = "phoenix"  # a single key, since several are written in a random order
_COMPRESSED_BYTES = 2**16  # the smallest array that is stored compressed

Stored = TypeVar("Stored")
ModelSource = Model | Path | str
Arrays = dict[str, np.ndarray]
_SCALARS = (str, int, float, bool, NoneType)
_field_types = cache(get_type_hints)


def save_model(model: Model, path: Path | str) -> None:
    """Write a model to a file."""
    save_object(model, Path(path), "model")


def load_model(model: ModelSource) -> Model:
    """Read a model from its file. A model that is already loaded is returned as it is."""
    return model if isinstance(model, Model) else load_object(Model, Path(model), "model")


def fingerprint(value: Any) -> str:
    """Return a SHA-256 of nested records, arrays and scalars."""
    arrays: Arrays = {}
    return _digest(_pack(value, arrays, "content"), arrays)


def save_object(value: Any, path: Path, kind: str) -> None:
    arrays: Arrays = {}
    content = _pack(value, arrays, kind)
    large = {name: each for name, each in arrays.items() if each.nbytes >= _COMPRESSED_BYTES}
    header = {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "phoenix_version": __version__,
        "sha256": _digest(content, arrays),
        "content": content,
        "compressed": {name: [each.dtype.str, each.shape] for name, each in large.items()},
    }
    arrays |= {name: _compressed(each) for name, each in large.items()}
    write_bytes(path, safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(header)}))


def load_object(hint: type[Stored], path: Path, kind: str) -> Stored:
    header, arrays = _read(path, kind)
    writer = f"{path} was written by phoenix {header.get('phoenix_version')}"
    if header.get("kind") != kind:
        raise InputError(f"{path} is a phoenix {header.get('kind')}, but a {kind} is needed here.")
    version: Any = header.get("format_version")
    if version != FORMAT_VERSION and version not in MIGRATIONS:
        raise InputError(
            f"{writer} in format {version}, but phoenix {__version__} reads formats up to "
            f"{FORMAT_VERSION}. Upgrade phoenix."
        )
    if version != FORMAT_VERSION and hint is not Model:
        raise InputError(f"{writer}. Finish the fit with that release, or delete the {kind}.")
    if header.get("sha256") != _digest(header.get("content"), arrays):
        raise InputError(f"{path} is damaged: its checksum is wrong. Copy it again, or fit again.")
    try:
        content = _with_arrays(header["content"], arrays)
        for step in range(version, FORMAT_VERSION):
            content = MIGRATIONS[step](content)
        return _unpack(hint, content)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{writer} and has parts that phoenix {__version__} does not know ({error}). "
            "Upgrade phoenix, or fit again."
        ) from error


def _read(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    if not path.is_file():
        raise InputError(f"There is no {kind} file at {path}. `phoenix fit` writes one.")
    path.open("rb").close()  # safetensors would report a lack of permission as a missing file
    try:
        with safe_open(path, framework="np") as file:
            metadata = (file.metadata() or {}).get(_METADATA_KEY)
            if metadata is None:
                raise InputError(f"{path} is another program's safetensors file, not a {kind}.")
            header = json.loads(metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        for name, (kind_of_number, shape) in header.get("compressed", {}).items():
            arrays[name] = _decompressed(arrays[name], np.dtype(kind_of_number), shape)
        return header, arrays
    except (SafetensorError, ValueError, KeyError, TypeError, OSError) as error:
        raise InputError(
            f"{path} is not a phoenix {kind}, or it is damaged or cut short ({error}). "
            "Give a file that `phoenix fit` wrote."
        ) from error


def _compressed(array: np.ndarray) -> np.ndarray:
    """All numbers' first bytes come first, and so on, since those are alike. That halves a file."""
    planes = array.reshape(-1, 1).view(np.uint8).T.tobytes()
    return np.frombuffer(pa.compress(planes, "zstd"), np.uint8)


def _decompressed(stored: np.ndarray, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    planes = pa.decompress(stored, math.prod(shape) * dtype.itemsize, "zstd")
    columns = np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1)
    return np.stack(list(columns), axis=1).view(dtype).reshape(shape)


def _digest(content: Any, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(content).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def _pack(value: Any, arrays: Arrays, name: str) -> Any:
    """Return `value` as JSON data. Each array goes into `arrays`, and its path takes its place."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, np.ndarray):
        arrays[name] = np.asarray(value, order="C")
        return name
    if isinstance(value, list | tuple):
        return [_pack(item, arrays, f"{name}.{index}") for index, item in enumerate(value)]
    items = value
    if not isinstance(value, dict):
        items = {each.name: getattr(value, each.name) for each in fields(value)}
    return {str(key): _pack(item, arrays, f"{name}.{key}") for key, item in items.items()}


def _with_arrays(content: Any, arrays: Arrays) -> Any:
    """Put each array back at its path in the JSON data."""
    for name, array in arrays.items():
        node, (_, *path, last) = content, name.split(".")
        for key in path:
            node = node[int(key) if isinstance(node, list) else key]
        node[int(last) if isinstance(node, list) else last] = array
    return content


def _unpack(kind: Any, data: Any) -> Any:
    """Build a value of this type. A field that the data lacks takes its default."""
    origin, parts = get_origin(kind), get_args(kind)
    if data is None:
        return None
    if origin in (Union, UnionType):  # always of one type with None
        return _unpack(parts[0], data)
    if origin is dict:
        return {parts[0](key): _unpack(parts[1], item) for key, item in data.items()}
    if origin is tuple and parts[-1] is not Ellipsis:
        return tuple(_unpack(part, item) for part, item in zip(parts, data, strict=True))
    if origin in (list, tuple):
        # Skips a call per gene name.
        return origin(data if parts[0] in _SCALARS else (_unpack(parts[0], item) for item in data))
    if isinstance(kind, type) and is_dataclass(kind):
        types = _field_types(kind)
        return kind(**{name: _unpack(types[name], item) for name, item in data.items()})
    return data
