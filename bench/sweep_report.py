"""Run the sweep and sum it up: ``python -m bench.sweep_report CASES SEED``.

One XLA flag makes JAX up to three times as fast on some loops of small steps, and slower on other
work. It holds for a whole process, so those cases run twice and the lower ratio counts.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
LOOPING = "adam or sgd or rprop or simulate"


def ratios(selection: str, flags: str, cases: str, seed: str) -> dict[str, float]:
    """Time the selected cases, and return how many times as fast as its best peer each is."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "times.json")
        command = [sys.executable, "-m", "pytest", str(Path(__file__).with_name("bench_sweep.py"))]
        command += ["-q", "-k", selection, "--sweep", cases, "--sweep-seed", seed]
        command += ["--benchmark-max-time", "0.3", "--benchmark-json", str(path)]
        subprocess.run(command, env=os.environ | {"XLA_FLAGS": flags}, check=True)
        results = json.loads(path.read_text())["benchmarks"]
    found = {}
    for result in results:
        seconds = {name: median(times) for name, times in result["extra_info"]["seconds"].items()}
        ours = seconds.pop("fastbp")
        found[result["param"]] = min(seconds.values()) / ours
    return found


def main(cases: str, seed: str) -> None:
    """Print a row for each kind of work, and then every case that is slower than its peer."""
    found = ratios("test_sweep", "", cases, seed)
    for case, ratio in ratios(LOOPING, WHOLE_LOOPS, cases, seed).items():
        found[case] = min(found[case], ratio)
    kinds = defaultdict(list)
    for case, ratio in found.items():
        kinds[case.split("-")[0]].append(ratio)
    print("| work | geometric mean | worst | slower |\n|---|---|---|---|")
    for kind, values in {**kinds, "all": list(found.values())}.items():
        slower = f"{sum(value < 1 for value in values)} of {len(values)}"
        print(f"| {kind} | {geometric_mean(values):.2f}x | {min(values):.2f}x | {slower} |")
    for case in sorted(found, key=found.__getitem__):
        if found[case] < 1:
            print(f"{found[case]:.2f}x {case}")


if __name__ == "__main__":
    main(*sys.argv[1:])
