"""Class labels that are Python objects, in files, pickles and copies."""

import pickle
from datetime import date, datetime, timezone
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import fastbp

X = np.linspace(-1, 1, 40)


def classifier(labels):
    y = pd.Series(list(labels), dtype=object)[np.digitize(X, [0])].to_numpy()
    return fastbp.fit(X, y, task="classification", hidden=[], l2=0.1, n_members=1)


@pytest.mark.parametrize(
    "labels",
    [
        [date(2020, 1, 1), date(2021, 6, 30)],
        [datetime(2020, 1, 1, hour, 0, 0, 7, timezone.utc) for hour in (3, 4)],
        [Decimal("0.10"), Decimal("1E+30")],
        pd.cut(X, [-np.inf, 0.1, np.inf]).categories,
        pd.cut(X, [-2, 0, 2], right=False).categories,
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_dates_decimals_and_intervals_are_saved(labels, tmp_path):
    model = classifier(labels)
    model.save(tmp_path / "model")
    loaded = fastbp.load(tmp_path / "model")
    assert list(loaded.classes) == list(labels)
    assert list(map(str, loaded.predict(X))) == list(map(str, model.predict(X)))


@pytest.mark.parametrize(
    "labels",
    [
        [Fraction(1, 3), Fraction(1, 2)],
        [("a", 1), ("a", 2)],
        pd.interval_range(pd.Timestamp("2020-01-01"), periods=2),
    ],
    ids=lambda labels: type(labels[0]).__name__,
)
def test_other_labels_pickle_and_copy_but_are_refused_by_save(labels, tmp_path):
    model = classifier(labels)
    for twin in (model.copy(), pickle.loads(pickle.dumps(model))):
        assert list(twin.predict(X)) == list(model.predict(X))
    with pytest.raises(TypeError, match=r"cannot hold the class .* Pickle this model"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_saved_dates_still_open():
    model = fastbp.load(ROOT / "tests" / "saved" / "ensemble-dates-1.npz")
    assert list(model.predict([1, -1])) == [date(2021, 6, 30), date(2020, 1, 1)]
