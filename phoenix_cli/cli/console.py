"""Messages and progress on standard error: bars on a terminal, occasional plain lines in a log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from phoenix_cli.progress import Progress, no_progress

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30.0
_PREFIXES = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}


@contextmanager
def console(*, quiet: bool, debug: bool) -> Iterator[Progress]:
    """Show the package's log records, and yield the function that shows progress."""
    package = logging.getLogger("phoenix_cli")
    handler = _Messages()
    with ExitStack() as stack:
        stack.callback(package.setLevel, package.level)
        stack.callback(package.removeHandler, handler)
        package.setLevel(logging.DEBUG if debug else logging.WARNING if quiet else logging.INFO)
        package.addHandler(handler)
        if quiet:
            yield no_progress
        elif sys.stderr and sys.stderr.isatty():
            yield stack.enter_context(closing(_Bar()))
        else:
            yield _Lines()


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A log that nobody reads any more is no reason to lose the job.
        with suppress(OSError):
            if sys.stderr:  # looked up each time: a live bar replaces it
                sys.stderr.write(f"{_PREFIXES.get(record.levelno, '')}{self.format(record)}\n")


class _Lines:
    def __init__(self) -> None:
        self._shown = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._shown >= SECONDS_BETWEEN_LINES:
            self._shown = time.monotonic()
            logger.info("%s: %d of %d", stage, done, total)


class _Bar:
    """One bar, which disappears when its stage ends, before any table is printed."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=Console(file=sys.stderr, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task = self._display.add_task("")

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage != self._display.tasks[0].description:
            self._display.reset(self._task, description=stage)
        self._display.update(self._task, completed=done, total=total)
        if done < total:
            self._display.start()
        else:
            self.close()

    def close(self) -> None:
        if self._display.live.is_started:
            self._display.stop()
