import pytest
import torch

from phoenix_cli.errors import InputError
from phoenix_cli.tensors import device


@pytest.fixture
def old_gpu(monkeypatch):
    """One that torch sees, and has no kernels for."""

    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    device._usable_or_said_why.cache_clear()
    yield
    device._usable_or_said_why.cache_clear()


def test_auto_falls_back_to_the_cpu_and_says_why_once(old_gpu, caplog):
    assert [device.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("no kernel image") == 1


def test_a_gpu_that_was_asked_for_is_not_replaced(old_gpu):
    with pytest.raises(InputError, match=r"no kernel image.*--device cpu"):
        device.choose_device("cuda")
