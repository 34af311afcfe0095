"""No GPU is needed here, and no CUDA kernel runs: these tests find tensors on the wrong device."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

from phoenix_cli.ode.terms import Hidden
from phoenix_cli.tensors.operations import median, running_sums
from tests.ode.pretend_cuda import CUDA, PretendCuda

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the real device is tested")


def test_the_hidden_term_runs_on_fake_cuda_tensors():
    """The rest cannot: it branches on values, and torch's CPU build cannot index such tensors."""
    with FakeTensorMode():
        weights = (torch.ones(shape, device="cuda") for shape in ((3, 5), (3, 5), (5, 6)))
        assert Hidden(*weights).value(torch.ones(5, 8, device="cuda")).is_cuda


def test_the_pretend_device_refuses_what_cuda_refuses():
    with PretendCuda():
        there = torch.ones(3, device=CUDA).exp()
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(3)
        with pytest.raises(TypeError, match="cannot become"):
            there.numpy()
        assert there.cpu().numpy().shape == (3,) and there.device == CUDA


@pytest.fixture
def mode_restored():
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x.median(0),
        lambda x: torch.nanmedian(x, dim=0),
        lambda x: x.cumsum(0),
        lambda x: x.histc(),
        lambda x: x.long().bincount(x),
        lambda x: x.scatter_reduce(0, x.long(), x, "prod"),
        lambda x: torch.nn.functional.pad(x[None].requires_grad_(), (1, 1), "reflect"),
    ],
)
def test_the_pretend_device_refuses_what_deterministic_mode_does(operation, mode_restored):
    with PretendCuda():
        operation(torch.ones(3, device=CUDA))
        torch.use_deterministic_algorithms(True)
        operation(torch.ones(3))
        with pytest.raises(RuntimeError, match="deterministic"):
            operation(torch.ones(3, device=CUDA))


def test_the_deterministic_forms_equal_torch_s():
    values = torch.randn(6, 7, generator=torch.Generator().manual_seed(0))
    with PretendCuda():
        found = [median(values.to(CUDA), dim).cpu() for dim in (0, 1)]
    assert all(torch.equal(found[dim], values.median(dim).values) for dim in (0, 1))
    torch.testing.assert_close(running_sums(values), values.cumsum(1))


@pytest.fixture
def on_cuda(phoenix, monkeypatch, mode_restored):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**28, 2**28))

    def run(command):
        with PretendCuda() as device:
            result = phoenix(*command.split(), "--device", "cuda", "--debug")
        assert result.status == 0, result.err
        assert device.calls > 100 and torch.are_deterministic_algorithms_enabled()

    return run


def test_a_scan_keeps_its_tensors_on_the_device(on_cuda, root, tmp_path):
    (tmp_path / "in").symlink_to(root / "test_data/genome")
    on_cuda("prior --genome in/genome.fa.gz --annotation in/genes.gtf --motifs in/motifs.jaspar")


def test_bulk_commands_keep_their_tensors_on_the_device(on_cuda, phoenix, tmp_path):
    phoenix("simulate", "-o", tmp_path, "--design", "laboratory", "--genes", 80, "--regulators", 15)
    data, arm = "expression.tsv --samples samples.tsv", "--condition A10"
    on_cuda(f"fit {data} --prior prior.tsv --input dose_a --input dose_b -o model")
    on_cuda(f"predict model {arm} --initial expression.tsv --times 1,steady")
    on_cuda(f"perturb model {arm} --toward control")
    on_cuda(f"influence model {arm}")
    on_cuda(f"activity model --expression {data}")
    on_cuda(f"evaluate model --expression {data}")
    on_cuda(f"report model --expression {data} -o page.html")


def test_the_papers_model_keeps_its_tensors_on_the_device(on_cuda, phoenix, tmp_path):
    phoenix("simulate", "-o", tmp_path, "--genes", 12, "--trajectories", 1, "--times", "0,1,2")
    on_cuda("fit expression.tsv --samples samples.tsv --prior prior.tsv --model paper -o model")
    on_cuda("influence model")


def test_cells_keep_their_tensors_on_the_device(on_cuda, branching, tmp_path):
    for name in ("cells.h5ad", "prior.tsv"):
        (tmp_path / name).write_bytes((branching / name).read_bytes())
    on_cuda("fit cells.h5ad --prior prior.tsv -o model")
    on_cuda("annotate model cells.h5ad -o annotated.h5ad")
    on_cuda("perturb model --initial cells.h5ad --groups cell_type --genes G031")
