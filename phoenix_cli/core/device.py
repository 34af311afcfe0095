"""Choose where tensors live."""

import re

import torch

from phoenix_cli.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes CUDA when it is usable."""
    name = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return torch.device("cpu")
    visible = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return torch.device("cuda" if visible else "cpu")
    if int(name.partition(":")[2] or 0) >= visible:
        raise InputError(
            f"Device {name} was asked for, but torch {torch.__version__} sees {visible} CUDA "
            "device(s). Check CUDA_VISIBLE_DEVICES and the driver, or use --device cpu."
        )
    return torch.device(name)


def block_length(floats_per_item: int, device: torch.device) -> int:
    """Return how many items to process at once, when each needs this many floats per tensor.

    On a CPU a block stays near the cache's size; on a GPU it follows the free memory.
    """
    floats = torch.cuda.mem_get_info(device)[0] // 256 if device.type == "cuda" else 2**20
    return max(1, floats // max(1, floats_per_item))


def gene_blocks(genes: torch.Tensor, floats_per_gene: int) -> list[torch.Tensor]:
    """Split positions into about equal runs that are small enough to process at once."""
    runs = -(-len(genes) // block_length(floats_per_gene, genes.device))
    return list(genes.tensor_split(runs)) if runs else []
