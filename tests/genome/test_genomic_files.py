import gzip
import io

import numpy as np
import pytest
from Bio import motifs as biopython

from phoenix_cli.errors import InputError
from phoenix_cli.genome.motifs import Motif, MotifLibrary, assign_factors
from phoenix_cli.io.genome_reader import read_peaks
from phoenix_cli.io.motif_reader import read_motifs
from tests.genome.small_genomes import annotation_of, jaspar, written

COUNTS = np.array([[12, 4, 3, 1], [1, 1, 17, 1], [2, 15, 2, 1], [5, 4, 1, 10], [1, 2, 3, 14]])
SHARES = COUNTS / 20


def rows(matrix, lead="", end=""):
    lines = (lead.format(n) + "\t".join(map(str, row)) + end for n, row in enumerate(matrix, 1))
    return "\n".join(lines) + "\n"


LETTERED = "".join(
    f"{base} [ {rows([row])[:-1]} ]\n" for base, row in zip("ACGT", COUNTS.T, strict=True)
)
MEME = "MEME version 4\n\nALPHABET= ACGT\n\nMOTIF M1 Fos\n\n"
PROBABILITIES = "letter-probability matrix: alength= 4 w= 5 nsites= 20 E= 0\n" + rows(SHARES)
LOG_ODDS = "log-odds matrix: alength= 4 w= 5\n" + rows(100 * np.log2(4 * SHARES))
FORMATS = {
    "jaspar": ">M1 Fos\n" + LETTERED,
    "jaspar without letters": ">M1\tFos\n" + rows(COUNTS.T),
    "jaspar in another order": ">M1 Fos\n" + "\n".join(LETTERED.lower().splitlines()[::-1]),
    "bare": rows(COUNTS.T),
    "meme": MEME + PROBABILITIES + "\nURL none\n",
    "meme with both matrices": MEME + LOG_ODDS.replace("-", "", 9) + PROBABILITIES,
    "meme log odds": MEME + LOG_ODDS + "-" * 80,
    "transfac": "AC  M1\nXX\nID  Fos\nP0 A C G T\n" + rows(COUNTS, "{:02} ", " N") + "XX\n//\n",
    "homer": ">AGCTT\tFos(bZIP)/Cells-ChIP-Seq(GSE1)/Homer\t6.1\n" + rows(SHARES),
    "homer de novo": ">AGCTT\t1-AGCTT,BestGuess:Fos(bZIP)/X/Homer(0.9)\t6.1\t-9\n" + rows(SHARES),
    "hocomoco counts": ">Fos\n" + rows(COUNTS),
    "hocomoco log odds": ">Fos\n" + rows(np.log(4 * SHARES)),
    "cis-bp": "TF Name\tFos\nMotif\tM1\nPos\tA\tC\tG\tT\n" + rows(SHARES, "{}\t"),
}


@pytest.mark.parametrize("saved", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_motif(tmp_path, name, saved):
    path = written(tmp_path, Fos=saved(FORMATS[name].replace("\n", "\r\n")))["Fos"]
    (motif,) = read_motifs([path]).motifs
    expected = biopython.read(io.StringIO(FORMATS["jaspar"]), "jaspar").counts.normalize(0.125)
    np.testing.assert_allclose(motif.probabilities.T, [expected[base] for base in "ACGT"])
    assert motif.name == "Fos"


@pytest.mark.parametrize("transposed", [False, True])
def test_four_positions_are_read_the_right_way_round(tmp_path, transposed):
    text = ">Fos\n" + rows(COUNTS[:4].T if transposed else COUNTS[:4])
    (motif,) = read_motifs([written(tmp_path, motif=text)["motif"]]).motifs
    assert motif.probabilities.argmax(1).tolist() == [0, 2, 1, 3]


def test_a_cut_last_motif_is_a_warning_and_a_broken_one_an_error(tmp_path, caplog):
    cut = jaspar("Cut")[:-12]
    files = written(tmp_path, last=jaspar("Fos") + cut, inner=cut + "\n" + jaspar("Fos"))
    assert len(read_motifs([files["last"]]).motifs) == 1 and "cut off" in caplog.text
    with pytest.raises(InputError, match="broken matrix for M_Cut"):
        read_motifs([files["inner"]])


@pytest.mark.parametrize("name", ["cis-bp", "homer", "meme"])
@pytest.mark.parametrize("cell", ["NaN", "0,25", ""])
def test_a_bad_cell_never_shortens_a_motif(tmp_path, name, cell):
    path = written(tmp_path, motif=FORMATS[name].replace("0.25", cell))["motif"]
    with pytest.raises(InputError):
        read_motifs([path])


def annotation_with(folder, names):
    lines = (f"1\t.\tgene\t1\t9\t.\t+\t.\tID=id{n};Name={name}" for n, name in enumerate(names))
    return annotation_of(folder, "\n".join(lines))


def test_a_folder_of_cis_bp_is_named_by_its_table(tmp_path):
    header = "Pos\tA\tC\tG\tT\n"
    (tmp_path / "pwms").mkdir()
    written(
        tmp_path / "pwms", **{"M1_2.00.txt": header + rows(SHARES, "{}\t"), "M2_2.00.txt": header}
    )
    table = "Motif_ID\tDBID\tTF_Name\nM1_2.00\tid0\tOld\nM1_2.00\tx\tJun\n.\ty\tMyc\n"
    library = read_motifs([tmp_path / "pwms", written(tmp_path, names=table)["names"]])
    factors = assign_factors(library, annotation_with(tmp_path, ["Fos", "Jun", "Myc"]), [], False)
    assert factors.ids == ["id0", "id1"] and len(library.motifs) == 1


GENES = "MBP1 SWI6 NKX2-5 dl Dl RUNX1 RUNX2 RUNX3 FXR1 FXR2 ihfA ihfB flhC flhD argR hns AHR AREG"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Mbp1", "MBP1"),
        ("MBP1::SWI6", "MBP1 SWI6"),
        ("MBP1/SWI6(var.2)", "MBP1 SWI6"),
        ("Nkx2.5", "NKX2-5"),
        ("dl", "dl"),
        ("DL", ""),
        ("RUNX", "RUNX1 RUNX2 RUNX3"),
        ("FXR", ""),
        ("ARE", ""),
        ("IHF_19-3", "ihfA ihfB"),
        ("FlhD2C2", "flhC flhD"),
        ("argR2", "argR"),
        ("H_NS_28-4", "hns"),
        ("AHR_HUMAN.H11MO.0.B", "AHR"),
        ("FruR", "cra"),
    ],
)
def test_a_motif_s_name_finds_its_genes(tmp_path, name, expected):
    annotation = annotation_with(tmp_path, [*GENES.split(), "cra;gene_synonym=ECK1,fruR"])
    factors = assign_factors(MotifLibrary([Motif("M1", name, SHARES)]), annotation, [], False)
    found = sorted(annotation.names[annotation.ids.index(gene)] for gene in factors.ids)
    assert " ".join(found) == expected
    assert expected or factors.notes[-1].endswith(f"1 ({name})")


