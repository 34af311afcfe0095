"""The options that say which of a model's arms is meant."""

from typing import Annotated

from typer import Option

PANEL = "Arm"

Condition = Annotated[
    str | None,
    Option("--condition", metavar="NAME", help="A fitted condition.", rich_help_panel=PANEL),
]
Terminal = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="The only groups in which cells may end. Default: any.",
        rich_help_panel="Result",
    ),
]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        metavar="NAME=VALUE",
        help="An input's value from the start on, fitted or not. Repeatable.",
        rich_help_panel=PANEL,
    ),
]
