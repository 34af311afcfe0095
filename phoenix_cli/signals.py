"""The signals that ask a job to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Nextflow has Slurm send SIGUSR2 shortly before a time limit. Windows lacks the last two.
_NAMES = ("SIGINT", "SIGTERM", "SIGUSR2", "SIGHUP")


@contextmanager
def on_stop_signals(handler: Callable[[int], None]) -> Iterator[None]:
    """Call `handler` with the signal's number, except for signals that are ignored (nohup)."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _NAMES if in_main_thread and hasattr(signal, name)]
    earlier = {
        number: signal.signal(number, lambda received, _: handler(received))
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
