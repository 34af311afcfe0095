"""Perturbations as people write them: Satb1:kd, Rora+Rorc, siMYC, Stat3-/-, STAT1g2, ctrl+MYC."""

import re
from collections.abc import Iterable
from typing import cast
from unicodedata import normalize

from phoenix_cli.data.experiment.labels import CONTROL
from phoenix_cli.data.genes.names import MISSING, NameIndex
from phoenix_cli.data.options import Mode
from phoenix_cli.errors import InputError

Named = tuple[tuple[str, Mode], ...]
"""Regulators by name, each with its mode, in the order of the names."""

FEWEST_IN_SCREEN = 5  # perturbed genes
NOT_PERTURBED = re.compile(
    r"(?i)(s[gih][ _-]?)?(wt|wild[ _-]?type|ntc?|non[ _-]?target(ing)?|scr(ambled?)?|neg(ative)?|"
    r"unperturbed|empty([ _-]?vector)?|ev|safe[ _-]?(harbou?r|targeting)|e?gfp|lacz|luc|control|"
    r"ctrl)([ _-]?(control|ctrl))?([ _-]?(s?g|guide)?(?<!wt)\d+)?"
)
_MODES = {
    "ko": "ko|knock[ -]?out|null|crispr[ _-]?(?:ko|n|cas9)?",
    "kd": "kd|knock[ -]?down|rnai|sirna|shrna|crispr[ _-]?i(?:nterference)?",
    "oe": "oe|over[ -]?express(?:ion|ed)|orf|crispr[ _-]?a(?:ctivation)?",
}
_MODE = "|".join(f"(?P<{mode}>{words})" for mode, words in reversed(_MODES.items()))
_SUFFIX = re.compile(rf"(?i)(.+?)[ _:-]*?(?:{_MODE})")
_GUIDE = re.compile(
    r"(?:(sg|si|sh|(?i:δ|delta))[ _-]?)?(.+?)(?:(?:[ _#.-]?s?g|[ _#.-](?:guide)?)\d+|Δ)?"
)
_ALLELE = r"(\+|-|Δ|wt|ko|fl(?:ox)?|f)"
_ALLELES = re.compile(
    rf"(?i)[ _^<(]*{_ALLELE}/{_ALLELE}(?![a-z])[>)]?([ ;:,_+]+[\w-]*cre\w*[+-]?)?"
)
_SIGNS = str.maketrans("\u2212\u2013\u2206", "--Δ")


def mode_in(text: str) -> Mode | None:
    """The mode that a column's name or a cell such as `CRISPRa` states."""
    match = re.search(rf"(?i)(?<![a-z])(?:{_MODE})s?(?![a-z])", text)
    return cast(Mode, match.lastgroup) if match else None


def alleles_in_words(text: str) -> str:
    """`Stat3 wt;` for `Stat3+/+`, and likewise `kd` for one lost allele and `ko` for both."""

    def word(match: re.Match[str]) -> str:
        cut = match[3] and not match[3].endswith("-")  # Cre removes a floxed allele
        working = ("+", "wt") if cut else ("+", "wt", "f", "fl", "flox")
        return (" ko;", " kd;", " wt;")[sum(each.lower() in working for each in match.group(1, 2))]

    return _ALLELES.sub(word, normalize("NFKC", text).translate(_SIGNS))


def parse_perturbation(text: str, known: NameIndex, mode: Mode = "ko") -> Named:
    """Nothing for a control. A known name gets its own spelling, and any other stays as typed."""
    text = text.strip()
    if text.lower() in MISSING:
        return ()
    parts = [text] if _genes(text, known) else re.split(r"[+|;,]", alleles_in_words(text))
    found: dict[str, Mode] = {}
    for part in filter(None, map(str.strip, parts)):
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
    wild = text.endswith(" wt") or (mode != "oe" and re.search(r"(?i)[ _-]wt$", text))
    if wild or CONTROL.fullmatch(text) or NOT_PERTURBED.fullmatch(text):
        return []
    guide = _GUIDE.fullmatch(text)
    if guide and (genes := _genes(guide[2], known)):
        return [(gene, "kd" if guide[1] in ("si", "sh") else mode) for gene in genes]
    if all(pair := [_genes(part, known) for part in text.split("_")]):  # as scPerturb writes it
        return [(gene, mode) for genes in pair for gene in genes]
    if ":" in text and _genes(text.rpartition(":")[0], known):
        raise InputError(f"The perturbation {text} has an unknown mode. Write ko, kd or oe.")
    return [(text, mode)]


def _genes(name: str, known: NameIndex) -> list[str]:
    return [known.genes[gene] for gene in known.match([name], any_case=True).genes[0]]
