"""What the held-out data chose."""

from dataclasses import dataclass, replace

from phoenix_cli.core.parameters import Parameters
from phoenix_cli.fitting.stages import Stage
from phoenix_cli.fitting.state import Trial
from phoenix_cli.model import Settings


@dataclass(frozen=True)
class Recipe:
    stages: list[Stage]
    edge_stage: Stage | None  # the settings that edges are weighed with; None for the paper's model
    edge_gain: float  # the share of the held-out error that only direct edges could remove

    @classmethod
    def of(cls, best: Trial, tried: list[Trial]) -> "Recipe":
        """`tried` includes the field without regulation."""
        with_edges = [trial for trial in tried if trial.parameters.sources is not None]
        if not with_edges:
            return cls(best.stages, None, 0.0)
        edges = min(
            with_edges, key=lambda trial: (trial.parameters.has_hidden, trial.held_out_error)
        )
        otherwise = min(trial.held_out_error for trial in tried if trial.parameters.sources is None)
        gain = 1 - edges.held_out_error / max(otherwise, 1e-12)
        return cls(best.stages, edges.stages[-1], max(gain, 0.0))

    @classmethod
    def untuned(cls, settings: Settings, has_prior: bool) -> "Recipe":
        """Return cautious settings, for data too small to hold any out."""
        weight = 0.5 if settings.prior_weight is None else settings.prior_weight
        stage = Stage("edges", 80, 4, prior_weight=weight * has_prior, edge_penalty=20.0)
        if settings.kind == "paper":
            return cls([replace(stage, adds="free units", steps=200, horizon=1)], None, 0.0)
        return cls([stage], stage, 0.0)

    @property
    def steps(self) -> int:
        return max(1, sum(stage.steps for stage in self.stages))

    def summary(self, fitted: Parameters) -> dict[str, float]:
        last = self.stages[-1] if self.stages else Stage("nothing", 0, 1)
        chosen = {
            "direct_edges": 0 if fitted.sources is None else len(fitted.sources),
            "hidden_units": len(fitted.values["sums"]) if fitted.has_hidden else 0,
            "steps": sum(stage.steps for stage in self.stages),
            "horizon": last.horizon,
            "prior_weight": (self.edge_stage or last).prior_weight,
        }
        if fitted.has_hidden:
            chosen["hidden_penalty"] = last.hidden_penalty
        if self.edge_stage is not None:
            chosen |= {"edge_penalty": self.edge_stage.edge_penalty, "edge_gain": self.edge_gain}
        return chosen
