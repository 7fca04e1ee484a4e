import re
import shutil

import pytest
from helpers import ROOT, run_python

EXAMPLES = ROOT / "examples" / "backend"


def figures(script, folder):
    """The decimal numbers that a script prints."""
    code = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    return [float(x) for x in re.findall(r"-?\d+\.\d+", run_python(code, cwd=folder).stdout)]


def test_numba_inside_an_ode(tmp_path):
    pytest.importorskip("numba")
    learnt, true = figures(EXAMPLES / "numba_ode.py", tmp_path)
    assert learnt == pytest.approx(true, abs=2e-3)


def test_cython_inside_an_ode(tmp_path):
    pytest.importorskip("Cython")
    shutil.copytree(EXAMPLES / "cython_ode", tmp_path, dirs_exist_ok=True)
    build = "import runpy, sys; sys.argv[1:] = 'build_ext', '-i'; runpy.run_path('setup.py')"
    run_python(build, cwd=tmp_path, CFLAGS="-O0")
    learnt, true = figures(tmp_path / "run.py", tmp_path)
    assert learnt == pytest.approx(true, abs=2e-3)


def test_scipy_minimises(tmp_path):
    error, least_slope = figures(EXAMPLES / "scipy_minimize.py", tmp_path)
    assert error < 0.12
    assert least_slope >= 0


def test_pytorch_differentiates(tmp_path):
    pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")
    (share,) = figures(EXAMPLES / "torch_function.py", tmp_path)
    assert share == pytest.approx(0.9, abs=0.03)


def test_a_missing_library_names_its_extra(tmp_path):
    code = """
        import sys, fastbp, pytest
        sys.modules.update(dict.fromkeys(["distributed", "matplotlib", "onnx", "sklearn", "torch"]))
        net = fastbp.Network([1, 1])
        for extra, use in {
            "dask": lambda: fastbp.dask.train(net, [0], [0]),
            "onnx": lambda: fastbp.export.to_onnx(net, "net.onnx"),
            "plot": lambda: fastbp.plot,
            "sklearn": lambda: fastbp.sklearn,
            "torch": lambda: fastbp.convert.to_torch(net),
        }.items():
            with pytest.raises(ImportError) as caught:
                use()
            print(f'pip install "fastbp[{extra}]"' in str(caught.value))
    """
    assert run_python(code, cwd=tmp_path).stdout.split() == ["True"] * 5


def test_adapters_import_their_library_only_when_used(tmp_path):
    code = """
        import sys, fastbp
        fastbp.convert, fastbp.dask, fastbp.export.to_c(fastbp.Network([1, 1]), "net.c")
        print({"dask", "distributed", "onnx", "sklearn", "torch"} & sys.modules.keys())
    """
    assert run_python(code, cwd=tmp_path).stdout == "set()\n"
