"""`phoenix diff-grn`."""

from pathlib import Path
from typing import Annotated

from phoenix_cli.cli.command import Job, command, input_argument
from phoenix_cli.cli.outputs import Output, Plot, output_option, write_plot
from phoenix_cli.options.commands import DiffEdgeOptions
from phoenix_cli.report.figures import Labels


@command(uses_torch=False)
def diff_grn(
    job: Job,
    options: DiffEdgeOptions,
    model: Annotated[
        Path,
        input_argument("MODEL", "A model of the whole experiment or, of two models, the target."),
    ],
    other: Annotated[
        Path | None, input_argument("[REFERENCE_MODEL]", "The control's model.")
    ] = None,
    output: Output = None,
    genes: Annotated[
        Path | None,
        output_option("FILE", "Also write each gene's change and drivers, a table for `pathways`."),
    ] = None,
    edges: Annotated[
        Path | None, output_option("FILE", "Also write the edges that changed most.")
    ] = None,
    plot: Plot = None,
) -> None:
    """Find the regulators, genes and edges that differ between two conditions.

    P-values reflect the variation between replicates, and are empty without any. Two models, each
    fitted with --condition, are compared in their edges only.

    Example: phoenix diff-grn model.safetensors --target drug --reference control -o changes.tsv
    """
    from phoenix_cli.api.diff_grn import comparison_of, usage
    from phoenix_cli.io.table_writer import write_table

    job.check(output, genes, edges, plot=plot)
    if other is None and None in (options.target, options.reference):
        raise usage(model)
    comparison = comparison_of(model, other, options)
    # Nothing is written until every table is made.
    further = [(comparison.genes(), genes)] if genes else []
    further += [(comparison.edges(options.top), edges)] if edges else []
    table = comparison.regulators()
    for each, path in [*further, (table, output)]:
        write_table(each, path)
    labels = Labels.of(comparison.model, comparison.caveat, comparison.about)
    write_plot("differential", table, plot, labels)
