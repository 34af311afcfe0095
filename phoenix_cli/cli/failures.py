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
from phoenix_cli.errors import InputError, PhoenixError, WorkerKilled
from phoenix_cli.progress import Progress
from phoenix_cli.signals import on_stop_signals

logger = logging.getLogger(__name__)

_KILLED, _CLOSED_PIPE = 137, 141  # 128 + SIGKILL and SIGPIPE, as a shell reports them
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
            explained = _explained(error)
            logger.error("%s", explained, exc_info=debug)
            status = 2 if isinstance(explained, InputError) else 1
            raise typer.Exit(_KILLED if isinstance(explained, WorkerKilled) else status) from None


def _stop(number: int) -> None:
    raise _Stopped(number)


def _explained(error: Exception) -> PhoenixError:
    if isinstance(error, PhoenixError):
        return error
    name = type(error).__name__
    if (limit := address_limit()) and _NO_SPACE.search(f"{name} {error}"):
        return PhoenixError(f"Out of address space ({str(error) or name}). {limit_in_words(limit)}")
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        kind = InputError if error.errno in _BAD_PATH else PhoenixError
        return kind(f"{place}{error.strerror or error}.")
    if name == "OutOfMemoryError":  # torch's, which may not be imported
        return PhoenixError(
            "The GPU ran out of memory. Use a larger or an idle GPU, --device cpu, or fewer genes "
            "(fit --top-genes)."
        )
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return PhoenixError(
            "Out of memory. Give the job more, or use fewer genes (fit --top-genes). "
            "`fit --dry-run` estimates what a fit needs."
        )
    return PhoenixError(
        f"Unexpected {name}: {error}\n"
        "This is a bug in phoenix. Run again with --debug, and report the traceback."
    )
