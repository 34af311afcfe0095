"""The entry point and the list of commands."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from phoenix_cli.version import __version__

# Each is a module in this package that holds a function of the same name.
COMMANDS = [
    "simulate",
    "prior",
    "fit",
    "report",
    "activity",
    "extract_grn",
    "predict",
    "perturb",
    "influence",
    "pathways",
    "diff_grn",
    "annotate",
    "evaluate",
    "merge",
]

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"phoenix {__version__}")
        raise typer.Exit


@app.callback()
def _phoenix(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Learn gene regulatory dynamics from a time course or end points, and a prior network.

    Example: phoenix fit expression.tsv --samples samples.tsv --prior prior.tsv
    """


for _name in COMMANDS:
    app.command()(getattr(import_module(f"phoenix_cli.cli.{_name}"), _name))


def main(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        typer.main.get_command(app).main(arguments, prog_name="phoenix")
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0


def run() -> None:
    # Importing torch makes a million objects that live to the end; do not keep scanning them.
    gc.set_threshold(200_000)
    status = main(sys.argv[1:])
    gc.freeze()
    if status and sys.stdout:
        # Output may be stuck behind a closed pipe or a full disk, and Python would try it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
