"""An input's bytes and text, whether it is a file or a pipe, gzipped or not."""

import gzip
import hashlib
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.errors import LIMITS, InputError, check_limit
from phoenix_cli.options.declaration import Source
from phoenix_cli.progress import Progress

PARQUET, GZIP = b"PAR1", b"\x1f\x8b"  # a file's first bytes
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # those of xlsx and xls
BYTES_AT_ONCE = 1 << 24
HEADER_LINES = 200  # allowed beyond a limit on rows


@dataclass(frozen=True)
class Content:
    label: str  # how messages name the input, such as "The prior motif.tsv"
    data: bytes
    checksum: str

    def utf8(self) -> bytes:
        if self.data.isascii() and b"\0" not in self.data[:1024]:
            return self.data
        from charset_normalizer import from_bytes

        # Names are not prose, so the first encoding that fits wins, however garbled the text looks.
        encodings = ["utf_8", "utf_16", "cp1252"]
        matches = from_bytes(self.data, cp_isolation=encodings, threshold=float("inf"))
        match = min(matches, key=lambda each: encodings.index(each.encoding), default=None)
        if match is None or "\0" in str(match):
            raise InputError(
                f"{self.label} is not a kind of file that can be read here. Save it as a text "
                "table (TSV or CSV, plain or gzip), xlsx or Parquet."
            )
        return str(match).removeprefix("\ufeff").encode()


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def label_of(source: Source, role: str) -> str:
    return f"The {role} {source}" if is_path(source) else f"The {role}"


@contextmanager
def opened(source: Source, role: str) -> Iterator[IO[bytes]]:
    try:
        if str(source) == "-":
            yield sys.stdin.buffer
        else:
            with Path(source).open("rb") as stream:
                yield stream
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{label_of(source, role)} cannot be read: {reason}.") from error


@contextmanager
def streamed(
    source: Source, role: str, progress: Progress
) -> Iterator[tuple[IO[bytes], Callable[[], None]]]:
    """Yield the unpacked bytes of a file too large to hold, and a call that shows how far it is."""
    with opened(source, role) as file, _gzip_errors(label_of(source, role)):
        stage, size = f"Reading the {role}", os.fstat(file.fileno()).st_size * file.seekable()

        def report() -> None:
            if size:
                progress(stage, min(file.tell(), size - 1), size)

        is_packed = cast(io.BufferedReader, file).peek(2).startswith(GZIP)
        report()
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_packed else file, report
        progress(stage, 1, 1)


@contextmanager
def _gzip_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{label} is a damaged gzip file ({error}). Copy or download it again."
        ) from error


def read_content(source: Source, role: str, rows: str = "rows") -> Content:
    """Read it once, as a pipe demands, and stop as soon as it passes the limit on such `rows`."""
    label, digest = label_of(source, role), hashlib.sha256()
    with opened(source, role) as stream:
        start = stream.read(4)
        if start.startswith(GZIP):
            digest.update(packed := start + stream.read())
            with _gzip_errors(label):
                unpacked = gzip.GzipFile(fileobj=io.BytesIO(packed))
                data = _within_limits(unpacked.read(4), unpacked, label, rows)
        else:
            data = _within_limits(start, stream, label, rows, digest)
    if not data or data.isspace():
        raise InputError(f"{label} is empty.")
    return Content(label, data, digest.hexdigest())


def _within_limits(
    start: bytes,
    stream: IO[bytes] | gzip.GzipFile,
    label: str,
    rows: str,
    digest: "hashlib._Hash | None" = None,
) -> bytes:
    is_text = not start.startswith((PARQUET, *WORKBOOKS))
    kept, lines = io.BytesIO(), -HEADER_LINES
    while part := start + stream.read(BYTES_AT_ONCE):
        part, start = part + stream.readline(LIMITS["bytes in a row"] + 1), b""
        if digest:
            digest.update(part)
        if is_text:
            lines += max(part.count(b"\n"), part.count(b"\r"))
            check_limit(label, lines, rows)
            last_break = max(part.rfind(b"\n", 0, -1), part.rfind(b"\r", 0, -2))
            check_limit(label, len(part) - last_break, "bytes in a row")
            # A network's repeated rows add nothing, and packed they can be many gigabytes.
            if rows == "edges" and kept.tell() and b"\0" not in part:
                part = _distinct_lines(part)
        kept.write(part)
    return kept.getvalue()


def _distinct_lines(text: bytes) -> bytes:
    lines = pc.split_pattern(pa.array([text.rstrip(b"\n")]), b"\n").flatten()
    distinct = pc.unique(lines)
    return text if len(distinct) == len(lines) else b"\n".join([*distinct.to_pylist(), b""])
