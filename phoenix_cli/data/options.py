"""The user's choices about how inputs are read. Light enough for `--help` to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from phoenix_cli.errors import InputError

Scale = Literal["counts", "linear", "log", "centred", "unit"]
Axis = Literal["rows", "columns"]
Direction = Literal["forward", "reverse"]

Source = Any
"""A path, a pandas DataFrame or, for expression, an AnnData object."""

GeneList = str | Path | Sequence[str]
"""Names separated by commas, a file of names, or the names themselves."""


@dataclass(frozen=True)
class InputOptions:
    """Each field is the command-line option of that name. None leaves the choice to the data."""

    condition: str | None = None
    regulators: GeneList | None = None  # or "all"
    scale: Scale | None = None
    top_genes: int | None = None
    keep_genes: GeneList | None = None
    gene_map: Source | None = None
    genes_in: Axis | None = None
    sample_column: str | None = None
    time_column: str | None = None
    trajectory_column: str | None = None  # "none": ignore the column
    condition_column: str | None = None  # "none": pool the conditions
    layer: str | None = None
    bins: int | None = None  # 0: the samples are not single cells
    prior_direction: Direction | None = None

    def __post_init__(self) -> None:
        for option, value, choices in (
            ("--scale", self.scale, get_args(Scale)),
            ("--genes-in", self.genes_in, get_args(Axis)),
            ("--prior-direction", self.prior_direction, get_args(Direction)),
        ):
            if value is not None and value not in choices:
                raise InputError(f"{option} is '{value}'. Choose from {', '.join(choices)}.")
        if self.top_genes is not None and self.top_genes < 2:
            raise InputError(f"--top-genes is {self.top_genes}. A network needs 2 genes or more.")
        if self.bins is not None and (self.bins < 0 or self.bins == 1):
            raise InputError(f"--bins is {self.bins}. Give 2 or more, or 0 for no binning.")
