"""From the user's scale to the one that is fitted, on to the model's state x, and back.

x = 1/2 + (transformed value - gene's mean) / (4 standard deviations, pooled over genes)
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from phoenix_cli.constants import SATURATION
from phoenix_cli.expression.size_factors import DepthReference
from phoenix_cli.options.input_files import Scale

LOGGED: tuple[Scale, ...] = ("counts", "linear")
CYCLES = 40  # of a usual qPCR run
CENTRE = 0.5  # a gene's mean, in x
UNIT = 1 / SATURATION  # a pooled standard deviation, in x

_DESCRIPTIONS: dict[Scale, str] = {
    "counts": "counts",
    "linear": "linear values such as TPM, intensities or fold changes",
    "log": "log values",
    "centred": "log ratios or z-scores",
    "unit": "values within about 0..1",
    "ct": "qPCR cycles",
}


@dataclass(frozen=True)
class Transform:
    """log2(value / size factor + pseudocount) for counts and linear values; 40 - Ct for cycles."""

    scale: Scale = "unit"
    pseudocount: float = 0.0
    zero: float | None = 0.0  # "no expression" after the transform; None without a true zero
    reference: DepthReference | None = None  # None: every size factor is 1

    def apply(self, values: np.ndarray, size_factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Transform values whose last axis is the samples."""
        if self.scale not in LOGGED:
            return CYCLES - values if self.scale == "ct" else values
        factors = np.asarray(size_factors, dtype=np.float32)
        return np.log2(np.maximum(values, 0) / factors + self.pseudocount)

    def invert(self, values: np.ndarray, size_factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Return to the user's scale, at the depth of the samples that the factors came from."""
        if self.scale not in LOGGED:
            return self.apply(values)
        # The cap keeps a forecast far outside the data finite in float32.
        linear = np.exp2(np.minimum(values, 100)) - self.pseudocount
        return np.maximum(linear, 0) * np.asarray(size_factors, dtype=np.float32)

    def describe(self) -> str:
        if self.scale not in LOGGED:
            how = f"fitted as {CYCLES} - Ct" if self.scale == "ct" else "used as they are"
            return f"{_DESCRIPTIONS[self.scale]}, {how}"
        value = "value" if self.reference is None else "value / size factor"
        return f"{_DESCRIPTIONS[self.scale]}, fitted as log2({value} + {self.pseudocount:g})"


def choose_transform(scale: Scale, values: np.ndarray) -> Transform:
    """Settle the pseudocount and the meaning of zero, given some of a matrix's values."""
    lowest = np.nanmin(values)
    if scale not in LOGGED:
        # log(1 + x) reaches down to 0 and no further; log intensities and log CPM have no floor.
        floored = scale == "log" and -0.01 <= lowest <= 0.1
        return Transform(scale, zero=0.0 if scale == "unit" or floored else None)
    positive = values[values > 0]
    typical = float(np.median(positive)) if positive.size and scale == "linear" else np.inf
    # Linear values have no natural unit: 1 would flatten small fractions and fold changes.
    if typical < 0.5:
        pseudocount = 10.0 ** float(np.floor(np.log10(typical)) - 1)
    else:
        pseudocount = 0.01 if typical < 10 and lowest > 0 else 1.0
    return Transform(scale, pseudocount, float(np.log2(pseudocount)))


@dataclass(frozen=True)
class Scaling:
    """The affine map from transformed values to the model's state x.

    It is computed over all conditions, so that their models can be compared.
    """

    means: np.ndarray  # per gene, float32
    spread: float  # four standard deviations, pooled over genes
    lowest: np.ndarray  # per gene, the observed range of the transformed values
    highest: np.ndarray
    time_unit: float  # a typical interval: the model's time is the user's divided by this

    def to_state(self, values: np.ndarray) -> np.ndarray:
        """Map transformed values (genes x samples) to x."""
        return (values - self.means[:, None]) / self.spread + CENTRE

    def from_state(self, states: np.ndarray) -> np.ndarray:
        """Map x (genes x samples) back to transformed values."""
        return (states - CENTRE) * self.spread + self.means[:, None]


def scaling_of(blocks: Iterable[np.ndarray], time_unit: float) -> Scaling:
    """From transformed values, some samples at a time.

    Constant genes are kept out of the spread, so that adding one changes nothing else.
    """
    parts = []
    for block in blocks:
        known = ~np.isnan(block)
        values = np.where(known, block, np.float64(0))
        sums = [known.sum(axis=1), values.sum(axis=1), np.einsum("ij,ij->i", values, values)]
        parts.append([*sums, np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)])
    counts, sums, squares, lows, highs = np.array(parts).transpose(1, 0, 2)
    counts = np.maximum(counts.sum(axis=0), 1)
    means = sums.sum(axis=0) / counts
    lowest = np.fmin.reduce(lows).astype(np.float32)
    highest = np.fmax.reduce(highs).astype(np.float32)
    variances = (squares.sum(axis=0) / counts - means**2)[highest > lowest]
    spread = SATURATION * float(np.float32(np.sqrt(variances.mean())))
    return Scaling(means.astype(np.float32), spread, lowest, highest, time_unit)
