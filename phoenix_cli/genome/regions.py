"""The stretches of the genome that count for each gene, and their weights.

Windows and peaks cut the genome into disjoint segments, so that no base is scanned twice. For one
start of a gene, a segment's weight is

    1 in the window, or CLOSED there if peaks are given and it lies in none
    exp(-distance from the window / decay) elsewhere in a peak

and the gene's weight is the mean over its starts.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from phoenix_cli.errors import InputError
from phoenix_cli.genome.annotation import Annotation, ChromosomeNames
from phoenix_cli.genome.motifs import BASES
from phoenix_cli.tensors.sparse import spans
from phoenix_cli.wording import count, examples, log_notes, tally

logger = logging.getLogger(__name__)

CLOSED = 0.25  # closed chromatin may open in another condition, and peak callers miss some
DECAYS = 5  # after which a peak no longer counts
PEAK_PIECE = 1000  # a long peak is cut, so that its far end counts as far
UNKNOWN = len(BASES)
_CODES = np.array([(BASES + chr(byte).upper()).index(chr(byte).upper()) for byte in range(256)])
_CODES = _CODES.astype(np.uint8)


class Genome(NamedTuple):
    label: str
    sequences: Iterable[tuple[str, str]]  # each one's name and bases; it can be read only once


class Peaks(NamedTuple):
    label: str
    table: pd.DataFrame  # chromosome, start, end


@dataclass(frozen=True)
class Regions:
    bases: np.ndarray  # uint8 places in BASES, or UNKNOWN: the segments and their margins, joined
    starts: np.ndarray  # of each segment in `bases`
    lengths: np.ndarray
    weights: sparse.csr_array  # genes x segments


def gather_regions(
    genome: Genome,
    annotation: Annotation,
    windows: pd.DataFrame,
    peaks: list[Peaks],
    decay: float,
    margin: int,
) -> Regions:
    """Return them with `margin` bases on each side. One sequence is held at a time."""
    names, genes = ChromosomeNames(annotation), len(annotation.ids)
    waiting = dict(tuple(windows.groupby("chromosome")))
    open_parts = _peaks_by_chromosome(peaks, names, annotation)
    ends = annotation.transcripts.groupby("chromosome")["end"].max()
    parts, sizes, used = [], {}, 0
    for name, sequence in genome.sequences:
        own, size = names.find(name), len(sequence)
        if name in sizes or (own is not None and own not in waiting):
            raise InputError(f"{genome.label} has two sequences for {own or name}. Keep one.")
        sizes[name] = size
        if own is not None:
            circular, accessible = own in annotation.circular, open_parts.get(own, np.zeros((0, 2)))
            if ends[own] > size * (1 + circular):  # a gene across the origin ends past the length
                raise _past_the_end(annotation.label, "a gene", ends[own], genome, name, size)
            if (last := accessible[:, 0].max(initial=0)) > size:
                raise _past_the_end("The list of peaks", "a peak", last, genome, name, size)
            segments, weights = _segments(
                waiting.pop(own), accessible if peaks else None, decay, genes
            )
            parts.append(_cut_out(sequence, segments, weights, margin, circular))
            used += size
        del sequence  # or two would be held while the next is read
    lost = annotation.transcripts["chromosome"].isin(list(waiting))
    if lost.mean() > 0.5 and used <= sum(sizes.values()) / 2:
        raise _names_differ(genome.label, sizes, annotation, names)
    without = count(annotation.transcripts["gene"][lost].nunique(), "gene")
    for note in tally(f"Sequences that the genome lacks, so that {without} get no sites", waiting):
        logger.warning("%s", note)
    if peaks:
        number = count(sum(map(len, open_parts.values())), "peak")
        distant = f"others fade over {decay:,.0f} bases" if decay else "others do not count"
        logger.info(
            "Peaks: %s. Sites in a promoter count %g outside them; %s (--peak-distance)",
            *(number, CLOSED, distant),
        )
    offsets = np.cumsum([0, *(len(part.bases) for part in parts)])
    return Regions(
        np.concatenate([part.bases for part in parts]),
        np.concatenate(
            [part.starts + offset for part, offset in zip(parts, offsets, strict=False)]
        ),
        np.concatenate([part.lengths for part in parts]),
        sparse.hstack([part.weights.tocsc() for part in parts], format="csr"),
    )


def _peaks_by_chromosome(
    peaks: list[Peaks], names: ChromosomeNames, annotation: Annotation
) -> dict[str, np.ndarray]:
    tables = []
    for label, table in peaks:
        theirs = table["chromosome"].unique()
        own = table["chromosome"].map({name: names.find(name) for name in theirs})
        if max(own.notna().mean(), annotation.transcripts["chromosome"].isin(own).mean()) <= 0.5:
            raise _names_differ(label, theirs, annotation, names)
        others = table["chromosome"][own.isna()].unique()
        log_notes(tally("Peaks: sequences without an annotated gene, left out", others))
        tables.append(table.assign(chromosome=own))
    grouped = pd.concat(tables).groupby("chromosome") if tables else ()
    return {str(name): rows[["start", "end"]].to_numpy() for name, rows in grouped}


def _names_differ(
    label: str, theirs: Iterable[str], annotation: Annotation, names: ChromosomeNames
) -> InputError:
    return InputError(
        f"{label} names its chromosomes {examples(theirs)}, and most match none in the annotation. "
        f"{annotation.label} has {examples(names.own)}. Take the files from one source and one "
        "assembly; chr1 and 1 do match."
    )


def _past_the_end(
    label: str, what: str, position: int, genome: Genome, name: str, size: int
) -> InputError:
    return InputError(
        f"{label} runs past the sequence: it has {what} at base {position:,} of {name}. "
        f"{genome.label} has {size:,} bases there. They are of different assemblies, or the genome "
        "is cut off."
    )


def _segments(
    windows: pd.DataFrame, peaks: np.ndarray | None, decay: float, genes: int
) -> tuple[np.ndarray, sparse.csr_array]:
    """Return one chromosome's segments as rows of start and end, and their weights."""
    bounds = windows[["start", "end"]].to_numpy()
    cuts = np.unique(bounds)
    if peaks is not None:
        peaks = peaks.astype(np.int64)
        pieces = (peaks[:, 1] - peaks[:, 0] - 1) // PEAK_PIECE + 1
        inner = peaks[:, 0].repeat(pieces) + PEAK_PIECE * spans(0 * pieces, pieces)
        cuts = np.unique(np.concatenate([cuts, inner, peaks[:, 1]]))
    starts, ends = cuts[:-1], cuts[1:]
    is_open = np.zeros(len(starts), bool) if peaks is None else _covered(starts, peaks)

    def pairs(among: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each window beside each of these segments that lies within reach of it."""
        first = np.searchsorted(ends[among], bounds[:, 0] - reach, "right")
        sizes = np.searchsorted(starts[among], bounds[:, 1] + reach) - first
        return np.arange(len(bounds)).repeat(sizes), np.flatnonzero(among)[spans(first, sizes)]

    closed, opened = pairs(~is_open, 0), pairs(is_open, DECAYS * decay)
    rows, columns = np.concatenate([closed, opened], axis=1)
    middles = (starts + ends)[columns] / 2
    distances = np.maximum(bounds[rows, 0] - middles, middles - bounds[rows, 1]).clip(0)
    weights = np.exp(-distances / max(decay, 1)) * windows["share"].to_numpy()[rows]
    weights[: len(closed[0])] *= 1 if peaks is None else CLOSED
    kept, columns = np.unique(columns, return_inverse=True)
    places = windows["gene"].to_numpy()[rows], columns
    matrix = sparse.csr_array((weights.astype(np.float32), places), shape=(genes, len(kept)))
    return np.column_stack([starts, ends])[kept], matrix


def _covered(positions: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    begun, ended = (np.sort(side).searchsorted(positions, "right") for side in intervals.T)
    return begun > ended


def _cut_out(
    sequence: str, segments: np.ndarray, weights: sparse.csr_array, margin: int, circular: bool
) -> Regions:
    """Past the ends of a sequence that is not circular, the bases are unknown."""
    size, lengths, pieces = len(sequence), segments[:, 1] - segments[:, 0], []
    for start, end in (segments + np.array([-margin, margin])).tolist():
        if start >= 0 and end <= size:
            pieces.append(sequence[start:end])
        else:
            places = range(start, end)
            pieces += [sequence[p % size] if circular or 0 <= p < size else "N" for p in places]
    bases = _CODES[np.frombuffer("".join(pieces).encode("ascii", "replace"), np.uint8)]
    return Regions(bases, np.cumsum(lengths + 2 * margin) - lengths - margin, lengths, weights)
