"""The options of `fit`, and of each command that takes its model or its results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from phoenix_cli.errors import InputError
from phoenix_cli.options.declaration import (
    GeneList,
    Options,
    Panel,
    Source,
    device_name,
    parse_assignment,
    parse_part,
)
from phoenix_cli.options.input_files import (
    INPUTS,
    GeneMapOption,
    InputOptions,
    MatrixOptions,
    PriorOptions,
    SheetOptions,
)

ModelKind = Literal["full", "paper"]
Times = str | float | Iterable[float | str]

InputValues = Mapping[str, float | str] | Iterable[str] | str
"""Values by name, or texts such as `dose=3` and `dose=1uM`."""

MODEL, ARM, ASKED = Panel("Model"), Panel("Arm"), Panel("Question")
RESULT, RUNNING = Panel("Result"), Panel("Running")
NETWORK = Panel("A network against known edges")
FORECAST = Panel("A model against a time course")
KNOCKOUTS = Panel("A model against measured knock-outs")

MOST_STARTS = 1_000  # that `influence` averages over


class DeviceOption(Options):
    device: str = RUNNING.option(
        "NAME", "auto, cpu, cuda or cuda:N. auto takes CUDA when it is usable.", "auto"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "device", device_name(self.device))


class SeedOption(Options):
    seed: int = RUNNING.option("N", "Seed of the random draws.", 0, least=0, most=2**32 - 1)


class ShardOption(Options):
    shard: tuple[int, int] | None = RUNNING.text(
        "I/N",
        "Do only the I-th of N parts of the genes. `phoenix merge` joins them.",
        parse=partial(parse_part, "--shard"),
    )


class TerminalOption(Options):
    terminal: str | Sequence[str] | None = RESULT.text(
        "A,B", "The only groups in which cells may end. Default: any."
    )


class ArmOptions(MatrixOptions, DeviceOption):
    """For a command that solves one of a model's arms, perhaps from the samples of a file."""

    condition: str | None = ARM.option("NAME", "A fitted condition.")
    inputs: InputValues | None = ARM.option(
        "NAME=VALUE",
        "An input's value from the start on, fitted or not. Repeatable.",
        flags=("--input",),
        typed_as=list[str] | None,
    )


