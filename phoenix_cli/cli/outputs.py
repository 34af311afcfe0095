"""A command's table and its optional figure: checked before the work, and written after it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs, write_bytes

if TYPE_CHECKING:
    import pandas as pd

    from phoenix_cli.api.metrics import About
    from phoenix_cli.model import Model
    from phoenix_cli.report.figures import Kind, Labels


def check_table_outputs(
    tables: Iterable[Path | None], plot: Path | None, inputs: Iterable[Path | str | None]
) -> None:
    from phoenix_cli.io.table_writer import table_format

    tables = list(tables)
    check_outputs([*tables, plot], inputs)
    for table in tables:
        table_format(table)
    check_plot(plot)


def check_plot(plot: Path | None) -> None:
    if plot is not None:
        from phoenix_cli.report.figures import FORMATS

        if plot.suffix.lower() not in FORMATS:
            raise InputError(f"--plot is {plot}. End the name in one of: {', '.join(FORMATS)}.")


def write_metrics(model: "Model", path: Path | None) -> None:
    if path is not None:
        from phoenix_cli.api.metrics import fit_metrics

        write_bytes(path, f"{json.dumps(fit_metrics(model), indent=2)}\n".encode())


def labels_of(model: "Model | Path", about: "About", arm: str | None = None) -> "Labels":
    """Return a figure's units, with the verdict's caveat on this kind of result."""
    from phoenix_cli.api.metrics import caveat
    from phoenix_cli.io.model_file import load_model
    from phoenix_cli.report.figures import Labels

    model = load_model(model)
    return Labels.of(model, caveat(model, about), arm or "")


def write_plot(
    kind: "Kind", table: "pd.DataFrame", plot: Path | None, labels: "Labels | None" = None
) -> None:
    if plot is not None:
        from phoenix_cli.report.figures import draw

        write_bytes(plot, draw(kind, table, plot.suffix.lower(), labels))
