"""Make a typer command of a function, with the options that its `Options` arguments declare."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import Field, dataclass, fields, is_dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from phoenix_cli.cli.failures import explained_failures
from phoenix_cli.cli.resources import job_resources
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs
from phoenix_cli.options.commands import RUNNING
from phoenix_cli.options.declaration import Declaration, Kind, Options, flag_of
from phoenix_cli.progress import Progress
from phoenix_cli.report.figures import FIGURE_FORMATS

OUTPUT = "Output"


def output_option(metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=OUTPUT)


def input_argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


ModelFile = Annotated[Path, input_argument("MODEL", "A model that `phoenix fit` wrote.")]
Output = Annotated[
    Path | None,
    output_option(
        "FILE",
        "Write .tsv, .csv (either with .gz) or .parquet. Default: TSV to standard output.",
        "--output",
        "-o",
    ),
]
Plot = Annotated[Path | None, output_option("FILE", "Also draw a figure: .png, .svg or .pdf.")]


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """Every command takes these. In Python they are the caller's own business."""

    threads: int | None = RUNNING.option(
        "N",
        "CPU threads. Default: OMP_NUM_THREADS, or else the cores allotted to this job.",
        least=1,
        most=1024,
    )
    quiet: bool = RUNNING.option(
        None, "Show only warnings and errors.", False, flags=("--quiet", "-q")
    )
    debug: bool = RUNNING.option(None, "Show details, and tracebacks of errors.", False)


@dataclass(frozen=True)
class Job:
    progress: Progress
    threads: int
    inputs: list[Path | str]  # every file that the command may read

    def check(
        self,
        *tables: Path | None,
        plot: Path | None = None,
        others: Sequence[Path | None] = (),
        models: Sequence[Path | None] = (),
    ) -> None:
        """Refuse, before the work, outputs that could not be written after it."""
        from phoenix_cli.io.table_writer import table_format

        check_outputs([*tables, plot, *others], self.inputs, models)
        for table in tables:
            table_format(table)
        if plot is not None and plot.suffix.lower() not in FIGURE_FORMATS:
            raise InputError(
                f"--plot is {plot}. End the name in one of: {', '.join(FIGURE_FORMATS)}."
            )


def command(
    uses_torch: bool | Callable[[dict[str, Any]], bool],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The body takes a `Job` first. It imports heavy modules itself, once threads are limited.

    `uses_torch` may depend on what was typed.
    """

    def decorate(body: Callable[..., None]) -> Callable[..., None]:
        _, *parameters = signature(body).parameters.values()
        groups: dict[str, Any] = {
            each.name: each.annotation for each in parameters if is_dataclass(each.annotation)
        }
        own = [
            each.replace(kind=each.KEYWORD_ONLY) for each in parameters if each.name not in groups
        ]
        declared = _declared_fields([*groups.values(), RunOptions])
        read = [
            each.name for each in own if each.annotation.__metadata__[0].rich_help_panel != OUTPUT
        ]
        read += [name for name, each in declared.items() if each.metadata[Declaration].reads]

        def run(**typed: Any) -> None:
            with explained_failures(quiet=typed["quiet"], debug=typed["debug"]) as progress:
                given = {name: _parsed(each, typed[name]) for name, each in declared.items()}
                options = {name: _filled(group, given) for name, group in groups.items()}
                needed = uses_torch(typed) if callable(uses_torch) else uses_torch
                device = given["device"] if needed else None
                with job_resources(_filled(RunOptions, given).threads, device) as threads:
                    job = Job(progress, threads, _files([(typed | given)[name] for name in read]))
                    body(job, **options, **{each.name: typed[each.name] for each in own})

        shown = [*map(_parameter, declared.values()), *own]
        shown.sort(
            key=lambda each: each.annotation.__metadata__[0].rich_help_panel == RUNNING.title
        )
        run.__name__, run.__doc__ = body.__name__, body.__doc__
        run.__signature__ = Signature(shown)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in shown}
        return run

    return decorate


def _declared_fields(groups: Iterable[type[Options]]) -> dict[str, Field[Any]]:
    """A class's own come before those that it inherits, and the first of a name stands."""
    declared: dict[str, Field[Any]] = {}
    for group in groups:
        by_name = {each.name: each for each in fields(group) if Declaration in each.metadata}
        for name in (name for kind in group.__mro__ for name in inspect.get_annotations(kind)):
            if name in by_name:
                declared.setdefault(name, by_name[name])
    return declared


def _parameter(declared: Field[Any]) -> Parameter:
    how = declared.metadata[Declaration]
    settings = typer.Option(
        *how.flags or [flag_of(declared)],
        metavar=how.metavar,
        help=how.help,
        rich_help_panel=how.panel,
        case_sensitive=False,
    )
    annotation = Annotated[how.typed_as or declared.type, settings]  # type: ignore[valid-type]
    default = None if declared.default == () else declared.default
    return Parameter(declared.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parsed(declared: Field[Any], typed: Any) -> Any:
    if typed is None or typed == []:
        return declared.default
    parse = declared.metadata[Declaration].parse
    return parse(typed) if parse else typed


def _filled(group: type[Kind], given: dict[str, Any]) -> Kind:
    return group(**{each.name: given[each.name] for each in fields(group) if each.name in given})


def _files(values: list[Any]) -> list[Path | str]:
    return [
        each
        for value in values
        if value
        for each in (value if isinstance(value, list) else [value])
    ]
