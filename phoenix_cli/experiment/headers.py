"""What a column's name suggests. A name is a hint: the column's cells have the last word."""

import re
from collections.abc import Sequence
from typing import Literal

from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import column_key, words_of
from phoenix_cli.wording import examples

ColumnKind = Literal[
    "arm", "lineage", "trajectory", "donor", "replicate", "batch", "state", "quality"
]

SAMPLE = ("sample", "sample_id", "sample_name", "samples", "cell", "cell_id", "barcode")
# In the order in which they make up a condition's name.
ARMS = (
    "condition", "treatment", "genotype", "strain", "group", "arm", "drug", "compound", "agent",
    "stimulus", "stimulation", "stim", "infection", "dose", "concentration", "medium", "diet",
    "line", "tissue", "perturbation",
)  # fmt: skip
_WORDS: dict[ColumnKind, str] = {
    "arm": " ".join(ARMS),
    "lineage": "lineage branch",
    "trajectory": "trajectory series culture flask",
    "donor": "donor patient individual subject participant",
    "replicate": "replicate rep r repl biorep repeat mouse animal",
    "batch": "batch run lane plate flowcell chip slide operator technician date centre center "
    "kit platform instrument sequencer chemistry prep experiment gemgroup",
    "state": "celltype subtype cluster leiden louvain res phase fate annotation doublet",
    "quality": "rin depth read mapped mito yield quality",
}
_KIND_OF = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_AGENTS = {"drug", "compound", "agent"}
_FILLERS = {"id", "no", "nr", "num", "number", "name", "label", "ch", "code"}
_SDRF = re.compile(r"(?i)(?:characteristics|factor ?value|comment) ?\[(.*)\](?: \(\d+\))?")


def bare(name: str) -> str:
    """`time` for an SDRF's `Factor Value[time]` and for GEOquery's `time:ch1`."""
    wrapped = _SDRF.fullmatch(name)
    return re.sub(r"[:.]ch1$", "", wrapped[1] if wrapped else name)


def words(name: str) -> list[str]:
    found = (word.rstrip("0123456789") for word in words_of(bare(name)))
    singular = (word if word in _KIND_OF else word.removesuffix("s") for word in found)
    return [word for word in singular if word and word not in _FILLERS]


def kind_of(name: str) -> ColumnKind | None:
    """By the last word, as in `mouse strain`; or by the first, as in `dose (nM)`."""
    joined = re.sub(r"(?i)cell[ _.]?(type|state)", "celltype", name)
    found = words(re.sub(r"(?i)gem[ _.]?(group|well)", "gemgroup", joined))
    kinds = [_KIND_OF.get(word) for word in found] or [None]
    if re.match(r"(?i)factor ?value", name):  # the SDRF's own word for a column of the design
        return kinds[-1] if kinds[-1] in ("donor", "replicate", "batch") else "arm"
    loose = [kind for kind in kinds if kind in ("state", "quality")]
    return kinds[-1] or (kinds[0] if kinds[0] == "arm" else next(iter(loose), None))


def names_libraries(name: str) -> bool:
    """As `sample` and `orig.ident` do among cells."""
    return bool({"sample", "library", "ident", "channel", "well"}.intersection(words(name)[-1:]))


def names_agents(name: str) -> bool:
    """Whether the column's labels are different substances, and never names for doses of one."""
    return bool(_AGENTS.intersection(words(name)))


def unit_columns(header: Sequence[str], name: str) -> list[str]:
    """`dose_unit` for `dose` or `dose_value`; then, from the next on, units of no other column."""
    stems = {each: re.sub(r"units?|val(ue)?$", "", column_key(bare(each))) for each in header}
    found = [each for each in header if "unit" in words(each) or column_key(each) == "timeunit"]
    others = {stems[each] for each in header if each != name and each not in found}
    place = header.index(name)
    free = [each for each in (*header[place + 1 :], *header[:place]) if each in found]
    free = [each for each in free if stems[each] == stems[name] or stems[each] not in others]
    return sorted(free, key=lambda each: stems[each] != stems[name])


def by_rank(names: Sequence[str]) -> list[str]:
    """In an order that the sheet's own does not affect, with the plainest names first."""

    def rank(name: str) -> tuple[int, int, str]:
        found = words(name)
        place = min((ARMS.index(word) for word in found if word in ARMS), default=len(ARMS))
        return place, len(found), name.casefold()

    return sorted(names, key=rank)


def choose_column(
    label: str, names: Sequence[str], wanted: str | None, option: str, usual: Sequence[str]
) -> str | None:
    """The column that the option names, else the first with a usual name."""
    if wanted is not None:
        return None if wanted.lower() == "none" else named_column(label, names, wanted, option)
    by_key = {column_key(bare(name)): name for name in reversed(names)}
    return next((by_key[key] for key in map(column_key, usual) if key in by_key), None)


def named_columns(label: str, names: Sequence[str], wanted: str, option: str) -> list[str]:
    """The columns in a list with commas; none for "none"."""
    parts = [wanted] if wanted in names else wanted.split(",") * (wanted.lower() != "none")
    return list(dict.fromkeys(named_column(label, names, part.strip(), option) for part in parts))


def named_column(label: str, names: Sequence[str], wanted: str, option: str) -> str:
    for key in (str, column_key, lambda name: column_key(bare(name))):
        for name in names:
            if key(name) == key(wanted):
                return name
    raise InputError(
        f"{label} has no column '{wanted}', which {option} names. It has {examples(names, 30)}."
    )
