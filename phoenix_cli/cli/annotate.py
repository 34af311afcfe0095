"""`phoenix annotate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phoenix_cli.cli import arm_options, input_options
from phoenix_cli.cli.options import OUTPUT_PANEL, Debug, Device, ModelFile, Plot, Quiet, Threads
from phoenix_cli.cli.outputs import check_plot, labels_of, write_plot
from phoenix_cli.cli.running import running
from phoenix_cli.data.options import MatrixOptions
from phoenix_cli.io.output import check_outputs


def annotate(
    model: ModelFile,
    cells: Annotated[
        Path,
        Argument(
            metavar="CELLS", help="An h5ad file or a table. It is not changed.", show_default=False
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The annotated copy: .h5ad.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ],
    condition: arm_options.Condition = None,
    inputs: arm_options.Inputs = None,
    groups: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The groups that fate probabilities are for. Default: a column of cell types.",
            rich_help_panel="Result",
        ),
    ] = None,
    terminal: arm_options.Terminal = None,
    scale: input_options.StatedScale = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    layer: input_options.Layer = None,
    plot: Plot = None,
    embedding: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What --plot draws on, such as umap or pca. Default: the first usual one in obsm.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ] = None,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Copy single cells, and add each one's velocity, activities, pseudotime and fates.

    Their names begin with phoenix_. They are ready for scVelo and CellRank.

    Example: phoenix annotate model.safetensors cells.h5ad -o annotated.h5ad --plot flow.png
    """
    with running(threads=threads, quiet=quiet, debug=debug, device=device) as progress:
        from phoenix_cli.api.annotate import plan_annotation
        from phoenix_cli.io.anndata_writer import check_h5ad_output
        from phoenix_cli.io.model_file import load_model

        check_outputs([output, plot], [model, cells, gene_map])
        check_h5ad_output(output)
        check_plot(plot)
        fitted = load_model(model)
        options = MatrixOptions(scale=scale, gene_map=gene_map, genes_in=genes_in, layer=layer)
        plan = plan_annotation(
            fitted, cells, condition, inputs, options, device, embedding, groups, terminal
        )
        plan.write(output, progress)
        if plot is not None:
            write_plot("flow", plan.flow(embedding), plot, labels_of(fitted, "forecasts"))
