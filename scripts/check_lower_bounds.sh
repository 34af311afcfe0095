#!/bin/bash
# Install the oldest release of each dependency that pyproject.toml allows, and run the tests.
# Usage: scripts/check_lower_bounds.sh [ARGUMENTS OF pytest]
# Needs Python 3.11. PyPI's torch takes 5 GB.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 - >"$scratch/lowest.txt" <<'PYTHON'
import re
import tomllib

with open("pyproject.toml", "rb") as file:
    for requirement in tomllib.load(file)["project"]["dependencies"]:
        name, version = re.match(r"([\w.-]+)>=([\d.]+)", requirement).groups()
        print(f"{name}=={version}")
PYTHON
cat "$scratch/lowest.txt"

python3 -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet -r "$scratch/lowest.txt" -e ".[test]"
"$scratch/venv/bin/phoenix" fit --help >/dev/null
# Old releases warn about one another, which is no fault of theirs or ours.
"$scratch/venv/bin/python" -m pytest -o filterwarnings=default -p no:cacheprovider "$@"
echo "The lower bounds work."
