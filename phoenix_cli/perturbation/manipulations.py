"""What a knock-out, a knock-down and over-expression are in a model. Every command asks here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.expression.transform import CENTRE
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster, Intervention, Start
from phoenix_cli.ode.solver import Solver
from phoenix_cli.wording import examples, nearest_names

logger = logging.getLogger(__name__)

Levels = tuple[tuple[int, float], ...]
"""Genes and their x."""

ROUNDING = 1e-5  # in x: equal columns can differ by this, as vector instructions round otherwise
WEAK_COUPLING = 0.1  # of an activity to its own mRNA


@dataclass(frozen=True)
class Manipulation:
    """Perturbations of regulators' activities, and genes held at a value, from the start on."""

    perturbations: tuple[Perturbation, ...] = ()
    held: Levels = ()

    @property
    def mode(self) -> str:
        return "+".join(dict.fromkeys(each.mode for each in self.perturbations))


class Mechanism:
    """How manipulations act in one model."""

    def __init__(self, model: Model) -> None:
        self._model, self._regulators = model, set(model.regulators.tolist())
        fields = [model.dynamics.field, *(member.dynamics.field for member in model.members)]
        own_effect = model.dynamics.time_basis.own_effect
        self._treatments = {arm.treatment(own_effect): arm for arm in model.arms}.values()
        # Hidden units read a gene's mRNA, so clamping its activity would not reach them.
        self.through_mrna = any(each.hidden is not None or each.activity is None for each in fields)

    def solve(
        self,
        fit: Forecaster,
        start: Start,
        manipulations: Sequence[Manipulation],
        times: np.ndarray,
        solver: Solver | None = None,
    ) -> np.ndarray:
        """Return x as times x genes x columns, each with its own manipulation.

        `times` are in the user's unit.
        """
        interventions = list(map(self.intervention, manipulations, start.arms))
        grid = times / self._model.scaling.time_unit
        states = fit.follow(start, grid, interventions, solver=solver).expression.cpu().numpy()
        genes, columns, levels = self.set_values(manipulations)
        states[:, genes, columns] = levels
        return states

    def set_values(self, manipulations: Sequence[Manipulation]) -> tuple[np.ndarray, ...]:
        """Return the genes whose x is set and not forecast, their columns, and that x."""
        levels = enumerate(map(self._levels, manipulations))
        found = [(gene, column, x) for column, some in levels for gene, x in some]
        genes, columns, values = np.array(found).reshape(-1, 3).T
        return genes.astype(np.int64), columns.astype(np.int64), values.astype(np.float32)

    def intervention(self, manipulation: Manipulation, arm: Arm) -> Intervention:
        """What a mutant arm has already is not done a second time."""
        clamped = tuple(
            each
            for each in manipulation.perturbations
            if each.regulator in self._regulators and each not in arm.perturbations
        )
        held = self._levels(manipulation) if self.through_mrna else manipulation.held
        return Intervention(clamped, held)

    def acts(self, position: int) -> bool:
        """Whether anything in the model reads this gene or regulator."""
        return position in self._regulators or self._model.dynamics.field.hidden is not None

    def _levels(self, manipulation: Manipulation) -> Levels:
        own = filter(self._sets_mrna, manipulation.perturbations)
        return manipulation.held + tuple((each.regulator, self._level(each)) for each in own)

    def _sets_mrna(self, perturbation: Perturbation) -> bool:
        """A knock-down is partial, and a measured knock-out may leave mRNA: both are forecast."""
        unmeasured = (self._model.dynamics.unmeasured(a, [perturbation]) for a in self._treatments)
        partial = perturbation.mode == "kd" or not any(unmeasured)
        forecast = partial and self._model.dynamics.field.activity is not None
        return perturbation.regulator < len(self._model.genes) and not forecast

    def _level(self, perturbation: Perturbation) -> float:
        gene, mode = perturbation.regulator, perturbation.mode
        scaling, zero = self._model.scaling, self._model.preparation.transform.zero
        value = (scaling.highest if mode == "oe" else scaling.lowest)[gene]
        if mode == "ko" and zero is not None:
            value = zero
        return float((value - scaling.means[gene]) / scaling.spread + CENTRE)


def changes_from(unperturbed: np.ndarray, perturbed: np.ndarray) -> np.ndarray:
    """Subtract columns that were solved side by side. What is only rounding becomes 0."""
    changes = perturbed - unperturbed
    changes[np.abs(changes) < ROUNDING] = 0
    return changes


def check_regulators(model: Model, manipulations: Sequence[Manipulation]) -> None:
    mechanism = Mechanism(model)
    for each in (each for some in manipulations for each in some.perturbations):
        if not mechanism.acts(each.regulator):
            name = model.genes[each.regulator]
            raise InputError(
                f"{name} is no regulator in this model, so perturbing it changes no other gene. "
                f"{nearest_names(name, model.regulator_names)} To add it, fit with --regulators."
            )


def note_manipulations(model: Model, manipulations: Sequence[Manipulation]) -> None:
    """Say where a manipulation does less than its name suggests."""
    mechanism, names, activity = Mechanism(model), model.names, model.dynamics.field.activity
    perturbations = sorted({each for some in manipulations for each in some.perturbations})
    held = [gene for some in manipulations for gene, _ in some.held]
    touched = [*(each.regulator for each in perturbations), *held]
    if idle := [names[position] for position in touched if not mechanism.acts(position)]:
        logger.warning("No regulator in this model, so no other gene follows: %s.", examples(idle))
    if activity is not None and not mechanism.through_mrna:
        seen = model.regulators[np.abs(activity.mrna + activity.lagged) >= WEAK_COUPLING]
        if apart := [names[gene] for gene in held if mechanism.acts(gene) and gene not in seen]:
            logger.warning(
                "The activity of %s hardly follows its mRNA, so holding that does little. "
                "--knockout acts on the activity.",
                examples(apart),
            )
    removed = [each.regulator for each in perturbations if each.mode == "ko"]
    if model.preparation.transform.zero is None and min(removed, default=np.inf) < len(model.genes):
        logger.info(
            "These values have no true zero, so a knocked-out gene is at its lowest observed value."
        )
