"""`phoenix predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from phoenix_cli.cli import input_options
from phoenix_cli.cli.options import (
    Debug,
    Device,
    ModelFile,
    Output,
    Plot,
    Quiet,
    Threads,
)
from phoenix_cli.cli.outputs import check_table_outputs, write_plot
from phoenix_cli.cli.running import running
from phoenix_cli.data.options import MatrixOptions
from phoenix_cli.errors import InputError

PANEL = "Forecast"


def predict(
    model: ModelFile,
    initial: Annotated[
        Path,
        Option(
            metavar="EXPR",
            help="Expression on the training input's scale. Each sample is one start.",
            rich_help_panel=PANEL,
        ),
    ],
    times: Annotated[
        str,
        Option(
            metavar="T,T,...",
            help="Times since the start, such as 30min,2h. Bare numbers are in the model's unit.",
            rich_help_panel=PANEL,
        ),
    ],
    knockout: Annotated[
        list[str] | None,
        Option(metavar="GENE", help="Hold at no expression. Repeatable.", rich_help_panel=PANEL),
    ] = None,
    hold: Annotated[
        list[str] | None,
        Option(metavar="GENE=VALUE", help="Hold at a value. Repeatable.", rich_help_panel=PANEL),
    ] = None,
    scale: input_options.StatedScale = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    layer: input_options.Layer = None,
    output: Output = None,
    plot: Plot = None,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Forecast expression from given starts, optionally with genes knocked out or held.

    A model with members also gives 95% intervals.

    Example: phoenix predict model.safetensors --initial starts.tsv --times 1,2,5 --knockout MYC
    """
    with running(threads=threads, quiet=quiet, debug=debug, device=device) as progress:
        import pyarrow as pa

        from phoenix_cli.api.predict import forecast_tables
        from phoenix_cli.io.table_writer import write_table

        check_table_outputs([output], plot, inputs=[model, initial, gene_map, *(knockout or ())])
        tables = forecast_tables(
            model,
            initial,
            times,
            ",".join(knockout or ()),
            [_parse_hold(text) for text in hold or ()],
            MatrixOptions(scale=scale, gene_map=gene_map, genes_in=genes_in, layer=layer),
            device,
            progress,
        )
        if plot is None:
            write_table(tables, output)
        else:
            table = pa.concat_tables(tables)
            write_table(table, output)
            write_plot("forecast", table.to_pandas(), plot)


def _parse_hold(text: str) -> tuple[str, float]:
    try:
        gene, value = text.rsplit("=", 1)
        return gene.strip(), float(value)
    except ValueError:
        raise InputError(f"--hold is '{text}'. Give GENE=VALUE, such as MYC=2.5.") from None
