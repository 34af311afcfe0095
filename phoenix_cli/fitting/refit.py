"""Repeat the chosen stages from the start on other samples, and weigh the edges there."""

from collections.abc import Callable

import numpy as np

from phoenix_cli.core.decay import fit_decay
from phoenix_cli.core.parameters import Parameters
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.fitting.recipe import Recipe
from phoenix_cli.fitting.stages import Trainer
from phoenix_cli.fitting.state import Refit
from phoenix_cli.scoring.evidence import CHANCE_GAIN, Evidence
from phoenix_cli.scoring.regulons import learn_regulons

EVIDENCE_SWEEPS = 12
CLEAR_T_VALUE = 3.0


def refit(
    trainer: Trainer, recipe: Recipe, so_far: Refit | None, on_stage: Callable[[Refit], None]
) -> Refit:
    if so_far is None:
        decay = fit_decay(trainer.series)
        so_far = Refit(0, decay, decay)
    for number in range(so_far.stages_done, len(recipe.stages)):
        parameters, _ = trainer.run(so_far.parameters, recipe.stages[number], number)
        edges_only = so_far.edges_only if parameters.has_hidden else parameters
        so_far = Refit(number + 1, parameters, edges_only)
        on_stage(so_far)
    return so_far


def weigh_edges(
    trainer: Trainer, recipe: Recipe, edges_only: Parameters, prior: Prior | None
) -> Evidence | None:
    """Hidden units are left out, because they would explain away the hubs that they track."""
    stage = recipe.edge_stage
    if stage is None:
        return None
    search = trainer.edge_search(edges_only)
    posterior = search.posterior(
        stage.prior_weight, stage.edge_penalty, EVIDENCE_SWEEPS, trainer.seed
    )
    clear = posterior.evidence > CLEAR_T_VALUE * posterior.inclusion
    supported = (posterior.inclusion > 0.5) & clear & (recipe.edge_gain > CHANCE_GAIN)
    regulons = None
    if prior is not None:
        regulons = learn_regulons(trainer.series.states, prior, np.random.default_rng(trainer.seed))
    return Evidence(
        sources=search.sources.int().contiguous().cpu().numpy(),
        dynamics=posterior.evidence.cpu().numpy(),
        supported=supported.cpu().numpy(),
        dynamics_weight=1.0 if prior is None else _dynamics_weight(recipe.edge_gain),
        regulons=regulons,
    )


def _dynamics_weight(edge_gain: float) -> float:
    """Trust the dynamics as far as direct edges beat shared programmes on held-out samples."""
    return float(np.clip(2.5 * (edge_gain - CHANCE_GAIN), 0.05, 0.9))
