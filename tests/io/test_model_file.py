import math
import subprocess
import sys
from dataclasses import is_dataclass, make_dataclass, replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest
import safetensors.numpy

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.io import model_file as module
from phoenix_cli.io.checkpoint import Checkpoint
from phoenix_cli.io.model_file import load_model, load_object, save_model, save_object
from phoenix_cli.model import Settings
from phoenix_cli.ode.dynamics import Shift
from phoenix_cli.tensors.sparse import Sparse


def test_values_come_back_with_their_types(tmp_path):
    arm = Arm(np.int64(1), (Perturbation(3, "kd"),), ((0.0, (1.5,)), (2.0, (0.0,))))
    save_object(Shift(arm, (1.0, math.inf)), tmp_path / "file", "model")
    assert load_object(Shift, tmp_path / "file", "model") == Shift(arm, (1.0, math.inf))

    sparse = Sparse(np.zeros((0, 2), np.int8), np.arange(6).reshape(2, 3).T, np.array(7.0))
    save_object(sparse, tmp_path / "file", "model")
    found = load_object(Sparse, tmp_path / "file", "model")
    assert (found.offsets.shape, found.offsets.dtype, found.values.shape) == ((0, 2), np.int8, ())
    assert found.columns.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_large_arrays_are_compressed_without_loss_and_damage_to_them_is_found(tmp_path):
    values = np.random.default_rng(0).normal(size=(300, 100)).astype(np.float32).T
    values[0, :3] = np.nan, np.inf, -0.0
    sparse, path = Sparse(np.arange(10**5), np.arange(10**5) % 3 == 0, values), tmp_path / "file"
    save_object(sparse, path, "model")
    assert module.fingerprint(load_object(Sparse, path, "model")) == module.fingerprint(sparse)
    content = path.read_bytes()
    assert len(content) < 1.1 * values.nbytes
    for place in range(len(content) - 1, 1000, -5000):
        path.write_bytes(content[:place] + bytes([content[place] ^ 255]) + content[place + 1 :])
        with pytest.raises(InputError, match="damaged"):
            load_object(Sparse, path, "model")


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


def test_an_added_field_takes_its_default_but_an_unknown_one_is_refused(tmp_path):
    earlier = make_dataclass("EarlierSettings", [("members", int)])
    save_object(Settings(members=4, seed=7), tmp_path / "later", "model")
    save_object(earlier(members=4), tmp_path / "earlier", "model")
    with pytest.raises(InputError, match="does not know"):
        load_object(earlier, tmp_path / "later", "model")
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


def types_under(hint):
    parts = get_type_hints(hint).values() if is_dataclass(hint) else get_args(hint)
    if get_origin(hint) is Literal:
        return {str}
    return {leaf for part in parts for leaf in types_under(part)} or {hint}


def test_every_field_has_a_type_that_comes_back_from_a_file():
    assert types_under(Checkpoint) <= {str, int, float, bool, type(None), np.ndarray, Any, ...}
