#!/usr/bin/env bash
# Install if needed, then lint, type-check and test. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
export PATH="$PWD/.venv/bin:$PATH"
unset PYTHONDONTWRITEBYTECODE # or each process that a test starts would compile the package again
ruff check .
ruff format --check .
lint-imports
mypy & # beside the tests, as it keeps only one core busy
types=$!
if [[ -z ${PCDET_TEST_BROWSER:-$(command -v chromium chromium-browser google-chrome || true)} ]]; then
    echo "There is no Chromium, so the tests of the report in a browser will skip." >&2
fi
pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal "$@"
wait "$types"
