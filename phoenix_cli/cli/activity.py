"""`phoenix activity`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from phoenix_cli.cli import input_options
from phoenix_cli.cli.options import Debug, Device, ModelFile, Output, Plot, Quiet, Threads
from phoenix_cli.cli.outputs import check_table_outputs, labels_of, write_plot
from phoenix_cli.cli.running import running
from phoenix_cli.data.options import SheetOptions

_PANEL = "Samples"
_MOST_DRAWN = 4_000_000  # rows; beyond that, the heatmap gets a random share of the cells


def activity(
    model: ModelFile,
    expression: Annotated[
        Path | None,
        Option(
            metavar="EXPR",
            help="Give activities for each of these samples or cells.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    samples: input_options.Samples = None,
    condition: Annotated[
        str | None, Option(metavar="NAME", help="Only this condition.", rich_help_panel=_PANEL)
    ] = None,
    scale: input_options.StatedScale = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    layer: input_options.Layer = None,
    sample_column: input_options.SampleColumn = None,
    time_column: input_options.TimeColumn = None,
    time_unit: input_options.TimeUnit = None,
    trajectory_column: input_options.TrajectoryColumn = None,
    condition_column: input_options.ConditionColumn = None,
    perturbation_column: input_options.PerturbationColumn = None,
    output: Output = None,
    plot: Plot = None,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Give each regulator's activity by condition and time, or in given samples.

    Higher means more active. Where sign_from is none, nothing says which way up an activity is.

    Example: phoenix activity model.safetensors -o activity.tsv --plot activity.png
    """
    device_used = device if expression else None
    with running(threads=threads, quiet=quiet, debug=debug, device=device_used) as progress:
        import pandas as pd
        import pyarrow as pa

        from phoenix_cli.api.activity import activity_tables
        from phoenix_cli.io.model_file import load_model
        from phoenix_cli.io.table_writer import write_table

        check_table_outputs([output], plot, inputs=[model, expression, samples, gene_map])
        options = SheetOptions(
            condition=condition,
            scale=scale,
            gene_map=gene_map,
            genes_in=genes_in,
            layer=layer,
            sample_column=sample_column,
            time_column=time_column,
            time_unit=time_unit,
            trajectory_column=trajectory_column,
            condition_column=condition_column,
            perturbation_column=perturbation_column,
        )
        fitted = load_model(model)
        tables = activity_tables(fitted, expression, samples, options, device, progress)
        drawn: list[pd.DataFrame] = []
        step = 1

        def thinned(table: pd.DataFrame) -> pd.DataFrame:
            return table[pd.util.hash_array(table["sample"].to_numpy()) % step == 0]

        def written(table: pd.DataFrame) -> pa.Table:
            nonlocal step
            if plot is not None:
                drawn.append(table if step == 1 else thinned(table))
            if expression and sum(map(len, drawn)) > _MOST_DRAWN:
                step *= 2
                drawn[:] = map(thinned, drawn)
            return pa.Table.from_pandas(table, preserve_index=False)

        write_table(map(written, tables), output)
        if plot is not None:
            write_plot("activity", pd.concat(drawn), plot, labels_of(fitted, "network"))
