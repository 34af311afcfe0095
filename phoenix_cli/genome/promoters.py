"""A window at each start of a gene, as suits the organism, and the operons of bacteria.

Two neighbours on opposite strands are never in one operon, and neighbours that are not in one are
as often on opposite strands as on the same. So, with a logistic regression on the gap d,

    logit P(same strand | d) = a + b log((d + 20) / (FAR + 20))
    P(same operon | same strand, d) = 1 - 1 / odds(d)

where odds above 1 at the gap FAR are put down to the genome's preference for one strand.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from phoenix_cli.genome.annotation import Annotation
from phoenix_cli.options.prior import PromoterKind

UPSTREAM, DOWNSTREAM = 1000, 250  # the second only in a `window`
SHORTEST = 100  # bases that a promoter keeps, and by which its neighbour may overlap the gene
COMPACT_GAP = 2 * UPSTREAM  # the median gap up to which many windows would reach a neighbour
FARTHEST_DECAY = 25_000  # for an annotation that lists only some genes
CLOSE, FAR = 50, 300  # gaps that are usual within operons, and that are rare there
# Other genes often lie within a promoter, or across it.
BOUNDING_BIOTYPES = ("", "protein_coding", "tRNA", "rRNA")


@dataclass(frozen=True)
class Promoters:
    """`windows` has `gene`, `chromosome`, `start`, `end` and `share`, which adds to 1 by gene."""

    kind: PromoterKind
    upstream: int
    downstream: int
    median_gap: float  # from a start to the neighbouring gene
    windows: pd.DataFrame
    operons: sparse.csr_array | None  # genes x genes: P(the row is transcribed on from the column)

    def peak_distance(self) -> float:
        """In a compact genome, a peak beyond the neighbouring gene is another gene's promoter."""
        return min(self.median_gap, FARTHEST_DECAY) if self.kind == "window" else 0

    def describe(self) -> str:
        reach = f"{self.upstream:,} bases before each start to {self.downstream:,} after it"
        if self.kind != "window":
            reach += ", stopping at the neighbouring gene"
        if self.operons is not None:
            reach += f"; about {self.operons.sum():,.0f} genes share the promoter of their operon"
        gap = f" The median gap between genes is {self.median_gap:,.0f} bases."
        return (
            f"Promoters: {self.kind}, from {reach}.{gap if np.isfinite(self.median_gap) else ''} "
            "--promoters, --upstream and --downstream override this"
        )


def choose_promoters(
    annotation: Annotation, kind: PromoterKind | None, upstream: int | None, downstream: int | None
) -> Promoters:
    starts = _starts_with_neighbours(annotation)
    first = starts.sort_values("gap", kind="stable").drop_duplicates("gene")
    first = first[first["neighbour"] >= 0]
    usual = first[np.isin(annotation.biotypes, BOUNDING_BIOTYPES)[first["gene"]]]
    gap = float(usual["gap"].clip(lower=0).median()) if len(usual) else np.inf
    if kind is None:
        close = (usual["tandem"] & (usual["gap"] < CLOSE)).sum()
        # E. coli has 38% of such pairs and yeast 1%. Annotated UTRs bring eukaryotes' genes close.
        bacterial = close > max(0.1 * len(usual), 3) and annotation.spliced < 0.01
        kind = "operons" if bacterial else "compact" if gap <= COMPACT_GAP else "window"
    upstream = UPSTREAM if upstream is None else upstream
    downstream = DOWNSTREAM * (kind == "window") if downstream is None else downstream
    before = upstream if kind == "window" else starts["gap"].clip(SHORTEST).clip(upper=upstream)
    windows = starts[["gene", "chromosome"]].assign(
        start=(starts["at"] - np.where(starts["plus"], before, downstream)).astype(np.int64),
        end=(starts["at"] + np.where(starts["plus"], downstream, before)).astype(np.int64),
        share=1 / starts.groupby("gene")["at"].transform("size"),
    )
    operons = _operons(first, len(annotation.ids)) if kind == "operons" else None
    return Promoters(kind, upstream, downstream, gap, windows, operons)


def _starts_with_neighbours(annotation: Annotation) -> pd.DataFrame:
    """Return each distinct start, the gene upstream, the gap, and whether they are in tandem."""
    transcripts, locus = annotation.transcripts, ["chromosome", "plus", "gene"]
    loci = transcripts.groupby(locus, as_index=False).agg({"start": "min", "end": "max"})
    bounding = np.isin(annotation.biotypes, BOUNDING_BIOTYPES)[loci["gene"]]
    sides = []
    for plus, sign, near, far in ((True, 1, "start", "end"), (False, -1, "end", "start")):
        # Positions are negated on the minus strand, so that upstream is always lower.
        own = transcripts[transcripts["plus"] == plus]
        own = own.assign(
            at=own[near], reach=np.minimum(sign * own[near] + SHORTEST, sign * own[far])
        )
        own = own.sort_values("reach", kind="stable").drop_duplicates([*locus, "at"])
        others = loci[bounding].rename(columns={"gene": "neighbour", "plus": "its_plus"})
        others = others.assign(edge=sign * others[far]).sort_values("edge", kind="stable")
        found = pd.merge_asof(
            own[[*locus, "at", "reach"]],
            others[["chromosome", "neighbour", "its_plus", "edge"]],
            left_on="reach",
            right_on="edge",
            by="chromosome",
            allow_exact_matches=False,
        )
        found["gap"] = (sign * found["at"] - found["edge"]).fillna(np.inf)
        found["tandem"] = found["its_plus"] == plus
        found["neighbour"] = found["neighbour"].fillna(-1).astype(np.int64)
        sides.append(found[[*locus, "at", "neighbour", "gap", "tandem"]])
    return pd.concat(sides, ignore_index=True)


def _operons(first: pd.DataFrame, genes: int) -> sparse.csr_array:
    from scipy.optimize import minimize

    tandem = first["tandem"].to_numpy(bool)
    logs = np.log((first["gap"].clip(0).to_numpy() + 20) / (FAR + 20))
    design, prior_mean = np.column_stack([np.ones_like(logs), logs]), np.array([0.0, -1.0])

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """A standard normal prior lets a few genes give an answer too."""
        logits, off = design @ coefficients, coefficients - prior_mean
        value = np.logaddexp(0, logits).sum() - logits @ tandem + off @ off / 2
        return value, (expit(logits) - tandem) @ design + off

    level, slope = minimize(loss, prior_mean, jac=True, bounds=[(None, None), (None, 0)]).x
    shared = tandem * -np.expm1(-slope * logs - min(level, 0)).clip(max=0)
    return sparse.csr_array((shared, (first["gene"], first["neighbour"])), shape=(genes, genes))
