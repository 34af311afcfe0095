"""Perturbations as people write them (Satb1:kd, Rora+Rorc, siMYC, Stat3-/-), and their column."""

import re
from collections.abc import Iterable
from typing import cast
from unicodedata import normalize

import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import headers
from phoenix_cli.experiment.design import Design
from phoenix_cli.experiment.labels import CONTROL, labels_of, one_spelling, varies_within
from phoenix_cli.experiment.table import Named
from phoenix_cli.genes.names import MISSING, NameIndex, column_key
from phoenix_cli.options.input_files import Mode, SheetOptions
from phoenix_cli.wording import examples, tally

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
_UNASSIGNED = r"(?i)(un|not[ _-]?)assigned|unknown|ambiguous|(multi|dou)[pb]let|no[ _-]?guide|\*"
_USUAL, _GUIDES = "perturbations?(name)?", ".*(guide|grna|protospacer|featurecall).*"
_TARGETS = "(perturbed|target(ed)?)?gene(target)?(s|name|symbol)?|targets?"
_MODE_COLUMN = "(pert(urbation)?|crispr)(type|mode|modality)"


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


def read_perturbation_column(design: Design, known: NameIndex, options: SheetOptions) -> pd.Series:
    """Return the labels as typed. A column that names no gene is left to be read as conditions."""
    wanted, table, genes = options.perturbation_column, design.table, set(known.genes)
    named = design.column(wanted, "--perturbation-column", *["perturbation"] * design.exact)
    design.rows["perturbation"] = ""
    design.vouched = design.exact or options.perturbation_mode is not None
    for name in [named] if named else _candidates(table, options) * (wanted is None):
        typed = one_spelling(labels_of(table[name]))
        meant = typed.mask(typed.str.fullmatch(_UNASSIGNED), "")
        found = {label: parse_perturbation(label, known) for label in meant.unique()}
        stated = _is(_USUAL, name) and any(mode_in(label) for label in found if found[label])
        if named or stated or any(gene in genes for each in found.values() for gene, _ in each):
            break
    else:
        return design.labels(None)
    del table[name]
    modes = _modes(design, name, meant.isin([each for each in found if found[each]]), options)
    pairs = list(zip(meant, modes, strict=True))
    sets = {pair: parse_perturbation(pair[0], known, pair[1]) for pair in dict.fromkeys(pairs)}
    texts = {pair: perturbation_text(each) for pair, each in sets.items()}
    design.perturbations = {texts[pair]: sets[pair] for pair in sets}
    labels = pd.Series([texts[pair] for pair in pairs], design.rows.index)
    design.rows["perturbation"] = labels
    others = [] if design.exact else list(table.columns.difference(options.columns()))
    guides = [other for other in others if _tells_guides_apart(table[other], typed, labels)]
    design.table = table.drop(columns=guides)
    note = f"Perturbations were read from {name}; --perturbation-column overrides this"
    design.notes += [note] * (not _is(_USUAL, name)) + tally("Columns of guides, not used", guides)
    return typed


def unassigned(design: Design, typed: pd.Series) -> pd.Series:
    """A cell's blank is no control where controls have a name, unless all of the start is blank."""
    blank, unclear = typed.str.lower().isin(MISSING), typed.str.fullmatch(_UNASSIGNED)
    start = design.rows["time"] == design.rows["time"].min()
    named = design.cells and any((design.rows["perturbation"] == "") & ~blank & ~unclear)
    return unclear | (blank & named & ~(start & blank[start].all()))


def _is(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, column_key(headers.bare(name))))


def _candidates(table: pd.DataFrame, options: SheetOptions) -> list[str]:
    """The columns that may hold perturbations, the likeliest first."""
    names = list(table.columns.difference(options.columns()))
    patterns = _USUAL, _TARGETS, _GUIDES, "condition"
    usual, targets, guides, gears = ([n for n in names if _is(each, n)] for each in patterns)
    gears = [n for n in gears if any(str(each).endswith("+ctrl") for each in table[n].unique())]
    return [*usual, *gears, *filter(mode_in, names), *targets, *guides]


def _modes(design: Design, name: str, perturbed: pd.Series, options: SheetOptions) -> pd.Series:
    """For labels that state none: the option's, the column's name's, or that of a column beside."""
    table, mode = design.table, options.perturbation_mode or mode_in(name)
    beside = [n for n in table.columns if not {"genotype", "strain", "line"} & {*headers.words(n)}]
    beside.sort(key=lambda other: (not _is(_MODE_COLUMN, other), other))
    for other in [] if mode or design.exact else beside:
        cells = [cell for cell in map(str, table[other][perturbed].dropna().unique()) if cell]
        if cells and all(map(mode_in, cells)):
            stated = {cell: mode_in(cell) for cell in cells}
            return table[other].astype(str).map(stated).fillna("ko")
        if cells and _is(_MODE_COLUMN, other):
            raise InputError(
                f"{design.label} has {examples(cells)} in the column {other}. Say whether that is "
                f"ko, kd or oe with --perturbation-mode or, if the labels of {name} are "
                "conditions, give --perturbation-column none."
            )
    return pd.Series(mode or "ko", table.index)


def _tells_guides_apart(column: pd.Series, typed: pd.Series, labels: pd.Series) -> bool:
    """Whether it divides perturbations, and only by their guides or their spellings."""
    if column.nunique() == len(column) or varies_within(labels, column):
        return False
    spelt = column.groupby(typed.where(labels != "", "")).nunique().max() == 1
    return varies_within(column, labels) and (spelt or _is(_GUIDES, str(column.name)))
