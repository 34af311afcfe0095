"""`phoenix merge`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phoenix_cli.cli.options import OUTPUT_PANEL, Debug, Quiet, Threads
from phoenix_cli.cli.outputs import write_metrics
from phoenix_cli.cli.running import running
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs
from phoenix_cli.io.signature import is_safetensors

logger = logging.getLogger(__name__)


def merge(
    parts: Annotated[
        list[Path],
        Argument(
            metavar="PARTS...",
            help="Models from `fit --member I/N`, or tables from a screen's `--shard I/N`.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The merged model or table. A table goes to standard output by default.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ] = None,
    metrics: Annotated[
        Path | None,
        Option(
            metavar="JSON", help="As for `fit`, of a merged model.", rich_help_panel=OUTPUT_PANEL
        ),
    ] = None,
    threads: Threads = None,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Join the members, or the shards of a screen, that separate jobs wrote.

    Example: phoenix merge member_*.safetensors -o model.safetensors
    """
    with running(threads=threads, quiet=quiet, debug=debug):
        from phoenix_cli.api.merge import merge
        from phoenix_cli.api.summary import log_summary
        from phoenix_cli.io.model_file import save_model
        from phoenix_cli.io.table_writer import write_table
        from phoenix_cli.model import Model

        if is_safetensors(parts[0]):
            check_outputs([metrics], parts, models=[output])
        elif metrics:
            raise InputError(f"--metrics describes a model, and {parts[0]} is not one.")
        else:
            check_outputs([output], parts)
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
