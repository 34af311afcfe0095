"""`phoenix activity`."""

from phoenix_cli.cli.command import Job, ModelFile, command
from phoenix_cli.cli.outputs import Output, Plot, figure_labels, write_plot
from phoenix_cli.options.commands import ActivityOptions

_MOST_DRAWN = 4_000_000  # rows; beyond that, the heatmap gets a random share of the cells


@command(uses_torch=lambda typed: typed["expression"] is not None)
def activity(
    job: Job, model: ModelFile, options: ActivityOptions, output: Output = None, plot: Plot = None
) -> None:
    """Give each regulator's activity by condition and time, or in given samples.

    Higher means more active. Where sign_from is none, nothing says which way up an activity is.

    Example: phoenix activity model.safetensors -o activity.tsv --plot activity.png
    """
    import pandas as pd
    import pyarrow as pa

    from phoenix_cli.api.activity import activity_tables
    from phoenix_cli.io.model_file import load_model
    from phoenix_cli.io.table_writer import write_table
    from phoenix_cli.result_columns import to_arrow

    job.check(output, plot=plot)
    fitted = load_model(model)
    drawn: list[pd.DataFrame] = []
    step = 1

    def thinned(table: pd.DataFrame) -> pd.DataFrame:
        return table[pd.util.hash_array(table["sample"].to_numpy()) % step == 0]

    def written(table: pd.DataFrame) -> pa.Table:
        nonlocal step
        if plot is not None:
            drawn.append(table if step == 1 else thinned(table))
        if options.expression and sum(map(len, drawn)) > _MOST_DRAWN:
            step *= 2
            drawn[:] = map(thinned, drawn)
        return to_arrow(table)

    write_table(map(written, activity_tables(fitted, options, job.progress)), output)
    if plot is not None:
        write_plot("activity", pd.concat(drawn), plot, figure_labels(fitted, "network"))
