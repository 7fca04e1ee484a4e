"""Picks a solver by its cost, within the memory that is free."""

from ... import _memory
from ..problem import Problem
from .base import Solver
from .dense import Dense
from .dual import Dual
from .matrix_free import MatrixFree

SOLVERS: dict[str, type[Solver]] = {solver.name: solver for solver in (Dense, Dual, MatrixFree)}
#: Exact solvers are kept while an iteration takes less work than this, about half a second.
AFFORDABLE_WORK = 5e10
#: The share of free memory that an automatic choice may take.
MEMORY_SHARE = 0.5


def choose_solver(name: str, problem: Problem, n_rows: int, *, exact: bool) -> str:
    """The solver for curvature from `n_rows` rows. `exact` rules out the matrix-free one."""
    if exact and name == MatrixFree.name:
        raise ValueError(
            "l2='evidence' needs the inverse of the curvature, which the matrix-free solver never "
            "has. Use solver='dense' or 'dual', or give l2 as a number."
        )
    names = [name] if name != "auto" else [n for n in SOLVERS if not exact or n != MatrixFree.name]
    offers = {n: SOLVERS[n].price(problem, n_rows) for n in names}
    prices = {n: price for n, price in offers.items() if price is not None}
    if not prices:
        raise ValueError(f"This kind of training has no {name} solver. Use solver='auto'.")

    def work(candidate: str) -> float:
        return prices[candidate].work + (AFFORDABLE_WORK if candidate == MatrixFree.name else 0)

    fitting = (n for n in sorted(prices, key=work) if _memory.fits(prices[n].memory / MEMORY_SHARE))
    if chosen := next(fitting, None):
        return chosen
    chosen = min(prices, key=lambda candidate: prices[candidate].memory)
    way_out = "LM(solver='matrix_free'), " if chosen != MatrixFree.name and not exact else ""
    _memory.require(
        prices[chosen].memory,
        f"The {chosen} solver, for {len(problem.penalised):,} weights and {problem.n_rows:,} rows,",
        f"Use {'a number for l2, ' if exact else way_out}method='lbfgs' or a smaller network.",
    )
    return chosen
