#!/usr/bin/env bash
# pack-wheels.sh BUILD DIR
# Puts both wheels in DIR, from a build folder that has the target gpureduce-engine.
set -euo pipefail

root=$(dirname "${BASH_SOURCE[0]}")/..
# From copies, since setuptools leaves its files beside the sources.
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cp -r "$root/client/python" "$stage/client"
mkdir "$stage/engine"
cp -r "$root/local/python/pyproject.toml" "$1/python/gpureduce_engine" "$stage/engine"
python3 -m pip wheel --quiet --no-deps --no-index --no-build-isolation --wheel-dir "$2" \
  "$stage/client" "$stage/engine"
du -h "$2"/gpureduce*.whl
