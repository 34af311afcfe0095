"""A sample sheet, and how its rows find their samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import headers
from phoenix_cli.experiment.time_column import time_columns
from phoenix_cli.expression.matrix import Expression, distinct_names
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import count, examples, tally

_FILE_ENDING = re.compile(
    r"(?i)([_.]?Aligned|_sorted)?(\.[a-z]{3,})*\.(bam|sam|cram)$|[_.]?ReadsPerGene\.out\.tab$|"
    r"(?<=[/\\])(quant(\.genes)?\.sf|abundance\.(tsv|h5))$"
)
_TOOL_FILE = re.compile(r"(?i)|accepted_hits|sorted|alignments?|mapped|out(put)?")


@dataclass(frozen=True)
class Sheet:
    label: str
    table: pd.DataFrame  # of text, with distinct names
    checksum: str = ""

    def sample_names(self) -> list[str]:
        column = headers.choose_column("", list(self.table.columns), None, "", headers.SAMPLE)
        return list(self.table[column or self.table.columns[0]])


def match_rows(
    sheet: Sheet, expression: Expression, options: SheetOptions
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """The sheet's rows for measured samples without their names, each row's sample, and notes."""
    table, wanted = sheet.table, options.sample_column
    samples, header = distinct_names(expression.samples), list(table.columns)
    column = headers.choose_column(sheet.label, header, wanted, "--sample-column", headers.SAMPLE)
    column = column or header[0]
    positions = match_samples(table[column].to_numpy(), samples)
    if wanted is None and not (positions >= 0).any():
        found = {name: match_samples(table[name].to_numpy(), samples) for name in [column, *header]}
        column = max(found, key=lambda name: len(set(found[name]) - {-1}))
        positions = found[column]
    names, measured = table[column].to_numpy(), positions >= 0
    listed, renamed = positions[measured], samples != expression.samples
    if np.delete(renamed, listed).any():
        twice = examples(sorted(set(expression.samples[renamed])))
        raise InputError(
            f"{expression.label} has several samples called {twice}, which a sample sheet cannot "
            "tell apart. Give each a name of its own."
        )
    timed = table[time_columns(header) or header].ne("").any(axis=1)
    unmeasured = sorted(set(names[~measured & timed]) - {""})
    unlisted = sorted(np.delete(samples, listed))
    if (unmeasured and unlisted) or not measured.any():
        raise InputError(
            f"{sheet.label} does not match the expression data. {count(len(unmeasured), 'name')} "
            f"only in the sheet: {examples(unmeasured, 10)}. {count(len(unlisted), 'name')} "
            f"only in the data: {examples(unlisted, 10)}. Correct the names, or remove the sheet's "
            "rows for samples that were not measured."
        )
    notes = tally("Samples in the sheet that were not measured", unmeasured)
    notes += tally("Samples that the sheet does not list, left out", unlisted)
    respelled = names[measured][names[measured] != samples[listed]]
    notes += tally("Samples matched under another spelling", set(respelled))
    others = table[measured].drop(columns=[] if column in time_columns(header) else column)
    return others.reset_index(drop=True), listed, notes


def match_samples(
    names: Sequence[str] | np.ndarray, samples: Sequence[str] | np.ndarray
) -> np.ndarray:
    """The position of each name among the samples, or -1, despite R's and aligners' changes."""
    codes, distinct = pd.factorize(np.asarray(names, dtype=object))
    positions = np.full(len(distinct), -1, dtype=np.int64)
    free = np.ones(len(samples), dtype=bool)
    for key in (str, _sample_key, lambda name: _sample_key(file_stem(name)), _folder_key):
        wanted, open_samples = np.flatnonzero(positions < 0), np.flatnonzero(free)
        if not wanted.size or not open_samples.size:
            break
        ours = pd.Series(open_samples, [key(samples[place]) for place in open_samples.tolist()])
        theirs = pd.Index([key(name) for name in distinct[wanted]])
        found = ours[~ours.index.duplicated(keep=False)].reindex(theirs, fill_value=-1).to_numpy()
        positions[wanted] = np.where(theirs.duplicated(keep=False), -1, found)
        free[positions[positions >= 0]] = False
    return positions[codes]


def file_stem(name: str) -> str:
    """A sample's name, where a tool wrote the path of its file: the file's, else its folder's."""
    stem = _FILE_ENDING.sub("", name)
    if stem == name:
        return name
    *folders, last = re.split(r"[/\\]", stem)
    return last if not folders or not _TOOL_FILE.fullmatch(last) else folders[-1]


def _folder_key(name: str) -> str:
    return _sample_key(re.split(r"[/\\]", name)[-2:][0])


def _sample_key(name: str) -> str:
    return re.sub(r"[\W_]+", ".", re.sub(r"^x(?=\d)", "", name.casefold()))
