"""One step per past format, each from that format's content to the next one's."""

from collections.abc import Callable
from typing import Any

from phoenix_cli.io.migrations import format1, format2

MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {
    1: format1.upgraded,
    2: format2.upgraded,
}
