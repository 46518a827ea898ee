"""What a solve returns, and what it says when it falls short."""

from __future__ import annotations

import functools
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._base import checks
from ._base.checks import Array
from ._function.expansion import Expansion
from ._losses import Margin
from ._solver.certificate import Proof
from ._solver.conversions import (
    atoms_of,
    constraint_duals,
    dual_on_given_points,
    function_of,
    on_given_rows,
    user_dual,
    user_thetas,
)
from ._solver.feasibility import closest, contradicting_rows
from ._solver.history import REMEDIES, Round, Status, relative_gap
from ._solver.maximisers import maximisers
from ._solver.outcome import Outcome
from ._solver.outliers import given_bound, given_objective
from ._solver.pool import Pool
from ._solver.problem import Problem
from ._solver.settings import Settings
from ._space.dual import DualFunction
from ._space.search import Evidence, Peaks


class ConvergenceWarning(UserWarning):
    """Warns that a solve ended before a gap within `tol` was confirmed.

    The solution's status is then `"time_limit"`, `"round_limit"` or `"stalled"`. Its function is
    usable and attains its objective, but an estimated gap is rougher than usual. `train` gives this
    warning if its time limit cuts it short.

    Examples:
        >>> import warnings
        >>> X = np.linspace(-1, 1, 9)
        >>> y = np.sin(3 * X)
        >>> with warnings.catch_warnings(action="ignore", category=rkbs.ConvergenceWarning):
        ...     solution = rkbs.regularize(rkbs.Space(1), X, y, lam=1e-3, max_rounds=1)
        >>> solution.status
        'round_limit'
    """


