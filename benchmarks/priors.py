"""Priors from real genomes against known edges, joined priors, and the scan's speed.

Run from the repository's root: python -m benchmarks.priors DATA_FOLDER --threads 1
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import phoenix_cli as phoenix
from benchmarks import commands
from benchmarks.commands import print_header, print_row, run_parts
from benchmarks.public import arguments_of
from phoenix_cli.genome.motifs import BASES, Motif
from phoenix_cli.io.motif_reader import read_motifs

SCANS = [
    ("yeast", ["jaspar.txt.gz"], []),
    ("yeast", ["jaspar.txt.gz"], ["atac.bed.gz"]),
    ("yeast", ["jaspar.txt.gz"], ["atac_chr_names.narrowPeak.gz"]),
    ("yeast", ["cisbp.meme.gz"], []),
    ("ecoli", ["swissregulon.meme.gz"], []),
    ("ecoli", ["dpinteract.meme.gz"], []),
    ("ecoli", ["swissregulon.meme.gz", "dpinteract.meme.gz"], []),
]
PROMOTERS, PROMOTER_BASES, MOTIFS = 20_000, 2_000, 900


def scanned(data: Path, name: str, motifs: list[str], peaks: list[str], **more) -> pd.DataFrame:
    folder = data / name / "genome"
    return phoenix.prior(
        genome=folder / "genome.fa.gz",
        annotation=next(folder.glob("genes.*")),
        motifs=[folder / each for each in motifs],
        peaks=[folder / each for each in peaks],
        **more,
    )


def precisions(data: Path, name: str, prior: pd.DataFrame, among: set | None = None) -> tuple:
    """Return the number of the truth's factors that the prior has, its AP, the fit's, the model."""
    truth = pd.read_csv(data / name / "truth.tsv", sep="\t")
    among = among or set(prior["source"]) | set(prior.get("source_name", ()))
    truth = truth[truth["source"].isin(among)]
    model = phoenix.fit(**arguments_of(data, name) | {"prior": prior})
    scores = phoenix.evaluate_network(model, truth=truth).set_index("measure")
    return truth["source"].nunique(), *scores.loc["ap", ["prior", "network"]], model


def genomes(data: Path) -> None:
    print_header("Data", "Motifs", "Peaks", "Factors", "Prior's AP", "After fit", "Ratio")
    for name, motifs, peaks in SCANS:
        factors, own, fitted, _ = precisions(data, name, scanned(data, name, motifs, peaks))
        print_row(name, " ".join(motifs), " ".join(peaks), factors, own, fitted, fitted / own)


def shuffled(network: pd.DataFrame, copies: int) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    targets = (generator.permutation(network["target"]) for _ in range(copies))
    return pd.concat(network.assign(target=each) for each in targets)


def joined(data: Path) -> None:
    """A curated network alone, and beside five shuffled copies of itself or beside motifs.

    The truth holds the curated edges, so only the new-edge AP can show a gain from a second source.
    """
    print_header("Data", "Sources", "Worths", "Prior's AP", "After fit", "New-edge AP")
    for name in ("bsubtilis", "ecoli"):
        curated = pd.read_csv(data / name / "prior.tsv", sep="\t")
        junk = phoenix.prior(network=[curated, shuffled(curated, 5)])
        priors = {"curated": curated, "curated, shuffled": junk}
        priors["the same as one list"] = junk[["source", "target"]]
        if name == "ecoli":
            priors["motifs, curated"] = scanned(data, *SCANS[-1], network=curated)
        for sources, prior in priors.items():
            _, own, fitted, model = precisions(data, name, prior, set(curated["source"]))
            scores = phoenix.evaluate_network(model, data / name / "truth.tsv", prior=curated)
            new = scores.set_index("measure").loc["new_edge_ap", "network"]
            worths = list(model.preparation.source_worth.values())
            print_row(name, sources, worths, own, fitted, new)


def write_genome(folder: Path, motifs: list[Motif]) -> list[str]:
    """Write random promoters, each before a gene, and return them. Gene n has motif n."""
    generator, promoters = np.random.default_rng(0), []
    with (folder / "genome.fa").open("w") as genome, (folder / "genes.gtf").open("w") as genes:
        for chromosome in range(20):
            size = PROMOTERS // 20 * 3 * PROMOTER_BASES
            bases = generator.choice(np.frombuffer(BASES.encode(), "u1"), size).tobytes().decode()
            genome.write(f">{chromosome}\n")
            genome.writelines(f"{bases[start : start + 60]}\n" for start in range(0, size, 60))
            for start in range(PROMOTER_BASES, size, 3 * PROMOTER_BASES):
                place = f"{chromosome}\t.\tgene\t{start + 1}\t{start + 1000}\t.\t+\t."
                genes.write(f'{place}\tgene_id "G{len(promoters)}";\n')
                promoters.append(bases[start - PROMOTER_BASES : start])
    with (folder / "motifs.meme").open("w") as file:
        file.write("MEME version 4\n\nALPHABET= ACGT\n\nstrands: + -\n\n")
        for number, motif in enumerate(motifs):
            file.write(f"MOTIF G{number}\nletter-probability matrix: alength= 4 ")
            file.write(f"w= {len(motif.probabilities)} nsites= 20 E= 0\n")
            np.savetxt(file, motif.probabilities, "%.6f", footer="\n", comments="")
    return promoters


def fimo_seconds(motifs: Path, promoters: list[str]) -> float:
    """Time every 30th motif on a tenth of the promoters, and multiply up."""
    from pymemesuite.common import MotifFile, Sequence
    from pymemesuite.fimo import FIMO

    sequences = [Sequence(each, name=b"%d" % n) for n, each in enumerate(promoters[::10])]
    with MotifFile(motifs) as file:
        some, started = list(file)[::30], time.perf_counter()
        for motif in some:
            FIMO(both_strands=True).score_motif(motif, sequences, file.background)
    return (time.perf_counter() - started) * 300


def speed(_: Path) -> None:
    motifs = read_motifs(["jaspar:vertebrates"]).motifs
    chosen = np.random.default_rng(0).permutation(len(motifs))[:MOTIFS]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        promoters = write_genome(folder, [motifs[place] for place in chosen])
        files = {"genome": "genome.fa", "annotation": "genes.gtf", "motifs": "motifs.meme"}
        ours = commands.phoenix(
            "prior",
            *(f"--{option}={folder / file}" for option, file in files.items()),
            *("--upstream", PROMOTER_BASES, "--downstream", 0, "-o", folder / "prior.tsv"),
        )
        theirs = fimo_seconds(folder / "motifs.meme", promoters)
    print_header("Seconds", "GB", "FIMO's seconds", "Ratio")
    print_row(ours.seconds, ours.gigabytes, round(theirs), theirs / ours.seconds)


if __name__ == "__main__":
    run_parts(__doc__, genomes, joined, speed)
