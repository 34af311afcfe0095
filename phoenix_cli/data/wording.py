"""Counts and examples, as messages give them."""

from collections.abc import Iterable
from itertools import islice

LONGEST_NAME = 60


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 gene" or "1,200 genes"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def examples(names: Iterable[object], limit: int = 4) -> str:
    """The first few names, with dots if there are more."""
    first = [str(name) for name in islice(names, limit + 1)]
    shown = [name if len(name) <= LONGEST_NAME else name[:LONGEST_NAME] + "..." for name in first]
    return ", ".join(shown[:limit] + ["..."] * (len(first) > limit)) or "none"


def tally(what: str, names: Iterable[object], limit: int = 4) -> list[str]:
    """A note with the number of names and some of them, or no note if there are none."""
    ordered = sorted(map(str, names))
    return [f"{what}: {len(ordered):,} ({examples(ordered, limit)})"] if ordered else []
