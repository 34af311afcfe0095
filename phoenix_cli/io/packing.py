"""Turn records into JSON and arrays, and back, as the schema declares them.

Only the schema's classes are ever built, so a file cannot make code run.
"""

from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import numpy as np

from phoenix_cli.io.schema import RECORDS

Arrays = dict[str, np.ndarray]
_SCALARS = (str, int, float, bool, NoneType)


def pack(value: Any, arrays: Arrays, name: str) -> Any:
    """Return `value` as JSON data. Each array goes into `arrays`, and its path takes its place."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, np.ndarray):
        arrays[name] = np.asarray(value, order="C")
        return name
    if isinstance(value, list | tuple):
        return [pack(item, arrays, f"{name}.{index}") for index, item in enumerate(value)]
    items = value if isinstance(value, dict) else _declared(value)
    return {str(key): pack(item, arrays, f"{name}.{key}") for key, item in items.items()}


def _declared(record: Any) -> dict[str, Any]:
    declared = RECORDS.get(type(record), {})
    # Nothing is dropped in silence: a field that the schema lacks must be at its default.
    for field in fields(record):
        if field.name not in declared and getattr(record, field.name) is not field.default:
            raise TypeError(f"{type(record).__name__}.{field.name} is not in io/schema.py")
    return {name: getattr(record, name) for name in declared}


def with_arrays(content: Any, arrays: Arrays) -> Any:
    """Put each array back at its path in the JSON data."""
    for name, array in arrays.items():
        node, (_, *path, last) = content, name.split(".")
        for key in path:
            node = node[int(key) if isinstance(node, list) else key]
        node[int(last) if isinstance(node, list) else last] = array
    return content


def unpack(kind: Any, data: Any) -> Any:
    """Build a value of one of the schema's types. A field that the data lacks takes its default."""
    origin, parts = get_origin(kind), get_args(kind)
    if data is None:
        return None
    if origin is UnionType:  # always of one type with None
        return unpack(parts[0], data)
    if origin is dict:
        return {parts[0](key): unpack(parts[1], item) for key, item in data.items()}
    if origin is tuple and parts[-1] is not Ellipsis:
        return tuple(unpack(part, item) for part, item in zip(parts, data, strict=True))
    if origin in (list, tuple):
        # Skips a call per gene name.
        return origin(data if parts[0] in _SCALARS else (unpack(parts[0], item) for item in data))
    if kind in RECORDS:
        return kind(**{name: unpack(RECORDS[kind][name], item) for name, item in data.items()})
    return data
