"""A fit is a short list of stages. Each may add a term to the field, and then trains it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from phoenix_cli.core.losses import PriorMatrix
from phoenix_cli.core.parameters import Parameters, with_free_units, with_principal_units
from phoenix_cli.core.series import Series
from phoenix_cli.core.training import Lesson, train
from phoenix_cli.fitting.edges import Candidates, EdgeSearch
from phoenix_cli.fitting.plain import PlainDataset
from phoenix_cli.scoring.regulons import confidences_of

MOST_PRINCIPAL_UNITS = 16
MOST_FREE_UNITS = 80
SELECTION_SWEEPS = 5
EDGE_RIDGE = 2.0  # from a penalty per standard deviation of a regulator to one per weight
FREE_RATE = 1.5  # the learning rate of a free unit's inputs, times the number of genes
LEARNING_RATES = {
    "common_rate": 0.07,
    "own_rate": 0.2,
    "level": 0.01,
    "edge_sums": 0.04,
    "edge_gains": 0.04,
    "edge_products": 0.16,
    "sums": 0.02,
    "products": 0.02,
    "output": 0.02,
}


@dataclass(frozen=True)
class Stage:
    adds: Literal["edges", "principal units", "free units", "nothing"]
    steps: int
    horizon: int
    pace: float = 1.0  # scales the learning rates
    prior_weight: float = 0.0
    edge_penalty: float = 3.0
    hidden_penalty: float = 3.0


@dataclass(frozen=True)
class Trainer:
    """Runs stages on one set of samples."""

    dataset: PlainDataset
    series: Series
    candidates: Candidates
    seed: int
    on_step: Callable[[], None]
    on_done: Callable[[], None]

    def run(
        self, parameters: Parameters, stage: Stage, number: int, search: EdgeSearch | None = None
    ) -> tuple[Parameters, list[float]]:
        """Run a fit's `number`-th stage. `search` saves redoing the regressions, if at hand."""
        generator = np.random.default_rng([self.seed, number])
        seed = int(generator.integers(2**62))
        genes, samples = self.series.states.shape
        if stage.adds == "edges":
            search = search or self.edge_search(parameters)
            posterior = search.posterior(
                stage.prior_weight, stage.edge_penalty, SELECTION_SWEEPS, seed
            )
            parameters = search.rewired(parameters, posterior)
        elif stage.adds == "principal units":
            # With about a unit per gene they would be a dense network, not shared programmes.
            units = int(np.clip(min(samples // 3, genes // 4), 1, MOST_PRINCIPAL_UNITS))
            parameters = with_principal_units(
                parameters, self.series.states, units, torch.Generator().manual_seed(seed)
            )
        elif stage.adds == "free units":
            units = int(np.clip(min(genes // 5, samples), 16, MOST_FREE_UNITS))
            parameters = with_free_units(parameters, units, torch.Generator().manual_seed(seed))
        return train(
            parameters, self.series, self._lesson(parameters, stage), generator, self.on_step
        )

    def edge_search(self, parameters: Parameters) -> EdgeSearch:
        return EdgeSearch(parameters.field(), self.series, self.candidates)

    def _lesson(self, parameters: Parameters, stage: Stage) -> Lesson:
        rates = {name: stage.pace * rate for name, rate in LEARNING_RATES.items()}
        ridge = {
            "own_rate": 1.0,
            "output": stage.hidden_penalty,
            "edge_sums": stage.edge_penalty * EDGE_RIDGE,
            "edge_gains": stage.edge_penalty * EDGE_RIDGE,
            "edge_products": stage.edge_penalty * EDGE_RIDGE / 10,
        }
        if not parameters.has_hidden or parameters.basis is not None:
            return Lesson(stage.steps, stage.horizon, rates, ridge)
        # Free units overshoot on few samples. Each adds up every gene, so its inputs move least.
        caution = min(0.7, (len(self.series.starts) / 1000) ** 0.5)
        rates |= dict.fromkeys(
            ("sums", "products"), stage.pace * FREE_RATE / len(parameters.varies)
        )
        rates = {name: caution * rate for name, rate in rates.items()}
        ridge |= {"sums": stage.hidden_penalty, "products": stage.hidden_penalty}
        return Lesson(
            stage.steps, stage.horizon, rates, ridge, self._prior_matrix(), stage.prior_weight
        )

    def _prior_matrix(self) -> PriorMatrix | None:
        prior, device = self.dataset.prior, self.series.states.device
        if prior is None:
            return None
        values = confidences_of(prior) * np.where(prior.signs < 0, -1, 1)
        return PriorMatrix(
            torch.tensor(prior.sources, device=device),
            torch.tensor(prior.targets, device=device),
            torch.tensor(values, dtype=torch.float32, device=device),
        )