class InterpolationError(ValueError):
    """Reports that no function was found that interpolates the data or meets the constraints.

    It is a `ValueError`. Its message says whether the requirements contradict each other, the space
    could not meet them, or the solve ended too soon.

    Args:
        message: What went wrong, and what to try.
        function: The closest function that was found.

    Attributes:
        function: The closest function that was found, which can be passed as a solver's `start`.

    Examples:
        >>> below = rkbs.Constraint([0.0], upper=0.0)
        >>> try:
        ...     rkbs.interpolate(rkbs.Space(1), [0.0], [1.0], constraints=[below])
        ... except rkbs.InterpolationError as error:
        ...     print(type(error.function).__name__)
        Expansion
    """

    def __init__(self, message: str, function: Expansion) -> None:
        super().__init__(message)
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return InterpolationError, (str(self), self.function)


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The result of a solve: a function, and a dual that says how far from optimal it is.

    The solvers make it, and printing it gives a summary. Its `status` is one of:

    - `"converged"`: the gap is within `tol`, after a final search or a proof.
    - `"stationary"`: the loss has `convex=False`, and no new atom improves the function.
    - `"stopped"`: the callback ended the solve.
    - `"time_limit"` or `"round_limit"`: the solve ran out of time or of rounds.
    - `"stalled"`: the solve no longer made progress.

    The last three statuses come with a `ConvergenceWarning`.

    Attributes:
        function: The best function found, an `Expansion` of at most `t * m` atoms.
        objective: The objective that `function` attains.
        dual: The dual variable `C`, in the shape of `Y`. It is scaled so that the highest known
            peak of `dual_function` is at most `lam`, or 1 for interpolation.
        dual_objective: The dual objective of `dual`. If `proved`, it is a lower bound on the
            optimum. Otherwise it is an estimate of one, since the search may have missed a higher
            peak.
        status: Why the solve ended, as listed above.
        history: One `Round` for each round of the solve.
        timings: The seconds spent in each phase, under the keys `"search"`, `"refit"`, `"slide"`,
            `"program"`, `"final search"` and `"proof"`.
        evidence: The `Evidence` of the last final search, or `None` if there was no such search.
        constraint_duals: An array of multipliers for each constraint. A multiplier says by how much
            the objective would rise if its limit rose by one unit. It is positive where a lower
            limit binds, and negative where an upper limit does.

    Examples:
        >>> solution = rkbs.interpolate(rkbs.Space(1), [-1, 0, 1], [1, 0, 1])
        >>> solution.status, solution.proved, solution.dual.shape
        ('converged', True, (3,))
        >>> bool(solution.dual_objective <= solution.objective)
        True
    """

    function: Expansion
    objective: float
    dual: Array
    dual_objective: float
    status: Status
    history: tuple[Round, ...]
    timings: dict[str, float]
    evidence: Evidence | None
    constraint_duals: tuple[Array, ...]
    _problem: Problem = field(repr=False)
    # The coefficients of the dual function, with a row for each of the problem's `given_X`. They
    # include the multipliers of the constraints.
    _on_points: Array = field(repr=False)
    _pool: Array = field(repr=False)  # The thetas of the kept peaks, in the narrow space.
    _proof: Proof | None = field(repr=False)
    # The gap that `tol` applies to. It is measured against the part of the objective that the fit
    # can change, so it is at least `gap`.
    _strict_gap: float = field(repr=False)

    @property
    def proved(self) -> bool:
        """Whether an exhaustive method has bounded the dual function, so that `gap` is certain."""
        return self._proof is not None

    @property
    def gap(self) -> float:
        """The ratio `(objective - dual_objective) / objective`, or 0 if the objective is 0."""
        return relative_gap(self.objective, self.dual_objective)

    @property
    def lam(self) -> float | None:
        """The weight of the norm, or `None` after `interpolate`, `separate` or `lam=0`."""
        return None if self._problem.interpolates else self._problem.lam

    @property
    def dual_function(self) -> DualFunction:
        """The dual function `g` of `dual`, which includes the multipliers of any constraints."""
        return self._problem.space.dual_function(self._problem.given_X, self._on_points)

    @property
    def g_hat(self) -> DualFunction:
        """The paper's (47): the dual function, scaled so that its highest peak is the norm."""
        problem = self._problem
        C = self._on_points * (self.function.total_variation / problem.lam)
        return problem.space.dual_function(problem.given_X, C)

    @functools.cached_property
    def pool(self) -> Array:
        """The thetas of the peaks that the solve kept, as a read-only array of shape `(n, P)`."""
        space = self._problem.wide
        remedy = "With a rectifier, a last width of 1 gives the same solution."
        checks.result_size("The pool", (len(self._pool), space.n_parameters), remedy)
        return checks.frozen(user_thetas(self._problem, self._pool))

    @functools.cached_property
    def peaks(self) -> Peaks:
        """The known highest peaks of `dual_function`, with the peak of every atom.

        They are the known part of the paper's set (56).
        """
        problem = self._problem
        atoms = atoms_of(problem, self.function).thetas
        pool = Pool.of(on_given_rows(problem), 0, thetas=self._pool)
        return maximisers(pool, self._on_points, atoms, self.gap)

    @property
    def _certainty(self) -> str:
        """How sure the lower bound is, in the words that every printed form uses."""
        if not self._problem.loss.convex:
            return "trivial"
        if not self.proved:
            return "estimated"
        return "proved" if self._problem.loss.conjugate else "proved (if the loss is convex)"

    def __repr__(self) -> str:
        return (
            f"Solution({self.status}, objective {self.objective:.6g}, "
            f"{self._certainty} gap {self.gap:.2g}, {len(self.function.thetas)} atoms)"
        )

    def __str__(self) -> str:
        problem, f, last = self._problem, self.function, self.history[-1]
        regularised = f"Regularised fit, {problem.loss.name} loss, lam {problem.lam:.4g}"
        task = "separation" if isinstance(problem.loss, Margin) else "interpolation"
        title = f"Minimum-norm {task}" if problem.interpolates else regularised
        lines = {
            "status": f"{self.status} after {len(self.history)} rounds, {last.seconds:.2f} s",
            "space": f.space,
            "objective": f"{self.objective:.8g}",
            "dual objective": f"{self.dual_objective:.8g} (lower bound, {self._certainty})",
            "gap": f"{self.gap:.2g} ({self._certainty})",
            "function": f"{len(f.thetas)} atoms, total variation {f.total_variation:.8g}",
        }
        body = "".join(f"\n  {name:<15} {value}" for name, value in lines.items())
        return f"{title}, {len(self.dual)} rows{body}"


