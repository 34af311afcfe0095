"""`phoenix extract-grn`."""

from itertools import chain

from phoenix_cli.cli.command import Job, ModelFile, command
from phoenix_cli.cli.outputs import Output, Plot, figure_labels, write_plot
from phoenix_cli.options.commands import ExtractOptions

PLOTTED_EDGES = 2000


@command(uses_torch=False)
def extract_grn(
    job: Job, model: ModelFile, options: ExtractOptions, output: Output = None, plot: Plot = None
) -> None:
    """Write the model's regulatory network, best edges first.

    probability is the chance that an edge is real; weight is its signed effect in the model.

    Example: phoenix extract-grn model.safetensors -o network.tsv
    """
    from phoenix_cli.api.extract_grn import network_tables
    from phoenix_cli.io.model_file import load_model
    from phoenix_cli.io.network_writer import network_format, write_network

    job.check(plot=plot, others=[output])
    name = network_format(options.format, output)
    fitted = load_model(model)
    tables = network_tables(fitted, options, name)
    best = next(tables)
    write_network(chain([best], tables), output, name)
    if plot:
        labels = figure_labels(fitted, "network")
        write_plot("network", best[:PLOTTED_EDGES].to_pandas(), plot, labels)
