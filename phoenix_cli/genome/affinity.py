"""Summed affinity: a motif's likelihood ratio, added over every site and averaged over the strands.

    affinity(segment) = sum over sites s of P(s | motif) / P(s | background)

A site belongs to the segment that holds its middle base, and counts 0 if a base is unknown. The
background is a second-order Markov chain of the scanned sequence. Each base is predicted from the
two before it and from the two after it, and the logs are averaged, so that the strands are alike.

There is no threshold: weak sites add up, and a short motif is graded like any other.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import conv2d, embedding

from phoenix_cli.genome.motifs import Motif
from phoenix_cli.genome.regions import UNKNOWN, Regions
from phoenix_cli.progress import Progress
from phoenix_cli.tensors.device import block_length
from phoenix_cli.tensors.sparse import spans

ORDER = 2
LETTERS = UNKNOWN + 1
TILE = 32  # sites that are summed together; a segment's last tile is partly empty
MOTIFS_AT_ONCE = 128  # of about one width
MOST_BITS = 100.0  # of a likelihood ratio: within float32, and clear of its slow denormals
BASES_AT_ONCE = 2**22


def margin_for(motifs: Sequence[Motif]) -> int:
    """Return how many bases a scan reads on each side of a segment."""
    return max(len(motif.probabilities) for motif in motifs) // 2 + ORDER + 1


# By default a GPU convolves with only three digits.
@torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
def gene_affinities(
    regions: Regions,
    motifs: Sequence[Motif],
    shares: sparse.csr_array,
    device: torch.device,
    progress: Progress,
) -> np.ndarray:
    """Return genes x factors. `shares` is motifs x factors, and each column adds up to 1."""
    tiles = _Tiles(regions, device)
    order = np.argsort([len(motif.probabilities) for motif in motifs], kind="stable")
    groups = np.array_split(order, -(-len(order) // MOTIFS_AT_ONCE))
    totals = np.zeros((regions.weights.shape[0], shares.shape[1]), np.float32)
    for number, group in enumerate(groups):
        by_segment = torch.zeros(len(regions.starts), len(group), device=device)
        for rows, sums in tiles.scan(*_kernels([motifs[place] for place in group], device)):
            by_segment.index_add_(0, tiles.segments[rows], sums)
            progress("Scanning", number * tiles.count + rows.start, len(groups) * tiles.count)
        factors = np.unique(shares[group].indices)
        by_gene = regions.weights @ by_segment.cpu().numpy()
        totals[:, factors] += by_gene @ shares[group][:, factors].toarray()
    progress("Scanning", 1, 1)
    return totals


def _kernels(motifs: list[Motif], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the weights of `_features` at each offset, and the biases, for both strands.

    A site's bases are A, C or G, or else T, whose log probability is therefore in the bias. Logs
    are in bits, since `exp2` is four times as fast as `exp`.
    """
    width = max(len(motif.probabilities) for motif in motifs)
    kernels, biases = np.zeros((2, len(motifs), width, 4)), np.zeros((2, len(motifs)))
    for place, motif in enumerate(motifs):
        forward = np.log2(motif.probabilities)
        first = width // 2 - len(forward) // 2
        for strand, logs in enumerate((forward, forward[::-1, ::-1])):
            own = kernels[strand, place, first : first + len(logs)]
            own[:, :3], own[:, 3] = logs[:, :3] - logs[:, 3:], -1
            biases[strand, place] = logs[:, 3].sum() - 1  # each strand counts half
    kernel = torch.tensor(kernels, dtype=torch.float32, device=device)
    return _channels_last(kernel.flatten(0, 1)), kernel.new_tensor(biases.ravel())


def _channels_last(features: Tensor) -> Tensor:
    """View rows x bases x features as images, which convolve several times as fast as series."""
    return features[:, None].permute(0, 3, 1, 2)


class _Tiles:
    """The segments, cut into runs of TILE sites."""

    def __init__(self, regions: Regions, device: torch.device) -> None:
        counts = -(-regions.lengths // TILE)
        segments, offsets = np.arange(len(counts)).repeat(counts), TILE * spans(0 * counts, counts)
        contexts = _contexts(regions.bases)
        features = _features(_word_counts(contexts, regions))
        self.count = len(segments)
        self.segments, self.starts, self.left, self.contexts, self.features = (
            torch.from_numpy(array).to(device)
            for array in (
                segments,
                regions.starts[segments] + offsets,
                regions.lengths[segments] - offsets,
                contexts,
                features,
            )
        )

    def scan(self, kernel: Tensor, bias: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yield some tiles, and their affinities as tiles x motifs."""
        width, device = kernel.shape[-1], kernel.device
        steps = torch.arange(TILE + width - 1, device=device)
        length = block_length(TILE * max(len(kernel), MOTIFS_AT_ONCE), device)
        for first in range(0, self.count, length):
            rows = slice(first, first + length)
            contexts = self.contexts[self.starts[rows, None] + (steps - width // 2)]
            features = embedding(contexts.int(), self.features)
            bits = conv2d(_channels_last(features), kernel, bias)[:, :, 0].mT
            ratios = bits.clamp_(-MOST_BITS, MOST_BITS).exp2_()
            inside = (steps[:TILE] < self.left[rows, None, None]).float()
            sums = inside @ ratios
            yield rows, sums.view(len(sums), 2, -1).sum(1)


def _contexts(bases: np.ndarray) -> np.ndarray:
    """Number each base with the ORDER bases on either side. The last tile reads past the end."""
    padded = np.pad(bases, (ORDER, ORDER + TILE), constant_values=UNKNOWN)
    contexts = np.zeros(len(bases) + TILE, np.int16)
    for shift in range(2 * ORDER + 1):
        contexts *= LETTERS
        contexts += padded[shift : shift + len(contexts)]
    return contexts


def _word_counts(contexts: np.ndarray, regions: Regions) -> np.ndarray:
    """Count the words of ORDER + 1 known bases that end in a segment, on both strands."""
    counts = np.zeros(LETTERS ** (2 * ORDER + 1))
    parts = regions.lengths.sum() // BASES_AT_ONCE + 1
    for rows in np.array_split(np.arange(len(regions.starts)), parts):
        inside = contexts[spans(regions.starts[rows], regions.lengths[rows])]
        counts += np.bincount(inside, minlength=len(counts))
    words = counts.reshape(*[LETTERS] * (ORDER + 1), -1).sum(-1)[(slice(UNKNOWN),) * (ORDER + 1)]
    return words + np.flip(words).T + 1


def _features(words: np.ndarray) -> np.ndarray:
    """Return, for each context: is its base A, is it C, is it G, and the background's log."""

    def log_probability(word: tuple[int, ...]) -> float:
        """Of the last base, given the known ones before it."""
        counts = words[tuple(slice(None) if base == UNKNOWN else base for base in word[:-1])]
        counts = counts.reshape(-1, UNKNOWN).sum(0)
        return np.log2(counts[word[-1]] / counts.sum())

    table = np.zeros((LETTERS ** (2 * ORDER + 1), 4), np.float32)
    for row, context in zip(table, product(range(LETTERS), repeat=2 * ORDER + 1), strict=True):
        if (base := context[ORDER]) == UNKNOWN:
            row[3] = 1e4  # no site survives this
            continue
        reverse = tuple(each if each == UNKNOWN else 3 - each for each in context[::-1])
        row[base] = 1
        row[3] = (log_probability(context[: ORDER + 1]) + log_probability(reverse[: ORDER + 1])) / 2
    return table
