import json
import os

import numpy as np
import pytest
from helpers import assert_close, tolerance_for
from portable import AWKWARD_NAMES, MODELS, far_from_zero, model_and_rows, outputs

import fastbp

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def exported(model, folder, **options):
    path = str(folder / "model.onnx")
    fastbp.export.to_onnx(model, path, **options)
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_predict_for_any_number_of_rows(tmp_path, name, dtype):
    model, X = model_and_rows(name, dtype)
    session = exported(model, tmp_path)
    for rows in (X, X[:1]):
        (found,) = session.run(["y"], {"X": rows})
        assert found.dtype == dtype
        assert_close(found, outputs(model, rows), tolerance_for(dtype))


@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu", "softplus", "silu"])
def test_saturates(tmp_path, activation, dtype):
    net = fastbp.Network([1, 4, 1], activation=activation, dtype=dtype)
    session = exported(net, tmp_path)
    for x in np.array([[[-1e30]], [[-900]], [[900]], [[1e30]]], dtype):
        assert_close(session.run(None, {"X": x})[0], net.predict(x), tolerance_for(dtype))


def test_float32_of_a_float64_network_with_a_large_offset(tmp_path):
    net, X = far_from_zero("float64")
    assert_close(
        exported(net, tmp_path, dtype="float32").run(None, {"X": X})[0], net.predict(X), 2e-6
    )


def test_an_ensemble_of_a_flat_y_has_no_output_axis(tmp_path):
    net, X = model_and_rows("small")
    state = fastbp.Ensemble([net, net]).__getstate__() | {"flat": True}
    model = fastbp.Ensemble._from_state(state)
    assert_close(exported(model, tmp_path).run(None, {"X": X})[0], model.predict(X), 1e-12)


def test_names_stay_text(tmp_path):
    net = fastbp.Network([3, 3], output="softmax")
    net.input_names = AWKWARD_NAMES
    found = exported(fastbp.Ensemble([net], classes=[7, 2, 5]), tmp_path).get_modelmeta()
    labels = {key: json.loads(text) for key, text in found.custom_metadata_map.items()}
    assert labels == {"input_names": AWKWARD_NAMES, "classes": [7, 2, 5]}


def test_feedback_is_refused(tmp_path):
    with pytest.raises(TypeError, match=r"not NARX.*to_c"):
        fastbp.export.to_onnx(fastbp.NARX(1, 1), tmp_path / "model.onnx")
