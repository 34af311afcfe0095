"""`phoenix report`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from phoenix_cli.cli import input_options
from phoenix_cli.cli.options import OUTPUT_PANEL, Debug, Device, ModelFile, Quiet, Threads
from phoenix_cli.cli.running import running
from phoenix_cli.io.output import check_outputs, write_bytes

logger = logging.getLogger(__name__)

PANEL = "Content"


def report(
    model: ModelFile,
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="PAGE", help="The HTML file.", rich_help_panel=OUTPUT_PANEL
        ),
    ],
    expression: Annotated[
        Path | None,
        Option(
            metavar="EXPR",
            help="Draw these samples or cells beside the fit. Default: the replicates' means.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    genes: Annotated[
        str | None,
        Option(
            metavar="A,B|FILE",
            help="Draw these genes on the page itself. Default: those that respond most.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    samples: input_options.Samples = None,
    condition: input_options.Condition = None,
    scale: input_options.StatedScale = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    sample_column: input_options.SampleColumn = None,
    time_column: input_options.TimeColumn = None,
    time_unit: input_options.TimeUnit = None,
    trajectory_column: input_options.TrajectoryColumn = None,
    condition_column: input_options.ConditionColumn = None,
    perturbation_column: input_options.PerturbationColumn = None,
    batch_column: input_options.BatchColumn = None,
    layer: input_options.Layer = None,
    lineage_column: input_options.LineageColumn = None,
    velocity_layer: input_options.VelocityLayer = None,
    order_from: input_options.OrderFrom = None,
    bins: input_options.Bins = None,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Write one page, which opens offline, with what happened in the experiment.

    Example: phoenix report model.safetensors --genes FOS,JUN -o report.html
    """
    with running(threads=threads, quiet=quiet, debug=debug, device=device):
        check_outputs([output], inputs=[model, expression, samples, genes, gene_map])

        from phoenix_cli.api.report import build_report

        page = build_report(
            model,
            device=device,
            expression=expression,
            samples=samples,
            genes=genes,
            condition=condition,
            scale=scale,
            gene_map=gene_map,
            genes_in=genes_in,
            sample_column=sample_column,
            time_column=time_column,
            time_unit=time_unit,
            trajectory_column=trajectory_column,
            condition_column=condition_column,
            perturbation_column=perturbation_column,
            batch_column=batch_column,
            layer=layer,
            lineage_column=lineage_column,
            velocity_layer=velocity_layer,
            order_from=order_from,
            bins=bins,
        )
        write_bytes(output, page.encode())
        logger.info("Wrote %s.", output)
