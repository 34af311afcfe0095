import gzip
import io
import os
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from phoenix_cli.errors import LIMITS, InputError
from phoenix_cli.io import source
from tests.inputs.small_inputs import (
    GENES,
    assert_same,
    expression,
    load,
    prior,
    sheet,
    summary,
    times_of,
    values_of,
)

TABLE = expression()
TSV, CSV = TABLE.to_csv(sep="\t"), TABLE.to_csv()
HEADER, BODY = TSV.split("\n", 1)


def with_columns(**columns):
    front = pd.DataFrame(columns, TABLE.index)
    return pd.concat([front, TABLE], axis=1).to_csv(sep="\t")


LAYOUTS = {
    "tsv": TSV,
    "csv": CSV,
    "semicolons and decimal commas": TABLE.to_csv(sep=";", decimal=","),
    "tabs and decimal commas": TABLE.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": TABLE.to_csv(decimal=","),
    "spaces": TABLE.to_csv(sep=" "),
    "aligned with spaces": TABLE.reset_index().to_string(index=False),
    "spaces after commas": CSV.replace(",", ", "),
    "gzip": gzip.compress(TSV.encode(), mtime=0),
    "CRLF": TSV.replace("\n", "\r\n"),
    "CR": TSV.replace("\n", "\r"),
    "UTF-8 mark": TSV.encode("utf-8-sig"),
    "UTF-16": TSV.encode("utf-16"),
    "Windows-1252": ("Données à 37 °C\n" + TSV).encode("cp1252"),
    "genes in columns": TABLE.T.to_csv(sep="\t"),
    "R's short header": HEADER.removeprefix("gene\t") + "\n" + BODY,
    "R's short header, semicolons": TABLE.to_csv(sep=";", decimal=",", index_label=False),
    "blank corner": TSV.removeprefix("gene"),
    "row numbers": TABLE.reset_index().to_csv(),
    "rows end in a tab": HEADER + "\n" + BODY.replace("\n", "\t\n"),
    "all lines end in a tab": TSV.replace("\n", "\t\n"),
    "blank first column": "".join("," + line for line in CSV.splitlines(keepends=True)),
    "title": "Table S2, log values, March\n\n" + CSV,
    "padded title": "Table S2" + "," * 8 + "\n" + "," * 8 + "\n" + CSV,
    "comments": "# made by a pipeline\n# version 2\n" + TSV + "# end\n",
    "commented header": "#" + TSV,
    "empty rows": CSV.replace("MYC", "\n" + "," * 8 + "\nMYC") + "\n\n",
    "footnote": TSV + "\nValues are log2\n",
    "repeated header": TSV.replace("MYC", HEADER + "\nMYC"),
    "featureCounts": "# Program:featureCounts\n"
    + with_columns(Chr="1", Start=100, End=900, Strand="+", Length=801),
    "nf-core": with_columns(gene_name=GENES).replace("gene\t", "gene_id\t", 1),
    "HTSeq": TSV + "__no_feature" + "\t7" * 8 + "\n",
    "GCT": "#1.2\n10\t8\n" + with_columns(Description="na").replace("gene\t", "NAME\t", 1),
    "GEO": '!Series_title\t"A study"\n!series_matrix_table_begin\n'
    + TABLE.to_csv(sep="\t", quoting=2, index_label="ID_REF")
    + "!series_matrix_table_end\n",
}


@pytest.fixture(scope="module")
def clean():
    return load(TABLE, prior(), sheet())


def test_the_values_read_are_those_given(clean):
    assert clean.genes == tuple(GENES)
    np.testing.assert_array_equal(values_of(clean)[TABLE.columns], TABLE.to_numpy(np.float32))
    assert clean.experiment.times.tolist() == [0, 1, 2, 4] * 2
    assert clean.experiment.trajectory.tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("layout", LAYOUTS)
def test_text_layouts(layout, saved, clean):
    assert_same(load(saved(LAYOUTS[layout]), prior(), sheet()), clean)
    assert_same(load(saved(LAYOUTS[layout]), prior()), clean)


@pytest.mark.parametrize(
    "write",
    [
        TABLE.to_parquet,
        TABLE.reset_index().to_parquet,
        lambda path: TABLE.to_excel(path, startrow=2, startcol=1, engine="openpyxl"),
    ],
)
def test_parquet_and_xlsx(write, tmp_path, clean):
    with (tmp_path / "table").open("wb") as stream:
        write(stream)
    assert_same(load(tmp_path / "table", prior(), sheet()), clean)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_in_any_storage(storage, tmp_path, clean):
    data = anndata.AnnData(
        storage(TABLE.T.to_numpy()), sheet().set_index("sample"), pd.DataFrame(index=GENES)
    )
    data.write_h5ad(tmp_path / "data.h5ad")
    assert_same(load(data, prior()), clean)
    assert_same(load(tmp_path / "data.h5ad", prior()), clean)


def test_a_pipe(clean):
    reading, writing = os.pipe()
    os.write(writing, TSV.encode())
    os.close(writing)
    try:
        assert_same(load(f"/dev/fd/{reading}", prior(), sheet()), clean)
    finally:
        os.close(reading)


