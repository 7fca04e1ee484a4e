#!/bin/bash
# Runs the tests under AddressSanitizer and UBSan, once on each instruction set, side by side.
# Needs GCC on Linux. Arguments go to pytest. FASTBP_ISA keeps it to one instruction set.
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
# The runs share the cores, so an idle thread must not spin.
export OMP_WAIT_POLICY=passive

list='from fastbp._core import runtime; print(*runtime.supported_isas())'
isas=${FASTBP_ISA:-$(cd "$build" && LD_PRELOAD=$preload python -c "$list")}
declare -A runs
# Background jobs ignore Ctrl-C, which some tests send themselves; in groups of their own they don't.
set -m
trap 'kill -- "${runs[@]/#/-}" 2> /dev/null; exit 130' INT TERM
for isa in $isas; do
    echo "Running on $isa, into $build/$isa.log"
    # Some tests try every instruction set themselves; this run keeps only its own.
    own="$isa or not (avx512 or avx2 or baseline)"
    # With file descriptors captured, a report would die with the process.
    FASTBP_ISA=$isa LD_PRELOAD=$preload pytest -q --capture=sys -p no:cacheprovider \
        --basetemp "$build/$isa" -k "$own" "$@" < /dev/null &> "$build/$isa.log" &
    runs[$isa]=$!
done
set +m
status=0
for isa in $isas; do
    wait "${runs[$isa]}" || status=$?
    echo "== $isa"
    cat "$build/$isa.log"
done
exit $status
