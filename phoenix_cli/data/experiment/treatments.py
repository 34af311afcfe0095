"""The columns that say what was done to each sample: its inputs and its perturbation."""

import pandas as pd

from phoenix_cli.data.experiment import headers
from phoenix_cli.data.experiment.design import INPUTS
from phoenix_cli.data.experiment.labels import labels_of, one_spelling
from phoenix_cli.data.experiment.listing import Listing
from phoenix_cli.data.experiment.perturbations import Named, parse_perturbation, perturbation_text
from phoenix_cli.data.genes.names import NameIndex
from phoenix_cli.data.options import SheetOptions
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError

_DOSE = r"^([-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?) ?(\D*)$"


def read_inputs(listing: Listing, options: SheetOptions) -> pd.DataFrame:
    """The columns that --input names, or that a design file lists, as numbers."""
    table, wanted = listing.table, list(options.inputs)
    header = list(table.columns)
    if listing.exact and (listed := headers.choose_column("", header, None, "", [INPUTS])):
        wanted += ";".join(labels_of(table[listed]).unique()).split(";")
    names = {
        headers.named_column(listing.label, header, name, "--input") for name in wanted if name
    }
    return pd.DataFrame({name: _doses(listing, name) for name in sorted(names)}, table.index)


def read_perturbations(
    listing: Listing, known: NameIndex, options: SheetOptions
) -> tuple[str | None, pd.Series, dict[str, Named]]:
    """The column, each row's label in one spelling, and what each label means.

    A column of drugs may be called `perturbation` too. It is left to be read as conditions.
    """
    table, wanted = listing.table, options.perturbation_column
    usual = ("perturbation", "perturbations")
    name = headers.choose_column(
        listing.label, list(table.columns), wanted, "--perturbation-column", usual
    )
    if name is not None and (wanted or name != options.condition_column):
        labels = one_spelling(labels_of(table[name]))
        parsed = {label: parse_perturbation(label, known) for label in labels.unique()}
        texts = {label: perturbation_text(named) for label, named in parsed.items()}
        genes = {gene for named in parsed.values() for gene, _ in named}
        with_mode = any(
            gene not in label.split("+") for label in parsed for gene, _ in parsed[label]
        )
        if wanted or listing.exact or with_mode or not genes or genes.intersection(known.genes):
            return name, labels.map(texts), {texts[label]: parsed[label] for label in parsed}
    return None, pd.Series("", table.index), {}


def _doses(listing: Listing, name: str) -> pd.Series:
    text, times = labels_of(listing.table[name]), listing.rows["time"]
    text = text.mask((times == times.min()) & (text == ""), "0")  # nothing has acted yet
    parts = text.str.extract(_DOSE)
    doses = parts[0].str.replace(",", ".").astype(float)
    unclear = doses.isna() | text.str.fullmatch(r"[1-9]\d{0,2},\d{3}\D*")
    if unclear.any() or parts[1][doses != 0].nunique() > 1:
        found = text[unclear if unclear.any() else doses != 0].replace("", "a blank").unique()
        raise InputError(
            f"{listing.label} has {examples(found)} in the column {name}, which --input names. "
            "Give every sample a plain number in one unit, with 0 for none."
        )
    return doses
