"""Amounts as people type them: 10, 10 nM, 2,5 uM, 1 mg/ml, 100 nanomolar."""

import re
from collections.abc import Iterable

AMOUNT = re.compile(r"^([-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?) ?(\D*)$")
_POWERS = {"p": -12, "n": -9, "u": -6, "m": -3, "c": -2, "": 0, "k": 3}
_SHORT = {
    "pico": "p", "nano": "n", "micro": "u", "μ": "u", "mc": "u", "milli": "m", "kilo": "k",
    "molar": "m", "moles?": "mol", "grams?": "g", "lit(er|re)s?": "l", " per ": "/", " ": "",
}  # fmt: skip
_PART = re.compile(rf"({'|'.join(_POWERS)})(mol|m|gy|g|l|i?u)")


def power_of(unit: str) -> tuple[int, str]:
    """(-9, "m") for nM. Case says nothing, as people type nm and UM. Other units stay apart."""
    text = unit.strip().casefold()
    for long, short in _SHORT.items():
        text = re.sub(long, short, text)
    parts = [match for part in text.split("/") if (match := _PART.fullmatch(part))]
    if len(parts) <= text.count("/"):
        return 0, text
    above, *below = (_POWERS[part[1]] for part in parts)
    return above - sum(below), "/".join(part[2] for part in parts).replace("mol/l", "m")


def smallest(units: Iterable[str]) -> str:
    return min(filter(None, units), key=lambda unit: (power_of(unit), unit), default="")


def converted(amount: float, unit: str, wanted: str) -> float | None:
    """None if the units measure different things."""
    (ours, kind), (theirs, wanted_kind) = power_of(unit), power_of(wanted)
    if ours == theirs or not amount:
        return amount if kind == wanted_kind or not amount else None
    # Rounded, so that 0.1 uM is the very dose that 100 nM is.
    return float(f"{amount * 10.0 ** (ours - theirs):.12g}") if kind == wanted_kind else None
