"""What a run did."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._types import Array
from .methods import Method
from .run import Run


@dataclass(eq=False)
class Report:
    """The result of :func:`fastbp.train`. Print it, pickle it, or pass it as ``resume=``.

    Attributes
    ----------
    method : LM, SGD, Adam, Rprop, CG, SCG or LBFGS
    iterations : int
        Accepted steps or epochs, with those of the runs that this one resumed.
    loss : float
        The unpenalised training loss of the returned weights, in the scaled problem.
    validation_loss : float or None
    best_iteration : int
        The iteration of the lowest validation loss or, with no validation, objective.
    l2 : float
        The penalty: as given, or as the evidence chose it.
    time : float
        Seconds.
    stop_reason : str or None
        ``converged``, ``target_loss``, ``validation``, ``max_iter``, ``max_time``, ``stalled``,
        ``diverged`` or ``callback``; None while the run goes on, or if an exception ended it.
    message : str
    solver : str or None
        Levenberg-Marquardt's solver.
    effective_weights, log_evidence : float or None
        Under ``l2="evidence"``: how many weights the data determines, and log p(y | X).
    noise : ndarray or None
        Under ``l2="evidence"``: the noise's standard deviation in y's units, of shape (n_outputs,).
    """

    method: Method
    iterations: int
    loss: float
    validation_loss: float | None
    best_iteration: int
    l2: float
    time: float
    stop_reason: str | None
    message: str
    _run: Run = field(repr=False)
    _weights: Array = field(repr=False)
    solver: str | None = None
    effective_weights: float | None = None
    noise: Array | None = None
    log_evidence: float | None = None

    @cached_property
    def history(self) -> dict[str, Array]:
        """Arrays of length ``iterations + 1``, whose entry 0 is the starting weights.

        ``loss``, ``validation_loss`` (NaN without validation), ``time``, and the method's own. For
        mini-batches with no validation and no target, ``loss`` is the mean over each epoch's
        batches, which costs no extra pass, and its entry 0 is from at most 1,024 rows.
        """
        records = self._run.records[: self.iterations + 1]
        return {name: np.array([record[name] for record in records]) for name in records[0]}

    def __str__(self) -> str:
        solver = f" ({self.solver} solver)" if self.solver else ""
        count = f"{self.iterations} iteration{'' if self.iterations == 1 else 's'}"
        rows = {"training loss": f"{self.loss:.6g}"}
        if self.validation_loss is not None:
            rows["validation loss"] = (
                f"{self.validation_loss:.6g} (iteration {self.best_iteration})"
            )
        if self.l2:
            rows["l2"] = f"{self.l2:.4g}"
        if self.effective_weights is not None:
            rows["effective weights"] = f"{self.effective_weights:.1f} of {len(self._weights)}"
            rows["log evidence"] = f"{self.log_evidence:.1f}"
        if self.noise is not None:
            rows["noise"] = ", ".join(f"{level:.4g}" for level in self.noise)
        return "\n".join(
            [
                f"{type(self.method).__name__}{solver}: {count} in {self.time:.3g} s",
                *(f"  {name:<18} {value}" for name, value in rows.items()),
                f"Stopped ({self.stop_reason}): {self.message}."
                if self.stop_reason
                else self.message,
            ]
        )
