"""A command's table, figure and metrics: the options that name them, and their writing."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from phoenix_cli.io.output import write_bytes

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from phoenix_cli.model import Model
    from phoenix_cli.report.answers import About
    from phoenix_cli.report.figures import FigureKind, Labels

OUTPUT = "Output"  # the panel of `--help`; a file in any other is an input


def output_option(metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=OUTPUT)


def main_output(metavar: str, help: str) -> Any:
    return output_option(metavar, help, "--output", "-o")


_TABLE_HELP = "Write .tsv, .csv (either with .gz) or .parquet. Default: TSV to standard output."
Output = Annotated[Path | None, main_output("FILE", _TABLE_HELP)]
Plot = Annotated[Path | None, output_option("FILE", "Also draw a figure: .png, .svg or .pdf.")]


def write_metrics(model: "Model", path: Path | None) -> None:
    if path is not None:
        from phoenix_cli.report.answers import fit_metrics

        write_bytes(path, f"{json.dumps(fit_metrics(model), indent=2)}\n".encode())


def figure_labels(model: "Model | Path", about: "About", arm: str | None = None) -> "Labels":
    """Return a figure's units, with the verdict's caveat on this kind of result."""
    from phoenix_cli.io.model_file import load_model
    from phoenix_cli.report.answers import caveat
    from phoenix_cli.report.figures import Labels

    model = load_model(model)
    return Labels.of(model, caveat(model, about), arm or "")


def write_plot(
    kind: "FigureKind", table: "pd.DataFrame", plot: Path | None, labels: "Labels | None" = None
) -> None:
    if plot is not None:
        from phoenix_cli.report.figures import draw

        write_bytes(plot, draw(kind, table, plot.suffix.lower(), labels))


def write_batches(
    kind: "FigureKind",
    tables: "Iterable[pa.Table]",
    output: Path | None,
    plot: Path | None,
    labels: "Labels",
) -> None:
    """The rows are held all at once only for a figure."""
    import pyarrow as pa

    from phoenix_cli.io.table_writer import write_table

    if plot is None:
        write_table(tables, output)
        return
    table = pa.concat_tables(tables)
    write_table(table, output)
    write_plot(kind, table.to_pandas(), plot, labels)
