#!/usr/bin/env bash
# Install the built wheel outside the checkout, and have it run a task.
set -euo pipefail
scratch=$(mktemp -d)
wakeful() { env -i HOME="$scratch" PATH=/usr/bin:/bin "$scratch/venv/bin/wakeful" "$@"; }
trap 'wakeful host stop; rm -rf "$scratch"' EXIT

.venv/bin/python -m build --wheel --outdir "$scratch" >/dev/null
.venv/bin/python -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet "$scratch"/*.whl

cd "$scratch"
wakeful host start --port 0
wakeful task add hello --script 'echo "Hello from the wheel"' >/dev/null
wakeful task run-now hello --wait
