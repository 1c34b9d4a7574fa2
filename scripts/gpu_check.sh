#!/usr/bin/env bash
# Check and time everything on this machine's GPU in under ten minutes, and write one Markdown report.
# It needs no dataset and no network, once scripts/setup.sh has run. --help lists the options.
set -euo pipefail
cd "$(dirname "$0")/.."
exec .venv/bin/python -m scripts.gpu_check "$@"
