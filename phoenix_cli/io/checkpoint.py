"""Save a fit's state as it runs, so that the same call can take it up again."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from phoenix_cli.dataset.record import Dataset
from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.io.model_file import fingerprint, load_object, save_object
from phoenix_cli.model import Model, Settings
from phoenix_cli.signals import on_stop_signals
from phoenix_cli.version import __version__

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    origin: dict[str, str]  # a fingerprint of each thing that the fit depends on
    finished: Model | None  # the fits that are done


def fit_origin(dataset: Dataset, settings: Settings, member: int | None) -> dict[str, str]:
    cells, design = dataset.cells, asdict(dataset.experiment)
    values = dataset.values if cells is None else (cells.matrix.data, cells.matrix.indices)
    data = (dataset.genes, design, values, cells and cells.velocities, dataset.scaling)
    return {
        "version of phoenix": __version__,
        "time course": fingerprint(data),
        "prior or list of regulators": fingerprint((dataset.prior, dataset.regulators)),
        "model, prior weight, member or seed": fingerprint((settings, member)),
        "control": dataset.preparation.control or "",
    }


def saved_state(path: Path, origin: dict[str, str]) -> Model | None:
    """Return the fits that were finished, or None if there are none yet."""
    if not path.exists():
        return None
    checkpoint = load_object(Checkpoint, path, "checkpoint")
    for part, expected in origin.items():
        if checkpoint.origin.get(part) != expected:
            raise InputError(
                f"The checkpoint {path} comes from a different {part}. Run the command that "
                "wrote it, or delete it to start afresh."
            )
    logger.info("Resuming from %s.", path)
    return checkpoint.finished


@contextmanager
def saving(
    path: Path, origin: dict[str, str], interval: float
) -> Iterator[Callable[[Model | None], None]]:
    """Yield the function that a fit calls at each point from which it could resume.

    A signal to stop is held back until the next such point is saved, and then takes its course.
    """
    received: list[int] = []
    due, saved = 0.0, None

    def on_state(finished: Model | None) -> None:
        nonlocal due, saved
        stopping = bool(received)
        # The first save is of nothing, and shows at once that the file can be written.
        if not due or (finished is not saved and (stopping or time.monotonic() >= due)):
            save_object(Checkpoint(origin, finished), path, "checkpoint")
            due, saved = time.monotonic() + interval, finished
        if stopping:
            logger.warning("Saved the checkpoint %s. The same command resumes from it.", path)
            raise PhoenixError("A signal stopped the fit.")

    try:
        with on_stop_signals(received.append):
            yield on_state
    finally:
        if received:
            signal.raise_signal(received[0])
