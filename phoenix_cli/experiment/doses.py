"""The columns that --input names, as people type them: 10, 10 nM, 2,5 uM, 1 mg/ml."""

import re
from collections.abc import Mapping

import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import headers
from phoenix_cli.experiment.design import INPUTS_COLUMN, Design
from phoenix_cli.experiment.labels import labels_of
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import examples

AMOUNT = re.compile(r"^([-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?) ?(\D*)$")
_POWERS = {"p": -12, "n": -9, "u": -6, "m": -3, "c": -2, "": 0, "k": 3}
_SHORT = {
    "pico": "p", "nano": "n", "micro": "u", "μ": "u", "mc": "u", "milli": "m", "kilo": "k",
    "molar": "m", "moles?": "mol", "grams?": "g", "lit(er|re)s?": "l", " per ": "/", " ": "",
}  # fmt: skip
_PART = re.compile(rf"({'|'.join(_POWERS)})(mol|m|gy|g|l|i?u)")


def read_inputs(design: Design, options: SheetOptions, units: Mapping[str, str]) -> None:
    """Those that --input names, or that a design file lists."""
    label, table, wanted = design.label, design.table, list(options.inputs)
    if design.exact and INPUTS_COLUMN in table:
        wanted += ";".join(labels_of(table.pop(INPUTS_COLUMN)).unique()).split(";")
    header, times = list(table.columns), design.rows["time"]
    design.inputs = pd.DataFrame(index=table.index)
    for name in sorted({headers.named_column(label, header, n, "--input") for n in wanted if n}):
        # At the first time nothing has acted yet.
        design.inputs[name], unit = read_doses(label, table, name, times == times.min(), units)
        design.input_units |= {name: unit} if unit else {}
        read = [name, _unit_column(header, name)]
        design.table = design.table.drop(columns=read, errors="ignore")


def read_doses(
    label: str, table: pd.DataFrame, name: str, blank_is_0: pd.Series, wanted: Mapping[str, str]
) -> tuple[pd.Series, str]:
    """The doses and their unit, which is the `wanted` one or else the smallest."""
    text, column = labels_of(table[name]), _unit_column(list(table.columns), name)
    text = text.mask(blank_is_0 & (text == ""), "0")
    in_name = re.search(r"[(\[](.+)[)\]]$", headers.bare(name))
    beside = labels_of(table[column]) if column else in_name[1] if in_name else ""
    parts = text.str.extract(AMOUNT)
    amounts = parts[0].str.replace(",", ".").astype(float)
    unclear = amounts.isna() | text.str.fullmatch(r"[1-9]\d{0,2},\d{3}\D*")
    if unclear.any():
        raise InputError(
            f"{label} has {examples(text[unclear].replace('', 'a blank').unique())} in the column "
            f"{name}, which --input names. Give every sample a number, with 0 for none."
        )
    given = parts[1].mask(parts[1] == "", beside)
    units = filter(None, given[amounts != 0])
    unit = min(units, key=lambda each: (_power_of(each), each), default="")
    unit = unit and wanted.get(name, unit)
    pairs = list(zip(amounts, given, strict=True))
    doses = {pair: converted(*pair, unit) for pair in dict.fromkeys(pairs)}
    if lost := ["{:g} {}".format(*pair).strip() for pair in doses if doses[pair] is None]:
        raise InputError(
            f"{label} has {examples(lost)} in the column {name}, which cannot be converted to "
            f"{unit}. Give all its doses in units of one kind, or each agent a column of its own."
        )
    return pd.Series([doses[pair] for pair in pairs], table.index, float), unit


def _unit_column(header: list[str], name: str) -> str | None:
    return next((n for n in headers.unit_columns(header, name) if "time" not in n.lower()), None)


def _power_of(unit: str) -> tuple[int, str]:
    """(-9, "m") for nM. Case says nothing, as people type nm and UM. Other units stay apart."""
    text = unit.strip().casefold()
    for long, short in _SHORT.items():
        text = re.sub(long, short, text)
    parts = [match for part in text.split("/") if (match := _PART.fullmatch(part))]
    if len(parts) <= text.count("/"):
        return 0, text
    above, *below = (_POWERS[part[1]] for part in parts)
    return above - sum(below), "/".join(part[2] for part in parts).replace("mol/l", "m")


def converted(amount: float, unit: str, wanted: str) -> float | None:
    """None if the units measure different things."""
    if not amount:
        return amount
    (ours, kind), (theirs, wanted_kind) = _power_of(unit), _power_of(wanted)
    if kind != wanted_kind:
        return None
    # Rounded, so that 0.1 uM is the very dose that 100 nM is.
    return amount if ours == theirs else float(f"{amount * 10.0 ** (ours - theirs):.12g}")
