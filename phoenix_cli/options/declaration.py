"""An option is a field of a dataclass. The command line and the Python keyword both come from it.

None leaves the choice to the data.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, dataclass_transform, get_args, get_origin

from phoenix_cli.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = TypeVar("Kind", bound="Options")

Source = Any
"""A path, a pandas DataFrame or, for expression, an AnnData object."""

GeneList = str | Path | Sequence[str]
"""Names separated by commas, a file of names, or the names themselves."""


@dataclass(frozen=True)
class Declaration:
    panel: str  # of `--help`
    metavar: str | None
    help: str
    flags: tuple[str, ...] = ()  # if not the field's name
    typed_as: Any = None  # on the command line, if not the field's own type
    parse: Callable[[Any], Any] | None = None  # from what was typed to the field's type
    reads: bool = False  # it may name a file, which no output may then replace
    least: float | None = None
    most: float | None = None  # needs `least`; without it, any finite number will do
    designs: tuple[str, ...] = ()  # the only ones of `simulate` that take it


class Panel:
    """A group of options in `--help`. A method makes a field; `how` goes to its `Declaration`."""

    def __init__(self, title: str, **how: Any) -> None:
        self.title, self._how = title, how

    def option(self, metavar: str | None, help: str, default: Any = None, **how: Any) -> Any:
        declaration = Declaration(self.title, metavar, help, **self._how, **how)
        return field(default=default, metadata={Declaration: declaration})

    def file(self, metavar: str, help: str) -> Any:
        return self.option(metavar, help, typed_as=Path | None, reads=True)

    def text(self, metavar: str, help: str, **how: Any) -> Any:
        """For one that takes more than text in Python, such as a list."""
        return self.option(metavar, help, typed_as=str | None, **how)


def flag_of(declared: Field[Any]) -> str:
    flags = declared.metadata[Declaration].flags
    return flags[0] if flags else f"--{declared.name.replace('_', '-')}"


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True, kw_only=True)
class Options:
    """Every subclass is a frozen dataclass, whose values are checked as it is made."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True)

    def __post_init__(self) -> None:
        for each in fields(self):
            if Declaration in each.metadata:
                _check(each, getattr(self, each.name))

    @classmethod
    def of(cls, keywords: Mapping[str, Any], **arguments: Any) -> Self:
        """From Python's keywords, among which `input` is another name for `inputs`."""
        named = dict(keywords)
        alias = {"inputs": named.pop("input")} if "input" in named else {}
        return cls(**named, **alias, **arguments)

    def given(self) -> list[str]:
        """Return the names of those that were set."""
        return [each.name for each in fields(self) if _is_set(each, getattr(self, each.name))]

    def part(self, kind: type[Kind]) -> Kind:
        """Return only the options of a class that this one derives from."""
        return kind(**{each.name: getattr(self, each.name) for each in fields(kind)})


def _is_set(declared: Field[Any], value: Any) -> bool:
    # The type comes first, since a table cannot be compared with a default.
    is_default = type(value) is type(declared.default) and value == declared.default
    return value is not None and not is_default


def _check(declared: Field[Any], value: Any) -> None:
    if value is None and get_origin(declared.type) is not Literal:
        return
    flag, how = flag_of(declared), declared.metadata[Declaration]
    for kind in (declared.type, *get_args(declared.type)):
        if get_origin(kind) is Literal and value not in get_args(kind):
            raise InputError(f"{flag} is '{value}'. Choose from {', '.join(get_args(kind))}.")
    if how.most is not None and not how.least <= value <= how.most:
        raise InputError(f"{flag} is {value}. Give a number from {how.least} to {how.most:,}.")
    if how.most is None and how.least is not None and not how.least <= value < math.inf:
        raise InputError(f"{flag} is {value}. Give {how.least} or more.")


def with_keywords(options: type[Options]) -> Callable[[Function], Function]:
    """Make `help` show a function's `**options` one by one."""

    def decorate(function: Function) -> Function:
        own = signature(function)
        named = [each for each in own.parameters.values() if each.kind != each.VAR_KEYWORD]
        named += [
            Parameter(each.name, Parameter.KEYWORD_ONLY, default=each.default, annotation=each.type)
            for each in fields(options)
            if each.name not in own.parameters
        ]
        function.__signature__ = own.replace(parameters=named)  # type: ignore[attr-defined]
        return function

    return decorate


def parse_part(flag: str, text: str) -> tuple[int, int]:
    """Read `I/N`, the I-th of N jobs, counted from 1."""
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"{flag} is '{text}'. Give I/N with I from 1 to N, such as 2/5.")
    return int(match[1]), int(match[2])


def parse_assignment(flag: str, text: str, form: str) -> tuple[str, float]:
    """Read a name, an equals sign and a finite number."""
    name, _, number = text.rpartition("=")
    try:
        if name.strip() and math.isfinite(float(number)):
            return name.strip(), float(number)
    except ValueError:
        pass
    raise InputError(f"{flag} is '{text}'. Give {form}.")


def device_name(name: str) -> str:
    """Check a name without torch, which a command that needs no device never loads."""
    name = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    return name
