"""`phoenix predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from phoenix_cli.cli import arm_options, input_options
from phoenix_cli.cli.batches import write_batches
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
from phoenix_cli.io.output import check_outputs
from phoenix_cli.report.labels import Labels

PANEL = "Forecast"


def predict(
    model: ModelFile,
    times: Annotated[
        str | None,
        Option(
            metavar="T,T,...|steady",
            help="Times since the start, such as 30min,2h. Bare numbers are in the model's unit. "
            "Required, except for a model of end points.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    initial: Annotated[
        Path | None,
        Option(
            metavar="EXPR",
            help="Expression on the training input's scale. Each sample is one start. "
            "Default: the arm's fitted start.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    condition: arm_options.Condition = None,
    inputs: arm_options.Inputs = None,
    knockout: Annotated[
        list[str] | None,
        Option(
            metavar="GENE", help="Remove a regulator or gene. Repeatable.", rich_help_panel=PANEL
        ),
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
    """Forecast an arm over time or at steady state, optionally with genes knocked out or held.

    The forecast has 95% intervals. -o FILE.h5ad writes a cell for each start and time.

    Example: phoenix predict model.safetensors --input dose=3 --times 1,2,5 --knockout MYC
    """
    with running(threads=threads, quiet=quiet, debug=debug, device=device) as progress:
        from phoenix_cli.api.arms import parse_assignment
        from phoenix_cli.api.predict import plan_forecast
        from phoenix_cli.io.model_file import load_model

        sources = [model, initial, gene_map, *(knockout or ())]
        cells = output if output and output.suffix.lower() == ".h5ad" else None
        check_outputs([output, plot], sources)
        check_table_outputs([None if cells else output], plot, sources)
        held = [
            parse_assignment("--hold", each, "GENE=VALUE, such as MYC=2.5") for each in hold or ()
        ]
        forecast = plan_forecast(
            load_model(model),
            initial,
            times,
            condition=condition,
            inputs=inputs,
            knockout=",".join(knockout or ()),
            hold=held,
            options=MatrixOptions(scale=scale, gene_map=gene_map, genes_in=genes_in, layer=layer),
            device=device,
            progress=progress,
        )
        labels = Labels.of(forecast.model, forecast.caveat, forecast.about)
        if cells is None:
            write_batches("forecast", forecast.tables(), output, plot, labels)
        elif plot is None:
            forecast.write_cells(cells)
        else:
            forecast = replace(forecast, blocks=list(forecast.blocks))
            forecast.write_cells(cells)
            write_plot("forecast", forecast.frame(), plot, labels)
