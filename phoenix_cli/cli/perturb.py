"""`phoenix perturb`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from phoenix_cli.cli import arm_options, input_options
from phoenix_cli.cli.batches import Shard, write_batches
from phoenix_cli.cli.options import (
    Debug,
    Device,
    ModelFile,
    Output,
    Plot,
    Quiet,
    Threads,
    parse_part,
)
from phoenix_cli.cli.outputs import check_table_outputs, write_plot
from phoenix_cli.cli.running import running
from phoenix_cli.data.options import MatrixOptions
from phoenix_cli.report.labels import Labels

WHAT, RESULT = "Perturbations", "Result"


def perturb(
    model: ModelFile,
    genes: Annotated[
        str | None,
        Option(
            metavar="A,B,C+D",
            help="Regulators or pairs to perturb in turn, or a file of them. Default: each one.",
            rich_help_panel=WHAT,
        ),
    ] = None,
    mode: Annotated[
        Literal["ko", "oe"] | None,
        Option(
            help="Knock out or over-express. Default: ko; with --toward, both.",
            case_sensitive=False,
            rich_help_panel=WHAT,
        ),
    ] = None,
    times: Annotated[
        str | None,
        Option(
            metavar="T,T,...|steady",
            help="Times since the perturbation began. Default: the last in training.",
            rich_help_panel=WHAT,
        ),
    ] = None,
    initial: Annotated[
        Path | None,
        Option(
            metavar="EXPR",
            help="Start from these samples or cells, and average. Default: the arm's fitted start.",
            rich_help_panel=WHAT,
        ),
    ] = None,
    condition: arm_options.Condition = None,
    inputs: arm_options.Inputs = None,
    all_genes: Annotated[
        bool,
        Option(
            "--all",
            help="List every gene, and not only those that clearly move.",
            rich_help_panel=RESULT,
        ),
    ] = False,
    toward: Annotated[
        str | None,
        Option(
            metavar="GOAL",
            help="Rank by progress towards a condition, a table of gene changes, or the cells of "
            "--initial with COLUMN=VALUE.",
            rich_help_panel=RESULT,
        ),
    ] = None,
    groups: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Say where the earliest cells of --initial end up, among this column's groups.",
            rich_help_panel=RESULT,
        ),
    ] = None,
    terminal: arm_options.Terminal = None,
    scale: input_options.StatedScale = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    layer: input_options.Layer = None,
    output: Output = None,
    plot: Plot = None,
    shard: Shard = None,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Predict what knocking out or over-expressing regulators does, with 95% intervals.

    Example: phoenix perturb model.safetensors --condition stimulated --genes MYC,FOS+JUN

    Example: phoenix perturb model.safetensors --condition mutant --toward wild_type
    """
    with running(threads=threads, quiet=quiet, debug=debug, device=device) as progress:
        from phoenix_cli.api.perturb import Request, plan_screen
        from phoenix_cli.io.model_file import load_model
        from phoenix_cli.io.table_writer import write_table

        check_table_outputs([output], plot, inputs=[model, genes, initial, toward, gene_map])
        request = Request(
            genes=genes,
            mode=mode,
            condition=condition,
            inputs=inputs,
            times=times,
            initial=initial,
            all_genes=all_genes,
            toward=toward,
            groups=groups,
            terminal=terminal,
            shard=None if shard is None else parse_part("--shard", shard),
            options=MatrixOptions(scale=scale, gene_map=gene_map, genes_in=genes_in, layer=layer),
        )
        fitted = load_model(model)
        result = plan_screen(fitted, request, device, progress)
        labels = Labels.of(fitted, result.caveat, result.about)
        if plot is None or result.shifts is None:
            write_batches(result.kind, result.tables, output, plot, labels)
        else:
            write_table(result.tables, output)
            write_plot("shift", result.shifts(), plot, labels)
