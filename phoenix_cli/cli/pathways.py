"""`phoenix pathways`."""

from pathlib import Path
from typing import Annotated

import typer

from phoenix_cli.cli.command import Job, command, input_argument
from phoenix_cli.cli.outputs import Output, Plot, write_plot
from phoenix_cli.options.commands import ASKED, PathwayOptions


@command(uses_torch=False)
def pathways(
    job: Job,
    scores: Annotated[
        Path,
        input_argument(
            "SCORES", "Any table of genes and scores, as from `influence`, `diff-grn` or `perturb`."
        ),
    ],
    gene_sets: Annotated[
        Path, typer.Option(metavar="GMT", help="The gene sets.", rich_help_panel=ASKED.title)
    ],
    options: PathwayOptions,
    output: Output = None,
    plot: Plot = None,
) -> None:
    """Find gene sets whose scores sum to more than those of random sets.

    The scored genes are the background. Signed scores count by their absolute value. In a
    result of `perturb`, each regulator is tested on its own.

    Example: phoenix pathways influence.tsv --gene-sets reactome.gmt -o pathways.tsv
    """
    from phoenix_cli.api.pathways import pathways
    from phoenix_cli.io.table_writer import write_table

    job.check(output, plot=plot)
    table = pathways(scores, gene_sets, progress=job.progress, **vars(options))
    write_table(table, output)
    write_plot("pathways", table, plot)
