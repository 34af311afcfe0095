"""Lists, sets, maps and scores of genes."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.expression.matrix import GENE_COLUMNS, SUMMARY_ROW, SYMBOL_COLUMNS
from phoenix_cli.genes.names import MISSING, NameIndex, add_aliases, column_key, words_of
from phoenix_cli.io.delimited import NUMBER, split_line
from phoenix_cli.io.source import Content, is_path, read_content
from phoenix_cli.io.tables import Table, read_table, table_of_content
from phoenix_cli.options.declaration import GeneList, Source
from phoenix_cli.wording import examples, tally

NAME_KEYS = {column_key(name) for name in (*GENE_COLUMNS, *SYMBOL_COLUMNS)}
LIST_HEADERS = NAME_KEYS | {"regulator", "source", "tf", "tfs"}
SCORE_COLUMNS = ("influence", "activity_change", "log2_fold_change", "score", "logFC", "change")


@dataclass(frozen=True)
class GeneScores:
    genes: tuple[str, ...]  # distinct and sorted
    values: np.ndarray  # float64, finite
    column: str
    aliases: dict[str, list[str]]
    notes: list[str]
    rows: pd.DataFrame | None = None  # of a result of `perturb`: regulator, gene, value
    movers_only: bool = False  # it leaves out the genes that do not move
    unscored: tuple[str, ...] = ()  # the rest of the background


def are_genes(names: np.ndarray) -> np.ndarray:
    """Blanks and the counting tools' summaries, such as `__no_feature`, are not."""
    return np.array([bool(name) and not SUMMARY_ROW.fullmatch(name) for name in names], bool)


def read_gene_list(genes: GeneList, role: str) -> list[str]:
    """Distinct names, from text with commas, a file's first column, or a sequence."""
    if names_a_file(genes):
        lines = _lines(read_content(genes, role))
        rows = [re.split(r"[\t,;]", line.replace('"', "")) for line in lines]
        names = rows[0] if len(rows) == 1 else [row[0] for row in rows]
        if len(rows) > 1 and column_key(names[0]) in LIST_HEADERS:
            del names[0]
    else:
        listed: Source = genes.split(",") if isinstance(genes, str) else genes
        names = [str(name) for name in listed]
    distinct = list(dict.fromkeys(name.strip() for name in names if name.strip()))
    if not distinct:
        raise InputError(f"The {role} names no gene.")
    return distinct


def names_a_file(text: GeneList | None) -> bool:
    if not isinstance(text, str):
        return is_path(text)
    # os.path, because a long list of names is too long a path for pathlib.
    exists = os.path.exists(text) and not os.path.isdir(text)  # noqa: PTH110, PTH112
    return exists or bool(re.search(r"(?i)\.(txt|tsv|csv|gz|list)$", text))


def read_gene_sets(source: Source) -> dict[str, list[str]]:
    """A GMT or GMX file, or a mapping from each set's name to its genes."""
    if isinstance(source, Mapping):
        return {str(name): [str(gene) for gene in genes] for name, genes in source.items()}
    return sets_of_content(read_content(source, "gene set file"))


def sets_of_content(content: Content) -> dict[str, list[str]]:
    """Each row, or in GMX each column, has a name, perhaps a description, and then the genes."""
    lines = _lines(content)
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    if separator == "\t":  # tabs need no quoting, and a description may hold a lone quotation mark
        rows = [[cell.strip(' "') for cell in line.split("\t")] for line in lines]
    else:
        rows = [split_line(line, separator) for line in lines]
    if _sets_are_columns(rows, content.label):
        rows = [list(column) for column in zip_longest(*rows, fillvalue="")]
    rows = [row for row in rows if row[0] and any(row[1:])]
    described = 2 * sum(map(_is_described, rows)) >= len(rows)
    sets: dict[str, list[str]] = {}
    for row in rows:
        if genes := list(filter(None, row[2 if described or _is_described(row) else 1 :])):
            sets.setdefault(row[0], []).extend(genes)
    if not sets:
        raise InputError(
            f"{content.label} holds no gene set. Each row of a GMT file has a name, a description "
            "and then the genes, separated by tabs."
        )
    return sets


def _is_described(row: list[str]) -> bool:
    """Whether a set's second cell can be no member. A description that is kept matches no gene."""
    name, second, *genes = row
    size = str(sum(map(bool, genes)))
    repeats = (size, name, *re.split(r"[\W_]+", name))
    return second.lower() in MISSING or second in repeats or bool(re.search(r"[\s:]", second))


def _sets_are_columns(rows: list[list[str]], label: str) -> bool:
    """By the file's name; else by a row of descriptions, or by the gaps that short sets leave."""
    if extension := re.search(r"(?i)\.gm([tx])(\.gz)?$", label):
        return extension[1].lower() == "x"
    if len(rows) < 3 or not all(rows[0]) or any(len(row) > len(rows[0]) for row in rows):
        return False
    described = all(_is_described(list(pair)) for pair in zip(rows[0], rows[1], strict=False))
    blanks = ((row, place) for row in rows for place, cell in enumerate(row) if not cell)
    return described or any(place != 1 and any(row[place:]) for row, place in blanks)


