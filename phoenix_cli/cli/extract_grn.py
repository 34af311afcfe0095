"""`phoenix extract-grn`."""

from itertools import chain
from typing import Annotated

from typer import Option

from phoenix_cli.cli.options import (
    OUTPUT_PANEL,
    Debug,
    Device,
    ModelFile,
    Output,
    Plot,
    Quiet,
    Threads,
)
from phoenix_cli.cli.outputs import check_plot, labels_of, write_plot
from phoenix_cli.cli.running import running
from phoenix_cli.io.output import check_outputs

PANEL = "Edges"
PLOTTED_EDGES = 2000


def extract_grn(
    model: ModelFile,
    top: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Keep the N best edges. Default: those with a probability of at least 0.5.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    all_pairs: Annotated[
        bool, Option("--all", help="List every regulator x gene pair.", rich_help_panel=PANEL)
    ] = False,
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="phoenix (default), decoupler, beeline, pyscenic, sif or graphml. "
            "An output ending in .sif or .graphml implies its format.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ] = None,
    output: Output = None,
    plot: Plot = None,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Write the model's regulatory network, best edges first.

    probability is the chance that an edge is real; weight is its signed effect in the model.

    Example: phoenix extract-grn model.safetensors -o network.tsv
    """
    with running(threads=threads, quiet=quiet, debug=debug):
        from phoenix_cli.api.extract_grn import network_tables
        from phoenix_cli.core.device import device_name
        from phoenix_cli.io.model_file import load_model
        from phoenix_cli.io.network_writer import network_format, write_network

        check_outputs([output, plot], inputs=[model])
        check_plot(plot)
        device_name(device)
        name = network_format(format, output)
        fitted = load_model(model)
        tables = network_tables(fitted, top, all_pairs, name)
        best = next(tables)
        write_network(chain([best], tables), output, name)
        if plot:
            write_plot(
                "network", best[:PLOTTED_EDGES].to_pandas(), plot, labels_of(fitted, "network")
            )
