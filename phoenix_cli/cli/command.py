"""Make a typer command of a function, with the options that its `Options` arguments declare."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import Field, dataclass, fields, is_dataclass
from inspect import Parameter, Signature, get_annotations, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from phoenix_cli.cli.failures import explained_failures
from phoenix_cli.cli.outputs import OUTPUT
from phoenix_cli.cli.resources import job_resources
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs
from phoenix_cli.options.commands import RUNNING
from phoenix_cli.options.declaration import Declaration, Kind, Options, flag_of
from phoenix_cli.progress import Progress
from phoenix_cli.report.figures import FIGURE_FORMATS

Body = Callable[..., None]


def input_argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


ModelFile = Annotated[Path, input_argument("MODEL", "A model that `phoenix fit` wrote.")]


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


def command(uses_torch: bool | Callable[[dict[str, Any]], bool]) -> Callable[[Body], Body]:
    """The body takes a `Job` first. It imports heavy modules itself, once threads are limited.

    `uses_torch` may depend on what was typed.
    """

    def decorate(body: Body) -> Body:
        _, *parameters = signature(body).parameters.values()
        groups = {each.name: each.annotation for each in parameters if _is_group(each)}
        own = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters if not _is_group(each)]
        declared = _declared_fields([*groups.values(), RunOptions])
        read = [each.name for each in own if _panel(each) != OUTPUT]
        read += [name for name, each in declared.items() if each.metadata[Declaration].reads]

        def run(**typed: Any) -> None:
            with explained_failures(quiet=typed["quiet"], debug=typed["debug"]) as progress:
                options = {name: _filled(group, typed) for name, group in groups.items()}
                needed = uses_torch(typed) if callable(uses_torch) else uses_torch
                device = typed["device"] if needed else None
                with job_resources(_filled(RunOptions, typed).threads, device) as threads:
                    files = [file for name in read for file in _listed(typed[name])]
                    arguments = {each.name: typed[each.name] for each in own}
                    body(Job(progress, threads, files), **options, **arguments)

        shown = [*map(_parameter, declared.values()), *own]
        shown.sort(key=lambda each: _panel(each) == RUNNING.title)
        run.__name__, run.__doc__ = body.__name__, body.__doc__
        run.__signature__ = Signature(shown)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in shown}
        return run

    return decorate


def _is_group(parameter: Parameter) -> bool:
    return is_dataclass(parameter.annotation)


def _panel(parameter: Parameter) -> str | None:
    return parameter.annotation.__metadata__[0].rich_help_panel


def _declared_fields(groups: Iterable[type[Options]]) -> dict[str, Field[Any]]:
    """A class's own come before those that it inherits, and the first of a name stands."""
    declared: dict[str, Field[Any]] = {}
    for group in groups:
        by_name = {each.name: each for each in fields(group) if Declaration in each.metadata}
        for name in (name for kind in group.__mro__ for name in get_annotations(kind)):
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


def _filled(group: type[Kind], typed: dict[str, Any]) -> Kind:
    """What was not typed keeps this group's default, though another may share the flag."""
    values = {}
    for each in fields(group):
        if Declaration in each.metadata and (value := typed[each.name]) not in (None, []):
            parse = each.metadata[Declaration].parse
            values[each.name] = parse(value) if parse else value
    return group(**values)


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []
