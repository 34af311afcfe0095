"""An input's bytes and text, whether it is a file or a pipe, packed or not."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pyarrow as pa

from phoenix_cli.data.options import Source
from phoenix_cli.errors import InputError


@dataclass(frozen=True)
class Content:
    label: str  # how messages name the input, such as "The prior motif.tsv"
    data: bytes
    checksum: str


def is_path(source: Source) -> bool:
    return isinstance(source, str | PathLike)


def label_of(source: Source, role: str) -> str:
    return f"The {role} {source}" if is_path(source) else f"The {role}"


@contextmanager
def opened(source: Source, role: str) -> Iterator[io.BufferedReader]:
    try:
        with Path("/dev/stdin" if str(source) == "-" else source).open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(
            f"{label_of(source, role)} cannot be read: {error.strerror or error}."
        ) from error


def read_content(source: Source, role: str) -> Content:
    """Read it once, as a pipe demands."""
    label = label_of(source, role)
    with opened(source, role) as stream:
        data = stream.read()
    checksum = hashlib.sha256(data).hexdigest()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(
                f"{label} is a damaged gzip file ({error}). Copy or download it again."
            ) from error
    if not data or data.isspace():
        raise InputError(f"{label} is empty.")
    return Content(label, data, checksum)


def arrow_stream(data: bytes | memoryview) -> pa.BufferReader:
    """A copy that Arrow owns: its threads abort the process if they free Python's bytes at exit."""
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return pa.BufferReader(buffer)


def as_utf8(content: Content) -> bytes:
    if content.data.isascii() and b"\0" not in content.data[:1024]:
        return content.data
    from charset_normalizer import from_bytes

    # Names are not prose, so the first encoding that fits wins, however garbled the text looks.
    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(content.data, cp_isolation=encodings, threshold=float("inf"))
    match = min(matches, key=lambda each: encodings.index(each.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(
            f"{content.label} is not a kind of file that can be read here. Save it as a text "
            "table (TSV or CSV, plain or gzip), xlsx or Parquet."
        )
    return str(match).removeprefix("\ufeff").encode()
