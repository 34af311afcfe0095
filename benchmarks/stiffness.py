"""Is a second solver needed? Time a screen of knock-outs with it, and with torchdiffeq alone.

Run from the repository's root: python -m benchmarks.stiffness DATA_FOLDER
"""

import logging
import time
from unittest.mock import patch

import torch

import phoenix_cli
from benchmarks.commands import command_line, print_header, print_row
from benchmarks.public import arguments_of


def seconds(model: phoenix_cli.Model) -> float:
    started = time.perf_counter()
    phoenix_cli.perturb(model, model.regulator_names[:60], condition=model.conditions[0] or None)
    return time.perf_counter() - started


def main() -> None:
    asked = command_line(__doc__).parse_args()
    torch.set_num_threads(int(asked.threads))
    logging.disable(logging.WARNING)
    print_header("Data", "Fastest rate, per interval", "Seconds", "With torchdiffeq alone")
    for name in ("tcell", "mcf10a", "th17"):
        model = phoenix_cli.fit(**arguments_of(asked.data, name))
        with patch("phoenix_cli.ode.solver.needs_exponential_steps", return_value=False):
            explicit = seconds(model)
        print_row(f"`{name}`", float(model.dynamics.field.rate.max()), seconds(model), explicit)


if __name__ == "__main__":
    main()