def solution_of(outcome: Outcome) -> Solution:
    """Converts the outcome of a solve into a `Solution`, in terms of the user's data.

    It raises InterpolationError if no function met the rows that must be met exactly.
    """
    problem, best = outcome.problem, outcome.best
    function = function_of(problem, best.atoms)
    if best.objective == np.inf:
        raise InterpolationError(_no_interpolant(outcome), function)
    objective = given_objective(problem, best.objective, best.atoms, best.Z)
    return Solution(
        function,
        objective,
        user_dual(problem, outcome.C),
        given_bound(problem, outcome.dual_objective, outcome.C),
        outcome.status,
        outcome.history,
        outcome.timings,
        outcome.pool.evidence,
        constraint_duals(problem, outcome.C),
        problem.detached(),
        dual_on_given_points(problem, outcome.C),
        outcome.pool.thetas,
        outcome.proof,
        outcome.strict_gap,
    )


def check_feasible(problem: Problem, settings: Settings) -> None:
    """Raises InterpolationError if the rows that must be met exactly contradict each other."""
    if len(rows := contradicting_rows(problem, settings.budget)):
        assert problem.stack
        raise InterpolationError(
            f"No function meets all of {problem.stack.described(rows, problem.rows)}: they "
            "contradict each other. This error's `function` comes closest. Correct or loosen them, "
            "or fit noisy observations with rkbs.regularize.",
            function_of(problem, closest(problem, settings.seed, settings.budget)),
        )


def announced(solution: Solution) -> Solution:
    """Returns the solution, after a ConvergenceWarning if the solve fell short.

    A public function must call this directly, so that the warning points at the user's line.
    """
    if solution.status in REMEDIES:
        gap = f"{solution.gap:.2g}"
        if (strict := f"{solution._strict_gap:.2g}") != gap:
            gap += f", but {strict} against the part of the objective that the fit can change"
        resume = "" if solution.status == "stalled" else ", or go on with start=solution.function"
        warnings.warn(
            f"The solve ended with status {solution.status!r}, before a gap within tol was "
            f"confirmed. The {solution._certainty} gap is {gap}. "
            f"{REMEDIES[solution.status]}{resume}.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return solution


def _no_interpolant(outcome: Outcome) -> str:
    """The message for a solve that ended without interpolating or meeting its constraints."""
    problem = outcome.problem
    size = np.abs(problem.misses(0.0)).max() or problem.target_scale
    miss = np.abs(problem.misses(outcome.best.Z)).max() / size
    unit = "max|Y|" if problem.constraint_sides is None else "the limits' size"
    closest = f"The closest function, this error's `function`, misses by {miss:.1g} of {unit}."
    if outcome.status == "stalled" and (
        problem.constraint_sides is not None or problem.space.monotone
    ):
        return (
            f"No function of {problem.space} was found that meets all the requirements. {closest} "
            "Loosen them, fit the data with rkbs.regularize, or choose a richer space."
        )
    if outcome.status == "stalled":
        return (
            f"No interpolant of these data was found in double precision. {closest} Use "
            "rkbs.regularize, standardise X and Y, or choose a space whose atoms vary more: a "
            "larger scale for the weight, fewer layers, or the relu activation."
        )
    return (
        f"The solve ended with status {outcome.status!r} before it had "
        f"{'an interpolant' if problem.interpolates else 'met the constraints'}. {closest} "
        "Allow it more time or rounds, or pass that function as start."
    )