def test_jaspar_needs_no_file():
    assert "GAL4" in {motif.name for motif in read_motifs(["JASPAR:Fungi"]).motifs}
    with pytest.raises(InputError, match="Choose from vertebrates"):
        read_motifs(["jaspar:mammals"])


def features(*lines):
    return "".join("1\t.\t{}\t{}\t{}\t.\t-\t.\t{}\n".format(*line) for line in lines)


IN_GTF = 'gene_id "E1"; transcript_id "{}"; havana_gene_name "no"; gene_name "Fos";'
EXONS = [("exon", *span, IN_GTF.format(name)) for name, span in
         [("a", (101, 200)), ("a", (801, 900)), ("b", (101, 700))]]  # fmt: skip
ANNOTATIONS = {
    "exons alone": features(*EXONS),
    "quoted by R": "".join(
        "\t".join('"' + cell.replace('"', '\\"') + '"' for cell in line.split("\t")) + "\n"
        for line in features(*EXONS).splitlines()
    ),
    "ensembl gtf": "#!genome-build x\n\n"
    + features(("gene", 101, 900, 'gene_id "E1"; gene_name "Fos";'), *EXONS[::-1]),
    "ensembl gff3": features(
        ("mRNA", 101, 900, "ID=transcript:a;Parent=gene:E1;Name=Fos-201"),
        ("ncRNA_gene", 101, 900, "ID=gene:E1;Name=F%6Fs"),
        ("lnc_RNA", 101, 700, "ID=transcript:b;Parent=gene:E1"),
        ("biological_region", 1, 50, "logic_name=cpg"),
    )
    + "##FASTA\n>1\nACGT\n",
    "ncbi gff3": features(
        ("gene", 101, 900, "ID=gene7;gene=Fos;locus_tag=E1"),
        ("mRNA", 101, 900, "ID=rna1;Parent=gene7"),
        ("mRNA", 101, 700, "ID=rna2;Parent=gene7"),
        ("CDS", 150, 600, "ID=cds1;Parent=rna2"),
        ("miRNA", 201, 222, "ID=rna3;Parent=rna2"),
    ),
}


@pytest.mark.parametrize("name", ANNOTATIONS)
def test_every_annotation_gives_the_same_gene(tmp_path, caplog, name):
    annotation = annotation_of(tmp_path, ANNOTATIONS[name].replace("\n", "\r\n"))
    assert (annotation.ids, annotation.names) == (["E1"], ["Fos"])
    found = annotation.transcripts[["start", "end", "plus"]].to_numpy().tolist()
    assert sorted(found) == [[100, 700, False], [100, 900, False]]
    assert not caplog.text


def test_a_transcript_may_span_two_blocks_of_lines(tmp_path, monkeypatch):
    whole = annotation_of(tmp_path, ANNOTATIONS["ensembl gtf"])
    monkeypatch.setattr("phoenix_cli.io.annotation_reader.BYTES_AT_ONCE", 120)
    assert annotation_of(tmp_path, ANNOTATIONS["ensembl gtf"]).transcripts.equals(whole.transcripts)


def test_a_gene_without_an_id_is_left_out_with_a_warning(tmp_path, caplog):
    annotation = annotation_of(tmp_path, features(*EXONS, ("gene", 5, 50, 'note "x";')))
    assert annotation.ids == ["E1"] and "left out: 1 (1:5)" in caplog.text


def test_a_cds_without_a_gene_is_one(tmp_path):
    annotation = annotation_of(tmp_path, features(("CDS", 1, 90, "ID=P_1;gene=lacI;locus_tag=P_1")))
    assert (annotation.ids, annotation.names) == (["P_1"], ["lacI"])


@pytest.mark.parametrize(
    "text",
    [
        "chr1\t10\t2000\nchr2\t30\t40\n",
        'track type=narrowPeak name="a b"\nchr1\t10\t2000\tp\t5\t.\nchr2\t30\t40\tq\t5\t.\n',
        "Name;Chr;Start;End\np;chr1;10;2.000\n\nq;chr2;30;40\n",
        "chr1:10-2000\nchr2_30_40\n",
    ],
)
def test_peaks_read_in_their_usual_layouts(tmp_path, text):
    table = read_peaks(written(tmp_path, peaks=text)["peaks"]).table
    assert table.to_numpy().tolist() == [["chr1", 10, 2000], ["chr2", 30, 40]]
