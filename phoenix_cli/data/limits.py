"""The largest inputs that are accepted."""

from phoenix_cli.errors import InputError

LIMITS = {
    "genes": 200_000,
    "samples or cells": 5_000_000,
    "arms and times in a screen": 3_000,
    "edges": 200_000_000,
    "rows": 10_000_000,  # of any table but a network
    "bytes in a row": 250_000_000,
}


def check_limit(label: str, number: int, things: str) -> None:
    if number > LIMITS[things]:
        raise InputError(
            f"{label} has too many {things}, and the limit is {LIMITS[things]:,}. "
            "Check that it is the right file, or keep a part of it."
        )
