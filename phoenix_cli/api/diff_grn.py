"""`diff-grn`: compare two conditions of one model, or two models."""

import logging
from typing import Any

import pandas as pd

from phoenix_cli.arms.choice import find_arm
from phoenix_cli.arms.names import arm_labels, names_start, start_label
from phoenix_cli.comparison.rewiring import FEWEST_TIMES
from phoenix_cli.comparison.two_arms import ArmComparison
from phoenix_cli.comparison.two_models import changed_edges, check_comparable, compare_regulators
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import ModelSource, load_model
from phoenix_cli.model import Model
from phoenix_cli.options.commands import DiffEdgeOptions, DiffOptions
from phoenix_cli.options.declaration import with_keywords
from phoenix_cli.p_values import FDR_LEVEL
from phoenix_cli.report.answers import caveat, warn_if_unsupported
from phoenix_cli.result_columns import with_gene_names, with_steady_named
from phoenix_cli.wording import count, examples

logger = logging.getLogger(__name__)


@with_keywords(DiffOptions)
def diff_grn(
    model: ModelSource | None = None, other: ModelSource | None = None, **keywords: Any
) -> pd.DataFrame:
    """Return how each regulator differs between the target and the reference.

    `diff_grn(model, target="treated", reference="control")` compares two conditions of one model,
    in activities and edges. `diff_grn(target, reference)` compares two models' edges. Neither
    needs a GPU, whatever `device` says.
    """
    return comparison_of(model, other, DiffOptions.of(keywords)).regulators()


@with_keywords(DiffEdgeOptions)
def diff_edges(
    model: ModelSource | None = None, other: ModelSource | None = None, **keywords: Any
) -> pd.DataFrame:
    """Return the `top` edges whose effect differs most. The other arguments are `diff_grn`'s."""
    options = DiffEdgeOptions.of(keywords)
    return comparison_of(model, other, options).edges(options.top)


def diff_genes(model: ModelSource, target: str, reference: str) -> pd.DataFrame:
    """Return how each gene differs between two conditions, and the regulators that drive that."""
    return TwoArms(load_model(model), target, reference).genes()


def comparison_of(
    model: ModelSource | None, other: ModelSource | None, options: DiffOptions
) -> "TwoArms | TwoModels":
    """Two arguments in all are two models. Three are a model and two of its conditions."""
    target, reference = options.target, options.reference
    given = [each for each in (model, other, target, reference) if each is not None]
    if len(given) == 3 and model is not None and other is None:
        return TwoArms(load_model(model), str(target), str(reference))
    if len(given) == 2 and (target is None or model is None):
        return TwoModels(load_model(given[0]), load_model(given[1]))
    raise usage(model if other is None else None)


def usage(model: ModelSource | None) -> InputError:
    names = [] if model is None else sorted(arm_labels(load_model(model)))
    text = "Give one model with --target NAME and --reference NAME, or two models and neither."
    if len(names) > 1:
        text += f" This model's conditions are {examples(names, 12)}."
    return InputError(text)


class TwoArms:
    """The reference `start` is the target's own first time, unless a condition has that name."""

    def __init__(self, model: Model, target: str, reference: str) -> None:
        labels = arm_labels(model)
        if model.profiles is None:
            raise InputError(
                "This model keeps no activities by condition. Give two such models, or fit all "
                "conditions together with the default model."
            )
        ours = find_arm(model, target, "--target")
        from_start = names_start(model, reference)
        theirs = None if from_start else find_arm(model, reference, "--reference")
        if ours == theirs:
            raise InputError(
                f"--target and --reference are both {labels[ours]}. To compare it with its own "
                f"first time, give --reference {start_label(model)}."
            )
        self.model, self.arms = model, ArmComparison(model, ours, theirs)
        start = model.preparation.start or "its start"
        self.about = f"{labels[ours]} against {start if theirs is None else labels[theirs]}"
        self.caveat = caveat(model, "network")
        self._check_design()
        warn_if_unsupported(model, "network")

    def regulators(self) -> pd.DataFrame:
        table = self.arms.regulators()
        _tell_calls(table["activity_fdr"], "regulator", "stand out as drivers")
        _tell_calls(table["fdr"], "regulator", "are rewired")
        if self.arms.rewiring is None and not self.model.preparation.end_points:
            logger.info(
                "Edges are not compared: that takes two conditions with %d times in common, and "
                "probable edges.",
                FEWEST_TIMES,
            )
        table = with_gene_names(with_steady_named(table, "peak_time"), self.model)
        return with_gene_names(table, self.model, "induced_by")

    def genes(self) -> pd.DataFrame:
        table = self.arms.genes()
        _tell_calls(table["fdr"], "gene", "differ")
        return with_gene_names(with_steady_named(table, "peak_time"), self.model)

    def edges(self, top: int) -> pd.DataFrame:
        return self.arms.edges(top)

    def _check_design(self) -> None:
        contrast, genes = self.arms.contrast, self.arms.profiles.genes
        times, tested = len(contrast.target), len(contrast.replicated().target)
        if not times:
            raise InputError(f"Cannot compare {self.about}: they have no samples at like times.")
        if not contrast.matched:
            logger.info(
                "The conditions share no time after the start, so the reference's course is "
                "interpolated at the target's times."
            )
        if genes is None or not tested:
            logger.warning(
                "The p-values are empty, because at no time do both sides have biological "
                "replicates. The changes may be noise."
            )
        elif contrast.in_other_batches(genes):
            logger.warning(
                "Comparing %s also compares their batches, and nothing in the design tells the "
                "two apart: any difference may be technical.",
                self.about,
            )
        elif self.model.preparation.end_points:
            logger.info("Comparing %s.", self.about)
        else:
            logger.info("Comparing %s at %s with replicates.", self.about, count(tested, "time"))


class TwoModels:
    def __init__(self, target: Model, reference: Model) -> None:
        check_comparable(target, reference)
        self.model, self.reference = target, reference
        names = [model.preparation.condition for model in (target, reference)]
        self.about = "{} against {}".format(*names) if all(names) else ""
        self.caveat = caveat(target, "network") or caveat(reference, "network")

    def regulators(self) -> pd.DataFrame:
        for role, model in (("Target", self.model), ("Reference", self.reference)):
            if sentence := caveat(model, "network"):
                logger.warning("%s: %s", role, sentence)
        return with_gene_names(compare_regulators(self.model, self.reference), self.model)

    def genes(self) -> pd.DataFrame:
        raise InputError(
            "--genes compares two conditions of one model. Fit all conditions together, without "
            "--condition, and give --target and --reference."
        )

    def edges(self, top: int) -> pd.DataFrame:
        return changed_edges(self.model, self.reference, top)


def _tell_calls(rates: pd.Series, noun: str, verb: str) -> None:
    if tested := rates.count():
        calls = f"{(rates < FDR_LEVEL).sum():,}"
        logger.info("%s of %s %s (FDR < %g).", calls, count(tested, noun), verb, FDR_LEVEL)
