"""Draw a lineage at random, with switches that are tuned to lead to every fate."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.lineage import Lineage, Population
from phoenix_cli.simulation.promoters import with_sites
from phoenix_cli.simulation.wiring import draw_edges, gene_names, signed_edges

MOST_FATES = 6
_DEGREE_SHARES = (0.02, 0.5, 0.3, 0.13, 0.05)  # of the genes with 0 to 4 regulators
_FILLER_ABUNDANCE = 0.012


def random_lineage(
    generator: np.random.Generator,
    genes: int = 400,
    regulators: int | None = None,
    fates: int = 3,
    kinetics: str = "hill",
    growth: float = 0.0,
    regulated: int = 1000,
) -> Lineage:
    """Draw a lineage. Genes beyond the first `regulated` are constant and scarce.

    By default, one in 16 of the others is a regulator.
    """
    tree = 2 * fates - 1
    regulators = regulators or max(tree, min(genes, regulated) // 16)
    regulated = min(genes, max(regulated, 2 * regulators))
    if not 2 <= fates <= MOST_FATES:
        raise InputError(f"--fates is {fates}. Give 2 to {MOST_FATES}.")
    if not 0 <= growth <= 1:
        raise InputError(f"--growth is {growth}. Give a rate from 0 to 1 per day, such as 0.1.")
    if not tree <= regulators <= genes / 2:
        raise InputError(
            f"{fates} fates need at least {tree} --regulators, and twice as many --genes as "
            f"regulators. There are {regulators:,} regulators and {genes:,} genes."
        )
    names = pd.Index(gene_names(genes, generator), name="gene")
    sources = names[:regulators]
    targets = draw_edges(sources, names[regulators:regulated], _DEGREE_SHARES, generator)
    edges = [*_circuit(sources, tree, generator), with_sites(targets, generator)]
    decay = generator.lognormal(np.log(1.2), 0.4, genes)
    turnover = generator.lognormal(np.log(2), 0.3, regulators)
    decay[:tree] = turnover[:tree] = 2.5
    decay[0] = generator.uniform(0.9, 1.2)
    abundance = generator.lognormal(0, 0.9, genes)
    lineage = Lineage(
        genes=pd.DataFrame({"decay": decay, "abundance": abundance}, index=names)[:regulated],
        filler=pd.Series(_FILLER_ABUNDANCE * abundance, names)[regulated:],
        proteins=pd.DataFrame(
            {"turnover": turnover, "drive": np.append(0.1, np.ones(regulators - 1))}, index=sources
        ),
        edges=pd.concat(edges, ignore_index=True),
        fates=fates,
        kinetics=kinetics,
        growth=0.0,
    )
    for switch in range(fates - 1):
        lineage = _balanced(lineage, switch, generator)
    return replace(lineage, growth=growth)


def _circuit(regulators: pd.Index, tree: int, generator: np.random.Generator) -> list[pd.DataFrame]:
    """Return the edges among regulators."""

    def links(sources: np.ndarray, targets: np.ndarray, **site: float | np.ndarray) -> pd.DataFrame:
        return signed_edges(regulators[sources], regulators[targets], generator).assign(**site)

    children, below = np.arange(1, tree), np.arange(tree, len(regulators))
    parents, rivals = (children - 1) // 2, children + np.where(children % 2, 1, -1)
    first = parents == 0
    # Half of the others follow the tree itself, and the rest any regulator before them.
    leaders = generator.integers(np.where(below % 2, tree, below))
    seconds = generator.integers(below)
    has_second = (seconds != leaders) & (generator.random(len(below)) < 0.5)
    tilting = generator.permutation(below)[: tree // 2 + 1]
    return [
        links(rivals, children, weight=-1, fold=30.0, half=1.0, hill=4.0),
        links(
            parents,
            children,
            weight=np.where(first, -1, 1),
            fold=30.0,
            half=np.where(first, 1.0, 2.2),
            hill=4.0,
        ),
        with_sites(links(leaders, below), generator).assign(fold=16.0),
        with_sites(links(seconds[has_second], below[has_second]), generator).assign(fold=3.0),
        links(tilting, generator.choice(children, len(tilting)), fold=1.25, half=1.0, hill=2.0),
    ]


def _balanced(lineage: Lineage, switch: int, generator: np.random.Generator) -> Lineage:
    """Tilt a switch until it splits its cells in a drawn ratio, so that every fate is reached."""
    pair = [2 * switch + 1, 2 * switch + 2]
    left, right = (_fates_below(node, lineage.fates) for node in pair)
    odds = len(left) / len(right) * generator.uniform(0.65, 1.5)
    seed = generator.integers(2**32)

    def tilted(tilt: float) -> Lineage:
        drive = lineage.proteins.drive.to_numpy(copy=True)
        drive[pair] *= np.exp([tilt, -tilt])
        return replace(lineage, proteins=lineage.proteins.assign(drive=drive))

    def excess(tilt: float) -> float:
        core = tilted(tilt).core()
        folds = np.ones((len(core.regulators), 400))
        shares = Population(core, folds, np.random.default_rng(seed)).advance(14).shares()[2:]
        return shares[left].sum() - odds * shares[right].sum()

    return tilted(brentq(excess, -0.4, 0.4, xtol=0.003))


def _fates_below(node: int, fates: int) -> list[int]:
    if node >= fates - 1:
        return [node - (fates - 1)]
    return _fates_below(2 * node + 1, fates) + _fates_below(2 * node + 2, fates)
