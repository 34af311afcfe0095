"""Models and checkpoints on disk: a safetensors file of arrays, with the rest as JSON."""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from phoenix_cli.errors import InputError
from phoenix_cli.io.migrations import MIGRATIONS
from phoenix_cli.io.output import write_bytes
from phoenix_cli.io.packing import pack, unpack, with_arrays
from phoenix_cli.io.schema import FORMAT_VERSION
from phoenix_cli.model import Model
from phoenix_cli.version import __version__

_METADATA_KEY = "phoenix"  # a single key, since several are written in a random order

Content = TypeVar("Content")


def save_model(model: Model, path: Path | str) -> None:
    """Write a model to a file."""
    save_object(model, Path(path), "model")


def load_model(model: Model | Path | str) -> Model:
    """Read a model from its file. A model that is already loaded is returned as it is."""
    return model if isinstance(model, Model) else load_object(Model, Path(model), "model")


def fingerprint(value: Any) -> str:
    """Return a SHA-256 of nested records, arrays and scalars."""
    arrays: dict[str, np.ndarray] = {}
    return _digest(pack(value, arrays, "content"), arrays)


def save_object(value: Any, path: Path, kind: str) -> None:
    arrays: dict[str, np.ndarray] = {}
    content = pack(value, arrays, kind)
    header = {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "phoenix_version": __version__,
        "sha256": _digest(content, arrays),
        "content": content,
    }
    write_bytes(path, safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(header)}))


def load_object(hint: type[Content], path: Path, kind: str) -> Content:
    header, arrays = _read(path, kind)
    writer = f"{path} was written by phoenix {header.get('phoenix_version')}"
    if header.get("kind") != kind:
        raise InputError(f"{path} is a phoenix {header.get('kind')}, but a {kind} is needed here.")
    version = header.get("format_version")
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
        content = with_arrays(header["content"], arrays)
        for step in range(header["format_version"], FORMAT_VERSION):
            content = MIGRATIONS[step](content)
        return unpack(hint, content)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{writer} and has parts that phoenix {__version__} does not know ({error}). "
            "Upgrade phoenix, or fit again."
        ) from error


def _read(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        raise InputError(f"There is no {kind} file at {path}. `phoenix fit` writes one.")
    path.open("rb").close()  # safetensors would report a lack of permission as a missing file
    try:
        with safe_open(path, framework="np") as file:
            metadata = (file.metadata() or {}).get(_METADATA_KEY)
            if metadata is None:
                raise InputError(f"{path} is another program's safetensors file, not a {kind}.")
            return json.loads(metadata), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError) as error:
        raise InputError(
            f"{path} is not a phoenix {kind}, or it is damaged or cut short ({error}). "
            "Give a file that `phoenix fit` wrote."
        ) from error


def _digest(content: Any, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(content).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()
