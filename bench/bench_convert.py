"""Prediction by a converted model, against the library that it came from."""

from functools import partial

import numpy as np
import pytest

import fastbp
from bench.harness import Against
from bench.jobs import Job, fastest

SHAPES = {"8-50-1": "tanh", "21-64-64-7": "relu"}
#: Many rows are also tried in pieces that keep a peer's activations in cache.
TILE_ROWS = (512, 2048, 8192, 100_000)


def tuned(predict, X):
    def in_tiles(size):
        tiles = [X[first : first + size] for first in range(0, len(X), size)]
        return Job(lambda: [predict(tile) for tile in tiles])

    return Job(partial(predict, X)) if len(X) == 1 else fastest(map(in_tiles, TILE_ROWS))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("rows", [1, 100_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_from_sklearn(compare, shape, rows):
    import sklearn
    from sklearn.neural_network import MLPRegressor

    n_inputs, *hidden, n_outputs = map(int, shape.split("-"))
    X = np.random.default_rng(0).standard_normal((max(rows, 200), n_inputs))
    mlp = MLPRegressor(hidden_layer_sizes=hidden, activation=SHAPES[shape], max_iter=1)
    mlp.fit(X[:200], X[:200, :n_outputs].squeeze())
    ours = Job(partial(fastbp.convert.from_sklearn(mlp).predict, X[:rows]))
    with sklearn.config_context(assume_finite=True):
        peer = Against({"scikit-learn": lambda: tuned(mlp.predict, X[:rows])}, 2)
        compare(ours, peer, calls=500 if rows == 1 else 1)


@pytest.mark.parametrize("rows", [1, 100_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_from_torch(compare, shape, rows):
    torch = pytest.importorskip("torch")
    sizes = list(map(int, shape.split("-")))
    module = fastbp.convert.to_torch(
        fastbp.Network(sizes, activation=SHAPES[shape], dtype="float32")
    )
    X = np.random.default_rng(0).standard_normal((rows, sizes[0]), np.float32)
    ours = Job(partial(fastbp.convert.from_torch(module).predict, X))
    with torch.inference_mode():
        peer = Against({"PyTorch": lambda: tuned(module.eval(), torch.from_numpy(X))}, 2)
        compare(ours, peer, calls=500 if rows == 1 else 1)
