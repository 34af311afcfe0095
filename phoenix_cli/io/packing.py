"""Split nested dataclasses into JSON and arrays, and rebuild them from their type hints.

Only classes that the hints name are ever built, so a file cannot make code run.
"""

from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import torch


def pack(value: Any, arrays: dict[str, np.ndarray], name: str) -> Any:
    """Return `value` as JSON data. Each array goes into `arrays`, and its key takes its place."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().numpy()
    if isinstance(value, np.ndarray):
        arrays[name] = np.asarray(value, order="C")
        return name
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {str(key): pack(item, arrays, f"{name}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [pack(item, arrays, f"{name}.{index}") for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def unpack(hint: Any, data: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild a value of type `hint`. A field that the data lacks takes its default.

    A union is either of one type with None, or of scalars.
    """
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if data is None:
        return None
    if origin in (Union, UnionType):
        return unpack(next(part for part in parts if part is not NoneType), data, arrays)
    if origin is torch.Tensor:
        return torch.tensor(arrays[data])
    if origin is np.ndarray:
        return arrays[data]
    if isinstance(origin, type) and is_dataclass(origin):
        hints = get_type_hints(origin)
        return origin(**{name: unpack(hints[name], item, arrays) for name, item in data.items()})
    if origin is dict:
        key_type = int if parts[0] is int else str
        return {key_type(key): unpack(parts[1], item, arrays) for key, item in data.items()}
    if origin is tuple and parts[-1] is not Ellipsis:
        return tuple(unpack(part, item, arrays) for part, item in zip(parts, data, strict=True))
    if origin in (list, tuple):
        scalars = parts[0] in (str, int, float)  # skips a call per gene name
        return origin(data if scalars else (unpack(parts[0], item, arrays) for item in data))
    return data
