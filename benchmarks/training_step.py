"""How near a genome-scale training step comes to the machine's arithmetic and memory rates."""

from pathlib import Path

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import synthetic
from benchmarks.commands import inputs_in, print_header, print_row
from benchmarks.recipe import seconds_per_call
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.core.decay import fit_decay
from phoenix_cli.core.series import forecast_error
from phoenix_cli.fitting.edges import Candidates
from phoenix_cli.fitting.plain import plain_dataset
from phoenix_cli.fitting.split import chains, to_series
from phoenix_cli.fitting.stages import Stage, Trainer

BATCH = 56  # the intervals in one step at 200 samples


class Traffic(TorchDispatchMode):
    """Adds up the bytes that operations read and write, wherever those happen to be cached."""

    total = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        if not operation.is_view and "empty" not in operation.__name__:
            tensors = [leaf for leaf in tree_leaves([arguments, result]) if torch.is_tensor(leaf)]
            self.total += sum(map(_distinct_bytes, tensors))
        return result


def _distinct_bytes(tensor: torch.Tensor) -> int:
    if tensor.layout != torch.strided:
        return tensor.values().nbytes
    return min(tensor.nbytes, tensor.untyped_storage().nbytes())


def report(scratch: Path) -> None:
    square, (source, copy) = torch.rand(2000, 2000), torch.rand(2, 2**26)
    matrix_rate = 2 * 2000**3 / seconds_per_call(lambda: square @ square, 3)
    memory_rate = 2 * source.nbytes / seconds_per_call(lambda: copy.copy_(source), 5)
    (folder := scratch / "step").mkdir()
    synthetic.write_course(folder, 20_000, 1500, 200, "parquet")
    dataset, cpu = plain_dataset(load_dataset(**inputs_in(folder))), torch.device("cpu")
    series = to_series(dataset, chains(dataset.course), cpu)
    trainer = Trainer(dataset, series, Candidates.of(dataset, cpu), 0, lambda: None, lambda: None)
    rates = f"Of {matrix_rate / 1e9:.0f} GFLOP/s", f"Of {memory_rate / 1e9:.0f} GB/s"
    print_header("Forward and backward pass, 20,000 genes", "Time", *rates)
    for term in ("edges", "principal units", "free units"):
        parameters, _ = trainer.run(fit_decay(series), Stage(term, 1, 1, prior_weight=0.5), 0)
        for value in parameters.values.values():
            value.requires_grad_()

        def step(parameters=parameters) -> None:
            starts = series.starts[np.arange(BATCH)]
            forecast_error(parameters.field(), series, starts, 1, parameters.fineness).backward()

        seconds = seconds_per_call(step, 5)
        with Traffic() as traffic:
            step()
        with FlopCounterMode(display=False) as flops:
            step()
        shares = flops.get_total_flops() / matrix_rate, traffic.total / memory_rate
        print_row(term, f"{1000 * seconds:.0f} ms", *(f"{share / seconds:.0%}" for share in shares))
