"""The one rule for the columns of a list of edges.

The source and the target are the columns whose names match the measured genes. A weight or a sign
comes only from a column known to mean that. Any doubt is a question.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import MISSING, NameIndex, column_key, words_of
from phoenix_cli.genes.prior import EVIDENCE
from phoenix_cli.io.delimited import NUMBER
from phoenix_cli.io.tables import Table
from phoenix_cli.wording import examples

SOURCES = {"source", "tf", "regulator", "regulatory", "factor", "from", "gene1", "node1"}
TARGETS = {"target", "regulated", "tg", "to", "gene2", "node2"}
SCORES = (
    "score", "edge_weight", "importance", "combined_confidences", "force", "probability",
    "likelihood", "confidence", "combined_score",
)  # fmt: skip
# PANDA's `motif` is the network that went in; its `force` is a z-score for every pair.
WEIGHTS = (
    "weight", "motif", "coefficient", "coef", "coef_mean", "beta", "strength", "value",
    *(name for name in SCORES if name != "force"),
)  # fmt: skip
SIGNS = (
    "mor", "sign", "type", "mode", "mode_of_regulation", "regulation", "effect", "interaction",
    "function", "direction", "relation", "beta.sign.sum",
)  # fmt: skip
# Of GRNBoost2 and pySCENIC, ARACNe, Inferelator, CellOracle and phoenix, and plain correlations.
INFERRED = (
    "importance", "mi", "mutual_information", "combined_confidences", "beta.sign.sum", "coef_mean",
    "in_prior", "rho", "correlation", "corr", "pearson", "spearman", "tfmode",
)  # fmt: skip
FLAGS = (("is_stimulation", "is_inhibition"), ("consensus_stimulation", "consensus_inhibition"))
_WORDS = {
    1: "+ ac act activation activates activate activator activating up positive induces -> "
    "stimulation stimulates upregulation upregulates",
    -1: "- \u2212 re rep repression represses repress repressor repressing inhibition inhibits "
    "inhibit inhibitor inh down negative -| downregulation downregulates",
    0: "? +- -+ +/- unknown dual both pd pp regulates regulation",
}
SIGN_OF = {word: sign for sign, words in _WORDS.items() for word in words.split()}
_NEVER_HEADERS = SIGN_OF.keys() - set(SIGNS)  # `regulation` may be a sign or head a column of them


@dataclass(frozen=True)
class EdgeColumns:
    source: int
    target: int
    weight: int | None = None
    sign: int | None = None


def side_of(name: str) -> str | None:
    found = set(words_of(name))
    return "target" if found & TARGETS else "source" if found & SOURCES else None


def has_header(table: Table) -> bool:
    """Simulated networks have genes called Gene1 and TF: a header's names are in no other row."""
    if not table.separator:
        return True
    first = table.header
    if len(first) > 2 and (is_weight(first[2]) or first[1].lower() in _NEVER_HEADERS):
        return False
    if len(first) > 2 and table.find([*WEIGHTS, *SIGNS]) not in (None, 0, 1):
        return True
    repeated = any(pc.any(pc.is_in(table.cells(c), pa.array(first[:2]))).as_py() for c in (0, 1))
    above_values = any(
        name.lower() not in MISSING and not is_weight(name) and holds_weights(table, column)
        for column, name in enumerate(first[2:], 2)
    )
    return not repeated and (above_values or any(map(side_of, first)))


