"""Perturbations as people write them: Batf, Satb1:kd, MYC:oe, Rora+Rorc, siMYC, MYC_KO."""

import re
from collections.abc import Iterable
from typing import cast

from phoenix_cli.data.experiment.labels import CONTROL
from phoenix_cli.data.experiment.table import Mode
from phoenix_cli.data.genes.names import MISSING, NameIndex
from phoenix_cli.errors import InputError

Named = tuple[tuple[str, Mode], ...]
"""Regulators by name, each with its mode, in the order of the names."""

NOT_PERTURBED = re.compile(
    r"(?i)(s[gih][ _-]?)?(wt|wild[ _-]?type|ntc?|non[ _-]?target(ing)?|scr(ambled?)?|neg(ative)?|"
    r"unperturbed|empty([ _-]?vector)?|ev|safe[ _-]?harbou?r|e?gfp|lacz|luc|control|ctrl)"
    r"([ _-]?(control|ctrl))?([ _-]?(?<!wt)\d+)?"
)
_MODES = {
    "ko": "ko|knock-?out|null|-/-",
    "kd": "kd|knock-?down|rnai|sirna|shrna",
    "oe": "oe|over-?expression",
}
_SUFFIX = re.compile(
    "(?i)(.+?)[ _:-]*?(?:" + "|".join(f"(?P<{m}>{w})" for m, w in _MODES.items()) + ")"
)
_GUIDE = re.compile(r"(?:(sg|si|sh)[ _-]?)?(.+?)(?:[ _#.-](?:s?g|guide)?\d+)?")


def parse_perturbation(text: str, known: NameIndex, mode: Mode = "ko") -> Named:
    """Nothing for a control. A known name gets its own spelling, and any other stays as typed."""
    text = text.strip()
    if text.lower() in MISSING:
        return ()
    found: dict[str, Mode] = {}
    for part in [text] if _genes(text, known) else filter(None, map(str.strip, text.split("+"))):
        for name, how in _one(part, known, mode):
            if found.setdefault(name, how) != how:
                raise InputError(f"The perturbation {text} gives {name} two modes. Keep one.")
    return tuple(sorted(found.items()))


def perturbation_text(named: Iterable[tuple[str, Mode]]) -> str:
    return "+".join(name if mode == "ko" else f"{name}:{mode}" for name, mode in named)


def _one(text: str, known: NameIndex, mode: Mode) -> list[tuple[str, Mode]]:
    if genes := _genes(text, known):
        return [(gene, mode) for gene in genes]
    suffix = _SUFFIX.fullmatch(text)
    if suffix and (not text[suffix.end(1)].isalpha() or _genes(suffix[1], known)):
        return _one(suffix[1].strip(), known, cast(Mode, suffix.lastgroup))
    if CONTROL.fullmatch(text) or NOT_PERTURBED.fullmatch(text):
        return []
    guide = _GUIDE.fullmatch(text)
    if guide and (genes := _genes(guide[2], known)):
        return [(gene, "kd" if guide[1] in ("si", "sh") else mode) for gene in genes]
    if ":" in text and _genes(text.rpartition(":")[0], known):
        raise InputError(f"The perturbation {text} has an unknown mode. Write ko, kd or oe.")
    return [(text, mode)]


def _genes(name: str, known: NameIndex) -> list[str]:
    return [known.genes[gene] for gene in known.match([name], any_case=True).genes[0]]
