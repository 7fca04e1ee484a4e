"""Compiles C for the tests, with every warning an error."""

import ctypes
import shutil
import subprocess
import sys

import pytest

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O2"]


def compile_with(compiler, *arguments):
    if sys.platform == "win32" or shutil.which(compiler) is None:
        pytest.skip(f"needs {compiler} on Linux or macOS")
    done = subprocess.run([compiler, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def library(source, compiler="cc"):
    target = source.with_suffix(f".{compiler}.so")
    extra = ["-Wshadow", "-Wconversion", "-Wdouble-promotion", "-Wmissing-prototypes", "-Wvla"]
    compile_with(compiler, *STRICT, *extra, "-shared", "-fPIC", source, "-o", target, "-lm")
    return ctypes.CDLL(str(target))
