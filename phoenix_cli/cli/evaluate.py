"""`phoenix evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from phoenix_cli.cli.command import Job, command, input_argument
from phoenix_cli.cli.outputs import Output, Plot, figure_labels, output_option, write_plot
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import is_safetensors
from phoenix_cli.options.commands import (
    ForecastScoreOptions,
    KnockoutScoreOptions,
    NetworkScoreOptions,
)

if TYPE_CHECKING:
    from phoenix_cli.report.answers import About


@command(uses_torch=lambda typed: typed["truth"] is None)
def evaluate(
    job: Job,
    subject: Annotated[
        Path, input_argument("MODEL|NETWORK", "A model, or with --truth any table of edges.")
    ],
    network: NetworkScoreOptions,
    knockouts: KnockoutScoreOptions,
    forecasts: ForecastScoreOptions,
    output: Output = None,
    per_gene: Annotated[
        Path | None, output_option("FILE", "With --expression, also each gene's measures.")
    ] = None,
    per_knockout: Annotated[
        Path | None, output_option("FILE", "With --knockouts, also each one's measures.")
    ] = None,
    plot: Plot = None,
) -> None:
    """Score a network, forecasts or predicted knock-outs against what is known, beside baselines.

    Example: phoenix evaluate model.safetensors --truth chip.tsv

    Example: phoenix evaluate model.safetensors --expression test.tsv --samples test_samples.tsv

    Example: phoenix evaluate model.safetensors --knockouts knockouts.tsv --condition stimulated
    """
    from phoenix_cli.io.table_writer import write_table

    job.check(output, per_gene, per_knockout, plot=plot)
    _check_one_form(
        (network.truth, network.prior, network.all_pairs, network.genes, network.score_column),
        (forecasts.expression, forecasts.samples, per_gene),
        (knockouts.knockouts, knockouts.times, knockouts.inputs, per_knockout),
    )
    about: About
    if network.truth:
        from phoenix_cli.api.evaluate_network import evaluate_network

        about, table = "network", evaluate_network(subject, **vars(network))
    elif forecasts.expression:
        from phoenix_cli.api.evaluate_forecast import evaluate_forecast

        by_gene = evaluate_forecast(subject, **vars(forecasts))
        about, table = "forecasts", by_gene.overall
        if per_gene:
            write_table(by_gene.per_gene, per_gene)
    else:
        from phoenix_cli.api.evaluate_knockouts import evaluate_knockouts

        by_knockout = evaluate_knockouts(subject, **vars(knockouts))
        about, table = "perturbations", by_knockout.overall
        if per_knockout:
            write_table(by_knockout.per_knockout, per_knockout)
    write_table(table, output)
    of_model = plot is not None and is_safetensors(subject)
    labels = figure_labels(subject, about, forecasts.condition) if of_model else None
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
