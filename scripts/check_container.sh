#!/bin/bash
# Build the image with buildah, without an image registry, and fit the example in it as a user
# with no name and no home. Run as root, with Python 3.11 and Debian's buildah and debootstrap.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
export BUILDAH_ISOLATION=chroot
buildah=(buildah --root "$scratch/store" --runroot "$scratch/run" --storage-driver vfs)

debootstrap --variant=minbase --include=python3,python3-venv,procps bookworm "$scratch/base" >/dev/null
base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$scratch/base" /
"${buildah[@]}" config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$base"
"${buildah[@]}" commit --quiet --rm "$base" localhost/base

python3 -m pip download --quiet --dest "$scratch/wheels" -c constraints.txt ".[jaspar,order]" setuptools
"${buildah[@]}" build --quiet --tag localhost/phoenix --volume "$scratch/wheels:/wheels:ro" \
    --build-arg BASE=localhost/base --build-arg PIP_NO_INDEX=1 --build-arg PIP_FIND_LINKS=/wheels .
"${buildah[@]}" images localhost/phoenix

container=$("${buildah[@]}" from localhost/phoenix)
"${buildah[@]}" run --user 54321:54321 --env HOME=/nonexistent "$container" -- bash -euc '
    id
    test ! -w /opt/phoenix/bin
    example=/opt/phoenix/test_data/simulated
    phoenix fit $example/expression.tsv --samples $example/samples.tsv --prior $example/prior.tsv \
        --report report.html
    phoenix evaluate expression.safetensors --truth $example/truth.tsv --plot evaluation.png
    cells=/opt/phoenix/test_data/branching
    phoenix fit $cells/cells.h5ad --prior $cells/prior.tsv --order-from cell_type=progenitor --dry-run'
echo "The example ran in the image."
