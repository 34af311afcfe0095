"""A device that computes on the CPU, and refuses what CUDA refuses.

torch's own fake tensors hold no values, so they stop at the first branch on a value.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
INDEXING = {"__getitem__", "__setitem__"}
MOVING = {"to", "copy_", "new_tensor", "expand_as", "view_as"}
# From the docstring of torch.use_deterministic_algorithms. The second set raises only in its
# gradient, and is refused here as soon as one is asked for.
NEVER_DETERMINISTIC = {"histc", "put_", "put", "nll_loss", *(f"max_unpool{n}d" for n in "123")}
NO_DETERMINISTIC_GRADIENT = {
    "avg_pool3d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool2d",
    "fractional_max_pool2d", "fractional_max_pool3d", "ctc_loss", "grid_sample",
}  # fmt: skip
MODES_WITHOUT_GRADIENT = {
    "interpolate": {"linear", "bilinear", "bicubic", "trilinear"},
    "pad": {"reflect"},
    "embedding_bag": {"max"},
}


def is_nondeterministic(name, given, tensors):
    """Whether CUDA raises in deterministic mode. `given` holds all arguments, flattened."""
    words = {each for each in given if isinstance(each, str)}
    no_gradient = name in NO_DETERMINISTIC_GRADIENT or words & MODES_WITHOUT_GRADIENT.get(
        name, set()
    )
    return bool(
        name in NEVER_DETERMINISTIC
        or (no_gradient and any(each.requires_grad for each in tensors))
        or (name in ("median", "nanmedian") and len(given) > 1)
        or (name == "bincount" and len(tensors) > 1)
        or (
            name in ("cumsum", "cumsum_")
            and (given[0].is_floating_point() or given[0].is_complex())
        )
        or (name in ("scatter_reduce", "scatter_reduce_") and "prod" in words)
        or (name == "resize_" and given[0].is_quantized)
    )


def is_there(value):
    return isinstance(value, Tensor) and value.__dict__.get("there", False)


def names_cuda(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


class PretendCuda(TorchFunctionMode):
    calls = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords, name = keywords or {}, getattr(function, "__name__", "")
        if function is torch.device:  # or every command would resolve "cuda" to the CPU
            return function(*arguments, **keywords)
        given = tree_leaves((arguments, keywords))
        tensors = [each for each in given if isinstance(each, Tensor)]
        there = any(map(is_there, tensors))
        if name == "__get__" and function.__self__ is Tensor.device:
            return CUDA if there else CPU
        if there and name in ("numpy", "__array__"):
            raise TypeError("A tensor on the device cannot become an array before .cpu().")
        strict = there and torch.are_deterministic_algorithms_enabled()
        if strict and is_nondeterministic(name, given, tensors):
            raise RuntimeError(f"{name} does not have a deterministic implementation.")
        if name in INDEXING:  # the device takes indices from the CPU, but not the reverse
            tensors = [arguments[0], *(x for x in arguments[2:] if isinstance(x, Tensor))]
        if there and name not in MOVING and any(x.dim() and not is_there(x) for x in tensors):
            raise RuntimeError(f"{name} got tensors on two devices.")
        if name == "to" and len(tensors) > 1:
            there = is_there(tensors[1])
        devices = [each for each in given if isinstance(each, torch.device) or names_cuda(each)]
        there = name != "cpu" and (names_cuda(devices[0]) if devices else there)
        if there and keywords.get("generator") is not None:
            raise RuntimeError(f"{name} got a generator of the CPU's.")
        if devices:
            arguments, keywords = tree_map(
                lambda x: CPU if names_cuda(x) else x, (arguments, keywords)
            )
        result = function(*arguments, **keywords)
        if name in ("to", "cpu", "as_tensor") and is_there(result) != there:
            result = result.clone()
        self.calls += there
        for each in tree_leaves(result) if there else ():
            if isinstance(each, Tensor):
                each.there = True
        return result
