"""`fastbp.fit`."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from .._arguments import choice, read_dtype, whole_number
from .._blas import one_blas_thread
from .._core.runtime import count_threads
from .._ensemble import Ensemble
from .._layout import read_layout
from .._types import Table
from ..training.methods import Method
from ..training.options import read_options
from ..training.progress import Progress
from .account import describe
from .assembly import Assembly
from .choice import choose
from .direct import Direct, can_wait
from .folds import make_folds
from .sample import TABLE_POINTS, TABLE_REPEATS, TASKS, Sample, read_sample
from .search import Given, Search
from .sizing import FEWEST_UNITS, default_members
from .trials import Trainer, Trial
from .workers import Workers

#: With `max_time`, the share of it by which the search ends.
SEARCH_END = 0.5
#: Fewer distinct rows than this cannot judge a recipe, so they are fitted with a light penalty.
FEWEST_ROWS, LIGHT_L2 = 10, 0.01


def fit(
    X: Table,
    y: Table,
    *,
    task: str = "regression",
    hidden: int | Sequence[int] | str = "auto",
    activation: str | Sequence[str] = "auto",
    method: str | Method = "auto",
    l2: float | str = "auto",
    n_members: int | str = "auto",
    dtype: Any = "float64",
    sample_weight: Table = None,
    groups: Table = None,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool | str = "auto",
    threads: int | None = None,
    seed: int | None = 0,
) -> Ensemble:
    """Fit an ensemble of networks, choosing their size, method and penalty on held-out rows.

    A value that is given is obeyed, never searched. ``print(model)`` shows what was tried. After
    Ctrl-C the ``KeyboardInterrupt`` carries the best model so far as ``model``, or None if no
    network had finished.

    A regression with `hidden`, `activation`, `method` and `l2` all given, no `max_time` and at most
    32 MB of data trains only its members here. It keeps a copy of the rows until it is first asked
    for uncertainty, printed, saved, pickled or copied. That call trains on the folds, which takes
    up to a few times as long as the fit, and releases the rows.

    Parameters
    ----------
    X : array or frame of shape (n, n_inputs)
    y : array or frame of shape (n,) or (n, n_outputs)
        Numbers, in which NaN marks a missing cell; or labels of any one type; or a column of 0
        and 1 for each class.
    task : {"regression", "classification", "multilabel"}
        Columns of 0 and 1 are exclusive classes if every row is one-hot, unless the task is
        ``"multilabel"``.
    hidden : "auto", int or sequence of int
        The units of each hidden layer. ``[]`` is a linear model.
    activation : "auto", str or sequence of str
        As for :class:`Network`. One name for each layer needs `hidden`.
    method : "auto", str or settings
        As for :func:`train`.
    l2 : "auto", "evidence" or float
        As for :func:`train`.
    n_members : "auto" or int
        By default 10, and fewer for long data or a linear model.
    dtype : {"float64", "float32"}
        Of the members and of `predict`, which is up to twice as fast in float32. Training is the
        same.
    sample_weight : array of shape (n,)
        A weight of 2 is the same as a repeated row.
    groups : array of shape (n,)
        Rows with the same label stay on the same side of every split.
    max_iter : int
        The iterations or epochs of each training run. By default they follow from the size.
    max_time : float
        Seconds for the whole call. The search is cut to fit.
    progress : "auto" or bool
        ``"auto"`` shows a bar after a second, on a terminal or in a notebook.
    threads : int
        By default, what CPU affinity, ``OMP_NUM_THREADS`` and threadpoolctl allow. The result
        does not depend on it.
    seed : int or None
        The same seed gives the same model, unless `max_time` cuts in. None draws a fresh one.

    Returns
    -------
    Ensemble
    """
    started = time.perf_counter()
    given = read_given(hidden, activation, method, l2)
    checked = {"max_iter": max_iter, "max_time": max_time, "progress": progress, "seed": seed}
    read_options(checked | {"method": given.method, "l2": given.l2}, None)
    size = None if is_auto(n_members) else whole_number("n_members", n_members, 1)
    seed = int(np.random.default_rng().integers(2**32) if seed is None else seed)
    team, dtype = count_threads(threads), read_dtype(dtype)
    sample = read_sample(X, y, choice("task", task, TASKS), sample_weight, groups, seed)
    if given.l2 is not None and not isinstance(given.l2, str):
        given = replace(given, l2=float(given.l2) / sample.unit_weight)

    with one_blas_thread(), Progress(progress, 100, "fit") as bar:
        workers = Workers(team, started, max_time, bar)
        trainer, is_table = Trainer(sample, [], workers, max_iter, seed), _is_table(sample)
        members, exact_size = size or default_members(len(sample.data)), size is not None
        can_judge = not is_table and len(sample.data) >= FEWEST_ROWS
        run: Direct | _Run
        if can_judge and max_time is None and can_wait(sample, given):
            run = Direct(trainer, given, members, exact_size, threads, progress)
        else:
            trainer.folds = [] if is_table else make_folds(sample, seed)
            run = _Run(trainer, given, members, exact_size)
        try:
            return _shaped(run.to_end(), sample, dtype)
        except KeyboardInterrupt as interrupt:
            workers.stopped = workers.cut_short = True
            model = _shaped(run.finish(), sample, dtype) if run.has_result else None
            interrupt.model = model  # type: ignore[attr-defined]
            raise


def _shaped(model: Ensemble, sample: Sample, dtype: np.dtype[Any]) -> Ensemble:
    if dtype != model.members[0].dtype:
        model._round_to(dtype)
    model._flat = sample.classes is None and sample.y_shape == ()
    model._label_column = sample.classes is not None and sample.y_shape == (1,)
    return model


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def read_given(hidden: Any, activation: Any, method: Any, l2: Any) -> Given:
    layers = None
    if not is_auto(hidden):
        if isinstance(hidden, Integral):
            hidden = [hidden]
        if isinstance(hidden, str) or not np.iterable(hidden):
            raise TypeError(f"hidden is {hidden!r}. Give 'auto', a number of units, or a list.")
        layers = tuple(whole_number("Each of hidden", units, 1) for units in hidden)
    if is_auto(activation):
        activation = None
    else:
        if not isinstance(activation, str) and np.iterable(activation):
            if layers is None:
                raise ValueError("activation has a name for each layer, so give hidden too.")
            activation = tuple(activation)
        read_layout([1, *(layers or ()), 1], activation, "linear", False)
    return Given(layers, activation, *(None if is_auto(value) else value for value in (method, l2)))


def _is_table(sample: Sample) -> bool:
    """Whether held-out inputs could only mislead, as a held-out row of XOR would."""
    if sample.groups is not None:
        return False
    if sample.has_levels and 1 < sample.n_points == len(sample.data):
        return True
    if sample.classes is None:
        return False
    repeated = sample.n_points <= TABLE_POINTS and sample.repeats >= TABLE_REPEATS
    singletons = sample.output == "softmax" and 2 * sample.n_outputs > sample.n_points
    return repeated or singletons or sample.n_points < FEWEST_ROWS


class _Run:
    def __init__(self, trainer: Trainer, given: Given, size: int, exact_size: bool) -> None:
        self.trainer, self.exact_size = trainer, exact_size
        self.search = Search(trainer, given, size)
        self.assembly: Assembly | None = None
        self.reason = ""

    @property
    def has_result(self) -> bool:
        return any(trial.starts for trial in self.search.finished)

    def to_end(self) -> Ensemble:
        trainer = self.trainer
        trainer.workers.allow(SEARCH_END)
        if trainer.folds and len(trainer.sample.data) >= FEWEST_ROWS:
            self.search.run()
        else:
            self._fit_without_search()
        return self.finish()

    def _fit_without_search(self) -> None:
        search, trainer, sample = self.search, self.trainer, self.trainer.sample
        given = search.given
        units = max(FEWEST_UNITS, min(sample.n_points // 2, TABLE_POINTS))
        hidden = (units,) if sample.n_points > 1 else ()
        search.given = replace(
            given,
            hidden=hidden if given.hidden is None else given.hidden,
            l2=LIGHT_L2 / sample.unit_weight if given.l2 is None else given.l2,
        )
        self.reason = "there are too few distinct rows to compare recipes"
        if trainer.folds:
            search.attempt(search.first_recipe())
            return
        trial = Trial(search.first_recipe(), 0)
        search.trials.append(trial)

        def job(slot: int, threads: int) -> None:
            seed = trainer.seed_of(trial, slot)
            trial.starts[slot] = trainer.train(trial.recipe, None, seed, threads)

        trainer.workers.run(job, range(search.size))

    def finish(self) -> Ensemble:
        search = self.search
        if self.assembly is None:
            counts = Counter({search.trials[0]: search.size})
            if len(search.trials) > 1:
                counts, self.reason = choose(search)
            self.assembly = Assembly(self.trainer, counts, exact_size=self.exact_size)
        model, assessment = self.assembly.finish()
        model._assessed = replace(assessment, account=describe(search, self.assembly, self.reason))
        return model
