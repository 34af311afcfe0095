"""`phoenix merge`."""

import logging
from pathlib import Path
from typing import Annotated

from phoenix_cli.cli.command import Job, command, input_argument
from phoenix_cli.cli.outputs import main_output, output_option, write_metrics
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import is_safetensors

logger = logging.getLogger(__name__)


@command(uses_torch=False)
def merge(
    job: Job,
    parts: Annotated[
        list[Path],
        input_argument("PARTS...", "Models from `fit --member I/N`, or tables from `--shard I/N`."),
    ],
    output: Annotated[
        Path | None,
        main_output(
            "FILE", "The merged model or table. A table goes to standard output by default."
        ),
    ] = None,
    metrics: Annotated[
        Path | None, output_option("JSON", "As for `fit`, of a merged model.")
    ] = None,
) -> None:
    """Join the members, or the shards of a screen, that separate jobs wrote.

    Example: phoenix merge member_*.safetensors -o model.safetensors
    """
    from phoenix_cli.api.merge import merge
    from phoenix_cli.io.model_file import save_model
    from phoenix_cli.io.table_writer import write_table
    from phoenix_cli.model import Model
    from phoenix_cli.report.summary import log_summary

    if is_safetensors(parts[0]):
        job.check(others=[metrics], models=[output])
    elif metrics:
        raise InputError(f"--metrics describes a model, and {parts[0]} is not one.")
    else:  # perhaps a missing model, so the output's name need not be a table's
        job.check(others=[output])
    merged = merge(parts)
    if not isinstance(merged, Model):
        write_table(merged, output)
    elif output is None:
        raise InputError("A merged model needs a file: add -o MODEL.safetensors.")
    else:
        save_model(merged, output)
        write_metrics(merged, metrics)
        logger.info("Wrote %d members to %s.", len(merged.members), output)
        log_summary(merged)
