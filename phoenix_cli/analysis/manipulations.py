"""What a knock-out, a knock-down and over-expression are in a model. Every command asks here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phoenix_cli.data.experiment import Mode, Perturbation
from phoenix_cli.data.values.scaling import CENTRE
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Intervention
from phoenix_cli.model import Model

Levels = tuple[tuple[int, float], ...]
"""Genes and their x."""


@dataclass(frozen=True)
class Manipulation:
    """Perturbations of regulators' activities, and genes held at a value, from the start on."""

    perturbations: tuple[Perturbation, ...] = ()
    held: Levels = ()

    @property
    def mode(self) -> str:
        return "+".join(dict.fromkeys(each.mode for each in self.perturbations))


class Mechanism:
    def __init__(self, model: Model) -> None:
        self._model, self._regulators = model, set(model.regulators.tolist())
        fields = [model.dynamics.field, *(member.dynamics.field for member in model.members)]
        own_effect = model.dynamics.course.own_effect
        self._treatments = {arm.treatment(own_effect): arm for arm in model.arms}.values()
        self.has_activities = model.dynamics.field.activity is not None
        # Hidden units read a gene's mRNA, so clamping its activity would not reach them.
        self.through_mrna = any(each.hidden is not None or each.activity is None for each in fields)

    def shown(self, manipulation: Manipulation) -> Levels:
        """Return the genes whose value is set and not forecast."""
        own = (each for each in manipulation.perturbations if self._sets_mrna(each))
        return manipulation.held + tuple(
            (each.regulator, self._level(each.regulator, each.mode)) for each in own
        )

    def intervention(self, manipulation: Manipulation, arm: Arm) -> Intervention:
        """What a mutant arm has already is not done a second time."""
        clamped = tuple(
            each
            for each in manipulation.perturbations
            if each.regulator in self._regulators and each not in arm.perturbations
        )
        return Intervention(
            clamped, self.shown(manipulation) if self.through_mrna else manipulation.held
        )

    def acts(self, position: int) -> bool:
        """Whether anything in the model reads this gene or regulator."""
        return position in self._regulators or self._model.dynamics.field.hidden is not None

    def _sets_mrna(self, perturbation: Perturbation) -> bool:
        """A knock-down is partial, and a measured knock-out may leave mRNA: both are forecast."""
        unmeasured = (self._model.dynamics.unmeasured(a, [perturbation]) for a in self._treatments)
        partial = perturbation.mode == "kd" or not any(unmeasured)
        forecast = partial and self.has_activities
        return perturbation.regulator < len(self._model.genes) and not forecast

    def _level(self, gene: int, mode: Mode) -> float:
        scaling, zero = self._model.scaling, self._model.preparation.transform.zero
        value = (scaling.highest if mode == "oe" else scaling.lowest)[gene]
        if mode == "ko" and zero is not None:
            value = zero
        return float((value - scaling.means[gene]) / scaling.spread + CENTRE)


def entries(levels: Sequence[Levels]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the genes, columns and values of one set of levels for each column."""
    found = [(gene, column, x) for column, some in enumerate(levels) for gene, x in some]
    genes, columns, values = np.array(found).reshape(-1, 3).T
    return genes.astype(np.int64), columns.astype(np.int64), values.astype(np.float32)
