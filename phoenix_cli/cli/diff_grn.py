"""`phoenix diff-grn`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phoenix_cli.cli.options import OUTPUT_PANEL, Debug, Device, Output, Plot, Quiet, Threads
from phoenix_cli.cli.outputs import check_table_outputs, write_plot
from phoenix_cli.cli.running import running


def diff_grn(
    target: Annotated[
        Path,
        Argument(
            metavar="TARGET_MODEL", help="The model of the treated condition.", show_default=False
        ),
    ],
    reference: Annotated[
        Path,
        Argument(metavar="REFERENCE_MODEL", help="The model of the control.", show_default=False),
    ],
    output: Output = None,
    edges: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Also write the edges that changed most.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ] = None,
    top_edges: Annotated[
        int,
        Option(min=1, metavar="N", help="How many --edges lists.", rich_help_panel=OUTPUT_PANEL),
    ] = 10_000,
    plot: Plot = None,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Compare each regulator's effects between two conditions.

    Fit both models from one table, with --condition. P-values need replicates and fit --members;
    without them a fold change may be noise.

    Example: phoenix diff-grn treated.safetensors control.safetensors -o changes.tsv
    """
    with running(threads=threads, quiet=quiet, debug=debug, device=device):
        from phoenix_cli.api.diff_grn import diff_edges, diff_grn
        from phoenix_cli.io.model_file import load_model
        from phoenix_cli.io.table_writer import write_table

        check_table_outputs([output, edges], plot, inputs=[target, reference])
        models = load_model(target), load_model(reference)
        table = diff_grn(*models, device=device)
        if edges is not None:
            write_table(diff_edges(*models, top=top_edges, device=device), edges)
        write_table(table, output)
        write_plot("differential", table, plot)
