#!/bin/bash
# Runs the tests under AddressSanitizer and UBSan, once on each instruction set. Needs GCC on Linux.
# Arguments go to pytest. FASTBP_ISA keeps it to one instruction set.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/build/sanitize

CC=gcc FASTBP_SANITIZE=address,undefined python setup.py -q build --build-base "$build" \
    --build-lib "$build/lib"

# The C++ library must load with the sanitizer, or a package that throws an exception aborts.
preload="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
# Python keeps objects until it exits, and some tests ask for more memory than there is.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
export UBSAN_OPTIONS=print_stacktrace=1
export PYTHONPATH=$build/lib

list='from fastbp._core import runtime; print(*runtime.supported_isas())'
isas=${FASTBP_ISA:-$(cd "$build" && LD_PRELOAD=$preload python -c "$list")}
status=0
for isa in $isas; do
    echo "== $isa"
    # Some tests try every instruction set themselves; this round keeps only its own.
    own="$isa or not (avx512 or avx2 or baseline)"
    # With file descriptors captured, a report would die with the process.
    FASTBP_ISA=$isa LD_PRELOAD=$preload pytest -q --capture=sys -k "$own" "$@" || status=$?
done
exit $status
