import errno
import os
import stat
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.io.output import check_outputs, open_output, write_bytes
from phoenix_cli.io.table_writer import write_table

TABLE = pd.DataFrame({"gene": ["NA", "007", 'a,"b"\tc', "é"], "value": [0.5, -1.25, 3e-9, 4.0]})


@pytest.mark.parametrize("name", ["t.tsv", "t.csv", "t.tsv.gz", "T.CSV.GZ", "t.parquet"])
def test_tables_read_back_as_written_and_repeat_their_bytes(tmp_path, name):
    path = tmp_path / name
    write_table(TABLE, path)
    first = path.read_bytes()
    write_table(TABLE, path)
    assert path.read_bytes() == first
    if name.endswith("parquet"):
        found = pd.read_parquet(path)
    else:
        separator = "," if "csv" in name.lower() else "\t"
        found = pd.read_csv(path, sep=separator, keep_default_na=False)
    assert found.to_dict("list") == TABLE.to_dict("list")


def test_batches_go_to_standard_output_unquoted_under_one_header(capsys):
    batch = pa.table({"gene": pa.array(["A"]).dictionary_encode(), "p": [None]})
    write_table(iter([batch, batch]), None)
    assert capsys.readouterr().out == "gene\tp\nA\t\nA\t\n"


def test_a_csv_holds_no_formula(tmp_path, caplog):
    names = ["=1+1", "@SUM(A1)", "-2+3", "-2", "A-1"]
    write_table(pd.DataFrame({"=name": names, "value": -1}), tmp_path / "t.csv")
    found = pd.read_csv(tmp_path / "t.csv")
    assert list(found["'=name"]) == ["'=1+1", "'@SUM(A1)", "'-2+3", "-2", "A-1"]
    assert (found.value == -1).all()
    assert "4 cells" in caplog.text


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet.gz"])
def test_an_unknown_format_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="which format"):
        write_table(TABLE, tmp_path / name)


def test_a_full_disk_leaves_the_earlier_output_and_nothing_else(tmp_path):
    path = tmp_path / "out.tsv"
    path.write_text("earlier")
    with pytest.raises(PhoenixError, match="No space left"), open_output(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_replacing_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_bytes(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    check_outputs([pipe], [])
    write_bytes(pipe, b"through")
    assert os.read(reader, 99) == b"through"
    os.close(reader)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["input"], "also an input"),
        (["link"], "also an input"),
        (["new", "folder/../new"], "Two outputs"),
        (["folder"], "is a folder"),
        (["missing/new"], "does not exist"),
    ],
)
def test_outputs_are_checked_beforehand(tmp_path, monkeypatch, outputs, message):
    monkeypatch.chdir(tmp_path)
    Path("input").touch()
    Path("link").symlink_to("input")
    Path("folder").mkdir()
    with pytest.raises(InputError, match=message):
        check_outputs(map(Path, outputs), ["input", "A,B," * 999, None])
