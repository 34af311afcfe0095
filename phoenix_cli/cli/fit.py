"""`phoenix fit`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote

from typer import Argument, Option

from phoenix_cli.cli import input_options
from phoenix_cli.cli.options import (
    OUTPUT_PANEL,
    RUNNING_PANEL,
    Debug,
    Device,
    Quiet,
    Seed,
    Threads,
    parse_part,
)
from phoenix_cli.cli.outputs import write_metrics
from phoenix_cli.cli.resources import thread_count
from phoenix_cli.cli.running import running
from phoenix_cli.data.options import InputOptions
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs, write_bytes

if TYPE_CHECKING:
    from phoenix_cli.model import Model

logger = logging.getLogger(__name__)

PANEL = "Model"


def fit(
    expression: Annotated[
        Path,
        Argument(
            metavar="EXPR",
            help="Expression: a table, an h5ad or MuData file, or a 10x folder or .h5.",
        ),
    ],
    prior: input_options.Prior = None,
    samples: input_options.Samples = None,
    condition: input_options.Condition = None,
    inputs: input_options.Inputs = None,
    control: input_options.Control = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="MODEL",
            help="The model file. Default: EXPR's stem with .safetensors, in this folder; with the "
            "condition too, if that name holds another's model.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ] = None,
    metrics: Annotated[
        Path | None,
        Option(
            metavar="JSON", help="The verdict, errors and settings.", rich_help_panel=OUTPUT_PANEL
        ),
    ] = None,
    report: Annotated[
        Path | None,
        Option(metavar="HTML", help="A report that opens offline.", rich_help_panel=OUTPUT_PANEL),
    ] = None,
    design: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Write the experiment as it was read. As --samples, it leaves nothing to guess.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Only show how the inputs are read, and the memory that a fit needs.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ] = False,
    model: Annotated[
        Literal["full", "paper"],
        Option(
            help="full has regulator activities and sparse edges; paper is the published model.",
            rich_help_panel=PANEL,
        ),
    ] = "full",
    prior_weight: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Trust in the prior, from 0 to 1. Default: estimated from the data.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    members: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The number of folds. Each gives a member, fitted without some replicates, for "
            "the verdict, intervals and stability. Default: as suits the design.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    member: Annotated[
        str | None,
        Option(
            metavar="I/N",
            help="Fit only member I of N, for `phoenix merge` to join.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    regulators: input_options.Regulators = None,
    scale: input_options.Scale = None,
    size_factors: input_options.SizeFactors = True,
    top_genes: input_options.TopGenes = None,
    keep_genes: input_options.KeepGenes = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    sample_column: input_options.SampleColumn = None,
    time_column: input_options.TimeColumn = None,
    time_unit: input_options.TimeUnit = None,
    trajectory_column: input_options.TrajectoryColumn = None,
    condition_column: input_options.ConditionColumn = None,
    perturbation_column: input_options.PerturbationColumn = None,
    perturbation_mode: input_options.PerturbationMode = None,
    batch_column: input_options.BatchColumn = None,
    prior_columns: input_options.PriorColumns = None,
    prior_direction: input_options.PriorDirection = None,
    layer: input_options.Layer = None,
    lineage_column: input_options.LineageColumn = None,
    velocity_layer: input_options.VelocityLayer = None,
    order_from: input_options.OrderFrom = None,
    bins: input_options.Bins = None,
    regress_out: input_options.RegressOut = None,
    checkpoint: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Save progress here, and resume from it. It is removed when the fit is done.",
            rich_help_panel=RUNNING_PANEL,
        ),
    ] = None,
    checkpoint_interval: Annotated[
        float,
        Option(min=0, metavar="SECONDS", help="Time between saves.", rich_help_panel=RUNNING_PANEL),
    ] = 30,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Learn one model from all of an experiment's samples and a prior network.

    Example: phoenix fit counts.tsv --samples samples.tsv --prior prior.tsv --report report.html
    """
    device_used = None if dry_run else device
    with running(threads=threads, quiet=quiet, debug=debug, device=device_used) as progress:
        from phoenix_cli.api.planning import dataset_for, describe_fit, fits_at_once
        from phoenix_cli.io.table_writer import table_format, write_table

        stem = Path(expression.name.removesuffix(".gz")).stem
        usual = Path("model.safetensors" if stem == "-" else f"{stem}.safetensors")
        sources = [expression, prior, samples, gene_map, regulators, keep_genes]
        check_outputs([metrics, report, design], sources, models=[output or usual, checkpoint])
        table_format(design)
        only_member, member_count = _members(member, members)
        reading = InputOptions(
            inputs=inputs or (),
            condition=condition,
            control=control,
            sample_column=sample_column,
            time_column=time_column,
            time_unit=time_unit,
            trajectory_column=trajectory_column,
            condition_column=condition_column,
            lineage_column=lineage_column,
            perturbation_column=perturbation_column,
            perturbation_mode=perturbation_mode,
            batch_column=batch_column,
            order_from=order_from,
            bins=bins,
            regress_out=regress_out,
            scale=scale,
            gene_map=gene_map,
            genes_in=genes_in,
            layer=layer,
            velocity_layer=velocity_layer,
            regulators=regulators,
            size_factors=size_factors,
            top_genes=top_genes,
            keep_genes=keep_genes,
            prior_direction=prior_direction,
            prior_columns=prior_columns,
        )
        dataset = dataset_for(model, expression, prior, samples, reading)
        if design:
            write_table(dataset.design.frame(), design)
        if dry_run:
            at_once = fits_at_once(thread_count(threads), member_count, only_member)
            write_bytes(None, describe_fit(dataset, model, at_once).encode())
            return

        from phoenix_cli.api.fit import fit_dataset
        from phoenix_cli.api.summary import log_summary
        from phoenix_cli.io.model_file import save_model
        from phoenix_cli.model import Settings

        fitted = fit_dataset(
            dataset,
            Settings(kind=model, prior_weight=prior_weight, members=member_count, seed=seed),
            member=only_member,
            checkpoint=checkpoint,
            checkpoint_interval=checkpoint_interval,
            device=device,
            progress=progress,
        )
        output = output or _beside_others(usual, fitted)
        save_model(fitted, output)
        write_metrics(fitted, metrics)
        if report:
            from phoenix_cli.api.report import build_report

            page = build_report(fitted, dataset, device, expression=expression, layer=layer)
            write_bytes(report, page.encode())
        if checkpoint:
            checkpoint.unlink(missing_ok=True)
        written = filter(None, (output, design, metrics, report))
        logger.info("Wrote %s.", ", ".join(map(str, written)))
        log_summary(fitted)


def _beside_others(usual: Path, model: "Model") -> Path:
    """The usual name, unless that holds the model of another condition or of another member."""
    from phoenix_cli.io.model_file import load_model

    def part(model: "Model") -> str:
        alone = len(model.members) == 1
        member = f".member{model.members[0].number}" if alone else ""
        return quote(model.preparation.condition or "all", safe="+= ") + member

    try:
        other = part(load_model(usual))
    except InputError:  # there is no model to lose
        return usual
    if other == part(model):
        return usual
    path = usual.with_suffix(f".{part(model)}.safetensors")
    logger.warning("%s holds the model of '%s', so this one is %s.", usual, other, path)
    return path


def _members(member: str | None, members: int | None) -> tuple[int | None, int]:
    """Return the one member to fit, if only one is asked for, and the ensemble's size."""
    if member is None:
        return None, members or 0
    if members is not None:
        raise InputError("--members fits a whole ensemble, and --member one part. Choose one.")
    return parse_part("--member", member)
