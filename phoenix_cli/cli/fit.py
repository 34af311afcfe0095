"""`phoenix fit`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from phoenix_cli.cli.command import Job, command, input_argument
from phoenix_cli.cli.outputs import main_output, output_option, write_metrics
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import write_bytes
from phoenix_cli.options.commands import FitOptions

if TYPE_CHECKING:
    from phoenix_cli.model import Model

logger = logging.getLogger(__name__)

ModelOutput = Annotated[
    Path | None,
    main_output(
        "MODEL",
        "The model file. Default: EXPR's stem with .safetensors, in this folder; with the "
        "condition too, if that name holds another's model.",
    ),
]


@command(uses_torch=lambda typed: not typed["dry_run"])
def fit(
    job: Job,
    expression: Annotated[
        Path,
        input_argument(
            "EXPR", "Expression: a table, an h5ad or MuData file, or a 10x folder or .h5."
        ),
    ],
    options: FitOptions,
    output: ModelOutput = None,
    metrics: Annotated[
        Path | None, output_option("JSON", "The verdict, errors and settings.")
    ] = None,
    report: Annotated[Path | None, output_option("HTML", "A report that opens offline.")] = None,
    design: Annotated[
        Path | None,
        output_option(
            "FILE", "Write the experiment as it was read. As --samples, it leaves nothing to guess."
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        output_option(
            "", "Only show how the inputs are read, and the memory that a fit needs.", "--dry-run"
        ),
    ] = False,
) -> None:
    """Learn one model from all of an experiment's samples and a prior network.

    Example: phoenix fit counts.tsv --samples samples.tsv --prior prior.tsv --report report.html
    """
    from phoenix_cli.api.fit import dataset_for, fit_dataset
    from phoenix_cli.dataset.description import describe_fit
    from phoenix_cli.io.table_writer import write_table

    stem = Path(expression.name.removesuffix(".gz")).stem
    usual = Path("model.safetensors" if stem == "-" else f"{stem}.safetensors")
    checkpoint = Path(options.checkpoint) if options.checkpoint else None
    job.check(design, others=[metrics, report], models=[output or usual, checkpoint])
    dataset = dataset_for(expression, options)
    if design:
        write_table(dataset.design.frame(), design)
    if dry_run:
        write_bytes(None, describe_fit(dataset, options, job.threads).encode())
        return

    from phoenix_cli.io.model_file import save_model
    from phoenix_cli.report.summary import log_summary

    model = fit_dataset(dataset, options, job.progress)
    output = output or _beside_others(usual, model)
    save_model(model, output)
    write_metrics(model, metrics)
    if report:
        from phoenix_cli.api.report import build_report

        page = build_report(
            model, dataset, options.device, expression=expression, layer=options.layer
        )
        write_bytes(report, page.encode())
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    written = filter(None, (output, design, metrics, report))
    logger.info("Wrote %s.", ", ".join(map(str, written)))
    log_summary(model)


def _beside_others(usual: Path, model: "Model") -> Path:
    """The usual name, unless that holds the model of another condition or of another member."""
    from phoenix_cli.io.model_file import load_model

    def part(model: "Model") -> str:
        member = f".member{model.members[0].number}" if len(model.members) == 1 else ""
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
