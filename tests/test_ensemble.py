"""Ensemble: its mean, its uncertainty and its files."""

import copy
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, assert_close, smooth

import fastbp
from fastbp import _archive
from fastbp.auto import laplace
from fastbp.auto.recipe import Trained
from fastbp.training.objective import Prior
from fastbp.uncertainty import normal
from fastbp.uncertainty.spread import Draws, model_variance

OPTIONS = {"hidden": 8, "activation": "tanh", "l2": "evidence", "n_members": 4}


def fanning(n_rows, seed):
    """Rows whose noise grows tenfold along the first input."""
    X, y = smooth(n_rows, noise=0, seed=seed)
    deviation = 0.03 + 0.135 * (X[:, 0] + 1)
    y = y + deviation * np.random.default_rng([seed, 1]).standard_normal(n_rows)
    return pd.DataFrame(X, columns=["a", "b", "c"]), y, deviation


@pytest.fixture(scope="module")
def model():
    return fastbp.fit(*fanning(900, 0)[:2], **OPTIONS)


def test_it_is_the_mean_of_read_only_copies():
    nets = [fastbp.Network([3, units, 2], seed=units) for units in (2, 5)]
    ensemble, X = fastbp.Ensemble(nets), smooth(9)[0]
    assert_close(ensemble.predict(X), (nets[0].predict(X) + nets[1].predict(X)) / 2, 1e-15)
    assert_close(ensemble.jacobian(X), (nets[0].jacobian(X) + nets[1].jacobian(X)) / 2, 1e-15)
    nets[0].weights[:] = 0
    assert ensemble.members[0].weights.any()
    with pytest.raises(ValueError, match="read-only"):
        fastbp.train(ensemble.members[0], X, X[:, :2])
    with pytest.raises(ValueError, match="calibrated"):
        ensemble.predict_std(X)
    with pytest.raises(ValueError, match="n_outputs"):
        fastbp.Ensemble([*nets, fastbp.Network([3, 1])])


def test_results_have_the_shape_of_y(model):
    X, y = smooth(40)
    column = fastbp.fit(X, y[:, None], **OPTIONS)
    for fitted, row in ((model, ()), (column, (1,))):
        for inputs, rows in ((X, (40,)), (X[0], ()), (X[:0], (0,))):
            assert np.shape(fitted.predict(inputs)) == rows + row
            assert np.shape(fitted.predict_interval(inputs)) == (2, *rows, *row)
            assert np.shape(fitted.probability_between(inputs, low=0)) == rows + row
            assert np.shape(fitted.jacobian(inputs)) == (*rows, *row, 3)
            assert np.shape(fitted.extrapolates(inputs)) == rows


