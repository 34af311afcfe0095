"""Recognise the scale of values, and refuse those that are not on one scale.

`values` are samples x genes, NaN where missing.
"""

import numpy as np

from phoenix_cli.errors import InputError
from phoenix_cli.expression.transform import LOGGED
from phoenix_cli.options.input_files import Scale
from phoenix_cli.wording import count, examples

LARGEST_LOG = 45  # log2 intensities reach the high thirties, and qPCR runs up to 45 cycles


def recognise_scale(values: np.ndarray) -> Scale:
    nonzero = _nonzero(values)
    if not nonzero.size:
        return "unit"
    low, middle, high, top = np.quantile(nonzero, [0.005, 0.5, 0.995, 0.999])
    as_logs: Scale = "centred" if np.mean(nonzero < 0) > 0.3 else "log"
    if -low >= 0.35 * high or middle <= 0:
        return as_logs
    whole = _share_whole(nonzero)
    if low > 0 and whole < 1 and (_are_normalised_counts(values) or _are_fold_changes(values)):
        return "linear"
    if high <= 1.5:
        return "unit"
    if whole == 1 and low > 0 and (top > 25 or values.size >= 100):
        return "counts"
    # Abundances have a long upper tail, which their logs lack.
    if top > LARGEST_LOG or (top > 16 and _skewness(nonzero) > 2):
        # Salmon and RSEM give fractional counts, yet whole ones for genes with unique reads.
        return "counts" if whole > 0.2 and nonzero.min() > 0 else "linear"
    return as_logs


def remarks_on_scale(values: np.ndarray, scale: Scale) -> list[str]:
    """Ct values cannot be told from log intensities, though they run the other way."""
    low, high = np.nanquantile(values, [0.05, 0.95]) if scale == "log" else (0, 0)
    if low > 10 and high > 22 and values.shape[1] < 1000:
        return ["If these are qPCR Ct values, which fall as expression rises, pass --scale ct"]
    return []


def check_values(
    label: str, values: np.ndarray, samples: np.ndarray, genes: np.ndarray, scale: Scale | None
) -> None:
    """Refuse what would wreck a fit in silence. `scale` is the user's word, if there is one."""
    if np.isnan(values).all():
        raise InputError(f"{label} holds no values: its cells are blank.")
    sparse = np.mean(values == 0) > 0.6
    stray = _codes_for_missing(values)
    if scale not in LOGGED and not sparse and _share_whole(_nonzero(values)) < 1:
        _check_one_scale(label, values, samples)
        if _has_thousands_points(values):
            raise InputError(
                f"{label} has whole numbers up to 999 beside numbers such as "
                f"{values[values % 1 > 0][0]:.3f}, whose point may mark thousands. Save it "
                "without thousands separators or, if they are decimals, pass --scale linear."
            )
        stray |= _far_outside(values)
    if stray.any():
        sample, gene = np.argwhere(stray)[0]
        value = values[sample, gene]
        hint = " If the values are not logged, pass --scale linear." if value > 0 else ""
        raise InputError(
            f"{label} holds {value:g} for gene {genes[gene]} in sample "
            f"{samples[sample]}, far from its other values ({count(stray.sum(), 'such cell')}). "
            f"If it stands for a missing value, leave the cell blank or write NA.{hint}"
        )


def _nonzero(values: np.ndarray) -> np.ndarray:
    return values[np.abs(values) > 0]


def _share_whole(values: np.ndarray) -> float:
    return float(np.mean(values == np.round(values))) if values.size else 1.0


def _skewness(values: np.ndarray) -> float:
    centred = values - values.mean(dtype=np.float64)
    squares = centred**2
    return float(np.mean(squares * centred) / max(np.mean(squares) ** 1.5, 1e-30))