class FitOptions(InputOptions, SeedOption, DeviceOption):
    model: ModelKind = MODEL.option(
        None,
        "full has regulator activities and sparse edges; paper is the published model.",
        "full",
    )
    prior_weight: float | None = MODEL.option(
        "X", "Trust in the prior, from 0 to 1. Default: estimated from the data.", least=0, most=1
    )
    members: int | None = MODEL.option(
        "N",
        "The number of folds. Each gives a member, fitted without some replicates, for the "
        "verdict, intervals and stability. Default: as suits the design.",
    )
    member: int | None = MODEL.text(
        "I/N",
        "Fit only member I of N, for `phoenix merge` to join.",
        parse=partial(parse_part, "--member"),
    )
    checkpoint: Path | str | None = RUNNING.option(
        "FILE",
        "Save progress here, and resume from it. It is removed when the fit is done.",
        typed_as=Path | None,
    )
    checkpoint_interval: float = RUNNING.option(
        "SECONDS", "Time between saves.", 30.0, least=0, most=math.inf
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(part := self.member, tuple):  # I/N
            if self.members is not None:
                raise InputError(
                    "--members fits a whole ensemble, and --member one part. Choose one."
                )
            object.__setattr__(self, "member", part[0])
            object.__setattr__(self, "members", part[1])
        if self.prior_weight and self.prior is None:
            raise InputError("--prior-weight needs a --prior.")
        if self.members and self.members < 2:
            raise InputError(
                "An ensemble needs 2 members or more, since each leaves some samples out."
            )
        if self.member is not None and not 1 <= self.member <= (self.members or 0):
            raise InputError(f"There is no member {self.member} among {self.members or 0} members.")


class ReportOptions(SheetOptions, DeviceOption):
    expression: Source | None = INPUTS.file(
        "EXPR", "Draw these samples or cells beside the fit. Default: the replicates' means."
    )
    genes: GeneList | None = RESULT.text(
        "A,B|FILE",
        "Draw these genes on the page itself. Default: those that respond most.",
        reads=True,
    )


class ActivityOptions(SheetOptions, DeviceOption):
    expression: Source | None = INPUTS.file(
        "EXPR", "Give activities for each of these samples or cells."
    )


class ExtractOptions(DeviceOption):
    top: int | None = RESULT.option(
        "N", "Keep the N best edges. Default: those with a probability of at least 0.5.", least=1
    )
    all_pairs: bool = RESULT.option(
        None, "List every regulator x gene pair.", False, flags=("--all",)
    )
    format: str | None = RESULT.option(
        "NAME",
        "phoenix (default), decoupler, beeline, pyscenic, sif or graphml. "
        "An output ending in .sif or .graphml implies its format.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top is not None and self.all_pairs:
            raise InputError("--top keeps the best edges, and --all every pair. Choose one.")


def _held_values(texts: list[str]) -> list[tuple[str, float]]:
    return [parse_assignment("--hold", text, "GENE=VALUE, such as MYC=2.5") for text in texts]


class PredictOptions(ArmOptions):
    times: Times | None = ASKED.text(
        "T,T,...|steady",
        "Times since the start, such as 30min,2h. Bare numbers are in the model's unit. "
        "Required, except for a model of end points.",
    )
    initial: Source | None = ASKED.file(
        "EXPR",
        "Expression on the training input's scale. Each sample is one start. "
        "Default: the arm's fitted start.",
    )
    knockout: GeneList | None = ASKED.option(
        "GENE",
        "Remove a regulator or gene. Repeatable.",
        typed_as=list[str] | None,
        parse=",".join,
        reads=True,
    )
    hold: Mapping[str, float] | Sequence[tuple[str, float]] | None = ASKED.option(
        "GENE=VALUE", "Hold at a value. Repeatable.", typed_as=list[str] | None, parse=_held_values
    )


class PerturbOptions(TerminalOption, ArmOptions, ShardOption):
    genes: GeneList | None = ASKED.text(
        "A,B,C+D",
        "Regulators or pairs to perturb in turn, or a file of them. Default: each one.",
        reads=True,
    )
    mode: Literal["ko", "oe"] | None = ASKED.option(
        None, "Knock out or over-express. Default: ko; with --toward, both."
    )
    times: Times | None = ASKED.text(
        "T,T,...|steady", "Times since the perturbation began. Default: the last in training."
    )
    initial: Source | None = ASKED.file(
        "EXPR", "Start from these samples or cells, and average. Default: the arm's fitted start."
    )
    all: bool = RESULT.option(None, "List every gene, and not only those that clearly move.", False)
    toward: Source | None = RESULT.text(
        "GOAL",
        "Rank by progress towards a condition, a table of gene changes, or the cells of "
        "--initial with COLUMN=VALUE.",
        reads=True,
    )
    groups: str | None = RESULT.option(
        "COLUMN", "Say where the earliest cells of --initial end up, among this column's groups."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.all + (self.toward is not None) + (self.groups is not None) > 1:
            raise InputError("--all, --toward and --groups each ask for another table. Give one.")
        if self.groups is not None and self.initial is None:
            raise InputError("--groups names a column of the cells. Give those with --initial.")


class InfluenceOptions(ArmOptions, ShardOption, SeedOption):
    genes: GeneList | None = ASKED.text(
        "LIST|all",
        "Names with commas, a file of names, or all. Default: the candidate regulators.",
        reads=True,
    )
    states: Source | None = ASKED.file(
        "EXPR",
        "Start from these samples. Default: the arms' fitted starts; for the paper's model, "
        "uniform draws over each gene's range.",
    )
    times: Times | None = ASKED.text(
        "1,2,5", "Times since the start. Default: five even steps across the training span."
    )
    starts: int | None = ASKED.option(
        "N",
        "The most starts to average over. Default: 8; for the paper's model 4 to 200, as ranks "
        "need.",
        least=2,
        most=MOST_STARTS,
    )


class PathwayOptions(GeneMapOption, SeedOption):
    score_column: str | None = ASKED.option(
        "NAME",
        "Column to test. Default: influence, activity_change, log2_fold_change, change or the "
        "only numeric one.",
    )
    min_size: int = ASKED.option("N", "Skip sets with fewer scored genes.", 3)
    max_size: int = ASKED.option("N", "Skip sets with more scored genes.", 500)
    background: Source | None = ASKED.text(
        "MODEL|LIST",
        "The measured genes, if the table lists only some. The others score 0.",
        reads=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.min_size <= self.max_size:
            raise InputError(
                f"--min-size is {self.min_size} and --max-size is {self.max_size}. The first must "
                "be at least 1 and at most the second."
            )


class DiffOptions(DeviceOption):
    target: Source | None = ASKED.text("NAME", "The treated or mutant condition.")
    reference: Source | None = ASKED.text(
        "NAME", "The control, or `start` for the target's own first time."
    )


class DiffEdgeOptions(DiffOptions):
    top: int = RESULT.option(
        "N", "How many --edges lists.", 10_000, flags=("--top-edges",), least=1
    )


class AnnotateOptions(TerminalOption, ArmOptions):
    groups: str | None = RESULT.option(
        "COLUMN", "The groups that fate probabilities are for. Default: a column of cell types."
    )


class NetworkScoreOptions(PriorOptions, DeviceOption):
    truth: Source | None = NETWORK.file("EDGES", "The known edges.")
    prior: Source | None = NETWORK.file(
        "FILE", "The prior to compare with. Default: the model's, or the table's in_prior."
    )
    all_pairs: bool = NETWORK.option(
        None,
        "Judge every pair of genes, as suits a complete truth such as a simulation's. "
        "Default: the truth's regulators x all genes.",
        False,
    )
    genes: GeneList | None = NETWORK.text(
        "LIST", "The measured genes, for a table that does not list every pair.", reads=True
    )
    score_column: str | None = NETWORK.option("NAME", "The column that ranks a table's edges.")
    network_columns: str | Sequence[str] | None = NETWORK.text(
        "A,B[,C]", "As --prior-columns, for the table."
    )
    truth_columns: str | Sequence[str] | None = NETWORK.text(
        "A,B[,C]", "As --prior-columns, for --truth."
    )


class KnockoutScoreOptions(ArmOptions):
    knockouts: Source | None = KNOCKOUTS.file(
        "TABLE", "Each gene's change under knock-outs that the fit did not see."
    )
    times: Times | None = KNOCKOUTS.text(
        "T|steady", "When they were measured. Default: the last training time."
    )
    condition: str | None = ARM.option(
        "NAME", "The arm of the knock-outs. With --expression, use only this condition or lineage."
    )


class ForecastScoreOptions(SheetOptions, DeviceOption):
    expression: Source | None = FORECAST.file("EXPR", "Samples that the fit did not see.")
