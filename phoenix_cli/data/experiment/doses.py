"""The columns that --input names, as numbers in one unit each."""

import re
from collections.abc import Mapping

import pandas as pd

from phoenix_cli.data.experiment import headers
from phoenix_cli.data.experiment.design import INPUTS, Design
from phoenix_cli.data.experiment.labels import labels_of
from phoenix_cli.data.options import SheetOptions
from phoenix_cli.data.units import AMOUNT, converted, smallest
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError


def read_inputs(design: Design, options: SheetOptions, units: Mapping[str, str]) -> None:
    """Those that --input names, or that a design file lists."""
    label, table, wanted = design.label, design.table, list(options.inputs)
    if design.exact and INPUTS in table:
        wanted += ";".join(labels_of(table.pop(INPUTS)).unique()).split(";")
    header, times = list(table.columns), design.rows["time"]
    design.inputs = pd.DataFrame(index=table.index)
    for name in sorted({headers.named_column(label, header, n, "--input") for n in wanted if n}):
        # At the first time nothing has acted yet.
        design.inputs[name], unit = read_doses(label, table, name, times == times.min(), units)
        design.input_units |= {name: unit} if unit else {}
        design.table = design.table.drop(
            columns=[name, _unit_column(header, name)], errors="ignore"
        )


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
    unit = smallest(given[amounts != 0])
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
