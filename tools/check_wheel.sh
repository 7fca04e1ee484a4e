#!/bin/bash
# Builds the sdist, a wheel from it, repairs that, and runs it in a clean environment. For Linux.
# Usage: tools/check_wheel.sh [PYTHON [REQUIREMENT...]], such as: python3.10 numpy==1.26.0
# Needs build, auditwheel and patchelf. CC and FASTBP_OPENMP reach the build. KEEP names a folder
# to work in and keep.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=${KEEP:-$(mktemp -d)}
[ -n "${KEEP:-}" ] || trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

python -m build --sdist --outdir "$work/sdist" "$root" > /dev/null
"${1:-python}" -m venv "$work/env"
cd "$work"
env/bin/pip wheel -q --no-deps --no-cache-dir --wheel-dir built sdist/*.tar.gz
auditwheel repair --wheel-dir repaired built/*.whl
env/bin/pip install -q repaired/*.whl "${@:2}"
env/bin/python "$root/tools/smoke.py"
env/bin/pip install -q scikit-learn "${@:2}"
env/bin/python "$root/examples/quickstart.py"
