"""Put arrays into the page compactly. templates/data.js reads them back."""

import base64
import json
import math
from typing import Any

import numpy as np
import pandas as pd

MISSING = 255


def quantised(genes: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    """Keep each value to 1/254 of its row's range, which is finer than a chart shows."""
    known = np.ma.masked_invalid(values)
    low, high = known.min(axis=1).filled(0), known.max(axis=1).filled(0)
    steps = (known - low[:, None]) / np.maximum(high - low, 1e-12)[:, None] * (MISSING - 1)
    codes = steps.round().filled(MISSING).astype(np.uint8)
    return {"genes": genes, "low": low, "high": high, "bytes": codes}


def to_json(data: object) -> str:
    """Return JSON that no name can break out of a script element with."""
    text = json.dumps(_plain(data), separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    if isinstance(value, pd.Series):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        small = value.dtype in (np.uint8, bool)
        kind = "uint8" if small else "float32" if value.dtype.kind == "f" else "int32"
        raw = value.astype(np.dtype(kind).newbyteorder("<")).tobytes()
        return {"dtype": kind, "base64": base64.b64encode(raw).decode()}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(each) for each in value]
    if isinstance(value, float | np.floating):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value.item() if isinstance(value, np.generic) else value
