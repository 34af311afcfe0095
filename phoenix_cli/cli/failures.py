"""The one error handler."""

import errno
import logging
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from phoenix_cli.cli.console import console
from phoenix_cli.cli.resources import address_limit, limit_in_words
from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.progress import Progress
from phoenix_cli.signals import on_stop_signals

logger = logging.getLogger(__name__)

_CLOSED_PIPE = 141  # 128 + SIGPIPE, as a shell reports it
_BAD_PATH = {errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG}
_NO_SPACE = re.compile(
    "(?i)memory|alloc|failed to map|new thread|launch worker|temporarily unavailable|SystemError"
)


class _Stopped(BaseException):
    """Raised by a signal, so that unfinished outputs are removed on the way out."""


@contextmanager
def explained_failures(*, quiet: bool, debug: bool) -> Iterator[Progress]:
    """Show a command's messages, and turn each way that it can end into an exit status."""
    with console(quiet=quiet, debug=debug) as progress:
        try:
            with on_stop_signals(_stop):
                yield progress
        except _Stopped as stopped:
            logger.warning("Stopped by %s.", signal.Signals(stopped.args[0]).name)
            raise typer.Exit(128 + stopped.args[0]) from None
        except BrokenPipeError:
            raise typer.Exit(_CLOSED_PIPE) from None
        except Exception as error:
            message, status = _explain(error)
            logger.error("%s", message, exc_info=debug)
            raise typer.Exit(status) from None


def _stop(number: int) -> None:
    raise _Stopped(number)


def _explain(error: Exception) -> tuple[str, int]:
    if isinstance(error, PhoenixError):
        return str(error), 2 if isinstance(error, InputError) else 1
    if (limit := address_limit()) and _NO_SPACE.search(f"{type(error).__name__} {error}"):
        return (
            f"Out of address space ({str(error) or type(error).__name__}). {limit_in_words(limit)}",
            1,
        )
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}.", 2 if error.errno in _BAD_PATH else 1
    if type(error).__name__ == "OutOfMemoryError":  # torch's, which may not be imported
        return (
            "The GPU ran out of memory. Use a larger or an idle GPU, --device cpu, or fewer genes "
            "(fit --top-genes).",
            1,
        )
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return (
            "Out of memory. Give the job more, or use fewer genes (fit --top-genes). "
            "`fit --dry-run` estimates what a fit needs.",
            1,
        )
    return (
        f"Unexpected {type(error).__name__}: {error}\n"
        "This is a bug in phoenix. Run again with --debug, and report the traceback.",
        1,
    )
