"""From the user's scale to the one that the model fits, and back."""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.data.options import Scale
from phoenix_cli.data.values.depth import DepthReference

LOGGED: tuple[Scale, ...] = ("counts", "linear")
CYCLES = 40  # of a usual qPCR run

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
