"""From the user's scale to the one that the model fits, and back."""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.data.options import Scale
from phoenix_cli.data.values.depth import DepthReference

LOGGED: tuple[Scale, ...] = ("counts", "linear")
LARGEST_LOG = 25  # 2**25 is 33 million, above any gene's count or intensity

_DESCRIPTIONS: dict[Scale, str] = {
    "counts": "counts",
    "linear": "linear abundances such as TPM or intensities",
    "log": "log values",
    "centred": "log ratios or z-scores",
    "unit": "values within about 0..1",
}


@dataclass(frozen=True)
class Transform:
    """log2(value / size factor + pseudocount) for counts and linear values; else the identity."""

    scale: Scale = "unit"
    pseudocount: float = 0.0
    zero: float | None = 0.0  # "no expression" after the transform; None without a true zero
    reference: DepthReference | None = None  # None: every size factor is 1

    def apply(self, values: np.ndarray, size_factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Transform values whose last axis is the samples."""
        if self.scale not in LOGGED:
            return values
        factors = np.asarray(size_factors, dtype=np.float32)
        return np.log2(np.maximum(values, 0) / factors + self.pseudocount)

    def invert(self, values: np.ndarray, size_factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Return to the user's scale, at the depth of the samples that the factors came from."""
        if self.scale not in LOGGED:
            return values
        # The cap keeps a forecast far outside the data finite in float32.
        linear = np.exp2(np.minimum(values, 100)) - self.pseudocount
        return np.maximum(linear, 0) * np.asarray(size_factors, dtype=np.float32)

    def describe(self) -> str:
        if self.scale not in LOGGED:
            return f"{_DESCRIPTIONS[self.scale]}, used as they are"
        value = "value" if self.reference is None else "value / size factor"
        return f"{_DESCRIPTIONS[self.scale]}, fitted as log2({value} + {self.pseudocount:g})"


def recognise_scale(values: np.ndarray) -> Scale:
    """Name the scale of some of a matrix's values, none of them missing."""
    nonzero = values[values != 0]
    if not nonzero.size:
        return "unit"
    low, middle, high, top = np.quantile(nonzero, [0.005, 0.5, 0.995, 0.999])
    mostly_positive = -low < 0.35 * high and middle > 0
    if mostly_positive and high <= 1.5:
        return "unit"
    whole = np.mean(nonzero == np.round(nonzero))
    if top > LARGEST_LOG and mostly_positive:
        # Salmon and RSEM give fractional counts, yet whole ones for genes with unique reads.
        return "counts" if whole > 0.2 and nonzero.min() > 0 else "linear"
    if whole == 1 and low > 0 and values.size >= 100:
        return "counts"
    return "centred" if np.mean(nonzero < 0) > 0.3 else "log"


def choose_transform(
    scale: Scale, values: np.ndarray, reference: DepthReference | None
) -> Transform:
    """Settle the pseudocount and the meaning of zero, given values as for `recognise_scale`."""
    if scale in LOGGED:
        positive = values[values > 0]
        typical = float(np.median(positive)) if positive.size else 1.0
        # Linear values have no natural unit: 1 would flatten a table of small fractions.
        small = scale == "linear" and typical < 0.5
        pseudocount = 10.0 ** float(np.floor(np.log10(typical)) - 1) if small else 1.0
        return Transform(scale, pseudocount, float(np.log2(pseudocount)), reference)
    # log(1 + x) reaches down to 0 and no further; log intensities and log CPM have no such floor.
    floored = scale == "log" and -0.01 <= values.min() <= 0.1
    return Transform(scale, zero=0.0 if scale == "unit" or floored else None)
