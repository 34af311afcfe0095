"""A field holds NumPy arrays at rest, so that reading it needs no torch, and tensors to run."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    import torch

Array = Any
Tree = TypeVar("Tree")


def on_device(tree: Tree, device: "torch.device") -> Tree:
    """Return nested dataclasses with tensors in place of their arrays."""
    import torch

    def convert(array: np.ndarray) -> Array:
        return torch.tensor(
            array, dtype=torch.float32 if array.dtype.kind == "f" else None, device=device
        )

    return _map_arrays(tree, np.ndarray, convert)


def on_host(tree: Tree) -> Tree:
    """Undo `on_device`."""
    import torch

    return _map_arrays(tree, torch.Tensor, lambda tensor: tensor.contiguous().cpu().numpy())


def _map_arrays(node: Any, kind: type, change: Callable[[Array], Array]) -> Any:
    if isinstance(node, kind):
        return change(node)
    if is_dataclass(node) and not isinstance(node, type):
        return replace(
            node, **{f.name: _map_arrays(getattr(node, f.name), kind, change) for f in fields(node)}
        )
    return node
