import math
import subprocess
import sys
from dataclasses import dataclass, replace
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import pytest
import safetensors.numpy

from phoenix_cli.core.sparse import Sparse
from phoenix_cli.data.experiment import Perturbation
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.dynamics import Shift
from phoenix_cli.errors import InputError
from phoenix_cli.io import model_file as module
from phoenix_cli.io.model_file import fingerprint, load_model, load_object, save_model, save_object
from phoenix_cli.io.schema import RECORDS, Checkpoint
from phoenix_cli.model import Settings


def as_stored(hint):
    """A class's type hint in the schema's terms."""
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:  # a NumPy array at rest, and a tensor to run
        return np.ndarray
    if origin is Literal:
        return str
    if origin in (Union, UnionType):
        first = as_stored(parts[0])
        return first if len(parts) > 2 else first | parts[1]
    return origin[tuple(map(as_stored, parts))] if origin else hint


def leaves(hint):
    return {leaf for part in get_args(hint) for leaf in leaves(part)} or {hint}


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.__name__)
def test_the_schema_and_the_classes_agree(record):
    hints = {name: as_stored(hint) for name, hint in get_type_hints(record).items()}
    assert hints == RECORDS[record]
    plain = {str, int, float, bool, type(None), np.ndarray, Ellipsis}
    assert set().union(*map(leaves, hints.values())) <= plain | set(RECORDS)


def test_a_record_that_the_schema_lacks_is_not_dropped_in_silence():
    @dataclass
    class Unknown:
        size: int

    with pytest.raises(TypeError, match=r"Unknown\.size"):
        fingerprint(Unknown(1))


def test_values_come_back_with_their_types(tmp_path):
    arm = Arm(np.int64(1), (Perturbation(3, "kd"),), ((0.0, (1.5,)), (2.0, (0.0,))))
    save_object(Shift(arm, (1.0, math.inf)), tmp_path / "file", "model")
    assert load_object(Shift, tmp_path / "file", "model") == Shift(arm, (1.0, math.inf))

    sparse = Sparse(np.zeros((0, 2), np.int8), np.arange(6).reshape(2, 3).T, np.array(7.0))
    save_object(sparse, tmp_path / "file", "model")
    found = load_object(Sparse, tmp_path / "file", "model")
    assert (found.offsets.shape, found.offsets.dtype, found.values.shape) == ((0, 2), np.int8, ())
    assert found.columns.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_a_loaded_model_saves_to_the_same_bytes(stimulus_file, tmp_path):
    save_model(load_model(stimulus_file), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == stimulus_file.read_bytes()


def test_a_name_that_looks_like_an_array_s_stays_text(model, tmp_path):
    genes = ("model.regulators", "é", *model.genes[2:])
    save_model(replace(model, genes=genes), tmp_path / "file")
    assert load_model(tmp_path / "file").genes == genes


def test_loading_imports_neither_torch_nor_scipy(stimulus_file):
    script = (
        "import sys, phoenix_cli; phoenix_cli.load_model(sys.argv[1]); "
        "print({'torch', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, stimulus_file]) == b"set()\n"


def test_an_added_field_takes_its_default_but_an_unknown_one_is_refused(tmp_path, monkeypatch):
    save_object(Settings(members=4, seed=7), tmp_path / "later", "model")
    with monkeypatch.context() as earlier:
        earlier.delitem(RECORDS[Settings], "seed")
        save_object(Settings(members=4), tmp_path / "earlier", "model")
        with pytest.raises(InputError, match="does not know"):
            load_object(Settings, tmp_path / "later", "model")
    assert load_object(Settings, tmp_path / "earlier", "model") == Settings(members=4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-3], "cut short"),
        (lambda content: b"", "not a phoenix model"),
        (lambda content: b"gene\ta\tb\nG1\t1\t2\n", "not a phoenix model"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        (lambda content: content.replace(b"G01", b"G99"), "checksum"),
        (lambda content: safetensors.numpy.save({"x": np.ones(2)}), "another program"),
    ],
)
def test_damaged_and_foreign_files_are_refused(model_file, tmp_path, change, message):
    (tmp_path / "file").write_bytes(change(model_file.read_bytes()))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "file")


@pytest.mark.parametrize(
    ("version", "message"), [(99, r"format 99.*Upgrade"), (1, "delete the checkpoint")]
)
def test_a_newer_format_or_an_older_checkpoint_is_refused(tmp_path, monkeypatch, version, message):
    with monkeypatch.context() as patch:
        patch.setattr(module, "FORMAT_VERSION", version)
        save_object(Checkpoint({}, None), tmp_path / "file", "checkpoint")
    with pytest.raises(InputError, match=message):
        load_object(Checkpoint, tmp_path / "file", "checkpoint")
    with pytest.raises(InputError, match="is a phoenix checkpoint, but a model"):
        load_model(tmp_path / "file")
