"""Write a network as other tools expect it."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.errors import InputError
from phoenix_cli.io.table_writer import extension, open_compressed, table_format, write_table

# Each tool's columns, and the column of ours that fills each.
LAYOUTS = {
    "decoupler": {"source": "source", "target": "target", "weight": "weight"},
    "beeline": {"Gene1": "source", "Gene2": "target", "EdgeWeight": "score"},
    "pyscenic": {"TF": "source", "target": "target", "importance": "score"},
    "sif": {"source": "source", "interaction": "interaction", "target": "target"},
}
NETWORK_FORMATS = ("phoenix", *LAYOUTS, "graphml")
SIGNED_FORMATS = ("decoupler", "sif")  # where an edge is nothing but its sign and weight

_NOT_IN_XML = re.compile(r"[\x00-\x1f\ufffe\uffff]")


def network_format(name: str | None, path: Path | None) -> str:
    """Check the format's name against the output's. `.sif` and `.graphml` imply their formats."""
    implied = extension(path)[1:]
    name = (name or (implied if implied in ("sif", "graphml") else "phoenix")).lower()
    if name not in NETWORK_FORMATS:
        raise InputError(f"--format is '{name}'. Choose from {', '.join(NETWORK_FORMATS)}.")
    if name not in ("sif", "graphml"):
        table_format(path)
    elif implied in ("parquet", "sif", "graphml") and implied != name:
        raise InputError(f"--format {name} cannot be written to {path}. End the name in .{name}.")
    return name


def in_layout(edges: pa.Table, name: str) -> pa.Table:
    """Return the columns that the format has, under its names."""
    if name == "sif":
        weights = edges["weight"]
        otherwise = pc.if_else(pc.less(weights, 0), "represses", "regulates")
        kinds = pc.if_else(pc.greater(weights, 0), "activates", otherwise)
        edges = edges.append_column("interaction", kinds)
    if name not in LAYOUTS:
        return edges
    return pa.table({theirs: edges[ours] for theirs, ours in LAYOUTS[name].items()})


def write_network(batches: Iterable[pa.Table], path: Path | None, name: str) -> None:
    if name == "graphml":
        _write_graphml(batches, path)
        return
    # BEELINE expects tabs even though it calls the file rankedEdges.csv.
    tabs = name == "sif" or (name == "beeline" and table_format(path) == "csv")
    tables = (in_layout(batch, name) for batch in batches)
    write_table(tables, path, format="tsv" if tabs else None, header=name != "sif")


def _write_graphml(batches: Iterable[pa.Table], path: Path | None) -> None:
    nodes: set[str] = set()
    with open_compressed(path) as file:
        for number, batch in enumerate(batches):
            if number == 0:
                file.write(_graphml_head(batch.schema).encode())
            ends = {*batch["source"].unique().to_pylist(), *batch["target"].unique().to_pylist()}
            lines = (f'<node id="{_escaped(gene)}"/>\n' for gene in sorted(ends - nodes))
            file.write("".join(lines).encode())
            nodes |= ends
            for part in batch.to_batches(max_chunksize=2**16):
                file.write("".join(_edge_lines(part).to_pylist()).encode())
        file.write(b"</graph>\n</graphml>\n")


def _graphml_head(schema: pa.Schema) -> str:
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
    ]
    for field in list(schema)[2:]:
        kind = "boolean" if pa.types.is_boolean(field.type) else "string"
        kind = "double" if pa.types.is_floating(field.type) else kind
        lines.append(
            f'<key id="{field.name}" for="edge" attr.name="{field.name}" attr.type="{kind}"/>'
        )
    return "\n".join([*lines, '<graph edgedefault="directed">\n'])


def _edge_lines(edges: pa.RecordBatch) -> pa.Array:
    source, target, *values = map(_as_xml, edges.columns)
    pieces = ['<edge source="', source, '" target="', target, '">']
    for name, value in zip(edges.column_names[2:], values, strict=True):
        data = pc.binary_join_element_wise(f'<data key="{name}">', value, "</data>", "")
        pieces.append(data.fill_null(""))
    return pc.binary_join_element_wise(*pieces, "</edge>\n", "")


def _as_xml(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type) or pa.types.is_boolean(column.type):
        return column.cast(pa.string())
    coded = column.dictionary_encode()
    return pa.array(map(_escaped, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _escaped(text: str) -> str:
    return escape(_NOT_IN_XML.sub("\ufffd", text), {'"': "&quot;"})
