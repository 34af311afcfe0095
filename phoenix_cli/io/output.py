"""Outputs that appear whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from phoenix_cli.errors import InputError, PhoenixError


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[Path | str | None],
    models: Sequence[Path | None] = (),
) -> None:
    """Refuse outputs that cannot be written, or that name an input or each other.

    Only a model takes the place of a model, and it takes the place of nothing else.
    """
    sources = [Path(source) for source in inputs if source and os.path.exists(source)]  # noqa: PTH110
    seen: set[Path] = set()
    for path in (*models, *outputs):
        if path is None or _is_standard_output(path):
            continue
        if path.is_dir():
            raise InputError(f"The output {path} is a folder. Name a file.")
        if _is_stream(path):
            continue
        if path.exists() and any(path.samefile(source) for source in sources):
            raise InputError(f"The output {path} is also an input. Choose another name.")
        if path.resolve() in seen:
            raise InputError(f"Two outputs are both named {path}. Give each its own name.")
        seen.add(path.resolve())
        _check_writable(path)
        _check_kind(path, is_model=path in models)


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` once it is complete. None and `-` are stdout."""
    try:
        if path is None or _is_standard_output(path):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif _is_stream(path):
            with path.open("wb") as stream:
                yield stream
        else:
            with _replacing(path.resolve()) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PhoenixError(
            f"Could not write {path or 'to standard output'}: {error.strerror or error}. "
            "Check the free space and the quota."
        ) from error


def write_bytes(path: Path | None, content: bytes) -> None:
    with open_output(path) as file:
        file.write(content)


def is_safetensors(path: Path) -> bool:
    """Look for the format's start: a header length of 8 bytes, and then JSON."""
    try:
        if not path.is_file():  # reading would use up a pipe
            return False
        with path.open("rb") as file:
            return file.read(9)[5:] == b"\0\0\0{"
    except OSError:  # the reader that is tried next reports it
        return False


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    unfinished = path.with_name(f".phoenix-{secrets.token_hex(8)}.part")
    try:
        with unfinished.open("xb") as file:
            if path.exists():
                shutil.copymode(path, unfinished)  # a private file stays private
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _is_standard_output(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdout")


def _is_stream(path: Path) -> bool:
    """Pipes and devices such as /dev/null are written to, never replaced."""
    return path.exists() and not path.is_file()


def _check_kind(path: Path, *, is_model: bool) -> None:
    if not path.exists() or not path.stat().st_size:
        return
    if is_safetensors(path) and not is_model:
        raise InputError(f"The output {path} would replace a model. Choose another name.")
    # Under a model's own name, what is no model is taken for one that was cut short.
    if is_model and not is_safetensors(path) and path.suffix != ".safetensors":
        raise InputError(
            f"The model would replace {path}, which is no model. Choose another name, such as "
            f"{path.stem}.safetensors."
        )


def _check_writable(path: Path) -> None:
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: the folder {folder} does not exist. Create it.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot replace {path}: it is read-only. Choose another name.")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another folder for {path.name}."
        ) from error
