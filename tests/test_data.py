"""Data as users hold it: the same result as clean data, or a message that names the cause."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from helpers import METHODS, assert_close, rmse, smooth, trained

import fastbp
from fastbp import Network
from fastbp.training.split import held_out

NAMES = ["cement", "water", "age"]


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def unaligned(values):
    room = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    room[:] = values
    return room


FORMS = {
    "integers": lambda a: a.astype(int),
    "float32": lambda a: a.astype(np.float32),
    "lists": lambda a: a.tolist(),
    "objects": lambda a: a.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(np.repeat(a[::-1], 2, 0), 3, 1)[::-2, ::3],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda a: a.astype(">f8"),
    "masked": np.ma.array,
    "sparse": scipy.sparse.csr_matrix,
    "pandas": pd.DataFrame,
    "nullable": lambda a: pd.DataFrame(a).astype("Int64"),
    "decimals": lambda a: pd.DataFrame(a).map(decimal.Decimal),
    "polars": pl.DataFrame,
    "polars integers": lambda a: pl.DataFrame(a.astype(np.int8)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bits(form):
    X, y = smooth(90)
    X, y = np.round(9 * X), np.round(9 * y)[:, None]
    given_X, given_y = FORMS[form](X), FORMS[form](y)
    before = repr((given_X, given_y))
    net, _ = trained(given_X, given_y)
    assert np.array_equal(net.predict(given_X), trained(X, y)[0].predict(X))
    assert repr((given_X, given_y)) == before


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame])
def test_booleans(form):
    X, y = smooth()
    assert np.array_equal(trained(form(X > 0), y)[0].weights, trained(1.0 * (X > 0), y)[0].weights)


@pytest.mark.parametrize(
    ("shift", "factor"), [(0, 1e-6), (0, 1e9), (1e6, 1), (0, 1e-200), (0, 1e200)]
)
def test_units_do_not_change_the_relative_error(shift, factor):
    X, y = smooth()
    net, _ = trained(X + shift, y * factor)
    assert_close(net.predict(X + shift) / factor, trained(X, y)[0].predict(X), 1e-4)


def test_large_and_small_targets_are_fitted_equally_well():
    x = np.linspace(-3, 3, 200)[:, None]
    y = np.c_[100 * np.sin(x), 0.01 * np.cos(x)]
    net, _ = trained(x, y, max_iter=100)
    assert (np.abs(net.predict(x) - y).max(axis=0) < [0.1, 1e-5]).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_column_has_no_effect_until_training_varies_it(method):
    X, y = smooth()
    constant = np.c_[X, np.full(len(X), 0.1)]
    constant[::2, 3] = 0.3 - 0.2
    net, _ = trained(constant, y, method=method)
    varied = np.c_[X, 1e4 * np.cos(np.arange(len(X)))]
    before = net.predict(constant)
    assert np.array_equal(net.predict(varied), before)
    fastbp.train(net, varied, y, max_iter=0)
    assert_close(net.predict(varied), before, 1e-14)
    target = y + 1e-4 * varied[:, 3]
    fastbp.train(net, varied, target, method=method, max_iter=200)
    assert rmse(net.predict(varied), target) < 0.3


@pytest.mark.parametrize("l2", [0, "evidence"])
def test_constant_data_gives_the_mean(l2):
    X, y = smooth(50)
    net, _ = trained(np.ones((50, 3)), y, max_iter=100, l2=l2)
    assert_close(net.predict(X), np.full((50, 1), y.mean()), 1e-4)
    for level in (0, 7e-9, 7):
        net, _ = trained(X, np.full(50, level), max_iter=200, l2=l2)
        np.testing.assert_allclose(net.predict(X), level, rtol=1e-4, atol=0 if level else 1e-4)


@pytest.mark.parametrize("n_rows", [1, 2, 5])
@pytest.mark.parametrize("method", METHODS)
def test_very_few_rows(n_rows, method):
    X, y = smooth(n_rows)
    net, _ = trained(X, y, method=method, max_iter=1000)
    assert rmse(net.predict(X), y) < 0.1


def test_one_row_cannot_be_split():
    with pytest.raises(ValueError, match="only one row"):
        trained(*smooth(1), validation=0.2)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_bad_inputs_are_named_by_row_and_column(isa, dtype, value, word):
    X, y = smooth()
    X[17, 1] = value
    net = Network([3, 4, 1], dtype=dtype)
    for call in (
        lambda X: fastbp.train(net, X, y),
        lambda X: net.set_scaling(X, y),
        lambda X: net.gradient(X, y),
        lambda X: net.normal_equations(X, y),
        lambda X: net.backward(X, y),
        net.predict,
        net.jacobian,
    ):
        with pytest.raises(ValueError, match=f"X has {word} in row 17, column 1"):
            call(X.astype(dtype))
        with pytest.raises(ValueError, match=f"X has {word} in row 17, column 'water'"):
            call(pd.DataFrame(X, columns=NAMES))
    with pytest.raises(ValueError, match="row 0, column 1"):
        net.predict(X[17])
    assert net.scaling is None


def test_infinity_in_y_and_masked_inputs_are_named():
    X, y = smooth()
    with pytest.raises(ValueError, match="y has infinity in row 3, column 0"):
        trained(X, np.where(np.arange(200) == 3, np.inf, y))
    with pytest.raises(ValueError, match="NaN in row 0, column 0"):
        trained(np.ma.masked_equal(X, X[0, 0]), y)


def test_a_missing_target_has_weight_zero():
    X, y = smooth()
    missing = np.arange(200) % 7 == 0
    net, _ = trained(X, np.where(missing, np.nan, y))
    assert np.array_equal(net.weights, trained(X[~missing], y[~missing])[0].weights)
    both = np.c_[np.where(missing, np.nan, y), np.where(np.roll(missing, 1), np.nan, -y)]
    net, _ = trained(X, both, max_iter=50)
    assert rmse(net.predict(X), np.c_[y, -y]) < 0.08
    with pytest.raises(ValueError, match="No row is left"):
        trained(X, y * np.nan)


def test_an_output_with_no_value_at_all_is_refused():
    X, y = smooth()
    with pytest.raises(ValueError, match="no value in column 1"):
        trained(X, np.c_[y, y * np.nan])


def test_transposed_data_is_pointed_out():
    X, y = smooth(250)
    for net in (Network([3, 4, 1]), Network([250, 4, 1])):
        with pytest.raises(ValueError, match="transpose"):
            fastbp.train(net, X.T, y)
    with pytest.raises(ValueError, match="transpose"):
        fastbp.train(Network([3, 4, 1]), X, y[None, :])


def test_a_vector_and_a_column_of_targets_are_the_same():
    X, y = smooth()
    assert np.array_equal(trained(X, y)[0].weights, trained(X, y[:, None])[0].weights)
    with pytest.raises(ValueError, match="one-hot"):
        fastbp.train(Network([3, 3], output="softmax"), X, np.arange(200) % 3)


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_are_matched_by_name(library):
    X, y = smooth()
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    targets = library.DataFrame({"strength": y, "slump": y**2})
    shuffled = frame[NAMES[::-1]], targets[["slump", "strength"]]
    net, report = trained(frame, targets, validation=shuffled)
    assert (net.input_names, net.output_names) == (tuple(NAMES), ("strength", "slump"))
    assert np.array_equal(report.history["loss"], report.history["validation_loss"])
    assert np.array_equal(net.predict(shuffled[0]), net.predict(X))
    assert net.gradient(*shuffled)[0] == report.loss
    with pytest.raises(ValueError, match="lacks column 'age'"):
        net.predict(frame[NAMES[:2]])
    with pytest.raises(ValueError, match="unknown column 'sand'"):
        net.predict(library.DataFrame(dict.fromkeys([*NAMES, "sand"], y)))


def test_a_pandas_row_is_matched_by_name():
    X, y = smooth()
    frame = pd.DataFrame(X, columns=NAMES)
    net, _ = trained(frame, y)
    assert np.array_equal(net.predict(frame[NAMES[::-1]].iloc[4]), net.predict(X[4]))
    with pytest.raises(ValueError, match="repeats column 'age'"):
        trained(frame[["age", "age", "water"]], y)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.Series(["1", "2"]), "text.*one-hot"),
        (pd.Series([1, "2"], dtype=object), "text"),
        (pd.Series([1, 2], dtype="category"), "categorical.*One-hot"),
        (pd.Series(pd.to_datetime(["2020-01-01"] * 2)), "dates.*days"),
        (pd.Series(pd.to_datetime(["2020-01-01"] * 2, utc=True)), "dates"),
        (pd.Series(pd.to_timedelta([1, 2], unit="s")), "dates"),
        (pd.Series([1j, 2]), "not real"),
        (pl.Series(["1", "2"]), "text"),
        (pl.Series(["1", "2"], dtype=pl.Categorical), "categorical"),
        (pl.Series([datetime.date(2020, 1, 1)] * 2), "dates"),
    ],
)
def test_columns_that_are_not_numbers(column, message):
    library = pd if isinstance(column, pd.Series) else pl
    with pytest.raises((TypeError, ValueError), match=f"'mix' of X is {message}"):
        trained(library.DataFrame({"age": [1.0, 2.0], "mix": column}), [1, 2])
    with pytest.raises((TypeError, ValueError), match=f"y is {message}"):
        trained([[1], [2]], column)


@pytest.mark.parametrize(
    "X", [[["1", "2"]], [[1, 2], [3]], None, {"a": 1}, np.ones((2, 2, 2)), "ab"]
)
def test_things_that_are_not_tables(X):
    with pytest.raises((TypeError, ValueError), match="X"):
        Network([2, 1]).predict(X)


@pytest.mark.parametrize("shuffled", ["y", "sample_weight", "groups"])
def test_the_same_index_in_another_order_is_ambiguous(shuffled):
    X, y = smooth()
    columns = {"y": pd.Series(y), "sample_weight": pd.Series(y**2), "groups": pd.Series(y > 0)}
    columns[shuffled] = columns[shuffled][::-1]
    with pytest.raises(ValueError, match="different orders"):
        trained(pd.DataFrame(X), **columns, validation=0.2)


def test_backward_refuses_that_too():
    X, y = smooth()
    with pytest.raises(ValueError, match="different orders"):
        Network([3, 1]).backward(pd.DataFrame(X), pd.Series(y)[::-1])


@pytest.mark.parametrize("method", ["lm", "rprop", "cg", "scg", "lbfgs"])
def test_weight_two_is_a_repeated_row_and_zero_a_deleted_one(method):
    X, y = smooth(60)
    counts = np.arange(60) % 3
    X[counts == 0] *= 1e9
    options = {"method": method, "l2": 0.5, "max_iter": 5}
    net, report = trained(X, y, sample_weight=counts, **options)
    twin, twin_report = trained(X.repeat(counts, 0), y.repeat(counts), **options)
    assert_close(net.scaling.x_gain, twin.scaling.x_gain, 1e-13)
    assert_close(net.weights, twin.weights, 1e-3 if method == "lm" else 1e-6)
    assert report.loss == pytest.approx(twin_report.loss, rel=1e-3)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "negative in row 1"),
        ([1, np.nan, 1], "NaN"),
        ([1], "1 entries"),
        ([0] * 3, "No row"),
    ],
)
def test_bad_sample_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        trained(*smooth(3), sample_weight=weights)


def test_cross_entropy_takes_only_probabilities():
    X = smooth(4)[0]
    with pytest.raises(ValueError, match="y has 2 in row 2"):
        fastbp.train(Network([3, 1], output="logistic"), X, [0, 1, 2, 1])
    with pytest.raises(ValueError, match="sums to 2"):
        fastbp.train(Network([3, 2], output="softmax"), X, np.ones((4, 2)))
    with pytest.raises(ValueError, match="logistic"):
        fastbp.train(Network([3, 1]), X, [0, 1, 0, 1], loss="cross_entropy")


@pytest.mark.parametrize("validation", [None, 0.2])
def test_a_class_of_one_works_and_only_one_class_does_not(validation):
    X = smooth(41)[0]
    labels = np.r_[X[:40, 0] > 0, 2].astype(int)
    net = Network([3, 4, 3], output="softmax")
    fastbp.train(net, X, np.eye(3)[labels], validation=validation, max_iter=30)
    assert (net.predict(X).argmax(axis=1) == labels).mean() > 0.9
    fastbp.train(net, X[labels == 0], np.eye(3)[labels[labels == 0]], validation=validation)
    assert np.isfinite(net.weights).all()
    with pytest.raises(ValueError, match="only one class"):
        fastbp.train(Network([3, 3], output="softmax"), X, [[0, 1, 0]] * 41, validation=validation)


@pytest.mark.parametrize("seed", range(10))
def test_splits_keep_classes_on_both_sides_and_groups_on_one(seed):
    classes, groups = np.r_[np.zeros(97, int), 1, 1, 1], np.arange(100) % 13
    for grouping in (None, groups):
        mask = held_out(100, 0.15, np.random.default_rng(seed), grouping, classes)
        assert set(classes[mask]) == set(classes[~mask]) == {0, 1}
        assert 10 <= mask.sum() <= 25
    assert not set(groups[mask]) & set(groups[~mask])


def test_validation_holds_whole_groups_out_of_the_scaling():
    X, y = smooth(100)
    X[:, 0] = np.arange(100) % 2
    net, _ = trained(X, y, validation=0.5, groups=np.where(X[:, 0], "day", "night"))
    assert net.scaling.x_gain[0] == 0
    with pytest.raises(ValueError, match="only one group"):
        trained(X, y, validation=0.5, groups=["a"] * 100)
    with pytest.raises(ValueError, match="no label in row 99"):
        trained(X, y, validation=0.5, groups=["a"] * 99 + [np.nan])


@pytest.mark.parametrize("sizes", [[240, 60], [270, 10, 10, 10], [1, 299]])
def test_a_large_group_is_not_the_one_held_out(sizes):
    groups = np.repeat(range(len(sizes)), sizes)
    for seed in range(20):
        assert 0 < held_out(300, 0.2, np.random.default_rng(seed), groups).sum() <= 60


def test_other_named_rows_are_matched_by_name():
    X, y = smooth()
    frame = pd.DataFrame(X)
    net, _ = trained(frame, y)
    turned = frame[[2, 1, 0]]
    assert np.array_equal(net.predict(turned.iloc[0]), net.predict(X[0]))
    assert np.array_equal(net.predict([turned.iloc[0], turned.iloc[1]]), net.predict(X[:2]))
    assert np.array_equal(net.predict(pa.table(turned.rename(columns=str))), net.predict(X))
    with pytest.raises(ValueError, match="NaN in row 0, column 1"):
        net.predict([[1, pd.NA, 3]])
    with pytest.raises(TypeError, match="LazyFrame"):
        net.predict(pl.LazyFrame(X))


def test_float32_rounding_does_not_make_a_column_vary():
    X, y = smooth()
    X = X.astype(np.float32)
    X[:, 2] = np.float32(0.3) * X[:, 0] / X[:, 0]
    assert len(set(X[:, 2])) > 1
    assert trained(X, y)[0].scaling.x_gain[2] == 0


def test_only_one_class_is_refused_for_a_logistic_output_too():
    with pytest.raises(ValueError, match="only one class"):
        fastbp.train(Network([3, 1], output="logistic"), smooth()[0], np.ones(200))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_a_frame_of_mixed_numbers_loses_no_digit(library, real):
    columns = {
        "flag": np.array([True, False]),
        "count": np.array([2**40 + 1, -3]),
        "size": np.array([2**63 + 2**20, 1], np.uint64),
        "real": np.array([0.5, 0.25], real),
    }
    identity = fastbp.Network.from_arrays([(np.eye(4), np.zeros(4))])
    wanted = np.column_stack([values.astype(np.float64) for values in columns.values()])
    assert np.array_equal(identity.predict(library.DataFrame(columns)), wanted)
