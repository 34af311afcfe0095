#!/bin/bash
# Run the examples of the README, the tutorials, and the pages on priors and Python, with `phoenix` from the PATH.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
ln -s "$root/test_data" "$scratch/test_data"
cd "$scratch"

blocks() { # language, page
    awk -v fence="\`\`\`$1" '$0 == fence { inside = 1; next } /^```/ { inside = 0 } inside' "$root/$2"
}

for page in README.md docs/tutorial-bulk.md docs/tutorial-single-cell.md docs/priors.md; do
    echo "== $page"
    # Installing and testing have been done already.
    blocks sh "$page" | sed -E '/pytest/d; s/.*pip install[^&]*&& //; s|\.venv/bin/||' >examples.sh
    bash -euo pipefail examples.sh
done
echo "== docs/python.md"
blocks python docs/python.md >examples.py
python examples.py
