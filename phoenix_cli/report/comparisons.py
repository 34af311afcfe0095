"""Each arm against its control or its start, as the page tells of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.arms.names import arm_labels
from phoenix_cli.comparison.two_arms import ArmComparison, evident_comparisons
from phoenix_cli.model import Model
from phoenix_cli.p_values import FDR_LEVEL
from phoenix_cli.report.summary import describe_driver
from phoenix_cli.result_columns import sheet_times

TOLD = 3  # the comparisons that the summary tells of
NAMED, DRAWN = 3, 8  # of a comparison's drivers


@dataclass(frozen=True)
class Comparison:
    """The tables are those of `diff-grn`, best first, with positions in `Model.names` for names."""

    name: str
    arms: tuple[int, int | None]  # places in `Model.arms`; None is the target's own start
    regulators: pd.DataFrame
    genes: pd.DataFrame  # its `drivers` are still names, joined by ";"
    words: list[tuple[int, str]]  # the first drivers, each with what follows its name
    courses: dict[str, Any]  # `times`, and the drawn drivers' `activity` and `mrna` at each

    @property
    def tested(self) -> bool:
        return bool(self.genes["fdr"].notna().any())

    @property
    def drivers(self) -> pd.DataFrame:
        return self.regulators[self.regulators["called"]]

    @property
    def differing(self) -> pd.DataFrame:
        """The significant genes or, where nothing could be tested, all of them."""
        return self.genes[self.genes["fdr"] < FDR_LEVEL] if self.tested else self.genes


def gather_comparisons(model: Model) -> list[Comparison]:
    """The unperturbed arms come first, and within each kind those with drivers, by size."""
    labels, names = arm_labels(model), pd.Index(model.names)

    def rank(comparison: Comparison) -> tuple[float, ...]:
        (target, reference), genes = comparison.arms, comparison.genes
        differing = (genes["fdr"] < FDR_LEVEL).sum()
        quiet = reference is None and not differing  # a control that stays as it was
        perturbed = bool(model.arms[target].perturbations)
        undriven = model.regulation_supported is not False and comparison.drivers.empty
        return quiet, perturbed, reference is None, undriven, -differing, -genes["change"].std()

    return sorted((_of(each, labels, names) for each in evident_comparisons(model)), key=rank)


def _of(arms: ArmComparison, labels: list[str], names: pd.Index) -> Comparison:
    model, (target, reference) = arms.model, arms.arms
    against = model.preparation.start if arms.contrast.from_start else labels[reference]
    name = f"{labels[target]} against {against or 'its start'}"
    named, genes = arms.drivers(), arms.genes().drop(columns="p_value")
    regulators = named.drop(columns="activity_p_value").assign(
        **{column: names.get_indexer(pd.Index(named[column])) for column in ("gene", "induced_by")}
    )
    drawn = regulators["gene"][regulators["called"]][:DRAWN]
    activity, mrna = (each[model.regulators.searchsorted(drawn)] for each in arms.ranking.courses())
    return Comparison(
        "Against the start" if labels == ["all"] and not against else name,
        (target, None if arms.contrast.from_start else reference),
        regulators,
        genes.assign(gene=names.get_indexer(pd.Index(genes["gene"])).astype(np.int32)),
        [(drawn[n], describe_driver(model, named.loc[n], named)) for n in drawn.index[:NAMED]],
        {"times": sheet_times(model, arms.contrast.times), "activity": activity, "mrna": mrna},
    )
