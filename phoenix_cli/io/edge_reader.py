"""Networks in the layouts that other tools write: lists, SIF and matrices."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.data.genes.edges import Edges
from phoenix_cli.data.genes.names import MISSING, column_key
from phoenix_cli.data.limits import check_limit
from phoenix_cli.data.options import Direction, Source
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError
from phoenix_cli.io.header import NUMBER
from phoenix_cli.io.tables import Table, read_table

SOURCES = (
    "source_genesymbol", "source", "tf", "regulator", "gene1", "from", "source_gene",
    "transcription_factor", "tf_name", "tf_symbol", "regulatory_gene", "factor",
)  # fmt: skip
TARGETS = (
    "target_genesymbol", "target", "gene2", "to", "target_gene", "target_name", "target_symbol",
    "gene", "tg",
)  # fmt: skip
SCORES = ("score", "edge_weight", "importance")
WEIGHTS = ("weight", *SCORES)
SIGNS = ("mor", "sign", "type", "mode", "mode_of_regulation", "regulation", "effect", "interaction")
NOT_WEIGHTS = ("pmid", "pmids", "pubmed", "reference", "references", "pvalue", "padj", "fdr", "id")

_WORDS = {
    1: "+ ac act activation activates activate activator activating up positive induces -> "
    "stimulation stimulates",
    -1: "- \u2212 re rep repression represses repress repressor repressing inhibition inhibits "
    "inhibit inhibitor inh down negative -|",
    0: "? +- +/- unknown dual both pd pp regulates regulation",
}
SIGN_OF = {word: sign for sign, words in _WORDS.items() for word in words.split()}


def read_edges(source: Source, role: str, direction: Direction | None = None) -> Edges:
    table = read_table(source, role)
    if len(table.header) < 2:
        raise InputError(
            f"{table.label} has one column ({examples([*table.header, *table.text(0)[:3]])}). "
            "A network needs a source and a target on each row. A list of regulators goes to "
            "--regulators."
        )
    is_matrix = _is_matrix(table)
    frame, notes = _from_matrix(table, direction) if is_matrix else _from_list(table)
    if direction == "reverse":
        frame["source"], frame["target"] = frame["target"], frame["source"]
    named = (frame["source"] != "") & (frame["target"] != "")
    if not named.all():
        notes.append(f"rows without a source or a target left out: {np.sum(~named):,}")
        frame = frame[named].reset_index(drop=True)
    if frame.empty:
        raise InputError(f"{table.label} holds no edges.")
    for side in ("source", "target"):
        names = frame[side].cat.remove_unused_categories()
        frame[side] = names.cat.reorder_categories(sorted(names.cat.categories))
    notes = [f"{role.capitalize()}: {note}" for note in table.notes + notes]
    return Edges(table.label, frame, is_matrix or direction is not None, table.checksum, notes)


def _from_list(table: Table) -> tuple[pd.DataFrame, list[str]]:
    source, target = table.find(SOURCES), table.find(TARGETS)
    # Simulated networks do have genes called Gene1 and TF: a header's names are in no other row.
    named = source is not None and target is not None and not _first_row_is_edge(table)
    if not named:
        table = _by_position(table)
        source, target = 0, 1
    assert source is not None and target is not None
    check_limit(table.label, len(table), "edges")
    weight, sign = table.find(WEIGHTS), table.find(SIGNS)
    others = [column for column in range(len(table.header)) if column not in (source, target)]
    if weight is None and sign is None and others and (not named or len(others) == 1):
        weight = None if column_key(table.header[others[0]]) in NOT_WEIGHTS else others[0]

    weights, signs, notes = np.ones(len(table)), np.ones(len(table), dtype=np.int8), []
    for column in (weight, sign):
        if column is None:
            continue
        if (read := _weights(table, column)) is None:
            words = examples(pc.unique(table.cells(column)).to_pylist())
            notes.append(f"column {column + 1} ({words}) holds neither weights nor signs")
        else:
            signs = signs * read[1] if column == weight or (signs >= 0).all() else signs
            weights = np.abs(weights * read[0])
    frame = {
        "source": _categories(table.cells(source)),
        "target": _categories(table.cells(target)),
        "weight": np.where(signs < 0, -weights, weights),
        "sign": signs,
    }
    score = table.find(SCORES)
    for column in others:
        name = "score" if column == score else table.header[column].lower()
        if name and name not in frame:
            frame[name] = _extra(table, column)
    return pd.DataFrame(frame), notes


def _first_row_is_edge(table: Table) -> bool:
    if any(_is_weight(name) for name in table.header[2:3]):
        return True
    return len(table.header) == 2 and any(
        pc.any(pc.equal(table.cells(column), name)).as_py()
        for column in (0, 1)
        for name in table.header
    )


def _by_position(table: Table) -> Table:
    """Put source, target and weight first in a table whose header does not name them."""
    third = table.header[2] if len(table.header) > 2 else ""
    weights_below = third and len(table) and _weights(table, 2) is not None
    has_header = weights_below and not _is_weight(third) and third.lower() not in MISSING
    has_header = has_header and not pc.any(pc.equal(table.cells(0), table.header[0])).as_py()
    if table.separator and not has_header:
        table = table.headerless()
    return _from_sif(table) if _is_sif(table) else table


def _is_weight(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or (cell.lower() in SIGN_OF and cell.lower() not in SIGNS)


def _is_sif(table: Table) -> bool:
    if len(table.header) < 3:
        return False
    relations = {word.lower() for word in pc.unique(table.cells(1)).to_pylist()} - {""}
    if relations <= SIGN_OF.keys() or ".sif" in table.label.lower():
        return True
    few = len(relations) < min(6, pc.count_distinct(table.cells(2)).as_py())
    return few and _weights(table, 2) is None


def _from_sif(table: Table) -> Table:
    """A SIF row is a source, a relation and any number of targets."""
    rows = [
        [table.cells(column).filter(pc.not_equal(table.cells(last), "")) for column in (0, last, 1)]
        for last in range(2, len(table.header))
    ]
    columns = [
        pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())
        for parts in zip(*rows, strict=True)
    ]
    return replace(table, header=["source", "target", "sign"], columns=columns)


def _weights(table: Table, column: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's weight and sign, or None if the column holds other text."""
    if pa.types.is_boolean(table.columns[column].type) or not _holds_weights(table, column):
        words = _categories(pc.utf8_lower(table.cells(column)))
        known = {**SIGN_OF, "1": 1, "+1": 1, "-1": -1, "true": 1, "false": 0}
        if not known.keys() & set(words.categories):
            return None
        signs = np.array([known.get(word, 0) for word in words.categories], dtype=np.int8)
        return np.asarray(~words.isin(["false", "0"]), dtype=float), signs[words.codes]
    weights = table.numbers(column)
    if np.isinf(weights).any():
        row = np.argmax(np.isinf(weights)) + 1
        raise InputError(f"{table.label}, row {row}, has an infinite weight. Give a finite one.")
    return np.nan_to_num(weights, nan=1.0), np.sign(np.nan_to_num(weights)).astype(np.int8)


