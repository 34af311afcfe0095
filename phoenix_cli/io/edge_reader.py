"""Networks in the layouts that other tools write: lists, SIF, regulons and matrices."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.errors import InputError, check_limit
from phoenix_cli.genes.names import NameIndex, column_key
from phoenix_cli.genes.prior import EVIDENCE, FROM_EXPRESSION, Edges
from phoenix_cli.io import edge_columns
from phoenix_cli.io.edge_columns import FLAGS, SCORES, SIGN_OF, holds_digits, side_of
from phoenix_cli.io.gene_reader import sets_of_content
from phoenix_cli.io.source import Content, is_path, read_content
from phoenix_cli.io.tables import Table, read_table, table_of_content, table_of_frame
from phoenix_cli.options.declaration import Source
from phoenix_cli.options.input_files import Direction
from phoenix_cli.wording import examples, tally


def read_network(source: Source, role: str) -> Table:
    """A list of edges or a matrix, whose columns `edges_of` then understands."""
    if not is_path(source):
        return read_table(source, role)
    content = read_content(source, role, "edges")
    if b"TargetGenes" in content.data[:1000] and b"[(" in content.data:
        return _of_pairs(content, _pyscenic_regulons(content))
    if not re.search(r"(?i)\.gm[tx](\.gz)?$", str(source)):
        table = table_of_content(content, "edges")
        if not _lists_regulons(table):
            return table
    sets = sets_of_content(content).items()
    return _of_pairs(content, [(name, gene, "") for name, genes in sets for gene in genes])


def edges_of(
    table: Table,
    role: str,
    index: NameIndex | None = None,
    columns: str | Sequence[str] | None = None,
    direction: Direction | None = None,
    option: str = "--prior-columns",
    *,
    ranked: bool = False,
) -> Edges:
    """`index` has the measured genes, and `option` is the one that gives `columns`."""
    if table.width < 2:
        raise InputError(
            f"{table.label} has one column ({examples([*table.header, *table.text(0)[:3]])}). "
            "A network needs a source and a target on each row. A list of regulators goes to "
            "--regulators."
        )
    is_matrix = columns is None and _is_matrix(table)
    if is_matrix:
        frame, notes = _from_matrix(table, direction)
    else:
        check_limit(table.label, len(table), "edges")
        by_name = columns is not None and not re.fullmatch(r"[\d,\s()\[\]']+", str(columns))
        table = table if by_name or edge_columns.has_header(table) else table.headerless()
        if not len(table):
            raise InputError(f"{table.label} has a header and no edges.")
        if columns is None:
            table = _from_sif(table) if _is_sif(table) else table
            chosen = edge_columns.find_columns(table, index, option, ranked=ranked)
        else:
            chosen = edge_columns.named_edge_columns(table, columns, option)
        frame, notes = _from_list(table, chosen, by_flags=columns is None)
        if table.width > 3 and not ranked:
            used = [table.title(column) for column in vars(chosen).values() if column is not None]
            notes.append(f"read from the columns {', '.join(used)}; {option} overrides this")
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
    settled = is_matrix or direction is not None or columns is not None
    inferred = not is_matrix and table.find(edge_columns.INFERRED) is not None
    joined = [
        name for name in frame.columns if name.startswith(EVIDENCE) and frame[name].dtype == float
    ]
    inferred |= any(name.endswith(FROM_EXPRESSION) for name in joined)
    joined = joined if len(joined) > 1 and columns is None else []
    named_ids = {} if ranked else _gene_names(table)
    return Edges(table.label, frame, settled, table.checksum, notes, inferred, joined, named_ids)


def _gene_names(table: Table) -> dict[str, str]:
    """Return the name of each ID that has one, as `phoenix prior` writes them."""
    found: dict[str, str] = {}
    for side in ("source", "target"):
        ids, names = table.find([side]), table.find([f"{side}_name"])
        if ids is not None and names is not None:
            both = pa.table({"id": table.cells(ids), "name": table.cells(names)})
            pairs = both.group_by(["id", "name"], use_threads=False).aggregate([]).to_pylist()
            found |= {pair["id"]: pair["name"] for pair in pairs if pair["name"]}
    return found


def _pyscenic_regulons(content: Content) -> list[tuple[str, str, str]]:
    """`pyscenic ctx` writes a row per motif, with its targets as a Python list of pairs."""
    return [
        (re.split(r"[,;\t]", line)[0].strip('"'), gene, "-" if "repressing" in line else "+")
        for line in content.utf8().decode().splitlines()
        for gene in re.findall(r"\((?:np\.str_\()?'([^']+)'\)?, ", line)
    ]


def _lists_regulons(table: Table) -> bool:
    """Rows of uneven length with a regulator and then its targets, as in a GMT file."""
    if table.width < 5 or not table.separator or any(map(side_of, table.header)):
        return False
    if _is_sif(table.headerless()):
        return False
    uneven = "" in table.header or "" in table.text(table.width - 1)
    return uneven and not any(edge_columns.holds_weights(table, column) for column in (2, 3))


def _of_pairs(content: Content, rows: list[tuple[str, str, str]]) -> Table:
    frame = pd.DataFrame(rows, columns=["source", "target", "sign"])
    marks = frame["source"].str.extract(r"^(.+?) ?\(([+-])\)$")  # pySCENIC's names, such as MYC(+)
    frame["source"] = marks[0].fillna(frame["source"])
    frame["sign"] = marks[1].fillna(frame["sign"])
    if not frame["sign"].any():
        del frame["sign"]
    notes = ["read as a list of targets per regulator"]
    return replace(table_of_frame(frame, content.label), checksum=content.checksum, notes=notes)


def _is_sif(table: Table) -> bool:
    """A SIF row is a source, a relation and any number of targets. There is no header."""
    if table.width < 3 or any(table.header):
        return False
    relations = {word.lower() for word in pc.unique(table.cells(1)).to_pylist()} - {""}
    if relations <= SIGN_OF.keys() or ".sif" in table.label.lower():
        return True
    few = len(relations) < min(6, pc.count_distinct(table.cells(2)).as_py(), len(table) / 2)
    return few and not edge_columns.holds_weights(table, 2)


def _from_sif(table: Table) -> Table:
    rows = [
        [table.cells(column).filter(pc.not_equal(table.cells(last), "")) for column in (0, last, 1)]
        for last in range(2, table.width)
    ]
    columns = [
        pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())
        for parts in zip(*rows, strict=True)
    ]
    return replace(table, header=["source", "target", "sign"], columns=columns)


def _from_list(
    table: Table, chosen: edge_columns.EdgeColumns, *, by_flags: bool
) -> tuple[pd.DataFrame, list[str]]:
    weights, signs, notes = np.ones(len(table)), np.ones(len(table), dtype=np.int8), []
    for column in dict.fromkeys((chosen.weight, chosen.sign)):  # one column may be both
        if column is not None:
            sizes, found = _weights(table, column)
            if column == chosen.weight or (signs >= 0).all():
                signs = signs * found
            else:  # a signed weight has no way to say that a sign is unknown
                signs = np.where((signs > 0) & (found == 0), found, signs)
            # Beside a weight, a sign of 0 is only unknown.
            if column == chosen.weight or chosen.weight is None:
                weights = np.abs(sizes)
    if by_flags and chosen.sign is None and (flagged := _flagged_signs(table)) is not None:
        signs, notes = flagged, ["signs were read from its flags for stimulation and inhibition"]
    frame = {
        "source": _categories(table.cells(chosen.source)),
        "target": _categories(table.cells(chosen.target)),
        "weight": np.where(signs < 0, -weights, weights),
        "sign": signs,
    }
    others = table.other_columns(chosen.source, chosen.target)
    score = table.select(others).find(SCORES)
    for column in others:
        name = table.title(column).lower()
        if name not in frame:
            frame[name] = _extra(table, column)
        if score is not None and column == others[score] and holds_digits(table, column):
            frame["score"] = frame[name]
    if table.width == 3:  # of a wider table, the columns in use are named instead
        unused = (table.title(c) for c in others if c not in (chosen.weight, chosen.sign))
        notes += tally("columns not used", unused)
    return pd.DataFrame(frame), notes


def _flagged_signs(table: Table) -> np.ndarray | None:
    """OmniPath's flags, or the paper's one. Of both or neither, a row's consensus decides."""
    signs = None
    if (only := table.find(["activation"])) is not None and edge_columns.is_flag(table, only):
        return (2 * _weights(table, only)[1] - 1).astype(np.int8)
    for names in FLAGS:
        up, down = (table.find([name]) for name in names)
        if up is not None and down is not None:
            found = (_weights(table, up)[1] - _weights(table, down)[1]).astype(np.int8)
            signs = found if signs is None else np.where(signs == 0, found, signs)
    return signs


