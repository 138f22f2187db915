#!/usr/bin/env bash
# Usage: wheel.sh PYTHON FOLDER   builds a wheel, and gives it the manylinux tag that it has earned.
set -euo pipefail

python=$1 folder=$2
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
root=$(dirname "${BASH_SOURCE[0]}")/..
# One at a time, since all builds of a checkout share build-wheel/.
flock "$root/pyproject.toml" "$python" -m pip wheel --quiet --no-deps --wheel-dir "$work" "$root"
PATH=$(dirname "$python"):$PATH "$python" -m auditwheel repair --wheel-dir "$folder" "$work"/*.whl
