"""`phoenix pathways`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phoenix_cli.cli import input_options
from phoenix_cli.cli.options import Debug, Output, Plot, Quiet, Seed, Threads
from phoenix_cli.cli.outputs import check_table_outputs, write_plot
from phoenix_cli.cli.running import running

_PANEL = "Testing"


def pathways(
    scores: Annotated[
        Path,
        Argument(
            metavar="SCORES",
            help="Any table of genes and scores, as from `influence`, `diff-grn` or `perturb`.",
            show_default=False,
        ),
    ],
    gene_sets: Annotated[
        Path,
        Option(metavar="GMT", help="The gene sets.", show_default=False, rich_help_panel=_PANEL),
    ],
    score_column: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Column to test. Default: influence, activity_change, log2_fold_change, change "
            "or the only numeric one.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    min_size: Annotated[
        int, Option(metavar="N", help="Skip sets with fewer scored genes.", rich_help_panel=_PANEL)
    ] = 3,
    max_size: Annotated[
        int, Option(metavar="N", help="Skip sets with more scored genes.", rich_help_panel=_PANEL)
    ] = 500,
    background: Annotated[
        str | None,
        Option(
            metavar="MODEL|LIST",
            help="The measured genes, if the table lists only some. The others score 0.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    gene_map: input_options.GeneMap = None,
    output: Output = None,
    plot: Plot = None,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Find gene sets whose scores sum to more than those of random sets.

    The scored genes are the background. Signed scores count by their absolute value. In a
    result of `perturb`, each regulator is tested on its own.

    Example: phoenix pathways influence.tsv --gene-sets reactome.gmt -o pathways.tsv
    """
    with running(threads=threads, quiet=quiet, debug=debug) as progress:
        from phoenix_cli.api.pathways import pathways
        from phoenix_cli.io.table_writer import write_table

        check_table_outputs([output], plot, inputs=[scores, gene_sets, gene_map, background])
        table = pathways(
            scores,
            gene_sets,
            score_column=score_column,
            gene_map=gene_map,
            min_size=min_size,
            max_size=max_size,
            background=background,
            seed=seed,
            progress=progress,
        )
        write_table(table, output)
        write_plot("pathways", table, plot)