def is_weight(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell.lower() in _NEVER_HEADERS


def holds_digits(table: Table, column: int) -> bool:
    """A lone minus is a missing value among numbers, and a sign elsewhere."""
    if not pa.types.is_string(table.columns[column].type):
        return table.is_numeric(column)
    digits = pc.match_substring_regex(table.columns[column][:10_000], r"\d")
    return table.is_numeric(column) and bool(pc.any(digits).as_py())


def holds_weights(table: Table, column: int) -> bool:
    return holds_digits(table, column) or bool(_sign_words(table, column))


def is_flag(table: Table, column: int) -> bool:
    words = {word.lower() for word in pc.unique(table.cells(column)).to_pylist()}
    return words <= {"true", "false"} or words <= {"1", "0"}


def named_edge_columns(table: Table, wanted: str | Sequence[str], option: str) -> EdgeColumns:
    """From SOURCE,TARGET[,WEIGHT[,SIGN]], as names or as numbers from 1."""
    listed = wanted.split(",") if isinstance(wanted, str) else wanted
    parts = [str(part).strip() for part in listed]
    if not 2 <= len(parts) <= 4 or parts[0] == parts[1] or not all(parts[:2]):
        raise InputError(f"{option} is '{wanted}'. Give SOURCE,TARGET and, if any, WEIGHT or SIGN.")
    source, target = (table.column(part, option) for part in parts[:2])
    others = (table.column(part, option) if part else None for part in parts[2:])
    return EdgeColumns(source, target, *others)


def find_columns(
    table: Table, index: NameIndex | None, option: str, *, ranked: bool
) -> EdgeColumns:
    """A `ranked` network is judged by its scores, so doubts about its weights do not matter."""
    source, target = _ends(table, index, option)
    others = table.other_columns(source, target)
    numeric = [c for c in others if holds_digits(table, c)]
    words = {c: found for c in others if c not in numeric and (found := _sign_words(table, c))}
    if any(table.header):
        flags = [c for c in others if c not in numeric and is_flag(table, c)]
        weight = _first(table, WEIGHTS, [*numeric, *words, *flags])
        sign = _first(table, SIGNS, [*numeric, *words])
        # Whole words such as `represses` speak for themselves. A + or a - may be a DNA strand.
        spelt = (c for c in words if any(len(word) > 4 and SIGN_OF[word] for word in words[c]))
        sign = next(spelt, None) if sign is None else sign
        with_minus = (c for c in words if "-" in words[c])
        doubtful = [c for c in with_minus if "strand" not in words_of(table.header[c])]
        doubtful += [c for c in numeric if weight is None and _may_matter(table, c, source, target)]
        doubtful = [c for c in doubtful if c != weight]
    else:
        weight = numeric[0] if numeric and numeric[0] == others[0] else None
        sign = next(iter(words), None)
        doubtful = numeric if len(numeric) > 1 else []
    if doubtful and sign is None and not ranked and table.find(FLAGS[0]) is None:
        ends = f"{table.title(source)},{table.title(target)}"
        raise InputError(
            f"{table.label} has values that may be weights or signs in the column "
            f"{examples(map(table.title, doubtful))}. Use them with {option} "
            f"'{ends},{table.title(doubtful[0])}', or take every row as an edge with {option} "
            f"'{ends}'."
        )
    return EdgeColumns(source, target, weight, sign)


def _ends(table: Table, index: NameIndex | None, option: str) -> tuple[int, int]:
    """The source's and the target's column. Among those that match, the header may say which."""
    header = table.header
    every = [c for c in range(table.width) if c < 2 or not header[c].startswith(EVIDENCE)]
    sides = [side_of(name) for name in header]
    texts = [c for c in every if sides[c] or c < 2 or not holds_weights(table, c)]
    fits = {c: table.genes_in(c, index) if index and len(texts) > 2 else (1, 1) for c in texts}
    # A lone match in a column of notes is chance.
    matching = [c for c in texts if fits[c][0] > (not sides[c] and c >= 2)]

    def merit(column: int) -> tuple[tuple[int, int], bool]:
        return fits[column], bool({"symbol", "genesymbol", "name"} & set(words_of(header[column])))

    hinted = {side: [c for c in matching if sides[c] == side] for side in ("source", "target")}
    ends = {side: max(columns, key=merit) for side, columns in hinted.items() if columns}
    wanted, left = 2 - len(ends), [c for c in matching if not sides[c]]
    if wanted == 1:
        left = [c for c in left if "gene" in words_of(header[c])] or left
    if index is not None and len(left) > wanted > 0:
        raise InputError(
            f"{table.label} has genes in the columns {examples(map(table.title, matching), 8)}. "
            f"Say which are the source and the target with {option} SOURCE,TARGET. A file with "
            "all of a regulator's targets in one row must be called NAME.gmt."
        )
    # Where too few columns match, the refusal that follows shows the likeliest ones' names.
    for side in hinted:
        likely = left if len(left) >= wanted else [*(c for c in texts if sides[c] == side), *every]
        ends.setdefault(side, next((c for c in likely if c not in ends.values()), 0))
    return ends["source"], ends["target"]


def _first(table: Table, names: Sequence[str], among: list[int]) -> int | None:
    keys = {column_key(table.header[c]).lstrip("0123456789"): c for c in reversed(among)}
    return next((keys[key] for key in map(column_key, names) if key in keys), None)


def _sign_words(table: Table, column: int) -> set[str]:
    """The column's words for signs, if most of its cells that are not blank hold one."""
    cells = [cell for cell in pc.utf8_lower(table.cells(column)[:10_000]).to_pylist() if cell]
    known = [cell for cell in cells if cell in SIGN_OF]
    return set(known) if 5 * len(known) > len(cells) else set()


def _may_matter(table: Table, column: int, source: int, target: int) -> bool:
    """Unknown numbers could be signs if some are negative, and could pick edges from all pairs."""
    try:
        values = table.numbers(column)
    except InputError:  # such as lists of PubMed IDs
        return False
    sources, targets = (pc.count_distinct(table.cells(c)).as_py() for c in (source, target))
    all_pairs = sources > 1 and len(table) >= 0.9 * sources * (targets - 1) > 10
    return bool((values < 0).any() or (all_pairs and len(np.unique(values)) > 1))
