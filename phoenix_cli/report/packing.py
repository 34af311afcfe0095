"""The page's data as text, which scripts/data.js unpacks: JSON, gzipped, in base64."""

import base64
import gzip
import json
import math
from typing import Any

import numpy as np
import pandas as pd

NO_VALUE = 255  # the byte for a missing value
STEADY = 1e308  # JSON has no infinity
PRECISE = {"time", "times", "peak_time", "onset", "doses", "low"}  # their differences count


def quantised(genes: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """Keep each value to 1/254 of its row's range, which is finer than a chart shows."""
    known = np.ma.masked_invalid(values)
    low, high = known.min(axis=1).filled(0), known.max(axis=1).filled(0)
    steps = (known - low[:, None]) / np.maximum(high - low, 1e-12)[:, None] * (NO_VALUE - 1)
    codes = steps.round().filled(NO_VALUE).astype(np.uint8)
    rows = [base64.b64encode(row.tobytes()).decode() for row in codes]
    return {"genes": genes, "low": low, "range": high - low, "rows": rows}


def packed(data: object) -> str:
    text = json.dumps(_plain(data), separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


def _plain(value: Any, digits: int = 4) -> Any:
    """A table becomes its columns. Short numbers take half the room."""
    if isinstance(value, dict | pd.DataFrame):
        return {key: _plain(each, 7 if key in PRECISE else 4) for key, each in value.items()}
    if isinstance(value, pd.Series | pd.Index | np.ndarray | np.generic):
        value = np.asarray(value)
        return value.tolist() if value.dtype.kind in "biuU" else _plain(value.tolist(), digits)
    if isinstance(value, list | tuple):
        return [_plain(each, digits) for each in value]
    if not isinstance(value, float):
        return value
    return float(f"{value:.{digits}g}") if math.isfinite(value) else STEADY if value > 0 else None
