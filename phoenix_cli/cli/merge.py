"""`phoenix merge`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phoenix_cli.cli.options import OUTPUT_PANEL, Debug, Quiet, Threads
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
            help="Models from `fit --member I/N`, or tables from `influence --shard I/N`.",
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
    threads: Threads = None,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Join the members, or the influence shards, that separate jobs wrote.

    Example: phoenix merge member_*.safetensors -o model.safetensors
    """
    with running(threads=threads, quiet=quiet, debug=debug, device="cpu"):
        from phoenix_cli.api.merge import merge
        from phoenix_cli.io.model_file import save_model
        from phoenix_cli.io.table_writer import write_table
        from phoenix_cli.model import Model

        if is_safetensors(parts[0]):
            check_outputs([], parts, models=[output])
        else:
            check_outputs([output], parts)
        merged = merge(parts)
        if not isinstance(merged, Model):
            write_table(merged, output)
        elif output is None:
            raise InputError("A merged model needs a file: add -o MODEL.safetensors.")
        else:
            save_model(merged, output)
            logger.info("Wrote %d members to %s.", len(merged.members), output)
