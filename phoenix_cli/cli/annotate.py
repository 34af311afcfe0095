"""`phoenix annotate`."""

from pathlib import Path
from typing import Annotated

from phoenix_cli.cli.command import Job, ModelFile, command, input_argument
from phoenix_cli.cli.outputs import Plot, figure_labels, main_output, output_option, write_plot
from phoenix_cli.options.commands import AnnotateOptions


@command(uses_torch=True)
def annotate(
    job: Job,
    model: ModelFile,
    cells: Annotated[Path, input_argument("CELLS", "An h5ad file or a table. It is not changed.")],
    options: AnnotateOptions,
    output: Annotated[Path, main_output("FILE", "The annotated copy: .h5ad.")],
    plot: Plot = None,
    embedding: Annotated[
        str | None,
        output_option(
            "NAME",
            "What --plot draws on, such as umap or pca. Default: the first usual one in obsm.",
        ),
    ] = None,
) -> None:
    """Copy single cells, and add each one's velocity, activities, pseudotime and fates.

    Their names begin with phoenix_. They are ready for scVelo and CellRank.

    Example: phoenix annotate model.safetensors cells.h5ad -o annotated.h5ad --plot flow.png
    """
    from phoenix_cli.api.annotate import plan_annotation
    from phoenix_cli.io.anndata_writer import check_h5ad_output
    from phoenix_cli.io.model_file import load_model

    job.check(plot=plot, others=[output])
    check_h5ad_output(output)
    fitted = load_model(model)
    plan = plan_annotation(fitted, cells, options, embedding)
    plan.write(output, job.progress)
    if plot is not None:
        write_plot("flow", plan.flow(embedding), plot, figure_labels(fitted, "forecasts"))
