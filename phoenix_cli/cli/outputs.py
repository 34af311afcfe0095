"""A command's table and its optional figure: checked before the work, and written after it."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs, write_bytes

if TYPE_CHECKING:
    import pandas as pd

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


def write_plot(
    kind: "Kind", table: "pd.DataFrame", plot: Path | None, labels: "Labels | None" = None
) -> None:
    if plot is not None:
        from phoenix_cli.report.figures import draw

        write_bytes(plot, draw(kind, table, plot.suffix.lower(), labels))