def read_gene_map(source: Source) -> tuple[list[tuple[str, str]], str]:
    """Pairs of names for one gene, and the file's checksum."""
    if is_path(source):
        content = read_content(source, "gene map")
        if pairs := _gtf_pairs(content.data):
            return pairs, content.checksum
        table = table_of_content(content)
    else:
        table = read_table(source, "gene map")
    if table.width < 2:
        raise InputError(f"{table.label} has one column. Give two, such as Ensembl ID and symbol.")
    first, second = table.find(GENE_COLUMNS), table.find(SYMBOL_COLUMNS)
    if first is None or second is None:
        first, second = 0, 1
        table = table.headerless() if table.separator else table
    rows = zip(table.text(first), table.text(second), strict=True)
    return [row for row in rows if all(row)], table.checksum


def _gtf_pairs(data: bytes) -> list[tuple[str, str]]:
    found = set(re.findall(rb'gene_id "([^"]+)"[^\n]*?gene_name "([^"]+)"', data))
    return sorted((gene.decode("latin-1"), name.decode("latin-1")) for gene, name in found)


def read_scores(
    source: Source, column: str | None, known: NameIndex | None = None, by_regulator: bool = False
) -> GeneScores:
    """The genes are in the column with the usual name, unless only another matches the `known`.

    `by_regulator` keeps the rows of a table that has a score for each regulator and gene.
    """
    table = read_table(source, "score table")
    if table.width == 2 and NUMBER.fullmatch(table.header[1]) and table.separator:
        table = table.headerless()
    names = table.find(GENE_COLUMNS) or 0
    symbols = table.find(SYMBOL_COLUMNS)
    if known and not any(table.genes_in(c, known)[0] for c in (names, symbols or names)):
        texts = [names, *(c for c in range(table.width) if not table.is_numeric(c))]
        names = max(texts, key=lambda column: table.genes_in(column, known))
    chosen = _score_column(table, names, column)
    genes, values = table.text(names), table.numbers(chosen)
    if np.isinf(values).any():
        raise InputError(
            f"{table.label} has an infinite score for {examples(genes[np.isinf(values)])}. "
            "Give a finite score, or leave the cell blank."
        )
    scored = ~np.isnan(values) & are_genes(genes)
    if not scored.any():
        raise InputError(f"{table.label} has no score in the column {table.header[chosen]}.")
    grouped = pd.Series(values[scored]).groupby(genes[scored])
    means, rows = grouped.mean(), grouped.size()
    distinct = tuple(means.index)
    pairs = [] if symbols is None else zip(genes, table.text(symbols), strict=True)
    aliases = add_aliases(distinct, None, dict.fromkeys(pairs))
    notes = [*table.notes, *tally("Rows without a gene or a score, left out", genes[~scored])]
    scores = GeneScores(distinct, means.to_numpy(), table.header[chosen] or "score", aliases, notes)
    if by_regulator and (regulators := table.find(["regulator"])) not in (None, names):
        each = pd.DataFrame({"regulator": table.text(regulators), "gene": genes, "value": values})
        if (modes := table.find(["mode"])) is not None and len(set(table.text(modes))) > 1:
            each["regulator"] += ":" + table.text(modes)
        return replace(scores, rows=each[scored], movers_only=_lists_movers(table))
    averaged = tally("Genes on several rows, whose scores were averaged", rows.index[rows > 1])
    return replace(scores, notes=notes + averaged)


def holds_p_values(values: np.ndarray, column: str) -> bool:
    """Whether the smallest of these scores are the best."""
    name = "".join(filter(str.isalpha, column.lower()))
    named = name in ("p", "padj", "fdr") or name.startswith(("pval", "adjp", "qval"))
    return bool(named and values.min() >= 0 and values.max() <= 1)


def _lists_movers(table: Table) -> bool:
    """Whether hardly any interval holds 0, which among all genes most would."""
    lower, upper = table.find(["lower"]), table.find(["upper"])
    if lower is None or upper is None:
        return False
    return bool(np.mean(table.numbers(lower) * table.numbers(upper) > 0) > 0.99)


def _score_column(table: Table, names: int, wanted: str | None) -> int:
    chosen = table.find(SCORE_COLUMNS) if wanted is None else table.column(wanted, "--score-column")
    if chosen is not None:
        return chosen
    numeric = [c for c in table.other_columns(names) if table.is_numeric(c)]
    if len(numeric) != 1 or "rank" in words_of(table.header[numeric[0]]):
        raise InputError(
            f"{table.label} needs a column of genes and one of scores. It has numbers in: "
            f"{examples((table.header[c] for c in numeric), 12)}. Choose with --score-column."
        )
    return numeric[0]


def _lines(content: Content) -> list[str]:
    lines = content.utf8().decode().splitlines()
    return [line for line in lines if line.strip() and not line.startswith("#")]
