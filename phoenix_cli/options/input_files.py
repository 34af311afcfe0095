"""The options that say how files are read."""

from collections.abc import Sequence
from typing import Literal

from phoenix_cli.errors import InputError
from phoenix_cli.options.declaration import GeneList, Options, Panel, Source

Scale = Literal["counts", "linear", "log", "centred", "unit", "ct"]
Axis = Literal["rows", "columns"]
Direction = Literal["forward", "reverse"]
Mode = Literal["ko", "kd", "oe"]

INPUTS, GENES = Panel("Inputs"), Panel("Genes and values")
LAYOUT, CELLS = Panel("Layout of the files"), Panel("Single cells")


class GeneMapOption(Options):
    gene_map: Source | None = GENES.file(
        "FILE", "Pairs of names for one gene, such as Ensembl ID and symbol: two columns, or a GTF."
    )


class MatrixOptions(GeneMapOption):
    """For any expression file."""

    scale: Scale | None = GENES.option(None, "Vouch that the values are on the model's scale.")
    genes_in: Axis | None = LAYOUT.option(
        None, "Where the table has its genes. Default: told from the names."
    )
    layer: str | None = CELLS.option(
        "NAME", "The h5ad matrix to read: X (default), raw, or a layer."
    )


class SheetOptions(MatrixOptions):
    """For expression with a design. A column of "none" means that there is no such column."""

    samples: Source | None = INPUTS.file(
        "FILE",
        "Sample sheet: sample, time, and optionally trajectory, condition, perturbation and batch. "
        "Without it, times are read from the samples' names.",
    )
    condition: str | None = INPUTS.option("NAME", "Use only this condition or lineage.")
    inputs: Sequence[str] = INPUTS.option(
        "COLUMN",
        "A column of numbers, such as a dose, that acts on the samples. Repeatable.",
        default=(),
        flags=("--input",),
        typed_as=list[str] | None,
    )
    sample_column: str | None = LAYOUT.option("NAME", "The sheet's column of sample names.")
    time_column: str | None = LAYOUT.option(
        "NAME", "The column of times or pseudotimes; one column per lineage, with commas; or none."
    )
    time_unit: str | None = LAYOUT.option(
        "UNIT", "The unit of times that have none: s, min, h, d, wk or mo."
    )
    trajectory_column: str | None = LAYOUT.option(
        "NAME|none",
        "The column that names the culture, patient or donor followed through time.",
        flags=("--trajectory-column", "--donor-column"),
    )
    condition_column: str | None = LAYOUT.option(
        "NAME,...|none",
        "The columns that make up the conditions; none pools them. Default: all that divide the "
        "samples into replicated groups, or are named like a treatment.",
    )
    perturbation_column: str | None = LAYOUT.option(
        "NAME|none", "The column of perturbed genes, such as Batf, Satb1:kd or MYC:oe."
    )
    perturbation_mode: Mode | None = LAYOUT.option(
        None,
        "The mode of perturbations whose label states none. It also vouches for the labels: "
        "unknown names are unmeasured genes, and no mRNA is checked.",
    )
    batch_column: str | None = LAYOUT.option(
        "NAME|none", "The column of samples that share a technical offset."
    )
    lineage_column: str | None = CELLS.option("NAME|none", "The column of the cells' lineages.")
    velocity_layer: str | None = CELLS.option(
        "NAME", "The h5ad layer of RNA velocities. Times are then optional."
    )
    order_from: str | None = CELLS.option(
        "COLUMN=VALUE",
        "Order cells or samples that have no time, starting from this group. Needs scanpy.",
    )
    bins: int | None = CELLS.option(
        "N",
        "Average the samples as cells, in N bins along time; 1 sums each library, and 0 takes "
        "them as bulk samples. Default: cells are recognised, and summed only at one time or in "
        "a screen.",
        least=0,
    )
    regress_out: str | None = None  # only `fit` takes it: later commands follow their model

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.inputs, str):
            object.__setattr__(self, "inputs", [self.inputs])
        if isinstance(self.regress_out, list | tuple):
            object.__setattr__(self, "regress_out", ",".join(self.regress_out))
        if self.bins is not None and self.velocity_layer:
            raise InputError("Velocities belong to single cells: leave out --bins.")
        if self.order_from is not None and "=" not in self.order_from:
            raise InputError(
                f"--order-from is '{self.order_from}'. Give COLUMN=VALUE, such as cell_type=stem."
            )

    def columns(self) -> list[str]:
        """Every column that an option names."""
        named = [value for name, value in vars(self).items() if name.endswith("_column")]
        named += [*self.inputs, self.regress_out, (self.order_from or "").partition("=")[0]]
        return [part for name in named if name for part in (name, *name.split(","))]


class PriorOptions(GeneMapOption):
    """For a network."""

    prior: Source | None = INPUTS.file("FILE", "Prior network: an edge list, SIF, GMT or a matrix.")
    prior_columns: str | Sequence[str] | None = LAYOUT.text(
        "A,B[,C]", "The prior's source, target and weight or sign, as names or numbers."
    )
    prior_direction: Direction | None = LAYOUT.option(
        None,
        "forward takes the edges as written (in a matrix, from rows to columns); reverse turns "
        "them round. Default: edges that look swapped are refused.",
    )


class InputOptions(PriorOptions, SheetOptions):
    """For a data set to fit."""

    control: str | None = INPUTS.option(
        "NAME", "The reference arm. Default: the one with a control's name, or the lowest doses."
    )
    regulators: GeneList | None = GENES.text(
        "LIST|all",
        "Candidate regulators: names with commas, or a file. "
        "Default: the prior's sources, or all genes without a prior.",
        reads=True,
    )
    scale: Scale | None = GENES.option(
        None,
        "What the values are. counts and linear (TPM, intensities) are normalised and logged; "
        "log, centred (ratios, z-scores) and unit (about 0..1) are used as they are; "
        "ct (qPCR) is turned round. Default: recognised from the values.",
    )
    size_factors: bool = GENES.option(
        None,
        "Level the samples' depths. Turn this off for counts that are normalised already.",
        default=True,
        flags=("--size-factors/--no-size-factors",),
    )
    top_genes: int | None = GENES.option(
        "N",
        "Keep the N genes that vary most beyond their noise, and the regulators and --keep-genes. "
        "Default: all, or 2,000 for single cells.",
        least=2,
    )
    keep_genes: GeneList | None = GENES.text(
        "LIST", "Genes that no filter drops: names with commas, or a file.", reads=True
    )
    regress_out: str | None = CELLS.option(
        "A,B",
        "Columns whose effect is taken out of every gene, such as cell cycle or stress scores.",
    )
