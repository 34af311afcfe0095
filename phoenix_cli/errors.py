"""Failures that the user can act on, and the largest inputs that are accepted.

Each message says what was found, where, and the fix.
"""

LIMITS = {
    "genes": 200_000,
    "samples or cells": 5_000_000,
    "arms and times in a screen": 3_000,
    "edges": 200_000_000,
    "rows": 10_000_000,  # of any table but a network
    "bytes in a row": 250_000_000,
}


class PhoenixError(Exception):
    """An expected failure, reported without a traceback."""


class InputError(PhoenixError):
    """Bad usage or bad input: running the same command again will not help."""


def check_limit(label: str, number: int, things: str) -> None:
    if number > LIMITS[things]:
        raise InputError(
            f"{label} has too many {things}, and the limit is {LIMITS[things]:,}. "
            "Check that it is the right file, or keep a part of it."
        )


class WorkerKilled(PhoenixError):
    """A process of the job was killed. The status says so, for a workflow retries only that."""
