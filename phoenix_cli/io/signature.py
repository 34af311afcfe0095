"""Recognise a model file without loading it, or torch."""

from pathlib import Path


def is_safetensors(path: Path) -> bool:
    """Look for the format's start: a header length of 8 bytes, and then JSON."""
    try:
        if not path.is_file():  # reading would use up a pipe
            return False
        with path.open("rb") as file:
            return file.read(9)[5:] == b"\0\0\0{"
    except OSError:  # the reader that is tried next reports it
        return False