def test_dream_series(saved, clean):
    rows = TABLE.T.set_axis(pd.Index(sheet()["time"], name="Time")).to_csv(sep="\t")
    assert_same(load(saved(rows.replace("\n0\t", "\n\n0\t")), prior()), clean)


def test_samples_in_rows_with_their_own_columns(clean):
    table = sheet().join(TABLE.T, on="sample").assign(operator="AB")
    assert_same(load(table, prior()), clean)


def test_geo_characteristics_give_the_times(saved):
    times = "".join(f'\t"time: {time} h"' for time in sheet()["time"])
    table = TABLE.set_axis([f"GSM{number}" for number in range(8)], axis=1).to_csv(sep="\t")
    dataset = load(saved(f"!Sample_characteristics_ch1{times}\n{table}"))
    assert times_of(dataset) == sorted([0, 1, 2, 4] * 2)
    assert dataset.preparation.time_unit == "h"


def test_thousands_separators(saved):
    text = 'gene,0,1,2\nA,"1,234",5,"2,000,100"\nB,30,"4,000",7\n'
    values = load(saved(text), scale="log").values
    assert values.tolist() == [[1234, 5, 2000100], [30, 4000, 7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of values"),
        ("!Series_title\tA study\nID_REF\tGSM1\n!series_matrix_table_end\n", "supplementary files"),
        (BODY, "has no header"),
        (TSV.rstrip().rsplit("\t", 2)[0], r"line 11 \(TBXT\), has 7 cells"),
        (TSV.replace(str(TABLE.loc["MYC", "r1_2h"]), "low"), "gene MYC, sample r1_2h, holds 'low'"),
        (TSV.replace(str(TABLE.loc["MYC", "r1_2h"]), "-inf"), "gene MYC in sample r1_2h"),
        ("gene\t0\t1\nA\t1,234\t5\nB\t30\t7\n", "comma may mark decimals or thousands"),
        ("gene;0;1\nA;1.234;5\nB;30;7\n", "point may mark decimals or thousands"),
        ('gene,note,0,1\nA,"big,1,2\nB,5" end,3,1\nC,x,3,2\n', "quotation mark before 'big'"),
        ("gene,0,1\nA,1.5,x\nB,2,y\n", "gene A, sample 1, holds 'x'"),
        (TABLE.reset_index().melt("gene", var_name="sample").to_csv(), "Pivot a long table"),
        ("gene\nA\nB\n", "has one column"),
        ("gene,0,1\n,1,2\n,3,4\n", "names no genes"),
        (gzip.compress(TSV.encode(), mtime=0)[:60], "damaged gzip"),
        (b"PAR1 and no more", "damaged Parquet"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        (b"\x89HDF and no more", "damaged h5ad"),
        (bytes(range(256)), "not a kind of file"),
    ],
)
def test_refusals_name_the_cause(text, message, saved):
    with pytest.raises(InputError, match=message):
        load(saved(text))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.tsv cannot be read"):
        load(tmp_path / "absent.tsv")


@pytest.mark.parametrize("things", ["genes", "samples or cells", "edges"])
def test_limits(things, monkeypatch):
    monkeypatch.setitem(LIMITS, things, 5)
    with pytest.raises(InputError, match=f"{things}, and the limit is 5"):
        load(TABLE, prior(), sheet())


@pytest.mark.parametrize("things", ["samples or cells", "bytes in a row"])
def test_limits_act_before_a_packed_file_is_unpacked(things, saved, monkeypatch):
    line = b"G1\t1\t2\n" if things == "samples or cells" else b"1\t2\t3\t4\t"
    path = saved(gzip.compress(b"gene\t0\t1\n" + line * 4_000_000, 1))
    monkeypatch.setitem(LIMITS, things, 100_000)
    monkeypatch.setattr(source, "BYTES_AT_ONCE", 1 << 16)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"too many {things}"):
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6  # of 32 MB


def test_a_networks_repeated_rows_are_not_held(saved, monkeypatch, clean):
    monkeypatch.setattr(source, "BYTES_AT_ONCE", 1 << 12)
    header, rows = prior().to_csv(index=False).split("\n", 1)
    path = saved(header + "\n" + rows * 2000)
    assert len(source.read_content(path, "prior", "edges").data) < path.stat().st_size / 10
    assert_same(load(TABLE, path, sheet()), clean)


def test_standard_input_needs_no_device(monkeypatch, clean):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TSV.encode(), mtime=0)))
    )
    assert_same(load("-", prior(), sheet()), clean)


def test_parquet_with_several_levels_of_names(tmp_path, clean):
    table = TABLE.set_axis(
        pd.MultiIndex.from_arrays([GENES, GENES], names=["gene_id", "gene_name"])
    )
    table.columns = pd.MultiIndex.from_tuples(tuple(name.split("_")) for name in TABLE.columns)
    table.to_parquet(tmp_path / "table")
    assert_same(load(tmp_path / "table", prior()), clean)
    assert_same(load(table, prior()), clean)


def test_what_is_set_aside_is_counted(saved):
    assert "not samples: 5 (Chr, End" in summary(load(saved(LAYOUTS["featureCounts"])))
    assert "not genes: 1 (__no_feature)" in summary(load(saved(LAYOUTS["HTSeq"])))
