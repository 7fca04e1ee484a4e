"""Reads scikit-learn's MLPs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from .._ensemble import Ensemble
from .._network import Network
from .._scaling import identity
from .._types import Array

NAMES = {"identity": "linear"} | {name: name for name in ("tanh", "logistic", "relu", "softmax")}


def _steps(estimator: Any) -> Iterator[Any]:
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            if step not in (None, "passthrough"):
                yield from _steps(step)
    else:
        yield estimator


def _standardisation(scalers: list[Any], offset: Array, scale: Array) -> tuple[Array, Array]:
    """Extend ``(x - offset) / scale`` by these scalers."""
    for scaler in scalers:
        if not isinstance(scaler, StandardScaler):
            raise ValueError(
                f"{type(scaler).__name__} is not supported: StandardScaler is the only transformer "
                "that is. Convert the MLP alone, and transform the data as before."
            )
        check_is_fitted(scaler)
        offset = offset + scale * scaler.mean_ if scaler.with_mean else offset
        scale = scale * scaler.scale_ if scaler.with_std else scale
    return offset, scale


def _read_mlp(mlp: Any, labels: bool) -> Network:
    if not isinstance(mlp, MLPRegressor | MLPClassifier):
        raise TypeError(
            f"{type(mlp).__name__} is not supported. Give scikit-learn's MLPRegressor or "
            "MLPClassifier, alone or as the last step of a Pipeline. fastbp's own estimators hold "
            "their model in model_."
        )
    check_is_fitted(mlp)
    if mlp.out_activation_ not in NAMES:
        raise ValueError(
            f"The output function {mlp.out_activation_!r}, of loss={mlp.loss!r}, is not supported. "
            "Fit with loss='squared_error'."
        )
    layers, output = list(zip(mlp.coefs_, mlp.intercepts_, strict=True)), mlp.out_activation_
    if labels and not isinstance(mlp, MLPClassifier):
        raise ValueError("labels=True is for a classifier, and this is a regressor. Leave it out.")
    if labels and len(mlp.classes_) < 2:
        raise ValueError("The classifier has only one class, so there is nothing to tell apart.")
    if labels and len(mlp.classes_) > mlp.n_outputs_:
        # Two classes share one logistic output z, which is the softmax of (-z / 2, z / 2).
        matrix, bias = (np.concatenate([-part, part], axis=-1) / 2 for part in layers.pop())
        layers, output = [*layers, (matrix, bias)], "softmax"
    return Network.from_arrays(layers, activation=NAMES[mlp.activation], output=NAMES[output])


def read_estimator(estimator: Any, labels: bool) -> Network | Ensemble:
    steps, target_scalers = list(_steps(estimator)) or [estimator], []
    if isinstance(wrapper := steps[-1], TransformedTargetRegressor):
        check_is_fitted(wrapper)
        steps[-1:] = _steps(wrapper.regressor_)
        target_scalers = list(_steps(wrapper.transformer_))
    net = _read_mlp(steps[-1], labels)
    if steps[:-1] or target_scalers:
        plain = identity(net.n_inputs, net.n_outputs)
        x_offset, x_scale = _standardisation(steps[:-1], plain.x_offset, plain.x_gain)
        y_offset, y_scale = _standardisation(target_scalers, plain.y_offset, plain.y_scale)
        net.scaling = replace(
            plain, x_offset=x_offset, x_gain=1 / x_scale, y_offset=y_offset, y_scale=y_scale
        )
    if hasattr(steps[0], "feature_names_in_"):
        net.input_names = list(steps[0].feature_names_in_)
    return Ensemble([net], classes=steps[-1].classes_) if labels else net
