import math
from dataclasses import dataclass, field

import numpy as np
import pytest
import safetensors.numpy
import torch

from phoenix_cli.errors import InputError
from phoenix_cli.io import model_file
from phoenix_cli.io.model_file import fingerprint, load_object, save_object


@dataclass
class Inner:
    weights: torch.Tensor
    step: torch.Tensor


@dataclass
class Outer:
    names: tuple[str, ...]
    pair: tuple[int, np.ndarray]
    by_number: dict[int, Inner]
    absent: Inner | None
    best: float


@dataclass
class Later(Outer):
    added: list[str] = field(default_factory=list)


@pytest.fixture
def saved(tmp_path):
    inner = Inner(torch.arange(6.0).reshape(2, 3).T, torch.tensor(7))
    value = Outer(("NA", "é"), (np.int64(1), np.zeros((0, 2), np.int8)), {3: inner}, None, math.inf)
    save_object(value, tmp_path / "file", "model")
    return value, tmp_path / "file"


def test_nested_values_come_back_with_their_types(saved):
    value, path = saved
    found = load_object(Outer, path, "model")
    assert (found.names, found.absent, found.best) == (("NA", "é"), None, math.inf)
    assert found.by_number[3].weights.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert found.by_number[3].step.shape == ()
    assert (found.pair[1].shape, found.pair[1].dtype) == ((0, 2), np.int8)
    assert fingerprint(found) == fingerprint(value) != fingerprint(value.by_number)


def test_an_added_field_takes_its_default_but_an_unknown_one_is_refused(saved):
    _, path = saved
    later = load_object(Later, path, "model")
    assert later.added == []
    save_object(later, path, "model")
    with pytest.raises(InputError, match="does not know"):
        load_object(Outer, path, "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-3], "cut short"),
        (lambda content: b"", "not a phoenix model"),
        (lambda content: b"gene\ta\tb\nG1\t1\t2\n", "not a phoenix model"),
        (lambda content: content[:-1] + b"\x01", "checksum"),
        (lambda content: content.replace(b"NA", b"NB"), "checksum"),
        (lambda content: safetensors.numpy.save({"x": np.ones(2)}), "another program"),
    ],
)
def test_damaged_and_foreign_files_are_refused(saved, change, message):
    _, path = saved
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_object(Outer, path, "model")


def test_another_kind_or_a_newer_format_is_refused(saved, monkeypatch):
    value, path = saved
    with pytest.raises(InputError, match="is a phoenix model, but a checkpoint"):
        load_object(Outer, path, "checkpoint")
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        save_object(value, path, "model")
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        load_object(Outer, path, "model")
