"""`fit` with labels."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fastbp


def classify(X, y, **options):
    quick = {"task": "classification", "hidden": 5, "activation": "tanh", "n_members": 2}
    return fastbp.fit(X, y, **quick | options)


def sectors(n_rows=120, n_classes=3):
    X = np.random.default_rng(0).standard_normal((n_rows, 2))
    return X, (np.arctan2(*X.T) % (2 * np.pi) * n_classes / (2 * np.pi)).astype(int)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["cat", "dog", "émeu"]),
        np.array(["a", "b"], object),
        np.array([b"x", b"\xff"]),
        np.array([False, True]),
        np.array([-5, 3, 2**62]),
        np.array([0.5, 1.5]),
        np.array(["2020-01-01", "2021-06-30"], "datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_any_labels_come_back_and_are_saved(labels, tmp_path):
    X, codes = sectors(n_classes=len(labels))
    model = classify(X, labels[codes], l2=0.1)
    model.save(tmp_path / "model")
    for copy in (model, fastbp.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.classes.dtype == labels.dtype and np.array_equal(copy.classes, labels)
        assert (copy.predict(X) == labels[codes]).mean() > 0.93
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
    mean = np.mean([net.predict(X) for net in model.members], axis=0)
    np.testing.assert_allclose(model.predict_proba(X), mean, atol=1e-15)
    np.testing.assert_allclose(mean.sum(axis=1), 1)


@pytest.mark.parametrize("l2", ["auto", 1e-3])
def test_probabilities_are_calibrated_even_for_an_overfitted_recipe(l2):
    random = np.random.default_rng(0)
    X = random.standard_normal((2500, 4))
    true = 1 / (1 + np.exp(-2 * X[:, 0] * X[:, 1]))
    y = random.random(len(X)) < true
    model = classify(X[:500], y[:500], hidden=10, l2=l2, n_members=6)
    found = model.predict_proba(X[500:])[:, 1]
    confidence, right = np.maximum(found, 1 - found), (found > 0.5) == y[500:]
    assert right.mean() > 0.58
    assert abs(confidence.mean() - right.mean()) < 0.05


@pytest.mark.parametrize("repeats", [1, 50])
def test_xor(repeats):
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    model = fastbp.fit(np.tile(X, (repeats, 1)), np.tile(y, repeats), task="classification")
    assert (model.predict_proba(X)[range(4), y] > 0.9).all()


def test_one_row_for_each_class():
    X = sectors(12)[0]
    assert (fastbp.fit(X, range(12), task="classification").predict(X) == range(12)).mean() > 0.9


def test_rare_classes():
    X, y = sectors(100, 2)
    X[:4], y[:4] = [[6, 6], [6, 7], [7, 6], [-8, -8]], [2, 2, 2, 3]
    model = fastbp.fit(X, y, task="classification", n_members=2)
    assert model.classes.tolist() == [0, 1, 2, 3]
    assert (model.predict(X[:3]) == 2).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_hot_columns_name_the_classes(n_classes):
    X, codes = sectors(n_classes=n_classes)
    names = np.array(["z", "y", "x"])[:n_classes]
    model = classify(X, pd.DataFrame(np.eye(n_classes)[codes], columns=names), l2=0.1)
    assert (model.predict(X) == names[codes]).mean() > 0.93


def test_several_labels_in_a_row():
    X, _ = sectors()
    model = classify(X, X > 0)
    assert model.predict_proba(X).shape == (120, 2)
    assert (model.predict(X) == (X > 0)).mean() > 0.95


def test_labels_keep_their_shape():
    X, y = sectors()
    assert classify(X, y[:, None], l2=1).predict(X).shape == (120, 1)
    model = classify(X, pd.Series(y).astype("category"), l2=1)
    assert np.ndim(model.predict(X[0])) == 0 and model.predict_proba(X[0]).shape == (3,)
    with pytest.raises(ValueError, match="predict_proba"):
        model.predict_std(X)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 6, "only one class"),
        (["a", "b", None, "a", "b", "a"], "no label in row 2"),
        (np.arange(12).reshape(6, 2), "0 and 1"),
        ([0, 1], "6 rows"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        classify(sectors(6)[0], y)
