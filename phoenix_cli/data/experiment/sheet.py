"""A sample sheet, and how its rows find their samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment import columns
from phoenix_cli.data.options import InputOptions
from phoenix_cli.data.values.expression import Expression
from phoenix_cli.data.wording import count, examples, tally
from phoenix_cli.errors import InputError


@dataclass(frozen=True)
class Sheet:
    label: str
    table: pd.DataFrame
    checksum: str = ""

    def sample_names(self) -> list[str]:
        column = columns.choose_column("", list(self.table.columns), None, "", columns.SAMPLE)
        return list(self.table.iloc[:, column or 0])


def match_rows(
    sheet: Sheet, expression: Expression, options: InputOptions
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """The sheet's rows for measured samples, each row's sample, and notes."""
    table, samples = sheet.table, list(expression.samples)
    if repeated := sorted(set(expression.samples[pd.Index(samples).duplicated()])):
        raise InputError(
            f"{expression.label} has several samples called {examples(repeated)}, which a sample "
            "sheet cannot tell apart. Give each a name of its own."
        )
    header = list(table.columns)
    named = columns.choose_column(
        sheet.label, header, options.sample_column, "--sample-column", columns.SAMPLE
    )
    names = table.iloc[:, named or 0].to_numpy()
    positions = match_samples(names, samples)
    if options.sample_column is None and not (positions >= 0).any():
        found = [match_samples(cells.to_numpy(), samples) for _, cells in table.items()]
        best = int(np.argmax([len(np.unique(each[each >= 0])) for each in found]))
        if (found[best] >= 0).any():
            names, positions = table.iloc[:, best].to_numpy(), found[best]
    timed = table.iloc[:, columns.time_columns(header) or slice(None)].ne("").any(axis=1)
    unmeasured = sorted(set(names[(positions < 0) & timed]) - {""})
    unlisted = sorted(np.delete(expression.samples, positions[positions >= 0]))
    if (unmeasured and unlisted) or not (positions >= 0).any():
        raise InputError(
            f"{sheet.label} does not match the expression data. {count(len(unmeasured), 'name')} "
            f"only in the sheet: {examples(unmeasured, 10)}. {count(len(unlisted), 'name')} "
            f"only in the data: {examples(unlisted, 10)}. Correct the names, or remove the sheet's "
            "rows for samples that were not measured."
        )
    notes = tally("Samples in the sheet that were not measured", unmeasured)
    notes += tally("Samples that the sheet does not list, left out", unlisted)
    found_rows = positions >= 0
    respelled = names[found_rows][names[found_rows] != expression.samples[positions[found_rows]]]
    notes += tally("Samples matched under another spelling", set(respelled))
    return table[found_rows].reset_index(drop=True), positions[found_rows], notes


def match_samples(names: Sequence[str] | np.ndarray, samples: Sequence[str]) -> np.ndarray:
    """The position of each name among the samples, or -1, despite R's and aligners' changes."""
    codes, distinct = pd.factorize(np.asarray(names, dtype=object))
    positions = np.full(len(distinct), -1, dtype=np.int64)
    free = np.ones(len(samples), dtype=bool)
    for key in (str, _sample_key, lambda name: _sample_key(file_stem(name))):
        wanted, open_samples = np.flatnonzero(positions < 0), np.flatnonzero(free)
        if not wanted.size or not open_samples.size:
            break
        ours = pd.Series(
            open_samples, index=[key(samples[place]) for place in open_samples.tolist()]
        )
        theirs = pd.Index([key(name) for name in distinct[wanted]])
        found = ours[~ours.index.duplicated(keep=False)].reindex(theirs, fill_value=-1).to_numpy()
        positions[wanted] = np.where(theirs.duplicated(keep=False), -1, found)
        free[positions[positions >= 0]] = False
    return positions[codes]


def file_stem(name: str) -> str:
    """A sample's name, where a counting tool wrote the path of its alignment file."""
    stem = re.sub(r"(?i)(_?Aligned|_sorted)?(\.[a-z]{3,})*\.(bam|sam|cram)$", "", name)
    return name if stem == name else re.split(r"[/\\]", stem)[-1]


def _sample_key(name: str) -> str:
    return re.sub(r"[\W_]+", ".", re.sub(r"^x(?=\d)", "", name.casefold()))
