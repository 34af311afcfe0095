"""Tiny genomes, annotations and motifs, written as files."""

import numpy as np

import phoenix_cli
from phoenix_cli.io.annotation_reader import read_annotation
from phoenix_cli.progress import no_progress

SITE = "TGACCGTAAGCA"
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def reverse(bases):
    return bases.translate(COMPLEMENT)[::-1]


def random_bases(size, seed=0, **planted):
    """`at300="ACGT"` puts these bases at position 300."""
    bases = "".join(np.random.default_rng(seed).choice(list("ACGT"), size))
    for place, site in planted.items():
        start = int(place[2:])
        bases = bases[:start] + site + bases[start + len(site) :]
    return bases


def gtf(genes, chromosome="1"):
    """Each gene is a name, a start from 0, an end and a strand. A repeated name is a transcript."""
    return "".join(
        f"{chromosome}\t.\texon\t{start + 1}\t{end}\t.\t{strand}\t.\t"
        f'gene_id "{name}"; transcript_id "t{number}";\n'
        for number, (name, start, end, strand) in enumerate(genes)
    )


def jaspar(name, site=SITE):
    rows = (f"{base} [ {' '.join(str(20 * (each == base)) for each in site)} ]" for base in "ACGT")
    return f">M_{name} {name}\n" + "\n".join(rows) + "\n"


def written(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return {name: folder / name for name in texts}


def annotation_of(folder, text):
    return read_annotation(written(folder, genes=text)["genes"], no_progress)


def scan(folder, bases, genes, peaks=None, **options):
    """Return every gene's row for one motif, SITE."""
    files = {"genome": f">chr1\n{bases}\n", "annotation": gtf(genes), "motifs": jaspar("TF")}
    files = written(folder, **files, **({"peaks": peaks} if peaks else {}))
    table = phoenix_cli.prior(**files, keep_unmatched=True, density=1, **options)
    return table.set_index(table["target"].astype(str))
