import ctypes
import subprocess

import numpy as np
import pytest
from compilers import STRICT, compile_with, library
from feedback import MODELS as FEEDBACK_MODELS
from feedback import random_model
from helpers import assert_close, tolerance_for
from portable import AWKWARD_NAMES, MODELS, far_from_zero, model_and_rows, outputs

import fastbp
from fastbp.export._c_templates import ACTIVATIONS

# Each compiler sees each dtype on half of the models.
BUILDS = [("gcc", "float64"), ("clang", "float32"), ("gcc", "float32"), ("clang", "float64")]


def builds_of(names):
    return [(name, *BUILDS[(2 * k + j) % 4]) for k, name in enumerate(names) for j in range(2)]


def compiled(model, folder, compiler="cc", **options):
    fastbp.export.to_c(model, folder / "net.c", **options)
    return library(folder / "net.c", compiler)


def predictions(built, X, n_outputs, dtype):
    X, result = np.array(X, dtype), np.zeros((len(X), n_outputs), dtype)
    for x, y in zip(X, result, strict=True):
        built.net_predict(x.ctypes, y.ctypes)
    return result


class Stepper:
    def __init__(self, built, model, u, y, dtype="float64"):
        self.built, self.dtype, self.n_outputs = built, dtype, model.n_outputs
        self.state = np.zeros(max(1, len(model.state_layout)), dtype)
        rows = self.pointer(u), self.pointer(y), ctypes.c_long(len(y))
        self.status = built.net_start(self.state.ctypes, *rows)

    def pointer(self, values):
        return None if values is None else np.array(values, self.dtype).ctypes

    def step(self, u, y=None):
        result = np.zeros(self.n_outputs, self.dtype)
        self.built.net_step(self.state.ctypes, self.pointer(u), self.pointer(y), result.ctypes)
        return result


@pytest.mark.parametrize(("name", "compiler", "dtype"), builds_of(MODELS))
def test_agrees_with_predict(tmp_path, name, compiler, dtype):
    model, X = model_and_rows(name)
    built = compiled(model, tmp_path, compiler, dtype=dtype)
    found = predictions(built, X, model.n_outputs, dtype)
    assert_close(found, outputs(model, X), tolerance_for(dtype))
    assert np.isnan(predictions(built, X[:1] * np.nan, model.n_outputs, dtype)).all()
    assert np.isfinite(predictions(built, X * [[1e30]], model.n_outputs, dtype)).all()


def test_a_large_offset_costs_float_no_digits(tmp_path):
    net, X = far_from_zero("float32")
    found = predictions(compiled(net, tmp_path, dtype="float32"), X, 2, "float32")
    assert_close(found, net.predict(X), 2e-6)


@pytest.mark.parametrize(("name", "compiler", "dtype"), builds_of(FEEDBACK_MODELS))
def test_steps_agree_with_the_stepper(tmp_path, name, compiler, dtype):
    model, u, y = random_model(name)
    y[1, 0] = y[8, -1] = y[20, 0] = np.nan
    start = None if u is None else u[:10], y[:10]
    built = compiled(model, tmp_path, compiler, dtype=dtype)
    ours, theirs = Stepper(built, model, *start, dtype), model.stepper(*start)
    assert ours.status == 0
    for t in range(10, len(y)):
        row = None if u is None else u[t], y[t] if t < 30 else None
        assert_close(ours.state, theirs.state, tolerance_for(dtype))
        np.testing.assert_allclose(
            ours.step(*row), theirs.step(*row), atol=10 * tolerance_for(dtype)
        )

    short = Stepper(built, model, u, y[: model.warmup - 1], dtype)
    assert short.status == 1
    assert np.isnan(short.step(row[0])).all()


@pytest.mark.parametrize(("name", "compiler", "dtype"), builds_of(FEEDBACK_MODELS))
def test_starts_with_gaps_agree_with_the_stepper(tmp_path, name, compiler, dtype):
    """Most of these have no fully measured history, so a NARX interpolates one."""
    model, u, whole = random_model(name, n_rows=14)
    built, random = compiled(model, tmp_path, compiler, dtype=dtype), np.random.default_rng(0)
    gaps = [np.arange(14)[:, None] % period != phase for period in (2, 3, 5) for phase in (0, 1)]
    gaps += [random.random(whole.shape) < share for share in np.linspace(0.2, 0.9, 60)]
    for y in (np.where(missing, np.nan, whole) for missing in gaps):
        ours = Stepper(built, model, u, y, dtype)
        if name != "elman" and np.isnan(y).all(axis=0).any():
            assert ours.status == 1 and np.isnan(ours.state).all()
        else:
            assert ours.status == 0
            assert_close(ours.state, model.stepper(u, y).state, tolerance_for(dtype))


def test_a_model_with_no_state(tmp_path):
    model = fastbp.NARX(1, 1, input_lags=[0], output_lags=[])
    stepper = Stepper(compiled(model, tmp_path), model, None, np.empty((0, 1)))
    assert stepper.status == 0
    assert_close(stepper.step([0.3]), model.network.predict([[0.3]])[0], 1e-14)


def test_names_stay_text(tmp_path):
    net = fastbp.Network([3, 3], output="softmax")
    net.input_names = AWKWARD_NAMES
    built = compiled(fastbp.Ensemble([net], classes=AWKWARD_NAMES[::-1]), tmp_path)
    for key, wanted in (("net_input_names", AWKWARD_NAMES), ("net_classes", AWKWARD_NAMES[::-1])):
        assert [x.decode() for x in (ctypes.c_char_p * 3).in_dll(built, key)] == wanted


def test_two_models_link_into_a_cpp_program(tmp_path):
    net, (plant, _, _) = fastbp.Network([1, 3, 1]), random_model("plain")
    fastbp.export.to_c(net, tmp_path / "gain.c", name="gain")
    fastbp.export.to_c(plant, tmp_path / "plant.c", name="plant")
    (tmp_path / "main.cpp").write_text("""
        #include <stdio.h>
        #define GAIN_DECLARATIONS_ONLY
        #define PLANT_DECLARATIONS_ONLY
        #include "gain.c"
        #include "plant.c"
        int main() {
            double u[PLANT_WARMUP] = {1, 2}, y[PLANT_WARMUP] = {3, 4};
            plant_state state;
            if (plant_start(&state, u, y, PLANT_WARMUP)) return 1;
            gain_predict(u, u);
            plant_step(&state, u, NULL, y);
            printf("%.17g", y[0]);
        }
    """)
    for name in ("gain", "plant"):
        compile_with("cc", *STRICT, "-c", tmp_path / f"{name}.c", "-o", tmp_path / f"{name}.o")
    parts = [tmp_path / name for name in ("main.cpp", "gain.o", "plant.o")]
    compile_with("c++", *STRICT[1:], *parts, "-o", tmp_path / "main")
    wanted = plant.stepper([1.0, 2.0], [3.0, 4.0]).step(net.predict([1.0])[0])
    assert_close([float(subprocess.check_output(tmp_path / "main"))], wanted, 1e-13)


@pytest.mark.parametrize("name", ["", "2x", "a b", "x*/", "net\n", "µ", None])
def test_the_name_must_be_an_identifier(tmp_path, name):
    with pytest.raises(ValueError, match="C identifiers"):
        fastbp.export.to_c(fastbp.Network([1, 1]), tmp_path / "net.c", name=name)


def test_an_activation_with_no_formula_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(ACTIVATIONS, "sin")
    with pytest.raises(ValueError, match="to_c is 'sin'"):
        fastbp.export.to_c(fastbp.Network([1, 2, 1], activation="sin"), tmp_path / "net.c")


def test_a_refusal_keeps_the_old_file(tmp_path):
    net, path = fastbp.Network([1, 1]), tmp_path / "net.c"
    path.write_text("old")
    for weight, dtype, message in [
        (1e60, "float32", "overflow float32"),
        (np.nan, "float64", "NaN"),
    ]:
        net.weights[0] = weight
        with pytest.raises(ValueError, match=message):
            fastbp.export.to_c(net, path, dtype=dtype)
    net.weights[0], net.input_names = 1, ["x" * 5000]
    with pytest.raises(ValueError, match="5,000 bytes"):
        fastbp.export.to_c(net, path)
    with pytest.raises(ValueError, match="dtype"):
        fastbp.export.to_c(net, path, dtype="float16")
    with pytest.raises(TypeError, match="not str"):
        fastbp.export.to_c("model.npz", path)
    assert path.read_text() == "old"
