"""Train on a real table by Levenberg-Marquardt, predict, save and load.

The data is the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), which ships with
scikit-learn: ten measurements of 442 patients, and how far the disease had gone a year later.
"""

import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn.datasets import load_diabetes

import fastbp

X, y = load_diabetes(return_X_y=True, scaled=False)
tested = np.arange(len(X)) % 5 == 0


def show(name: str, predicted: np.ndarray, seconds: float) -> None:
    error = np.sqrt(np.mean((predicted.ravel() - y[tested]) ** 2))
    print(f"{name:<28} held-out RMSE {error:5.1f}   time {seconds:.3f} s")


# One network, trained as told.
start = perf_counter()
net = fastbp.Network([10, 8, 1])
report = fastbp.train(net, X[~tested], y[~tested], l2=10.0, validation=0.2)
seconds = perf_counter() - start
print(report, end="\n\n")

with tempfile.TemporaryDirectory() as folder:
    net.save(Path(folder, "diabetes.npz"))
    loaded = fastbp.load(Path(folder, "diabetes.npz"))

show("the mean", np.full(tested.sum(), y[~tested].mean()), 0)
show("train, then save and load", loaded.predict(X[tested]), seconds)

# One call that chooses the size and the penalty, and says how sure it is.
start = perf_counter()
model = fastbp.fit(X[~tested], y[~tested])
show("fit", model.predict(X[tested]), perf_counter() - start)
low, high = model.predict_interval(X[tested], level=0.95)
print(f"fit's 95% intervals hold {np.mean((low <= y[tested]) & (y[tested] <= high)):.0%} of them.")