def _holds_weights(table: Table, column: int) -> bool:
    """A lone minus is a missing value among numbers, and a sign elsewhere."""
    if not pa.types.is_string(table.columns[column].type):
        return True
    digits = pc.match_substring_regex(table.columns[column], r"\d")
    return table.is_numeric(column) and bool(pc.any(digits).as_py())


def _extra(table: Table, column: int) -> np.ndarray | pd.Categorical:
    if table.is_numeric(column):
        try:
            return table.numbers(column)
        except InputError:  # such as lists of PubMed IDs: not ours to refuse
            pass
    words = _categories(table.cells(column))
    if set(words.categories.str.lower()) <= {"true", "false"}:
        return np.asarray(words.categories.str.lower() == "true")[words.codes]
    return words


def _categories(cells: pa.ChunkedArray) -> pd.Categorical:
    return pc.dictionary_encode(cells).to_pandas().array


def _is_matrix(table: Table) -> bool:
    if table.find(["gene_short_name"]) is not None:
        return True
    width = len(table.header)
    if width < 3 or not len(table) or not all(map(table.is_numeric, range(1, min(width, 20)))):
        return False
    if table.find(SOURCES) not in (None, 0) or table.find(TARGETS) not in (None, 0):
        return False
    # A list of numeric IDs has no header, or repeats its sources.
    distinct = pc.count_distinct(table.cells(0)).as_py() == len(table)
    return width > 4 or not table.header[0] or (distinct and not _is_weight(table.header[2]))


def _from_matrix(table: Table, direction: Direction | None) -> tuple[pd.DataFrame, list[str]]:
    peaks = table.find(["gene_short_name"])
    names, peak = peaks or 0, table.find(["peak_id"])
    columns = [c for c, name in enumerate(table.header) if name and c not in (names, peak)]
    cells = []
    for column in columns:
        values = np.nan_to_num(table.numbers(column))
        cells.append((np.flatnonzero(values), values[values != 0]))
    weights = np.concatenate([values for _, values in cells])
    headers = pd.Categorical([table.header[column] for column in columns])
    frame = pd.DataFrame(
        {
            "source": _categories(table.cells(names))[np.concatenate([rows for rows, _ in cells])],
            "target": headers[np.repeat(np.arange(len(cells)), [len(rows) for rows, _ in cells])],
            "weight": weights,
            "sign": np.sign(weights).astype(np.int8),
        }
    )
    if direction is not None or frame.empty:
        return frame, []
    in_columns = peaks is not None or _regulators_in_columns(table, frame)
    if in_columns:
        frame["source"], frame["target"] = frame["target"], frame["source"]
    return frame, [f"read as a matrix with the regulators in {'columns' if in_columns else 'rows'}"]


def _regulators_in_columns(table: Table, frame: pd.DataFrame) -> bool:
    """The corner cell may say; otherwise regulators are the side with fewer names in use."""
    corner = column_key(table.header[0])
    if corner in ("tf", "regulator", "source", "target"):
        return corner == "target"
    rows, columns = frame["source"].nunique(), frame["target"].nunique()
    if max(rows, columns) < 1.25 * min(rows, columns):
        raise InputError(
            f"{table.label} is a matrix with edges in {rows:,} rows and {columns:,} columns, so "
            "either could be the regulators. Pass --prior-direction forward if they are the rows, "
            "or reverse if they are the columns."
        )
    return columns < rows
