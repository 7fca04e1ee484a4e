#!/bin/bash
# Cross-compiles fastbp for aarch64 and runs tests under qemu-user. For Linux on x86-64.
# Usage: tools/check_aarch64.sh PYTHON [PYTEST ARGUMENT...], where PYTHON is an aarch64 CPython.
# Needs aarch64-linux-gnu-gcc, qemu-aarch64 and, for this machine's Python, Cython and NumPy.
set -euo pipefail
emulated=(qemu-aarch64 -L /usr/aarch64-linux-gnu "$(realpath "$1")")
shift
[ $# -gt 0 ] || set -- tests/test_passes.py tests/test_c_interface.py
cd "$(dirname "$0")/.."
build=$PWD/build/aarch64

version=$("${emulated[@]}" -c 'import sysconfig; print(sysconfig.get_python_version())')
[ -d "$build/site" ] || python -m pip install -q --target "$build/site" --only-binary :all: \
    --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    "Cython==$(python -c 'import Cython; print(Cython.__version__)')" \
    hypothesis mpmath numpy pytest scipy setuptools threadpoolctl tqdm

# Cython is slow under emulation, and its C is the same for every processor.
python setup.py -q --version > /dev/null
export PYTHONPATH=$build/lib:$build/site
CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
    "${emulated[@]}" setup.py -q build --build-base "$build" --build-lib "$build/lib"
"${emulated[@]}" "$build/site/bin/pytest" -q "$@"
