"""Learn gene regulatory dynamics from a time course and a prior network."""

from importlib import import_module
from typing import Any

from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.version import __version__

# Loaded on first use, so that `phoenix --help` imports neither torch nor pandas.
_MODULE_OF = {
    "Model": "model",
    "activity": "api.activity",
    "annotate": "api.annotate",
    "perturb": "api.perturb",
    "diff_genes": "api.diff_grn",
    "evaluate_knockouts": "api.evaluate_knockouts",
    "evaluate_forecast": "api.evaluate_forecast",
    "evaluate_network": "api.evaluate_network",
    "extract_grn": "api.extract_grn",
    "fit": "api.fit",
    "fit_metrics": "report.answers",
    "merge": "api.merge",
    "predict": "api.predict",
    "prior": "api.prior",
    "simulate": "api.simulate",
    "build_report": "api.report",
    "diff_edges": "api.diff_grn",
    "diff_grn": "api.diff_grn",
    "influence": "api.influence",
    "pathways": "api.pathways",
    "load_model": "io.model_file",
    "save_model": "io.model_file",
}

__all__ = ["InputError", "PhoenixError", "__version__"]
__all__ += list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
