"""`phoenix influence`."""

from phoenix_cli.cli.command import Job, ModelFile, command
from phoenix_cli.cli.outputs import Output, Plot, figure_labels, write_plot
from phoenix_cli.options.commands import InfluenceOptions


@command(uses_torch=True)
def influence(
    job: Job, model: ModelFile, options: InfluenceOptions, output: Output = None, plot: Plot = None
) -> None:
    """Rank genes by how much knocking them out changes all other genes.

    The mean is over all unperturbed arms, unless one is named. The paper's model keeps the paper's
    score, which redraws a gene's starting value.

    Example: phoenix influence model.safetensors -o influence.tsv --plot influence.pdf
    """
    from phoenix_cli.api.influence import influence
    from phoenix_cli.io.model_file import load_model
    from phoenix_cli.io.table_writer import write_table

    job.check(output, plot=plot)
    fitted = load_model(model)
    table = influence(fitted, progress=job.progress, **vars(options))
    write_table(table, output)
    arm = " ".join([options.condition or "", *(options.inputs or ())]).strip()
    write_plot("influence", table, plot, figure_labels(fitted, "network", arm))
