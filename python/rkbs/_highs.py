"""The linear programs over a fixed set of atoms, by HiGHS."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import highspy
import numpy as np

from ._checks import Array
from ._native import core
from ._problem import Atoms, Problem
from ._resources import Resources
from .losses import Maximum

MOST_ROWS = 6000
_MOST_ENTRIES = 2 * MOST_ROWS**2
_OPTIONS = {"output_flag": False, "threads": 1, "presolve": "off", "small_matrix_value": 1e-12}
# A warm basis is feasible and nearly optimal. The primal simplex method keeps it so, unless HiGHS
# perturbs the bounds or scales the problem again.
_WARM_OPTIONS = {
    "simplex_strategy": 4,
    "primal_simplex_bound_perturbation_multiplier": 0.0,
    "simplex_scale_strategy": 0,
}
# (from the atoms in use?, tolerance). A badly conditioned basis can defeat the first attempts.
_ATTEMPTS = ((True, 1e-9), (False, 1e-9), (False, 1e-7))


class Vertex(NamedTuple):
    """An optimum over all the atoms that were given, and its dual C."""

    atoms: Atoms
    C: Array


def fits(rows: int, columns: int = 0) -> bool:
    return rows <= MOST_ROWS and rows * columns <= _MOST_ENTRIES


def check_size(rows: int, columns: int = 0) -> None:
    if not fits(rows, columns):
        raise ValueError(
            f"The dense linear program would have {rows:,} rows (rows of X times outputs) and "
            f"{max(rows, columns):,} columns, over the limit of {MOST_ROWS:,} rows and "
            f"{_MOST_ENTRIES:,} entries. Use rkbs.regularize with a small lam, which needs none."
        )


def solve(
    problem: Problem,
    start: Atoms,
    resources: Resources,
    penalty: float = np.inf,
    accuracy: float = 0.0,
) -> Vertex | None:
    """Minimises a piecewise-linear problem over nonnegative coefficients of the given atoms.

    Interpolation may miss a target at the cost of `penalty` per unit, and the dual may exceed its
    bound by the share `accuracy`. The atoms in use make the first basis. Returns None if HiGHS
    finds no optimum in time.
    """
    program = _Program(problem, start, penalty, resources)
    for warm, tolerance in _ATTEMPTS[0 if start.coefficients.any() else 1 :]:
        tolerances = {
            "primal_feasibility_tolerance": tolerance,
            "dual_feasibility_tolerance": max(tolerance, accuracy),
        }
        solution = _run(program, warm, tolerances, resources)
        if solution is not None:
            return program.vertex(np.array(solution.col_value), np.array(solution.row_dual))
    return None


class _Program:
    """Atoms, intercept and residual sum to Y. The residual is split by its sign.

    HiGHS's tolerances are absolute, so Y, each atom's column and the costs are scaled to about 1.
    """

    def __init__(
        self, problem: Problem, start: Atoms, penalty: float, resources: Resources
    ) -> None:
        self.problem, self.start, self.resources = problem, start, resources
        self.slopes = (penalty, penalty) if problem.interpolates else problem.loss._slopes or ()
        (m, t), n = problem.Y.shape, len(start.thetas)
        values = np.empty((n, m * t))
        core.kernel(problem.narrow._core, problem.X, start.thetas, values, resources.control())
        sizes = np.abs(values).max(axis=1, initial=0.0)
        self.typical = float(sizes.max(initial=0.0)) or 1.0
        self.sizes = np.maximum(sizes, 1e-9 * self.typical)
        self.unit = float(np.abs(problem.Y).max()) or 1.0
        constants = np.tile(np.eye(t), m)[: t * problem.intercept]
        self.columns = np.concatenate([values / self.sizes[:, None], constants])
        self.target = problem.Y.ravel() / self.unit

    def load(self, highs: Any, warm: bool) -> list[Any]:
        """Passes the model, and returns the status of each call."""
        problem, (count, rows), n = self.problem, self.columns.shape, len(self.sizes)
        costs = np.pad(self.typical / self.sizes, (0, count - n))
        lower = np.where(np.arange(count) < n, 0.0, -np.inf)
        nonzero = self.columns != 0
        begins = np.concatenate([[0], nonzero.sum(axis=1).cumsum()[:-1]])
        indices = np.broadcast_to(np.arange(rows, dtype=np.int32), nonzero.shape)[nonzero]
        statuses = [
            highs.addRows(rows, self.target, self.target, 0, [], [], []),
            highs.addCols(
                count, costs, lower, np.full(count, np.inf), len(indices), begins, indices,
                self.columns[nonzero],
            ),
        ]  # fmt: skip
        if np.inf in self.slopes:
            return statuses
        each, zeros, free = np.arange(rows), np.zeros(rows), np.full(rows, np.inf)
        price = self.typical / problem.lam
        maximum = isinstance(problem.loss, Maximum)
        weights = np.repeat(problem.weights, problem.space.outputs) * (0 if maximum else price)
        for sign, slope in zip((-1.0, 1.0), self.slopes, strict=True):
            entries = np.full(rows, sign)
            statuses += [
                highs.addCols(rows, slope * weights, zeros, free, rows, each, each, entries)
            ]
        if maximum:  # one more variable, at least as large as every residual
            parts = np.stack([count + each, count + rows + each, np.full(rows, count + 2 * rows)])
            entries = np.tile([1.0, 1.0, -1.0], rows)
            statuses += [
                highs.addCol(price, 0.0, np.inf, 0, [], []),
                highs.addRows(rows, -free, zeros, 3 * rows, 3 * each, parts.T.ravel(), entries),
            ]
        elif warm:
            statuses += [highs.setOptionValue(*option) for option in _WARM_OPTIONS.items()]
            statuses.append(highs.setBasis(self._basis()))
        return statuses

    def _basis(self) -> Any:
        """The atoms in use, the intercept, and the largest residuals that there is room for."""
        count, rows = self.columns.shape
        residual = (self.problem.Y - self.problem.predict(self.start, self.resources)).ravel()
        basic = np.zeros(count + 2 * rows, bool)
        basic[len(self.sizes) : count] = True
        largest = np.argsort(-self.start.coefficients, kind="stable")[: rows - basic.sum()]
        basic[largest] = self.start.coefficients[largest] > 0
        missed = np.argsort(-np.abs(residual), kind="stable")[: rows - basic.sum()]
        basic[count + missed + rows * (residual[missed] > 0)] = True
        status, basis = highspy.HighsBasisStatus, highspy.HighsBasis()
        basis.col_status = [status.kBasic if flag else status.kLower for flag in basic]
        basis.row_status = [status.kLower] * rows
        basis.alien = True  # HiGHS repairs it if it is singular
        return basis

    def vertex(self, primal: Array, dual: Array) -> Vertex:
        problem, n = self.problem, len(self.sizes)
        x = primal[: len(self.columns)]
        if problem.interpolates:  # HiGHS's residual is only within its tolerance
            used = np.flatnonzero(x)
            miss = self.target - (x[used, None] * self.columns[used]).sum(axis=0)
            if np.abs(miss).max() > 1e-11 and primal[len(x) :].sum() < 1e-6:
                x[used] += core.least_squares(self.columns[used], miss, self.resources.control())
        x = x * self.unit
        intercept = x[n:] if problem.intercept else np.zeros(problem.space.outputs)
        C = dual[: len(self.target)].reshape(problem.Y.shape) * (problem.lam / self.typical)
        return Vertex(Atoms(self.start.thetas, x[:n] / self.sizes, intercept), C)


def _run(program: _Program, warm: bool, tolerances: dict[str, float], resources: Resources) -> Any:
    """Solves on a thread of its own, and returns the optimum or None.

    HiGHS keeps its scheduler per thread, so this neither meets nor sets that of the user's own
    solves. It also leaves the caller free for Ctrl-C and the deadline during a factorisation.
    """
    abandoned = threading.Event()

    def work() -> Any:
        highs = highspy.Highs()
        statuses = [highs.setOptionValue(*option) for option in (_OPTIONS | tolerances).items()]
        statuses += program.load(highs, warm)
        if highspy.HighsStatus.kError in statuses:
            raise RuntimeError(f"HiGHS refused the linear program, with statuses {statuses}.")
        highs.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(abandoned.is_set()))
        failed = abandoned.is_set() or highs.run() == highspy.HighsStatus.kError
        optimal = not failed and highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return highs.getSolution() if optimal else None

    worker = ThreadPoolExecutor(1, "rkbs-highs")
    try:
        future = worker.submit(work)
        return future.result() if resources.finishes(future) else None
    finally:
        abandoned.set()
        worker.shutdown(wait=False)
