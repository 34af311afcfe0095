"""The options that say how inputs are read. Each defaults to None and fills a field of options."""

from pathlib import Path
from typing import Annotated, Any

import typer

from phoenix_cli.data import options

INPUTS, GENES, LAYOUT, CELLS = "Inputs", "Genes and values", "Layout of the files", "Single cells"


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


Prior = Annotated[
    Path | None,
    _option(INPUTS, "FILE", "Prior network: an edge list, SIF, GMT or a matrix.", "--prior"),
]
Samples = Annotated[
    Path | None,
    _option(
        INPUTS,
        "FILE",
        "Sample sheet: sample, time, and optionally trajectory, condition, perturbation and batch. "
        "Without it, times are read from the samples' names.",
        "--samples",
    ),
]
Condition = Annotated[
    str | None,
    _option(INPUTS, "NAME", "Use only this condition or lineage.", "--condition"),
]
Inputs = Annotated[
    list[str] | None,
    _option(
        INPUTS,
        "COLUMN",
        "A column of numbers, such as a dose, that acts on the samples. Repeatable.",
        "--input",
    ),
]
Control = Annotated[
    str | None,
    _option(
        INPUTS,
        "NAME",
        "The reference arm. Default: the one with a control's name, or the lowest doses.",
        "--control",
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
        "log, centred (ratios, z-scores) and unit (about 0..1) are used as they are; "
        "ct (qPCR) is turned round. "
        "Default: recognised from the values.",
        "--scale",
    ),
]
StatedScale = Annotated[
    options.Scale | None,
    _option(GENES, None, "Vouch that the values are on the model's scale.", "--scale"),
]
SizeFactors = Annotated[
    bool,
    _option(
        GENES,
        None,
        "Level the samples' depths. Turn this off for counts that are normalised already.",
        "--size-factors/--no-size-factors",
    ),
]
TopGenes = Annotated[
    int | None,
    _option(
        GENES,
        "N",
        "Keep the N genes that vary most beyond their noise, and the regulators and --keep-genes. "
        "Default: all, or 2,000 for single cells.",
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
        "The column of times or pseudotimes; one column per lineage, with commas; or none.",
        "--time-column",
    ),
]
TimeUnit = Annotated[
    str | None,
    _option(
        LAYOUT, "UNIT", "The unit of times that have none: s, min, h, d, wk or mo.", "--time-unit"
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
        "NAME,...|none",
        "The columns that make up the conditions; none pools them. Default: all that divide the "
        "samples into replicated groups, or are named like a treatment.",
        "--condition-column",
    ),
]
PerturbationColumn = Annotated[
    str | None,
    _option(
        LAYOUT,
        "NAME|none",
        "The column of perturbed genes, such as Batf, Satb1:kd or MYC:oe.",
        "--perturbation-column",
    ),
]
PerturbationMode = Annotated[
    options.Mode | None,
    _option(
        LAYOUT,
        None,
        "The mode of perturbations whose label states none. It also vouches for the labels: "
        "unknown names are unmeasured genes, and no mRNA is checked.",
        "--perturbation-mode",
    ),
]
BatchColumn = Annotated[
    str | None,
    _option(
        LAYOUT,
        "NAME|none",
        "The column of samples that share a technical offset.",
        "--batch-column",
    ),
]
PriorColumns = Annotated[
    str | None,
    _option(
        LAYOUT,
        "A,B[,C]",
        "The prior's source, target and weight or sign, as names or numbers.",
        "--prior-columns",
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
LineageColumn = Annotated[
    str | None,
    _option(CELLS, "NAME|none", "The column of the cells' lineages.", "--lineage-column"),
]
VelocityLayer = Annotated[
    str | None,
    _option(
        CELLS,
        "NAME",
        "The h5ad layer of RNA velocities. Times are then optional.",
        "--velocity-layer",
    ),
]
OrderFrom = Annotated[
    str | None,
    _option(
        CELLS,
        "COLUMN=VALUE",
        "Order cells or samples that have no time, starting from this group. Needs scanpy.",
        "--order-from",
    ),
]
Bins = Annotated[
    int | None,
    _option(
        CELLS,
        "N",
        "Average the samples as cells, in N bins along time; 1 sums each library, and 0 takes "
        "them as bulk samples. Default: cells are recognised, and summed only at one time or in "
        "a screen.",
        "--bins",
    ),
]
RegressOut = Annotated[
    str | None,
    _option(
        CELLS,
        "A,B",
        "Columns whose effect is taken out of every gene, such as cell cycle or stress scores.",
        "--regress-out",
    ),
]
