"""Which column holds the perturbations, and in which mode each was made."""

import re

import pandas as pd

from phoenix_cli.data.experiment import headers
from phoenix_cli.data.experiment.design import Design
from phoenix_cli.data.experiment.labels import labels_of, one_spelling
from phoenix_cli.data.experiment.perturbations import mode_in, parse_perturbation, perturbation_text
from phoenix_cli.data.genes.names import MISSING, NameIndex, column_key
from phoenix_cli.data.options import SheetOptions
from phoenix_cli.data.wording import examples, tally
from phoenix_cli.errors import InputError

_UNASSIGNED = r"(?i)(un|not[ _-]?)assigned|unknown|ambiguous|(multi|dou)[pb]let|no[ _-]?guide|\*"
_USUAL, _GUIDES = "perturbations?(name)?", ".*(guide|grna|protospacer|featurecall).*"
_TARGETS = "(perturbed|target(ed)?)?gene(target)?(s|name|symbol)?|targets?"
_MODES = "(pert(urbation)?|crispr)(type|mode|modality)"


def read_perturbations(design: Design, known: NameIndex, options: SheetOptions) -> pd.Series:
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
    design.rows["perturbation"] = [texts[pair] for pair in pairs]
    others = list(table.columns.difference(options.columns())) * (not design.exact)
    guides = [
        n for n in others if _tells_guides_apart(table[n], typed, design.rows["perturbation"])
    ]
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
    usual, targets, guides, gears = (
        [n for n in names if _is(each, n)] for each in (_USUAL, _TARGETS, _GUIDES, "condition")
    )
    gears = [n for n in gears if any(str(each).endswith("+ctrl") for each in table[n].unique())]
    return [*usual, *gears, *filter(mode_in, names), *targets, *guides]


def _modes(design: Design, name: str, perturbed: pd.Series, options: SheetOptions) -> pd.Series:
    """For labels that state none: the option's, the column's name's, or that of a column beside."""
    table, mode = design.table, options.perturbation_mode or mode_in(name)
    beside = [n for n in table.columns if not {"genotype", "strain", "line"} & {*headers.words(n)}]
    beside.sort(key=lambda other: (not _is(_MODES, other), other))
    for other in beside * (not mode and not design.exact):
        cells = [cell for cell in map(str, table[other][perturbed].dropna().unique()) if cell]
        if cells and all(map(mode_in, cells)):
            return (
                table[other].astype(str).map({cell: mode_in(cell) for cell in cells}).fillna("ko")
            )
        if cells and _is(_MODES, other):
            raise InputError(
                f"{design.label} has {examples(cells)} in the column {other}. Say whether that is "
                f"ko, kd or oe with --perturbation-mode or, if the labels of {name} are "
                "conditions, give --perturbation-column none."
            )
    return pd.Series(mode or "ko", table.index)


def _tells_guides_apart(column: pd.Series, typed: pd.Series, labels: pd.Series) -> bool:
    """Whether it divides perturbations, and only by their guides or their spellings."""
    if column.nunique() == len(column) or labels.groupby(column, observed=True).nunique().max() > 1:
        return False
    spelt = column.groupby(typed.where(labels != "", "")).nunique().max() == 1
    return column.groupby(labels).nunique().max() > 1 and (spelt or _is(_GUIDES, str(column.name)))
