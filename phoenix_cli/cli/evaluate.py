"""`phoenix evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from phoenix_cli.cli import input_options
from phoenix_cli.cli.options import (
    Debug,
    Device,
    Output,
    Plot,
    Quiet,
    Threads,
)
from phoenix_cli.cli.outputs import check_table_outputs, labels_of, write_plot
from phoenix_cli.cli.running import running
from phoenix_cli.errors import InputError
from phoenix_cli.io.signature import is_safetensors

if TYPE_CHECKING:
    from phoenix_cli.api.metrics import About

NETWORK, FORECAST = "A network against known edges", "A model against a time course"
KNOCKOUTS = "A model against measured knock-outs"


def evaluate(
    subject: Annotated[
        Path,
        Argument(metavar="MODEL|NETWORK", help="A model, or with --truth any table of edges."),
    ],
    truth: Annotated[
        Path | None, Option(metavar="EDGES", help="The known edges.", rich_help_panel=NETWORK)
    ] = None,
    prior: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The prior to compare with. Default: the model's, or the table's in_prior.",
            rich_help_panel=NETWORK,
        ),
    ] = None,
    all_pairs: Annotated[
        bool,
        Option(
            "--all-pairs",
            help="Judge every pair of genes, as suits a complete truth such as a simulation's. "
            "Default: the truth's regulators x all genes.",
            rich_help_panel=NETWORK,
        ),
    ] = False,
    genes: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="The measured genes, for a table that does not list every pair.",
            rich_help_panel=NETWORK,
        ),
    ] = None,
    score_column: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The column that ranks a table's edges.", rich_help_panel=NETWORK
        ),
    ] = None,
    network_columns: Annotated[
        str | None,
        Option(
            metavar="A,B[,C]", help="As --prior-columns, for the table.", rich_help_panel=NETWORK
        ),
    ] = None,
    truth_columns: Annotated[
        str | None,
        Option(metavar="A,B[,C]", help="As --prior-columns, for --truth.", rich_help_panel=NETWORK),
    ] = None,
    expression: Annotated[
        Path | None,
        Option(metavar="EXPR", help="Samples that the fit did not see.", rich_help_panel=FORECAST),
    ] = None,
    per_gene: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write each gene's measures.", rich_help_panel=FORECAST),
    ] = None,
    knockouts: Annotated[
        Path | None,
        Option(
            metavar="TABLE",
            help="Each gene's change under knock-outs that the fit did not see.",
            rich_help_panel=KNOCKOUTS,
        ),
    ] = None,
    times: Annotated[
        str | None,
        Option(
            metavar="T|steady",
            help="When they were measured. Default: the last training time.",
            rich_help_panel=KNOCKOUTS,
        ),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="NAME=VALUE",
            help="With --condition, the arm in which they were made. Repeatable.",
            rich_help_panel=KNOCKOUTS,
        ),
    ] = None,
    per_knockout: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write each one's measures.", rich_help_panel=KNOCKOUTS),
    ] = None,
    samples: input_options.Samples = None,
    condition: input_options.Condition = None,
    scale: input_options.StatedScale = None,
    gene_map: input_options.GeneMap = None,
    genes_in: input_options.GenesIn = None,
    sample_column: input_options.SampleColumn = None,
    time_column: input_options.TimeColumn = None,
    time_unit: input_options.TimeUnit = None,
    trajectory_column: input_options.TrajectoryColumn = None,
    condition_column: input_options.ConditionColumn = None,
    perturbation_column: input_options.PerturbationColumn = None,
    batch_column: input_options.BatchColumn = None,
    prior_columns: input_options.PriorColumns = None,
    prior_direction: input_options.PriorDirection = None,
    layer: input_options.Layer = None,
    lineage_column: input_options.LineageColumn = None,
    order_from: input_options.OrderFrom = None,
    bins: input_options.Bins = None,
    output: Output = None,
    plot: Plot = None,
    threads: Threads = None,
    device: Device = "auto",
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Score a network, forecasts or predicted knock-outs against what is known, beside baselines.

    Example: phoenix evaluate model.safetensors --truth chip.tsv

    Example: phoenix evaluate model.safetensors --expression test.tsv --samples test_samples.tsv

    Example: phoenix evaluate model.safetensors --knockouts knockouts.tsv --condition stimulated
    """
    device_used = None if truth else device
    with running(threads=threads, quiet=quiet, debug=debug, device=device_used):
        from phoenix_cli.io.table_writer import write_table

        sources = [subject, truth, prior, genes, expression, samples, knockouts, gene_map]
        check_table_outputs([output, per_gene, per_knockout], plot, sources)
        _check_one_form(
            (truth, prior, all_pairs, genes, score_column),
            (expression, samples, per_gene),
            (knockouts, times, inputs, per_knockout),
        )
        about: About = "network" if truth else "forecasts" if expression else "perturbations"
        if truth:
            from phoenix_cli.api.evaluate_network import evaluate_network

            table = evaluate_network(
                subject,
                truth,
                prior=prior,
                genes=genes,
                all_pairs=all_pairs,
                gene_map=gene_map,
                prior_direction=prior_direction,
                prior_columns=prior_columns,
                truth_columns=truth_columns,
                network_columns=network_columns,
                score_column=score_column,
                device=device,
            )
        elif expression:
            from phoenix_cli.api.evaluate_forecast import evaluate_forecast

            accuracy = evaluate_forecast(
                subject,
                expression,
                samples,
                device=device,
                condition=condition,
                sample_column=sample_column,
                time_column=time_column,
                time_unit=time_unit,
                trajectory_column=trajectory_column,
                condition_column=condition_column,
                lineage_column=lineage_column,
                perturbation_column=perturbation_column,
                batch_column=batch_column,
                order_from=order_from,
                bins=bins,
                scale=scale,
                gene_map=gene_map,
                genes_in=genes_in,
                layer=layer,
            )
            table = accuracy.overall
            if per_gene:
                write_table(accuracy.per_gene, per_gene)
        else:
            from phoenix_cli.api.evaluate_knockouts import evaluate_knockouts

            found = evaluate_knockouts(
                subject,
                knockouts,
                condition=condition,
                inputs=inputs,
                times=times,
                device=device,
                gene_map=gene_map,
                genes_in=genes_in,
            )
            table = found.overall
            if per_knockout:
                write_table(found.per_knockout, per_knockout)
        write_table(table, output)
        if plot:
            labels = labels_of(subject, about, condition) if is_safetensors(subject) else None
            write_plot("evaluation", table, plot, labels)


def _check_one_form(*forms: tuple[object, ...]) -> None:
    """Each form is the option that chooses it, and then those that belong to it alone."""
    used = [form for form in forms if any(form)]
    if len(used) != 1 or not used[0][0]:
        raise InputError(
            "Give either --truth (with --prior, --all-pairs, --genes) to score a network, "
            "--expression (with --samples, --per-gene) to score forecasts, or --knockouts (with "
            "--times, --input, --per-knockout) to score predicted knock-outs."
        )
