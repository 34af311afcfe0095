"""Choose the stages on held-out data: each continues from the best so far and stays if it pays."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from phoenix_cli.core.decay import fit_decay
from phoenix_cli.core.parameters import Parameters
from phoenix_cli.core.series import Series, forecast_error
from phoenix_cli.fitting.stages import Stage, Trainer
from phoenix_cli.fitting.state import Trial
from phoenix_cli.model import Settings

STEPS_BY_HORIZON = {4: 60, 16: 30}
JUDGED_HORIZON = 8
MOST_JUDGED_STARTS = 128
TYPICAL_STEPS = 500  # for the progress bar: the path's length depends on the data
WORTHWHILE = 0.98  # a stage that adds time or parts must cut the error to this share
HARMLESS = 1.05
DECISIVE = 0.85
PAPER_PRIOR_WEIGHTS = (0.002, 0.02, 0.2)


class Tuner:
    def __init__(
        self,
        trainer: Trainer,
        held_out: Series,
        settings: Settings,
        trials: list[Trial],
        on_trial: Callable[[], None],
    ) -> None:
        """`trials` are those of an earlier run, which are reused in order; new ones are added."""
        self.trainer, self.held_out, self.settings = trainer, held_out, settings
        self.trials, self.on_trial, self.tried = trials, on_trial, 0
        starts = np.random.default_rng(trainer.seed).permutation(held_out.starts)
        self.judged = starts[:MOST_JUDGED_STARTS]
        decay = fit_decay(trainer.series)
        self.decay = Trial([], decay, self._judge(decay), [])

    def choose(self) -> Trial:
        return self._choose_paper() if self.settings.kind == "paper" else self._choose_full()

    def _choose_full(self) -> Trial:
        best = self._choose_terms()
        grown = self._grow_horizon(best)
        # The final fit has more samples than this one, so a tie goes to regulation.
        if min(best.held_out_error, grown.held_out_error) > HARMLESS * self.decay.held_out_error:
            return self.decay
        if grown.stages[-1].horizon == max(STEPS_BY_HORIZON):
            return grown
        return self._repeat(grown, lambda trial: self._continue(trial, steps=60, pace=0.6), 3)

    def _choose_terms(self) -> Trial:
        edges = self._add_edges(self.decay)
        hidden = self._attempt(self.decay, Stage("principal units", 40, 1))
        if hidden.held_out_error < DECISIVE * edges.held_out_error:
            hidden = self._tune_hidden_penalty(hidden)
            return _better(hidden, self._add_edges(hidden), 1.0)
        if edges.held_out_error < DECISIVE * hidden.held_out_error:
            edges = self._repeat(edges, self._add_edges, 3)
            return _better(edges, self._add_hidden(edges), WORTHWHILE)
        # A close call is mostly luck, and lacking the right term costs more than a spare one.
        either = _better(edges, hidden, 1.0)
        return _better(either, self._add_hidden(edges), 1 / DECISIVE)

    def _add_hidden(self, parent: Trial) -> Trial:
        return self._continue(parent, adds="principal units", steps=40, pace=0.3)

    def _grow_horizon(self, best: Trial) -> Trial:
        """A longer horizon need only not hurt. A brief held-out block cannot show drift at all."""
        longest, tolerance = self.trainer.series.remaining.max(), HARMLESS
        if self.held_out.remaining.max() < longest / 2:
            tolerance = max(tolerance, 1 + 1 / len(self.held_out.starts))
        for horizon, steps in STEPS_BY_HORIZON.items():
            if longest >= horizon / 2:
                longer = self._continue(best, steps=steps, horizon=horizon, pace=0.6)
                if longer.held_out_error > tolerance * best.held_out_error:
                    break
                best = longer
        return best

    def _choose_paper(self) -> Trial:
        weights: tuple[float, ...] = PAPER_PRIOR_WEIGHTS
        if self.trainer.dataset.prior is None:
            weights = (0.0,)
        elif self.settings.prior_weight is not None:
            weights = (self.settings.prior_weight,)
        start = self._attempt(
            self.decay, Stage("free units", 120, 1, 1.0, weights[len(weights) // 2])
        )
        trials = [
            self._continue(start, steps=80, prior_weight=weight, pace=0.7) for weight in weights
        ]
        best = min(trials, key=lambda trial: trial.held_out_error)
        if best.held_out_error >= start.held_out_error:
            return start
        return self._repeat(best, lambda trial: self._continue(trial, steps=80, pace=0.7), 3)

    def _add_edges(self, parent: Trial) -> Trial:
        return self._continue(parent, adds="edges", steps=50)

    def _tune_hidden_penalty(self, start: Trial) -> Trial:
        for factor in (6.0, 1 / 6):
            trial = self._continue(start, hidden_penalty=factor * start.stages[-1].hidden_penalty)
            if trial.held_out_error < WORTHWHILE * start.held_out_error:
                return trial
        return start

    def _repeat(self, best: Trial, extend: Callable[[Trial], Trial], most: int) -> Trial:
        for _ in range(most):
            trial = extend(best)
            if trial.held_out_error >= WORTHWHILE * best.held_out_error:
                break
            best = trial
        return best

    def _continue(self, parent: Trial, **changes: object) -> Trial:
        return self._attempt(parent, _following(parent, **changes))

    def _attempt(self, parent: Trial, stage: Stage) -> Trial:
        if self.tried == len(self.trials):
            search = None
            if stage.adds == "edges":
                search = self.trainer.edge_search(parent.parameters)
                weight, penalty = search.best_settings(
                    self.held_out, self.settings.prior_weight, self.trainer.seed
                )
                stage = replace(stage, prior_weight=weight, edge_penalty=penalty)
            parameters, history = self.trainer.run(
                parent.parameters, stage, len(parent.stages), search
            )
            self.trials.append(
                Trial([*parent.stages, stage], parameters, self._judge(parameters), history)
            )
            self.on_trial()
        self.tried += 1
        return self.trials[self.tried - 1]

    @torch.no_grad()
    def _judge(self, parameters: Parameters) -> float:
        """Score held-out forecasts, with finer steps than training could have leaned on."""
        field, fineness = parameters.field(), 2 * parameters.fineness
        return float(forecast_error(field, self.held_out, self.judged, JUDGED_HORIZON, fineness))


def _following(parent: Trial, **changes: object) -> Stage:
    """Return the parent's last stage with these changes; by default it only trains on."""
    last = parent.stages[-1] if parent.stages else Stage("nothing", 0, 1)
    return replace(last, **{"adds": "nothing", "pace": 1.0} | changes)  # type: ignore[arg-type]


def _better(current: Trial, challenger: Trial, share: float) -> Trial:
    return challenger if challenger.held_out_error < share * current.held_out_error else current
