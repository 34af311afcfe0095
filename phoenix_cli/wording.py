"""Counts, examples and suggestions, as messages give them."""

import difflib
import logging
from collections.abc import Iterable, Sequence
from itertools import islice

logger = logging.getLogger(__name__)

LONGEST_NAME = 60
CHOICES_SHOWN = 12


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


def log_notes(notes: Iterable[str]) -> None:
    for note in notes:
        logger.info("%s", note)


def nearest_names(name: str, choices: Sequence[str]) -> str:
    """Return a sentence that offers the choices, those most like `name` first."""
    wanted = name.strip().casefold()
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(wanted, folded) + [key for key in folded if wanted in key]
    guesses = examples(folded[key] for key in dict.fromkeys(close))
    offer = f"Choose from {listed_choices(choices)}."
    return f"Did you mean {guesses}? {offer}" if close else offer


def listed_choices(choices: Sequence[str]) -> str:
    shown = examples(choices[:CHOICES_SHOWN], CHOICES_SHOWN)
    more = len(choices) - CHOICES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown
