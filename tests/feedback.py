"""Small models with feedback, and their plain NumPy reference."""

import numpy as np
from scipy.signal import lfilter

import fastbp

MODELS = {
    "plain": lambda **options: fastbp.NARX(1, 1, hidden=[5], **options),
    "per column": lambda **options: fastbp.NARX(
        3, 2, input_lags=[[0, 3], [], [1]], output_lags=[[1, 4], [2]], hidden=[4, 3], **options
    ),
    "series": lambda **options: fastbp.NARX(0, 1, output_lags=[1, 3], hidden=[], **options),
    "elman": lambda **options: fastbp.Elman(2, 5, 2, warmup=4, **options),
}


def random_model(name, n_rows=60, dtype="float64", seed=0):
    """A stable, scaled model with no zero weight, and unrelated u and y."""
    random = np.random.default_rng(seed)
    model = MODELS[name](dtype=dtype, seed=seed)
    model.weights = 0.5 * model.weights + 0.15 * random.standard_normal(len(model.weights))
    spread = {"u": 2.0, "y": 3.0, "e": 3.0, "h": 1.0}
    centre = {"u": 1.0, "y": 5.0, "e": 0.0, "h": 0.0}
    model.network.scaling = fastbp.Scaling(
        [centre[tap.signal] for tap in model.regressors],
        [1 / spread[tap.signal] for tap in model.regressors],
        [5.0] * model.n_outputs,
        [3.0] * model.n_outputs,
    )
    u = 1 + 2 * random.standard_normal((n_rows, model.n_inputs))
    y = 5 + 3 * random.standard_normal((n_rows, model.n_outputs))
    return model, u if model.n_inputs else None, y


def reference_run(model, u, y, n_measured):
    """Each row's prediction, with the first `n_measured` rows of y measured. Only for tanh."""
    layers = model.network.to_arrays(dtype="float64")
    bypass = layers.pop()[0] if model.network.bypass else None
    recurrent = isinstance(model, fastbp.Elman)
    # One spare row of zeros, which index -1 finds at t = 0.
    signals = {"u": u, "y": y.copy(), "e": np.zeros((len(y) + 1, y.shape[1]))}
    signals["h"] = np.zeros((len(y) + 1, len(layers[0][1])))
    predicted = np.full(y.shape, np.nan)
    for t in range(0 if recurrent else model.warmup, len(y)):
        values = x = np.array([signals[s][t - lag, c] for s, c, lag in model.regressors])
        for W, b in layers[:-1]:
            values = np.tanh(values @ W + b)
        predicted[t] = values @ layers[-1][0] + layers[-1][1]
        if bypass is not None:
            predicted[t] += x @ bypass
        measured = ~np.isnan(y[t]) & (t < n_measured)
        signals["y"][t] = np.where(measured, y[t], predicted[t])
        signals["e"][t] = signals["y"][t] - predicted[t]
        if recurrent:
            signals["h"][t] = values
    return predicted


def linear_system(n_rows=300, noise=0.0, poles=(1, -1.5, 0.7), seed=0, u=None):
    """y[t] = u[t-1] + 0.5 u[t-2] + 1.5 y[t-1] - 0.7 y[t-2], with noise on the measurements."""
    random = np.random.default_rng(seed)
    u = random.standard_normal(n_rows) if u is None else u
    return u, lfilter([0, 1, 0.5], poles, u) + noise * random.standard_normal(n_rows)
