"""Plain NumPy versions of what the kernels compute, sharing no code with them."""

from itertools import pairwise

import numpy as np
from scipy.special import expit, log_softmax, softmax

ACTIVATIONS = {
    "linear": (lambda z: z, np.ones_like),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "logistic": (expit, lambda z: expit(z) * expit(-z)),
    "relu": (lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "softplus": (lambda z: np.logaddexp(0, z), expit),
    "silu": (lambda z: z * expit(z), lambda z: expit(z) * (1 + z * expit(-z))),
    "sin": (np.sin, np.cos),
}
OUTPUTS = {"linear": lambda z: z, "logistic": expit, "softmax": lambda z: softmax(z, axis=1)}


class Reference:
    """A network's mathematics in float64, with its Jacobian written out."""

    def __init__(self, net, weights=None):
        self.net = net
        rest = np.array(net.weights if weights is None else weights, np.float64)
        self.layers = []
        for n_in, n_out in pairwise(net.sizes):
            W, b, rest = np.split(rest, [n_in * n_out, (n_in + 1) * n_out])
            self.layers.append((W.reshape(n_in, n_out), b))
        self.bypass = rest.reshape(net.n_inputs, net.n_outputs) if net.bypass else None

    def scaled(self, X, y=0.0):
        s, X, y = self.net.scaling, np.asarray(X, np.float64), np.asarray(y, np.float64)
        return (X, y) if s is None else ((X - s.x_offset) * s.x_gain, (y - s.y_offset) / s.y_scale)

    def forward(self, x):
        """Raw outputs, each layer's inputs, and each hidden layer's slopes."""
        inputs, slopes = [x], []
        for (W, b), name in zip(self.layers, self.net.activation, strict=False):
            z = inputs[-1] @ W + b
            inputs.append(ACTIVATIONS[name][0](z))
            slopes.append(ACTIVATIONS[name][1](z))
        raw = inputs[-1] @ self.layers[-1][0] + self.layers[-1][1]
        return raw if self.bypass is None else raw + x @ self.bypass, inputs, slopes

    def predict(self, X):
        out, s = OUTPUTS[self.net.output](self.forward(self.scaled(X)[0])[0]), self.net.scaling
        return out if s is None else out * s.y_scale + s.y_offset

    def raw_jacobians(self, x):
        """Of the raw outputs: for the weights (n, n_out, n_weights), and for x."""
        raw, inputs, slopes = self.forward(x)
        n, n_out = raw.shape
        top = delta = np.broadcast_to(np.eye(n_out), (n, n_out, n_out))
        parts = []
        for place in reversed(range(len(self.layers))):
            outer = np.einsum("ri,roh->roih", inputs[place], delta).reshape(n, n_out, -1)
            parts[:0] = [outer, delta]
            delta = delta @ self.layers[place][0].T
            delta = delta * slopes[place - 1][:, None] if place else delta
        if self.bypass is not None:
            parts.append(np.einsum("ri,roh->roih", x, top).reshape(n, n_out, -1))
            delta = delta + self.bypass.T
        return np.concatenate(parts, axis=2), delta

    def output_jacobian(self, raw):
        p, eye = OUTPUTS[self.net.output](raw), np.eye(raw.shape[1])
        if self.net.output == "softmax":
            return p[:, :, None] * (eye - p[:, None, :])
        return eye * (p * (1 - p) if self.net.output == "logistic" else np.ones_like(p))[:, None]

    def jacobians(self, X):
        """Of `predict`: for the weights, and for X."""
        x, s = self.scaled(X)[0], self.net.scaling
        chain = self.output_jacobian(self.forward(x)[0])
        chain = chain if s is None else chain * s.y_scale[:, None]
        by_weights, by_inputs = self.raw_jacobians(x)
        return chain @ by_weights, chain @ by_inputs * (1 if s is None else s.x_gain)

    def normal_equations(self, X, y, loss="squared", sample_weight=None):
        x, y = self.scaled(X, np.reshape(y, (len(X), -1)))
        rows = np.ones(len(x)) if sample_weight is None else np.asarray(sample_weight, float)
        rows = rows * ~np.isnan(y).all(axis=1)
        cells, y = ~np.isnan(y) * (rows / rows.sum())[:, None], np.nan_to_num(y)
        raw = self.forward(x)[0]
        out, chain = OUTPUTS[self.net.output](raw), self.output_jacobian(raw)
        if loss != "cross_entropy":
            size, limit = np.abs(out - y), 1.0 if loss == "huber" else 1e300
            value = (size**2 - np.maximum(size - limit, 0) ** 2) / 2
            pull = np.einsum("ro,rok->rk", cells * np.clip(out - y, -limit, limit), chain)
            bend = cells * limit / np.maximum(size, limit)
            curvature = np.einsum("roj,ro,rok->rjk", chain, bend, chain)
        elif self.net.output == "logistic":
            value = np.logaddexp(0, raw) - y * raw
            pull, curvature = cells * (out - y), chain * cells[:, None]
        else:
            value, mass = -y * log_softmax(raw, axis=1), (cells * y).sum(axis=1, keepdims=True)
            pull, curvature = mass * out - cells * y, chain * mass[:, None]
        J = self.raw_jacobians(x)[0]
        matrix = np.tensordot(J, curvature @ J, axes=([0, 1], [0, 1]))
        return (cells * value).sum(), np.einsum("ro,row->w", pull, J), matrix


def differences(function, at, step=1e-6):
    """Central differences, with the argument's axis last."""
    shifts = np.eye(len(at)) * step
    columns = [np.subtract(function(at + s), function(at - s)) / (2 * step) for s in shifts]
    return np.stack(columns, axis=-1)
