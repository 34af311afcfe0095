"""What a figure says beyond its table: the conditions, the units, and a failed verdict."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from phoenix_cli.model import Model

# The fitted scale, a change on it, and the scale of the user's own file.
_UNITS = {
    "counts": ("log2 normalised counts", "log2 fold change", "Counts"),
    "linear": ("log2 expression", "log2 fold change", "Expression, as in the input"),
    "log": ("Log expression", "Change in log expression", "Log expression"),
    "centred": ("Relative expression", "Change in relative expression", "Relative expression"),
    "unit": ("Scaled expression", "Change in scaled expression", "Scaled expression"),
    "ct": ("40 - Ct", "Change in 40 - Ct (cycles)", "Ct (cycles)"),
}


@dataclass(frozen=True)
class Labels:
    about: str = ""  # the conditions, such as "stimulated, dose = 10" or "mutant against wild type"
    caveat: str | None = None  # a failed verdict, drawn as a banner
    time_unit: str | None = None
    fitted: str = "Expression"
    change: str = "Change in expression"
    given: str = "Expression"

    @classmethod
    def of(cls, model: "Model", caveat: str | None = None, about: str = "") -> "Labels":
        """Without `about`, a model of one condition names that one."""
        preparation = model.preparation
        only = model.conditions[0] if len(model.conditions) == 1 else ""
        units = _UNITS[preparation.transform.scale]
        return cls(about or only, caveat, preparation.time_unit, *units)

    @property
    def time(self) -> str:
        return f"Time ({self.time_unit or 'as in the input'})"

    def at(self, time: float) -> str:
        if time == float("inf"):
            return "steady state"
        return f"{time:.4g} {self.time_unit}" if self.time_unit else f"time {time:.4g}"
