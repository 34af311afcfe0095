"""The script that writes test_data/ stays in step with the simulator."""

import runpy
import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "test_data"


def written(folder):
    return {path.relative_to(folder) for path in folder.glob("*/*") if "__" not in path.parent.name}


def test_the_script_writes_every_example_file(tmp_path):
    runpy.run_path(str(shutil.copy(EXAMPLES / "make.py", tmp_path)), run_name="__main__")
    assert written(tmp_path) == written(EXAMPLES)
