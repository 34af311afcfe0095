"""Format 3: the records in a model file, with their fields in the order in which they are written.

To store something new, add its line here and give the field a default in its class, which files
from before then take. To rename, remove or redefine a field, raise FORMAT_VERSION and add a step to
`migrations`. A test fails while this table and the classes disagree.
"""

from dataclasses import dataclass
from typing import Any

from numpy import ndarray

from phoenix_cli.core.field import Field
from phoenix_cli.core.sparse import Sparse
from phoenix_cli.core.terms.activity import Activity
from phoenix_cli.core.terms.direct import Direct
from phoenix_cli.core.terms.hidden import Hidden
from phoenix_cli.core.terms.landscape import Landscape, Metacells
from phoenix_cli.core.terms.saturation import Saturation
from phoenix_cli.data.dataset import Preparation, Series
from phoenix_cli.data.experiment import Perturbation
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.data.values.depth import DepthReference
from phoenix_cli.data.values.scaling import Scaling
from phoenix_cli.data.values.transform import Transform
from phoenix_cli.design.arms import Arm
from phoenix_cli.design.course import Course, DoseCurve
from phoenix_cli.dynamics.dynamics import Dynamics, Shift, StartReading
from phoenix_cli.dynamics.profiles import ListedEffects, Profiles, Readout, Replicated
from phoenix_cli.dynamics.spread import Spread
from phoenix_cli.intervals import Intervals
from phoenix_cli.model import CurvePoint, Member, Model, Settings
from phoenix_cli.scoring.evidence import Evidence, Regulons
from phoenix_cli.scoring.regulons import Coexpression
from phoenix_cli.stacking import Unseen
from phoenix_cli.verdict import FoldScores, Gain, Validation

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Checkpoint:
    origin: dict[str, str]  # a fingerprint of each thing that the fit depends on
    finished: Model | None  # the fits that are done


