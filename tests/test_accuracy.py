"""Certified and published results. Most need the public data sets of FASTBP_DATA."""

import json

import numpy as np
import pytest
from helpers import data_file, data_table, rmse

import fastbp
from fastbp import Network


def certified(name):
    return json.loads(data_file("nist", "certified.json").read_text())[name]


@pytest.mark.parametrize("name", ["Longley", "Norris"])
def test_linear_nist_sets_to_eight_digits(name):
    X, y = data_table("nist", name)
    for seed in range(20):
        net = Network([X.shape[1], 1], seed=seed)
        fastbp.train(net, X, y)
        [(W, b)] = net.to_arrays()
        wanted = list(certified(name)["parameters"].values())
        np.testing.assert_allclose(np.r_[b, W[:, 0]], wanted, rtol=1e-8)


@pytest.mark.parametrize("start", ["start1", "start2"])
def test_rat42_to_six_digits(start):
    b1, b2, b3 = certified("Rat42")[start].values()
    net = Network.from_arrays([([[b3]], [-b2]), ([[b1]], [0.0])], activation="logistic")
    fastbp.train(net, *data_table("nist", "Rat42"), frozen=np.array([False] * 3 + [True]))
    b1, b2, b3 = certified("Rat42")["parameters"].values()
    np.testing.assert_allclose(net.weights, [b3, -b2, b1, 0], rtol=1e-6)


def test_mixed_precision_costs_no_accuracy():
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    y, errors = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]), []
    for seed in range(5):
        net = Network([2, 30, 1], seed=seed)
        fastbp.train(net, X, y, max_iter=1000)
        errors.append(rmse(net.predict(X), y) ** 2)
    assert np.median(errors) < 5e-10


def test_kin8nm():
    X, y = data_table("regression", "kin8nm")
    random, errors = np.random.RandomState(1), []
    for _ in range(5):
        fitted, tested = np.split(random.permutation(len(X)), [round(0.9 * len(X))])
        net = Network([8, 50, 1])
        fastbp.train(net, X[fitted], y[fitted], validation=0.15)
        errors.append(rmse(net.predict(X[tested]), y[tested]))
    print(f"kin8nm: {np.mean(errors):.4f}")
    assert np.mean(errors) <= 0.072


def test_sarcos_trains_all_seven_outputs():
    X, y = data_table("regression", "sarcos", 7)
    net = Network([21, 40, 7])
    fastbp.train(net, X[::2], y[::2], max_iter=40)
    assert (((net.predict(X[1::2]) - y[1::2]) ** 2).mean(axis=0) < 0.1 * y.var(axis=0)).all()


@pytest.mark.parametrize(
    ("name", "classes", "bounds", "method", "limit"),
    [
        ("cancer1", 2, [350, 525], "rprop", 1.38 + 1),
        ("thyroid1", 3, [3600, 5400], "rprop", 2.38),
        ("soybean1", 19, [342, 513], "adam", 9.06 + 1),
    ],
)
def test_proben1(name, classes, bounds, method, limit):
    """Prechelt's (1994) rows and published mean test errors, in per cent."""
    X, y = (np.split(part, bounds) for part in data_table("classification", name, classes))
    errors = []
    for seed in range(10):
        net = Network([X[0].shape[1], 16, classes], output="softmax", seed=seed)
        fastbp.train(net, X[0], y[0], method=method, validation=(X[1], y[1]))
        errors.append(100 * (net.predict(X[2]).argmax(axis=1) != y[2].argmax(axis=1)).mean())
    print(f"{name}: {np.mean(errors):.2f}%")
    assert np.mean(errors) <= limit
