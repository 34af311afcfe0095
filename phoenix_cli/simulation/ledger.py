"""The checksums of what simulations wrote in a folder, so that nothing else there is replaced."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

LEDGER = ".simulated.sha256"


def entry(path: Path) -> str:
    """Return the file's line as `sha256sum` writes it."""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}"


def read_ledger(folder: Path) -> set[str]:
    path = folder / LEDGER
    return set(path.read_text(errors="replace").splitlines()) if path.is_file() else set()


def ledger_bytes(entries: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in sorted(entries)).encode()


def unchanged_files(folder: Path, entries: set[str]) -> list[Path]:
    """Return the folder's files that are exactly as one of `entries` describes them."""
    names = {line.partition("  ")[2] for line in entries}
    listed = (path for path in folder.iterdir() if path.name in names and path.is_file())
    return [path for path in listed if entry(path) in entries]
