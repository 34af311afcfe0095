"""How long jobs report their advance. Messages go through `logging`."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the units done and the units in all."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Report nothing."""


OnRound = Callable[[], None]
"""Called after each round of a fit."""
