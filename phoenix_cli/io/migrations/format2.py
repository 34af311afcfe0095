"""Format 2, of release 0.2.0: a spillover by kind of perturbation, and intervals set by hand."""

from typing import Any

import numpy as np

Record = dict[str, Any]

MODES = ("ko", "kd", "oe")


def upgraded(old: Record) -> Record:
    new = {name: value for name, value in old.items() if name not in ("margins", "curve")}
    return new | {
        "preparation": _preparation(old["preparation"]),
        "dynamics": _dynamics(old["dynamics"]),
        "profiles": old.get("profiles") and _profiles(old["profiles"]),
        "members": [_fold_model(member) for member in old["members"]],
        "intervals": old["margins"] and _intervals(old["margins"]),
    }


def _fold_model(old: Record) -> Record:
    dynamics = _dynamics(old["dynamics"])
    return old | {"dynamics": dynamics, "scores": old.get("scores") and _scores(old["scores"])}


def _preparation(old: Record) -> Record:
    """Cells at more than 16 times were binned, as a pseudotime."""
    times = {time for series in old["design"] for time in series["times"]}
    return old | {"pseudotime": old["replication"] == "cells" and len(times) > 16}


def _dynamics(old: Record) -> Record:
    new = _renamed(old, course="time_basis", reading="shrinkage", spillover="propagation")
    if spillover := old.get("spillover"):
        new["propagation"] = _propagation(spillover, old["course"]["own_effect"])
    return new


def _propagation(old: Record, own_effect: list[int]) -> Record:
    """Each kind had its own feature, ahead of the latent factors, and a scale for the loadings."""

    def treatment(arm: Record) -> str:
        return repr((arm["condition"] if arm["condition"] in own_effect else -1, arm["schedule"]))

    kinds, loadings = old["kinds"], old["loadings"]
    examples = {treatment(kind["example"]): kind["example"] for kind in kinds}
    shape, width = (len(examples) + 1, len(MODES)), len(kinds) + loadings.shape[1]
    of_regulators = np.zeros((len(loadings), 2, width), np.float32)
    of_regulators[:, 1, len(kinds) :] = loadings
    of_treatments, weights = np.zeros((*shape, 2, width), np.float32), np.zeros((*shape, 5))
    onsets = np.full(shape, kinds[0]["time"])
    weights[..., 0] = old["reach"]
    for column, kind in enumerate(kinds):
        mode = kind["example"]["perturbations"][0]["mode"]
        place = list(examples).index(treatment(kind["example"])), MODES.index(mode)
        onsets[place], of_treatments[*place, 0, column] = kind["time"], 1
        covariation = kind["covariation"] * (-1 if mode == "oe" else 1)
        weights[*place, 2:4] = old["strength"] * covariation, old["strength"]
    return {
        "treatments": list(examples.values()),
        "onsets": onsets,
        "of_regulators": of_regulators,
        "of_treatments": of_treatments,
        "weights": weights,
    }


def _scores(old: Record) -> Record:
    """A perturbation's rows were the edges, the spillover, the measured change and the others'."""
    rows, perturbations = np.eye(9, dtype=np.float32)[:, [0, 3, 5, 6]], []
    for each in old["perturbations"]:
        mode = MODES.index("ko" if each["complete"] else "kd")
        covariances = (rows @ each["covariances"] @ rows.T)[None]
        perturbations.append({"covariances": covariances, "treatments": [-1], "mode": mode})
    return old | {"perturbations": perturbations, "cultures": old["intervals"]}


def _intervals(old: Record) -> Record:
    """Where doubts widened a change, the held-out error now stands for the residual variance."""
    return {
        "noise": old["genes"],
        "members": old["members"],
        "members_for_change": old["members_for_change"],
        "relative": old["relative"],
        "residuals": old["genes"],
        "scales": np.full(len(MODES), old.get("doubts", 0.0)),
    }


def _profiles(old: Record) -> Record:
    replicated = [name for name in ("genes", "regulators") if old[name]]
    return old | {name: _renamed(old[name], freedoms="degrees_of_freedom") for name in replicated}


def _renamed(old: Record, **names: str) -> Record:
    return {names.get(name, name): value for name, value in old.items()}
