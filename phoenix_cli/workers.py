"""Run independent jobs side by side, each in a forked process.

A fit's operations are too small to share among threads, and threads with a job each would queue
for Python's lock between operations. A fork costs milliseconds, and shares the data.
"""

import gc
import logging
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, TypeVar

import torch

from phoenix_cli.errors import WorkerKilled
from phoenix_cli.progress import OnRound
from phoenix_cli.signals import on_stop_signals

Result = TypeVar("Result")
Job = Callable[[OnRound], Result]


def most_workers() -> int:
    # A GPU's driver does not survive a fork, and neither do macOS's libraries.
    can_fork = sys.platform == "linux" and not torch.cuda.is_available()
    return torch.get_num_threads() if can_fork else 1


def side_by_side(
    jobs: Sequence[Job[Result]], on_round: OnRound, planned: int = 0
) -> Generator[Result]:
    """Yield the results in order. `on_round` runs in the caller, and may raise to stop.

    `planned` also counts jobs that are done already. Threads change a result's last digits, so a
    job must get as many when it is resumed.
    """
    if (workers := min(most_workers(), planned or len(jobs))) <= 1:
        yield from (torch.no_grad()(job)(on_round) for job in jobs)
        return
    waiting, results = deque(enumerate(jobs)), dict[int, Result]()
    running: dict[Any, tuple[int, int]] = {}  # each pipe's job and process
    try:
        for wanted in range(len(jobs)):
            while wanted not in results:
                while waiting and len(running) < workers:
                    number, job = waiting.popleft()
                    pipe, process = _fork(job, most_workers() // workers, [*running])
                    running[pipe] = number, process
                for ready in wait([*running]):
                    match _received(ready):
                        case ["result", result]:
                            number, process = running.pop(ready)
                            results[number] = result
                            _end(ready, process)
                        case ["log", record]:
                            logging.getLogger(record.name).handle(record)
                        case ["error", error]:
                            raise error
                        case _:
                            on_round()
            yield results.pop(wanted)
    finally:
        for pipe, (_, process) in running.items():
            _end(pipe, process)


def _fork(job: Job[Any], threads: int, others: list[Connection]) -> tuple[Connection, int]:
    reader, writer = Pipe(duplex=False)
    # Python warns of the other threads' locks. A worker takes none: it prints and reads nothing.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        process = os.fork()
    if not process:
        _work(job, threads, writer, [reader, *others])
    writer.close()
    return reader, process


def _work(job: Job[Any], threads: int, pipe: Connection, readers: list[Connection]) -> NoReturn:
    """The caller alone decides when to stop. If it is killed, the next report fails."""

    def send(*message: Any) -> None:
        pipe.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            record.msg, record.args = record.getMessage(), None
            send("log", record)

    @torch.no_grad()
    def run() -> Any:
        torch.set_num_threads(threads)
        return job(lambda: send("round"))

    try:
        gc.freeze()  # or a collection would copy every page that holds an object
        for each in readers:
            each.close()
        logger = logging.getLogger(__package__)
        logger.handlers, logger.propagate = [Forward()], False
        warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
        with on_stop_signals(lambda _: None):
            # OpenMP would wait for this thread's helpers, which are gone. A new one gets its own.
            send("result", ThreadPoolExecutor(1).submit(run).result())
    except Exception as error:
        error.add_note("".join(traceback.format_exception(error)))
        send("error", error)
    finally:
        os._exit(0)


def _received(pipe: Any) -> tuple[Any, ...]:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        raise WorkerKilled(
            "One of the job's processes was killed, most likely for lack of memory. Give it more, "
            "or fewer --threads. `fit --dry-run` estimates what a fit needs."
        ) from None


def _end(pipe: Any, process: int) -> None:
    with suppress(ChildProcessError, ProcessLookupError):  # the caller may ignore SIGCHLD
        os.kill(process, signal.SIGKILL)
        os.waitpid(process, 0)
    pipe.close()