def _are_normalised_counts(values: np.ndarray) -> bool:
    """Cells scaled to one total, or whose values are multiples of what a single read became."""
    values = np.nan_to_num(values[:: max(1, len(values) // 100)])
    totals = values.sum(axis=1, dtype=np.float64)
    if np.mean(values == 0) < 0.05 or not totals.all():
        return False
    reads = _nonzero(values / np.where(values > 0, values, np.inf).min(axis=1, keepdims=True))
    several = reads[reads > 1.001]
    multiples = len(several) > 50 and np.mean(np.abs(several - np.round(several)) < 0.01) > 0.8
    return bool(multiples or (len(totals) > 2 and totals.std() < 1e-4 * totals.mean()))


def _are_fold_changes(values: np.ndarray) -> bool:
    """Positive, skewed, and about 1 for nearly all genes in the sample that they refer to."""
    known = values[~np.isnan(values)]
    if known.min() <= 0 or known.max() <= 1.5 or np.median(known) < 0.5:
        return False
    logs = np.log2(values[~np.isnan(values).all(axis=1)])
    low, middle, high = np.nanquantile(logs, [0.1, 0.5, 0.9], axis=1)
    about_one = (low > -1.5) & (high < 1.5) & (np.abs(middle) < 0.2)
    exactly_one = (low == 0) & (high == 0)
    skewed = _skewness(known) > max(0.5, abs(_skewness(np.log(known))))
    return bool(exactly_one.any() or (about_one.any() and skewed))


def _check_one_scale(label: str, values: np.ndarray, samples: np.ndarray) -> None:
    values = np.nan_to_num(values)
    tops, highs = values.max(axis=1), np.quantile(values, 0.9, axis=1)
    logged = (tops > 0) & (tops <= LARGEST_LOG) & (values % 1 > 0).any(axis=1)
    if not logged.any():
        return
    usual = np.median(tops[logged])
    linear = (tops > LARGEST_LOG) & (highs > usual) & ((values > 2 * usual).sum(axis=1) > 2)
    # Any base from 2 to 10 must bring the large values down to the small ones.
    if linear.any() and 0.25 < usual / np.log2(np.median(tops[linear])) < 1.5:
        few_linear = linear.sum() <= logged.sum()
        odd = samples[linear if few_linear else logged]
        raise InputError(
            f"{label} has {count(len(odd), 'sample')} that {'is' if len(odd) == 1 else 'are'} "
            f"{'not ' * bool(few_linear)}logged, unlike the others: {examples(odd)}. Put all on "
            "one scale, or leave these out of the sheet. If none is logged, pass --scale linear."
        )


def _has_thousands_points(values: np.ndarray) -> bool:
    """1.161 beside 657: nothing reaches 1,000, the hundreds are whole, and the rest has a point."""
    known = _nonzero(values).astype(np.float64)
    hundreds, pointed = known[known >= 100], known[known % 1 > 0]
    if not hundreds.size or hundreds.max() >= 1000 or pointed.min(initial=np.inf) < 1:
        return False
    digits = np.round(pointed * 1000)
    three_decimals = np.allclose(pointed * 1000, digits, 0, 0.1) and np.mean(digits % 10 > 0) > 0.5
    return bool(three_decimals and len(np.unique(hundreds)) > 2 and _share_whole(hundreds) > 0.5)


def _codes_for_missing(values: np.ndarray) -> np.ndarray:
    """Among abundances, a whole number such as -1 or -999 that is the only one below 0."""
    negative = values < 0
    codes = np.unique(values[negative][:1000])
    return negative & (len(codes) == 1 and codes[0] % 1 == 0 and np.nanmax(values) > LARGEST_LOG)


def _far_outside(values: np.ndarray) -> np.ndarray:
    """The few values above a fivefold gap, where all others are small enough to be logs."""
    sizes = np.abs(values)
    upper = np.sort(sizes[sizes >= np.nanquantile(sizes, 0.8)])
    gaps = (upper[1:] >= np.maximum(5 * upper[:-1], 9)) & (upper[:-1] <= LARGEST_LOG)
    far = sizes > (upper[gaps.argmax()] if gaps.any() else np.inf)
    # A gene that is high in most samples is only a highly expressed gene.
    return far & ((values < 0) | (far.mean(axis=0) < 0.5))
