"""Choose where tensors live, size blocks of work for that device, and move records there.

A record holds NumPy arrays at rest, so that reading it needs no torch, and tensors to run.
"""

import logging
import warnings
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from phoenix_cli.errors import InputError
from phoenix_cli.options.declaration import device_name

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

Array = Any
Tree = TypeVar("Tree")


def choose_device(name: str = "auto") -> "torch.device":
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes CUDA when it is usable."""
    import torch

    name = device_name(name)
    if name == "cpu":
        return torch.device("cpu")
    visible = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return torch.device("cuda" if visible and _usable_or_said_why() else "cpu")
    if int(name.partition(":")[2] or 0) >= visible:
        raise InputError(
            f"Device {name} was asked for, but torch {torch.__version__} sees {visible} CUDA "
            "device(s). Check CUDA_VISIBLE_DEVICES and the driver, or use --device cpu."
        )
    if fault := _fault(name):
        raise InputError(f"{fault} Use another GPU, or --device cpu.")
    return torch.device(name)


@cache
def _usable_or_said_why() -> bool:
    if fault := _fault("cuda"):
        logger.warning("%s Running on the CPU instead.", fault)
    return not fault


def _fault(name: str) -> str | None:
    """A GPU may be visible, and yet too old for this build of torch, or taken by another job."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own is a page long
            torch.ones(1, device=name).add_(1).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        return f"The GPU cannot run torch {torch.__version__} ({reason})."
    return None


def block_length(floats_per_item: int, device: "torch.device") -> int:
    """Return how many items to process at once, when each needs this many floats per tensor.

    On a CPU a block stays near the cache's size; on a GPU it follows the free memory.
    """
    import torch

    floats = torch.cuda.mem_get_info(device)[0] // 256 if device.type == "cuda" else 2**20
    return max(1, floats // max(1, floats_per_item))


def gene_blocks(genes: "torch.Tensor", floats_per_gene: int) -> list["torch.Tensor"]:
    """Split positions into about equal runs that are small enough to process at once."""
    runs = -(-len(genes) // block_length(floats_per_gene, genes.device))
    return list(genes.tensor_split(runs)) if runs else []


def on_device(tree: Tree, device: "torch.device") -> Tree:
    """Return nested dataclasses with tensors in place of their arrays."""
    import torch

    def convert(array: np.ndarray) -> Array:
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.tensor(array, dtype=dtype, device=device)

    return _map_arrays(tree, np.ndarray, convert)


def on_host(tree: Tree) -> Tree:
    """Undo `on_device`."""
    import torch

    return _map_arrays(tree, torch.Tensor, lambda tensor: tensor.contiguous().cpu().numpy())


def _map_arrays(node: Any, kind: type, change: Callable[[Array], Array]) -> Any:
    if isinstance(node, kind):
        return change(node)
    if is_dataclass(node) and not isinstance(node, type):
        changed = {f.name: _map_arrays(getattr(node, f.name), kind, change) for f in fields(node)}
        return replace(node, **changed)
    return node


def evenly_spaced(rows: Array, most: int) -> Array:
    """Return every n-th row, so that at most this many are left."""
    return rows[:: max(1, -(-len(rows) // most))]
