#!/usr/bin/env bash
# Install if needed, then train. Arguments are Hydra overrides; relative paths start at the caller's folder.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
"$project/scripts/setup.sh"
exec "$project/.venv/bin/python" -m pcdet_lite.train "$@"
