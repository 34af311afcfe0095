"""A column of a sheet as clean labels, "" where there is none, and the labels of controls."""

import re
from unicodedata import normalize

import numpy as np
import pandas as pd

from phoenix_cli.experiment.headers import kind_of
from phoenix_cli.genes.names import MISSING

MOST_LEVELS = 5000  # a column with more names or measures single cells
CONTROL = re.compile(
    r"(?i)control|ctrl|untreated|unstim(ulated)?|uninfected|mock|vehicle|dmso|none|baseline|-|"
    r"0(\.0*)? ?[a-zµμ/]*"
)
_NOTHING = re.compile(r"(?i)no|none|false|normal|-|0.*")
# The words that mark a reference arm, the closest kind of control first: the same handling without
# the agent, no treatment at all, and cells that were not altered.
_CONTROL_WORDS = [
    re.compile(words, re.IGNORECASE)
    for words in (
        "veh(icle)?|dmso|pbs|etoh|saline|bsa|placebo|sham|mock",
        r"controls?|ctrl?|ctl|cntrl|con|un(tr?|trt|treated)|ut|nt|na[iï]ve|norm(oxia|oxic)?|basal|"
        r"baseline|resting|un(stim(ulated)?|infected|induced|exposed)|non?treat(ed|ment)",
        "wt|wildtype|parental|healthy|normal|ev|emptyvector|ntc|scr(ambled?)?|nontargeting|"
        "s[gih](ctrl?|control|ntc?|nc|neg|scr(ambled?)?|luc|e?gfp|lacz)",
    )
]


def control_rank(word: str) -> int:
    """Return 0 for a word that is no control's, and otherwise its kind, from 1."""
    kinds = (kind for kind, words in enumerate(_CONTROL_WORDS, 1) if words.fullmatch(word))
    return next(kinds, 2 if CONTROL.fullmatch(word) or word.lower() in ("no", "false") else 0)


def has_a_control(labels: pd.Series) -> bool:
    """`no`, `none` and `0` also answer questions that have nothing to do with the design."""
    names = labels.unique()
    return "" not in names and any(control_rank(n) and not _NOTHING.fullmatch(n) for n in names)


def numbers_in(labels: pd.Series) -> pd.Series | None:
    try:
        return labels.mask(labels == "", "nan").astype(float)
    except ValueError:
        return None


def text_of(cells: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    texts = np.array([*(str(cell).strip() for cell in distinct), ""], dtype=object)
    return pd.Series(texts[codes], cells.index, dtype=object)


def labels_of(cells: pd.Series) -> pd.Series:
    text = text_of(cells)
    # "none" and "-" are usual names for the untreated condition.
    missing = [label for label in text.unique() if label.lower() in MISSING - {"none", "-"}]
    return text.mask(text.isin(missing), "")


def label_table(table: pd.DataFrame, *, as_typed: bool) -> tuple[pd.DataFrame, list[str]]:
    """The columns that have few enough distinct cells to be labels, and notes."""
    columns, notes = {}, []
    for name in table.columns:
        cells, kind = table[name], kind_of(name)
        if kind in (None, "quality") and cells.nunique() > MOST_LEVELS:
            continue
        if kind and not as_typed:
            cells, more = filled_down(cells, name)
            notes += more
        labels = labels_of(cells)
        exact = as_typed or kind in ("trajectory", "quality")
        columns[name] = labels if exact else one_spelling(labels)
    return pd.DataFrame(columns, table.index), notes


def joined(table: pd.DataFrame) -> pd.Series:
    """Each row's labels, with underscores between them."""
    labels = pd.Series("", table.index, dtype=object)
    for _, more in table.items():
        labels += ("_" + more).where(more != "", "")
    return labels.str.removeprefix("_")


def one_spelling(labels: pd.Series) -> pd.Series:
    """WT and wt, or 10 and 10.0, are one label, which is spelt as it most often is."""
    counts = labels.value_counts().sort_index(ascending=False).sort_values(kind="stable")
    keys = {
        label: re.sub(r"^(\d+)\.0+$", r"\1", normalize("NFKC", label).casefold()).rstrip(".")
        for label in counts.index
    }
    chosen = {key: label for label, key in keys.items()}
    return labels.map({label: chosen[key] for label, key in keys.items()})


def filled_down(cells: pd.Series, name: str) -> tuple[pd.Series, list[str]]:
    """Fill the blanks of a column that gives each label once, at the top of its rows."""
    if not pd.api.types.is_string_dtype(cells.dtype) or len(cells) < 4:
        return cells, []
    given = cells[cells != ""]
    heads_rows = (cells.shift(-1) == "")[given.index].mean() > 0.5
    if cells.iloc[0] == "" or len(given) < 2 or not heads_rows or (given == given.shift()).any():
        return cells, []
    note = f"Blank cells in the column {name} were read as 'as above': {len(cells) - len(given):,}"
    return given.reindex(cells.index, method="ffill"), [note]


def varies_within(values: pd.Series, groups: pd.Series) -> bool:
    """Whether any group holds more than one distinct value."""
    return bool(values.groupby(groups, observed=True).nunique().max() > 1)


def places_of(*columns: pd.Series | pd.DataFrame) -> pd.Series:
    """A number for each distinct row of these columns."""
    frame = pd.concat([pd.DataFrame(each) for each in columns], axis="columns", ignore_index=True)
    return frame.groupby(list(frame.columns), sort=False, dropna=False).ngroup()
