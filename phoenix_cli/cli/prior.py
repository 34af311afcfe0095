"""`phoenix prior`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from phoenix_cli.cli.command import Job, command
from phoenix_cli.cli.outputs import Output
from phoenix_cli.errors import InputError
from phoenix_cli.options.prior import BuildPriorOptions

# An option takes one value, so the rest of `--motifs *.meme` arrives as arguments.
MoreMotifs = Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")]


@command(uses_torch=lambda typed: typed["genome"] is not None)
def prior(
    job: Job, options: BuildPriorOptions, more_motifs: MoreMotifs = None, output: Output = None
) -> None:
    """Build a graded prior for `fit` from a genome and motifs, from networks, or from both.

    Example: phoenix prior --genome genome.fa.gz --annotation genes.gtf --motifs motifs.meme -o prior.tsv
    """  # noqa: E501
    from phoenix_cli.api.prior import prior
    from phoenix_cli.io.table_writer import write_table

    if more_motifs and not options.motifs:
        raise InputError(f"{more_motifs[0]} has no option. Put --network before each network.")
    job.check(output)
    options = replace(options, motifs=[*options.motifs, *(more_motifs or ())])
    write_table(prior(progress=job.progress, **vars(options)), output)
