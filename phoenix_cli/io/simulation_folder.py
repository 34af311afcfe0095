"""A folder of simulated files, with their checksums, so that nothing else there is replaced."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs, open_output, write_bytes
from phoenix_cli.io.table_writer import write_table

LEDGER = ".simulated.sha256"


def write_simulation(files: Mapping[str, Any], folder: Path, inputs: Sequence[Path | str]) -> None:
    """Put `files` in place of an earlier simulation, or change nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name for name in files]
    check_outputs([*paths, folder / LEDGER], inputs)
    with TemporaryDirectory(prefix=".phoenix-", dir=folder) as drafts:
        for name, content in files.items():
            if name.endswith(".h5ad"):
                content.write_h5ad(Path(drafts, name), compression="gzip", compression_opts=1)
            else:
                table = content.reset_index() if content.index.name else content
                write_table(table, Path(drafts, name))
        new = {_entry(Path(drafts, name)) for name in files}
        known = _read_ledger(folder) | new
        ours = _unchanged_files(folder, known)
        if theirs := [path for path in paths if path.exists() and path not in ours]:
            raise InputError(
                f"{theirs[0]} was edited, or `simulate` has no record of writing it. "
                "Choose another folder, or remove the file."
            )
        outdated = [path for path in ours if path not in paths]
        check_outputs(outdated, inputs)
        _write_ledger(folder, known)  # so that a stopped run can be repeated
        for path in paths:
            with Path(drafts, path.name).open("rb") as draft, open_output(path) as file:
                shutil.copyfileobj(draft, file)
    for path in outdated:  # truths of another system would mislead
        path.unlink()
    _write_ledger(folder, new)


def _entry(path: Path) -> str:
    """Return the file's line as `sha256sum` writes it."""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}"


def _read_ledger(folder: Path) -> set[str]:
    path = folder / LEDGER
    return set(path.read_text(errors="replace").splitlines()) if path.is_file() else set()


def _write_ledger(folder: Path, entries: set[str]) -> None:
    write_bytes(folder / LEDGER, "".join(f"{line}\n" for line in sorted(entries)).encode())


def _unchanged_files(folder: Path, entries: set[str]) -> list[Path]:
    """Return the folder's files that are exactly as one of `entries` describes them."""
    names = {line.partition("  ")[2] for line in entries}
    listed = (path for path in folder.iterdir() if path.name in names and path.is_file())
    return [path for path in listed if _entry(path) in entries]
