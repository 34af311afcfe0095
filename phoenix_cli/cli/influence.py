"""`phoenix influence`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from phoenix_cli.cli import input_options
from phoenix_cli.cli.options import (
    RUNNING_PANEL,
    Debug,
    Device,
    ModelFile,
    Output,
    Plot,
    Quiet,
    Seed,
    Threads,
    parse_part,
)
from phoenix_cli.cli.outputs import check_table_outputs, write_plot
from phoenix_cli.cli.running import running

_PANEL = "Scoring"


def influence(
    model: ModelFile,
    genes: Annotated[
        str | None,
        Option(
            metavar="LIST|all",
            help="Names with commas, a file of names, or all. Default: the candidate regulators.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    states: Annotated[
        Path | None,
        Option(
            metavar="EXPR",
            help="Start from these samples. Default: uniform draws over each gene's range.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    times: Annotated[
        str | None,
        Option(
            metavar="1,2,5",
            help="Times since the start. Default: five even steps across the training span.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    starts: Annotated[
        int | None,
        Option(
            metavar="N",
            help="More starts give smaller standard errors. Default: 4 to 200, as ranks need.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    scale: input_options.StatedScale = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    layer: input_options.Layer = None,
    output: Output = None,
    plot: Plot = None,
    shard: Annotated[
        str | None,
        Option(
            metavar="I/N",
            help="Score only the I-th of N parts of the genes. `phoenix merge` joins them.",
            rich_help_panel=RUNNING_PANEL,
        ),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Rank genes by how much redrawing their starting value changes all other genes.

    The scores describe the model: trust them only if its fit beat the baselines.

    Example: phoenix influence model.safetensors -o influence.tsv --plot influence.pdf
    """
    with running(threads=threads, quiet=quiet, debug=debug, device=device) as progress:
        from phoenix_cli.api.influence import influence
        from phoenix_cli.io.table_writer import write_table

        check_table_outputs([output], plot, inputs=[model, genes, states, gene_map])
        table = influence(
            model,
            genes=genes,
            states=states,
            times=times,
            starts=starts,
            shard=None if shard is None else parse_part("--shard", shard),
            scale=scale,
            gene_map=gene_map,
            genes_in=genes_in,
            layer=layer,
            seed=seed,
            device=device,
            progress=progress,
        )
        write_table(table, output)
        write_plot("influence", table, plot)
