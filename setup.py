"""Builds the kernels once for each instruction set and dtype, then the Cython core."""

import os
import platform
import sys
import sysconfig
import tempfile
from glob import glob
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError
from setuptools.modified import newer_group

# A user's CFLAGS replaces Python's own, so the optimisation level is named here.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fvisibility=hidden"]
LINK_FLAGS = []
if sanitizers := os.environ.get("FASTBP_SANITIZE"):
    LINK_FLAGS += [f"-fsanitize={sanitizers}"]
    FLAGS += [*LINK_FLAGS, "-O2", "-g1", "-fno-wrapv", "-fno-sanitize-recover=all"]
if sys.platform == "win32":
    # MinGW's GCC does not align the stack for AVX, and its run-time DLLs are not on users' paths.
    FLAGS += ["-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"]
    LINK_FLAGS += ["-static"]
# Python's flags include -fwrapv, which keeps the compiler from simplifying the kernels' loops.
KERNEL_FLAGS = [*FLAGS, "-std=gnu11", "-ffp-contract=fast", "-fno-wrapv"]
TARGET = sysconfig.get_platform()
if sys.platform == "darwin":
    # A universal Python would build for two processors at once, but their kernels differ.
    TARGET = os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if TARGET.endswith(("x86_64", "amd64")):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"]
HEADERS = sorted(glob("csrc/*.h"))
INTERFACES = ["csrc/kernels.h", "fastbp/include/fastbp.h"]
RUNTIME = "fastbp._core.runtime"


class BuildKernels(build_ext):
    """Links the kernels and OpenMP into the runtime extension, through which the others call."""

    def finalize_options(self) -> None:
        super().finalize_options()
        if sys.platform == "win32":  # MSVC has no vector extensions
            self.compiler = self.compiler or "mingw32"

    def build_extensions(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        stale = newer_group([*ext.sources, *ext.depends], self.get_ext_fullpath(ext.name), "newer")
        if ext.name == RUNTIME and (stale or self.force):
            openmp = self.openmp_flags()
            ext.extra_objects = self.compile_kernels()
            ext.extra_compile_args = [*FLAGS, *openmp]
            ext.extra_link_args = [*LINK_FLAGS, *openmp]
        super().build_extension(ext)

    def compile_kernels(self) -> list[str]:
        objects = []
        for isa, flags in INSTRUCTION_SETS.items():
            for itemsize in ("4", "8"):
                table = f"fbp_{isa}_{itemsize}"
                macros = {"FBP_ISA": isa, "FBP_ITEMSIZE": itemsize, "FBP_TABLE": table}
                objects += self.compiler.compile(
                    ["csrc/kernels.c"],
                    output_dir=os.path.join(self.build_temp, table),
                    macros=[*macros.items(), (f"FBP_{isa.upper()}", None)],
                    extra_postargs=[*KERNEL_FLAGS, *flags],
                )
        return objects

    def openmp_flags(self) -> list[str]:
        """Apple's Clang has no OpenMP, and FASTBP_OPENMP=0 does without it."""
        if os.environ.get("FASTBP_OPENMP") == "0":
            return []
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                print("fastbp: no OpenMP here; building for one thread.", file=sys.stderr)
                return []
        return ["-fopenmp"]


def extension(source: Path) -> Extension:
    name = f"fastbp._core.{source.stem}"
    runtime = name == RUNTIME
    return Extension(
        name,
        [source.as_posix(), *(["csrc/dispatch.c", "csrc/parallel.c"] if runtime else [])],
        include_dirs=["csrc", "fastbp/include", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        depends=[*HEADERS, "csrc/kernels.c"] if runtime else INTERFACES,
        extra_compile_args=FLAGS,
        extra_link_args=LINK_FLAGS,
    )


setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("fastbp/_core").glob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "cdivision": True},
    ),
)
