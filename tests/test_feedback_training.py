"""`train` on NARX and Elman."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from feedback import linear_system, random_model
from helpers import METHODS, ROOT, assert_close, rmse, run_python

import fastbp


def free_run_error(model, u, y):
    return rmse(model.simulate(u, y[: model.warmup])[model.warmup :], y[model.warmup :])


def coefficients(model):
    return model.network.to_arrays()[0][0][:, 0]


def linear_narx():
    return fastbp.NARX(1, 1, input_lags=[1, 2], output_lags=[1, 2], hidden=[])


def small_narx(**options):
    return fastbp.NARX(1, 1, hidden=[3], **options)


def small_elman(**options):
    return fastbp.Elman(1, 4, 1, **options)


both_kinds = pytest.mark.parametrize("build", [small_narx, small_elman])


@pytest.mark.parametrize("horizon", [1, 7, None])
def test_a_linear_system_is_recovered(horizon):
    model = linear_narx()
    fastbp.train(model, *linear_system(), horizon=horizon)
    assert_close(coefficients(model), [1, 0.5, 1.5, -0.7], 1e-9)


@pytest.mark.parametrize("horizon", [1, 20, None])
def test_a_known_network_is_recovered(horizon):
    teacher, u, y = random_model("plain", n_rows=600)
    y = teacher.simulate(u, y[:2])
    student = teacher.copy()
    student.weights += 0.05 * np.random.default_rng(0).standard_normal(len(student.weights))
    fastbp.train(student, u, y, horizon=horizon, tol=0)
    assert free_run_error(student, u[::-1], teacher.simulate(u[::-1], y[:2])) < 1e-9
    assert_close(student.weights, teacher.weights, 1e-4)


def test_a_new_network_learns_a_known_one():
    teacher, u, y = random_model("plain", n_rows=600)
    y, student = teacher.simulate(u, y[:2]), fastbp.NARX(1, 1, hidden=[8])
    fastbp.train(student, u, y, max_iter=300)
    assert free_run_error(student, u[::-1], teacher.simulate(u[::-1], y[:2])) < 1e-3 * y.std()


def test_free_run_removes_the_bias_of_output_noise():
    u, y = linear_system(20_000, noise=1.0)
    one_step, free = linear_narx(), linear_narx()
    fastbp.train(one_step, u, y, horizon=1)
    fastbp.train(free, u, y)
    assert np.abs(coefficients(one_step)[2:] - [1.5, -0.7]).max() > 0.3
    assert_close(coefficients(free), [1, 0.5, 1.5, -0.7], 0.02)


def test_the_reported_losses_are_those_of_simulate():
    (u, y), model = linear_system(400, noise=0.3), small_narx()
    report = fastbp.train(model, u, y, validation=0.25, horizon=None, max_iter=5)
    scale = y[:300].std()
    assert_close(model.network.scaling.y_scale, [scale], 1e-12)
    assert_close(report.loss, (free_run_error(model, u[:300], y[:300]) / scale) ** 2 / 2, 1e-9)
    report = fastbp.train(model, u, y, validation=0.25, horizon=1, max_iter=5)
    wanted = (free_run_error(model, u[298:], y[298:]) / scale) ** 2 / 2
    assert_close(report.validation_loss, wanted, 1e-9)


@both_kinds
@pytest.mark.parametrize("horizon", [1, 10, None])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_with_its_defaults(method, horizon, build, dtype):
    u, y = linear_system(400, poles=[1, -0.6])
    model = build(dtype=dtype)
    report = fastbp.train(model, u, np.tanh(y / 2), method=method, horizon=horizon, max_iter=150)
    assert report.stop_reason != "diverged"
    assert report.loss < min(report.history["loss"][0], 0.06)


@pytest.mark.parametrize("method", METHODS)
def test_no_method_steps_into_instability(method):
    u, y = linear_system(1000, noise=0.01, poles=np.poly([0.995, 0.95]))
    report = fastbp.train(small_narx(), u, y, method=method, max_iter=60)
    assert report.stop_reason != "diverged"
    assert report.history["loss"].max() <= 1.5 * report.history["loss"][0]


@pytest.mark.parametrize("pole", [1.02, 3.0])
def test_training_recovers_a_model_that_is_unstable_in_free_run(pole):
    u, y = linear_system(1500, poles=[1, -0.99])
    network = fastbp.Network.from_arrays([([[1], [0.5], [pole]], [0.0])])
    model = fastbp.NARX.from_network(network, 1, input_lags=[1, 2], output_lags=[1])
    fastbp.train(model, u, y)
    assert_close(coefficients(model), [1, 0.5, 0.99], 1e-7)


@both_kinds
@pytest.mark.parametrize("method", ["lm", "adam", "lbfgs"])
def test_resuming_goes_on_exactly(method, build):
    u, y = linear_system(300, noise=0.3)
    whole, parts = build(), build()
    fastbp.train(whole, u, y, method=method, horizon=20, max_iter=8, tol=0)
    report = fastbp.train(parts, u, y, method=method, horizon=20, max_iter=4, tol=0)
    parts, report = pickle.loads(pickle.dumps((parts, report)))
    fastbp.train(parts, u, y, resume=report, max_iter=4)
    np.testing.assert_array_equal(parts.weights, whole.weights)


@both_kinds
@pytest.mark.parametrize("method", ["lm", "adam"])
def test_frozen_weights_stay(method, build):
    model = build()
    start, frozen = model.weights.copy(), np.arange(len(model.weights)) % 3 == 0
    fastbp.train(model, *linear_system(), method=method, frozen=frozen, l2=0.1, max_iter=5)
    np.testing.assert_array_equal(model.weights[frozen], start[frozen])
    assert (model.weights != start)[~frozen].any()


def test_the_evidence_finds_the_noise():
    report = fastbp.train(small_narx(), *linear_system(2000, noise=0.2), l2="evidence", max_iter=40)
    assert_close(report.noise, [0.2], 0.05)


@pytest.mark.parametrize("horizon", [1, 9, None])
def test_no_lag_crosses_between_experiments(horizon):
    u, y = linear_system(900)
    parts = [slice(600, 734), slice(300, 437), slice(0, 133)]
    model = linear_narx()
    fastbp.train(model, [u[part] for part in parts], [y[part] for part in parts], horizon=horizon)
    assert_close(coefficients(model), [1, 0.5, 1.5, -0.7], 1e-9)


@both_kinds
@pytest.mark.parametrize("horizon", [1, 9, None])
def test_the_order_of_experiments_does_not_matter(horizon, build):
    us, ys = zip(*(linear_system(n, noise=0.3, seed=n) for n in (134, 137, 133)), strict=True)
    first, second = build(), build()
    options = {"horizon": horizon, "max_iter": 4, "validation": 0.2}
    fastbp.train(first, us, ys, **options)
    fastbp.train(second, us[::-1], ys[::-1], **options)
    assert_close(first.weights, second.weights, 1e-3)


def test_groups_hold_out_whole_experiments():
    us, ys = zip(*(linear_system(n, noise=0.3, seed=n) for n in (90, 91, 92)), strict=True)
    model = linear_narx()
    fastbp.train(model, us, ys, validation=0.3, groups=["a", "b", "a"], max_iter=1)
    means = ys[1].mean(), np.concatenate(ys[::2]).mean()
    assert np.isclose(model.network.scaling.y_offset, means).any()


@pytest.mark.parametrize("horizon", [1, 5, None])
def test_indices_line_up(horizon):
    u = np.random.default_rng(0).standard_normal(80)
    y = np.roll(u, 2)
    model = fastbp.NARX(1, 1, input_lags=[0, 1, 2, 3], output_lags=[], hidden=[])
    fastbp.train(model, u, y, horizon=horizon)
    assert_close(coefficients(model), [0, 0, 1, 0], 1e-9)
    assert_close(model.predict(u, y)[3:, 0], y[3:], 1e-9)
    assert_close(model.simulate(u, y[:3])[:, 0], y, 1e-9)


def test_a_short_series_of_integers_is_learnt_to_its_last_row():
    y = np.round(20 * np.sin(0.7 * np.arange(23))).astype(int)
    changed = np.append(y[:-1], y[-1] + 5)
    models = [fastbp.NARX(0, 1, hidden=[2]) for _ in range(3)]
    for model, series in zip(models, (y, y.astype(float), changed), strict=True):
        model.network.scaling = fastbp.Scaling([0, 0], [0.1, 0.1], [0], [10])
        fastbp.train(model, None, series, horizon=5, max_iter=10)
    np.testing.assert_array_equal(models[0].weights, models[1].weights)
    assert (models[0].weights != models[2].weights).any()
    found = models[0].predict(None, y, horizon=5)
    np.testing.assert_array_equal(found, models[0].predict(None, y.astype(float), horizon=5))
    assert np.isfinite(found[6:]).all()


@pytest.mark.parametrize("horizon", [1, 9, None])
def test_nan_is_a_missing_measurement(horizon):
    u, y = linear_system(600)
    y[np.random.default_rng(1).random(600) < 0.2] = np.nan
    y[:5] = y[200:260] = np.nan
    model = linear_narx()
    fastbp.train(model, u, y, horizon=horizon)
    assert_close(coefficients(model), [1, 0.5, 1.5, -0.7], 1e-8)


@both_kinds
def test_an_output_measured_every_third_step_is_learnt(build):
    u, y = linear_system(1500, poles=[1, -0.8])
    model = build()
    fastbp.train(model, u, np.where(np.arange(1500) % 3, np.nan, y), max_iter=60)
    assert free_run_error(model, u, y) < 0.05 * y.std()


def test_elman_finds_its_state_from_the_first_rows():
    u, y = linear_system(6000, poles=[1, -0.97])
    model = fastbp.Elman(1, 3, 1, warmup=5)
    fastbp.train(model, u, y, horizon=40, max_iter=100)
    u, y = linear_system(400, poles=[1, -0.97], seed=1)
    first = 100 + np.abs(y[100:300]).argmax()
    assert free_run_error(model, u[first : first + 25], y[first : first + 25]) < 0.05 * y.std()


@both_kinds
def test_units_do_not_matter(build):
    u, y = linear_system(300, noise=0.3)
    plain, moved = build(), build()
    fastbp.train(plain, u, y, max_iter=4)
    fastbp.train(moved, 1e6 + u, 1e-6 * y, max_iter=4)
    assert_close(1e6 * moved.simulate(1e6 + u, 1e-6 * y[:10]), plain.simulate(u, y[:10]), 1e-3)


def test_a_network_with_its_own_scaling_keeps_its_function():
    u, y = linear_system(200)
    network = fastbp.Network([3, 4, 1], bypass=True)
    network.weights *= 0.3
    network.set_scaling(np.column_stack([u, 2 * u + 1, 3 * y - 2]), y)
    model = fastbp.NARX.from_network(network, 1, input_lags=[0, 1], output_lags=[1])
    before = model.simulate(u, y[:1])
    report = fastbp.train(model, u, y, max_iter=0)
    assert_close(model.simulate(u, y[:1]), before, 1e-12)
    assert_close(report.loss, (rmse(before[1:], y[1:]) / y.std()) ** 2 / 2, 1e-10)


def test_a_constant_input_is_ignored_until_it_varies():
    u, y = linear_system(300)
    model = fastbp.NARX(2, 1, input_lags=[1, 2], hidden=[])
    still, moving = (np.column_stack([u, other]) for other in (np.ones(300), u[::-1]))
    fastbp.train(model, still, y)
    assert free_run_error(model, moving, y) < 1e-8
    y += linear_system(300, u=u[::-1])[1]
    fastbp.train(model, moving, y)
    assert free_run_error(model, moving, y) < 1e-6


def test_frames_are_matched_by_name(tmp_path):
    model, u, y = random_model("elman")
    u, y = pd.DataFrame(u, columns=["a", "b"]), pd.DataFrame(y, columns=["p", "q"])
    twin = model.copy()
    fastbp.train(model, [u, u[["b", "a"]]], [y, y[["q", "p"]]], max_iter=2)
    fastbp.train(twin, [u.to_numpy()] * 2, [y.to_numpy()] * 2, max_iter=2)
    model.save(tmp_path / "model")
    model = fastbp.load(tmp_path / "model")
    wanted = twin.simulate(u.to_numpy(), y.to_numpy()[:4])
    np.testing.assert_array_equal(model.simulate(u[["b", "a"]], y[["q", "p"]][:4]), wanted)
    stepper = model.stepper(u[:4], y[:4])
    np.testing.assert_array_equal(stepper.step(u[["b", "a"]].iloc[4]), wanted[4])
    with pytest.raises(ValueError, match="lacks column 'b'"):
        model.simulate(u[["a"]], y[:4])


def test_bad_records_are_refused_and_leave_the_model_new():
    u, y = linear_system(50)
    model = small_narx()
    for arguments, message in [
        ((u[:49], y), "u has 49 rows, but y has 50"),
        ((u[:2], y[:2]), "too short"),
        (([u, u[:2]], [y, y[:2]]), "In experiment 1: y has 2 rows"),
        (([u, u], y), "list of 2 experiments"),
        ((u, [y, y]), "list of 2 experiments"),
        ((u[None], y[None]), "transpose"),
        ((None, y), "has inputs"),
        ((np.where(u > 1, np.nan, u), y), "u has NaN in row"),
        ((u, np.where(u > 1, np.inf, y)), "y has infinity in row"),
        ((u, np.nan * y), "No row is left"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastbp.train(model, *arguments)
    with pytest.raises(ValueError, match="no dual solver"):
        fastbp.train(model.copy(), u, y, method=fastbp.LM(solver="dual"))
    assert model.network.scaling is None


def test_working_memory_does_not_grow_with_the_record():
    from fastbp.dynamics.job import sequence_job
    from fastbp.training.options import read_options

    needs = []
    for n_rows in (1_100_000, 2_200_000):
        u, y = np.tile(linear_system(1000, noise=0.1), n_rows // 1000)
        tracemalloc.start()
        job = sequence_job(small_narx(), u, y, read_options({}, None), resumed=False)
        needs.append(tracemalloc.get_traced_memory()[1] + job.problem.costs().gram_bytes)
        tracemalloc.stop()
    assert needs[1] < 1.02 * needs[0]


RECORDED = {
    "narx": [-0.360439405132, -0.244465668086, -1.388546730826, -2.946044980589],
    "elman": [1.14580767321, 1.752989828773, 0.569825297119, -1.412093455759],
}


@pytest.mark.parametrize("kind", ["narx", "elman"])
def test_saved_models_still_open(kind):
    model = fastbp.load(ROOT / "tests" / "saved" / f"{kind}-1.npz")
    found = model.simulate(np.sin(np.arange(14)), np.cos(np.arange(10)))[10:, 0]
    assert_close(found, RECORDED[kind], 1e-10)


def test_running_a_model_imports_no_training(tmp_path):
    code = """
        import sys, fastbp
        fastbp.NARX(1, 1).simulate([1, 2, 3], [0, 0])
        assert "fastbp.training" not in sys.modules
    """
    run_python(code, cwd=tmp_path)
