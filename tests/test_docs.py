"""The code in the README and the docs runs, and every public name is documented."""

import inspect
import re
import runpy
import sys

import matplotlib.pyplot as plt
import pytest
from helpers import ROOT

import fastbp

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
ADAPTERS = ["convert", "dask", "export", "plot", "sklearn"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_on_each_page_runs(page):
    namespace = {"__name__": "__main__"}
    for block in CODE.findall(page.read_text("utf-8")):
        if re.search(r"^import torch", block, re.MULTILINE):
            pytest.importorskip("torch")
        exec(compile(block, page.name, "exec"), namespace)
    assert any(name != "__builtins__" for name in namespace)


@pytest.mark.parametrize(
    ("script", "arguments", "printed"),
    [("quickstart", [], "held-out RMSE  5"), ("compare_methods", ["0.01"], "lowest loss")],
)
def test_examples(monkeypatch, capsys, script, arguments, printed):
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out


def test_every_public_name_has_a_docstring():
    modules = [fastbp, *(getattr(fastbp, name) for name in ADAPTERS)]
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    for name, kind in list(public.items()):
        for member, value in inspect.getmembers(kind) if inspect.isclass(kind) else ():
            if not member.startswith("_") and (callable(value) or isinstance(value, property)):
                public[f"{name}.{member}"] = value
    assert [name for name, value in public.items() if not inspect.getdoc(value)] == []
