#!/usr/bin/env bash
# Install the committed tree as a wheel, an sdist and a git URL, each into a clean environment outside the checkout,
# and use it there. Then run the tests with the lowest version of each dependency that pyproject.toml allows.
#
# Usage: scripts/check_install.sh [DWI SEGMENTATION]    With these two, each installation also runs that scan.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
scan=${1:+$(realpath "$1")} segmentation=${2:+$(realpath "$2")}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone -q "$repo" source
python3 -m venv tools && tools/bin/pip install -q build && tools/bin/python -m build -o dist source >/dev/null

use() {
    python3 -m venv "$1" && "$1/bin/pip" install -q "$2"
    "$1/bin/neuroparc" -q demo -o "$1/demo" >/dev/null
    { echo name; seq 11101 11175; } >destrieux.tsv
    "$1/bin/neuroparc" -q simulate --subjects 1 --targets 75 -o "$1/one" >/dev/null
    "$1/bin/neuroparc" -q label --profiles "$1/one/sub-01/hq.nii.gz" --seed "$1/one/sub-01/seed.nii.gz" \
        --targets destrieux.tsv --zones destrieux -o "$1/zones" >/dev/null
    [ -z "$scan" ] || "$1/bin/neuroparc" -q run "$scan" --segmentation "$segmentation" -o "$1/run"
    echo "$1: the commands work"
}
use wheel dist/*.whl
use sdist dist/*.tar.gz
use git "git+file://$work/source"

grep -oE '"[a-z0-9-]+>=[0-9.]+"' source/pyproject.toml | tr -d '"' | sed 's/>=/==/; s/$/.*/' | grep -v hatchling >floors.txt
python3 -m venv floors && floors/bin/pip install -q -r floors.txt -e "./source[test]"
cd source && ../floors/bin/pytest -q -n auto
