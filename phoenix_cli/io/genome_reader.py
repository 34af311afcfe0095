"""A genome in FASTA, one sequence at a time, and peaks in BED or any table of intervals."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.genome.regions import Genome, Peaks
from phoenix_cli.io.source import label_of, streamed
from phoenix_cli.io.tables import Table, read_table
from phoenix_cli.options.declaration import Source
from phoenix_cli.progress import Progress
from phoenix_cli.wording import examples

LINES_SEEN = 100  # before the first sequence must begin
_PEAK_COLUMNS = (
    ("chromosome", "chrom", "chr", "seqnames", "seqname", "contig"),
    ("start", "chromStart", "peak start"),
    ("end", "chromEnd", "stop", "peak end"),
)


@contextmanager
def open_genome(source: Source, progress: Progress) -> Iterator[Genome]:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    label = label_of(source, "genome")
    with streamed(source, "genome", progress) as (stream, report):
        lines = io.TextIOWrapper(stream, "utf-8-sig", "replace")
        head = list(islice(lines, LINES_SEEN))
        titles = [place for place, line in enumerate(head) if line.startswith(">")]
        below = "".join(line.strip() for line in head[min(titles, default=0) :] if line[0] != ">")
        bases = below[:100_000].upper()
        if not titles or sum(map(bases.count, "ACGTNX")) <= 0.9 * len(bases):
            raise InputError(
                f"{label} is not DNA in FASTA format: it begins {examples(map(repr, head), 2)}. "
                "Give the genome, in which each chromosome follows a line such as >chr1."
            )

        def sequences() -> Iterator[tuple[str, str]]:
            for title, sequence in SimpleFastaParser(chain(head, lines)):
                yield (title.split() or [""])[0], sequence
                del sequence  # or two would be held while the next is read
                report()

        yield Genome(label, sequences())


def read_peaks(source: Source) -> Peaks:
    table = read_table(source, "peak file")
    named = [table.find(names) for names in _PEAK_COLUMNS]
    columns = [column for column in named if column is not None]
    if len(columns) < len(named):
        table, columns = table.headerless() if table.separator else table, [0, 1, 2]
    frame = _intervals(table, columns)
    is_title = frame["chromosome"].str.match(r"(track|browser)\b")
    frame = frame[~is_title & (frame[["start", "end"]].notna().any(axis=1) | (frame.index > 0))]
    wrong = ~((frame["start"] >= 0) & (frame["start"] <= frame["end"]) & (frame["end"] < 2**40))
    if frame.empty or wrong.any():
        row = frame.index[wrong][0] if wrong.any() else 0
        cells = [table.cells(c)[row].as_py() for c in range(min(table.width, 5)) if len(table)]
        raise InputError(
            f"{table.label} is not a list of peaks: row {row + 1} has {examples(cells, 5)}. Give "
            "a BED, narrowPeak or broadPeak file, whose rows begin with chromosome, start and end."
        )
    return Peaks(table.label, frame.astype({"start": np.int64, "end": np.int64}))


def _intervals(table: Table, columns: list[int]) -> pd.DataFrame:
    """From three columns, or from names such as chr1:100-200 and chr1_100_200."""
    if table.width < 3:
        names = pd.Series(table.text(0), dtype="string")
        frame = names.str.extract(r"^(.+)[:_-](\d+)[_-](\d+)$").fillna("").astype(object)
    else:
        frame = pd.DataFrame({place: table.text(column) for place, column in enumerate(columns)})
    # A spreadsheet may group a position's thousands.
    grouping = r"[,.'\s](?=\d{3}\b)"
    digits = (frame[place].str.replace(grouping, "", regex=True) for place in (1, 2))
    start, end = (pd.to_numeric(each, errors="coerce") for each in digits)
    return pd.DataFrame({"chromosome": frame[0], "start": start, "end": end})