def _weights(table: Table, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight and sign, from numbers or from words."""
    if not holds_digits(table, column):
        words = _categories(pc.utf8_lower(table.cells(column)))
        known = {**SIGN_OF, "1": 1, "+1": 1, "-1": -1, "true": 1, "false": 0}
        if not known.keys() & set(words.categories):
            raise InputError(
                f"{table.label} has neither weights nor signs in the column "
                f"{table.title(column)}: it holds {examples(words.categories)}."
            )
        signs = np.array([known.get(word, 0) for word in words.categories], dtype=np.int8)
        return np.asarray(~words.isin(["false", "0"]), dtype=float), signs[words.codes]
    weights = table.numbers(column)
    if np.isinf(weights).any():
        row = np.argmax(np.isinf(weights)) + 1
        raise InputError(f"{table.label}, row {row}, has an infinite weight. Give a finite one.")
    return np.nan_to_num(weights, nan=1.0), np.sign(np.nan_to_num(weights)).astype(np.int8)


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
    width = table.width
    if width < 3 or not len(table) or not all(map(table.is_numeric, range(1, min(width, 20)))):
        return False
    if table.find(["source", "target", "tf", "regulator", "gene", "gene2"]) not in (None, 0):
        return False
    if width > 4 or not table.header[0]:
        return True
    # A list of numeric IDs has no header, or repeats its sources.
    distinct = pc.count_distinct(table.cells(0)).as_py() == len(table)
    return distinct and not edge_columns.is_weight(table.header[2])


def _from_matrix(table: Table, direction: Direction | None) -> tuple[pd.DataFrame, list[str]]:
    peak_genes = table.find(["gene_short_name"])  # CellOracle has a row for each peak
    names, peak = peak_genes or 0, table.find(["peak_id"])
    columns = [c for c, name in enumerate(table.header) if name and c not in (names, peak)]
    rows, nonzero = [], []
    for column in columns:
        values = np.nan_to_num(table.numbers(column))
        rows.append(np.flatnonzero(values))
        nonzero.append(values[rows[-1]])
    weights = np.concatenate(nonzero)
    sources = _categories(table.cells(names))[np.concatenate(rows)]
    targets = pd.Categorical([table.header[c] for c in columns]).repeat(list(map(len, rows)))
    signs = np.sign(weights).astype(np.int8)
    frame = pd.DataFrame({"source": sources, "target": targets, "weight": weights, "sign": signs})
    if direction is not None or frame.empty:
        return frame, []
    in_columns = peak_genes is not None or _regulators_in_columns(table, frame)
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
