"""The user's choices about how inputs are read. Light enough for `--help` to import.

Each field is the command-line option of that name, and None leaves the choice to the data.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, get_args

from phoenix_cli.errors import InputError

Scale = Literal["counts", "linear", "log", "centred", "unit", "ct"]
Axis = Literal["rows", "columns"]
Direction = Literal["forward", "reverse"]
Mode = Literal["ko", "kd", "oe"]

Source = Any
"""A path, a pandas DataFrame or, for expression, an AnnData object."""

GeneList = str | Path | Sequence[str]
"""Names separated by commas, a file of names, or the names themselves."""


@dataclass(frozen=True, kw_only=True)
class MatrixOptions:
    """For any expression file."""

    scale: Scale | None = None
    gene_map: Source | None = None
    genes_in: Axis | None = None
    layer: str | None = None

    def __post_init__(self) -> None:
        _check_choice("--scale", self.scale, Scale)
        _check_choice("--genes-in", self.genes_in, Axis)


@dataclass(frozen=True, kw_only=True)
class SheetOptions(MatrixOptions):
    """For expression with a design. A column of "none" means that there is no such column."""

    condition: str | None = None
    inputs: Sequence[str] = ()
    sample_column: str | None = None
    time_column: str | None = None
    time_unit: str | None = None
    trajectory_column: str | None = None
    condition_column: str | None = None
    lineage_column: str | None = None
    perturbation_column: str | None = None
    perturbation_mode: Mode | None = None
    batch_column: str | None = None
    order_from: str | None = None
    velocity_layer: str | None = None
    bins: int | None = None  # 0: the samples are not single cells; 1: they are pooled by library
    regress_out: str | None = None  # columns, with commas

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("--perturbation-mode", self.perturbation_mode, Mode)
        if isinstance(self.inputs, str):
            object.__setattr__(self, "inputs", [self.inputs])
        if isinstance(self.regress_out, list | tuple):
            object.__setattr__(self, "regress_out", ",".join(self.regress_out))
        if self.bins is not None and self.bins < 0:
            raise InputError(f"--bins is {self.bins}. Give 1 or more, or 0 for no binning.")
        if self.bins is not None and self.velocity_layer:
            raise InputError("Velocities belong to single cells: leave out --bins.")
        if self.order_from is not None and "=" not in self.order_from:
            raise InputError(
                f"--order-from is '{self.order_from}'. Give COLUMN=VALUE, such as cell_type=stem."
            )

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """From Python's keywords, among which `input` is another name for `inputs`."""
        alias = {"inputs": keywords["input"]} if "input" in keywords else {}
        return cls(**alias, **{name: value for name, value in keywords.items() if name != "input"})

    def columns(self) -> list[str]:
        """Every column that an option names."""
        named = (
            *self.inputs, self.sample_column, self.time_column, self.trajectory_column,
            self.condition_column, self.lineage_column, self.perturbation_column,
            self.batch_column, self.regress_out, (self.order_from or "").partition("=")[0],
        )  # fmt: skip
        return [part for name in named if name for part in (name, *name.split(","))]


@dataclass(frozen=True, kw_only=True)
class InputOptions(SheetOptions):
    """For a fit."""

    control: str | None = None
    regulators: GeneList | None = None  # or "all"
    size_factors: bool = True
    top_genes: int | None = None
    keep_genes: GeneList | None = None
    prior_direction: Direction | None = None
    prior_columns: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("--prior-direction", self.prior_direction, Direction)
        if self.top_genes is not None and self.top_genes < 2:
            raise InputError(f"--top-genes is {self.top_genes}. A network needs 2 genes or more.")


def _check_choice(option: str, value: str | None, choices: Any) -> None:
    if value is not None and value not in get_args(choices):
        raise InputError(f"{option} is '{value}'. Choose from {', '.join(get_args(choices))}.")
