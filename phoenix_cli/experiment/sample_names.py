"""Read a sample sheet out of names such as 2.5, rep1_15min, ko_2h_r3 and control_1."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.sheet import file_stem
from phoenix_cli.experiment.times import PREFIX_PATTERN, UNIT_PATTERN
from phoenix_cli.wording import examples

_NUMBER = r"(?:(?<![^\s_t])-)?\d+(?:[.p]\d+)?(?:e[-+]\d+)?"
_START, _END = r"(?<![a-z\d])(?<!\d\.)", r"(?![a-z\d])"
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"^[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?$",
        rf"{_START}(t_?)?(\d+h\d+m(in)?|{_NUMBER}[ _]?({UNIT_PATTERN}))(?={_END}|r(ep)?\d)",
        rf"{_START}({PREFIX_PATTERN})[ _=-]?{_NUMBER}(?={_END}|r(ep)?\d)",
        rf"(?<=[a-z]){_NUMBER}(min|hr?s?|days?){_END}",
        rf"{_START}{_NUMBER}{_END}",
    )
]
_PREFIXED, _BARE = 2, 4  # places in _PATTERNS, which runs from the surest reading to the least
_REPLICATE_WORD = (
    "r|rep|repl|replicate|br|biorep|s|series|traj|trajectory|run|batch|exp|culture|donor|d|"
    "patient|p|subject|mouse|m|animal"
)
_REPLICATE = re.compile(rf"(?i:{_REPLICATE_WORD})?\d+|(?i:rep|donor|patient|mouse)[A-Z]")
_ID = re.compile(r"(?i)(gsm|[sed]r[rx]|sample|lib)\d+")
_NUMBERED = re.compile(rf"(.*?[^\W_])(?:[\s_.-]+(?i:{_REPLICATE_WORD})?[\s_.-]?|(?i:rep)?)(\d+)")
_WORD = re.compile(r"[^\s_.,;:/()-]+")
DRAFT_ROWS = 40


@dataclass(frozen=True)
class _Parts:
    time: str
    before: list[str]
    after: list[str]
    bare: bool  # the time is a number that nothing marks as one

    @property
    def words(self) -> list[str]:
        """All but the time and any accession numbers."""
        return [word for word in self.before + self.after if not _ID.fullmatch(word)]


class _Unclear(Exception):
    """Why the names cannot be read."""


def name_holds_time(name: str) -> bool:
    """Whether a name has a time that is marked as one."""
    return any(pattern.search(name) for pattern in _PATTERNS[1:3])


def times_in(names: Sequence[str]) -> dict[str, str]:
    """The `2h` of `wt_2h`, by name. `D3` or `T3` may be a donor or tumour, unless there is a 0."""
    found = {
        name: match.group()
        for pattern in _PATTERNS[_PREFIXED:0:-1]
        for name in names
        if (match := pattern.search(name))
    }
    short = {name for name, time in found.items() if re.fullmatch(r"(?i)[a-z][ _=-]?\d+", time)}
    from_zero = any(not re.search("[1-9]", found[name]) for name in short)
    return {name: time for name, time in found.items() if from_zero or name not in short}


def without_time(name: str) -> str | None:
    """`wt` for `wt_2h` and `wt_2h_r1`; None if the name holds no time."""
    try:
        words = _split(name).words
    except _Unclear:
        return None
    return "_".join([word for word in words if not _REPLICATE.fullmatch(word)] or words)


def sheet_from_names(label: str, samples: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    """Columns `time` and `condition`, and `trajectory` or `replicate`, a row for each name.

    Names that only number the replicates of several conditions give no `time`.

    A label before the time (rep1_15min) is a trajectory. One after it (15min_rep1) may only number
    that time's replicates, so it is left to the data to show whether they are paired.
    """
    try:
        parts = [_split(name) for name in names]
        sheet = _labels(parts)
        _check_renamed_repeats(parts, names)
        _check_split_decimals(parts, names)
        _check_bare_numbers(parts, names)
    except _Unclear as reason:
        if (end_points := _numbered_replicates(names)) is not None:
            return end_points
        raise InputError(
            f"{label} needs a sample sheet, because {reason}. The order of the columns is never "
            "taken as time. Fill in this draft and pass it with --samples. End points need only "
            "the condition, and a time course only the time; a trajectory is the culture or "
            f"patient followed through time.\n\n{_draft(samples)}"
        ) from None
    return sheet


def _numbered_replicates(names: Sequence[str]) -> pd.DataFrame | None:
    """For control_1, control_2, treated_1: the numbers count from 1, in each arm or across all."""
    stems = [file_stem(name) for name in names]
    matches = [match for stem in stems if (match := _NUMBERED.fullmatch(stem))]
    if len(matches) < len(names) or len(set(times_in(stems).values())) > 1:
        return None
    sheet = pd.DataFrame([match.groups() for match in matches], columns=["condition", "replicate"])
    numbers, arms = set(sheet["replicate"].astype(int)), set(sheet["condition"])
    counted = numbers == set(range(1, len(numbers) + 1))
    generic = any(_ID.fullmatch(f"{arm}1") or arm.isdigit() for arm in arms)
    return sheet if counted and not generic and 1 < len(arms) < len(names) else None


def _split(name: str) -> _Parts:
    text = re.sub(r"^X(?=\d)", "", file_stem(name))  # R puts an X before a leading digit
    text = re.sub(r"(?i)(?<![a-z])(rep|replicate|donor|patient)[ _.-](?=\d)", r"\1", text)
    for rank, pattern in enumerate(_PATTERNS):
        matches = list(pattern.finditer(text))
        if len(matches) > 1:
            options = " or ".join(match.group() for match in matches)
            raise _Unclear(f"the time of the sample {name} could be {options}")
        if matches:
            start, end = matches[0].span()
            before, after = _WORD.findall(text[:start]), _WORD.findall(text[end:])
            if rank == _PREFIXED and "0" in after:  # D1_0, D1_5: a donor, and then the time?
                raise _Unclear(f"the time of the sample {name} could be {matches[0].group()} or 0")
            return _Parts(matches[0].group(), before, after, rank == _BARE)
    raise _Unclear(f"the name of the sample '{name}' holds no time")


def _labels(parts: list[_Parts]) -> pd.DataFrame:
    columns: dict[str, list[str]] = defaultdict(list)
    for part in parts:
        early = [word for word in part.before if _REPLICATE.fullmatch(word)]
        late = [w for w in part.after if _REPLICATE.fullmatch(w) or re.fullmatch("[A-Za-z]", w)]
        columns["time"].append(part.time)
        columns["trajectory"].append("_".join(early))
        columns["replicate"].append("_".join(late))
        columns["condition"].append("_".join(w for w in part.words if w not in early + late))
    sheet = pd.DataFrame(columns)
    if sheet["condition"].nunique() > 1 and sheet["condition"].str.len().max() == 1:
        letters = examples(sheet["condition"].unique())
        raise _Unclear(f"{letters} in the samples' names may be conditions or replicates")
    varies = sheet.nunique() > 1
    varies["replicate"] &= not varies["trajectory"]
    return sheet[[name for name in sheet.columns if name == "time" or varies[name]]]


def _check_renamed_repeats(parts: list[_Parts], names: Sequence[str]) -> None:
    """0, 0.1, 0.2, 5, 5.1, 5.2 may be a header 0, 0, 0, 5, 5, 5 that was made unique."""
    suffixes = defaultdict(list)
    for time in {part.time for part in parts}:
        if not (match := re.fullmatch(r"(\d+)(?:\.([1-8]))?", time)):
            return
        suffixes[match[1]].append(int(match[2] or 0))
    counted = all(sorted(found) == list(range(len(found))) for found in suffixes.values())
    if counted and sum(len(found) > 1 for found in suffixes.values()) > 1:
        raise _Unclear(
            f"the names {examples(names)} may be times, or repeats of one time that R or pandas "
            "has numbered"
        )


def _check_split_decimals(parts: list[_Parts], names: Sequence[str]) -> None:
    """Beside wt_1h, the time of wt_0_5h may be 0.5h."""
    series = {tuple(part.before) for part in parts}
    for name, part in zip(names, parts, strict=True):
        if part.before and part.before[-1].isdigit() and tuple(part.before[:-1]) in series:
            raise _Unclear(f"the time of the sample {name} may have a decimal part")


def _check_bare_numbers(parts: list[_Parts], names: Sequence[str]) -> None:
    bare = [part for part in parts if part.bare]
    if not bare:
        return
    numbers = np.unique([float(part.time.lower().replace("p", ".")) for part in bare])
    counts_samples = len({part.time for part in parts}) == len(parts) or numbers[0] == 1
    generic = any(re.match(r"(?i)sample|cell|col|lib", word) for word in bare[0].before)
    evenly = (np.diff(numbers) == 1).all()
    if (numbers[0] != 0 and (evenly or counts_samples)) or generic:
        raise _Unclear(f"the numbers in {examples(names)} may count samples and not time")


def _draft(samples: Sequence[str]) -> str:
    columns = {"sample": samples[:DRAFT_ROWS], "time": "", "trajectory": "", "condition": ""}
    draft = pd.DataFrame(columns)
    more = len(samples) - DRAFT_ROWS
    return (draft.to_csv(index=False) + f"(and {more:,} more)" * (more > 0)).strip()
