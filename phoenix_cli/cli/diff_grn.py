"""`phoenix diff-grn`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phoenix_cli.cli.options import OUTPUT_PANEL, Debug, Output, Plot, Quiet, Threads
from phoenix_cli.cli.outputs import check_table_outputs, write_plot
from phoenix_cli.cli.running import running

_PANEL = "Conditions"


def diff_grn(
    model: Annotated[
        Path,
        Argument(
            metavar="MODEL",
            help="A model of the whole experiment or, of two models, the target.",
            show_default=False,
        ),
    ],
    other: Annotated[
        Path | None,
        Argument(metavar="[REFERENCE_MODEL]", help="The control's model.", show_default=False),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="NAME", help="The treated or mutant condition.", rich_help_panel=_PANEL),
    ] = None,
    reference: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The control, or `start` for the target's own first time.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    output: Output = None,
    genes: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Also write each gene's change and drivers, a table for `pathways`.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ] = None,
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
    device: Annotated[str, Option(hidden=True)] = "auto",  # pipelines pass it to every command
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Find the regulators, genes and edges that differ between two conditions.

    P-values reflect the variation between replicates, and are empty without any. Two models, each
    fitted with --condition, are compared in their edges only.

    Example: phoenix diff-grn model.safetensors --target drug --reference control -o changes.tsv
    """
    with running(threads=threads, quiet=quiet, debug=debug):
        from phoenix_cli.api.diff_grn import comparison_of, usage
        from phoenix_cli.io.table_writer import write_table
        from phoenix_cli.report.labels import Labels

        check_table_outputs([output, genes, edges], plot, inputs=[model, other])
        if other is None and None in (target, reference):
            raise usage(model)
        comparison = comparison_of(model, other, target, reference)
        # Nothing is written until every table is made.
        further = [(comparison.genes(), genes)] if genes else []
        further += [(comparison.edges(top_edges), edges)] if edges else []
        table = comparison.regulators()
        for each, path in [*further, (table, output)]:
            write_table(each, path)
        labels = Labels.of(comparison.model, comparison.caveat, comparison.about)
        write_plot("differential", table, plot, labels)
