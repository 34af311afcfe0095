"""The public data sets, with the options that describe each one."""

from pathlib import Path

from benchmarks.commands import inputs_in

HUMAN = ("tcell", "mcf10a", "bcell")


def files_of(data: Path, name: str) -> dict[str, Path]:
    """Return the files that `fit` takes, by the names of its arguments."""
    files = inputs_in(data / name)
    if name in HUMAN:
        files["prior"] = data / "human" / "dorothea.tsv"
    if (regulators := data / name / "regulators.txt").exists():
        files["regulators"] = regulators
    return files


def arguments_of(data: Path, name: str) -> dict:
    doses = {"inputs": ["dose_a", "dose_b"]} if name == "laboratory" else {}
    return files_of(data, name) | doses
