#!/usr/bin/env bash
# Make .venv and install pcdet-lite into it, editable. Does nothing when the build's inputs are unchanged.
set -euo pipefail
cd "$(dirname "$0")/.."

stamp=.venv/.installed
wanted=$(cat scripts/setup.sh pyproject.toml CMakeLists.txt ops/cpu/* ops/common/* | cksum)
[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit 0

echo "Installing pcdet-lite into .venv" >&2
[[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
# A torch that the user put into .venv stays.
compgen -G ".venv/lib/python*/site-packages/torch-*" >/dev/null || .venv/bin/pip install --quiet torch==2.13.0
.venv/bin/pip install --quiet scikit-build-core nanobind cmake ninja
PATH="$PWD/.venv/bin:$PATH" pip install --quiet --no-build-isolation --config-settings=build-dir=build --editable ".[dev]"
echo "$wanted" >"$stamp"
