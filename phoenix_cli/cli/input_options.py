"""The options that say how inputs are read. Each defaults to None and fills `InputOptions`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from phoenix_cli.data import options

INPUTS, GENES, LAYOUT, CELLS = "Inputs", "Genes and values", "Layout of the files", "Single cells"


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


Prior = Annotated[
    Path | None,
    _option(INPUTS, "FILE", "Prior network: an edge list, SIF or a matrix.", "--prior"),
]
Samples = Annotated[
    Path | None,
    _option(
        INPUTS,
        "FILE",
        "Sample sheet: sample, time, and optionally trajectory and condition. "
        "Without it, times are read from the samples' names.",
        "--samples",
    ),
]
Condition = Annotated[
    str | None,
    _option(
        INPUTS, "NAME", "The condition or lineage to use, if there are several.", "--condition"
    ),
]
Regulators = Annotated[
    str | None,
    _option(
        GENES,
        "LIST|all",
        "Candidate regulators: names with commas, or a file. "
        "Default: the prior's sources, or all genes without a prior.",
        "--regulators",
    ),
]
Scale = Annotated[
    options.Scale | None,
    _option(
        GENES,
        None,
        "What the values are. counts and linear (TPM, intensities) are normalised and logged; "
        "log, centred (ratios, z-scores) and unit (about 0..1) are used as they are. "
        "Default: recognised from the values.",
        "--scale",
    ),
]
TopGenes = Annotated[
    int | None,
    _option(
        GENES,
        "N",
        "Keep the N most variable genes, and with them the regulators and --keep-genes.",
        "--top-genes",
    ),
]
KeepGenes = Annotated[
    str | None,
    _option(
        GENES, "LIST", "Genes that no filter drops: names with commas, or a file.", "--keep-genes"
    ),
]
GeneMap = Annotated[
    Path | None,
    _option(
        GENES,
        "FILE",
        "Pairs of names for one gene, such as Ensembl ID and symbol: two columns, or a GTF.",
        "--gene-map",
    ),
]
GenesIn = Annotated[
    options.Axis | None,
    _option(
        LAYOUT, None, "Where the table has its genes. Default: told from the names.", "--genes-in"
    ),
]
SampleColumn = Annotated[
    str | None, _option(LAYOUT, "NAME", "The sheet's column of sample names.", "--sample-column")
]
TimeColumn = Annotated[
    str | None,
    _option(
        LAYOUT,
        "NAME",
        "The column of times or pseudotimes; or one column per lineage, with commas.",
        "--time-column",
    ),
]
TrajectoryColumn = Annotated[
    str | None,
    _option(
        LAYOUT,
        "NAME|none",
        "The column that names the culture, patient or donor followed through time.",
        "--trajectory-column",
        "--donor-column",
    ),
]
ConditionColumn = Annotated[
    str | None,
    _option(
        LAYOUT,
        "NAME|none",
        "The column of conditions or lineages. none pools them in one fit.",
        "--condition-column",
        "--lineage-column",
    ),
]
PriorDirection = Annotated[
    options.Direction | None,
    _option(
        LAYOUT,
        None,
        "forward takes the edges as written (in a matrix, from rows to columns); reverse turns "
        "them round. Default: edges that look swapped are refused.",
        "--prior-direction",
    ),
]
Layer = Annotated[
    str | None,
    _option(CELLS, "NAME", "The h5ad matrix to read: X (default), raw, or a layer.", "--layer"),
]
Bins = Annotated[
    int | None,
    _option(
        CELLS,
        "N",
        "Average the samples as cells, in N bins along time; 0 never does. "
        "Default: cells are recognised, and get up to 30 bins.",
        "--bins",
    ),
]
