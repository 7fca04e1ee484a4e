"""What ``import fastbp`` adds to NumPy's import, in a fresh interpreter."""

import subprocess
import sys
from functools import partial

from bench.jobs import Job

SCRIPT = """
import time, numpy
start = time.perf_counter()
import fastbp
print(time.perf_counter() - start)
"""


def test_import(compare, tmp_path):
    run = partial(subprocess.check_output, [sys.executable, "-c", SCRIPT], cwd=tmp_path)
    compare(Job(run, cost=lambda _, printed: float(printed)), limit=0.030)
