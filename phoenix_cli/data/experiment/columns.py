"""Which column of a sample sheet, or of a file's own annotations, plays which part."""

import re
from collections.abc import Sequence

from phoenix_cli.data.experiment.times import unit_of
from phoenix_cli.data.genes.names import column_key
from phoenix_cli.data.options import InputOptions
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError

SAMPLE = ("sample", "sample_id", "sample_name", "samples", "cell", "cell_id", "barcode")
TRAJECTORY = ("trajectory",)
DONOR = ("donor", "donor_id", "patient", "patient_id", "individual")
CONDITION = ("condition", "lineage")
LIKE_CONDITION = ("treatment", "genotype", "strain", "branch")

_USUAL_TIME = re.compile(r"time(point)?s?|(dpt|palantir|monocle3?|sling(shot)?)?pseudotime")
_TIME_WITH_UNIT = re.compile(r"time(?:point)?s?(?:in)?(\w+)")
_OTHER_TIME = re.compile(r".*pseudotime.*|latenttime")
_LINEAGE_TIME = re.compile(r"(?i)(.*pseudo_?time|lineage|curve)[ _.]?(\d+)|pseudo_?time[ _.](.+)")


def time_columns(names: Sequence[str]) -> list[int]:
    """The columns with a usual name for time or, failing that, with a less usual one."""
    keys = [column_key(name) for name in names]
    usual = [
        column
        for column, key in enumerate(keys)
        if _USUAL_TIME.fullmatch(key) or unit_in_name(names[column])
    ]
    return usual or [
        column
        for column, key in enumerate(keys)
        if _OTHER_TIME.fullmatch(key) or _LINEAGE_TIME.fullmatch(names[column])
    ]


def unit_in_name(name: str) -> str | None:
    """The unit of a column called `time (min)`, `time_h` or `hours`."""
    key = column_key(name)
    if (match := _TIME_WITH_UNIT.fullmatch(key)) and key not in ("times", "timepoints"):
        return unit_of(match[1])
    # MIN, SEC and HR are also genes, so a name on its own must be the whole word.
    return unit_of(key) if re.fullmatch(r"(second|minute|hour|day|week)s?|[hd]pi", key) else None


def choose_time_columns(label: str, names: Sequence[str], wanted: str | None) -> list[int]:
    """One column; several where each is a lineage's pseudotime; none if there is none."""
    if wanted is not None:
        parts = [wanted] if wanted in names else wanted.split(",")
        return [named_column(label, names, part.strip(), "--time-column") for part in parts]
    columns = time_columns(names)
    if len(columns) < 2 or all(_LINEAGE_TIME.fullmatch(names[column]) for column in columns):
        return columns
    plain = [column for column in columns if column_key(names[column]) == "time"]
    if len(plain) == 1 and not any(is_pseudotime(names[column]) for column in columns):
        return plain
    raise InputError(
        f"{label} has several columns that could be the time: "
        f"{examples((names[column] for column in columns), 12)}. Choose with --time-column."
    )


def is_pseudotime(name: str) -> bool:
    return bool(_OTHER_TIME.fullmatch(column_key(name)) or _LINEAGE_TIME.fullmatch(name))


def choose_column(
    label: str, names: Sequence[str], wanted: str | None, option: str, usual: Sequence[str]
) -> int | None:
    """The column that the option names, else the first with a usual name."""
    if wanted is not None:
        return None if wanted.lower() == "none" else named_column(label, names, wanted, option)
    keys = [column_key(name) for name in names]
    return next((keys.index(key) for key in map(column_key, usual) if key in keys), None)


def named_column(label: str, names: Sequence[str], wanted: str, option: str) -> int:
    keys = [column_key(name) for name in names]
    if wanted in names:
        return list(names).index(wanted)
    if column_key(wanted) in keys:
        return keys.index(column_key(wanted))
    raise InputError(
        f"{label} has no column '{wanted}', which {option} names. It has {examples(names, 30)}."
    )


def annotation_columns(names: Sequence[str], options: InputOptions) -> list[int]:
    """The columns that describe samples, in a table whose other columns are genes."""
    chosen = [options.trajectory_column, options.condition_column, options.time_column]
    chosen += (options.time_column or "").split(",")
    known = (*TRAJECTORY, *DONOR, *CONDITION, *LIKE_CONDITION, "replicate", "batch", "series")
    keys = {column_key(name) for name in (*known, *filter(None, chosen))}
    about = {column for column, name in enumerate(names) if column_key(name) in keys}
    return sorted(about.union(time_columns(names)))
