"""`phoenix influence`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from phoenix_cli.cli import arm_options, input_options
from phoenix_cli.cli.batches import Shard
from phoenix_cli.cli.options import (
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
from phoenix_cli.report.labels import Labels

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
            help="Start from these samples. Default: the arms' fitted starts; for the paper's "
            "model, uniform draws over each gene's range.",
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
            help="The most starts to average over. Default: 8; for the paper's model 4 to 200, "
            "as ranks need.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    condition: arm_options.Condition = None,
    inputs: arm_options.Inputs = None,
    scale: input_options.StatedScale = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    layer: input_options.Layer = None,
    output: Output = None,
    plot: Plot = None,
    shard: Shard = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Rank genes by how much knocking them out changes all other genes.

    The mean is over all unperturbed arms, unless one is named. The paper's model keeps the paper's
    score, which redraws a gene's starting value.

    Example: phoenix influence model.safetensors -o influence.tsv --plot influence.pdf
    """
    with running(threads=threads, quiet=quiet, debug=debug, device=device) as progress:
        from phoenix_cli.api.influence import influence
        from phoenix_cli.api.metrics import caveat
        from phoenix_cli.io.model_file import load_model
        from phoenix_cli.io.table_writer import write_table

        check_table_outputs([output], plot, inputs=[model, genes, states, gene_map])
        fitted = load_model(model)
        table = influence(
            fitted,
            genes=genes,
            states=states,
            times=times,
            starts=starts,
            condition=condition,
            inputs=inputs,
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
        about = " ".join([condition or "", *(inputs or ())]).strip()
        write_plot("influence", table, plot, Labels.of(fitted, caveat(fitted, "network"), about))
