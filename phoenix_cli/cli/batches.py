"""Results that come in parts: batches of rows within a job, and shards across jobs."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from phoenix_cli.cli.options import RUNNING_PANEL
from phoenix_cli.cli.outputs import write_plot

if TYPE_CHECKING:
    import pyarrow as pa

    from phoenix_cli.report.figures import Kind, Labels

Shard = Annotated[
    str | None,
    Option(
        metavar="I/N",
        help="Do only the I-th of N parts of the genes. `phoenix merge` joins them.",
        rich_help_panel=RUNNING_PANEL,
    ),
]


def write_batches(
    kind: "Kind",
    tables: "Iterable[pa.Table]",
    output: Path | None,
    plot: Path | None,
    labels: "Labels",
) -> None:
    """The rows are held all at once only for a figure."""
    import pyarrow as pa

    from phoenix_cli.io.table_writer import write_table

    if plot is None:
        write_table(tables, output)
        return
    table = pa.concat_tables(tables)
    write_table(table, output)
    write_plot(kind, table.to_pandas(), plot, labels)
