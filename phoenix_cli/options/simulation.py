"""The options of `simulate`, each with the designs that take it."""

import math
from collections.abc import Iterable
from dataclasses import fields
from typing import Literal, get_args

from phoenix_cli.errors import InputError
from phoenix_cli.options.commands import SeedOption
from phoenix_cli.options.declaration import Declaration, Panel, Source, flag_of

DesignName = Literal["random-starts", "two-arms", "laboratory", "branching", "screen", "drivers"]
RANDOM_STARTS, TWO_ARMS, LABORATORY, BRANCHING, SCREEN, DRIVERS = get_args(DesignName)
_WITH_KINETICS = TWO_ARMS, LABORATORY, BRANCHING, SCREEN

_ALL, _SOME = Panel("Every design"), Panel("Several designs")
_STARTS = Panel("Design random-starts", designs=(RANDOM_STARTS,))
_BRANCHING = Panel("Design branching", designs=(BRANCHING,))
_DRIVERS = Panel("Design drivers", designs=(DRIVERS,))


def _numbers(text: str) -> list[float]:
    """Read `--times 1,2,5`, where there is no model to give them a unit."""
    try:
        times = [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        times = []
    if not times or not all(map(math.isfinite, times)):
        raise InputError(
            f"--times is '{text}'. Give numbers without units, separated by commas, such as 1,2,5."
        )
    return times


class SimulateOptions(SeedOption):
    design: DesignName = _ALL.option(
        "NAME",
        "random-starts; two-arms (a control and a stimulus); laboratory (doses, two stimuli and "
        "mutants); branching (single cells that choose a fate); screen (Perturb-seq at one time); "
        "or drivers (treated against control, with hundreds of listed regulators, of which few "
        "act).",
        RANDOM_STARTS,
        typed_as=str,
    )
    genes: int | None = _ALL.option(
        "N", "Default: 100 from random starts, 400 in cells, 4000 in drivers, else 800.", least=2
    )
    times: Iterable[float] | None = _SOME.text(
        "T,T,...",
        "Times to sample: hours for cultures, days for cells.",
        parse=_numbers,
        designs=(RANDOM_STARTS, TWO_ARMS, LABORATORY, BRANCHING),
    )
    prior_noise: float | None = _SOME.option(
        "FRACTION",
        "Share of the prior that is wrong. Default: 0 from random starts, else 0.5.",
        designs=(RANDOM_STARTS, *_WITH_KINETICS),
    )
    prior_coverage: float | None = _SOME.option(
        "FRACTION", "Share of the true edges in the prior. Default: 0.6.", designs=_WITH_KINETICS
    )
    signed_prior: bool = _SOME.option(None, "Give the prior signs.", False, designs=_WITH_KINETICS)
    regulators: int | None = _SOME.option(
        "N", "Default: about one for every 20 genes.", least=2, designs=(*_WITH_KINETICS, DRIVERS)
    )
    kinetics: str | None = _SOME.option(
        "NAME",
        "How regulators combine: hill (default), logistic or additive.",
        designs=_WITH_KINETICS,
    )
    replicates: int | None = _SOME.option(
        "N",
        "Cultures in each arm. Default: 3.",
        least=1,
        designs=(TWO_ARMS, LABORATORY, SCREEN, DRIVERS),
    )
    mutants: int | None = _SOME.option(
        "N",
        "Knock-outs. Default: up to 8 in laboratory, 24 in screen, else 0.",
        least=0,
        designs=(LABORATORY, BRANCHING, SCREEN),
    )
    cells: int | None = _SOME.option(
        "N",
        "Default: 3600 over all days of branching, 6000 in screen.",
        least=1,
        designs=(BRANCHING, SCREEN),
    )
    network: Source | None = _STARTS.file(
        "EDGES", "Your own network: source, target, and optionally weight, ec50 and hill."
    )
    rules: Source | None = _STARTS.file(
        "FILE", "Columns target and rule, such as !A | (B & C). Default: random rules."
    )
    trajectories: int | None = _STARTS.option("N", "Random starts. Default: 160.", least=1)
    initial: Source | None = _STARTS.file(
        "EXPR", "Start a trajectory from each sample of this table instead."
    )
    noise: float | None = _STARTS.option("SD", "Gaussian noise on each value. Default: 0.", least=0)
    fates: int | None = _BRANCHING.option("N", "2 to 6. Default: 3.", least=2)
    growth: float | None = _BRANCHING.option(
        "RATE", "How much faster the last fate grows than the first, per day."
    )
    donors: int | None = _BRANCHING.option("N", "Default: 1.", least=1)
    velocity_noise: float | None = _BRANCHING.option(
        "RATIO", "Add a layer of velocities, with this ratio of noise to signal.", least=0
    )
    drivers: int | None = _DRIVERS.option(
        "1|2", "A second is switched off. Default: 1.", least=1, most=2
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for each in fields(self):
            designs = each.metadata[Declaration].designs
            if each.name in self.given() and designs and self.design not in designs:
                raise InputError(
                    f"{flag_of(each)} is for --design {' or '.join(designs)}, not {self.design}."
                )
        if self.genes is not None and self.network is not None:
            raise InputError("--genes draws a random network, and --network gives one. Choose one.")
        if self.rules is not None and self.network is None:
            raise InputError("--rules needs the --network that they belong to.")
        if self.initial is not None and self.trajectories is not None:
            raise InputError(
                "Each sample of --initial starts a trajectory, so drop --trajectories."
            )