def test_the_jacobian_matches_differences(model):
    x = np.array([0.1, -0.4, 0.3])
    slopes = [(model.predict(x + h) - model.predict(x - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_close(model.jacobian(x), slopes, 1e-7)


def test_the_deviation_follows_noise_that_varies(model):
    X, y, deviation = fanning(4000, 1)
    assert "The noise varies" in str(model)
    assert np.median(np.abs(np.log(model.predict_std(X) / deviation))) < 0.2
    for level in (0.5, 0.95):
        low, high = model.predict_interval(X, level=level)
        assert ((low < y) & (y < high)).mean() == pytest.approx(level, abs=0.1 - 0.075 * level)


def test_even_noise_stays_even_and_doubt_grows_outside():
    model = fastbp.fit(*smooth(600, noise=0.1), **OPTIONS)
    X = smooth(200, seed=1)[0]
    assert "does not vary" in str(model)
    assert np.median(model.predict_std(X)) == pytest.approx(0.1, rel=0.15)
    assert model.predict_std([4, 4, 4]) > 0.3
    assert not np.isnan(model.predict_std([1e30, -1e30, 0]))


@pytest.mark.parametrize(("most_weights", "n_rows"), [(1000, 12), (0, 12), (0, 3)])
def test_draws_give_a_linear_models_exact_variance(monkeypatch, most_weights, n_rows):
    monkeypatch.setattr(laplace, "MOST_WEIGHTS", most_weights)
    X, y = smooth(n_rows)
    net, l2, noise = fastbp.Network([3, 1]), 0.5, np.array([0.04])
    trained = Trained(net, Prior(l2), 0.0)
    draws = laplace.draw_weights(trained, net._read(X, y, None), noise, 3000, 0, 1)
    design = np.column_stack([X, np.ones(n_rows)])
    new = np.column_stack([smooth(20, seed=1)[0], np.ones(20)])
    exact = noise * np.diag(new @ np.linalg.solve(design.T @ design + l2 * np.eye(4), new.T))
    found = model_variance([net], [draws], new[:, :3], 1)[1][:, 0]
    np.testing.assert_allclose(found, exact, rtol=0.1)


@pytest.mark.parametrize("n_rows", [1, 31, 200])
@pytest.mark.parametrize("n_outputs", [1, 5])
def test_the_variance_matches_differences(isa, n_rows, n_outputs):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 3))
    shapes = [], [7], [40, 2], [9], [4], [6]
    nets = [
        fastbp.Network([3, *hidden, n_outputs], bypass=place == 2, seed=place)
        for place, hidden in enumerate(shapes)
    ]
    plain = np.zeros(n_outputs), np.ones(n_outputs)
    nets[1].scaling = fastbp.Scaling(np.ones(3), np.full(3, 0.5), *plain)
    dense = [
        random.standard_normal((count, len(net.weights)))
        for net, count in zip(nets, [3, 1, 5, 70, 2, 0], strict=True)
    ]
    shared, levels = random.standard_normal((70, 10)), random.uniform(1, 2, n_outputs)
    dense[3][:] = 0
    dense[3][:, -10 * n_outputs :] = (shared[:, :, None] * np.sqrt(levels)).reshape(70, -1)
    draws = [
        *(Draws(steps.astype(np.float32)) for steps in dense[:3]),
        Draws(shared, levels),
        Draws(dense[4]),
        None,
    ]

    def moved(net, step):
        probe = net.copy()
        probe.weights = net.weights + step
        return probe.predict(X)

    slopes = [
        (moved(net, 1e-6 * step) - moved(net, -1e-6 * step)) / 2e-6
        for net, steps in zip(nets, dense, strict=True)
        for step in steps
    ]
    outputs = [net.predict(X) for net in nets]
    mean, variance = model_variance(nets, draws, X, 1)
    assert_close(mean, np.mean(outputs, axis=0), 1e-14)
    wanted = np.mean(np.square(slopes), axis=0) + np.var(outputs, axis=0, ddof=1)
    np.testing.assert_allclose(variance, wanted, rtol=1e-4)


@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_the_mean_is_that_of_members_with_their_own_scalings(isa, dtype, output):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((2, 150, 3))
    nets = [fastbp.Network([3, n, 3], output=output, dtype=dtype, seed=n) for n in (2, 70, 5, 6)]
    nets[2].set_scaling(3 * X + 1, 5 * y)
    ensemble, total = fastbp.Ensemble(nets), sum(net.predict(X) for net in nets)
    predict = ensemble.predict if output == "linear" else ensemble.predict_proba
    assert np.array_equal(predict(X), total / 4) and predict(X).dtype == dtype
    X[140, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 140, column 1"):
        predict(X)


def test_a_large_network_keeps_only_draws_of_its_last_layer(tmp_path):
    X, y = smooth(300)
    y = np.column_stack([y, 100 * y + np.random.default_rng(1).standard_normal(300) * 30])
    model = fastbp.fit(X, y, hidden=[40, 30], activation="tanh", method="adam", l2=0.1, n_members=2)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 60_000
    long = np.tile(X, (50, 1))
    deviation = fastbp.load(tmp_path / "model").predict_std(long)
    assert np.array_equal(deviation, np.tile(model.predict_std(X), (50, 1)))
    np.testing.assert_allclose(np.median(deviation, axis=0), [0.06, 32], rtol=0.3)


@pytest.mark.parametrize(
    ("low", "high"),
    [(-1, 2), (9, 10), (-31, -30), (20, np.inf), (-np.inf, -8), (-1e-12, 2e-12), (-np.inf, np.inf)],
)
def test_probabilities_are_accurate_in_the_tails(low, high):
    with mpmath.workdps(300):
        exact = float(mpmath.ncdf(high) - mpmath.ncdf(low))
    found = normal.probability_between(np.array(float(low)), np.array(float(high)))
    assert found == pytest.approx(exact, rel=1e-12, abs=0)


def test_limits_are_matched_by_their_labels():
    X, y, _ = fanning(80, 0)
    y = pd.DataFrame({"near": y, "far": 100 + y})
    model = fastbp.fit(X, y, **OPTIONS)
    wanted = model.probability_between(X, high=[0, 100])
    for high in (pd.Series({"far": 100, "near": 0}), pd.DataFrame({"far": [100], "near": [0]})):
        assert np.array_equal(model.probability_between(X, high=high), wanted)
    with pytest.raises(ValueError, match="high lacks column 'near'"):
        model.probability_between(X, high=pd.Series({"far": 100, "close": 0}))
    with pytest.raises(ValueError, match=r"X and low .* different orders"):
        model.probability_between(X, low=y[::-1])


def test_probability_between_agrees_with_the_interval(model):
    X = smooth(20)[0]
    low, high = model.predict_interval(X, level=0.8)
    np.testing.assert_allclose(model.probability_between(X, low=low, high=high), 0.8)
    np.testing.assert_allclose(model.probability_between(X, high=low), 0.1)
    for limits in ({"low": 1, "high": 0}, {"low": np.nan}, {"low": low[:, None]}):
        with pytest.raises(ValueError, match="low"):
            model.probability_between(X, **limits)
    with pytest.raises(ValueError, match="level"):
        model.predict_interval(X, level=95)


def test_extrapolation_sees_ranges_holes_and_new_combinations():
    random = np.random.default_rng(0)
    angle = random.uniform(0, 2 * np.pi, 800)
    X = np.column_stack([np.cos(angle), np.sin(angle), np.cos(angle), np.full(800, 5.0)])
    X[:, :3] += 0.02 * random.standard_normal((800, 3))
    model = fastbp.fit(X[:400], angle[:400], hidden=[], l2=1.0)
    assert not model.extrapolates(X[:400]).any()
    assert model.extrapolates(X[400:]).mean() < 0.03
    assert model.extrapolates([[1.3, 0, 1.3, 5], [0, 0, 0, 5], [1, 0, -1, 5], [1, 0, 1, 6]]).all()


def test_copies_and_files_give_the_same_bits(model, tmp_path):
    X = fanning(50, 2)[0] * 1.2
    model.save(tmp_path / "model")
    loaded = fastbp.load(tmp_path / "model")
    for other in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert other.input_names == ("a", "b", "c") and str(other) == str(model)
        shuffled = X[["c", "a", "b"]]
        assert np.array_equal(other.predict_interval(shuffled), model.predict_interval(X))
        assert np.array_equal(other.extrapolates(shuffled), model.extrapolates(X))
        assert not other.members[0].weights.flags.writeable


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("spread", {"mixture": np.ones((3, 1))}),
        ("spread", {"draws": []}),
        ("spread", {"levels": 4 * [np.ones(1)]}),
        ("spread", {"noise_range": np.ones(2)}),
        ("coverage", {"axes": np.ones((2, 2))}),
        ("coverage", {"centres": np.ones((10**6, 0))}),
    ],
)
def test_parts_that_do_not_fit_are_refused(model, tmp_path, part, change):
    state = model.__getstate__()
    state[part] |= change
    _archive.write(tmp_path / "model", "ensemble", state)
    with pytest.raises(ValueError, match="does not fit"):
        fastbp.load(tmp_path / "model")


def test_saved_ensembles_still_open():
    x = pd.DataFrame({"c": [0.3], "a": [0.1], "b": [-0.4]})
    regression = fastbp.load(ROOT / "tests" / "saved" / "ensemble-1.npz")
    assert_close(
        np.ravel(regression.predict_interval(x)), [-0.18197889997101235, 0.3920252753205863], 1e-9
    )
    assert regression.extrapolates(pd.concat([x, 9 * x])).tolist() == [False, True]
    classifier = fastbp.load(ROOT / "tests" / "saved" / "ensemble-classes-1.npz")
    assert_close(classifier.predict_proba(x)[0], [0.9204267002739166, 0.0795732997260834], 1e-12)
    assert classifier.predict(x).tolist() == ["high"]
    both = fastbp.load(ROOT / "tests" / "saved" / "ensemble-draws-1.npz")
    assert_close(np.ravel(both.predict_interval(x)), [-0.281651040455677, 0.380932069779010], 1e-6)