RECORDS: dict[type, dict[str, Any]] = {
    Checkpoint: {"origin": dict[str, str], "finished": Model | None},
    Model: {
        "genes": tuple[str, ...],
        "unmeasured": tuple[str, ...],
        "regulators": ndarray,
        "conditions": tuple[str, ...],
        "arms": tuple[Arm, ...],
        "dynamics": Dynamics,
        "evidence": Evidence | None,
        "scaling": Scaling,
        "time_span": float,
        "prior": Prior | None,
        "preparation": Preparation,
        "settings": Settings,
        "chosen": dict[str, float],
        "folds": int,
        "members_leave_out": str,
        "members": list[Member],
        "prior_p_value": float | None,
        "validation": Validation | None,
        "intervals": Intervals | None,
        "profiles": Profiles | None,
        "readout": Readout | None,
        "curve": list[CurvePoint],
    },
    Settings: {"kind": str, "prior_weight": float | None, "members": int, "seed": int},
    Member: {
        "number": int,
        "dynamics": Dynamics,
        "top_edges": ndarray,
        "scores": FoldScores | None,
    },
    CurvePoint: {"stage": str, "step": int, "training_mse": float, "held_out_mse": float | None},
    Preparation: {
        "replication": str,
        "condition": str | None,
        "notes": list[str],
        "checksums": dict[str, str],
        "transform": Transform,
        "dropped": dict[str, list[str]],
        "aliases": dict[str, list[str]],
        "design": list[Series],
        "conditions": list[str],
        "time_unit": str | None,
        "prior_unsigned": bool,
        "layer": str | None,
        "bins": int,
        "inputs": list[str],
        "factors": list[str],
        "control": str | None,
        "start": str | None,
        "prior_inferred": bool,
        "input_units": dict[str, str],
        "perturbation_mode": str | None,
        "pooled": bool,
        "pseudotime": bool,
        "regressed_out": str | None,
    },
    Series: {"condition": str, "label": str, "times": list[float], "counts": list[int]},
    Transform: {
        "scale": str,
        "pseudocount": float,
        "zero": float | None,
        "reference": DepthReference | None,
    },
    DepthReference: {
        "genes": tuple[str, ...],
        "levels": ndarray,
        "deviation": float,
        "by_totals": bool,
    },
    Scaling: {
        "means": ndarray,
        "spread": float,
        "lowest": ndarray,
        "highest": ndarray,
        "time_unit": float,
    },
    Prior: {"sources": ndarray, "targets": ndarray, "weights": ndarray, "signs": ndarray},
    Arm: {
        "condition": int,
        "perturbations": tuple[Perturbation, ...],
        "schedule": tuple[tuple[float, tuple[float, ...]], ...],
    },
    Perturbation: {"regulator": int, "mode": str},
    Course: {
        "knots": tuple[float, ...],
        "steady": bool,
        "dose_curves": tuple[DoseCurve, ...],
        "own_effect": tuple[int, ...],
        "own_start": tuple[int, ...],
        "undosed": tuple[tuple[int, int], ...],
    },
    DoseCurve: {"input": int, "baseline": float, "half": float, "gain": float, "condition": int},
    Dynamics: {
        "field": Field,
        "course": Course,
        "shifts": tuple[Shift, ...],
        "spread": Spread | None,
        "starts": ndarray | None,
        "start_of_arm": tuple[int, ...],
        "reading": StartReading | None,
        "ranges": ndarray | None,
    },
    Shift: {"arm": Arm, "times": tuple[float, ...]},
    Spread: {
        "treatments": tuple[Arm, ...],
        "onsets": ndarray,
        "of_regulators": ndarray,
        "of_treatments": ndarray,
        "carried": ndarray | None,
        "weights": ndarray,
    },
    StartReading: {"lasting": ndarray, "fading": ndarray, "usual": ndarray, "drift": float},
    Field: {
        "rate": ndarray,
        "baseline": ndarray,
        "responses": ndarray,
        "activity": Activity | None,
        "direct": Direct | None,
        "hidden": Hidden | None,
        "landscape": Landscape | None,
        "saturation": Saturation | None,
    },
    Saturation: {"level": ndarray, "height": ndarray, "steepness": ndarray, "midpoint": ndarray},
    Landscape: {
        "projection": ndarray,
        "region_weight": ndarray,
        "activity_weight": ndarray,
        "region_level": ndarray,
        "priming": ndarray,
        "output_weight": ndarray,
        "responses": ndarray,
        "bias_weight": ndarray,
        "growth": ndarray,
        "metacells": Metacells,
    },
    Metacells: {
        "centres": ndarray,
        "log_sizes": ndarray,
        "means": ndarray,
        "states": ndarray,
        "ages": ndarray,
        "lasting": ndarray,
    },
    Activity: {
        "genes": ndarray,
        "mrna": ndarray,
        "lagged": ndarray,
        "level": ndarray,
        "responses": ndarray,
        "floor": ndarray,
        "ceiling": ndarray,
        "remains": ndarray,
    },
    Direct: {
        "gains": Sparse,
        "powers": Sparse,
        "lowest": ndarray,
        "highest": ndarray,
        "scale": ndarray,
    },
    Hidden: {"sum_weight": ndarray, "product_weight": ndarray, "output_weight": ndarray},
    Sparse: {"offsets": ndarray, "columns": ndarray, "values": ndarray},
    Evidence: {
        "pairs": ndarray,
        "log_odds": ndarray,
        "support": ndarray,
        "otherwise": float,
        "regulons": Regulons | None,
        "calibrated": bool,
        "agreement": float | None,
        "variances": ndarray | None,
    },
    Regulons: {
        "coexpression": Coexpression,
        "coefficients": ndarray,
        "cap": float,
        "weight": float,
    },
    Coexpression: {"embedding": ndarray, "neighbours": ndarray, "closeness": ndarray},
    Validation: {
        "mse": float | None,
        "no_change_mse": float | None,
        "gene_mean_mse": float | None,
        "decay_mse": float | None,
        "beats_baselines": bool,
        "held_out": str,
        "intervals": int,
        "time_mean_mse": float | None,
        "regulation_supported": bool | None,
        "perturbations_supported": bool | None,
        "beats_simple_baselines": bool | None,
        "prior_p_value": float | None,
        "wiring_p_value": float | None,
        "perturbation_r": float | None,
        "others_mean_r": float | None,
        "prior_r": float | None,
    },
    FoldScores: {
        "intervals": int,
        "cultures": int,
        "values": float,
        "error": float,
        "gains": tuple[Gain, ...],
        "wiring": Gain | None,
        "perturbations": tuple[Unseen, ...],
        "gene_errors": ndarray,
        "gene_counts": ndarray,
    },
    Unseen: {"covariances": ndarray, "treatments": tuple[int, ...], "mode": int},
    Gain: {"size": float, "variance": float, "of": float},
    Intervals: {
        "noise": ndarray,
        "members": float,
        "members_for_change": float,
        "relative": float,
        "residuals": ndarray,
        "scales": ndarray,
    },
    Profiles: {
        "arm": ndarray,
        "times": ndarray,
        "sizes": ndarray,
        "activities": ndarray,
        "errors": ndarray,
        "sign_sources": ndarray,
        "genes": Replicated | None,
        "regulators": Replicated | None,
        "serves": ndarray | None,
        "populations": ndarray | None,
        "mrna": ndarray | None,
    },
    Replicated: {
        "means": ndarray,
        "trend": ndarray,
        "variances": ndarray,
        "freedoms": ndarray,
        "batches": ndarray,
    },
    Readout: {
        "gene_levels": ndarray,
        "gene_variances": ndarray,
        "hidden_means": ndarray,
        "hidden_variances": ndarray,
        "regulons": ListedEffects | None,
    },
    ListedEffects: {"genes": ndarray, "slopes": Sparse, "levels": ndarray, "variance": float},
}
